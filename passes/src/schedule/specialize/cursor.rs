//! A place in a ring that keeps its value through all the control flow around a loop.

use warploom_dialect::ops::{For, While};
use warploom_dialect::{Block, Builder, Ir, Op, Opcode, Type, Value};

use crate::driver::regions::empty_body;
use crate::schedule::rings;

#[derive(Clone, Copy, Debug)]
pub struct Cursor {
    pub slot: Value,
    /// How many times it has gone round, modulo 2.
    pub phase: Value,
}

impl Cursor {
    /// Makes a cursor that starts at zero at the top of `scope`, and moves on in each iteration of `for_op`. Returns it
    /// as an iteration finds it, and as it is at the end of `scope`.
    pub fn carry(ir: &mut Ir, scope: Block, for_op: For, slots: u32) -> (Self, Self) {
        let outermost = for_op.ancestor_in(ir, scope).expect("the loop is in its scope");
        let mut path: Vec<Op> = for_op.ancestors(ir).take_while(|&op| op != outermost).chain([outermost]).collect();
        path.reverse();
        let zero = Builder::before(ir, outermost).int(Type::I32, 0);
        let [slot, phase] = [(); 2].map(|()| carry_along(ir, &path, zero));
        let current = Self { slot: slot.0, phase: phase.0 };
        current.advance_in(ir, for_op, slots);
        (current, Self { slot: slot.1, phase: phase.1 })
    }

    /// Has `for_op`, which carries the cursor, yield the next one.
    pub fn advance_in(self, ir: &mut Ir, for_op: For, slots: u32) {
        let b = &mut Builder::before(ir, for_op.body(ir).terminator(ir));
        let (slot, wraps) = rings::next_index(b, self.slot, slots);
        let flip = b.cast(Opcode::ExtUI, wraps, Type::I32);
        let phase = b.binary(Opcode::XorI, self.phase, flip);
        for_op.set_yielded(ir, self.slot, slot);
        for_op.set_yielded(ir, self.phase, phase);
    }
}

/// Passes `value` through each op of `path`, which lead inwards to a loop. Returns that loop's argument for it, and the
/// first op's result.
fn carry_along(ir: &mut Ir, path: &[Op], value: Value) -> (Value, Value) {
    let (&op, inner) = path.split_first().expect("a path ends in a loop");
    let mut innermost = None;
    let mut pass_through = |ir: &mut Ir, block: Block, value: Value| match inner.first() {
        Some(next) if next.block(ir) == Some(block) => innermost.insert(carry_along(ir, inner, value)).1,
        _ => value,
    };
    let (ty, location) = (value.ty(ir), op.location(ir));
    if let Some(for_op) = op.view::<For>(ir) {
        let (arg, result) = for_op.carry(ir, value);
        let next = pass_through(ir, for_op.body(ir), arg);
        for_op.set_yielded(ir, arg, next);
        return (innermost.map_or(arg, |found| found.0), result);
    }
    let is_loop = op.view::<While>(ir).is_some();
    if is_loop {
        ir.push_operand(op, value);
    } else if op.blocks(ir).count() == 1 {
        empty_body(ir, op, 1);
    }
    for block in op.blocks(ir).collect::<Vec<_>>() {
        let entering = if is_loop { ir.append_arg(block, ty, location) } else { value };
        let leaving = pass_through(ir, block, entering);
        ir.push_operand(block.terminator(ir), leaving);
    }
    (innermost.expect("the path goes on in one of the blocks").0, ir.append_result(op, ty))
}
