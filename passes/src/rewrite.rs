//! The worklist driver for local rewrites.
//!
//! A rule looks at one op without changing anything, and only then edits through the [`Rewriter`], which revisits the
//! ops that the edit may have affected. The driver itself drops unused ops, and keeps one copy of each constant at
//! the entry of its function.

use std::collections::VecDeque;

use cranelift_entity::{EntityRef, EntitySet};
use rustc_hash::FxHashMap;
use warploom_dialect::ops::{Constant, Func};
use warploom_dialect::{Attr, Block, Builder, Ir, Op, Opcode, Position, Traits, Type, Value, Values};

use crate::analysis::axis::has_hints;

/// Rules that undo each other are stopped after this many visits for each op and operand.
const VISITS_PER_ITEM: usize = 64;

/// Offers each op to `rule`, first in the order of the text, until no rule applies.
pub fn run(ir: &mut Ir, mut rule: impl FnMut(&mut Rewriter<'_>, Op)) {
    let ops = ir.root().descendants(ir);
    let mut visits_left = VISITS_PER_ITEM * ops.iter().map(|op| 1 + op.operands(ir).len()).sum::<usize>();
    let mut rewriter =
        Rewriter { ir, queue: VecDeque::new(), queued: EntitySet::new(), constants: FxHashMap::default() };
    ops.into_iter().for_each(|op| rewriter.revisit(op));
    while let Some(op) = rewriter.queue.pop_front() {
        rewriter.queued.remove(op);
        if op.is_erased(rewriter.ir) {
            continue;
        }
        if is_dead(rewriter.ir, op) {
            rewriter.erase(op);
            continue;
        }
        debug_assert!(visits_left > 0, "the rewrites do not converge at `{}`", op.name(rewriter.ir));
        let Some(left) = visits_left.checked_sub(1) else { return };
        visits_left = left;
        let first_new = rewriter.ir.op_capacity();
        match op.view(rewriter.ir) {
            Some(constant) => rewriter.pool(constant),
            None => rule(&mut rewriter, op),
        }
        (first_new..rewriter.ir.op_capacity()).for_each(|index| rewriter.revisit(Op::new(index)));
    }
}

/// Ops with regions are left to [`crate::dce`], which need not search them again at each visit.
fn is_dead(ir: &Ir, op: Op) -> bool {
    op.is_unused(ir)
        && op.regions(ir).is_empty()
        && !op.has(ir, Traits::TERMINATOR)
        && !op.own_effects(ir).intersects(Traits::KEEPS_ALIVE)
}

/// Moves the ops of `block`, except its terminator, to `position`, with `args` in place of its arguments. Returns
/// the terminator's operands.
pub fn splice(ir: &mut Ir, block: Block, args: &[Value], mut position: Position) -> Values {
    for (index, &arg) in args.iter().enumerate() {
        ir.replace_uses(block.args(ir)[index], arg);
    }
    let terminator = block.terminator(ir);
    while let Some(op) = block.first(ir).filter(|&op| op != terminator) {
        ir.move_op(op, position);
        position = Position::After(op);
    }
    terminator.operands(ir).into()
}

/// Edits that keep the worklist right. New ops are found without being announced.
pub struct Rewriter<'a> {
    ir: &'a mut Ir,
    queue: VecDeque<Op>,
    queued: EntitySet<Op>,
    /// By the function's entry block and the value.
    constants: FxHashMap<(Block, Attr), Op>,
}

impl Rewriter<'_> {
    pub fn ir(&self) -> &Ir {
        self.ir
    }

    /// Builds in front of `op`. Existing ops are edited through the other methods.
    pub fn before(&mut self, op: Op) -> Builder<'_> {
        Builder::before(self.ir, op)
    }

    /// A scalar, or a tensor of equal elements, that `user` can use.
    pub fn constant(&mut self, user: Op, ty: Type, bits: u64) -> Value {
        self.before(user).constant(ty, bits)
    }

    pub fn set_operand(&mut self, op: Op, index: usize, value: Value) {
        self.revisit_producer(op.operand(self.ir, index));
        self.ir.set_operand(op, index, value);
        self.changed(op);
    }

    /// Leaves out an optional operand.
    pub fn clear_operand_group(&mut self, op: Op, group: usize) {
        op.operand_range(self.ir, group).for_each(|index| self.revisit_producer(op.operand(self.ir, index)));
        self.ir.set_operand_group(op, group, &[]);
        self.changed(op);
    }

    pub fn move_before(&mut self, op: Op, anchor: Op) {
        self.ir.move_op(op, Position::Before(anchor));
    }

    pub fn replace_uses(&mut self, old: Value, new: Value) {
        self.revisit_users(old);
        self.revisit_producer(old);
        self.ir.replace_uses(old, new);
    }

    pub fn replace(&mut self, op: Op, values: &[Value]) {
        for (index, &value) in values.iter().enumerate() {
            self.replace_uses(op.results(self.ir)[index], value);
        }
        self.erase(op);
    }

    /// Replaces `op` by one run of its `block`.
    pub fn replace_with_block(&mut self, op: Op, block: Block, args: &[Value]) {
        (0..args.len()).for_each(|index| self.revisit_users(block.args(self.ir)[index]));
        let yielded = splice(self.ir, block, args, Position::Before(op));
        self.replace(op, &yielded);
    }

    pub fn erase(&mut self, op: Op) {
        (0..op.operands(self.ir).len()).for_each(|index| self.revisit_producer(op.operand(self.ir, index)));
        self.ir.erase_op(op);
    }

    fn changed(&mut self, op: Op) {
        self.revisit(op);
        (0..op.results(self.ir).len()).for_each(|index| self.revisit_users(op.results(self.ir)[index]));
    }

    fn revisit(&mut self, op: Op) {
        if !self.queued.contains(op) {
            self.queued.insert(op);
            self.queue.push_back(op);
        }
    }

    fn revisit_producer(&mut self, value: Value) {
        if let Some(op) = value.op(self.ir) {
            self.revisit(op);
        }
    }

    fn revisit_users(&mut self, value: Value) {
        for index in 0..value.uses(self.ir).len() {
            let user = value.uses(self.ir)[index].op;
            self.revisit(user);
            // The rules for structured control flow look at what it yields.
            if let Some(parent) = user.parent(self.ir).filter(|_| user.opcode(self.ir) == Opcode::Yield) {
                self.revisit(parent);
            }
        }
    }

    fn pool(&mut self, constant: Constant) {
        let (ir, op) = (&*self.ir, *constant);
        let entry = op.ancestors(ir).find_map(|op| op.view::<Func>(ir)).and_then(|func| func.entry(ir));
        let Some(entry) = entry.filter(|_| !has_hints(ir, op)) else { return };
        let key = (entry, constant.value(ir));
        match self.constants.get(&key).filter(|pooled| !pooled.is_erased(ir)) {
            Some(&pooled) if pooled == op => {}
            Some(pooled) => self.replace(op, &[pooled.result(ir)]),
            None => {
                let is_pooled = |prev: Op| {
                    let key = prev.view::<Constant>(ir).map(|prev| (entry, prev.value(ir)));
                    key.is_some_and(|key| self.constants.get(&key) == Some(&prev))
                };
                if op.block(ir) != Some(entry) || !op.prev(ir).is_none_or(is_pooled) {
                    self.ir.move_op(op, Position::Start(entry));
                }
                self.constants.insert(key, op);
            }
        }
    }
}
