//! The folds that Triton's ops apply to themselves whenever a pass visits them.

use warploom_dialect::ops::Trans;
use warploom_dialect::{Ir, Op, Opcode, Value};

pub enum Folded {
    /// The op was simplified, and stays.
    InPlace,
    Value(Value),
}

pub fn fold(ir: &mut Ir, op: Op) -> Option<Folded> {
    let keeps_type = || op.operand(ir, 0).ty(ir) == op.result(ir).ty(ir);
    match op.opcode(ir) {
        Opcode::FpToFp if keeps_type() => Some(Folded::Value(op.operand(ir, 0))),
        Opcode::Trans => {
            let trans = op.view::<Trans>(ir)?;
            let order = trans.order(ir);
            if order.is_sorted() && keeps_type() {
                return Some(Folded::Value(trans.src(ir)));
            }
            let inner = trans.src(ir).producer::<Trans>(ir)?;
            let inner_order = inner.order(ir);
            ir.set_attr(
                op,
                "order",
                order.iter().map(|&dim| inner_order[dim as usize]).collect::<warploom_dialect::Dims>(),
            );
            ir.set_operand(op, 0, inner.src(ir));
            Some(Folded::InPlace)
        }
        _ => None,
    }
}
