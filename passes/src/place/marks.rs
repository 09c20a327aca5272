//! Marks the synchronisation that placement adds, so that a module can be edited and placed again.
//!
//! Placing on top of an earlier placement would keep range checks that an edit has made stale, and would add second
//! copies of the others. So each placement starts by removing what the last one added.

use cranelift_entity::EntityRef;
use warploom_dialect::{Ir, Op, Traits, Values};

use crate::driver::dce::erase_if_unused;

/// On a barrier, a fence, a wait or a conditional around those: placement added it.
const PLACED: &str = "warploom.placed";

/// Runs `place`, and marks the synchronisation that it adds.
pub fn marking<T>(ir: &mut Ir, place: impl FnOnce(&mut Ir) -> T) -> T {
    let first_new = ir.op_capacity();
    let outcome = place(ir);
    let is_new = |op: Op| op.index() >= first_new;
    for op in (first_new..ir.op_capacity()).map(Op::new) {
        // New ops with results are the arithmetic of range checks, which goes when its conditional does.
        if !op.is_erased(ir) && op.results(ir).is_empty() && !op.parent(ir).is_some_and(is_new) {
            ir.set_attr(op, PLACED, true);
        }
    }
    outcome
}

/// Removes what has been marked.
pub fn clear(ir: &mut Ir) {
    for op in ir.root().descendants(ir) {
        if !op.is_erased(ir) && op.attr(ir, PLACED).is_some() && is_removable(ir, op) {
            let operands = Values::from(op.operands(ir));
            ir.erase_op(op);
            operands.into_iter().for_each(|operand| erase_if_unused(ir, operand));
        }
    }
}

/// Placement marks no other ops, but text may.
fn is_removable(ir: &Ir, op: Op) -> bool {
    op.results(ir).is_empty() && !op.has(ir, Traits::TERMINATOR)
}
