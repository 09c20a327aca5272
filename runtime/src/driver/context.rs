//! Working in our context, and leaving the thread in the caller's.
//!
//! The driver keeps a stack of contexts for each thread, whose top is current. cudarc replaces that top with its own
//! context in most of its calls and drops, and never puts it back. So all of them happen above an entry that we pushed.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::Arc;

use cudarc::driver::{CudaContext, DriverError, result, sys};

use crate::error::{During, Error};

/// While it lives, a context is current in this thread. After that, the one from before is, or none if there was none.
#[must_use]
pub struct CurrentContext {
    /// The top of the stack before, unless nothing had to be pushed.
    covered: Option<Option<sys::CUcontext>>,
    /// It must be dropped in the thread that made it.
    _in_one_thread: PhantomData<*const ()>,
}

impl CurrentContext {
    /// Also reports any failure that cudarc has noted in the context, as each of its own calls does.
    pub fn enter(context: &CudaContext) -> Result<Self, Error> {
        context.check_err().and_then(|()| Self::push(context)).during("use the CUDA context")
    }

    fn push(context: &CudaContext) -> Result<Self, DriverError> {
        let before = result::ctx::get_current()?;
        let is_current = before == Some(context.cu_ctx());
        if !is_current {
            // SAFETY: the context is alive.
            unsafe { sys::cuCtxPushCurrent_v2(context.cu_ctx()) }.result()?;
        }
        Ok(Self { covered: (!is_current).then_some(before), _in_one_thread: PhantomData })
    }
}

impl Drop for CurrentContext {
    fn drop(&mut self) {
        let Some(covered) = self.covered else { return };
        // Destroying a context pops it, and a second pop would take the caller's.
        if result::ctx::get_current() != Ok(covered) {
            let mut popped = std::ptr::null_mut();
            // SAFETY: `popped` is valid for writing.
            let _ = unsafe { sys::cuCtxPopCurrent_v2(&mut popped) };
        }
    }
}

/// The primary context of a device. cudarc makes it current, which this undoes.
pub(super) fn retain_primary(ordinal: usize) -> Result<Arc<CudaContext>, DriverError> {
    let before = result::ctx::get_current()?;
    let context = CudaContext::new(ordinal)?;
    // SAFETY: it was current a moment ago. Setting none pops the entry that cudarc made.
    unsafe { result::ctx::set_current(before.unwrap_or(std::ptr::null_mut())) }?;
    Ok(context)
}

/// A value that is dropped with its context current, and a share of that context, which may be the last.
#[derive(Clone, Debug)]
pub struct InContext<T = ()>(ManuallyDrop<(T, Arc<CudaContext>)>);

impl<T> InContext<T> {
    pub fn new(context: &Arc<CudaContext>, value: T) -> Self {
        Self(ManuallyDrop::new((value, context.clone())))
    }

    pub fn context(&self) -> &Arc<CudaContext> {
        &self.0.1
    }

    pub fn enter(&self) -> Result<CurrentContext, Error> {
        CurrentContext::enter(self.context())
    }

    /// Waits for all work in the context, and then lets `release` give something back to the driver.
    ///
    /// After a fault it does nothing: the context is lost with all that it had, and the fault has been reported.
    pub(super) fn release_when_idle(&self, release: impl FnOnce() -> Result<(), DriverError>) {
        let Ok(_current) = CurrentContext::push(self.context()) else { return };
        let _ = result::ctx::synchronize().and_then(|()| release());
    }
}

impl<T> Deref for InContext<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.0
    }
}

impl<T> Drop for InContext<T> {
    fn drop(&mut self) {
        let _current = CurrentContext::push(self.context());
        // SAFETY: nothing uses the contents after this.
        unsafe { ManuallyDrop::drop(&mut self.0) };
    }
}
