//! How long a tiling takes. Every fitted number is in [`Machine`].

use super::{Precision, Schedule, Tiling, Unit, Workload};
use crate::{DType, Device};

/// Rates are for each microsecond, and times in microseconds.
struct Machine {
    /// Under load.
    clocks: f64,
    /// Of one SM in one clock, for 16-bit operands on tensor cores, for f32 FMA, and for f64.
    tensor_flops: f64,
    fma_flops: f64,
    f64_flops: f64,
    dram_bytes: f64,
    /// From L2 to all SMs together.
    l2_bytes: f64,
    /// Into one SM, in one clock.
    sm_bytes: f64,
    /// Out of shared memory, in one clock.
    shared_bytes: f64,
    /// From the start of a copy until its slot is free again.
    latency: f64,
    /// Launching, filling the pipeline, and draining the last stores.
    launch: f64,
    /// The part of that which is hidden if an SM has room for the next kernel's block while this one ends.
    hidden_launch: f64,
    /// What a cluster adds to that, for each doubling.
    cluster_launch: f64,
    /// A small kernel behind another.
    dependent_launch: f64,
    /// Waiting and signalling, in clocks for each step.
    step_clocks: f64,
    /// Draining the tensor cores and starting again, in clocks for each tile.
    tile_clocks: f64,
    /// Bytes of output that an SM converts and stores in one clock.
    output_bytes: f64,
    /// Bytes of an operand that an SM moves through registers in one clock.
    register_bytes: f64,
    /// The part of L2 that keeps an operand from one wave to the next.
    l2_share: f64,
    /// Limits that are close together overlap imperfectly: they combine as this norm.
    overlap: f64,
}

/// Its peak, in GB/s. Other GPUs are taken to reach the same part of theirs.
const H100_MEMORY_RATE: f64 = 3352.0;

const H100: Machine = Machine {
    clocks: 1600.0,
    tensor_flops: 4096.0,
    fma_flops: 256.0,
    f64_flops: 256.0,
    dram_bytes: 3.0e6,
    l2_bytes: 10.0e6,
    sm_bytes: 64.0,
    shared_bytes: 128.0,
    latency: 0.9,
    launch: 2.0,
    hidden_launch: 0.5,
    cluster_launch: 0.15,
    dependent_launch: 1.5,
    step_clocks: 16.0,
    tile_clocks: 300.0,
    output_bytes: 64.0,
    register_bytes: 8.0,
    l2_share: 0.4,
    overlap: 8.0,
};

impl Machine {
    /// Only the H100 is measured. The others differ from it by their data sheets.
    fn of(device: &Device) -> Self {
        let dram_bytes = H100.dram_bytes * f64::from(device.memory_rate) / H100_MEMORY_RATE;
        let (tensor_flops, fma_flops, f64_flops, l2_bytes) = match device.target.capability {
            75 => (1024.0, 128.0, 4.0, 1.2e6),
            80 => (2048.0, 128.0, 128.0, 5.0e6),
            86 => (1024.0, 256.0, 4.0, 2.5e6),
            89 => (1024.0, 256.0, 4.0, 5.0e6),
            90 => return Self { dram_bytes, ..H100 },
            120 => (1024.0, 256.0, 4.0, 7.0e6),
            _ => (8192.0, 256.0, 128.0, 16.0e6),
        };
        Self { tensor_flops, fma_flops, f64_flops, dram_bytes, l2_bytes, ..H100 }
    }

    fn combine<const N: usize>(&self, limits: [f64; N]) -> f64 {
        limits.iter().map(|limit| limit.powf(self.overlap)).sum::<f64>().powf(self.overlap.recip())
    }

    /// Of one SM in one clock.
    fn flops(&self, workload: &Workload, unit: Unit) -> f64 {
        match (workload.dtype, workload.precision) {
            (DType::F64, _) => self.f64_flops,
            _ if unit == Unit::Fma => self.fma_flops,
            (DType::F32, Precision::Tf32) => self.tensor_flops / 2.0,
            (DType::F32, Precision::Bf16x3) => self.tensor_flops / 3.0,
            (DType::F32, _) => self.tensor_flops / 6.0,
            (dtype, _) => self.tensor_flops * 2.0 / f64::from(dtype.bytes()),
        }
    }

    /// The clocks for which one step of one thread block keeps its SM busy.
    fn step_clocks(&self, workload: &Workload, tiling: &Tiling, unit: Unit) -> f64 {
        let ([rows, columns], depth) = (tiling.block_shape().map(f64::from), f64::from(tiling.tile_k));
        let (line_bytes, warps) = (depth * f64::from(workload.dtype.bytes()), f64::from(tiling.warps));
        let arithmetic = 2.0 * rows * columns * depth / self.flops(workload, unit);
        let lines_read = match unit {
            // Each instruction has 64 rows, and reads all its columns.
            Unit::Wgmma => rows + rows / 64.0 * columns,
            Unit::Tcgen05 => rows + columns,
            // Each warp reads the rows and the columns of its part, which is about square.
            Unit::MmaSync => 2.0 * (rows * columns * warps).sqrt(),
            Unit::Fma => 4.0 * (rows * columns * warps).sqrt(),
        };
        let shared = lines_read * line_bytes / self.shared_bytes;
        // A second group of warps fills the gaps that the first leaves while it adds or waits.
        let exposed = if tiling.warps > 4 { 0.5 } else { 1.0 };
        let promotion = if workload.promotes { rows * columns / (self.fma_flops / 2.0) } else { 0.0 };
        let moved = tiling.step_bytes(workload).into_iter().zip(tiling.oriented(workload.through_registers));
        let moving = moved.filter(|&(_, is_moved)| is_moved).map(|(bytes, _)| f64::from(bytes)).sum::<f64>();
        self.combine([arithmetic, shared]) + exposed * (promotion + self.step_clocks) + moving / self.register_bytes
    }

    /// What comes from memory, given that `wave` tiles run at a time.
    fn dram_traffic(&self, workload: &Workload, tiling: &Tiling, device: &Device, wave: f64) -> f64 {
        let schedule = Schedule::new(workload, tiling);
        let ([rows, columns], band) = (schedule.tiles().map(f64::from), f64::from(schedule.band()));
        let [m, n, k] = [workload.m, workload.n, workload.k].map(f64::from);
        let [a, b] = [m * k * f64::from(workload.bits[0]) / 8.0, n * k * f64::from(workload.bits[1]) / 8.0];
        let stays = |bytes: f64| bytes <= self.l2_share * device.l2_bytes as f64;
        let a_reads = if stays(a * band / rows) { 1.0 } else { (columns * band / wave).max(1.0) };
        let b_reads = if stays(b) { 1.0 } else { (rows / band.max(wave / columns)).ceil() };
        f64::from(workload.batches) * (a * a_reads + b * b_reads + m * n * f64::from(workload.output_bytes))
    }
}

/// The time of all launches of a product.
pub fn microseconds(workload: &Workload, tiling: &Tiling, device: &Device) -> f64 {
    let (machine, schedule) = (Machine::of(device), Schedule::new(workload, tiling));
    let (items, steps) = (schedule.items().max(1) as f64, f64::from(schedule.steps_per_item()));
    let (resident, ctas) = (f64::from(tiling.resident_programs(workload, device)), f64::from(tiling.ctas));
    let per_sm = f64::from(tiling.blocks_per_sm(workload, device));
    // The items that the busiest SM takes, and how many of them it takes one after another.
    let (share, waves) = ((items / (resident / per_sm)).ceil(), (items / resident).ceil());

    let [left, right] = tiling.step_bytes(workload).map(f64::from);
    // The copy engine does not fetch what lies outside the matrix.
    let [sizes, tile] = [tiling.oriented([workload.m, workload.n]), tiling.dot_shape()];
    let [left_used, right_used] = [0, 1].map(|side| f64::from(sizes[side].min(tile[side])) / f64::from(tile[side]));
    let unit = workload.unit(device.target);
    let main_loop = machine.combine([
        share * steps * machine.step_clocks(workload, tiling, unit) / machine.clocks,
        share * steps * (left + right) / machine.sm_bytes / machine.clocks,
        items * steps * (ctas * left * left_used + right * right_used) / machine.l2_bytes,
        waves * steps * machine.latency / f64::from((tiling.stages - 1).max(1)),
        machine.dram_traffic(workload, tiling, device, (items / waves / f64::from(tiling.splits)).max(1.0))
            / machine.dram_bytes,
    ]);

    let stored_bytes = f64::from(if tiling.splits > 1 { workload.sum_bytes() } else { workload.output_bytes });
    let [rows, columns] = tiling.block_shape().map(f64::from);
    let epilogues =
        waves * (machine.tile_clocks + rows * columns * stored_bytes / machine.output_bytes) / machine.clocks;
    // The first step's operands arrive before anything can start.
    let fill = (left + right) / machine.sm_bytes / machine.clocks;
    let results = [workload.batches, workload.m, workload.n].map(f64::from).iter().product::<f64>();
    let summing =
        machine.dependent_launch + 2.0 * results * f64::from(tiling.splits) * stored_bytes / (machine.l2_bytes / 2.0);
    let hidden = if per_sm > share && device.target.has_dependent_launch() { machine.hidden_launch } else { 0.0 };
    let launch = machine.launch - hidden + machine.cluster_launch * ctas.log2();
    launch + fill + main_loop + epilogues + if tiling.splits > 1 { summing } else { 0.0 }
}

/// The time of a kernel that copies `bytes`.
pub fn copy_microseconds(bytes: u64, device: &Device) -> f64 {
    let machine = Machine::of(device);
    machine.launch + 2.0 * bytes as f64 / machine.dram_bytes
}
