//! Single kernels, memory and streams, over the CUDA driver.

mod buffer;
mod context;
mod entry;
mod function;
mod gpu;
mod header;
mod kernel;
mod last_launch;
mod stream;
mod tensor_map;
mod timing;

pub(crate) use buffer::Allocation;
pub use buffer::Buffer;
pub use context::{CurrentContext, InContext};
pub use entry::Entry;
pub use function::Function;
pub use gpu::{Gpu, open_context};
pub use header::{EntryParam, Header};
pub use kernel::{DeviceArgument, Kernel, Launch};
pub(crate) use last_launch::LastLaunch;
pub(crate) use stream::BesideCapture;
pub use stream::Stream;
pub use timing::{Method, Timer};
