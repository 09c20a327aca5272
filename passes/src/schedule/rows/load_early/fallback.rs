//! A second version of the end of a block, as it was written, for the launches that fail the range check.

use std::iter::successors;

use warploom_dialect::ops::If;
use warploom_dialect::{Builder, Ir, Op, Opcode, Value, ValueMap};

use crate::driver::dce::erase_if_unused;
use crate::driver::regions::arm;
use crate::schedule::memory_order::OVERLAP_VERSIONS;
use crate::simplify::version_strides::{MAX_COPIED_OPS, may_be_copied};

/// A conditional on the range check. Until [`Self::finish`] it has one arm, and the version for the other comes after it.
#[derive(Clone, Copy)]
pub(super) struct Fallback(If);

/// Whether `first` and the ops after it in its block can be put into both arms of a conditional.
pub(super) fn can_copy_from(ir: &Ir, first: Op) -> bool {
    let yields_nothing = first.block(ir).is_some_and(|block| block.terminator(ir).operands(ir).is_empty());
    let ops: Vec<Op> =
        rest_from(ir, first).into_iter().flat_map(|op| op.descendants(ir).into_iter().chain([op])).collect();
    let is_copyable = |&op: &Op| op.opcode(ir) == Opcode::Barrier || may_be_copied(ir, op);
    yields_nothing && ops.len() <= MAX_COPIED_OPS && ops.iter().all(is_copyable)
}

/// `first` and the ops after it, but for the terminator.
fn rest_from(ir: &Ir, first: Op) -> Vec<Op> {
    successors(Some(first), |op| op.next(ir)).filter(|op| op.next(ir).is_some()).collect()
}

impl Fallback {
    pub(super) fn copy_from(ir: &mut Ir, first: Op, may_overlap: Value) -> Self {
        let (rest, branch) = (rest_from(ir, first), If::build(&mut Builder::before(ir, first), &[], may_overlap));
        ir.set_attr(*branch, OVERLAP_VERSIONS, true);
        let (b, mut map) = (&mut arm(ir, branch, 0), ValueMap::default());
        rest.into_iter().for_each(|op| _ = b.clone_op(op, &mut map));
        Self(branch)
    }

    pub(super) fn op(self) -> Op {
        *self.0
    }

    /// Makes the rest of the block the other arm, or drops the fallback if no load has come to need the check.
    pub(super) fn finish(self, ir: &mut Ir, needs_check: bool) {
        let Self(branch) = self;
        if needs_check && let Some(next) = branch.next(ir) {
            let (rest, position) = (rest_from(ir, next), arm(ir, branch, 1).position);
            rest.into_iter().for_each(|op| ir.move_op(op, position));
        } else {
            let check = branch.condition(ir);
            ir.erase_op(*branch);
            erase_if_unused(ir, check);
        }
    }
}
