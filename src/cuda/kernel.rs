use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;
use warploom_lowering::launch::{LaunchDescription, Param, thread_blocks};
use warploom_runtime::{self as runtime, Function, Gpu, Workspaces};

use super::buffer::Acquired;
use super::cudarc::driver::{CudaContext, CudaStream};
use super::{Error, ErrorKind, Input, Output, RawBuffer, enter};
use crate::Kernel;

/// A compiled kernel that is loaded in a context. Threads and streams can share it.
///
/// It must outlive graphs that captured its launches. Dropping it waits for the GPU.
///
/// ```no_run
/// use warploom::cuda::{self, Argument, LoadedKernel};
/// use warploom::{Options, Target};
///
/// let options = Options::new(Target::Sm90).launch_plan(true);
/// let kernel = warploom::compile(&std::fs::read_to_string("scale.ttir")?, &options)?;
/// let context = cuda::open(0)?;
/// let (scale, stream) = (LoadedKernel::new(&context, &kernel)?, context.default_stream());
/// let mut x = stream.clone_htod(&[1.0f32; 1000])?;
/// // SAFETY: the kernel touches only the first `count` elements of `x`.
/// unsafe { scale.launch(&stream, [8, 1, 1], &mut [Argument::output(&mut x), 2.0f32.into(), 1000i32.into()]) }?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct LoadedKernel {
    function: Function,
    /// For the kernel's global scratch memory.
    workspaces: Workspaces,
}

/// One argument of a launch. Numbers convert into it, and a 16-bit or 8-bit float is passed as its bits.
pub struct Argument<'a>(Value<'a>);

enum Value<'a> {
    Input(&'a dyn Input),
    Output(&'a mut dyn Output),
    Address(u64),
    Scalar { bits: u64, bytes: usize, is_float: bool },
}

impl LoadedKernel {
    /// Has the driver assemble a kernel.
    ///
    /// # Errors
    ///
    /// The GPU cannot run the kernel's target, or lacks the shared memory.
    pub fn new(context: &Arc<CudaContext>, kernel: &Kernel) -> Result<Self, Error> {
        Self::from_ptx(context, kernel.ptx(), &kernel.launch_json())
    }

    /// Loads a kernel that was compiled ahead of time, from [`Kernel::ptx`] and [`Kernel::launch_json`].
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new), or the texts are damaged or not of one kernel.
    pub fn from_ptx(context: &Arc<CudaContext>, ptx: &str, launch_json: &str) -> Result<Self, Error> {
        let description =
            LaunchDescription::from_json(launch_json).map_err(|error| Error::new(ErrorKind::Data, error))?;
        let function = Gpu::new(context).and_then(|gpu| Function::load(&gpu, ptx, None, &description));
        Ok(Self { function: function.map_err(Error::from_runtime)?, workspaces: Workspaces::new(context) })
    }

    /// Enqueues a grid of programs, which are clusters if the kernel has several thread blocks in each. Scratch pointers
    /// and tensor maps are added here, and a launch plan is followed.
    ///
    /// # Errors
    ///
    /// The grid is empty or too large, or an argument has the wrong type or breaks a promise of divisibility.
    ///
    /// # Safety
    ///
    /// With this grid and these arguments, the kernel must stay within its buffers and write only to outputs. Raw buffers
    /// must last until it has run.
    pub unsafe fn launch(
        &self,
        stream: &CudaStream,
        grid: [u32; 3],
        arguments: &mut [Argument<'_>],
    ) -> Result<(), Error> {
        let _current = enter(self.function.context(), stream)?;
        let params = self.function.description().params.as_deref().unwrap_or_default();
        let mut acquired = SmallVec::<[Acquired<'_>; 16]>::new();
        let mut values = SmallVec::<[(u64, usize); 32]>::new();
        for (index, Argument(value)) in arguments.iter_mut().enumerate() {
            params.get(index).map_or(Ok(()), |param| value.check_type(index, param))?;
            let mut keep = |buffer| {
                acquired.push(buffer);
                (acquired[acquired.len() - 1].span.address, size_of::<u64>())
            };
            values.push(match value {
                Value::Input(buffer) => keep(buffer.acquire(stream)?),
                Value::Output(buffer) => keep(buffer.acquire_mut(stream)?),
                Value::Address(address) => (*address, size_of::<u64>()),
                Value::Scalar { bits, bytes, .. } => (*bits, *bytes),
            });
        }
        // SAFETY: the stream is alive and of our context, and the rest is passed on to the caller.
        unsafe { self.enqueue(stream, grid, &values) }.map_err(Error::from_runtime)
    }

    unsafe fn enqueue(
        &self,
        stream: &CudaStream,
        grid: [u32; 3],
        values: &[(u64, usize)],
    ) -> Result<(), runtime::Error> {
        let function = &self.function;
        let blocks = thread_blocks(grid, function.description().num_ctas)?;
        function.check(values.iter().copied())?;
        let words: SmallVec<[u64; 32]> = values.iter().map(|&(word, _)| word).collect();
        self.workspaces.lend(stream.into(), function.scratch_bytes(blocks), |scratch| {
            // SAFETY: the context is current and the arguments are checked. The rest is passed on to the caller.
            unsafe { function.enqueue(stream.into(), blocks, &words, scratch.workspace) }
        })
    }
}

impl Value<'_> {
    fn check_type(&self, index: usize, Param { element, pointer, .. }: &Param) -> Result<(), Error> {
        let given = match *self {
            Self::Scalar { is_float, .. } if *pointer || is_float != matches!(element.as_str(), "f32" | "f64") => {
                if is_float {
                    "a float"
                } else {
                    "an integer"
                }
            }
            Self::Input(_) | Self::Output(_) | Self::Address(_) if !pointer => "a buffer",
            _ => return Ok(()),
        };
        let wanted = if *pointer { "a pointer to " } else { "" };
        Err(Error::new(ErrorKind::Type, format!("argument {index} is {given}, and the kernel takes {wanted}{element}")))
    }
}

impl<'a> Argument<'a> {
    /// A buffer that the kernel only reads.
    pub fn input(buffer: &'a impl Input) -> Self {
        Self(Value::Input(buffer))
    }

    /// A buffer that the kernel may write.
    pub fn output(buffer: &'a mut impl Output) -> Self {
        Self(Value::Output(buffer))
    }
}

impl From<RawBuffer> for Argument<'_> {
    fn from(buffer: RawBuffer) -> Self {
        Self(Value::Address(buffer.0.address))
    }
}

macro_rules! scalars {
    ($is_float:literal, $bits:expr, $($ty:ty),*) => {$(
        impl From<$ty> for Argument<'_> {
            fn from(value: $ty) -> Self {
                let bits: fn($ty) -> u64 = $bits;
                Self(Value::Scalar { bits: bits(value), bytes: size_of::<$ty>(), is_float: $is_float })
            }
        }
    )*};
}

scalars!(false, u64::from, bool, u8, u16, u32, u64);
scalars!(false, |value| value as u64, i8, i16, i32, i64);
scalars!(true, |value| value.to_bits().into(), f32);
scalars!(true, f64::to_bits, f64);

impl fmt::Debug for Argument<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Argument").finish_non_exhaustive()
    }
}
