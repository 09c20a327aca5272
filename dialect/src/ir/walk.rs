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
        // Each compile walks its module about a hundred times, and plain loops take half as long as nested iterators.
        for region in self.regions(ir) {
            for block in region.blocks(ir) {
                let mut next = block.first(ir);
                while let Some(op) = next {
                    visit(op);
                    let data = &ir.ops[op];
                    if data.rare.is_some() {
                        op.walk(ir, visit);
                    }
                    next = data.next.expand();
                }
            }
        }
    }

    /// Every op nested in this one, in the order of the text.
    pub fn descendants(self, ir: &Ir) -> Vec<Op> {
        let mut found = Vec::with_capacity(if self == ir.root() { ir.op_capacity() } else { 0 });
        self.walk(ir, &mut |op| found.push(op));
        found
    }

    /// Every `T` nested in this op, in the order of the text.
    pub fn find_all<T: OpView>(self, ir: &Ir) -> Vec<T> {
        let mut found = Vec::new();
        if ir.may_have(T::OPCODE) {
            self.walk(ir, &mut |op| {
                if let Some(view) = op.view::<T>(ir) {
                    found.push(view);
                }
            });
        }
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
