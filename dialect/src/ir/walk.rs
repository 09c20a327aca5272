//! Questions about nesting.

use super::{Block, Ir, Op, Value};
use crate::ops::{OpView, Traits};

impl Op {
    /// The blocks of all of the op's regions.
    pub fn blocks(self, ir: &Ir) -> impl Iterator<Item = Block> {
        self.regions(ir).iter().flat_map(|region| region.blocks(ir)).copied()
    }

    /// Visits every op nested in this one, in the order of the text.
    pub fn walk(self, ir: &Ir, visit: &mut impl FnMut(Op)) {
        for op in self.blocks(ir).flat_map(|block| block.ops(ir)) {
            visit(op);
            op.walk(ir, visit);
        }
    }

    /// Every op nested in this one, in the order of the text.
    pub fn descendants(self, ir: &Ir) -> Vec<Op> {
        let mut found = Vec::new();
        self.walk(ir, &mut |op| found.push(op));
        found
    }

    /// Every `T` nested in this op, in the order of the text.
    pub fn find_all<T: OpView>(self, ir: &Ir) -> Vec<T> {
        let mut found = Vec::new();
        self.walk(ir, &mut |op| found.extend(op.view::<T>(ir)));
        found
    }

    /// This op, then each op around it.
    pub fn ancestors(self, ir: &Ir) -> impl Iterator<Item = Op> {
        std::iter::successors(Some(self), |op| op.parent(ir))
    }

    /// This op or the one around it that stands directly in `block`.
    pub fn ancestor_in(self, ir: &Ir, block: Block) -> Option<Op> {
        self.ancestors(ir).find(|op| op.block(ir) == Some(block))
    }

    /// Whether `value` is defined in one of this op's regions.
    pub fn defines_inside(self, ir: &Ir, value: Value) -> bool {
        let owner = value.block(ir).and_then(|block| block.parent(ir));
        owner.is_some_and(|owner| owner.ancestors(ir).any(|op| op == self))
    }

    /// The effects of running this op, those of its regions included.
    pub fn effects(self, ir: &Ir) -> Traits {
        let mut effects = self.own_effects(ir);
        self.walk(ir, &mut |op| effects |= op.own_effects(ir));
        effects
    }
}
