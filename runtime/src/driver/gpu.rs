//! Finding the driver and the device.

use std::sync::Arc;

use cudarc::driver::result::stream::{self, StreamKind};
use cudarc::driver::sys::{self, CUdevice_attribute::*};
use cudarc::driver::{CudaContext, CudaStream};
use warploom_dialect::Target;
use warploom_kernels::Device;

use super::context::retain_primary;
use super::{CurrentContext, InContext, Stream};
use crate::error::{During, Error, describe};

/// CUDA 12.0 has every call that this crate needs. cudarc panics on one that is missing.
pub(super) const OLDEST_DRIVER: i32 = 12_000;

/// A context, what its device is like, and a stream for our own work.
#[derive(Debug)]
pub struct Gpu {
    pub(super) stream: InContext<Arc<CudaStream>>,
    driver_version: i32,
    shared_limit: u32,
    name: String,
    capability: u32,
    sms: u32,
    l2_bytes: u64,
    /// In GB/s. Some GPUs do not say.
    memory_rate: Option<u32>,
}

/// The primary context of one of the devices that `CUDA_VISIBLE_DEVICES` shows. Unlike cudarc, it does not panic where
/// there is no driver, and does not make the context current.
pub fn open_context(ordinal: usize) -> Result<Arc<CudaContext>, Error> {
    if !is_driver_installed() {
        return Err(Error::Unavailable("NVIDIA's driver (libcuda) is not installed".into()));
    }
    driver_version()?;
    let unavailable = |error| Error::Unavailable(describe(error));
    match CudaContext::device_count().map_err(unavailable)? as usize {
        count if ordinal < count => retain_primary(ordinal).map_err(unavailable),
        count => Err(Error::Unavailable(format!("there is no device {ordinal} among the {count} that are visible"))),
    }
}

/// cudarc can tell this only if it loads the driver itself, and the application may have told it to link the driver.
fn is_driver_installed() -> bool {
    let names: &[&str] = if cfg!(windows) { &["nvcuda.dll"] } else { &["libcuda.so", "libcuda.so.1"] };
    // SAFETY: this runs the initialisers of the system's CUDA driver, which we trust.
    names.iter().any(|&name| unsafe { libloading::Library::new(name) }.is_ok())
}

impl Gpu {
    /// Opens the first device.
    pub fn open() -> Result<Self, Error> {
        Self::new(&open_context(0)?)
    }

    pub fn new(context: &Arc<CudaContext>) -> Result<Self, Error> {
        let ask = |attribute| context.attribute(attribute).during("ask about the GPU").map(i32::cast_unsigned);
        let _current = CurrentContext::enter(context)?;
        let [kilohertz, bus_bits] =
            [CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH]
                .map(|attribute| ask(attribute).map_or(0, u64::from));
        Ok(Self {
            // Two transfers in each clock.
            memory_rate: u32::try_from(kilohertz * (2 * bus_bits / 8) / 1_000_000).ok().filter(|&rate| rate > 0),
            driver_version: driver_version()?,
            shared_limit: ask(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN)?,
            name: context.name().during("ask for the GPU's name")?,
            capability: 10 * ask(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
                + ask(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
            sms: ask(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
            l2_bytes: ask(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE)?.into(),
            // cudarc's `new_stream` would make it guard each of the caller's buffers with events from then on.
            // SAFETY: the stream is new, of this context, and destroyed only when the `Gpu` is dropped.
            stream: InContext::new(context, unsafe {
                context.wrap_borrowed_stream(stream::create(StreamKind::NonBlocking).during("create a stream")?)
            }),
        })
    }

    pub fn context(&self) -> &Arc<CudaContext> {
        self.stream.context()
    }

    pub fn stream(&self) -> Stream {
        Stream::from(&**self.stream)
    }

    /// The same stream. Nothing that was made on it may outlive the `Gpu`.
    pub fn cudarc_stream(&self) -> &Arc<CudaStream> {
        &self.stream
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The compute capability: 90 for Hopper.
    pub fn capability(&self) -> u32 {
        self.capability
    }

    /// 12080 for CUDA 12.8.
    pub fn driver_version(&self) -> i32 {
        self.driver_version
    }

    /// Bytes of shared memory that a thread block may opt in to.
    pub fn shared_limit(&self) -> u32 {
        self.shared_limit
    }

    /// What the library's choices go by. Unless one is `wanted`, it has the latest target whose PTX runs here.
    pub fn device(&self, wanted: Option<Target>) -> Result<Device, Error> {
        let (gpu, capability) = (self.name.clone(), self.capability);
        let runs_here = |target: &Target| {
            target.capability == capability || target.capability < capability && !target.ptx_name.ends_with('a')
        };
        let mut target = match wanted.or_else(|| Target::ALL.into_iter().rfind(runs_here)) {
            Some(target) if runs_here(&target) => target,
            Some(target) => return Err(Error::WrongTarget { wanted: target.ptx_name.into(), gpu, capability }),
            None => return Err(Error::Unavailable(format!("the {gpu} (sm_{capability}) is older than every target"))),
        };
        target.shared_memory = target.shared_memory.min(self.shared_limit);
        let memory_rate = self.memory_rate.unwrap_or(Device::nominal(target).memory_rate);
        Ok(Device { target, sms: self.sms, l2_bytes: self.l2_bytes, memory_rate })
    }

    /// Waits for all work on our stream. This is where a fault inside a kernel shows.
    pub fn synchronize(&self) -> Result<(), Error> {
        let _current = self.enter()?;
        self.stream.synchronize().during("run the kernel to its end")
    }

    /// Makes the context current for a while, as calls to the driver and to cudarc need.
    pub fn enter(&self) -> Result<CurrentContext, Error> {
        self.stream.enter()
    }
}

impl Drop for Gpu {
    fn drop(&mut self) {
        if let Ok(_current) = self.enter() {
            // SAFETY: the stream is ours, and nothing that could use it is left. The driver lets its work finish.
            let _ = unsafe { stream::destroy(self.stream.cu_stream()) };
        }
    }
}

pub(super) fn driver_version() -> Result<i32, Error> {
    let mut version = 0;
    // SAFETY: `version` is valid for writing.
    unsafe { sys::cuDriverGetVersion(&mut version) }.result().map_err(|error| Error::Unavailable(describe(error)))?;
    if version < OLDEST_DRIVER {
        let (major, minor) = (version / 1000, version % 1000 / 10);
        return Err(Error::Unavailable(format!("the driver is for CUDA {major}.{minor}, and 12.0 or later is needed")));
    }
    Ok(version)
}
