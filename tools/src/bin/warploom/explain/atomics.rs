//! What each atomic does, and how wide its instruction can be.

use warploom_dialect::ops::{AtomicRmw, RmwKind};
use warploom_dialect::{Ir, Op, Opcode, Target, Type};
use warploom_passes::analysis::axis::MAX_ACCESS_BYTES;

pub fn is_atomic(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(opcode, AtomicRmw | AtomicCas | AtomicLoad | AtomicStore | AtomicPoll)
}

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

/// The most bytes that one instruction updates, if `op` is an atomic. Only additions of floats come in vectors.
pub fn widest(ir: &Ir, op: Op, target: Target) -> Option<u32> {
    let element = is_atomic(op.opcode(ir)).then(|| op.operand(ir, 0).element(ir).pointee(ir))??;
    let adds_floats = op.view::<AtomicRmw>(ir).is_some_and(|atomic| atomic.kind(ir) == RmwKind::FAdd);
    let bytes = element.element_bytes(ir);
    Some(match element {
        _ if !adds_floats => bytes,
        _ if target.has_vector_atomics() && [Type::F16, Type::BF16, Type::F32].contains(&element) => MAX_ACCESS_BYTES,
        _ if element == Type::F16 => 2 * bytes,
        _ => bytes,
    })
}
