//! Where a loop waits for its `wgmma`s, and how many each wait leaves running.
//!
//! Dots end in the order in which they start. So a wait leaves running those that started after the one that it is for.

use std::iter::successors;

use warploom_dialect::ops::{For, WarpGroupDot, WarpGroupDotWait};
use warploom_dialect::{Block, Builder, Ir, Op, Opcode, Position, Traits, Type, Value, Values};

use crate::analysis::buffers::{allocation_of, memdesc_operands};
use crate::analysis::stages::STAGES;

/// Puts a wait between `accumulators` and their later users. The buffers that the dots read stay allocated until then.
fn wait_for(b: &mut Builder<'_>, accumulators: &[Value], buffers: &[Value], pending: u32) {
    let inputs: Values = accumulators.iter().chain(buffers).copied().collect();
    let types: Vec<Type> = inputs.iter().map(|input| input.ty(b.ir)).collect();
    let wait = WarpGroupDotWait::build(b, &types, &inputs, pending);
    let follows = |ir: &Ir, user: Op| {
        wait.block(ir).and_then(|block| user.ancestor_in(ir, block)).is_some_and(|op| wait.is_before(ir, op))
    };
    for (index, &accumulator) in accumulators.iter().enumerate() {
        b.ir.replace_uses_if(accumulator, wait.outs(b.ir)[index], |ir, slot| follows(ir, slot.op));
    }
}

/// Ends the body with a wait for the previous trip's dots only. An arm that reads an accumulator starts with a wait for all.
pub fn overlap_trips(ir: &mut Ir, for_op: For, dots: &[WarpGroupDot]) {
    if dots.is_empty() {
        return;
    }
    let (body, terminator) = (for_op.body(ir), for_op.body(ir).terminator(ir));
    dots.iter().for_each(|dot| dot.set_async(ir, true));
    let results = dots.iter().map(|dot| dot.out(ir));
    let yielded: Values = results.filter(|out| terminator.operands(ir).contains(out)).collect();

    let arms: Vec<Block> = body.ops(ir).filter(|op| op.opcode(ir) == Opcode::If).flat_map(|op| op.blocks(ir)).collect();
    for arm in arms {
        let is_read_here = |sums: &Value| sums.users(ir).any(|user| user.ancestor_in(ir, arm).is_some());
        let read: Values = yielded.iter().copied().filter(is_read_here).collect();
        if !read.is_empty() {
            wait_for(&mut Builder::new(ir, Position::Start(arm), terminator.location(ir)), &read, &[], 0);
        }
    }
    wait_for(&mut Builder::before(ir, terminator), &yielded, &[], dots.len() as u32);
}

/// After the loop, waits for the last trip's dots.
pub fn end_last_trip(b: &mut Builder<'_>, for_op: For, dots: &[WarpGroupDot], rings: &[Value]) {
    let ir = &*b.ir;
    let is_overlapped = |carried: Value| dots.iter().any(|dot| dot.acc(ir) == carried);
    let carried = for_op.carried(ir).iter().zip(for_op.outs(ir));
    let accumulators: Values = carried.filter(|(carried, _)| is_overlapped(**carried)).map(|(_, &out)| out).collect();
    let operands = dots.iter().flat_map(|dot| [dot.a(ir), dot.b(ir)]);
    let buffers = operands.filter_map(|operand| allocation_of(ir, operand)).map(|buffer| buffer.out(ir));
    let invariant: Values = buffers.filter(|buffer| !rings.contains(buffer)).collect();
    if !accumulators.is_empty() {
        wait_for(b, &accumulators, &invariant, 0);
    }
}

/// Lets each synchronous dot of the body run on until its result is needed, within its iteration.
pub fn defer(ir: &mut Ir, for_op: For) {
    defer_up_to(ir, for_op, can_run_beside);
}

/// Like [`defer`], but a dot also runs on past the wait for an earlier one. The body must have no waits yet.
pub fn defer_past_each_other(ir: &mut Ir, for_op: For) {
    defer_up_to(ir, for_op, |ir, op, result| {
        op.opcode(ir) == Opcode::WarpGroupDotWait || can_run_beside(ir, op, result)
    });
    count_pending_dots(ir, for_op.body(ir));
}

/// Waits for each dot before the first op that it cannot pass. `can_pass` takes such an op, and the dot's result.
fn defer_up_to(ir: &mut Ir, for_op: For, can_pass: fn(&Ir, Op, Value) -> bool) {
    let dots: Vec<WarpGroupDot> = for_op.body(ir).ops(ir).filter_map(|op| op.view(ir)).collect();
    for mut dot in dots {
        if dot.is_async(ir) {
            continue;
        }
        let (mut buffers, mut last_allowed) = (Values::new(), *dot);
        loop {
            dot.set_async(ir, true);
            buffers.extend(memdesc_operands(ir, *dot));
            while let Some(next) = last_allowed.next(ir).filter(|&next| can_pass(ir, next, dot.out(ir))) {
                last_allowed = next;
            }
            // Tensor cores keep the order of dots into one accumulator by themselves.
            let takes_it_on = |next: &WarpGroupDot| dot.out(ir).only_use(ir).is_some() && next.acc(ir) == dot.out(ir);
            match last_allowed.next(ir).and_then(|next| next.view(ir)).filter(takes_it_on) {
                Some(next) => (dot, last_allowed) = (next, *next),
                None => break,
            }
        }
        let result = dot.out(ir);
        wait_for(&mut Builder::after(ir, last_allowed), &[result], &buffers, 0);
    }
}

fn body_waits(ir: &Ir, body: Block) -> Vec<WarpGroupDotWait> {
    body.ops(ir).filter_map(|op| op.view(ir)).collect()
}

/// Moves the waits for other dots that follow `dot` up to it, so that they stay in this trip when it runs late.
pub fn end_others_before(ir: &mut Ir, for_op: For, dot: WarpGroupDot) {
    for wait in body_waits(ir, for_op.body(ir)) {
        if dot.is_before(ir, *wait) && wait.inputs(ir)[0] != dot.out(ir) {
            ir.move_op(*wait, Position::Before(*dot));
        }
    }
    count_pending_dots(ir, for_op.body(ir));
}

/// Whether `op` may start while the dot that gives `result` is running. The scheduler's own copies fill other slots.
fn can_run_beside(ir: &Ir, op: Op, result: Value) -> bool {
    let is_ring = |buffer: Value| allocation_of(ir, buffer).is_some_and(|ring| ring.attr(ir, STAGES).is_some());
    let may_overwrite = match op.opcode(ir) {
        Opcode::AsyncCopy | Opcode::TmaLoad => !memdesc_operands(ir, op).any(is_ring),
        opcode => opcode != Opcode::BarrierExpect && op.has(ir, Traits::WRITES_LOCAL),
    };
    let is_boundary = op.has(ir, Traits::TERMINATOR) || op.opcode(ir) == Opcode::WarpGroupDotWait;
    !may_overwrite && !is_boundary && op.regions(ir).is_empty() && !op.operands(ir).contains(&result)
}

/// Counts anew for each wait of a body in which dots have moved.
pub fn count_pending_dots(ir: &mut Ir, body: Block) {
    for wait in body_waits(ir, body) {
        let dot = wait.inputs(ir)[0].op(ir);
        let since = successors(wait.prev(ir), |op| op.prev(ir)).take_while(|&op| Some(op) != dot);
        let pending = since.filter(|op| op.opcode(ir) == Opcode::WarpGroupDot).count() as u32;
        ir.set_attr(*wait, "pendings", pending);
    }
}
