//! Lets the `tcgen05` dots of one iteration run on while the next one prepares its operands.
//!
//! ```text
//! for i:
//!     fill slot i % 2 of each operand that is made in the loop
//!     start dots(i), which arrive on barrier i % 2
//!     wait on barrier (i - 1) % 2
//!     refill the slots of the loop's rings that dots(i - 1) read
//! wait on the last barrier
//! ```
//!
//! A new mbarrier counts the phase before its first as complete, so the first iteration and an empty loop need no
//! special case.
//!
//! The scheduler decides which loops overlap, and [`record`]s that on them. The expansion comes later, from
//! `await-mmas`, since the second slots may only take the room that the buffers of all other passes leave.

use warploom_dialect::ops::{For, LocalAlloc, LocalStore, TmemAlloc, TmemStore, WaitBarrier};
use warploom_dialect::{
    Builder, Diagnostic, Dims, Ir, MemDescType, MemorySpace, Op, Opcode, Position, Traits, Type, Value,
};

use super::cursor::Cursor;
use crate::analysis::buffers::{Footprint, memdesc_operands, owner_of};
use crate::analysis::resources::live_ranges::{live_intervals, pack};
use crate::analysis::resources::tensor_columns;
use crate::schedule::loops::plan::dots;
use crate::schedule::rings;
use crate::schedule::tensor_memory::{Mma, is_in_tensor_memory};
use crate::schedule::tma::Mbarriers;

/// Shared memory that is kept for barriers, and for aligning what follows them.
const SPARE_BYTES: u64 = 2048;

/// On a loop with `tcgen05` dots that have no waits yet: whether the scheduler has them run on into the next trip.
const OVERLAPS: &str = "warploom.overlaps_mmas";

/// Notes the plan for each loop with `tcgen05` dots that has none yet.
pub fn record(ir: &mut Ir, num_stages: u32) {
    for dot in Mma::all_in(ir, ir.root()) {
        let for_op = dot.parent(ir).and_then(|parent| parent.view::<For>(ir));
        if let Some(for_op) = for_op.filter(|for_op| !dot.is_async(ir) && for_op.attr(ir, OVERLAPS).is_none()) {
            ir.set_attr(*for_op, OVERLAPS, dots::overlaps_in_tensor_memory(ir, for_op, num_stages));
        }
    }
}

/// Carries out the plan that is noted on the loop, if its buffers allow that, and removes the note.
pub fn apply(ir: &mut Ir, for_op: For) -> Result<(), Diagnostic> {
    let is_planned = for_op.get(ir, OVERLAPS) == Some(true);
    ir.remove_attr(*for_op, OVERLAPS);
    let dots = if is_planned { dots::overlapped_in_tensor_memory(ir, for_op) } else { Vec::new() };
    let Some(&last) = dots.last() else { return Ok(()) };
    let mut owners: Vec<Op> = dots.iter().flat_map(|dot| dot.inputs(ir)).filter_map(|it| owner_of(ir, it)).collect();
    owners.sort_unstable();
    owners.dedup();
    let (refilled, outside): (Vec<Op>, Vec<Op>) = owners.into_iter().partition(|op| op.parent(ir) == Some(*for_op));
    if !outside.iter().all(|&owner| is_written_only_after(ir, for_op, owner, *last)) || !has_room(ir, &refilled)? {
        return Ok(());
    }

    let b = &mut Builder::before(ir, *for_op);
    let (barriers, [zero, one]) = (Mbarriers::start(b, 2, 1), [0, 1].map(|number| b.int(Type::I32, number)));
    let (count, total) = for_op.carry(ir, zero);

    let top = &mut Builder::new(ir, Position::Start(for_op.body(ir)), for_op.location(ir));
    let (slot, next) = (top.binary(Opcode::AndI, count, one), top.binary(Opcode::AddI, count, one));
    let barrier = barriers.slot(top, slot);
    for_op.set_yielded(ir, count, next);
    let doubled: Vec<Value> = refilled.into_iter().map(|alloc| double(ir, for_op, alloc, slot)).collect();
    dots.iter().for_each(|dot| dot.make_async(ir));
    last.signal(ir, barrier);

    let wait_for_previous = |b: &mut Builder<'_>, count: Value, read: &[Value]| {
        let previous = b.binary(Opcode::SubI, count, one);
        let Cursor { slot, phase } = Cursor::of_two_slots(b, previous, one);
        let barrier = barriers.slot(b, slot);
        WaitBarrier::build(b, barrier, phase, None, read);
    };
    wait_for_previous(&mut Builder::after(ir, *last), count, &[]);
    let buffers = outside.iter().map(|owner| owner.results(ir)[0]).chain(doubled);
    let read: Vec<Value> = buffers.filter(|&buffer| !is_in_tensor_memory(ir, buffer)).collect();
    let b = &mut Builder::after(ir, *for_op);
    wait_for_previous(b, total, &read);
    barriers.end(b);
    Ok(())
}

fn is_written_only_after(ir: &Ir, for_op: For, owner: Op, last: Op) -> bool {
    let earlier = for_op.body(ir).ops(ir).take_while(|&op| op != last);
    let writes = |op: Op| {
        let is_writer = op.has(ir, Traits::WRITES_LOCAL) && Mma::of(ir, op).is_none();
        is_writer && memdesc_operands(ir, op).any(|buffer| owner_of(ir, buffer) == Some(owner))
    };
    !earlier.flat_map(|op| op.descendants(ir).into_iter().chain([op])).any(writes)
}

/// Whether both memories have room for two more of each of `buffers` at any time.
fn has_room(ir: &Ir, buffers: &[Op]) -> Result<bool, Diagnostic> {
    let twice = |footprint: fn(&Ir, Op) -> Option<Footprint>| -> u64 {
        buffers.iter().filter_map(|&op| footprint(ir, op)).map(|footprint| 2 * footprint.bytes()).sum()
    };
    let (bytes, columns) = (twice(Footprint::of), twice(tensor_columns::footprint));
    let limit = u64::from(ir.target()?.shared_memory) - SPARE_BYTES;
    let fits_shared = bytes == 0 || pack(&live_intervals(ir, MemorySpace::Shared, Footprint::of)?).1 + bytes <= limit;
    Ok(fits_shared && (columns == 0 || tensor_columns::has_room(ir, columns)))
}

/// Replaces a buffer that each iteration makes by one of the two slots of a ring, and returns the ring.
fn double(ir: &mut Ir, for_op: For, alloc: Op, slot: Value) -> Value {
    let (src, buffer) = (alloc.operand(ir, 0), alloc.result(ir));
    let tile = buffer.ty(ir).as_memdesc(ir).expect("an allocation makes a buffer").clone();
    let shape: Dims = std::iter::once(2).chain(tile.shape.iter().copied()).collect();
    let ty = ir.memdesc_type(MemDescType { alloc_shape: shape.clone(), shape, mutable: true, ..tile });

    let b = &mut Builder::new(ir, Position::Before(*for_op), alloc.location(ir));
    let in_tensor_memory = is_in_tensor_memory(b.ir, buffer);
    let ring = match in_tensor_memory {
        true => TmemAlloc::build(b, ty, None, None).out(b.ir),
        false => LocalAlloc::build(b, ty, None).out(b.ir),
    };
    b.position = Position::Before(alloc);
    let current = rings::slot(b, ring, slot);
    if in_tensor_memory {
        let always = b.constant(Type::I1, 1);
        TmemStore::build(b, None, current, None, src, always);
    } else {
        LocalStore::build(b, src, current);
    }
    ir.replace_op(alloc, &[current]);
    rings::make_views_mutable(ir, current);
    ring
}
