//! Running on a GPU: the matmul library, and kernels that you compiled. It needs the feature `cuda`.
//!
//! All work goes to the caller's [`cudarc`] context, stream and buffers, and there is no global state. Unless the
//! application has cudarc link the driver, it is loaded at run time, so a program that uses this module still starts where
//! there is none. No call and no drop changes which context is current in the calling thread.
//!
//! ```no_run
//! use warploom::cuda::{self, DType, Library, Matmul, Matrix};
//!
//! let context = cuda::open(0)?;
//! let (library, stream) = (Library::new(&context)?, context.default_stream());
//! let x = stream.clone_htod(&vec![1.0f32; 128 * 64])?;
//! let weights = stream.clone_htod(&vec![0.5f32; 256 * 64])?;
//! let mut y = stream.alloc_zeros::<f32>(128 * 256)?;
//!
//! let matrix = |rows, columns| Matrix::new(DType::F32, rows, columns);
//! let problem = Matmul::new(matrix(128, 64), matrix(256, 64).transposed(), matrix(128, 256));
//! library.mm(&stream, &problem, &x, &weights, &mut y)?;
//! assert_eq!(stream.clone_dtoh(&y)?[0], 32.0);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![allow(unsafe_code)]

// Each operation is one file, with a public type that implements `Problem` by wrapping a `Runnable`.
mod buffer;
mod builder;
mod checkpoint;
mod error;
mod foreign;
mod format;
mod grouped;
mod kernel;
mod library;
mod linear;
pub mod lists;
mod matmul;
mod matrix;
mod weights;

use std::sync::Arc;

pub use buffer::{Input, Output, RawBuffer};
pub use builder::{CublasUse, LibraryBuilder, Progress};
pub use checkpoint::{Checkpoint, StoredTensor};
use cudarc::driver::{CudaContext, CudaStream};
pub use error::{Error, ErrorKind};
pub use foreign::ForeignKernel;
pub use format::{Code, Propagation, ScaleType, WeightFormat, Zeros};
pub use grouped::{GroupedMatmul, Swiglu};
pub use kernel::{Argument, LoadedKernel};
pub use library::{Choice, Library, Problem};
pub use linear::{Accumulator, Linear};
pub use matmul::{Activation, Candidate, Matmul, Precision, Tiling};
pub use matrix::{DType, Matrix};
pub use warploom_runtime::cudarc;
use warploom_runtime::{CurrentContext, Gpu};
pub use weights::{GpuWeights, WeightType, Weights};

use crate::Target;

/// The primary context of a GPU, which is the one that PyTorch and the CUDA runtime use too. It is not made current.
///
/// # Errors
///
/// [`ErrorKind::Unavailable`] if there is no driver or no such device. cudarc's own `CudaContext::new` panics there.
pub fn open(ordinal: usize) -> Result<Arc<CudaContext>, Error> {
    warploom_runtime::open_context(ordinal).map_err(Error::from_runtime)
}

impl Target {
    /// The best target for the GPU of a context.
    ///
    /// # Errors
    ///
    /// [`ErrorKind::Unavailable`] if the GPU is older than every target.
    pub fn for_context(context: &Arc<CudaContext>) -> Result<Self, Error> {
        let device = Gpu::new(context).and_then(|gpu| gpu.device(None)).map_err(Error::from_runtime)?;
        Ok(Self::for_capability(device.target.capability).expect("every target of the compiler is public"))
    }
}

/// Makes `ours` current, for a call on `stream`. Buffers must be acquired and released within it, as cudarc would otherwise
/// make its context current for good.
fn enter(ours: &CudaContext, stream: &CudaStream) -> Result<CurrentContext, Error> {
    check_context(ours, stream, "the stream")?;
    CurrentContext::enter(ours).map_err(Error::from_runtime)
}

fn check_context(ours: &CudaContext, stream: &CudaStream, what: &str) -> Result<(), Error> {
    let theirs = stream.context();
    if **theirs == *ours {
        return Ok(());
    }
    let (theirs, ours) = (theirs.ordinal(), ours.ordinal());
    Err(Error::new(
        ErrorKind::Argument,
        format!("{what} belongs to another CUDA context: it is on GPU {theirs}, and this call is for GPU {ours}"),
    ))
}

/// What the traits of this module need of their implementations. Other crates cannot name it.
mod sealed {
    use warploom_runtime::Runnable;

    use super::buffer::{Acquired, RawBuffer};
    use super::cudarc::driver::CudaStream;

    pub trait Problem {
        type Operation: Runnable;

        fn operation(&self) -> &Self::Operation;

        /// The position of an input that callers pass and that the operation has no operand for.
        fn unread_input(&self) -> Option<usize> {
            None
        }

        /// The operation to run instead, if these buffers make it one that updates its output in place.
        fn in_place(&self, _inputs: &[RawBuffer], _outputs: &[RawBuffer]) -> Option<Self::Operation> {
            None
        }
    }

    pub trait Input {
        fn acquire<'a>(&'a self, stream: &'a CudaStream) -> Result<Acquired<'a>, super::Error>;
    }

    pub trait Output {
        fn acquire_mut<'a>(&'a mut self, stream: &'a CudaStream) -> Result<Acquired<'a>, super::Error>;
    }
}
