//! Whether a producer makes a kernel faster, and what it costs in registers.

use warploom_dialect::budget::{Budget, Needs};
use warploom_dialect::layout::{GROUP_WARPS, WARP_SIZE};
use warploom_dialect::ops::{For, Load, NumPrograms, ProgramId, Reduce, Store};
use warploom_dialect::{Ir, Op, Opcode, Target, Traits, Type, Value};

use super::candidates::Reason;
use super::transport::Tile;
use super::{Dots, PipelinedLoop, Schedule, loads_of};
use crate::analysis::resources::registers::{Registers, handles_a_matrix, is_dot};

/// Counters, and what a plain epilogue holds at once.
const BASE_REGISTERS: u32 = 32;
/// More, if the consumers have addresses of their own to load from.
const LOADING_REGISTERS: u32 = 16;
/// A dot this narrow waits for memory alone. With this many thread blocks beside it, making tensor maps is a loss.
const THIN_COLUMNS: u32 = 32;
const MANY_BLOCKS: u32 = 8;
/// For each thread. A tile this small takes it two of the widest stores.
const SMALL_STORE_BYTES: u64 = 32;
/// Setting up the roles takes about as long as this many trips gain.
const FEW_TRIPS: u64 = 4;
/// More, if chained dots have reductions between them, for their partial results.
const REDUCING_REGISTERS: u32 = 8;
/// More, if a loop counts in 64 bits, since the indices that its masks compare then take two each.
const WIDE_INDEX_REGISTERS: u32 = 24;
/// The assembler may take this many more than the estimate.
const ESTIMATE_ERROR: u32 = 24;
/// What a producer holds beside the addresses that it gathers from, which take two each.
const GATHERING_REGISTERS: u32 = 24;

/// The shared memory of the two schedules that are compared.
#[derive(Clone, Copy)]
pub struct SharedBytes {
    pub with_producer: u64,
    pub with_one_role: u64,
}

/// Whether the loop is one that a producer could speed up. `mma.sync` and FMA are not short of issue slots for copies.
pub fn is_of_interest(ir: &Ir, for_op: For) -> bool {
    let has = |wanted: &dyn Fn(Op) -> bool| for_op.body(ir).ops(ir).any(wanted);
    has(&|op| op.opcode(ir) == Opcode::DescriptorLoad)
        || has(&|op| op.opcode(ir) == Opcode::WarpGroupDot) && has(&|op| op.has(ir, Traits::READS_GLOBAL))
}

/// Whether the kernel has a loop of its own that takes each program through many tiles. Its grid is then about one wave,
/// and a loop over programs would only add its divisions to the start.
pub fn is_persistent_already(ir: &Ir, schedule: &Schedule) -> bool {
    let strides_over_the_grid = |outer: For| {
        let (lower, step) = (outer.lower(ir), outer.step(ir));
        // The size of the grid may also be a constant or an argument.
        step.defining_op::<NumPrograms>(ir).is_some()
            || lower.defining_op::<ProgramId>(ir).is_some() && step.constant_int(ir) != Some(1)
    };
    let is_in_such_a_loop =
        |for_op: For| for_op.ancestors(ir).skip(1).filter_map(|op| op.view(ir)).any(strides_over_the_grid);
    schedule.loops.iter().all(|pipelined| is_in_such_a_loop(pipelined.for_op))
}

pub fn is_small_store(ir: &Ir, store: Store) -> bool {
    let threads = ir.num_warps().unwrap_or(1) * WARP_SIZE * ir.num_ctas();
    store.value(ir).ty(ir).bytes(ir) <= SMALL_STORE_BYTES * u64::from(threads)
}

/// Whether `store` is in a loop in which the consumers do loads of their own. Each of those would have to wait until TMA
/// has written the tile.
pub fn would_hold_up_loads(ir: &Ir, schedule: &Schedule, store: Store) -> bool {
    let has_own_load = |pipelined: &PipelinedLoop| {
        let sources: Vec<Value> = pipelined.tiles().flat_map(|tile| tile.sources(ir)).collect();
        let is_fed = |load: Op| pipelined.tiles().any(|tile| tile.load == load) || sources.contains(&load.result(ir));
        !loads_of(ir, pipelined.for_op).all(is_fed)
    };
    schedule.loops.iter().any(|pipelined| store.parent(ir) == Some(*pipelined.for_op) && has_own_load(pipelined))
}

pub fn needs(ir: &Ir, schedule: &Schedule) -> Needs {
    Needs::of(ir, ir.root(), schedule.registers, schedule.copies(ir))
}

/// Whether neither role would spill, with a multiprocessor to themselves.
pub fn has_registers(ir: &Ir, schedule: &Schedule, target: Target) -> bool {
    let alone = Budget::new(target, ir.num_warps().unwrap_or(1), target.shared_memory.into(), needs(ir, schedule));
    let addresses = |pipelined: &PipelinedLoop| pipelined.tiles().map(|tile| tile.gathered_addresses(ir)).sum::<u32>();
    let producer = GATHERING_REGISTERS + 2 * schedule.loops.iter().map(addresses).max().unwrap_or(0);
    alone.meets(needs(ir, schedule)) && alone.producer >= producer
}

/// Whether the schedule fits, and then whether it pays. The rules of profit were measured on an H100.
/// A kernel that was written with descriptors gets its producer whenever that fits.
pub fn check(ir: &Ir, schedule: &Schedule, bytes: SharedBytes, target: Target) -> Result<(), Reason> {
    let shared_bytes = bytes.with_producer;
    if shared_bytes > target.shared_memory.into() {
        return Err(Reason::RingsDoNotFit);
    }
    let (warps, needs) = (ir.num_warps().unwrap_or(1), needs(ir, schedule));
    let budget = Budget::new(target, warps, shared_bytes, needs);
    if (warps > 8 || needs.has_copying_threads()) && !budget.meets(needs) {
        return Err(Reason::TooFewRegisters);
    }
    if schedule.has_descriptors() {
        return Ok(());
    }
    if registers_for_another_block(ir, schedule, bytes, target).is_some() {
        return Err(Reason::FewerBlocks);
    }
    // While one warpgroup waits for its dot, another has to keep the tensor cores busy.
    let waits_for_dots =
        schedule.loops.iter().any(|pipelined| dots(ir, pipelined.for_op).count() > pipelined.overlapped().len());
    // Chained dots with none late wait for each other, and a second thread block does not make up for the producer's warps.
    let is_idle = budget.blocks * warps < 2 * GROUP_WARPS
        || warps == GROUP_WARPS && schedule.has_chained_dots() && !schedule.is_all_late();
    // A loop that also stores its results is bound by memory, and has no idle time for copies. Nor has a thread block that
    // is alone on its multiprocessor any other to fill in while it stores.
    let stores = schedule.loops.iter().any(|pipelined| pipelined.for_op.effects(ir).contains(Traits::WRITES_GLOBAL));
    if waits_for_dots && is_idle && !(stores && (schedule.has_chained_dots() || budget.blocks == 1)) {
        return Err(Reason::IdleTensorCores);
    }
    // With few thread blocks, TMA still gains by overlapping one program with the next.
    let is_short = |pipelined: &PipelinedLoop| pipelined.for_op.trip_count(ir).is_some_and(|trips| trips < FEW_TRIPS);
    if (needs.has_copying_threads() || budget.blocks > 2) && schedule.loops.iter().all(is_short) {
        return Err(Reason::ShortLoops);
    }
    let is_thin = |dot: Op| dot.result(ir).shape(ir)[1] <= THIN_COLUMNS && !dot.operand(ir, 0).ty(ir).is_tensor(ir);
    if (needs.has_copying_threads() || target.blocks_fitting(shared_bytes) >= MANY_BLOCKS)
        && schedule.loops.iter().all(|pipelined| dots(ir, pipelined.for_op).all(is_thin))
    {
        return Err(Reason::ThinTiles);
    }
    Ok(())
}

/// The registers with which one more thread block would share a multiprocessor if there were no producer, if those are
/// enough. That gains a kernel of pointers more than a producer does.
fn registers_for_another_block(ir: &Ir, schedule: &Schedule, bytes: SharedBytes, target: Target) -> Option<u32> {
    let (warps, needs) = (ir.num_warps().unwrap_or(1), needs(ir, schedule));
    let more = Budget::new(target, warps, bytes.with_producer, needs).blocks + 1;
    // The producer's own buffers are worth a block, except to chained dots, and to copying threads with only one block.
    let counts_own_buffers = schedule.has_chained_dots() || needs.has_copying_threads() && more == 2;
    let shared_bytes = if counts_own_buffers { bytes.with_one_role } else { bytes.with_producer };
    let has_room = more <= target.blocks_fitting(shared_bytes).min(Budget::MAX_BLOCKS);
    Some(Budget::registers(more * warps))
        .filter(|&registers| has_room && registers >= needs.total && !schedule.has_descriptors())
}

/// The limit that a kernel needs if it goes without a producer for the sake of another thread block.
pub fn register_limit(ir: &Ir, schedule: &Schedule, bytes: SharedBytes, target: Target) -> Option<u32> {
    registers_for_another_block(ir, schedule, bytes, target).filter(|&limit| needs_limit(ir, schedule, limit))
}

/// Whether the assembler, left to itself, might take more than `registers`. A limit that is far off only tempts it to.
/// Where matrices pass through registers the estimate is too rough, and a limit could make them spill.
fn needs_limit(ir: &Ir, schedule: &Schedule, registers: u32) -> bool {
    let passes_through_registers =
        |tile: &Tile| tile.is_read_by_threads(ir) && tile.load.result(ir).shape(ir).len() > 1;
    schedule.registers + ESTIMATE_ERROR > registers && !schedule.tiles().any(passes_through_registers)
}

/// About how many a consumer needs: the most that are live at a dot of its loops, or at a matrix outside them.
pub fn registers(ir: &Ir, kernel: Op, loops: &[PipelinedLoop]) -> u32 {
    let registers = &mut Registers::new(ir, ir.num_warps().unwrap_or(1));
    let is_fed = |load: Op| loops.iter().flat_map(PipelinedLoop::tiles).any(|tile| tile.load == load);
    let has_own_loads = !kernel.find_all::<Load>(ir).iter().all(|load| is_fed(**load));
    let overhead = BASE_REGISTERS + if has_own_loads { LOADING_REGISTERS } else { 0 };

    let is_outside = |op: Op| loops.iter().all(|pipelined| op.ancestor_in(ir, pipelined.for_op.body(ir)).is_none());
    let matrices =
        kernel.descendants(ir).into_iter().filter(|&op| handles_a_matrix(ir, op) && is_outside(op) && !is_fed(op));
    let mut most = matrices.map(|op| registers.at(op).total).max().unwrap_or(0) + BASE_REGISTERS;
    for pipelined in loops {
        let for_op = pipelined.for_op;
        let overhead = match pipelined.dots {
            Dots::Chained { .. } if for_op.find_all::<Reduce>(ir).is_empty() => BASE_REGISTERS,
            Dots::Chained { .. } => BASE_REGISTERS + REDUCING_REGISTERS,
            _ => overhead,
        };
        let has_wide_indices = for_op.induction_variable(ir).ty(ir) == Type::I64;
        let overhead = overhead + if has_wide_indices { WIDE_INDEX_REGISTERS } else { 0 };
        // A late dot holds its operand throughout the next trip.
        let late_operand = pipelined.late().map_or(0, |dot| registers.of(dot.a(ir)));
        let carried: u32 = for_op.carried(ir).iter().map(|&value| registers.of(value)).sum();
        let at_dots = dots(ir, for_op).map(|dot| {
            let is_late = pipelined.late().is_some_and(|late| *late == dot);
            // The result of an early dot is live from the start of its trip.
            let place = dot.ancestor_in(ir, for_op.body(ir)).expect("the dot is in the loop");
            let started = pipelined.early().iter().filter(|early| place.is_before(ir, ***early));
            let results: u32 = started.map(|early| registers.of(early.out(ir))).sum();
            results + if is_late { registers.at(dot).total } else { registers.around_dot(for_op, dot) }
        });
        most = most.max(at_dots.fold(carried, u32::max) + late_operand + overhead);
    }
    most
}

fn dots(ir: &Ir, for_op: For) -> impl Iterator<Item = Op> {
    for_op.descendants(ir).into_iter().filter(|&op| is_dot(ir, op))
}
