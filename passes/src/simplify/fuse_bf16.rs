//! Fuses bf16 products with the sums that they go into, so that the two round once, as they do under Triton.
//!
//! In other types, and from sm_90 on, `ptxas` does that. Earlier targets have no bf16 `mul` or `add` for it to fuse: each
//! becomes an `fma`, which it leaves alone.

use warploom_dialect::ops::MulF;
use warploom_dialect::{Builder, Ir, Op, Opcode, Type, Value};

pub fn run(ir: &mut Ir) {
    if ir.root().get(ir, Ir::NO_FP_FUSION) == Some(true) {
        return;
    }
    for product in ir.root().find_all::<MulF>(ir) {
        let out = product.out(ir);
        // If any user needs the rounded product, all get it, so that they agree on its value.
        if out.element(ir) == Type::BF16 && out.users(ir).all(|user| can_absorb(ir, user, out)) {
            out.users(ir).collect::<Vec<_>>().into_iter().for_each(|sum| fuse(ir, product, sum));
            ir.erase_op(*product);
        }
    }
}

/// A product from another block may be from outside a loop, which would then keep both factors in registers.
fn can_absorb(ir: &Ir, user: Op, product: Value) -> bool {
    matches!(user.opcode(ir), Opcode::AddF | Opcode::SubF)
        && user.operand(ir, 0) != user.operand(ir, 1)
        && user.block(ir) == product.block(ir)
}

fn fuse(ir: &mut Ir, product: MulF, sum: Op) {
    let is_first = sum.operand(ir, 0) == product.out(ir);
    let mut addend = if is_first { sum.operand(ir, 1) } else { sum.operand(ir, 0) };
    let (mut lhs, rhs, ty) = (product.lhs(ir), product.rhs(ir), addend.ty(ir));
    let b = &mut Builder::before(ir, sum);
    if sum.opcode(b.ir) == Opcode::SubF {
        let negated = if is_first { &mut addend } else { &mut lhs };
        *negated = b.simple(Opcode::NegF, ty, &[*negated]);
    }
    let fused = b.simple(Opcode::Fma, ty, &[lhs, rhs, addend]);
    ir.replace_op(sum, &[fused]);
}
