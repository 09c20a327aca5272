//! How long a tiling takes: a fixed cost, the tightest of the main loop's limits, and the epilogues.

use super::machine::Machine;
use super::{CACHE_LINE_BYTES, Precision, Resources, Schedule, Tiling, Unit, Workload};
use crate::{DType, Device};

/// With no more rows of tiles than this, the programs that share a part of B all wait for it to come from memory.
const FEW_ROWS: f64 = 8.0;
/// The threads that an SM issues an instruction for in one clock.
const LANES: f64 = 128.0;

/// The one model of dense, low-bit and grouped products on a GPU.
#[derive(Clone, Copy, Debug)]
pub struct CostModel {
    pub device: Device,
    machine: Machine,
}

/// What a loop that decodes its weights adds to a product.
#[derive(Clone, Copy, Debug)]
pub struct Decoded {
    /// For two weights.
    pub instructions: f64,
    pub shares_table: bool,
    pub blocks_per_sm: u32,
}

impl CostModel {
    pub fn new(device: &Device) -> Self {
        Self::with(device, Machine::hopper())
    }

    /// With other constants than the fitted ones.
    pub fn with(device: &Device, hopper: &Machine) -> Self {
        Self { device: *device, machine: hopper.scaled_to(device) }
    }

    /// The microseconds of all launches of a product.
    pub fn product(&self, workload: &Workload, tiling: &Tiling, decoded: Option<Decoded>) -> f64 {
        let blocks = decoded
            .map_or_else(|| Resources::of(tiling, workload, &self.device).blocks_per_sm(), |it| it.blocks_per_sm);
        let run = Run::new(workload, tiling, self, blocks.max(1));
        let traffic = norm([run.l2(), run.memory()], self.machine.traffic_overlap);
        let limits = [run.arithmetic(), run.intake(), run.ring(), traffic];
        let main_loop = norm(limits, self.machine.overlap);
        run.start()
            + decoded.map_or(main_loop, |decoded| run.with_decoding(main_loop, decoded))
            + run.epilogues()
            + run.summing()
    }

    /// The microseconds of a kernel that copies `bytes`.
    pub fn copy(&self, bytes: u64) -> f64 {
        self.machine.copy_launch + 2.0 * bytes as f64 / self.machine.dram_bytes / self.machine.copy_bytes
    }
}

/// The time of things that overlap, and overlap better the greater `power` is.
fn norm<const N: usize>(times: [f64; N], power: f64) -> f64 {
    times.iter().map(|time| time.powf(power)).sum::<f64>().powf(power.recip())
}

/// The methods give microseconds.
struct Run<'a> {
    workload: &'a Workload,
    tiling: &'a Tiling,
    device: &'a Device,
    machine: &'a Machine,
    unit: Unit,
    schedule: Schedule,
    items: f64,
    /// Of one item.
    steps: f64,
    /// The items that the busiest SM takes.
    share: f64,
    /// Those that an SM takes on average.
    mean_share: f64,
    /// The thread blocks that share the busiest SM.
    together: f64,
    /// Whether all blocks of a like launch can start before these end.
    has_room: bool,
    /// How many items come one after another.
    waves: f64,
}

impl<'a> Run<'a> {
    fn new(workload: &'a Workload, tiling: &'a Tiling, model: &'a CostModel, blocks_per_sm: u32) -> Self {
        let (CostModel { device, machine }, schedule) = (model, Schedule::new(workload, tiling));
        let (items, steps) = (schedule.items().max(1) as f64, f64::from(schedule.steps_per_item()));
        let resident = f64::from((tiling.usable_sms(device) * blocks_per_sm / tiling.ctas).max(1));
        let per_sm = f64::from(blocks_per_sm);
        let mean_share = items * per_sm / resident;
        let (fair, waves) = (mean_share.ceil(), (items / resident).ceil());
        let overlaps_launches = device.target.has_dependent_launch();
        let has_room = overlaps_launches && resident >= 2.0 * items;
        let share = fair + if overlaps_launches && per_sm > fair { machine.crowding } else { 0.0 };
        let (unit, together) = (workload.unit(device.target), fair.min(per_sm));
        Self {
            workload,
            tiling,
            device,
            machine,
            unit,
            schedule,
            items,
            steps,
            share,
            mean_share,
            together,
            has_room,
            waves,
        }
    }

    /// Of one SM in one clock.
    fn flops(&self) -> f64 {
        let Machine { tensor_flops, fma_flops, f64_flops, .. } = *self.machine;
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
            Unit::Wgmma => machine.left_operand * f64::from(tiling.part_count()) * rows + rows / 64.0 * columns,
            Unit::Tcgen05 => rows + columns,
            Unit::MmaSync => 2.0 * sides,
            Unit::Fma => 8.9 * sides,
        };
        let lines = lines_read + machine.shared_write * (rows + columns);
        let reading = lines * depth * f64::from(workload.dtype.bytes()) / machine.shared_bytes;
        let inside: f64 = self.requests().map(|(_, inside)| inside).iter().product();
        let power = 1.0
            + machine.zeros * (1.0 - inside)
            + machine.spare_power * (1.0 - self.mean_share / self.mean_share.ceil());
        let multiplying = norm([2.0 * rows * columns * depth / self.flops() / power, reading], machine.shared_overlap);
        // A second group of warps fills the gaps that the first leaves while it adds or waits.
        let exposed = if tiling.warps > 4 { machine.second_group } else { machine.lone_group };
        let adding = if workload.promotes { rows * columns / (machine.fma_flops / 2.0) } else { 0.0 };
        let operands = tiling.step_bytes(workload).into_iter().zip(tiling.oriented(workload.through_registers));
        let moved: f64 = operands.filter(|&(_, is_moved)| is_moved).map(|(bytes, _)| f64::from(bytes)).sum();
        let clocks = multiplying + exposed * (adding + machine.step_clocks) + moved / machine.register_bytes;
        // Threads that move an operand wait for each step's loads, unless other blocks fill that time.
        let stalls = if moved > 0.0 { machine.register_latency / self.together } else { 0.0 };
        let is_alone = self.unit == Unit::Wgmma && f64::from(tiling.warps) * self.together <= 4.0;
        let gaps = if is_alone { machine.lone_instruction * depth * rows / 1024.0 } else { 0.0 };
        let clocks = clocks + stalls + gaps;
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
        let (is_one_row, in_cluster) = (self.schedule.band() == 1, tiling.ctas > 1);
        let (misalignment, neighbours) = match in_cluster {
            true => (machine.misalignment_in_cluster, machine.neighbours_in_cluster),
            false => (machine.misalignment, machine.neighbours),
        };
        // Programs with neighbouring numbers have the same columns, or in a band of one row the same rows.
        let is_shared = [is_one_row && self.schedule.tiles()[1] > 1, !is_one_row && tiling.ctas == 1];
        let traffic = |side: usize| {
            let ((bytes, inside), alignment) = (self.requests()[side], workload.line_alignment[side].max(16));
            let waste = f64::from(CACHE_LINE_BYTES / alignment).powf(misalignment);
            bytes * inside * waste * if is_shared[side] { neighbours } else { 1.0 }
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
        // Some share of the programs that read a tile is the first to ask for it.
        let readers = f64::from(self.schedule.tiles().into_iter().min().unwrap_or(1).max(1));
        let in_cluster = if self.tiling.ctas > 1 { self.machine.cluster_latency } else { 0.0 };
        let latency = self.machine.latency + self.machine.memory_latency / readers.sqrt() + in_cluster;
        self.waves * self.steps * (latency + self.transfer()) / in_flight.max(1.0)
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
        let Machine { launch, cluster_launch, stage, cold_start, .. } = *self.machine;
        let setting_up = cluster_launch * f64::from(self.tiling.ctas).log2() + stage * f64::from(self.tiling.stages);
        let starts_cold = !self.has_room && self.workload.has_producer(self.device.target);
        launch + setting_up + self.transfer() + if starts_cold { cold_start } else { 0.0 }
    }

    fn epilogues(&self) -> f64 {
        let Self { workload, tiling, machine, .. } = self;
        let element_bytes = if tiling.splits > 1 { workload.sum_bytes() } else { workload.output_bytes };
        let [own, padded] =
            [**tiling, tiling.padded()].map(|tiling| f64::from(tiling.block_shape().iter().product::<u32>()));
        let transposing = if tiling.swapped { machine.swapped_output } else { 1.0 };
        let bytes = (own + machine.padded_output * (padded - own)) * f64::from(element_bytes) * transposing;
        let fixed = machine.tile_clocks + f64::from(tiling.part_count() - 1) * machine.part_clocks;
        let exposed =
            if self.together > 1.0 { 1.0 + (self.share - 1.0) / (1.0 + machine.hidden_epilogue) } else { self.waves };
        exposed * (fixed + bytes / machine.output_bytes) / machine.clocks
    }

    /// The time of a main loop that would take `without` if its weights needed no decoding.
    fn with_decoding(&self, without: f64, decoded: Decoded) -> f64 {
        let Self { workload, tiling, machine, .. } = self;
        // Each of an SM's four schedulers issues an instruction a clock, but only if it has warps to choose among.
        let (groups, share) = (f64::from(tiling.warps / 4), self.mean_share.ceil());
        let issued = groups * self.together / (groups * self.together + machine.decoding_warps);
        let [tokens, rows, depth] = [tiling.tile_m, tiling.tile_n, tiling.tile_k].map(f64::from);
        let adding = if workload.promotes { tokens * rows } else { 0.0 };
        let step = (rows * depth / 2.0 * decoded.instructions + adding) / LANES + machine.decoding_step * groups;
        let decoding = share * self.steps * step / issued / machine.decoding_clocks;
        // Tensor cores work beside the decoding, and FMA takes turns with it.
        let both = norm([without, decoding], if self.unit == Unit::Fma { 1.0 } else { machine.decoding_overlap });
        both + if decoded.shares_table { share * machine.decoding_table } else { 0.0 }
    }

    /// Adding up the parts of split tiles.
    fn summing(&self) -> f64 {
        let Self { workload, tiling, machine, .. } = self;
        let bytes = tiling.tile_m.min(workload.m) * tiling.tile_n * tiling.splits * workload.sum_bytes();
        let each = machine.counting + f64::from(bytes) / machine.partial_bytes / machine.clocks;
        if tiling.splits > 1 { self.waves * each } else { 0.0 }
    }
}
