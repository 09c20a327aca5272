//! Runs a loop's last dot one trip late, so that tensor cores work on it while the threads do the next trip's arithmetic.
//!
//! ```text
//! for i:                          s = q * k(0); wait for s; p = softmax(s)
//!     s = q * k(i)                for i from 1:
//!     wait for s                      s = q * k(i)
//!     p = softmax(s)                  o += p * v(i - 1)
//!     o += p * v(i)                   wait for s; m = max(s)
//!     wait for o                      wait for o; p = exp(s - m)
//!                                 o += p * v(last); wait for o
//! ```

use std::iter::successors;

use rustc_hash::FxHashSet;
use warploom_dialect::ops::{For, If, IntPredicate, WarpGroupDot, Yield};
use warploom_dialect::{Block, Builder, Ir, Op, Opcode, Position, Traits, Type, Value, ValueMap, Values};

use super::waits;
use crate::schedule::loops::plan::dots::accumulator_chain;

/// What moves to the next trip: the dot, and the wait and the releases that follow it.
struct Tail {
    /// The dot, with the views of shared memory that it reads.
    start: Vec<Op>,
    /// The rest, with the views and constants that it needs.
    end: Vec<Op>,
    /// The values of its own trip that it uses.
    inputs: Values,
    /// The dot's result once it has been waited for, and where the loop yields that.
    result: Value,
    index: usize,
}

/// `dot` is the late one of a loop whose dots have their waits, and whose slots their releases. It will start after
/// the `first_dots` of the next trip, which start together.
pub fn delay(ir: &mut Ir, for_op: For, dot: WarpGroupDot, first_dots: usize) {
    let tail = Tail::of(ir, for_op, dot);
    let (body, accumulator) = (for_op.body(ir), for_op.carried(ir)[tail.index]);
    let chain = accumulator_chain(ir, accumulator, dot).expect("the dot is a candidate");
    let originals: Vec<Op> = successors(Some(*dot), |op| op.next(ir)).filter(|&op| is_in_tail(ir, op)).collect();
    let guarded = guard(ir, for_op);

    let first_trip = peel_first_trip(ir, for_op, &originals, tail.index);
    let (mut in_loop, mut after_loop) = (ValueMap::default(), ValueMap::default());
    for &input in &tail.inputs {
        let (carried, out) = for_op.carry(ir, first_trip.get(input));
        for_op.set_yielded(ir, carried, input);
        in_loop.insert(input, carried);
        after_loop.insert(input, out);
    }
    let b = &mut Builder::after(ir, *for_op);
    tail.start.iter().chain(&tail.end).for_each(|&op| _ = b.clone_op(op, &mut after_loop));
    ir.set_operand(guarded.terminator(ir), tail.index, after_loop.get(tail.result));

    let first_dot = body
        .ops(ir)
        .filter(|op| op.opcode(ir) == Opcode::WarpGroupDot)
        .nth(first_dots - 1)
        .expect("the dot has one before it");
    let b = &mut Builder::after(ir, first_dot);
    tail.start.iter().for_each(|&op| _ = b.clone_op(op, &mut in_loop));
    // The wait comes as soon as the accumulator can be updated. That frees the slot early, and lets the update fill the
    // gaps in the rest of the arithmetic. With no reduction to mark that place, it comes after all the arithmetic.
    let (arithmetic, next) = match reduction_for_update(ir, for_op, &chain, first_dot) {
        Some(reduce) => (reduce.results(ir)[0], reduce.next(ir).expect("a body has a terminator")),
        None => (unconverted(ir, dot.a(ir)), *dot),
    };
    move_arrival(ir, dot, next);
    let b = &mut Builder::before(ir, next);
    let ends: Vec<Op> = tail.end.iter().map(|&op| b.clone_op(op, &mut in_loop)).collect();
    let wait = ends.into_iter().find(|op| op.opcode(ir) == Opcode::WarpGroupDotWait).expect("the dot has its wait");
    if !chain.contains(&arithmetic.op(ir).unwrap_or(*dot)) {
        ir.push_operand(wait, arithmetic);
        ir.append_result(wait, arithmetic.ty(ir));
    }
    chain.into_iter().for_each(|op| ir.move_op(op, Position::Before(*dot)));
    ir.replace_uses(accumulator, in_loop.get(tail.result));
    for_op.set_yielded(ir, accumulator, accumulator);
    originals.into_iter().rev().for_each(|op| ir.erase_op(op));
    waits::count_pending_dots(ir, body);
}

/// The last reduction after `first_dot` that the updates of the accumulator need, such as the maximum in a softmax.
fn reduction_for_update(ir: &Ir, for_op: For, updates: &[Op], first_dot: Op) -> Option<Op> {
    let mut needed: FxHashSet<Op> = updates.iter().copied().collect();
    for op in successors(updates.last().copied(), |op| op.prev(ir)).take_while(|&op| first_dot.is_before(ir, op)) {
        if !needed.contains(&op) {
            continue;
        }
        if op.opcode(ir) == Opcode::Reduce {
            return Some(op).filter(|&reduce| has_no_dot_after(ir, for_op, reduce));
        }
        needed.extend(op.operands(ir).iter().filter_map(|operand| operand.op(ir)));
    }
    None
}

/// Whether the loop's last dot is the only one after `op`.
fn has_no_dot_after(ir: &Ir, for_op: For, op: Op) -> bool {
    let dots = for_op.body(ir).ops(ir).filter(|dot| dot.opcode(ir) == Opcode::WarpGroupDot);
    dots.filter(|&dot| op.is_before(ir, dot)).count() == 1
}

/// Moves the wait for the tile of `dot` up to `next`. The assembler would lift a wait for a dot above all the arithmetic
/// before it, but does not lift it past a wait on an mbarrier.
fn move_arrival(ir: &mut Ir, dot: WarpGroupDot, next: Op) {
    let is_arrival =
        |op: &Op| matches!(op.opcode(ir), Opcode::WaitBarrier | Opcode::FenceAsyncShared | Opcode::MemDescIndex);
    let before_the_dot = successors(dot.prev(ir), |op| op.prev(ir)).take_while(is_arrival);
    let arrival: Vec<Op> = before_the_dot.filter(|&op| next.is_before(ir, op)).collect();
    let comes_too_late = |source: Op| source.block(ir) == next.block(ir) && !source.is_before(ir, next);
    let mut sources = arrival.iter().flat_map(|op| op.operands(ir)).filter_map(|operand| operand.op(ir));
    if sources.all(|source| arrival.contains(&source) || !comes_too_late(source)) {
        arrival.into_iter().rev().for_each(|op| ir.move_op(op, Position::Before(next)));
    }
}

/// Of the ops from the dot on, those that move with it.
fn is_in_tail(ir: &Ir, op: Op) -> bool {
    op.opcode(ir) == Opcode::WarpGroupDot || !op.own_effects(ir).is_empty()
}

impl Tail {
    fn of(ir: &Ir, for_op: For, dot: WarpGroupDot) -> Self {
        let body = for_op.body(ir);
        let effects: Vec<Op> = successors(dot.next(ir), |op| op.next(ir)).filter(|&op| is_in_tail(ir, op)).collect();
        let (mut members, mut inputs) = (FxHashSet::default(), Values::new());
        let [start, end] = [&[*dot][..], &effects].map(|roots| {
            let (mut pending, mut added) = (roots.to_vec(), FxHashSet::default());
            while let Some(op) = pending.pop() {
                if !members.insert(op) {
                    continue;
                }
                added.insert(op);
                for &operand in op.operands(ir).iter().filter(|operand| operand.block(ir) == Some(body)) {
                    // A loop cannot carry a view, and need not carry what takes no register.
                    let is_remade = operand.ty(ir).as_memdesc(ir).is_some()
                        || operand.ty(ir) == Type::I1
                        || operand.constant_bits(ir).is_some();
                    match operand
                        .op(ir)
                        .filter(|&source| is_remade && source.own_effects(ir).is_empty() || source == *dot)
                    {
                        Some(source) => pending.push(source),
                        None if !inputs.contains(&operand) => inputs.push(operand),
                        None => {}
                    }
                }
            }
            body.ops(ir).filter(|op| added.contains(op)).collect()
        });
        let wait = dot.out(ir).only_use(ir).expect("only its wait uses the dot");
        let result = wait.op.results(ir)[wait.index as usize];
        let index = result.only_use(ir).expect("only the loop uses the result").index as usize;
        Self { start, end, inputs, result, index }
    }
}

/// Puts the loop under the condition that it has a trip, and returns the block that it is then in.
fn guard(ir: &mut Ir, for_op: For) -> Block {
    let (outs, inits) = (Values::from(for_op.outs(ir)), Values::from(for_op.inits(ir)));
    let types: Vec<Type> = outs.iter().map(|out| out.ty(ir)).collect();
    let b = &mut Builder::before(ir, *for_op);
    let has_trips = b.compare(IntPredicate::Slt, for_op.lower(b.ir), for_op.upper(b.ir));
    let branch = If::build(b, &types, has_trips);
    (0..outs.len()).for_each(|index| ir.replace_uses(outs[index], branch.outs(ir)[index]));
    let [end, _] = [(0, outs), (1, inits)].map(|(arm, values)| {
        let block = ir.append_block(branch.regions(ir)[arm]);
        Yield::build(&mut Builder::at_end(ir, block, for_op.location(ir)), &values)
    });
    ir.move_op(*for_op, Position::Before(*end));
    branch.then_region(ir).entry(ir)
}

/// Runs the first trip before the loop, less the ops of the `tail`, which give the carried value at `index`. Returns what
/// stands for the body's values in that trip.
fn peel_first_trip(ir: &mut Ir, for_op: For, tail: &[Op], index: usize) -> ValueMap {
    let (body, mut map) = (for_op.body(ir), ValueMap::default());
    let (lower, upper, step) = (for_op.lower(ir), for_op.upper(ir), for_op.step(ir));
    map.insert(for_op.induction_variable(ir), lower);
    for_op.carried(ir).iter().zip(for_op.inits(ir)).for_each(|(&carried, &init)| map.insert(carried, init));
    let head: Vec<Op> = body.ops(ir).filter(|op| !tail.contains(op) && !op.has(ir, Traits::TERMINATOR)).collect();
    let b = &mut Builder::before(ir, *for_op);
    head.into_iter().for_each(|op| _ = b.clone_op(op, &mut map));

    // The second trip's number may wrap if there is none. The loop then gets equal bounds.
    let (second, length) = (b.binary(Opcode::AddI, lower, step), b.binary(Opcode::SubI, upper, lower));
    let has_second = b.compare(IntPredicate::Ugt, length, step);
    let limit = b.select(has_second, upper, second);
    ir.set_operand(*for_op, 0, second);
    ir.set_operand(*for_op, 1, limit);
    for other in (0..for_op.inits(ir).len()).filter(|&other| other != index) {
        ir.set_operand(*for_op, For::FIRST_INIT + other, map.get(for_op.yielded(ir)[other]));
    }
    map
}

/// A dot's operand as it was computed, before it was narrowed and given its layout. That last step must follow the wait,
/// since it writes the registers that the running dot reads. As an input of the wait, all the rest goes before it.
fn unconverted(ir: &Ir, operand: Value) -> Value {
    let source = |value: &Value| {
        let op = value.op(ir).filter(|op| op.block(ir) == operand.block(ir))?;
        matches!(op.opcode(ir), Opcode::ConvertLayout | Opcode::TruncF | Opcode::FpToFp).then(|| op.operand(ir, 0))
    };
    successors(Some(operand), source).last().unwrap_or(operand)
}
