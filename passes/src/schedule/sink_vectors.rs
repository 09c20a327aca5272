//! In a loop of chained dots, loads each vector where it is first used.
//!
//! The gradients of attention are often written with all loads at the top of the trip. The scheduler fetches them a trip
//! ahead in any case, so that only holds their registers across the dots, where there are none to spare.

use warploom_dialect::ops::For;
use warploom_dialect::{Ir, Op, Opcode, Position, Traits};

use crate::analysis::origin::has_chained_wgmma;
use crate::analysis::values::first_user_in;

pub fn run(ir: &mut Ir) {
    for for_op in ir.root().find_all::<For>(ir) {
        // A load must not pass a store, or anything else that another program could answer.
        if !has_chained_wgmma(ir, for_op) || for_op.effects(ir).intersects(Traits::KEEPS_ALIVE) {
            continue;
        }
        for op in for_op.body(ir).ops(ir).filter(|&op| loads_a_vector(ir, op)).collect::<Vec<_>>().into_iter().rev() {
            sink_to_first_use(ir, op);
        }
    }
}

/// Whether `op` is a load of a vector of floats, or only gives such a load another layout or shape.
fn loads_a_vector(ir: &Ir, op: Op) -> bool {
    match op.opcode(ir) {
        Opcode::Load => op.result(ir).shape(ir).len() == 1 && op.result(ir).element(ir).as_float(ir).is_some(),
        Opcode::ConvertLayout | Opcode::ExpandDims => op
            .operand(ir, 0)
            .op(ir)
            .is_some_and(|source| source.block(ir) == op.block(ir) && loads_a_vector(ir, source)),
        _ => false,
    }
}

/// Moves `op` down to the first op of its block that uses its result.
pub(super) fn sink_to_first_use(ir: &mut Ir, op: Op) {
    if let Some(first) = op.block(ir).and_then(|block| first_user_in(ir, op.result(ir), block)) {
        ir.move_op(op, Position::Before(first));
    }
}
