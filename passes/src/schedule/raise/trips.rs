//! Counting a loop's iterations, and the values that grow with them.

use warploom_dialect::ops::For;
use warploom_dialect::{Builder, Ir, Opcode, Type, Value, ValueDef};

/// The loop in which `value` grows by the same step in each iteration, with its first value and that step.
pub fn progression(ir: &Ir, value: Value) -> Option<(For, Value, Value)> {
    let ValueDef::Argument(block, _) = value.def(ir) else { return None };
    let for_op = block.parent(ir)?.view::<For>(ir)?;
    let Some(index) = for_op.carried_index(ir, value) else { return Some((for_op, for_op.lower(ir), for_op.step(ir))) };
    let sum = for_op.yielded(ir)[index].op(ir).filter(|op| matches!(op.opcode(ir), Opcode::AddI | Opcode::AddPtr))?;
    let step = sum.operand(ir, 1 - sum.operands(ir).iter().position(|&operand| operand == value)?);
    (!for_op.defines_inside(ir, step)).then(|| (for_op, for_op.inits(ir)[index], step))
}

/// The loops that have been given a count of their iterations.
#[derive(Default)]
pub struct TripCounters(Vec<(For, Value)>);

impl TripCounters {
    pub fn of(&mut self, ir: &mut Ir, for_op: For) -> Value {
        if let Some(&(_, count)) = self.0.iter().find(|known| known.0 == for_op) {
            return count;
        }
        let [zero, one] = [0, 1].map(|number| Builder::before(ir, *for_op).int(Type::I32, number));
        let (count, terminator) = (for_op.carry(ir, zero).0, for_op.body(ir).terminator(ir));
        let next = Builder::before(ir, terminator).binary(Opcode::AddI, count, one);
        for_op.set_yielded(ir, count, next);
        self.0.push((for_op, count));
        count
    }
}

/// The number of the last iteration, as an `i64`, if the loop runs at all.
pub fn last_trip(b: &mut Builder<'_>, for_op: For) -> Value {
    let (lower, upper, step) = (for_op.lower(b.ir), for_op.upper(b.ir), for_op.step(b.ir));
    let (length, one) = (b.binary(Opcode::SubI, upper, lower), b.int(lower.ty(b.ir), 1));
    let reach = b.binary(Opcode::SubI, length, one);
    let last = b.binary(Opcode::DivUI, reach, step);
    if last.ty(b.ir) == Type::I64 { last } else { b.cast(Opcode::ExtUI, last, Type::I64) }
}
