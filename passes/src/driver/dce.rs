//! Dead code removal, by marking what the effects need and sweeping the rest.
//!
//! Nothing is live until shown to be, so values that only feed themselves around a loop go too.

use warploom_dialect::ops::For;
use warploom_dialect::{Ir, Op, Opcode, Traits, Value, Values};

use crate::analysis::axis::HINTS;
use crate::analysis::slice::Slice;

pub fn run(ir: &mut Ir) {
    keep_only(ir, |_| true);
}

/// Also removes the ops with effects that `is_wanted` rejects, unless their results are needed.
pub(crate) fn keep_only(ir: &mut Ir, is_wanted: impl Fn(Op) -> bool) {
    let ops = ir.root().descendants(ir);
    let has_wanted_effect = |&op: &Op| op.own_effects(ir).intersects(Traits::KEEPS_ALIVE) && is_wanted(op);
    let live = Slice::of_ops(ir, ops.iter().copied().filter(has_wanted_effect));
    // Users go before what they use.
    for &op in ops.iter().rev() {
        if !live.has_op(op) {
            if op.parent(ir).is_some_and(|parent| live.has_op(parent)) {
                ir.erase_op(op);
            }
        } else if is_structured(op.opcode(ir)) {
            prune(ir, &live, op);
        }
    }
}

/// Removes the pure op that gives `value` if nothing uses it, with the ops that only it uses.
pub(crate) fn erase_if_unused(ir: &mut Ir, value: Value) {
    let mut pending = vec![value];
    while let Some(value) = pending.pop() {
        let is_dead = |op: &Op| !op.is_erased(ir) && op.is_unused(ir) && op.effects(ir).is_empty();
        if let Some(op) = value.op(ir).filter(is_dead) {
            pending.extend(op.operands(ir));
            ir.erase_op(op);
        }
    }
}

fn is_structured(opcode: Opcode) -> bool {
    matches!(opcode, Opcode::For | Opcode::If | Opcode::While)
}

/// Drops the dead slots of a live loop or conditional, whose dead ops are gone.
fn prune(ir: &mut Ir, live: &Slice, op: Op) {
    let which_live = |values: &[Value]| values.iter().map(|&value| live.has_value(value)).collect::<Vec<_>>();
    if op.opcode(ir) == Opcode::While {
        let (before, after) = (op.regions(ir)[0].entry(ir), op.regions(ir)[1].entry(ir));
        let carried = which_live(before.args(ir));
        retain_operands(ir, op, 0, &carried);
        retain_operands(ir, after.terminator(ir), 0, &carried);
        // The condition may pass on an argument that is dead, so its operands go first.
        retain_results(ir, op, &which_live(op.results(ir)));
        ir.retain_args(before, |index| carried[index]);
    } else {
        retain_results(ir, op, &which_live(op.results(ir)));
    }
}

/// Drops the unused results of a loop or a conditional that `results` does not keep, with the operands and the unused
/// block arguments that stand for them.
pub fn retain_results(ir: &mut Ir, op: Op, results: &[bool]) {
    let (first, last) = (op.regions(ir)[0].entry(ir), op.blocks(ir).last().expect("a region has a block"));
    match op.opcode(ir) {
        Opcode::For => {
            retain_operands(ir, op, For::FIRST_INIT, results);
            retain_operands(ir, first.terminator(ir), 0, results);
            ir.retain_args(first, |index| index == 0 || results[index - 1]);
        }
        Opcode::While => {
            retain_operands(ir, first.terminator(ir), 1, results);
            ir.retain_args(last, |index| results[index]);
        }
        _ => {
            retain_operands(ir, first.terminator(ir), 0, results);
            if last != first {
                let exit = last.terminator(ir);
                retain_operands(ir, exit, 0, results);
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

/// Keeps the first `fixed` operands, and those of the rest that `keep` says.
fn retain_operands(ir: &mut Ir, op: Op, fixed: usize, keep: &[bool]) {
    if keep.contains(&false) {
        let kept = op.operands(ir).iter().enumerate().filter(|&(index, _)| index < fixed || keep[index - fixed]);
        let operands: Values = kept.map(|(_, &operand)| operand).collect();
        ir.set_operands(op, &operands);
    }
}
