//! Copies tiles straight into shared memory outside pipelined loops too, and starts those copies early.
//!
//! A tile that only goes to a buffer needs no registers on its way. With `cp.async`, all tiles of a short kernel can so be
//! under way at once, where each load would otherwise start after the barriers and dots before it.

use std::iter::successors;

use warploom_dialect::ops::{AsyncCommit, AsyncWait, Load, LocalLoad, Specialize};
use warploom_dialect::{Builder, Diagnostic, Ir, Op, Opcode, Position, Traits, Type, Value};

use super::hoist_loads::{Hoist, Passing, leaves_global_memory_alone};
use super::loops::ThreadCopy;
use super::memory_order::run_ahead::Writes;
use super::rings;
use super::sink_vectors::sink_to_first_use;
use crate::analysis::axis::AxisAnalysis;
use crate::analysis::buffers::{Footprint, memdesc_operands, owner_of};
use crate::analysis::resources::live_ranges::bytes_at_peak;
use crate::analysis::resources::occupancy::Occupancy;
use crate::analysis::resources::registers::is_dot;

/// Each copy that starts early counts the kernel's shared memory again, so this keeps the time linear.
const MAX_COPIES: usize = 32;

/// The ops that start one copy.
struct Copy {
    buffer: Op,
    /// From the buffer's allocation to the commit.
    ops: Vec<Op>,
}

pub fn run(ir: &mut Ir) -> Result<(), Diagnostic> {
    let target = ir.target()?;
    // The operands of `tcgen05` get their buffers later, and a producer's budget was made for the buffers as they are.
    if !target.has_cp_async() || target.has_tcgen05() || ir.num_ctas() > 1 {
        return Ok(());
    }
    let ops = ir.root().descendants(ir);
    if !ops.iter().any(|&op| is_dot(ir, op)) || ops.iter().any(|op| op.view::<Specialize>(ir).is_some()) {
        return Ok(());
    }
    let loads = ops.iter().filter_map(|op| op.view::<Load>(ir));
    let loads: Vec<Load> = loads.filter(|&load| is_candidate(ir, load)).take(MAX_COPIES).collect();
    if loads.is_empty() {
        return Ok(());
    }
    let (axis, occupancy) = (AxisAnalysis::new(ir), Occupancy::new(target, bytes_at_peak(ir, |_| false)));
    let planned: Vec<_> = loads.into_iter().filter_map(|load| Some((load, plan(ir, &axis, load)?))).collect();
    let copies: Vec<Copy> = planned.into_iter().map(|(load, plan)| replace(ir, load, &plan)).collect();
    for (index, copy) in copies.iter().enumerate() {
        start_early(ir, copy, &copies[..index], &occupancy);
    }
    copies.iter().for_each(|copy| read_late(ir, copy, &occupancy));
    // The wait for a later copy often serves an earlier one too.
    copies.iter().rev().for_each(|copy| wait_for(ir, copy));
    Ok(())
}

/// Whether all of `load` goes to shared memory at once, and only there. A pipelined loop counts on its own groups of copies.
fn is_candidate(ir: &Ir, load: Load) -> bool {
    let Some(user) = load.out(ir).only_use(ir).map(|slot| slot.op) else { return false };
    let is_kind = matches!(user.opcode(ir), Opcode::LocalAlloc | Opcode::ConvertLayout);
    let is_matrix = load.out(ir).shape(ir).iter().filter(|&&size| size > 1).count() > 1;
    let takes_all = || Footprint::of(ir, user).is_some_and(|space| space.bytes() >= load.out(ir).ty(ir).bytes(ir));
    let is_pipelined = |outer: Op| {
        let mut body = outer.blocks(ir).flat_map(|block| block.ops(ir));
        matches!(outer.opcode(ir), Opcode::For | Opcode::While) && body.any(|op| op.opcode(ir) == Opcode::AsyncWait)
    };
    is_kind && is_matrix && load.next(ir) == Some(user) && takes_all() && !load.ancestors(ir).any(is_pipelined)
}

fn plan(ir: &mut Ir, axis: &AxisAnalysis, load: Load) -> Option<ThreadCopy> {
    let plan = ThreadCopy::of(ir, axis, load).ok()?;
    let is_converted = load.out(ir).users(ir).all(|user| user.opcode(ir) == Opcode::ConvertLayout);
    (plan.direct.is_some() || is_converted).then_some(plan)
}

/// Puts a copy in the place of `load`. Its readers still lack their wait.
fn replace(ir: &mut Ir, load: Load, plan: &ThreadCopy) -> Copy {
    let b = &mut Builder::before(ir, *load);
    let buffer = rings::allocate_for(b, 1, load.out(b.ir), plan.encoding);
    let zero = b.int(Type::I32, 0);
    let slot = rings::slot(b, buffer.out(b.ir), zero);
    let copy = rings::start_copy(b, load, plan.width, (load.ptr(b.ir), load.mask(b.ir)), slot);
    AsyncCommit::build(b, Type::TOKEN, &[copy.token(b.ir)]);
    let ops = successors(Some(*buffer), |op| op.next(ir)).take_while(|&op| op != *load).collect();
    rings::read_from_slot(ir, *load, plan.direct, slot, None);
    Copy { buffer: *buffer, ops }
}

/// Moves `copy` as far up as it may go without lowering occupancy. Copies keep their order.
fn start_early(ir: &mut Ir, copy: &Copy, earlier: &[Copy], occupancy: &Occupancy) {
    // Each step passes one more op that takes shared memory or time, since any of those may be the one too many.
    loop {
        let mut has_gained = false;
        let hoist = Hoist::find(ir, &copy.ops, |op| {
            if has_gained || earlier.iter().any(|other| other.ops.last() == Some(&op)) || !may_pass(ir, op) {
                return Passing::Forbidden;
            }
            has_gained = takes_time(ir, op);
            if has_gained { Passing::Gainful } else { Passing::Harmless }
        });
        let (Some(hoist), Some(next)) = (hoist, copy.ops.last().and_then(|last| last.next(ir))) else { return };
        hoist.apply(ir);
        if !occupancy.allows(ir, bytes_at_peak(ir, |_| false)) {
            return copy.ops.iter().for_each(|&op| ir.move_op(op, Position::Before(next)));
        }
    }
}

/// Moves the read of a copy that stands for a conversion down to its first use, if there is room for that.
fn read_late(ir: &mut Ir, copy: &Copy, occupancy: &Occupancy) {
    let slot: Value = copy.ops.iter().find(|op| op.has(ir, Traits::VIEW)).expect("a copy has a slot").result(ir);
    let reads: Vec<LocalLoad> = slot.users(ir).filter_map(|user| user.view(ir)).collect();
    let [read] = reads[..] else { return };
    let next = read.next(ir).expect("a block ends in a terminator");
    sink_to_first_use(ir, *read);
    if read.next(ir) != Some(next) && !occupancy.allows(ir, bytes_at_peak(ir, |_| false)) {
        ir.move_op(*read, Position::Before(next));
    }
}

/// Waits for `copy` before the first op that reads its buffer or that it may not pass. Groups end in the order in which
/// they start, so those that were committed since may stay pending.
fn wait_for(ir: &mut Ir, copy: &Copy) {
    let reads_it = |op: Op| {
        let mut readers = op.descendants(ir).into_iter().chain([op]).filter(|op| !op.has(ir, Traits::VIEW));
        readers.any(|reader| memdesc_operands(ir, reader).any(|view| owner_of(ir, view) == Some(copy.buffer)))
    };
    let mut pending = 0;
    for op in successors(copy.ops.last().and_then(|commit| commit.next(ir)), |op| op.next(ir)) {
        if op.view::<AsyncWait>(ir).is_some_and(|wait| wait.pending(ir) <= pending) {
            return;
        }
        if op.has(ir, Traits::TERMINATOR) || reads_it(op) || !may_pass(ir, op) {
            AsyncWait::build(&mut Builder::before(ir, op), Type::TOKEN, &[], pending);
            return;
        }
        pending += u32::from(op.opcode(ir) == Opcode::AsyncCommit);
    }
}

fn may_pass(ir: &Ir, op: Op) -> bool {
    let waits_for_others = || !Writes::of_ops(ir, op.descendants(ir).into_iter().chain([op]), |_| false).is_empty();
    leaves_global_memory_alone(ir, op) && (op.regions(ir).is_empty() || !waits_for_others())
}

fn takes_time(ir: &Ir, op: Op) -> bool {
    is_dot(ir, op) || op.opcode(ir) == Opcode::Load || !op.regions(ir).is_empty() || Footprint::of(ir, op).is_some()
}
