//! Memory accesses whose mask is constant.

use warploom_dialect::ops::Load;
use warploom_dialect::{Op, Opcode};

use crate::rewrite::Rewriter;

pub(super) fn simplify(rewriter: &mut Rewriter<'_>, op: Op) {
    let ir = rewriter.ir();
    let group = |name| op.opcode(ir).def().operands.iter().position(|group| group.name == name);
    let (Some(mask), other) = (group("mask"), group("other")) else { return };
    match op.operand_group(ir, mask).first().and_then(|mask| mask.constant_bits(ir)) {
        None => {}
        Some(0) if op.opcode(ir) == Opcode::Store => rewriter.erase(op),
        Some(0) => {
            if let Some(other) = op.view::<Load>(ir).and_then(|load| load.other(ir)) {
                rewriter.replace(op, &[other]);
            }
        }
        Some(_) => other.into_iter().chain([mask]).for_each(|group| rewriter.clear_operand_group(op, group)),
    }
}
