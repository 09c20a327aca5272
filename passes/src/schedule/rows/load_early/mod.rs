//! `warploom-load-early`: starts a program's loads before the reductions and the stores that come before them.
//!
//! A graph compiler writes a norm as two loops over a row: one reduces it, and one loads it again and stores the result. Each
//! trip of the second would wait for memory in turn, since no load may pass a store that might overlap it. If the row fits in
//! registers, both loops are unrolled and each element is loaded once. A range check keeps program order for any buffers:
//!
//! ```text
//! %a = load %p                         %a = load %p
//! %sum = reduce %a                     %sum = reduce %a
//! store %q, ...                        store %q, ...
//! %b = load %p                         if %p and %q may overlap { %b = load %p, and the rest as written }
//! the rest, with %b                    else { the rest, with %a }
//! ```

mod fallback;
mod hazards;
mod motion;
mod unroll;

use warploom_dialect::budget::Budget;
use warploom_dialect::ops::{CacheModifier, If, Load};
use warploom_dialect::{Block, Diagnostic, Ir, Op, Opcode, Traits};

use self::hazards::Hazards;
use self::unroll::Origins;
use super::is_combining;
use crate::analysis::axis::has_hints;
use crate::analysis::divergence::Divergence;
use crate::analysis::slice;
use crate::analysis::values::{is_in_first_arm, is_row_kernel};
use crate::schedule::memory_order::OVERLAP_VERSIONS;
use crate::schedule::memory_order::run_ahead::is_ordering_update;
use crate::simplify::{canonicalize, cse, fold_ranges};

/// The most registers that a thread's data may take at a reduction, early loads included. With more, too few warps
/// would be left on a multiprocessor to hide the latency of memory.
const MAX_REGISTERS: u32 = 56;
/// Those that a thread needs for its addresses and its arithmetic.
const OTHER_REGISTERS: u32 = 24;
/// Each load is compared with each earlier access, so a longer block is left as it is.
const MAX_ACCESSES: usize = 64;

pub fn run(ir: &mut Ir, num_warps: u32) -> Result<(), Diagnostic> {
    let Ok(kernel) = ir.kernel() else { return Ok(()) };
    let &[body] = kernel.body_region(ir).blocks(ir) else { return Ok(()) };
    let mut blocks = blocks_outside_loops(ir, body);
    blocks.retain(|&block| has_a_late_load(ir, block));
    if blocks.is_empty() || !is_row_kernel(ir) {
        return Ok(());
    }
    // All warps must agree on the range check, since its arms have barriers.
    let divergence = Divergence::of(ir, *kernel);
    let owners = |block: Block| block.parent(ir).into_iter().flat_map(|owner| owner.ancestors(ir));
    blocks.retain(|&block| !owners(block).any(|owner| divergence.contains(owner)));

    let room = Room::of(num_warps);
    let (mut origins, mut planned) = (Origins::default(), Vec::new());
    for block in blocks {
        let loops = unroll::worthwhile_loops(ir, block, room);
        let hazards = Hazards::find(ir, block, &loops, room, &divergence);
        loops.into_iter().for_each(|for_op| unroll::fully(ir, for_op, &mut origins));
        planned.push((block.terminator(ir), hazards));
    }
    // Only now are the addresses and masks of two passes over a row the same values.
    if !origins.is_empty() {
        fold_ranges::run(ir);
        canonicalize::run(ir)?;
        cse::run(ir);
    }
    for (end, hazards) in planned {
        let block = Some(end).filter(|end| !end.is_erased(ir)).and_then(|end| end.block(ir));
        let move_loads =
            |ir: &mut Ir| block.is_some_and(|block| motion::move_loads(ir, block, &hazards, &origins, room));
        match hazards.fallback(ir) {
            Some(fallback) => fallback.open_for(ir, move_loads),
            None => _ = move_loads(ir),
        }
    }
    cse::run(ir);
    Ok(())
}

/// Whether `op` only runs in the launches that fail the range check.
pub fn is_in_overlap_version(ir: &Ir, op: Op) -> bool {
    is_in_first_arm(ir, op, OVERLAP_VERSIONS)
}

/// `body`, and the arms of the conditionals in it that no loop is around.
fn blocks_outside_loops(ir: &Ir, body: Block) -> Vec<Block> {
    let (mut blocks, mut next) = (vec![body], 0);
    while let Some(&block) = blocks.get(next) {
        blocks.extend(block.ops(ir).filter_map(|op| op.view::<If>(ir)).flat_map(|branch| branch.blocks(ir)));
        next += 1;
    }
    blocks
}

/// Whether a load comes after a reduction or a write, or is in a loop that writes.
fn has_a_late_load(ir: &Ir, block: Block) -> bool {
    let stops = |op: Op| is_combining(ir, op) || op.effects(ir).contains(Traits::WRITES_GLOBAL);
    let may_move = |op: Op| op.opcode(ir) == Opcode::Load || unroll::is_short_loop(ir, op);
    let accesses = block.ops(ir).filter(|op| op.has(ir, Traits::READS_GLOBAL | Traits::WRITES_GLOBAL));
    block.ops(ir).skip_while(|&op| !stops(op)).any(may_move) && accesses.count() <= MAX_ACCESSES
}

/// The registers that a thread has for early loads.
#[derive(Clone, Copy)]
struct Room {
    num_warps: u32,
    registers: u32,
}

impl Room {
    /// A second thread block must keep its place on a multiprocessor, to load while this one reduces.
    fn of(num_warps: u32) -> Self {
        let registers = Budget::registers(2 * num_warps).saturating_sub(OTHER_REGISTERS).min(MAX_REGISTERS);
        Self { num_warps, registers }
    }

    /// What all programs read alike, such as a norm's weights, is in the cache. Large thread blocks, of which a few more
    /// registers can cost a multiprocessor one in four, do better to read that again than to hold it.
    fn is_worth_holding(self, ir: &Ir, load: Op) -> bool {
        self.registers == MAX_REGISTERS || depends_on_program(ir, load)
    }
}

fn depends_on_program(ir: &Ir, load: Op) -> bool {
    let sources = slice::sources(ir, [].into_iter(), [load.operand(ir, 0)].into_iter());
    sources.iter().filter_map(|value| value.op(ir)).any(|op| op.opcode(ir) == Opcode::ProgramId)
}

/// What an op means to the loads after it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// Nothing. That mostly goes for a barrier too, which only orders what program order does.
    Neutral,
    /// A load that may be done earlier, or not at all if an earlier one has read the same.
    Load,
    /// A store, or an atomic that is no signal to anyone. A load may pass it if they do not overlap.
    Write,
    /// Loads may pass it, and `ptxas` would not let them.
    Reduction,
    /// It may be what keeps a later load in bounds, but changes no memory.
    Assertion,
    /// It may wait for other programs, or write anything.
    Fence,
}

impl Kind {
    fn of(ir: &Ir, op: Op) -> Self {
        let is_plain = |load: Load| !load.is_volatile(ir) && load.cache(ir) != CacheModifier::Cv;
        let has_block_pointer = || op.operand(ir, 0).ty(ir).pointee(ir).is_some_and(|pointee| pointee.is_tensor(ir));
        match op.opcode(ir) {
            Opcode::Load | Opcode::Store if has_block_pointer() => Self::Fence,
            Opcode::Load if !op.view(ir).is_some_and(is_plain) => Self::Fence,
            Opcode::Load if has_hints(ir, op) => Self::Neutral,
            Opcode::Load => Self::Load,
            Opcode::Store => Self::Write,
            Opcode::AtomicRmw if op.is_unused(ir) && !is_ordering_update(ir, op) => Self::Write,
            Opcode::Assert => Self::Assertion,
            // Program order does not cover what assembly writes or waits for, so there the author's barriers must hold.
            Opcode::Barrier if ir.may_have(Opcode::InlineAsm) => Self::Fence,
            Opcode::Barrier => Self::Neutral,
            _ if !op.effects(ir).is_empty() => Self::Fence,
            _ if is_combining(ir, op) => Self::Reduction,
            _ => Self::Neutral,
        }
    }
}
