//! Products with two results, from one op for each half.

use warploom_dialect::{Builder, Ir, Opcode, Value};

use super::tensors::with_constant;

pub fn run(ir: &mut Ir) {
    for op in ir.root().descendants(ir) {
        if let opcode @ (Opcode::MulSIExtended | Opcode::MulUIExtended) = op.opcode(ir) {
            let (lhs, rhs) = (op.operand(ir, 0), op.operand(ir, 1));
            let b = &mut Builder::before(ir, op);
            let (low, mut high) = (b.binary(Opcode::MulI, lhs, rhs), b.binary(Opcode::MulHiUI, lhs, rhs));
            if opcode == Opcode::MulSIExtended {
                high = corrected_for_sign(b, high, lhs, rhs);
                high = corrected_for_sign(b, high, rhs, lhs);
            }
            ir.replace_op(op, &[low, high]);
        }
    }
}

/// Read without a sign, a negative `factor` is 2^width too large, which adds `other` to the high half.
fn corrected_for_sign(b: &mut Builder<'_>, high: Value, factor: Value, other: Value) -> Value {
    let top = factor.ty(b.ir).element_bits(b.ir) - 1;
    let sign = with_constant(b, Opcode::ShrSI, factor, top.into());
    let excess = b.binary(Opcode::AndI, sign, other);
    b.binary(Opcode::SubI, high, excess)
}
