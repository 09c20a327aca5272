use warploom_lowering::launch::{LaunchDescription, thread_blocks};
use warploom_runtime::{self as runtime, Entry, Stream};

use super::cudarc::driver::sys::{CUfunction, CUstream};
use super::{Error, ErrorKind};

/// Launches a compiled kernel that other code has assembled and loaded, and follows its launch plan.
///
/// This is for a framework that has its own modules, memory and streams. It works in the current context, and checks
/// only the number of arguments. Otherwise use [`LoadedKernel`](super::LoadedKernel).
#[derive(Debug)]
pub struct ForeignKernel(Entry);

impl ForeignKernel {
    /// Takes the entry [`Kernel::name`](crate::Kernel::name), and [`Kernel::launch_json`](crate::Kernel::launch_json).
    /// If `cooperative`, all thread blocks of a launch are resident at once.
    ///
    /// # Errors
    ///
    /// The description is damaged, or the function's module lacks what it names.
    ///
    /// # Safety
    ///
    /// `function` must be that kernel's, in the current context, and stay loaded as long as the result is used.
    pub unsafe fn new(function: CUfunction, launch_json: &str, cooperative: bool) -> Result<Self, Error> {
        let description =
            LaunchDescription::from_json(launch_json).map_err(|error| Error::new(ErrorKind::Data, error))?;
        // SAFETY: passed on to the caller.
        unsafe { Entry::adopt(function, &description, cooperative) }.map(Self).map_err(Error::from_runtime)
    }

    /// The bytes of scratch memory that a launch of this grid needs. Most kernels need none.
    pub fn scratch_bytes(&self, grid: [u32; 3]) -> u64 {
        self.0.scratch_bytes([grid[0].saturating_mul(self.0.description().num_ctas), grid[1], grid[2]])
    }

    /// Enqueues a grid of programs. Each of `arguments` is an address, or has the bits of a scalar in its low bytes.
    ///
    /// # Errors
    ///
    /// The grid is empty or too large, the number of arguments is wrong, or the driver refuses the launch.
    ///
    /// # Safety
    ///
    /// The kernel's context must be current, and `stream` must be of it. The arguments must keep what the kernel was
    /// promised. All that it touches, and [`scratch_bytes`](Self::scratch_bytes) at `scratch`, must be its to touch until
    /// it has run.
    pub unsafe fn launch(
        &self,
        stream: CUstream,
        grid: [u32; 3],
        arguments: &[u64],
        scratch: u64,
    ) -> Result<(), Error> {
        let description = self.0.description();
        let (expected, given) = (description.params.as_ref().map_or(0, Vec::len), arguments.len());
        if expected != given {
            return Err(Error::from_runtime(runtime::Error::ArgumentCount { expected, given }));
        }
        let blocks = thread_blocks(grid, description.num_ctas).map_err(|error| Error::from_runtime(error.into()))?;
        // SAFETY: there is a word for each parameter. The rest is passed on to the caller.
        unsafe { self.0.enqueue(Stream(stream as usize), blocks, arguments, scratch) }.map_err(Error::from_runtime)
    }
}
