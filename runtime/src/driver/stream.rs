//! Streams as the driver knows them, and graph capture.

use cudarc::driver::sys::{self, CUstreamCaptureMode, CUstreamCaptureStatus};
use cudarc::driver::{CudaStream, result};

use crate::error::{During, Error};

/// The handle of a stream that someone else owns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stream(pub usize);

impl Stream {
    /// The handle that names another stream in each thread.
    pub(crate) const PER_THREAD: Self = Self(2);

    pub(crate) fn raw(self) -> sys::CUstream {
        self.0 as sys::CUstream
    }

    /// Whether its work is being recorded in a graph.
    ///
    /// # Safety
    ///
    /// The stream must be alive, and its context current.
    pub unsafe fn is_capturing(self) -> Result<bool, Error> {
        // SAFETY: passed on to the caller.
        let status =
            unsafe { result::stream::is_capturing(self.raw()) }.during("ask whether the stream is captured")?;
        Ok(status != CUstreamCaptureStatus::CU_STREAM_CAPTURE_STATUS_NONE)
    }
}

impl From<&CudaStream> for Stream {
    fn from(stream: &CudaStream) -> Self {
        Self(stream.cu_stream() as usize)
    }
}

/// While it lives, this thread may allocate memory and load modules without spoiling a capture that is under way. Those
/// calls take effect at once, and are no part of the graph.
pub(crate) struct BesideCapture(CUstreamCaptureMode);

impl BesideCapture {
    pub(crate) fn enter() -> Result<Self, Error> {
        let mut mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
        // SAFETY: `mode` is valid for reading and writing.
        unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut mode) }.result().during("relax the capture mode")?;
        Ok(Self(mode))
    }
}

impl Drop for BesideCapture {
    fn drop(&mut self) {
        // SAFETY: as in `enter`.
        let _ = unsafe { sys::cuThreadExchangeStreamCaptureMode(&mut self.0) };
    }
}
