//! Timing launches without the host's share: they are replayed from a CUDA graph, between two events.

use std::ffi::c_void;
use std::time::Duration;

use cudarc::driver::sys::{self, CUevent_flags, CUgraphInstantiate_flags, CUstreamCaptureMode};
use cudarc::driver::{CudaEvent, CudaGraph, DriverError};
use warploom_lowering::launch::LaunchDescription;

use super::gpu::OLDEST_DRIVER;
use super::{DeviceArgument, Gpu, Kernel, Launch};
use crate::error::{During, Error};

/// Roughly, on any GPU.
const CYCLES_PER_MILLISECOND: u64 = 2_000_000;

/// How much time goes into one figure.
#[derive(Clone, Copy, Debug)]
pub struct Method {
    /// Times that the graph goes through its calls.
    rounds: usize,
    /// The figure is their median.
    replays: usize,
    /// Before each replay.
    idle_milliseconds: u64,
}

impl Method {
    /// Enough to rank many candidates roughly.
    pub const QUICK: Self = Self { rounds: 1, replays: 3, idle_milliseconds: 1 };
    /// Enough to tell the best few apart.
    pub const CLOSE: Self = Self { rounds: 2, replays: 5, idle_milliseconds: 4 };
    /// For figures that are reported.
    pub const FULL: Self = Self { rounds: 2, replays: 9, idle_milliseconds: 10 };
}

/// Keeps the stream busy and the GPU idle for a number of cycles. That lets the heat of one replay fade before the
/// next, and lets the host enqueue the replay before its start is recorded.
const IDLE_PTX: &str = "
.version 6.3
.target sm_75
.address_size 64
.visible .entry idle(.param .u64 cycles, .param .u64 global_scratch, .param .u64 profiling_scratch)
{
    .reg .pred %waiting;
    .reg .u64 %cycles, %start, %passed;
    ld.param.u64 %cycles, [cycles];
    mov.u64 %start, %clock64;
spin:
    mov.u64 %passed, %clock64;
    sub.u64 %passed, %passed, %start;
    setp.lt.u64 %waiting, %passed, %cycles;
    @%waiting bra spin;
    ret;
}
";

/// Measures launches on one GPU.
#[derive(Debug)]
pub struct Timer<'gpu> {
    gpu: &'gpu Gpu,
    idle: Kernel<'gpu>,
}

impl<'gpu> Timer<'gpu> {
    pub fn new(gpu: &'gpu Gpu) -> Result<Self, Error> {
        let description = LaunchDescription {
            name: "idle".into(),
            num_warps: 1,
            num_ctas: 1,
            shared: 0,
            global_scratch_size: 0,
            global_scratch_align: 1,
            ..LaunchDescription::default()
        };
        Ok(Self { gpu, idle: gpu.load(IDLE_PTX, &description)? })
    }

    /// The time of one of `launches`, by the full method.
    pub fn median(&self, launches: &[Launch<'_>]) -> Result<Duration, Error> {
        self.measure(Method::FULL, launches.len(), |index| launches[index].enqueue())
    }

    /// The median time of one call, over replays of a graph that rotates through `count` of them. To time reads from
    /// memory and not from L2, give enough, each with inputs of its own. `enqueue` must use the GPU's own stream. Panics
    /// if `count` is 0.
    pub fn measure(
        &self,
        method: Method,
        count: usize,
        enqueue: impl Fn(usize) -> Result<(), Error>,
    ) -> Result<Duration, Error> {
        assert!(count > 0, "nothing to time");
        let _current = self.gpu.enter()?;
        (0..count).try_for_each(&enqueue)?;
        self.gpu.synchronize()?;
        let calls = method.rounds * count;
        let graph = self.capture(|| (0..calls).try_for_each(|call| enqueue(call % count)))?;
        let cycles = (method.idle_milliseconds * CYCLES_PER_MILLISECOND).to_le_bytes();
        let idle = self.idle.bind([1, 1, 1], &[DeviceArgument::Scalar(&cycles)])?;
        let mut milliseconds = vec![0.0; method.replays];
        for time in &mut milliseconds {
            idle.enqueue()?;
            *time = self.replay(&graph).during("time a replay of the launches")?;
        }
        milliseconds.sort_by(f32::total_cmp);
        Ok(Duration::from_secs_f64(f64::from(milliseconds[method.replays / 2]) / 1e3 / calls as f64))
    }

    fn capture(&self, enqueue: impl FnOnce() -> Result<(), Error>) -> Result<CudaGraph, Error> {
        let stream = &self.gpu.stream;
        stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL).during("begin a graph")?;
        let enqueued = enqueue();
        // The capture must end even if a launch failed, or the stream is of no more use.
        let graph = stream.end_capture(CUgraphInstantiate_flags(0));
        enqueued?;
        let invalidated = DriverError(sys::CUresult::CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
        graph.and_then(|graph| graph.ok_or(invalidated)).during("build a graph")
    }

    /// The milliseconds that one replay takes.
    fn replay(&self, graph: &CudaGraph) -> Result<f32, DriverError> {
        let mark = || self.gpu.stream.record_event(Some(CUevent_flags::CU_EVENT_DEFAULT));
        let start = mark()?;
        graph.launch()?;
        milliseconds_between(&start, &mark()?)
    }
}

/// cudarc calls the version of `cuEventElapsedTime` that its bindings have, which an older driver lacks. Every driver
/// has the first.
fn milliseconds_between(start: &CudaEvent, end: &CudaEvent) -> Result<f32, DriverError> {
    type Elapsed = unsafe extern "C" fn(*mut f32, sys::CUevent, sys::CUevent) -> sys::CUresult;
    end.synchronize()?;
    let (mut milliseconds, mut address) = (0.0, std::ptr::null_mut());
    // SAFETY: this is the function's type, and its address is null if the driver lacks it. Both events are alive and have
    // completed.
    unsafe {
        let name = c"cuEventElapsedTime".as_ptr();
        sys::cuGetProcAddress_v2(name, &mut address, OLDEST_DRIVER, 0, std::ptr::null_mut()).result()?;
        let elapsed = std::mem::transmute::<*mut c_void, Option<Elapsed>>(address);
        let elapsed = elapsed.ok_or(DriverError(sys::CUresult::CUDA_ERROR_NOT_FOUND))?;
        elapsed(&mut milliseconds, start.cu_event(), end.cu_event()).result()?;
    }
    Ok(milliseconds)
}
