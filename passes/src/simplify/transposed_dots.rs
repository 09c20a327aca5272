//! Building the transpose of a tensor, and of a scaled dot.

use warploom_dialect::ops::{DotScaled, Trans};
use warploom_dialect::{Builder, Dims, Ir, Opcode, Value};

use crate::analysis::scaled_operands::ScaledOperand;

/// Computes `a * b + c` as `(b' * a' + c')'`, before `dot`.
pub fn transposed_scaled_dot(ir: &mut Ir, dot: DotScaled) -> Value {
    let [a, b] = ScaledOperand::both(ir, dot);
    let (acc, ty, fast_math) = (dot.acc(ir), dot.out(ir).ty(ir), dot.fast_math(ir));
    let builder = &mut Builder::before(ir, *dot);
    let [a_data, b_data, acc] = [a.data, b.data, acc].map(|value| transpose_matrices(builder, value));
    let acc_type = acc.ty(builder.ir);
    let new = DotScaled::build(builder, acc_type, b_data, a_data, acc, b.scale, a.scale, b.format, a.format, fast_math);
    let k_pack = |operand: ScaledOperand| (operand.is_fp4() && !operand.packed_along_k).then_some(false);
    new.set_a_k_pack(builder.ir, k_pack(b));
    new.set_b_k_pack(builder.ir, k_pack(a));
    let result = transpose_matrices(builder, new.out(builder.ir));
    if result.ty(builder.ir) == ty { result } else { builder.simple(Opcode::ConvertLayout, ty, &[result]) }
}

/// Swaps the last two dimensions.
pub fn transpose_matrices(builder: &mut Builder<'_>, value: Value) -> Value {
    let rank = value.shape(builder.ir).len();
    let mut order: Dims = (0..rank as u32).collect();
    order.swap(rank - 2, rank - 1);
    transpose(builder, value, order)
}

pub fn transpose(builder: &mut Builder<'_>, value: Value, order: Dims) -> Value {
    let ir = &mut *builder.ir;
    let (shape, location) = (Dims::from(value.shape(ir)), value.location(ir));
    let encoding = value.encoding(ir).map(|encoding| encoding.transposed(ir, &shape, &order));
    let ty = ir.tensor_type(order.iter().map(|&dim| shape[dim as usize]).collect(), value.element(ir), encoding);
    let trans = Trans::build(builder, ty, value, order);
    builder.ir.set_location(*trans, location);
    trans.out(builder.ir)
}
