//! Divisions that round up or down, from the one that truncates.

use warploom_dialect::ops::IntPredicate;
use warploom_dialect::{Builder, Ir, Opcode, Value};

use super::tensors::with_constant;
use crate::analysis::axis::copy_hints;

pub fn run(ir: &mut Ir) {
    for op in ir.root().descendants(ir) {
        if let opcode @ (Opcode::CeilDivUI | Opcode::CeilDivSI | Opcode::FloorDivSI) = op.opcode(ir) {
            let (lhs, rhs) = (op.operand(ir, 0), op.operand(ir, 1));
            let quotient = rounded_quotient(&mut Builder::before(ir, op), opcode, lhs, rhs);
            copy_hints(ir, op, quotient);
            ir.replace_op(op, &[quotient]);
        }
    }
}

/// The truncated quotient, one further from zero where it was cut in the wrong direction.
fn rounded_quotient(b: &mut Builder<'_>, opcode: Opcode, lhs: Value, rhs: Value) -> Value {
    let is_signed = opcode != Opcode::CeilDivUI;
    let quotient = b.binary(if is_signed { Opcode::DivSI } else { Opcode::DivUI }, lhs, rhs);
    let product = b.binary(Opcode::MulI, quotient, rhs);
    let mut adjusts = b.compare(IntPredicate::Ne, product, lhs);
    let rounds_down = opcode == Opcode::FloorDivSI;
    if is_signed {
        let signs = b.binary(Opcode::XorI, lhs, rhs);
        let zero = b.int(signs.ty(b.ir), 0);
        let wrong_way = b.compare(if rounds_down { IntPredicate::Slt } else { IntPredicate::Sge }, signs, zero);
        adjusts = b.binary(Opcode::AndI, adjusts, wrong_way);
    }
    let adjusted = with_constant(b, Opcode::AddI, quotient, if rounds_down { -1 } else { 1 });
    b.select(adjusts, adjusted, quotient)
}
