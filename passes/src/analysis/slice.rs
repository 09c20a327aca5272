//! Backward slices: the ops and values that it takes to compute a value, or to get to an op.

use cranelift_entity::EntitySet;
use warploom_dialect::ops::{For, While};
use warploom_dialect::{Block, Ir, Op, OpView, Opcode, Traits, Value, ValueDef};

/// How many ops of an address may be moved.
const MAX_MOVED: usize = 64;

#[derive(Default)]
pub(crate) struct Slice {
    ops: EntitySet<Op>,
    values: EntitySet<Value>,
    /// Marked values whose sources are not marked yet.
    pending: Vec<Value>,
}

/// The values that it takes to compute `values`, and to get to each of `places`.
pub fn sources(ir: &Ir, places: impl Iterator<Item = Op>, values: impl Iterator<Item = Value>) -> Vec<Value> {
    let (mut slice, mut found) = (Slice::default(), Vec::new());
    places.for_each(|op| slice.mark_op(ir, op));
    values.for_each(|value| slice.mark(value));
    while let Some(value) = slice.pending.pop() {
        slice.trace(ir, value);
        found.push(value);
    }
    found
}

impl Slice {
    /// What it takes to run each of `ops`.
    pub fn of_ops(ir: &Ir, ops: impl Iterator<Item = Op>) -> Self {
        let mut slice = Self { ops: EntitySet::with_capacity(ir.op_capacity()), ..Self::default() };
        ops.for_each(|op| slice.mark_op(ir, op));
        while let Some(value) = slice.pending.pop() {
            slice.trace(ir, value);
        }
        slice
    }

    pub fn has_op(&self, op: Op) -> bool {
        self.ops.contains(op)
    }

    pub fn has_value(&self, value: Value) -> bool {
        self.values.contains(value)
    }

    fn mark(&mut self, value: Value) {
        if !self.values.contains(value) {
            self.values.insert(value);
            self.pending.push(value);
        }
    }

    /// Marks `op`, the ops around it, and the operands that they need whichever of their results are live.
    fn mark_op(&mut self, ir: &Ir, op: Op) {
        for op in op.ancestors(ir) {
            if self.ops.contains(op) {
                return;
            }
            self.ops.insert(op);
            let terminators = op.blocks(ir).filter_map(|block| block.last(ir));
            terminators.filter(|last| last.has(ir, Traits::TERMINATOR)).for_each(|last| self.mark_op(ir, last));
            let needed = match op.opcode(ir) {
                Opcode::For => For::FIRST_INIT,
                Opcode::Condition => 1,
                Opcode::While | Opcode::Yield => 0,
                _ => usize::MAX,
            };
            op.operands(ir).iter().take(needed).for_each(|&operand| self.mark(operand));
        }
    }

    fn trace(&mut self, ir: &Ir, value: Value) {
        let passed = |block: Block, index: usize| block.terminator(ir).operand(ir, index);
        match value.def(ir) {
            ValueDef::Result(op, index) => {
                self.mark_op(ir, op);
                let index = index as usize;
                match op.opcode(ir) {
                    Opcode::If => op.blocks(ir).for_each(|block| self.mark(passed(block, index))),
                    Opcode::For => {
                        let op = For::wrap(op);
                        [op.inits(ir), op.carried(ir), op.yielded(ir)].iter().for_each(|slots| self.mark(slots[index]));
                    }
                    Opcode::While => {
                        let op = While::wrap(op);
                        self.mark(passed(op.before(ir).entry(ir), index + 1));
                        self.mark(op.after(ir).entry(ir).args(ir)[index]);
                    }
                    _ => {}
                }
            }
            // An argument that is paired with a result lives and dies with it.
            ValueDef::Argument(block, index) => {
                let (Some(op), index) = (block.parent(ir), index as usize) else { return };
                match op.opcode(ir) {
                    Opcode::For if index > 0 => self.mark(op.results(ir)[index - 1]),
                    Opcode::While => {
                        let after = While::wrap(op).after(ir).entry(ir);
                        if block == after {
                            self.mark(op.results(ir)[index]);
                        } else {
                            self.mark(op.operand(ir, index));
                            self.mark(passed(after, index));
                        }
                    }
                    _ => {}
                }
            }
        }
    }
}

/// The ops that must move before `anchor` for `values` to be known there, in their order. `None` unless all are pure.
pub(crate) fn ops_to_hoist(ir: &Ir, values: &[Value], anchor: Op) -> Option<Vec<Op>> {
    let is_late = |op: &Op| op.block(ir) == anchor.block(ir) && !op.is_before(ir, anchor);
    let (mut found, mut pending) = (Vec::new(), values.to_vec());
    while let Some(value) = pending.pop() {
        let Some(op) = value.op(ir).filter(|op| is_late(op) && !found.contains(op)) else { continue };
        if !op.own_effects(ir).is_empty() || !op.regions(ir).is_empty() || found.len() == MAX_MOVED {
            return None;
        }
        found.push(op);
        pending.extend(op.operands(ir));
    }
    found.sort_by(|&a, &b| b.is_before(ir, a).cmp(&a.is_before(ir, b)));
    Some(found)
}
