//! Where the consumers wait for each group of tiles, and where they release it.

use warploom_dialect::ops::{For, MemDescTrans, PassTurn, TakeTurn, WarpGroupDot};
use warploom_dialect::{Builder, Ir, Op, Opcode, Position, Traits, Type, Value, Values};

use super::channel::Transfer;
use super::{late, prefetch, waits};
use crate::analysis::buffers::{allocation_of, memdesc_operands};
use crate::schedule::loops::plan::{Dots, PipelinedLoop};
use crate::schedule::rings;

/// Waits for the tiles of each trip, and has their users read the slots.
pub fn acquire(ir: &mut Ir, pipelined: &PipelinedLoop, transfers: &[Transfer<'_>]) {
    let for_op = pipelined.for_op;
    start_early(ir, for_op, pipelined.early());
    let top = for_op.body(ir).first(ir).expect("a body has a terminator");
    // A store must not overtake a copy of its own trip, so a loop with stores waits for all tiles first.
    let waits_late =
        matches!(pipelined.dots, Dots::Chained { .. }) && !for_op.effects(ir).contains(Traits::WRITES_GLOBAL);
    let wait_and_view = |transfer: &Transfer<'_>| {
        let first_reader = if waits_late { first_reader(ir, for_op, transfer) } else { top };
        transfer.wait_until_full(&mut Builder::before(ir, first_reader));
        transfer.views(&mut Builder::before(ir, top))
    };
    // All are built first, since `top` may be one of the loads that go.
    let views: Vec<Vec<Value>> = transfers.iter().map(wait_and_view).collect();
    transfers.iter().zip(views).for_each(|(transfer, views)| read_slots(ir, transfer, views));
}

/// Waits before `for_op` for a tile that was loaded ahead of it, and releases it after the last loop that reads it.
pub fn hold_through_loops(ir: &mut Ir, for_op: For, transfer: &Transfer<'_>) {
    let block = for_op.block(ir).expect("a loop is in a block");
    let buffers = transfer.group.tiles.iter().filter_map(|tile| tile.direct);
    let loops = buffers.flat_map(|buffer| buffer.out(ir).users(ir)).filter_map(|user| user.ancestor_in(ir, block));
    let last = loops.reduce(|a, b| if a.is_before(ir, b) { b } else { a }).unwrap_or(*for_op);
    transfer.wait_until_full(&mut Builder::before(ir, *for_op));
    transfer.release(&mut Builder::after(ir, last));
    let views = transfer.views(&mut Builder::before(ir, *for_op));
    read_slots(ir, transfer, views);
}

/// Moves `dots` up to the loop's first one. Their operands are slots, whose views are then made at the top of the body.
fn start_early(ir: &mut Ir, for_op: For, dots: &[WarpGroupDot]) {
    let Some(mut previous) = for_op.body(ir).ops(ir).find(|op| op.opcode(ir) == Opcode::WarpGroupDot) else { return };
    for dot in dots {
        let views = dot.operands(ir).iter().filter_map(|operand| operand.defining_op::<MemDescTrans>(ir));
        let later =
            views.map(|view| *view).filter(|view| view.block(ir) == dot.block(ir) && previous.is_before(ir, *view));
        for op in later.chain([**dot]).collect::<Vec<_>>() {
            ir.move_op(op, Position::After(previous));
            previous = op;
        }
    }
}

/// Has the users of a group's tiles read these views of its slots.
fn read_slots(ir: &mut Ir, transfer: &Transfer<'_>, views: Vec<Value>) {
    for (tile, view) in transfer.group.tiles.iter().zip(views) {
        rings::read_from_slot(ir, tile.load, tile.direct, view, None);
    }
}

/// The first op of the body that will read one of the group's slots. Threads read a tile where it was loaded.
fn first_reader(ir: &Ir, for_op: For, transfer: &Transfer<'_>) -> Op {
    let reads = |op: Op| {
        transfer.group.tiles.iter().any(|tile| match tile.is_read_by_threads(ir) {
            true => op == tile.load,
            false => reads_buffer(ir, op, |buffer| tile.direct.map(|direct| direct.out(ir)) == Some(buffer)),
        })
    };
    let body = for_op.body(ir);
    body.ops(ir).find(|&op| reads(op)).unwrap_or(body.terminator(ir))
}

/// Whether `op`, or an op inside it, reads or waits on a view of an allocation that `is_wanted` picks.
fn reads_buffer(ir: &Ir, op: Op, is_wanted: impl Fn(Value) -> bool) -> bool {
    let readers = op.descendants(ir).into_iter().chain([op]).filter(|op| !op.has(ir, Traits::VIEW));
    let mut buffers = readers.flat_map(|op| memdesc_operands(ir, op)).filter_map(|operand| allocation_of(ir, operand));
    buffers.any(|buffer| is_wanted(buffer.out(ir)))
}

/// Starts the loop's dots without waiting for them, and releases each slot when its readers have ended.
pub fn release(ir: &mut Ir, pipelined: &PipelinedLoop, transfers: &[Transfer<'_>], takes_turns: bool) {
    let for_op = pipelined.for_op;
    let Dots::Chained { early, late } = &pipelined.dots else {
        return release_together(ir, for_op, pipelined.overlapped(), &transfers[0]);
    };
    if early.is_empty() {
        waits::defer(ir, for_op);
    } else {
        waits::defer_past_each_other(ir, for_op);
    }
    late.iter().for_each(|&dot| waits::end_others_before(ir, for_op, dot));
    transfers.iter().for_each(|transfer| release_after_last_reader(ir, for_op, transfer));
    if let Some(dot) = *late {
        let first_dots = 1 + early.len();
        late::delay(ir, for_op, dot, first_dots);
        if takes_turns {
            start_in_turn(ir, for_op, first_dots + 1);
        }
    }
    prefetch::apply(ir, for_op);
}

/// Has each warpgroup wait for its turn to start the first `count` dots of a trip, so that the arithmetic of one falls
/// under the dots of the other.
fn start_in_turn(ir: &mut Ir, for_op: For, count: usize) {
    let dots: Vec<Op> =
        for_op.body(ir).ops(ir).filter(|op| op.opcode(ir) == Opcode::WarpGroupDot).take(count).collect();
    if let Some((&first, &last)) = dots.first().zip(dots.last()) {
        TakeTurn::build(&mut Builder::before(ir, first));
        PassTurn::build(&mut Builder::after(ir, last));
    }
}

fn release_after_last_reader(ir: &mut Ir, for_op: For, transfer: &Transfer<'_>) {
    let is_its_ring = |buffer: Value| transfer.channel.buffers().any(|ring| ring == buffer);
    let last = for_op.body(ir).ops(ir).filter(|&op| reads_buffer(ir, op, is_its_ring)).last();
    let position = last.map_or(Position::Before(for_op.body(ir).terminator(ir)), Position::After);
    transfer.release(&mut Builder::new(ir, position, for_op.location(ir)));
}

fn release_together(ir: &mut Ir, for_op: For, overlapped: &[WarpGroupDot], transfer: &Transfer<'_>) {
    waits::overlap_trips(ir, for_op, overlapped);
    waits::defer(ir, for_op);
    prefetch::apply(ir, for_op);
    if overlapped.is_empty() {
        return transfer.release(&mut Builder::before(ir, for_op.body(ir).terminator(ir)));
    }
    // The dots that are still running read this trip's slot, so the one before it is released.
    let none = Builder::before(ir, *for_op).int(Type::I32, -1);
    let (previous, last) = for_op.carry(ir, none);
    for_op.set_yielded(ir, previous, transfer.cursor.slot);
    transfer.channel.release(&mut Builder::before(ir, for_op.body(ir).terminator(ir)), previous);
    let after = &mut Builder::after(ir, *for_op);
    waits::end_last_trip(after, for_op, overlapped, &transfer.channel.buffers().collect::<Values>());
    transfer.channel.release(after, last);
}
