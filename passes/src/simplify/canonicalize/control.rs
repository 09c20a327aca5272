//! Control flow whose course is known, and values that pass through it unchanged.

use warploom_dialect::ops::{For, If};
use warploom_dialect::{Op, OpView, Opcode, Value, Values};

use crate::driver::rewrite::Rewriter;

pub(super) fn simplify(rewriter: &mut Rewriter<'_>, op: Op) {
    let ir = rewriter.ir();
    match op.opcode(ir) {
        Opcode::If => conditional(rewriter, If::wrap(op)),
        Opcode::For => counted_loop(rewriter, For::wrap(op)),
        Opcode::Assert if op.operand(ir, 0).constant_bits(ir) == Some(1) => rewriter.erase(op),
        _ => {}
    }
}

fn conditional(rewriter: &mut Rewriter<'_>, op: If) {
    let ir = rewriter.ir();
    let (then_block, else_block) = (op.then_region(ir).entry(ir), op.else_region(ir).blocks(ir).first().copied());
    match (op.condition(ir).constant_bits(ir), else_block) {
        (Some(0), Some(block)) => rewriter.replace_with_block(*op, block, &[]),
        (Some(0), None) => rewriter.erase(*op),
        (Some(_), _) => rewriter.replace_with_block(*op, then_block, &[]),
        (None, None) => {}
        (None, Some(else_block)) => {
            let yielded = then_block.terminator(ir).operands(ir).iter().zip(else_block.terminator(ir).operands(ir));
            let agreed = op.results(ir).iter().zip(yielded).filter(|(_, (a, b))| a == b);
            let agreed = agreed.map(|(&result, (&value, _))| (result, value)).collect();
            forward(rewriter, agreed);
        }
    }
}

fn counted_loop(rewriter: &mut Rewriter<'_>, op: For) {
    let ir = rewriter.ir();
    match op.trip_count(ir) {
        Some(0) => rewriter.replace(*op, &Values::from(op.inits(ir))),
        Some(1) => {
            let args: Values = [op.lower(ir)].iter().chain(op.inits(ir)).copied().collect();
            rewriter.replace_with_block(*op, op.body(ir), &args);
        }
        _ => {
            let mut unchanged = Vec::new();
            for (index, (&init, &next)) in op.inits(ir).iter().zip(op.yielded(ir)).enumerate() {
                let arg = op.carried(ir)[index];
                if next == arg || next == init {
                    unchanged.extend([(arg, init), (op.results(ir)[index], init)]);
                }
            }
            forward(rewriter, unchanged);
        }
    }
}

/// Dead code removal then drops the slots that are left unused.
fn forward(rewriter: &mut Rewriter<'_>, replacements: Vec<(Value, Value)>) {
    for (old, new) in replacements {
        if !old.uses(rewriter.ir()).is_empty() {
            rewriter.replace_uses(old, new);
        }
    }
}
