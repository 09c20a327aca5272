//! What a loop may do to global memory, which decides whether a load can run ahead in it.

use warploom_dialect::ops::{AtomicRmw, MemSemantic};
use warploom_dialect::{Ir, Op, Opcode, Traits};

use crate::analysis::roots::Root;

pub struct Writes(Vec<Root>);

/// Whether `op` is a read-modify-write that acquires or releases.
pub fn is_ordering_update(ir: &Ir, op: Op) -> bool {
    op.view::<AtomicRmw>(ir).is_some_and(|atomic| atomic.semantic(ir) != MemSemantic::Relaxed)
}

impl Writes {
    /// A loop that has a barrier, or spins on an atomic, waits for others, who may write anything.
    pub fn of(ir: &Ir, scope: Op) -> Self {
        Self::of_ops(ir, scope.descendants(ir).into_iter(), |_| false)
    }

    /// Likewise, where an atomic for which `is_behind` holds comes after all the loads in question.
    pub fn of_ops(ir: &Ir, ops: impl Iterator<Item = Op>, is_behind: impl Fn(Op) -> bool) -> Self {
        let mut roots = Vec::new();
        for op in ops {
            let root = match op.opcode(ir) {
                Opcode::AtomicCas | Opcode::AtomicLoad | Opcode::AtomicPoll | Opcode::Barrier => Some(Root::Unknown),
                _ if is_ordering_update(ir, op) && !is_behind(op) => Some(Root::Unknown),
                _ if op.has(ir, Traits::WRITES_GLOBAL) => Root::accessed_by(ir, op),
                _ => None,
            };
            roots.extend(root.filter(|root| !roots.contains(root)));
        }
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
