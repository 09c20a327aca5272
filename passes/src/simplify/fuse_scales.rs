//! Multiplies the two scales of a dot's result by each other first, so that each element needs one multiplication.
//!
//! ```text
//! %rows = mulf %dot, broadcast(%a)
//! %both = mulf %rows, splat(%b)          %both = wl.scale_twice %dot, broadcast(%a), splat(%b)
//! ```
//!
//! That multiplication then fuses with the addition to the sums, which halves the arithmetic of a block-scaled matmul.

use warploom_dialect::ops::{Broadcast, MulF, ScaleTwice};
use warploom_dialect::{Builder, Ir, Op, Opcode, Type, Value};

use super::skip_masks::is_worth_a_branch;
use crate::analysis::origin::{Origin, is_multiplied_again};
use crate::analysis::values::is_splat;

pub fn run(ir: &mut Ir) {
    if ir.root().get(ir, Ir::NO_FP_FUSION) == Some(true) {
        return;
    }
    for outer in ir.root().find_all::<MulF>(ir) {
        let Some((inner, [elements, first, second])) = scaled_twice(ir, *outer) else { continue };
        let ty = elements.ty(ir);
        let fused = ScaleTwice::build(&mut Builder::before(ir, *outer), ty, elements, first, second).result(ir);
        ir.replace_op(*outer, &[fused]);
        ir.erase_op(inner);
    }
}

/// The multiplication that comes before `outer`, with the elements and their two scales.
fn scaled_twice(ir: &Ir, outer: Op) -> Option<(Op, [Value; 3])> {
    let (scaled, second) = factors(ir, outer)?;
    let inner = scaled.op(ir).filter(|inner| inner.block(ir) == outer.block(ir) && scaled.only_use(ir).is_some())?;
    let (elements, first) = factors(ir, inner)?;
    // Scales of rows and of columns have as many products as there are elements.
    let has_few_products = is_splat(ir, first) || is_splat(ir, second);
    // Between chained dots registers are scarce, and the branch would keep the assembler from interleaving.
    let is_a_last_product =
        || Origin::of(ir, outer, elements) == Origin::Product && !is_multiplied_again(ir, outer.result(ir));
    let pays = || is_worth_a_branch(ir, outer) && is_a_last_product();
    (has_few_products && elements.element(ir) == Type::F32 && pays()).then_some((inner, [elements, first, second]))
}

/// What a multiplication scales, and the scales, of which many elements share each.
fn factors(ir: &Ir, op: Op) -> Option<(Value, Value)> {
    let is_shared = |value: Value| is_splat(ir, value) || value.defining_op::<Broadcast>(ir).is_some();
    match (op.opcode(ir), op.operands(ir)) {
        (Opcode::MulF, &[elements, scales] | &[scales, elements]) if is_shared(scales) && !is_shared(elements) => {
            Some((elements, scales))
        }
        _ => None,
    }
}
