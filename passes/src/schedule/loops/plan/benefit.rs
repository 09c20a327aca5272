//! Whether a producer makes a kernel faster, and what it costs in registers.

use warploom_dialect::budget::{Budget, Needs};
use warploom_dialect::layout::GROUP_WARPS;
use warploom_dialect::ops::{For, Load};
use warploom_dialect::{Ir, Op, Opcode, Target, Traits, Value};

use super::transport::Tile;
use super::{Dots, Feed, Plan};

/// Counters, and what a plain epilogue holds at once.
const BASE_REGISTERS: u32 = 32;
/// More, if the consumers have addresses of their own to load from.
const LOADING_REGISTERS: u32 = 16;
/// A dot this narrow waits for memory alone. With this many thread blocks beside it, making tensor maps is a loss.
const THIN_COLUMNS: u32 = 32;
const MANY_BLOCKS: u32 = 8;
/// Setting up the roles takes about as long as this many trips gain.
const FEW_TRIPS: u64 = 4;
/// Row statistics, cursors and masks beside chained dots.
const CHAIN_REGISTERS: u32 = 40;
/// The assembler may take this many more than the estimate.
const ESTIMATE_ERROR: u32 = 24;
/// What a producer holds beside the addresses that it gathers from, which take two each.
const GATHERING_REGISTERS: u32 = 24;

/// Whether the loop is one that a producer could speed up. `mma.sync` and FMA are not short of issue slots for copies.
pub fn is_of_interest(ir: &Ir, for_op: For) -> bool {
    let has = |wanted: &dyn Fn(Op) -> bool| for_op.body(ir).ops(ir).any(wanted);
    has(&|op| op.opcode(ir) == Opcode::DescriptorLoad)
        || has(&|op| op.opcode(ir) == Opcode::WarpGroupDot) && has(&|op| op.has(ir, Traits::READS_GLOBAL))
}

pub fn needs(ir: &Ir, plan: &Plan) -> Needs {
    Needs::of(ir, ir.root(), plan.registers, plan.copies_by_threads())
}

/// Estimates the consumers' registers, and gives up the late dots if either role would spill for them.
pub fn fit_registers(ir: &Ir, kernel: Op, plan: &mut Plan, target: Target) {
    plan.registers = registers(ir, kernel, &plan.feeds);
    let alone = Budget::new(target, ir.num_warps().unwrap_or(1), target.shared_memory.into(), needs(ir, plan));
    let addresses = |feed: &Feed| feed.tiles().map(|tile| tile.gathered_addresses(ir)).sum::<u32>();
    let producer = GATHERING_REGISTERS + 2 * plan.feeds.iter().map(addresses).max().unwrap_or(0);
    if !alone.meets(needs(ir, plan)) || alone.producer < producer {
        for feed in plan.feeds.iter_mut().filter(|feed| feed.late().is_some()) {
            feed.dots = Dots::Chained { late: None };
        }
        plan.registers = registers(ir, kernel, &plan.feeds);
    }
}

/// A kernel that was written with descriptors gets its producer whenever that fits.
pub fn check(ir: &Ir, plan: &Plan, shared_bytes: u64, target: Target) -> Result<(), &'static str> {
    if shared_bytes > target.shared_memory.into() {
        return Err("with a producer, the rings are in use for longer, and so they do not fit");
    }
    let (warps, needs) = (ir.num_warps().unwrap_or(1), needs(ir, plan));
    let budget = Budget::new(target, warps, shared_bytes, needs);
    if (warps > 8 || needs.copies) && !budget.meets(needs) {
        return Err("a producer would leave the consumers too few registers");
    }
    if plan.has_descriptors() {
        return Ok(());
    }
    // While one warpgroup waits for its dot, another has to keep the tensor cores busy.
    let waits_for_dots = plan.feeds.iter().any(|feed| dots(ir, feed.for_op).count() > feed.overlapped().len());
    // Chained dots with none late wait for each other, and a second thread block does not make up for the producer's warps.
    let is_idle = budget.blocks * warps < 2 * GROUP_WARPS
        || warps == GROUP_WARPS && plan.has_chained_dots() && !plan.is_all_late();
    if waits_for_dots && is_idle {
        return Err("one warpgroup waits for its dots, and cp.async does its work in that time");
    }
    if needs.copies && plan.feeds.iter().all(|feed| feed.for_op.trip_count(ir).is_some_and(|trips| trips < FEW_TRIPS)) {
        return Err("its loop is too short to gain from one");
    }
    let is_thin = |dot: Op| dot.result(ir).shape(ir)[1] <= THIN_COLUMNS && !dot.operand(ir, 0).ty(ir).is_tensor(ir);
    if (needs.copies || target.blocks_fitting(shared_bytes) >= MANY_BLOCKS)
        && plan.feeds.iter().all(|feed| dots(ir, feed.for_op).all(is_thin))
    {
        return Err("its tiles are so small that other thread blocks hide their loads");
    }
    Ok(())
}

/// The registers with which one more thread block would share a multiprocessor if there were no producer, if those are
/// enough. That gains a kernel of pointers more than a producer does.
pub fn registers_for_another_block(ir: &Ir, plan: &Plan, shared_bytes: u64, target: Target) -> Option<u32> {
    let (warps, needs) = (ir.num_warps().unwrap_or(1), needs(ir, plan));
    let more = Budget::new(target, warps, shared_bytes, needs).blocks + 1;
    let has_room = more <= target.blocks_fitting(shared_bytes).min(Budget::MAX_BLOCKS);
    Some(Budget::registers(more * warps))
        .filter(|&registers| has_room && registers >= needs.total && !plan.has_descriptors())
}

/// Whether the assembler, left to itself, might take more than `registers`. A limit that is far off only tempts it to.
/// Where matrices pass through registers the estimate is too rough, and a limit could make them spill.
pub fn needs_limit(ir: &Ir, plan: &Plan, registers: u32) -> bool {
    let passes_through_registers =
        |tile: &Tile| tile.is_read_by_threads(ir) && tile.load.result(ir).shape(ir).len() > 1;
    plan.registers + ESTIMATE_ERROR > registers && !plan.tiles().any(passes_through_registers)
}

/// About how many a consumer needs: what a loop carries, and what its most demanding dot holds beside that.
fn registers(ir: &Ir, kernel: Op, feeds: &[Feed]) -> u32 {
    let words = |value: Value| {
        let elements = value.ty(ir).layout(ir).map_or(0, |layout| layout.registers() as u32);
        (elements * value.ty(ir).element_bits(ir)).div_ceil(32)
    };
    let beside_dots = |for_op: For| {
        let beside = |dot: Op| {
            let is_in_place = for_op.carried_index(ir, dot.operand(ir, 2)).is_some();
            // An operand in registers was in others before it was converted.
            2 * (words(dot.operand(ir, 0)) + words(dot.operand(ir, 1)))
                + if is_in_place { 0 } else { words(dot.result(ir)) }
        };
        dots(ir, for_op).map(beside).max().unwrap_or(0)
    };
    let is_fed = |load: &Load| feeds.iter().flat_map(Feed::tiles).any(|tile| tile.load == **load);
    let loading = if kernel.find_all(ir).iter().all(is_fed) { 0 } else { LOADING_REGISTERS };
    // An epilogue that needs all of a result more than once, or all of another matrix, holds two of them.
    let holds_a_matrix = |op: &Op| match op.opcode(ir) {
        Opcode::Store | Opcode::DescriptorStore | Opcode::AtomicRmw | Opcode::Reduce => true,
        Opcode::Load | Opcode::DescriptorLoad => op.result(ir).shape(ir).iter().filter(|&&size| size > 1).count() > 1,
        _ => false,
    };
    let is_outside = |op: &Op| feeds.iter().all(|feed| op.ancestor_in(ir, feed.for_op.body(ir)).is_none());
    let is_plain = kernel.descendants(ir).iter().filter(|op| holds_a_matrix(op) && is_outside(op)).count() <= 1;
    let at_most = |feed: &Feed| {
        let carried: u32 = feed.for_op.carried(ir).iter().map(|&value| words(value)).sum();
        if let Dots::Independent { .. } = feed.dots {
            return carried
                + beside_dots(feed.for_op).max(if is_plain { 0 } else { carried })
                + BASE_REGISTERS
                + loading;
        }
        // The results that are not carried are all live when they are combined, and a late dot holds its operand beside them.
        let is_carried = |dot: &Op| feed.for_op.yielded(ir).contains(&dot.result(ir));
        let results: u32 = dots(ir, feed.for_op).filter(|dot| !is_carried(dot)).map(|dot| words(dot.result(ir))).sum();
        let is_held = |dot: &Op| {
            feed.late().is_some_and(|late| *late == *dot) || !feed.for_op.defines_inside(ir, dot.operand(ir, 0))
        };
        let operands: u32 = dots(ir, feed.for_op).filter(is_held).map(|dot| words(dot.operand(ir, 0))).sum();
        carried + results + operands + CHAIN_REGISTERS
    };
    feeds.iter().map(at_most).max().unwrap_or(0)
}

fn dots(ir: &Ir, for_op: For) -> impl Iterator<Item = Op> {
    for_op.descendants(ir).into_iter().filter(|op| matches!(op.opcode(ir), Opcode::Dot | Opcode::WarpGroupDot))
}
