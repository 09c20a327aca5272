//! What a loop may do to global memory, which decides whether a load can run ahead in it.

use warploom_dialect::ops::{AtomicRmw, MemSemantic};
use warploom_dialect::{Ir, Op, Opcode, Traits};

use crate::analysis::roots::Root;

pub struct Writes {
    roots: Vec<Root>,
    /// Whether it waits for others, who may write anything.
    synchronises: bool,
}

/// Why a read may see a write.
#[derive(Clone, Copy)]
pub enum Conflict {
    SameParameter,
    Synchronises,
    UntracedRead,
    UntracedWrite,
}

/// Whether `op` is a read-modify-write that acquires or releases.
pub fn is_ordering_update(ir: &Ir, op: Op) -> bool {
    op.view::<AtomicRmw>(ir).is_some_and(|atomic| atomic.semantic(ir) != MemSemantic::Relaxed)
}

impl Writes {
    /// A loop that has a barrier, or spins on an atomic, synchronises.
    pub fn of(ir: &Ir, scope: Op) -> Self {
        Self::of_ops(ir, scope.descendants(ir).into_iter(), |_| false)
    }

    /// Likewise, where an atomic for which `is_behind` holds comes after all the loads in question.
    pub fn of_ops(ir: &Ir, ops: impl Iterator<Item = Op>, is_behind: impl Fn(Op) -> bool) -> Self {
        let (mut roots, mut synchronises) = (Vec::new(), false);
        for op in ops {
            match op.opcode(ir) {
                Opcode::AtomicCas | Opcode::AtomicLoad | Opcode::AtomicPoll | Opcode::Barrier => synchronises = true,
                _ if is_ordering_update(ir, op) && !is_behind(op) => synchronises = true,
                _ if op.has(ir, Traits::WRITES_GLOBAL) => {
                    roots.extend(Root::accessed_by(ir, op).filter(|root| !roots.contains(root)))
                }
                _ => {}
            }
        }
        Self { roots, synchronises }
    }

    pub fn is_empty(&self) -> bool {
        self.roots.is_empty() && !self.synchronises
    }

    /// Why `op` reads memory that may be written, if it does.
    pub fn conflict(&self, ir: &Ir, op: Op) -> Option<Conflict> {
        if self.is_empty() {
            return None;
        }
        match Root::accessed_by(ir, op)? {
            _ if self.synchronises => Some(Conflict::Synchronises),
            Root::Unknown => Some(Conflict::UntracedRead),
            read if self.roots.contains(&read) => Some(Conflict::SameParameter),
            _ => self.roots.contains(&Root::Unknown).then_some(Conflict::UntracedWrite),
        }
    }
}
