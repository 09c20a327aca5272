//! How long a tiling takes: a fixed cost, the tightest of the main loop's limits, and the epilogues.

use super::machine::Machine;
use super::{CACHE_LINE_BYTES, Precision, Resources, Schedule, Tiling, Unit, Workload};
use crate::{DType, Device};

/// With no more rows of tiles than this, the programs that share a part of B all wait for it to come from memory.
const FEW_ROWS: f64 = 8.0;

/// The time of all launches of a product.
pub fn microseconds(workload: &Workload, tiling: &Tiling, device: &Device) -> f64 {
    let run = Run::new(workload, tiling, device);
    let limits = [run.arithmetic(), run.intake(), run.l2(), run.ring(), run.memory()];
    run.start() + run.machine.combine(limits) + run.epilogues() + run.summing()
}

/// The time of a kernel that copies `bytes`.
pub fn copy_microseconds(bytes: u64, device: &Device) -> f64 {
    let machine = Machine::of(device);
    machine.launch + 2.0 * bytes as f64 / machine.dram_bytes
}

/// The methods give microseconds.
struct Run<'a> {
    workload: &'a Workload,
    tiling: &'a Tiling,
    device: &'a Device,
    machine: Machine,
    unit: Unit,
    schedule: Schedule,
    items: f64,
    /// Of one item.
    steps: f64,
    /// The items that the busiest SM takes.
    share: f64,
    /// How many of those come one after another.
    waves: f64,
}

impl<'a> Run<'a> {
    fn new(workload: &'a Workload, tiling: &'a Tiling, device: &'a Device) -> Self {
        let (machine, schedule) = (Machine::of(device), Schedule::new(workload, tiling));
        let (items, steps) = (schedule.items().max(1) as f64, f64::from(schedule.steps_per_item()));
        let resident = f64::from(tiling.resident_programs(workload, device));
        let per_sm = f64::from(Resources::of(tiling, workload, device).blocks_per_sm());
        let (fair, waves) = ((items * per_sm / resident).ceil(), (items / resident).ceil());
        let share = fair + if per_sm > fair && device.target.has_dependent_launch() { machine.crowding } else { 0.0 };
        let unit = workload.unit(device.target);
        Self { workload, tiling, device, machine, unit, schedule, items, steps, share, waves }
    }

    /// Of one SM in one clock.
    fn flops(&self) -> f64 {
        let Machine { tensor_flops, fma_flops, f64_flops, .. } = self.machine;
        match (self.workload.dtype, self.workload.precision) {
            (DType::F64, _) => f64_flops,
            _ if self.unit == Unit::Fma => fma_flops,
            (DType::F32, Precision::Tf32) => tensor_flops / 2.0,
            (DType::F32, Precision::Bf16x3) => tensor_flops / 3.0,
            (DType::F32, _) => tensor_flops / 6.0,
            _ => tensor_flops * 2.0 / f64::from(self.workload.widened_bytes(self.device.target)),
        }
    }

    /// The busiest SM's multiplying, and reading of shared memory.
    fn arithmetic(&self) -> f64 {
        let Self { workload, tiling, machine, .. } = self;
        let ([rows, columns], depth) = (tiling.block_shape().map(f64::from), f64::from(tiling.tile_k));
        // Of the parts of all warps, which are about square.
        let sides = (rows * columns * f64::from(tiling.warps)).sqrt();
        let lines_read = match self.unit {
            // Each instruction has 64 rows, and reads all its columns.
            Unit::Wgmma => f64::from(tiling.part_count()) * rows + rows / 64.0 * columns,
            Unit::Tcgen05 => rows + columns,
            Unit::MmaSync => 2.0 * sides,
            Unit::Fma => 8.9 * sides,
        };
        let lines = lines_read + machine.shared_write * (rows + columns);
        let reading = lines * depth * f64::from(workload.dtype.bytes()) / machine.shared_bytes;
        let multiplying = machine.combine([2.0 * rows * columns * depth / self.flops(), reading]);
        // A second group of warps fills the gaps that the first leaves while it adds or waits.
        let exposed = if tiling.warps > 4 { 0.5 } else { 1.0 };
        let adding = if workload.promotes { rows * columns / (machine.fma_flops / 2.0) } else { 0.0 };
        let operands = tiling.step_bytes(workload).into_iter().zip(tiling.oriented(workload.through_registers));
        let moved: f64 = operands.filter(|&(_, is_moved)| is_moved).map(|(bytes, _)| f64::from(bytes)).sum();
        let clocks = multiplying + exposed * (adding + machine.step_clocks) + moved / machine.register_bytes;
        let lacks_warps = if self.unit == Unit::Fma && tiling.warps < 8 { machine.few_fma_warps } else { 0.0 };
        self.share * self.steps * clocks * (1.0 + lacks_warps) / machine.clocks
    }

    /// One step's operands on their way into an SM.
    fn transfer(&self) -> f64 {
        f64::from(self.tiling.step_bytes(self.workload).iter().sum::<u32>())
            / self.machine.sm_bytes
            / self.machine.clocks
    }

    fn intake(&self) -> f64 {
        // Every block of a cluster takes in all of the right operand.
        let copies = self.tiling.oriented([1, self.tiling.ctas]).map(f64::from);
        let outside =
            self.requests().into_iter().zip(copies).map(|((bytes, inside), copies)| copies * bytes * (1.0 - inside));
        let padding =
            if self.device.target.has_tma() { outside.sum::<f64>() / self.machine.padding_bytes } else { 0.0 };
        self.share * self.steps * (self.transfer() + self.machine.step_copies) + padding
    }

    /// For A and for B, the bytes that all programs ask for, and the part of those that lies inside the matrix.
    fn requests(&self) -> [(f64, f64); 2] {
        let (sizes, tiles, shape) = ([self.workload.m, self.workload.n], self.schedule.tiles(), self.tiling.shape());
        [0, 1].map(|side| {
            let step = f64::from(shape[side] * self.tiling.tile_k * self.workload.bits[side] / 8);
            let covered = f64::from(tiles[side].max(1)) * f64::from(shape[side]);
            (self.items * self.steps * step, f64::from(sizes[side]) / covered)
        })
    }

    fn l2(&self) -> f64 {
        let Self { workload, tiling, machine, .. } = self;
        let (is_one_row, in_cluster) = (self.schedule.band() == 1, usize::from(tiling.ctas > 1));
        // Programs with neighbouring numbers have the same columns, or in a band of one row the same rows.
        let is_shared = [is_one_row && self.schedule.tiles()[1] > 1, !is_one_row && tiling.ctas == 1];
        let traffic = |side: usize| {
            let ((bytes, inside), alignment) = (self.requests()[side], workload.line_alignment[side].max(16));
            let waste = f64::from(CACHE_LINE_BYTES / alignment).powf(machine.misalignment[in_cluster]);
            bytes * inside * waste * if is_shared[side] { machine.neighbours[in_cluster] } else { 1.0 }
        };
        // A cluster of four spans two pairs of SMs, each with a path of its own.
        let paths = f64::from(tiling.ctas.div_ceil(2));
        let used = (self.items / self.waves).ceil() * f64::from(tiling.ctas) / f64::from(self.device.sms);
        (traffic(0) + traffic(1)) / paths / machine.l2_bytes / used.min(1.0).powf(machine.idle_paths)
    }

    /// Only so many steps are in flight.
    fn ring(&self) -> f64 {
        let Tiling { stages, warps, .. } = *self.tiling;
        let is_late = self.unit == Unit::Wgmma && self.tiling.block_shape()[0] * self.tiling.part_count() > 16 * warps;
        let in_flight = f64::from(stages - 1) - if is_late { self.machine.late_release } else { 0.0 };
        self.waves * self.steps * (self.machine.latency + self.transfer()) / in_flight.max(1.0)
    }

    fn memory(&self) -> f64 {
        let Self { workload, machine, .. } = self;
        let ([rows, columns], band) = (self.schedule.tiles().map(f64::from), f64::from(self.schedule.band()));
        let wave = (self.items / self.waves / f64::from(self.tiling.splits)).max(1.0);
        let [m, n, k] = [workload.m, workload.n, workload.k].map(f64::from);
        let [a, b] = [m * k * f64::from(workload.bits[0]) / 8.0, n * k * f64::from(workload.bits[1]) / 8.0];
        let stays = |bytes: f64| bytes <= machine.l2_share * self.device.l2_bytes as f64;
        let a_reads = if stays(a * band / rows.max(1.0)) { 1.0 } else { (columns * band / wave).max(1.0) };
        let b_reads = if stays(b) { 1.0 } else { (rows / band.max(wave / columns)).ceil() };
        let by = |programs: f64| 1.0 + if programs > 1.0 { machine.shared_fetch } else { 0.0 };
        let bytes = a * a_reads * by(columns) + b * b_reads * by(rows) + m * n * f64::from(workload.output_bytes);
        let again = if rows <= FEW_ROWS { machine.further_fetch * b * (rows - 2.0).max(0.0) } else { 0.0 };
        f64::from(workload.batches) * (bytes + again) / machine.dram_bytes
    }

    fn start(&self) -> f64 {
        let Machine { launch, cluster_launch, stage, .. } = self.machine;
        let setting_up = cluster_launch * f64::from(self.tiling.ctas).log2() + stage * f64::from(self.tiling.stages);
        launch + setting_up + self.transfer()
    }

    fn epilogues(&self) -> f64 {
        let Self { workload, tiling, machine, .. } = self;
        let element_bytes = if tiling.splits > 1 { workload.sum_bytes() } else { workload.output_bytes };
        let bytes = f64::from(tiling.block_shape().iter().product::<u32>() * element_bytes);
        let fixed = machine.tile_clocks + f64::from(tiling.part_count() - 1) * machine.part_clocks;
        self.waves * (fixed + bytes / machine.output_bytes) / machine.clocks
    }

    /// Adding up the parts of split tiles.
    fn summing(&self) -> f64 {
        let Self { workload, tiling, machine, .. } = self;
        let bytes = tiling.tile_m.min(workload.m) * tiling.tile_n * tiling.splits * workload.sum_bytes();
        let each = machine.counting + f64::from(bytes) / machine.partial_bytes / machine.clocks;
        if tiling.splits > 1 { self.waves * each } else { 0.0 }
    }
}
