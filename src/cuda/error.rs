use std::fmt;

use warploom_kernels::Error as ProblemError;
use warploom_runtime::Error as RuntimeError;

use super::cudarc::driver::{DriverError, sys};

/// Why a call was refused or failed. Its message names the cause.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// The class of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// There is no driver, no such GPU, or only one that is too old.
    Unavailable,
    /// Sizes or strides that do not go together.
    Shape,
    /// Element types that do not go together.
    Type,
    /// A buffer that is too small, misaligned, on another GPU or overlapped by an output, or another argument that does not fit.
    Argument,
    /// A file or contents that are invalid.
    Data,
    /// Nothing can run this on this GPU.
    Unsupported,
    /// The GPU has too little free memory.
    OutOfMemory,
    /// The driver, cuBLAS or one of the caller's candidates failed.
    Driver,
}

impl Error {
    pub(super) fn new(kind: ErrorKind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub(super) fn from_problem(error: ProblemError) -> Self {
        let kind = match error {
            ProblemError::Sizes { .. } | ProblemError::Shape(_) => ErrorKind::Shape,
            ProblemError::Type(_) => ErrorKind::Type,
            ProblemError::Data(_) => ErrorKind::Data,
            ProblemError::BufferTooSmall { .. } | ProblemError::Misaligned { .. } | ProblemError::Overlap { .. } => {
                ErrorKind::Argument
            }
            _ => ErrorKind::Unsupported,
        };
        Self::new(kind, error)
    }

    /// Of a copy to new memory on the GPU.
    pub(super) fn from_copy(bytes: usize, what: &str, DriverError(cause): DriverError) -> Self {
        let is_full = cause == sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY;
        let kind = if is_full { ErrorKind::OutOfMemory } else { ErrorKind::Driver };
        Self::new(kind, format!("cannot copy {bytes} bytes of {what} to the GPU: {cause:?}"))
    }

    pub(super) fn from_runtime(error: RuntimeError) -> Self {
        use RuntimeError::*;
        let kind = match error {
            Problem(error) => return Self::from_problem(error),
            Unavailable(_) => ErrorKind::Unavailable,
            ArgumentCount { .. } | Argument { .. } | OperandCount { .. } | Launch(_) => ErrorKind::Argument,
            Header(_) | Jit { .. } => ErrorKind::Data,
            WrongTarget { .. } | SharedMemory { .. } | Compile(_) | NoValidCandidate { .. } => ErrorKind::Unsupported,
            OutOfMemory { .. } => ErrorKind::OutOfMemory,
            Driver { .. } | External { .. } | Fault { .. } => ErrorKind::Driver,
        };
        Self::new(kind, error)
    }

    /// Its class.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
