//! A second version of the end of a block, as it was written, for the launches that fail the range check.

use std::iter::successors;

use warploom_dialect::ops::If;
use warploom_dialect::{Builder, Ir, Op, Opcode, Position, Value, ValueMap};

use crate::driver::dce::erase_if_unused;
use crate::driver::regions::arm;
use crate::schedule::memory_order::OVERLAP_VERSIONS;
use crate::simplify::version_strides::{MAX_COPIED_OPS, may_be_copied};

/// A conditional on the range check. Its first arm is the code as it was written, and its second the one to improve.
#[derive(Clone, Copy)]
pub(super) struct Fallback(If);

/// Whether `first` and the ops after it in its block can be put into both arms of a conditional.
pub(super) fn can_copy_from(ir: &Ir, first: Op) -> bool {
    let yields_nothing = first.block(ir).is_some_and(|block| block.terminator(ir).operands(ir).is_empty());
    // Nothing is copied twice, or nested conditionals would grow with the square of their depth.
    if !yields_nothing || first.ancestors(ir).any(|outer| outer.attr(ir, OVERLAP_VERSIONS).is_some()) {
        return false;
    }
    let ops: Vec<Op> =
        rest_from(ir, first).into_iter().flat_map(|op| op.descendants(ir).into_iter().chain([op])).collect();
    let is_copyable = |&op: &Op| op.opcode(ir) == Opcode::Barrier || may_be_copied(ir, op);
    ops.len() <= MAX_COPIED_OPS && ops.iter().all(is_copyable)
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
        rest.iter().for_each(|&op| _ = b.clone_op(op, &mut map));
        let position = arm(ir, branch, 1).position;
        rest.into_iter().for_each(|op| ir.move_op(op, position));
        Self(branch)
    }

    pub(super) fn op(self) -> Op {
        *self.0
    }

    /// Puts the ops of the second arm after the conditional while `improve` runs, so that it can move loads out of them. No
    /// other pass may see that state, in which both versions would run. If `improve` says that no load has come to need the
    /// check, the conditional goes.
    pub(super) fn open_for(self, ir: &mut Ir, improve: impl FnOnce(&mut Ir) -> bool) {
        let Self(branch) = self;
        let arm_end = branch.else_region(ir).entry(ir).terminator(ir);
        let following = branch.next(ir).expect("a block ends in a terminator");
        let second_arm: Vec<Op> = branch.else_region(ir).entry(ir).ops(ir).filter(|&op| op != arm_end).collect();
        second_arm.into_iter().for_each(|op| ir.move_op(op, Position::Before(following)));

        if improve(ir) {
            let rest = branch.next(ir).map_or_else(Vec::new, |next| rest_from(ir, next));
            rest.into_iter().for_each(|op| ir.move_op(op, Position::Before(arm_end)));
        } else {
            let check = branch.condition(ir);
            ir.erase_op(*branch);
            erase_if_unused(ir, check);
        }
    }
}
