//! Device memory.

use cudarc::driver::result;

use crate::error::{During, Error};
use crate::gpu::Gpu;

/// Bytes on the device, aligned to at least 256.
///
/// Each is a plain allocation and no slice of a pool, so that compute-sanitizer knows its exact bounds. Transfers are
/// ordered with launches by the stream, which is why writing needs no `&mut`.
#[derive(Debug)]
pub struct Buffer<'gpu> {
    gpu: &'gpu Gpu,
    address: u64,
    size: usize,
}

impl Gpu {
    /// Allocates `size` bytes with unspecified contents.
    pub fn allocate(&self, size: usize) -> Result<Buffer<'_>, Error> {
        self.bind()?;
        // SAFETY: the context is current, and every bit pattern is a valid byte. The driver refuses a size of 0.
        let address = unsafe { result::malloc_sync(size.max(1)) };
        Ok(Buffer { gpu: self, address: address.during(format_args!("allocate {size} bytes on the GPU"))?, size })
    }

    /// Allocates a copy of `bytes`.
    pub fn upload(&self, bytes: &[u8]) -> Result<Buffer<'_>, Error> {
        let buffer = self.allocate(bytes.len())?;
        buffer.write(0, bytes)?;
        Ok(buffer)
    }
}

impl Buffer<'_> {
    pub fn address(&self) -> u64 {
        self.address
    }

    /// Copies `bytes` to `offset`, after all enqueued work. Panics if they do not fit.
    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), Error> {
        let Some(start) = self.locate(offset, bytes.len())? else { return Ok(()) };
        // SAFETY: the range is inside the allocation, and the copy ends before `bytes` is given back.
        let copied = unsafe { result::memcpy_htod_async(start, bytes, self.gpu.stream.cu_stream()) };
        copied.and(self.gpu.stream.synchronize()).during("copy to the GPU")
    }

    /// Fills `bytes` from `offset`, after all enqueued work. Panics if the buffer ends first.
    pub fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<(), Error> {
        let Some(start) = self.locate(offset, bytes.len())? else { return Ok(()) };
        // SAFETY: as in `write`.
        let copied = unsafe { result::memcpy_dtoh_async(bytes, start, self.gpu.stream.cu_stream()) };
        copied.and(self.gpu.stream.synchronize()).during("copy from the GPU")
    }

    /// Enqueues setting every byte.
    pub fn fill(&self, byte: u8) -> Result<(), Error> {
        let Some(start) = self.locate(0, self.size)? else { return Ok(()) };
        // SAFETY: the range is the allocation, which is not freed before the stream is idle.
        unsafe { result::memset_d8_async(start, byte, self.size, self.gpu.stream.cu_stream()) }.during("fill a buffer")
    }

    /// Prepares a transfer: the address of the range, unless it is empty.
    fn locate(&self, offset: usize, len: usize) -> Result<Option<u64>, Error> {
        assert!(offset <= self.size && len <= self.size - offset, "a transfer leaves its buffer");
        self.gpu.bind()?;
        Ok((len > 0).then_some(self.address + offset as u64))
    }
}

impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        // After a fault the context is lost with its memory, and the fault has been reported.
        if self.gpu.synchronize().is_ok() {
            // SAFETY: the address came from `malloc_sync`, and no work is left that could use it.
            let _ = unsafe { result::free_sync(self.address) };
        }
    }
}
