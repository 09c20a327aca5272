//! What a loop may do to global memory, which decides whether a load can run ahead in it.

use warploom_dialect::ops::{AtomicRmw, MemSemantic};
use warploom_dialect::{Ir, Op, OpView, Opcode, Traits};

use crate::analysis::roots::Root;

pub struct Writes(Vec<Root>);

impl Writes {
    /// A loop that has a barrier, or spins on an atomic, waits for others, who may write anything.
    pub fn of(ir: &Ir, scope: Op) -> Self {
        let mut roots = Vec::new();
        scope.walk(ir, &mut |op| {
            let root = match op.opcode(ir) {
                Opcode::AtomicCas | Opcode::AtomicLoad | Opcode::AtomicPoll | Opcode::Barrier => Some(Root::Unknown),
                Opcode::AtomicRmw if AtomicRmw::wrap(op).semantic(ir) != MemSemantic::Relaxed => Some(Root::Unknown),
                _ if op.has(ir, Traits::WRITES_GLOBAL) => Root::accessed_by(ir, op),
                _ => None,
            };
            roots.extend(root.filter(|root| !roots.contains(root)));
        });
        Self(roots)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `op` reads memory that may be written.
    pub fn reach(&self, ir: &Ir, op: Op) -> bool {
        !self.is_empty()
            && Root::accessed_by(ir, op).is_some_and(|read| self.0.iter().any(|root| root.may_overlap(read)))
    }
}
