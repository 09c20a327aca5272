//! Which tensors are *anchored*: made in their natural layout, whatever else is wanted of them.
//!
//! Running an op in another layout is nearly free if it then need not run in its natural one. For an anchored tensor it
//! is a second run, and a second copy in registers.

use warploom_dialect::layout::Encoding;
use warploom_dialect::{Op, Use, Values};

use super::{Role, Solver};

impl Solver<'_> {
    /// Anchors the operands that `op` is sure to take as they come, and what those are made of.
    pub(super) fn anchor_operands(&mut self, op: Op) {
        let ir = &*self.ir;
        let role = Role::of(ir, op);
        let mut pending = Values::new();
        for (index, operand) in (0..).zip(Values::from(op.operands(ir))) {
            let Some(natural) = self.natural[operand] else { continue };
            let wanted = match role {
                Role::Movable => return,
                Role::Follower => self.agreed[op],
                Role::Store | Role::Control | Role::Pinned => self.fixed_encoding(Use { op, index }),
            };
            // The sums of a transposed dot come in another name for its layout.
            let is_as_it_comes = |wanted: Encoding| {
                wanted == natural || wanted.as_mma(self.ir).is_some() && self.is_renaming(operand, natural, wanted)
            };
            if wanted.is_some_and(is_as_it_comes) {
                pending.push(operand);
            }
        }
        let ir = &*self.ir;
        while let Some(value) = pending.pop() {
            if std::mem::replace(&mut self.is_anchored[value], true) {
                continue;
            }
            // What it costs in other layouts was worked out as if it could move.
            self.costs.clear();
            let Some(source) = value.op(ir) else { continue };
            if let Some(agreed) = self.agreed[source] {
                pending.extend(source.operands(ir).iter().copied().filter(|&it| self.natural[it] == Some(agreed)));
            }
        }
    }
}
