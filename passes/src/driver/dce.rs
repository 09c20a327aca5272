//! Dead code removal, by marking what the effects need and sweeping the rest.
//!
//! Nothing is live until shown to be, so values that only feed themselves around a loop go too.

use cranelift_entity::EntitySet;
use warploom_dialect::ops::{For, While};
use warploom_dialect::{Block, Ir, Op, OpView, Opcode, Traits, Value, ValueDef, Values};

use crate::analysis::axis::HINTS;

pub fn run(ir: &mut Ir) {
    keep_only(ir, |_| true);
}

/// Also removes the ops with effects that `is_wanted` rejects, unless their results are needed.
pub(crate) fn keep_only(ir: &mut Ir, is_wanted: impl Fn(Op) -> bool) {
    let ops = ir.root().descendants(ir);
    let mut live = Liveness { ops: EntitySet::with_capacity(ir.op_capacity()), ..Liveness::default() };
    for &op in ops.iter().filter(|&&op| op.own_effects(ir).intersects(Traits::KEEPS_ALIVE) && is_wanted(op)) {
        live.mark_op(ir, op);
    }
    while let Some(value) = live.pending.pop() {
        live.trace(ir, value);
    }
    // Users go before what they use.
    for &op in ops.iter().rev() {
        if !live.ops.contains(op) {
            if op.parent(ir).is_some_and(|parent| live.ops.contains(parent)) {
                ir.erase_op(op);
            }
        } else if is_structured(op.opcode(ir)) {
            live.prune(ir, op);
        }
    }
}

/// The values that it takes to compute `values`, and to get to each of `places`.
pub(crate) fn sources(ir: &Ir, places: impl Iterator<Item = Op>, values: impl Iterator<Item = Value>) -> Vec<Value> {
    let (mut live, mut found) = (Liveness::default(), Vec::new());
    places.for_each(|op| live.mark_op(ir, op));
    values.for_each(|value| live.mark(value));
    while let Some(value) = live.pending.pop() {
        live.trace(ir, value);
        found.push(value);
    }
    found
}

fn is_structured(opcode: Opcode) -> bool {
    matches!(opcode, Opcode::For | Opcode::If | Opcode::While)
}

#[derive(Default)]
struct Liveness {
    ops: EntitySet<Op>,
    values: EntitySet<Value>,
    /// Live values whose sources are not marked yet.
    pending: Vec<Value>,
}

impl Liveness {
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
            let terminators = op.blocks(ir).filter_map(|block| block.last(ir));
            for op in terminators.filter(|last| last.has(ir, Traits::TERMINATOR)).chain([op]) {
                self.ops.insert(op);
                let needed = match op.opcode(ir) {
                    Opcode::For => For::FIRST_INIT,
                    Opcode::Condition => 1,
                    Opcode::While | Opcode::Yield => 0,
                    _ => usize::MAX,
                };
                op.operands(ir).iter().take(needed).for_each(|&operand| self.mark(operand));
            }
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

    /// Drops the dead slots of a live loop or conditional, whose dead ops are gone.
    fn prune(&self, ir: &mut Ir, op: Op) {
        let which_live = |values: &[Value]| values.iter().map(|&value| self.values.contains(value)).collect::<Vec<_>>();
        let results = which_live(op.results(ir));
        let (first, last) = (op.regions(ir)[0].entry(ir), op.blocks(ir).last().expect("a region has a block"));
        match op.opcode(ir) {
            Opcode::For => {
                retain_operands(ir, op, For::FIRST_INIT, &results);
                retain_operands(ir, first.terminator(ir), 0, &results);
                ir.retain_args(first, |index| index == 0 || results[index - 1]);
            }
            Opcode::While => {
                let carried = which_live(first.args(ir));
                retain_operands(ir, op, 0, &carried);
                retain_operands(ir, last.terminator(ir), 0, &carried);
                retain_operands(ir, first.terminator(ir), 1, &results);
                ir.retain_args(first, |index| carried[index]);
                ir.retain_args(last, |index| results[index]);
            }
            _ => {
                retain_operands(ir, first.terminator(ir), 0, &results);
                if last != first {
                    let exit = last.terminator(ir);
                    retain_operands(ir, exit, 0, &results);
                    if exit.operands(ir).is_empty() && exit.prev(ir).is_none() {
                        ir.erase_op(exit);
                        ir.set_blocks(last.region(ir), &[]);
                    }
                }
            }
        }
        if results.contains(&false) {
            ir.retain_results(op, |index| results[index]);
            // They might now seem to be about a result that is left alone.
            HINTS.iter().for_each(|name| ir.remove_attr(op, name));
        }
    }
}

/// Keeps the first `fixed` operands, and those of the rest that `keep` says.
fn retain_operands(ir: &mut Ir, op: Op, fixed: usize, keep: &[bool]) {
    if keep.contains(&false) {
        let kept = op.operands(ir).iter().enumerate().filter(|&(index, _)| index < fixed || keep[index - fixed]);
        let operands: Values = kept.map(|(_, &operand)| operand).collect();
        ir.set_operands(op, &operands);
    }
}
