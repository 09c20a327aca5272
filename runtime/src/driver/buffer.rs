//! Device memory.

use std::sync::Arc;

use cudarc::driver::result::stream::StreamKind;
use cudarc::driver::sys::CUresult;
use cudarc::driver::{CudaContext, DriverError, result};

use super::{BesideCapture, CurrentContext, Gpu, InContext};
use crate::error::{During, Error};

/// Bytes on the device, aligned to at least 256. Dropping it waits for the context.
///
/// Each is a plain allocation and no slice of a pool, so that compute-sanitizer knows its exact bounds.
#[derive(Debug)]
pub(crate) struct Allocation {
    context: InContext,
    pub address: u64,
    pub size: u64,
}

impl Allocation {
    /// The contents are unspecified. It may be made while a stream is captured.
    pub fn new(context: &Arc<CudaContext>, size: u64, purpose: &'static str) -> Result<Self, Error> {
        let _current = CurrentContext::enter(context)?;
        let _beside = BesideCapture::enter()?;
        // SAFETY: the context is current, and every bit pattern is a valid byte. The driver refuses a size of 0.
        match unsafe { result::malloc_sync(size.max(1) as usize) } {
            Ok(address) => Ok(Self { context: InContext::new(context, ()), address, size }),
            Err(DriverError(CUresult::CUDA_ERROR_OUT_OF_MEMORY)) => Err(Error::OutOfMemory { bytes: size, purpose }),
            Err(error) => Err(error).during(format_args!("allocate {size} bytes on the GPU for {purpose}")),
        }
    }

    /// Sets the first `bytes` to zero, at once, even while a stream is captured.
    pub fn clear_start(&self, bytes: u64) -> Result<(), Error> {
        let _current = self.context.enter()?;
        let _beside = BesideCapture::enter()?;
        let stream = result::stream::create(StreamKind::NonBlocking).during("make a stream")?;
        // SAFETY: the range is inside the allocation, and the stream is ours until it is destroyed.
        unsafe {
            let cleared = result::memset_d8_async(self.address, 0, bytes.min(self.size) as usize, stream);
            let done = cleared.and_then(|()| result::stream::synchronize(stream));
            done.and(result::stream::destroy(stream)).during("clear memory on the GPU")
        }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: the address came from `malloc_sync`, and no work is left that could use it.
        self.context.release_when_idle(|| unsafe { result::free_sync(self.address) });
    }
}

/// Memory that is used on a [`Gpu`]'s own stream. That orders transfers with launches, which is why writing needs no
/// `&mut`.
#[derive(Debug)]
pub struct Buffer<'gpu> {
    gpu: &'gpu Gpu,
    memory: Allocation,
}

impl Gpu {
    /// Allocates `size` bytes with unspecified contents.
    pub fn allocate(&self, size: usize) -> Result<Buffer<'_>, Error> {
        self.allocate_for(size as u64, "a buffer")
    }

    pub(crate) fn allocate_for(&self, size: u64, purpose: &'static str) -> Result<Buffer<'_>, Error> {
        Ok(Buffer { gpu: self, memory: Allocation::new(self.context(), size, purpose)? })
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
        self.memory.address
    }

    pub fn size(&self) -> usize {
        self.memory.size as usize
    }

    /// Copies `bytes` to `offset`, after all enqueued work. Panics if they do not fit.
    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result<(), Error> {
        let Some((start, _current)) = self.locate(offset, bytes.len())? else { return Ok(()) };
        // SAFETY: the range is inside the allocation, and the copy ends before `bytes` is given back.
        let copied = unsafe { result::memcpy_htod_async(start, bytes, self.gpu.stream.cu_stream()) };
        copied.and(self.gpu.stream.synchronize()).during("copy to the GPU")
    }

    /// Fills `bytes` from `offset`, after all enqueued work. Panics if the buffer ends first.
    pub fn read(&self, offset: usize, bytes: &mut [u8]) -> Result<(), Error> {
        let Some((start, _current)) = self.locate(offset, bytes.len())? else { return Ok(()) };
        // SAFETY: as in `write`.
        let copied = unsafe { result::memcpy_dtoh_async(bytes, start, self.gpu.stream.cu_stream()) };
        copied.and(self.gpu.stream.synchronize()).during("copy from the GPU")
    }

    /// Enqueues setting every byte.
    pub fn fill(&self, byte: u8) -> Result<(), Error> {
        let Some((start, _current)) = self.locate(0, self.size())? else { return Ok(()) };
        // SAFETY: the range is the allocation, which is not freed before the stream is idle.
        unsafe { result::memset_d8_async(start, byte, self.size(), self.gpu.stream.cu_stream()) }
            .during("fill a buffer")
    }

    /// Enqueues copying the first `len` bytes to `offset`. Panics if the ranges overlap or do not fit.
    pub(crate) fn copy_start_to(&self, offset: usize, len: usize) -> Result<(), Error> {
        assert!(len <= offset, "a copy overlaps itself");
        let Some((start, _current)) = self.locate(offset, len)? else { return Ok(()) };
        // SAFETY: as in `fill`.
        unsafe { result::memcpy_dtod_async(start, self.address(), len, self.gpu.stream.cu_stream()) }
            .during("copy on the GPU")
    }

    /// Prepares a transfer: the address of the range, unless it is empty, with the context made current.
    fn locate(&self, offset: usize, len: usize) -> Result<Option<(u64, CurrentContext)>, Error> {
        assert!(offset <= self.size() && len <= self.size() - offset, "a transfer leaves its buffer");
        let current = self.gpu.enter()?;
        Ok((len > 0).then_some((self.address() + offset as u64, current)))
    }
}
