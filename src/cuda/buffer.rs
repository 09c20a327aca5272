use warploom_runtime::Span;

use super::cudarc::driver::{
    CudaSlice, CudaStream, CudaView, CudaViewMut, DevicePtr, DevicePtrMut, DeviceRepr, DeviceSlice, SyncOnDrop,
};
use super::{Error, ErrorKind, check_context, sealed};

/// Memory that a call reads: a cudarc slice or view.
///
/// Its elements must be as wide as the operand's, so `u16` will do for bf16. Bytes will do for anything.
pub trait Input: sealed::Input {}

/// Memory that a call writes: a cudarc slice or mutable view, with elements as for [`Input`].
pub trait Output: sealed::Output {}

/// Device memory that something other than cudarc owns.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawBuffer(pub(super) Span);

impl RawBuffer {
    /// The `bytes` from the device address `address` on.
    pub fn new(address: u64, bytes: u64) -> Self {
        Self(Span { address, bytes })
    }
}

/// A buffer that a stream may use. It must be kept until the work is enqueued, and then tells cudarc of that use.
pub struct Acquired<'a> {
    pub span: Span,
    element_bytes: usize,
    _use: SyncOnDrop<'a>,
}

impl<'a> Acquired<'a> {
    fn new<T>((address, guard): (u64, SyncOnDrop<'a>), bytes: usize) -> Self {
        Self { span: Span { address, bytes: bytes as u64 }, element_bytes: size_of::<T>(), _use: guard }
    }

    /// Whether it can be the operand `name`.
    pub fn check_elements(&self, name: &str, dtype: warploom_kernels::DType) -> Result<(), Error> {
        let width = self.element_bytes;
        if width == 1 || width == dtype.bytes() as usize {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Type, format!("`{name}` is {dtype}, but its buffer has elements of {width} bytes")))
    }
}

macro_rules! inputs {
    ($($buffer:ty),*) => {$(
        impl<T: DeviceRepr> Input for $buffer {}

        impl<T: DeviceRepr> sealed::Input for $buffer {
            fn acquire<'a>(&'a self, stream: &'a CudaStream) -> Result<Acquired<'a>, Error> {
                check_context(stream.context(), DeviceSlice::stream(self), "an input")?;
                Ok(Acquired::new::<T>(self.device_ptr(stream), DeviceSlice::num_bytes(self)))
            }
        }
    )*};
}

macro_rules! outputs {
    ($($buffer:ty),*) => {$(
        impl<T: DeviceRepr> Output for $buffer {}

        impl<T: DeviceRepr> sealed::Output for $buffer {
            fn acquire_mut<'a>(&'a mut self, stream: &'a CudaStream) -> Result<Acquired<'a>, Error> {
                check_context(stream.context(), DeviceSlice::stream(self), "an output")?;
                let bytes = DeviceSlice::num_bytes(self);
                Ok(Acquired::new::<T>(self.device_ptr_mut(stream), bytes))
            }
        }
    )*};
}

inputs!(CudaSlice<T>, CudaView<'_, T>, CudaViewMut<'_, T>);
outputs!(CudaSlice<T>, CudaViewMut<'_, T>);
