//! Memory accesses whose mask is constant, and blocks that are reshaped on their way.

use warploom_dialect::ops::{DescriptorLoad, DescriptorStore, Load, Reshape};
use warploom_dialect::{NewOp, Op, Opcode};

use crate::driver::rewrite::Rewriter;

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

/// A descriptor can move its block without the leading dimensions of 1, and then straight to or from a dot's buffer.
pub(super) fn drop_leading_ones(rewriter: &mut Rewriter<'_>, op: Op) {
    let ir = rewriter.ir();
    let differs_by_ones = |reshape: &Reshape, long: &[u32], short: &[u32]| {
        long.ends_with(short) && !reshape.allow_reorder(ir).0 && reshape.out(ir).encoding(ir).is_none()
    };
    if let Some(load) = op.view::<DescriptorLoad>(ir) {
        let reshape = load.out(ir).only_use(ir).and_then(|slot| slot.op.view::<Reshape>(ir));
        if let Some(reshape) = reshape.filter(|op| differs_by_ones(op, op.src(ir).shape(ir), op.out(ir).shape(ir))) {
            let new = NewOp { result_types: [reshape.out(ir).ty(ir)][..].into(), ..NewOp::like(ir, op) };
            let loaded = rewriter.before(op).insert(new).result(rewriter.ir());
            rewriter.replace(*reshape, &[loaded]);
        }
    } else if let Some(reshape) =
        op.view::<DescriptorStore>(ir).and_then(|store| store.src(ir).defining_op::<Reshape>(ir))
        && differs_by_ones(&reshape, reshape.out(ir).shape(ir), reshape.src(ir).shape(ir))
        // A matrix stays one. TMA may have been chosen for it because threads can stand in where its rows are ragged.
        && reshape.src(ir).shape(ir).len() >= 2
    {
        rewriter.set_operand(op, 1, reshape.src(ir));
    }
}
