//! Whether a producer makes a kernel faster, and what it costs in registers.

use warploom_dialect::budget::{Budget, Needs};
use warploom_dialect::ops::{For, Load};
use warploom_dialect::{Ir, Op, Opcode, Target, Traits, Value};

use super::plan::{Feed, Plan};

/// Counters, and what a plain epilogue holds at once.
const BASE_REGISTERS: u32 = 32;
/// More, if the consumers have addresses of their own to load from.
const LOADING_REGISTERS: u32 = 16;
/// A dot this narrow waits for memory alone. With this many thread blocks beside it, making tensor maps is a loss.
const THIN_COLUMNS: u32 = 32;
const MANY_BLOCKS: u32 = 8;

/// Whether the loop is one that a producer could speed up. `mma.sync` and FMA are not short of issue slots for copies.
pub fn is_of_interest(ir: &Ir, for_op: For) -> bool {
    let has = |wanted: &dyn Fn(Op) -> bool| for_op.body(ir).ops(ir).any(wanted);
    has(&|op| op.opcode(ir) == Opcode::DescriptorLoad)
        || has(&|op| op.opcode(ir) == Opcode::WarpGroupDot) && has(&|op| op.has(ir, Traits::READS_GLOBAL))
}

/// A kernel that was written with descriptors gets its producer whenever that fits.
pub fn check(ir: &Ir, plan: &Plan, shared_bytes: u64, target: Target) -> Result<(), &'static str> {
    if shared_bytes > target.shared_memory.into() {
        return Err("with a producer, nothing else can use the bytes of the rings, and so they do not fit");
    }
    let (warps, needs) = (ir.num_warps().unwrap_or(1), Needs::of(ir, ir.root(), plan.registers));
    let budget = Budget::new(target, warps, shared_bytes, needs);
    if warps > 8 && !budget.meets(needs) {
        return Err("a producer would leave this many warps too few registers");
    }
    if plan.tiles().any(|tile| tile.window.is_none()) {
        return Ok(());
    }
    if plan.feeds.iter().any(|feed| dots(ir, feed.for_op).count() > feed.overlapped.len()) {
        return Err("the loop waits for its dots, and cp.async does its work in that time");
    }
    let is_thin = |dot: Op| dot.result(ir).shape(ir)[1] <= THIN_COLUMNS && !dot.operand(ir, 0).ty(ir).is_tensor(ir);
    if target.blocks_fitting(shared_bytes) >= MANY_BLOCKS
        && plan.feeds.iter().all(|feed| dots(ir, feed.for_op).all(is_thin))
    {
        return Err("its tiles are so small that other thread blocks hide their loads");
    }
    let more = budget.blocks + 1;
    if more <= target.blocks_fitting(shared_bytes).min(Budget::MAX_BLOCKS)
        && Budget::registers(more * warps) >= needs.total
    {
        return Err("fewer thread blocks would have the registers to share a multiprocessor");
    }
    Ok(())
}

/// About how many a consumer needs: what a loop carries, and what its most demanding dot holds beside that.
pub fn registers(ir: &Ir, kernel: Op, feeds: &[Feed]) -> u32 {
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
    let is_fed = |load: &Load| feeds.iter().flat_map(|feed| &feed.tiles).any(|tile| tile.load == **load);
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
        carried + beside_dots(feed.for_op).max(if is_plain { 0 } else { carried })
    };
    feeds.iter().map(at_most).max().unwrap_or(0) + BASE_REGISTERS + loading
}

fn dots(ir: &Ir, for_op: For) -> impl Iterator<Item = Op> {
    for_op.descendants(ir).into_iter().filter(|op| matches!(op.opcode(ir), Opcode::Dot | Opcode::WarpGroupDot))
}
