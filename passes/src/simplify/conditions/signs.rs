//! Drops the sign from the divisions in a load's address, where its mask rules out a negative dividend.
//!
//! The second part of a concatenation reads `table + (i - 32) % 32` under the mask `i >= 32`. As a signed remainder
//! that is not contiguous, since `i - 32` may be negative. Without a sign it is, and it differs only in masked lanes.

use warploom_dialect::ops::{AddI, Load};
use warploom_dialect::{Builder, Ir, NewOp, Op, Opcode, Value};

use crate::analysis::axis::has_hints;
use crate::analysis::conditions::Fact;

/// How many ops may stand between a division and the load.
const MAX_DISTANCE: u32 = 6;

pub(super) fn drop_from_address(ir: &mut Ir, load: Load) {
    let Some(mask) = load.mask(ir) else { return };
    let fact = Fact { condition: mask, holds: true };
    if let Some(pointers) = without_signs(ir, load.ptr(ir), fact, MAX_DISTANCE) {
        ir.set_operand(*load, 0, pointers);
    }
}

/// A new value that is equal to `value` where `fact` is true, if some division in it can be unsigned there.
fn without_signs(ir: &mut Ir, value: Value, fact: Fact, distance: u32) -> Option<Value> {
    use Opcode::*;
    let is_arithmetic = |op: Op| matches!(op.opcode(ir), AddPtr | AddI | MulI | DivSI | RemSI);
    let op = value.op(ir).filter(|&op| distance > 0 && is_arithmetic(op) && !has_hints(ir, op))?;
    let opcode = match op.opcode(ir) {
        DivSI if divides_a_distance(ir, op, fact) => DivUI,
        RemSI if divides_a_distance(ir, op, fact) => RemUI,
        opcode => opcode,
    };
    let operands = [0, 1].map(|index| {
        let operand = op.operand(ir, index);
        without_signs(ir, operand, fact, distance - 1).unwrap_or(operand)
    });
    (opcode != op.opcode(ir) || operands != op.operands(ir)).then(|| {
        let new = NewOp { opcode, operands: operands[..].into(), ..NewOp::like(ir, op) };
        Builder::before(ir, op).insert(new).result(ir)
    })
}

/// Whether `division` has a positive divisor, and the dividend `index - start` where `fact` says that `index >= start`.
fn divides_a_distance(ir: &Ir, division: Op, fact: Fact) -> bool {
    let Some(sum) = division.operand(ir, 0).defining_op::<AddI>(ir) else { return false };
    let (Some(addend @ ..0), Some(1..)) = (sum.rhs(ir).constant_int(ir), division.operand(ir, 1).constant_int(ir))
    else {
        return false;
    };
    fact.bounds(ir, sum.lhs(ir)).is_some_and(|index| index.min + i128::from(addend) >= 0)
}
