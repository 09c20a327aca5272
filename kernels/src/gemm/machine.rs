//! Every fitted number of the cost model.

use crate::Device;

/// Times are in microseconds, and rates are for each microsecond unless they say otherwise.
pub struct Machine {
    /// Under load.
    pub clocks: f64,
    /// Of one SM in one clock, for 16-bit operands on tensor cores, for f32 FMA, and for f64.
    pub tensor_flops: f64,
    pub fma_flops: f64,
    pub f64_flops: f64,
    pub dram_bytes: f64,
    /// From L2 to all SMs together.
    pub l2_bytes: f64,
    /// Into one SM, in one clock.
    pub sm_bytes: f64,
    /// Through shared memory, in one clock.
    pub shared_bytes: f64,
    /// Of output that an SM converts and stores, in one clock.
    pub output_bytes: f64,
    /// Of an operand that an SM moves through registers, in one clock.
    pub register_bytes: f64,
    /// Of partial sums that an SM reads back, in one clock.
    pub partial_bytes: f64,
    /// Of the zeros that all copy engines put in place of lines outside a matrix: far slower than real lines.
    pub padding_bytes: f64,

    /// From the start of a copy until its first byte arrives.
    pub latency: f64,
    /// Launching, and draining the last stores.
    pub launch: f64,
    /// What a cluster adds to that, for each doubling.
    pub cluster_launch: f64,
    /// Handing on a part of a sum, and finding that it was the last.
    pub counting: f64,
    /// Setting up one slot of a ring.
    pub stage: f64,
    /// Starting one step's copies.
    pub step_copies: f64,
    /// Waiting and signalling, in clocks for each step.
    pub step_clocks: f64,
    /// Draining the tensor cores and starting again, in clocks for each tile.
    pub tile_clocks: f64,
    /// What a tile's second part waits for the first to be stored.
    pub part_clocks: f64,

    /// The part of a step by which a slot is freed later if a warp issues several instructions for each piece of K.
    pub late_release: f64,
    /// The blocks that the busiest SM gets beyond its share if SMs have room to spare. A dependent launch places its
    /// blocks wherever the kernel before it ends first.
    pub crowding: f64,
    /// What FMA's time grows by with four warps in a block.
    pub few_fma_warps: f64,
    /// What an operand from memory costs more if several programs fetch it.
    pub shared_fetch: f64,
    /// What B costs more again for each row of tiles past the second, in a product with few rows.
    pub further_fetch: f64,
    /// What writing a byte to shared memory costs, beside reading one.
    pub shared_write: f64,
    /// Traffic from L2 grows by this power of how far lines fall short of starting at a cache line: for a thread block
    /// alone, and in a cluster.
    pub misalignment: [f64; 2],
    /// The part of a tile that L2 must send if neighbouring programs ask for it too. Likewise.
    pub neighbours: [f64; 2],
    /// L2 delivers this power of the part of the SMs that have work.
    pub idle_paths: f64,
    /// The part of L2 that keeps an operand from one wave to the next.
    pub l2_share: f64,
    /// Limits that are close together overlap imperfectly: they combine as this norm.
    pub overlap: f64,
}

/// Its peak, in GB/s. Other GPUs are taken to reach the same part of theirs.
const H200_MEMORY_RATE: f64 = 4814.0;

/// A fit to the candidates that `warploom bench --json` timed for 174 products on an H100, and for 24 on an H200. It weighs
/// the time of each product's pick beside the error of each prediction. The layers of `warploom bench models` were left out.
const HOPPER: Machine = Machine {
    clocks: 1900.0,
    tensor_flops: 4096.0,
    fma_flops: 201.0,
    f64_flops: 256.0,
    dram_bytes: 4.10e6,
    l2_bytes: 9.76e6,
    sm_bytes: 103.0,
    shared_bytes: 171.0,
    output_bytes: 22.3,
    register_bytes: 8.0,
    partial_bytes: 25.0,
    padding_bytes: 3.22e6,
    latency: 0.75,
    launch: 1.15,
    cluster_launch: 0.21,
    counting: 1.37,
    stage: 0.026,
    step_copies: 0.025,
    step_clocks: 4.0,
    tile_clocks: 100.0,
    part_clocks: 185.0,
    late_release: 0.22,
    crowding: 0.55,
    few_fma_warps: 0.089,
    shared_fetch: 0.144,
    further_fetch: 0.032,
    shared_write: 0.84,
    misalignment: [0.45, 0.27],
    neighbours: [0.33, 0.58],
    idle_paths: 0.24,
    l2_share: 0.4,
    overlap: 3.98,
};

impl Machine {
    /// Only Hopper is measured. The others differ from it by their data sheets.
    pub fn of(device: &Device) -> Self {
        let dram_bytes = HOPPER.dram_bytes * f64::from(device.memory_rate) / H200_MEMORY_RATE;
        let (tensor_flops, fma_flops, f64_flops, l2_bytes) = match device.target.capability {
            75 => (1024.0, 112.0, 4.0, 1.2e6),
            80 => (2048.0, 112.0, 128.0, 5.0e6),
            86 => (1024.0, 224.0, 4.0, 2.5e6),
            89 => (1024.0, 224.0, 4.0, 5.0e6),
            90 => return Self { dram_bytes, ..HOPPER },
            120 => (1024.0, 224.0, 4.0, 7.0e6),
            _ => (8192.0, 224.0, 128.0, 16.0e6),
        };
        let neighbours = if device.target.has_tma() { HOPPER.neighbours } else { [1.0; 2] };
        Self { tensor_flops, fma_flops, f64_flops, dram_bytes, l2_bytes, neighbours, ..HOPPER }
    }

    pub fn combine<const N: usize>(&self, limits: [f64; N]) -> f64 {
        limits.iter().map(|limit| limit.powf(self.overlap)).sum::<f64>().powf(self.overlap.recip())
    }
}
