//! Moving a loop's reads of its rings down to their first uses.

use std::iter::successors;

use warploom_dialect::ops::For;
use warploom_dialect::{Builder, Ir, Op, Opcode, Position, Traits, Type};

use crate::analysis::buffers::{allocation_of, memdesc_operands};
use crate::analysis::stages::STAGES;
use crate::schedule::sink_vectors::sink_to_first_use;

/// The copies that refill the rings stay after the reads, so they start later.
pub fn reads(ir: &mut Ir, for_op: For) {
    let body: Vec<Op> = for_op.body(ir).ops(ir).collect();
    // With no other writer, no wait for a dot and no mbarrier, the order of reads and copies is all that matters.
    let is_plain = |&op: &Op| {
        !is_on_ring(ir, op)
            || op.has(ir, Traits::VIEW)
            || matches!(op.opcode(ir), Opcode::LocalLoad | Opcode::AsyncCopy)
    };
    let is_read = |ir: &Ir, op: Op| op.opcode(ir) == Opcode::LocalLoad && is_on_ring(ir, op);
    if !body.iter().any(|&op| is_read(ir, op)) || !body.iter().all(is_plain) {
        return;
    }
    pin_single_slots(ir, &body);
    for &op in body.iter().rev() {
        // What only rearranges or widens a read goes along, or it would keep the read in its place.
        if is_read(ir, op) || matches!(op.opcode(ir), Opcode::Trans | Opcode::Reshape | Opcode::ExtF) {
            sink_to_first_use(ir, op);
        }
    }
    let Some(last_read) = for_op.body(ir).ops(ir).filter(|&op| is_read(ir, op)).last() else { return };
    let is_refill = |op: &Op| matches!(op.opcode(ir), Opcode::AsyncCopy | Opcode::AsyncCommit);
    let too_early: Vec<Op> = successors(Some(last_read), |op| op.prev(ir)).filter(is_refill).collect();
    too_early.into_iter().for_each(|op| ir.move_op(op, Position::After(last_read)));
}

/// Addresses in a ring of one slot then need no second register for their sum with its start.
fn pin_single_slots(ir: &mut Ir, body: &[Op]) {
    const INDEX: usize = 1;
    for &op in body {
        if op.opcode(ir) == Opcode::MemDescIndex
            && op.operand(ir, 0).ty(ir).as_memdesc(ir).is_some_and(|ring| ring.shape[0] == 1)
        {
            let first = Builder::before(ir, op).int(Type::I32, 0);
            ir.set_operand(op, INDEX, first);
        }
    }
}

fn is_on_ring(ir: &Ir, op: Op) -> bool {
    memdesc_operands(ir, op).filter_map(|buffer| allocation_of(ir, buffer)).any(|ring| ring.attr(ir, STAGES).is_some())
}
