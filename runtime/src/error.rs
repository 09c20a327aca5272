//! What can go wrong between a problem or PTX text and a finished launch.

use cudarc::driver::DriverError;
use warploom_lowering::launch::LaunchError;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// There is no driver or no device. Callers may fall back to the CPU.
    #[error("no GPU is available: {0}")]
    Unavailable(String),
    #[error("the PTX is for {wanted}, which the {gpu} (sm_{capability}) cannot run")]
    WrongTarget { wanted: String, gpu: String, capability: u32 },
    #[error("the kernel needs {needed} bytes of shared memory, and the {gpu} gives a thread block {limit}")]
    SharedMemory { needed: u32, limit: u32, gpu: String },
    #[error("the PTX {0}")]
    Header(String),
    #[error("the driver refused the PTX: {cause}\n{log}")]
    Jit { cause: String, log: String },
    #[error("the kernel takes {expected} arguments, and {given} were given")]
    ArgumentCount { expected: usize, given: usize },
    #[error("argument {index} {problem}")]
    Argument { index: usize, problem: String },
    #[error(transparent)]
    Launch(#[from] LaunchError),
    #[error("the GPU is out of memory: {bytes} bytes were needed for {purpose}")]
    OutOfMemory { bytes: u64, purpose: &'static str },
    #[error("cannot {action}: {cause}")]
    Driver { action: String, cause: String },
    /// The problem, or a buffer that was passed for it.
    #[error(transparent)]
    Problem(#[from] warploom_kernels::Error),
    #[error("the operation takes {expected} buffers, and {given} were given")]
    OperandCount { expected: usize, given: usize },
    #[error("the compiler refused the kernel: {0}")]
    Compile(String),
    /// From cuBLAS or from a caller's candidate.
    #[error("{name}: {cause}")]
    External { name: String, cause: String },
    #[error("no candidate can run {problem}; the first, {first}, failed: {reason}")]
    NoValidCandidate { problem: String, first: String, reason: String },
    /// The context is of no more use.
    #[error("the candidate {candidate} faulted, and the CUDA context is lost: {cause}")]
    Fault { candidate: String, cause: String },
}

/// Says what a failed driver call was for.
pub(crate) trait During<T> {
    fn during(self, action: impl ToString) -> Result<T, Error>;
}

impl<T> During<T> for Result<T, DriverError> {
    fn during(self, action: impl ToString) -> Result<T, Error> {
        self.map_err(|error| Error::Driver { action: action.to_string(), cause: describe(error) })
    }
}

/// The driver's own words for an error, then its name.
pub(crate) fn describe(error: DriverError) -> String {
    match (error.error_string(), error.error_name()) {
        (Ok(words), Ok(name)) => format!("{} ({})", words.to_string_lossy(), name.to_string_lossy()),
        _ => format!("CUDA error {}", error.0 as u32),
    }
}
