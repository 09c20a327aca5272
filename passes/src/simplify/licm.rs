//! Loop-invariant code motion: an op that gives the same in every iteration runs once, before the loop.
//!
//! The loop may run zero times, so only ops that are harmless with any operands move.

use warploom_dialect::{Block, Ir, Op, Opcode, Position, Traits};

pub fn run(ir: &mut Ir) {
    // In the order of the text, an op's operands have already gone as far out as they can.
    for op in ir.root().descendants(ir) {
        if enclosing_loop(ir, op).is_none() || !may_speculate(ir, op) {
            continue;
        }
        while let Some((owner, _)) = enclosing_loop(ir, op).filter(|&(_, body)| !uses_values_of(ir, op, body)) {
            ir.move_op(op, Position::Before(owner));
        }
    }
}

/// The loop in which `op` directly stands, and its block there.
fn enclosing_loop(ir: &Ir, op: Op) -> Option<(Op, Block)> {
    let block = op.block(ir)?;
    let owner = block.parent(ir)?;
    matches!(owner.opcode(ir), Opcode::For | Opcode::While).then_some((owner, block))
}

fn uses_values_of(ir: &Ir, op: Op, block: Block) -> bool {
    let uses = |op: Op| op.operands(ir).iter().any(|operand| operand.block(ir) == Some(block));
    let mut found = uses(op);
    op.walk(ir, &mut |nested| found |= uses(nested));
    found
}

fn may_speculate(ir: &Ir, op: Op) -> bool {
    use Opcode::*;
    let divisor = || op.operand(ir, 1).constant_int(ir);
    match op.opcode(ir) {
        DivUI | RemUI | CeilDivUI => divisor().is_some_and(|divisor| divisor != 0),
        DivSI | RemSI | CeilDivSI | FloorDivSI => divisor().is_some_and(|divisor| divisor != 0 && divisor != -1),
        // A hoisted accumulator would hold registers for the whole loop.
        Dot | DotScaled => false,
        // These index memory by their operands, or may.
        Gather | Histogram | InlineAsm => false,
        Reduce | Scan => {
            let mut body = op.blocks(ir).flat_map(|block| block.ops(ir));
            body.all(|nested| nested.has(ir, Traits::TERMINATOR) || may_speculate(ir, nested))
        }
        _ => op.regions(ir).is_empty() && !op.has(ir, Traits::TERMINATOR) && op.own_effects(ir).is_empty(),
    }
}
