//! Timing launches without the host's share: they are replayed from a CUDA graph, between two events.

use std::time::Duration;

use cudarc::driver::sys::{self, CUevent_flags, CUgraphInstantiate_flags, CUstreamCaptureMode};
use cudarc::driver::{CudaEvent, CudaGraph, DriverError};
use warploom_lowering::launch::LaunchDescription;

use crate::error::{During, Error};
use crate::gpu::Gpu;
use crate::kernel::{DeviceArgument, Kernel, Launch};

const REPLAYS: usize = 9;
/// Times that a graph goes through its launches.
const ROUNDS: usize = 2;
/// About 10 ms.
const IDLE_CYCLES: u64 = 20_000_000;
/// The first CUDA with the version of `cuEventElapsedTime` that cudarc calls.
const ELAPSED_TIME_V2: i32 = 12_080;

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

    /// The median time of one launch, over replays of a graph that rotates through `launches`. To time reads from
    /// memory and not from L2, give enough of them, each with inputs of its own. Panics if there are none.
    pub fn median(&self, launches: &[Launch<'_>]) -> Result<Duration, Error> {
        assert!(!launches.is_empty(), "nothing to time");
        launches.iter().try_for_each(Launch::enqueue)?;
        self.gpu.synchronize()?;
        let graph = self.capture(launches)?;
        let cycles = IDLE_CYCLES.to_le_bytes();
        let idle = self.idle.bind([1, 1, 1], &[DeviceArgument::Scalar(&cycles)])?;
        let mut milliseconds = [0.0; REPLAYS];
        for time in &mut milliseconds {
            idle.enqueue()?;
            *time = self.replay(&graph).during("time a replay of the launches")?;
        }
        milliseconds.sort_by(f32::total_cmp);
        Ok(Duration::from_secs_f64(f64::from(milliseconds[REPLAYS / 2]) / 1e3 / (ROUNDS * launches.len()) as f64))
    }

    fn capture(&self, launches: &[Launch<'_>]) -> Result<CudaGraph, Error> {
        let stream = &self.gpu.stream;
        stream.begin_capture(CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL).during("begin a graph")?;
        let enqueued = (0..ROUNDS).flat_map(|_| launches).try_for_each(Launch::enqueue);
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
        self.milliseconds_between(&start, &mark()?)
    }

    fn milliseconds_between(&self, start: &CudaEvent, end: &CudaEvent) -> Result<f32, DriverError> {
        if self.gpu.driver_version >= ELAPSED_TIME_V2 {
            return start.elapsed_ms(end);
        }
        end.synchronize()?;
        let mut milliseconds = 0.0;
        // SAFETY: both events are alive and have completed.
        unsafe { sys::cuEventElapsedTime(&mut milliseconds, start.cu_event(), end.cu_event()) }.result()?;
        Ok(milliseconds)
    }
}
