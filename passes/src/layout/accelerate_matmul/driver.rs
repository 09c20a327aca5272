//! Visits ops in the order of MLIR's greedy driver, and tidies up as it does.
//!
//! The order is part of the result: the last dot of a chain picks the warps for all, and constants gather at the top of
//! their function in an order that tests of Triton's output rely on.

use std::collections::hash_map::Entry;

use cranelift_entity::{EntityRef, EntitySet};
use rustc_hash::FxHashMap;
use warploom_dialect::{Attr, Block, Diagnostic, Ir, Op, Opcode, Position, Traits, Type, Value};

use super::fold::{Folded, fold};
use crate::driver::rewrite::{RewriteLimit, role_around};

pub trait Rules {
    /// Builds a replacement for the result of `op`, or leaves the IR as it is.
    fn rewrite(&mut self, ir: &mut Ir, op: Op) -> Result<Option<Value>, Diagnostic>;

    /// Tells that `op` is being folded.
    fn folded(&mut self, ir: &Ir, op: Op);
}

/// Rewrites, folds and erases dead ops until a round changes nothing.
pub fn run(ir: &mut Ir, rules: &mut impl Rules) -> Result<(), Diagnostic> {
    let mut limit = RewriteLimit::new(ir, "tritongpu-accelerate-matmul");
    loop {
        let mut worklist = Worklist::of_module(ir);
        let mut changed = false;
        while let Some(op) = worklist.pop(ir) {
            if worklist.visit(ir, op, rules)? {
                limit.count(ir, op)?;
                changed = true;
            }
        }
        if !changed {
            return Ok(());
        }
    }
}

/// A stack in which an op stands at most once, above the ops that enclose it.
#[derive(Default)]
struct Worklist {
    stack: Vec<Op>,
    members: EntitySet<Op>,
}

impl Worklist {
    /// Every op in the order of the text, with each constant hoisted or merged on the way.
    fn of_module(ir: &mut Ir) -> Self {
        let (mut worklist, mut constants) = (Self::default(), Constants::default());
        for op in ir.root().descendants(ir) {
            match constants.hoist(ir, op) {
                Some(equal) => worklist.replace(ir, op, &[equal]),
                None => worklist.push(ir, op),
            }
        }
        worklist
    }

    fn push(&mut self, ir: &Ir, op: Op) {
        if op != ir.root() && self.members.insert(op) {
            op.parent(ir).into_iter().for_each(|parent| self.push(ir, parent));
            self.stack.push(op);
        }
    }

    fn pop(&mut self, ir: &Ir) -> Option<Op> {
        std::iter::from_fn(|| self.stack.pop()).find(|&op| self.members.remove(op) && !op.is_erased(ir))
    }

    /// Says whether the IR changed.
    fn visit(&mut self, ir: &mut Ir, op: Op, rules: &mut impl Rules) -> Result<bool, Diagnostic> {
        if is_dead(ir, op) {
            self.erase(ir, op);
            return Ok(true);
        }
        let first_new = ir.op_capacity();
        let replacement = match fold(ir, op) {
            Some(folded) => {
                rules.folded(ir, op);
                match folded {
                    Folded::InPlace => None,
                    Folded::Value(value) => Some(value),
                }
            }
            None => match rules.rewrite(ir, op)? {
                None => return Ok(false),
                replacement => replacement,
            },
        };
        (first_new..ir.op_capacity()).for_each(|index| self.push(ir, Op::new(index)));
        match replacement {
            Some(value) => self.replace(ir, op, &[value]),
            None => self.push(ir, op),
        }
        Ok(true)
    }

    fn replace(&mut self, ir: &mut Ir, op: Op, values: &[Value]) {
        for (index, &value) in values.iter().enumerate() {
            let old = op.results(ir)[index];
            old.uses(ir).iter().rev().for_each(|slot| self.push(ir, slot.op));
            ir.replace_uses(old, value);
        }
        self.erase(ir, op);
    }

    fn erase(&mut self, ir: &mut Ir, op: Op) {
        let mut orphan = |user: Op| {
            user.operands(ir).iter().filter_map(|operand| operand.op(ir)).for_each(|op| self.push(ir, op));
        };
        op.walk(ir, &mut orphan);
        orphan(op);
        ir.erase_op(op);
    }
}

fn is_dead(ir: &Ir, op: Op) -> bool {
    op.is_unused(ir)
        && !op.has(ir, Traits::TERMINATOR | Traits::ISOLATED)
        && !op.effects(ir).intersects(Traits::KEEPS_ALIVE)
}

/// The constants at the top of each function or role.
#[derive(Default)]
struct Constants {
    known: FxHashMap<(Block, Option<Attr>, Type), Value>,
    hoisted: EntitySet<Op>,
}

impl Constants {
    /// If `op` is a constant, returns an equal one to use in its place, or else moves it to the top.
    fn hoist(&mut self, ir: &mut Ir, op: Op) -> Option<Value> {
        if !matches!(op.opcode(ir), Opcode::Constant | Opcode::Poison) {
            return None;
        }
        let scope = op.ancestors(ir).find(|scope| scope.has(ir, Traits::ISOLATED))?;
        let (entry, value) = (role_around(ir, op).or(scope.blocks(ir).next())?, op.result(ir));
        match self.known.entry((entry, op.attr(ir, "value"), value.ty(ir))) {
            Entry::Occupied(equal) => return Some(*equal.get()),
            Entry::Vacant(slot) => slot.insert(value),
        };
        let is_at_top = op.block(ir) == Some(entry) && op.prev(ir).is_none_or(|prev| self.hoisted.contains(prev));
        if !is_at_top {
            ir.move_op(op, Position::Start(entry));
        }
        self.hoisted.insert(op);
        None
    }
}
