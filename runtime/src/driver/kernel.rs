//! Launches on a [`Gpu`]'s own stream and buffers, for the commands.

use warploom_lowering::launch::{Argument, LaunchDescription, sign_extend, thread_blocks};

use super::{Buffer, Function, Gpu};
use crate::error::Error;

/// A kernel that is loaded on a GPU.
#[derive(Debug)]
pub struct Kernel<'gpu> {
    gpu: &'gpu Gpu,
    function: Function,
}

/// A value passed to a kernel whose data is already on the device.
#[derive(Clone, Copy, Debug)]
pub enum DeviceArgument<'a> {
    Buffer(&'a Buffer<'a>),
    /// Passed by value, little-endian.
    Scalar(&'a [u8]),
    /// The address of a byte of a buffer.
    Within(&'a Buffer<'a>, usize),
}

/// A kernel with checked arguments and its scratch memory. Enqueuing it allocates nothing on the device, so it can be
/// captured in a graph.
#[derive(Debug)]
pub struct Launch<'a> {
    kernel: &'a Kernel<'a>,
    blocks: [u32; 3],
    words: Vec<u64>,
    scratch: Option<Buffer<'a>>,
}

impl Gpu {
    /// Has the driver assemble `ptx`, and prepares the entry that `description` names.
    pub fn load(&self, ptx: &str, description: &LaunchDescription) -> Result<Kernel<'_>, Error> {
        Ok(Kernel { gpu: self, function: Function::load(self, ptx, None, description)? })
    }
}

impl DeviceArgument<'_> {
    fn bits(&self) -> (u64, usize) {
        match self {
            Self::Buffer(buffer) => (buffer.address(), size_of::<u64>()),
            Self::Within(buffer, offset) => (buffer.address() + *offset as u64, size_of::<u64>()),
            Self::Scalar(bytes) => (sign_extend(bytes).cast_unsigned(), bytes.len()),
        }
    }
}

impl Kernel<'_> {
    /// Copies the buffers in, launches, waits, and copies them back.
    pub fn run(&self, grid: [u32; 3], arguments: &mut [Argument<'_>]) -> Result<(), Error> {
        Argument::check_aliases(arguments)?;
        let upload = |argument: &Argument| match argument {
            Argument::Buffer(bytes) => self.gpu.upload(bytes).map(Some),
            Argument::Scalar(_) | Argument::Alias { .. } => Ok(None),
        };
        let buffers = arguments.iter().map(upload).collect::<Result<Vec<_>, _>>()?;
        let on_device: Vec<_> = (arguments.iter().zip(&buffers))
            .filter_map(|(argument, buffer)| match *argument {
                Argument::Buffer(_) => buffer.as_ref().map(DeviceArgument::Buffer),
                Argument::Scalar(bytes) => Some(DeviceArgument::Scalar(bytes)),
                Argument::Alias { of, offset } => buffers[of].as_ref().map(|host| DeviceArgument::Within(host, offset)),
            })
            .collect();
        let launch = self.bind(grid, &on_device)?;
        launch.enqueue()?;
        self.gpu.synchronize()?;
        drop(launch);

        let hosts = arguments.iter_mut().filter_map(|argument| match argument {
            Argument::Buffer(bytes) => Some(bytes),
            Argument::Scalar(_) | Argument::Alias { .. } => None,
        });
        buffers.iter().flatten().zip(hosts).try_for_each(|(buffer, bytes)| buffer.read(0, bytes))
    }

    /// Prepares a launch over a grid of clusters.
    pub fn bind<'a>(&'a self, grid: [u32; 3], arguments: &[DeviceArgument<'a>]) -> Result<Launch<'a>, Error> {
        let blocks = thread_blocks(grid, self.function.description().num_ctas)?;
        self.function.check(arguments.iter().map(DeviceArgument::bits))?;
        let bytes = self.function.scratch_bytes(blocks);
        let scratch = (bytes > 0).then(|| self.gpu.allocate_for(bytes, "a kernel's scratch memory")).transpose()?;
        Ok(Launch {
            kernel: self,
            blocks,
            words: arguments.iter().map(|argument| argument.bits().0).collect(),
            scratch,
        })
    }

    /// Registers that each thread uses, and its bytes of local memory, which is where spills go.
    pub fn registers_and_local_bytes(&self) -> Result<(u32, u32), Error> {
        self.function.registers_and_local_bytes()
    }
}

impl Launch<'_> {
    /// Puts the launch on the stream and returns at once.
    pub fn enqueue(&self) -> Result<(), Error> {
        let Kernel { gpu, function } = self.kernel;
        let _current = gpu.enter()?;
        // SAFETY: the arguments were checked, and their buffers wait for the context before they are freed.
        unsafe {
            function.enqueue(gpu.stream(), self.blocks, &self.words, self.scratch.as_ref().map_or(0, Buffer::address))
        }
    }
}
