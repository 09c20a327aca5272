//! Finding the driver and the device.

use std::sync::Arc;

use cudarc::driver::sys::{self, CUdevice_attribute};
use cudarc::driver::{CudaContext, CudaStream};

use crate::error::{During, Error, describe};

/// CUDA 12.0 has every call that this crate needs. cudarc panics on one that is missing.
const OLDEST_DRIVER: i32 = 12_000;

/// A device, and the stream that receives its work.
#[derive(Debug)]
pub struct Gpu {
    pub(crate) stream: Arc<CudaStream>,
    pub(crate) driver_version: i32,
    /// Bytes of shared memory that a thread block may opt in to.
    pub(crate) shared_limit: u32,
    name: String,
    capability: u32,
}

impl Gpu {
    /// Opens the first device that `CUDA_VISIBLE_DEVICES` shows, with a stream of its own.
    pub fn open() -> Result<Self, Error> {
        let driver_version = driver_version()?;
        let context = CudaContext::new(0).map_err(|error| Error::Unavailable(describe(error)))?;
        let (major, minor) = context.compute_capability().during("ask for the compute capability")?;
        let shared_limit = context.attribute(CUdevice_attribute::CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
        Ok(Self {
            stream: context.new_stream().during("create a stream")?,
            driver_version,
            shared_limit: shared_limit.during("ask for the size of shared memory")? as u32,
            name: context.name().during("ask for the GPU's name")?,
            capability: (major * 10 + minor) as u32,
        })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The compute capability: 90 for Hopper.
    pub fn capability(&self) -> u32 {
        self.capability
    }

    /// Waits for all enqueued work. This is where a fault inside a kernel shows.
    pub fn synchronize(&self) -> Result<(), Error> {
        self.stream.synchronize().during("run the kernel to its end")
    }

    /// Makes the context current, as raw driver calls need.
    pub(crate) fn bind(&self) -> Result<(), Error> {
        self.stream.context().bind_to_thread().during("use the CUDA context")
    }
}

/// Loads the driver. Any other call into cudarc panics where there is none, so this one comes first.
fn driver_version() -> Result<i32, Error> {
    // SAFETY: this runs the initialisers of the system's CUDA driver, which we trust.
    if !unsafe { sys::is_culib_present() } {
        return Err(Error::Unavailable("NVIDIA's driver (libcuda) is not installed".into()));
    }
    let mut version = 0;
    // SAFETY: `version` is valid for writing.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result().map_err(|error| Error::Unavailable(describe(error)))?;
    if version < OLDEST_DRIVER {
        let (major, minor) = (version / 1000, version % 1000 / 10);
        return Err(Error::Unavailable(format!("the driver is for CUDA {major}.{minor}, and 12.0 or later is needed")));
    }
    Ok(version)
}
