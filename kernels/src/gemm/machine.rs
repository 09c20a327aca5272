//! Every fitted number of the cost model. docs/matmul.md says how to fit them again.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::Device;

/// Times are in microseconds, and rates are for each microsecond unless they say otherwise.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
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
    /// Of the zeros that all TMA units put in place of lines outside a matrix: far slower than real lines.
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
    pub misalignment: f64,
    pub misalignment_in_cluster: f64,
    /// The part of a tile that L2 must send if neighbouring programs ask for it too. Likewise.
    pub neighbours: f64,
    pub neighbours_in_cluster: f64,
    /// L2 delivers this power of the part of the SMs that have work.
    pub idle_paths: f64,
    /// The part of L2 that keeps an operand from one wave to the next.
    pub l2_share: f64,
    /// Limits that are close together overlap imperfectly: they combine as this norm.
    pub overlap: f64,
    /// The same for multiplying and reading shared memory.
    pub shared_overlap: f64,
    /// What a line of the left operand of a `wgmma` costs to read, beside one of the right.
    pub left_operand: f64,
    /// What a launch takes longer unless all blocks of the next can set up their producers beside its own. One late block
    /// costs as much as many, since it ends last.
    pub cold_start: f64,
    /// How much of the time that SMs idle in the last wave comes back as a higher clock for the others.
    pub spare_power: f64,
    /// The same for the time in which tensor cores multiply the zeros outside the matrices.
    pub zeros: f64,
    /// What a transposed tile costs to store, beside a plain one.
    pub swapped_output: f64,
    /// What the padding of a narrowed tile costs in the epilogue, beside its own elements.
    pub padded_output: f64,
    /// The odds of an epilogue being hidden by another block's main loop.
    pub hidden_epilogue: f64,
    /// The part of its adding and waiting that tensor cores stand still for: with one warpgroup, and with two.
    pub lone_group: f64,
    pub second_group: f64,
    /// The clocks that each step waits for an operand that goes through registers.
    pub register_latency: f64,
    /// The clocks that tensor cores idle after each `wgmma` of 64x16 if no second warpgroup has one ready.
    pub lone_instruction: f64,
    /// What a step of a cluster takes longer to be freed and filled again.
    pub cluster_latency: f64,
    /// The norm by which the traffic from L2 and that from memory combine, since both pass through L2.
    pub traffic_overlap: f64,
    /// What the latency of a copy grows by when it comes from memory.
    pub memory_latency: f64,
    /// Of a kernel that copies an operand: its launch, and the part of the memory's rate that it reaches.
    pub copy_launch: f64,
    pub copy_bytes: f64,

    /// Of a loop that decodes its weights, which draws less power.
    pub decoding_clocks: f64,
    /// Its instructions for each step, beside those for its weights.
    pub decoding_step: f64,
    /// Filling a table in shared memory.
    pub decoding_table: f64,
    /// The warps with which a scheduler issues in half of its clocks.
    pub decoding_warps: f64,
    /// The norm by which decoding combines with the other limits.
    pub decoding_overlap: f64,
}

/// Its peak, in GB/s. Other GPUs are taken to reach the same part of theirs.
const H200_MEMORY_RATE: f64 = 4814.0;

impl Machine {
    /// The constants as they were fitted.
    pub fn hopper() -> &'static Self {
        static HOPPER: LazyLock<Machine> =
            LazyLock::new(|| serde_json::from_str(include_str!("hopper.json")).expect("the file has each constant"));
        &HOPPER
    }

    /// Only Hopper is measured. The others differ from it by their data sheets.
    pub fn scaled_to(self, device: &Device) -> Self {
        let dram_bytes = self.dram_bytes * f64::from(device.memory_rate) / H200_MEMORY_RATE;
        let (tensor_flops, fma_flops, f64_flops, l2_bytes) = match device.target.capability {
            75 => (1024.0, 112.0, 4.0, 1.2e6),
            80 => (2048.0, 112.0, 128.0, 5.0e6),
            86 => (1024.0, 224.0, 4.0, 2.5e6),
            89 => (1024.0, 224.0, 4.0, 5.0e6),
            90 => return Self { dram_bytes, ..self },
            110 => (8192.0, 224.0, 4.0, 1.2e6),
            120 => (1024.0, 224.0, 4.0, 7.0e6),
            121 => (1024.0, 224.0, 4.0, 2.0e6),
            _ => (8192.0, 224.0, 128.0, 16.0e6),
        };
        let neighbours = if device.target.has_tma() { self.neighbours } else { 1.0 };
        Self { tensor_flops, fma_flops, f64_flops, dram_bytes, l2_bytes, neighbours, ..self }
    }
}
