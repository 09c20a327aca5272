//! What each atomic does, and how wide its instruction can be.

use warploom_dialect::ops::AtomicRmw;
use warploom_dialect::{Ir, Op, Opcode, Target};
use warploom_passes::analysis::access;

pub fn operation(ir: &Ir, op: Op) -> Option<&'static str> {
    Some(match op.opcode(ir) {
        Opcode::AtomicRmw => op.view::<AtomicRmw>(ir)?.kind(ir).keyword(),
        Opcode::AtomicCas => "cas",
        Opcode::AtomicLoad => "load",
        Opcode::AtomicStore => "store",
        Opcode::AtomicPoll => "poll",
        _ => return None,
    })
}

/// The most bytes that one instruction updates, if `op` is an atomic.
pub fn widest(ir: &Ir, op: Op, target: Target) -> Option<u32> {
    let element = op.opcode(ir).is_atomic().then(|| op.operand(ir, 0).element(ir).pointee(ir))??;
    let elements = op.view::<AtomicRmw>(ir).map_or(1, |update| access::widest_update(ir, update, target));
    Some(elements * element.element_bytes(ir))
}
