//! Each thread's stack of contexts. CUDA Driver API, "Context Management".

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use cudarc::driver::sys::CUresult::{self, *};

use crate::machine::{Outcome, require};

pub const PRIMARY: usize = 1;

thread_local!(static STACK: RefCell<Vec<usize>> = const { RefCell::new(Vec::new()) });

/// The top of the stack, or 0 if it is empty.
pub fn current() -> usize {
    STACK.with_borrow(|stack| stack.last().copied().unwrap_or(0))
}

/// Streams and functions can be used only in the context that made them.
pub fn require_current(owner: usize) -> Outcome {
    require(owner == current(), CUDA_ERROR_INVALID_HANDLE, "the handle is of another context")
}

/// Replaces the top of the stack. With no context, it only pops.
#[unsafe(no_mangle)]
pub extern "C" fn cuCtxSetCurrent(context: usize) -> CUresult {
    STACK.with_borrow_mut(|stack| {
        stack.pop();
        stack.extend((context != 0).then_some(context));
    });
    CUDA_SUCCESS
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxPushCurrent_v2(context: usize) -> CUresult {
    if context == 0 {
        return CUDA_ERROR_INVALID_VALUE;
    }
    STACK.with_borrow_mut(|stack| stack.push(context));
    CUDA_SUCCESS
}

#[unsafe(no_mangle)]
pub extern "C" fn cuCtxPopCurrent_v2(out: Option<&mut usize>) -> CUresult {
    let Some(popped) = STACK.with_borrow_mut(Vec::pop) else { return CUDA_ERROR_INVALID_CONTEXT };
    if let Some(out) = out {
        *out = popped;
    }
    CUDA_SUCCESS
}

/// A new context is pushed.
#[unsafe(no_mangle)]
pub extern "C" fn cuCtxCreate_v4(out: &mut usize) -> CUresult {
    static NEXT: AtomicUsize = AtomicUsize::new(PRIMARY + 1);
    *out = NEXT.fetch_add(1, Relaxed);
    cuCtxPushCurrent_v2(*out)
}

/// It is popped if it is current.
#[unsafe(no_mangle)]
pub extern "C" fn cuCtxDestroy_v2(context: usize) -> CUresult {
    if context == current() { cuCtxPopCurrent_v2(None) } else { CUDA_SUCCESS }
}
