//! The worklist driver for local rewrites.
//!
//! A rule looks at one op without changing anything, and only then edits through the [`Rewriter`], which revisits the
//! ops that the edit may have affected. The driver itself drops unused ops, and keeps one copy of each constant at
//! the entry of its function or role. Rules that undo each other end in an error, through a [`RewriteLimit`].

use std::collections::VecDeque;

use cranelift_entity::{EntityRef, EntitySet};
use rustc_hash::FxHashMap;
use warploom_dialect::ops::{Constant, Specialize};
use warploom_dialect::{Attr, Block, Builder, Diagnostic, Ir, Op, Opcode, Position, Traits, Type, Value, Values};

use crate::analysis::axis::has_hints;
use crate::driver::regions::is_closed;

/// How many more rewrites a pass may make. Every driver that repeats rewrites until none applies counts them here.
pub struct RewriteLimit {
    pass: &'static str,
    allowed: usize,
    made: usize,
}

impl RewriteLimit {
    /// For each op and operand of the input. Rules that converge make a few at most.
    const PER_ITEM: usize = 64;

    pub fn new(ir: &Ir, pass: &'static str) -> Self {
        let mut items = 0;
        ir.root().walk(ir, &mut |op| items += 1 + op.operands(ir).len());
        Self { pass, allowed: Self::PER_ITEM * items, made: 0 }
    }

    /// Counts a rewrite of `op`, which may have erased it.
    pub fn count(&mut self, ir: &Ir, op: Op) -> Result<(), Diagnostic> {
        self.made += 1;
        if self.made <= self.allowed {
            return Ok(());
        }
        let (pass, name, allowed) = (self.pass, op.name(ir), self.allowed);
        let message =
            format!("the pass `{pass}` does not converge: after {allowed} rewrites it still changes `{name}`");
        Err(op.error(ir, message).note("this is a bug in Warploom"))
    }
}

/// Offers each op to `rule`, first in the order of the text, until no rule applies. `pass` is named if that fails.
pub fn run(ir: &mut Ir, pass: &'static str, mut rule: impl FnMut(&mut Rewriter<'_>, Op)) -> Result<(), Diagnostic> {
    let (ops, mut limit) = (ir.root().descendants(ir), RewriteLimit::new(ir, pass));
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
        let (first_new, waiting) = (rewriter.ir.op_capacity(), rewriter.queue.len());
        match op.view(rewriter.ir) {
            Some(constant) => rewriter.pool(constant),
            None => rule(&mut rewriter, op),
        }
        (first_new..rewriter.ir.op_capacity()).for_each(|index| rewriter.revisit(Op::new(index)));
        // Only visits that add work can keep the loop going. Those that find nothing to do are free, so that a value
        // with many users does not use up the limit.
        if rewriter.queue.len() > waiting {
            limit.count(rewriter.ir, op)?;
        }
    }
    Ok(())
}

/// Ops with regions are left to [`crate::driver::dce`], which need not search them again at each visit.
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
    /// By the entry block of the function or the role, and the value.
    constants: FxHashMap<(Block, Attr), Op>,
}

impl Rewriter<'_> {
    pub fn ir(&self) -> &Ir {
        self.ir
    }

    /// Builds before `op`. Existing ops are edited through the other methods.
    pub fn before(&mut self, op: Op) -> Builder<'_> {
        Builder::before(self.ir, op)
    }

    /// A scalar, or a tensor of equal elements, that `user` can use.
    pub fn constant(&mut self, user: Op, ty: Type, bits: u64) -> Value {
        self.before(user).constant(ty, bits)
    }

    pub fn set_operand(&mut self, op: Op, index: usize, value: Value) {
        self.revisit_defining_op(op.operand(self.ir, index));
        self.ir.set_operand(op, index, value);
        self.changed(op);
    }

    /// Leaves out an optional operand.
    pub fn clear_operand_group(&mut self, op: Op, group: usize) {
        op.operand_range(self.ir, group).for_each(|index| self.revisit_defining_op(op.operand(self.ir, index)));
        self.ir.set_operand_group(op, group, &[]);
        self.changed(op);
    }

    pub fn set_type(&mut self, value: Value, ty: Type) {
        self.ir.set_type(value, ty);
        self.revisit_users(value);
    }

    pub fn move_before(&mut self, op: Op, anchor: Op) {
        self.ir.move_op(op, Position::Before(anchor));
    }

    pub fn replace_uses(&mut self, old: Value, new: Value) {
        self.revisit_users(old);
        self.revisit_defining_op(old);
        self.ir.replace_uses(old, new);
    }

    /// Has the users of `value` take what `adapt` builds from it, right after its definition.
    pub fn adapt_uses(&mut self, value: Value, adapt: impl FnOnce(&mut Builder<'_>) -> Value) {
        self.revisit_users(value);
        let adapted = adapt(&mut Builder::after_value(self.ir, value));
        self.ir.replace_uses_if(value, adapted, |ir, slot| Some(slot.op) != adapted.op(ir));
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
        (0..op.operands(self.ir).len()).for_each(|index| self.revisit_defining_op(op.operand(self.ir, index)));
        self.ir.erase_op(op);
    }

    fn changed(&mut self, op: Op) {
        self.revisit(op);
        (0..op.results(self.ir).len()).for_each(|index| self.revisit_users(op.results(self.ir)[index]));
    }

    /// Offers `op` to the rules again.
    pub fn revisit(&mut self, op: Op) {
        if !self.queued.contains(op) {
            self.queued.insert(op);
            self.queue.push_back(op);
        }
    }

    fn revisit_defining_op(&mut self, value: Value) {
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
        let outermost = op.ancestors(ir).find(|inner| inner.parent(ir).is_some_and(|parent| is_closed(ir, parent)));
        let entry = role_around(ir, op).or_else(|| Some(outermost?.block(ir)?.region(ir).entry(ir)));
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

/// The body of the role that runs `op`. Only a role's warps hold its tensors, so no constant may be hoisted out of one.
pub(crate) fn role_around(ir: &Ir, op: Op) -> Option<Block> {
    let is_in_role = |op: &Op| op.parent(ir).is_some_and(|parent| parent.view::<Specialize>(ir).is_some());
    op.ancestors(ir).find(is_in_role)?.block(ir)
}

#[cfg(test)]
mod tests {
    use super::*;

    const SUM: &str = "tt.func @sum(%a: i32, %b: i32) -> i32 {
        %sum = arith.addi %a, %b : i32
        tt.return %sum : i32
    }";

    fn failure_of(rule: impl Fn(&mut Rewriter<'_>, Op)) -> String {
        let mut ir = warploom_dialect::parse(SUM, "sum.mlir").unwrap();
        let on_sums = |rewriter: &mut Rewriter<'_>, op: Op| {
            if op.opcode(rewriter.ir()) == Opcode::AddI {
                rule(rewriter, op);
            }
        };
        run(&mut ir, "cycle", on_sums).unwrap_err().render("sum.mlir", SUM).to_string()
    }

    #[test]
    fn rules_that_never_stop_end_in_a_located_error() {
        let commuting = failure_of(|rewriter, op| {
            let [lhs, rhs] = [0, 1].map(|index| op.operand(rewriter.ir(), index));
            rewriter.set_operand(op, 0, rhs);
            rewriter.set_operand(op, 1, lhs);
        });
        let rebuilding = failure_of(|rewriter, op| {
            let [lhs, rhs] = [0, 1].map(|index| op.operand(rewriter.ir(), index));
            let copy = rewriter.before(op).binary(Opcode::AddI, lhs, rhs);
            rewriter.replace(op, &[copy]);
        });
        for failure in [commuting, rebuilding] {
            assert!(failure.contains("sum.mlir:2:"), "{failure}");
            assert!(failure.contains("the pass `cycle` does not converge"), "{failure}");
            assert!(failure.contains("still changes `arith.addi`"), "{failure}");
        }
    }
}
