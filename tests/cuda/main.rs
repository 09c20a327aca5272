//! The public interface to the GPU. Without one, each test says that it was skipped. `runtime/tests/fake_driver/run` runs
//! them in the simulator.
#![allow(unsafe_code)]

mod context;
mod grouped;
mod kernel;
mod linear;
mod matmul;
mod overlap;

use std::io::Write;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use warploom::cuda::cudarc::driver::{CudaContext, CudaSlice, CudaStream, DevicePtr};
use warploom::cuda::{self, CublasUse, ErrorKind, Library, LibraryBuilder, RawBuffer};

/// Tests take turns, since one's wait for the context would spoil another's capture.
struct Turn {
    context: Arc<CudaContext>,
    stream: Arc<CudaStream>,
    _alone: MutexGuard<'static, ()>,
}

fn turn(test: &str) -> Option<Turn> {
    static TURN: Mutex<()> = Mutex::new(());
    let _alone = TURN.lock().unwrap_or_else(PoisonError::into_inner);
    match cuda::open(0) {
        Ok(context) => Some(Turn { stream: context.default_stream(), context, _alone }),
        Err(reason) => {
            assert_eq!(reason.kind(), ErrorKind::Unavailable);
            // Straight to the stream: the test harness swallows what `eprintln!` writes.
            let _ = writeln!(std::io::stderr(), "skipped {test}: {reason}");
            None
        }
    }
}

#[test]
fn a_context_tells_its_target() {
    let Some(turn) = turn("a_context_tells_its_target") else { return };
    let (major, minor) = turn.context.compute_capability().unwrap();
    let target = warploom::Target::for_context(&turn.context).unwrap();
    assert_eq!(Some(target), warploom::Target::for_capability((10 * major + minor) as u32));
}

impl Turn {
    fn builder(&self) -> LibraryBuilder {
        Library::builder(&self.context).cache(None).cublas(CublasUse::Never)
    }
}

fn raw<T>(slice: &CudaSlice<T>, stream: &CudaStream) -> RawBuffer {
    RawBuffer::new(slice.device_ptr(stream).0, slice.num_bytes() as u64)
}

const _: () = {
    const fn can_be_shared<T: Send + Sync>() {}
    can_be_shared::<(Library, cuda::LoadedKernel, cuda::Choice, cuda::Error)>();
};
