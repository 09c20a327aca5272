//! The order of ops in a block: linking, and sequence numbers that answer "which comes first" in constant time.

use super::{Block, Ir, Op, Value, ValueDef};

/// The gap left after an appended op.
const STRIDE: u64 = 1 << 28;

/// A place where an op can be put.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    Before(Op),
    After(Op),
    Start(Block),
    End(Block),
}

impl Position {
    /// The earliest place where `value` is available.
    pub fn after_definition(ir: &Ir, value: Value) -> Self {
        match value.def(ir) {
            ValueDef::Result(op, _) => Self::After(op),
            ValueDef::Argument(block, _) => Self::Start(block),
        }
    }
}

impl Op {
    /// Whether this op comes before `other`, which is in the same block.
    pub fn is_before(self, ir: &Ir, other: Op) -> bool {
        debug_assert_eq!(self.block(ir), other.block(ir));
        ir.ops[self].sequence < ir.ops[other].sequence
    }
}

impl Ir {
    /// Puts `op` at `position`, taking it out of its block if it is in one.
    pub fn move_op(&mut self, op: Op, position: Position) {
        if matches!(position, Position::Before(anchor) | Position::After(anchor) if anchor == op) {
            return;
        }
        self.detach_op(op);
        let block_of = |anchor: Op| anchor.block(self).expect("a position lies in a block");
        let (block, prev, next) = match position {
            Position::Before(anchor) => (block_of(anchor), anchor.prev(self), Some(anchor)),
            Position::After(anchor) => (block_of(anchor), Some(anchor), anchor.next(self)),
            Position::Start(block) => (block, None, block.first(self)),
            Position::End(block) => (block, block.last(self), None),
        };
        self.ops[op].block = block.into();
        self.link(block, prev, Some(op));
        self.link(block, Some(op), next);
        self.number(op);
    }

    /// Takes `op` out of its block. Its operands and uses stay.
    pub fn detach_op(&mut self, op: Op) {
        if let Some(block) = self.ops[op].block.take() {
            let (prev, next) = (self.ops[op].prev.take(), self.ops[op].next.take());
            self.link(block, prev, next);
        }
    }

    fn link(&mut self, block: Block, left: Option<Op>, right: Option<Op>) {
        match left {
            Some(left) => self.ops[left].next = right.into(),
            None => self.blocks[block].first = right.into(),
        }
        match right {
            Some(right) => self.ops[right].prev = left.into(),
            None => self.blocks[block].last = left.into(),
        }
    }

    /// Spreads out the shortest run from `op` whose range exceeds the square of its length (Dietz and Sleator), which
    /// keeps repeated insertion at one place logarithmic.
    fn number(&mut self, op: Op) {
        let low = op.prev(self).map_or(0, |prev| self.ops[prev].sequence);
        let (mut count, mut end) = (1, op.next(self));
        let gap = loop {
            let Some(bound) = end else { break STRIDE };
            let range = self.ops[bound].sequence - low;
            if range > count * count {
                break range / (count + 1);
            }
            (count, end) = (count + 1, bound.next(self));
        };
        let mut current = op;
        for index in 1..=count {
            self.ops[current].sequence = low + index * gap;
            current = current.next(self).unwrap_or(current);
        }
    }
}
