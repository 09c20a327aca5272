//! One op's access to global memory, and whether two accesses must keep their order.

use warploom_dialect::ops::{AtomicRmw, Func, MemSemantic, RmwKind};
use warploom_dialect::{Ir, Op, Opcode, Traits};

use crate::analysis::roots::Root;

#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub op: Op,
    /// `None` for inline assembly. What it touches is unknown, so only atomics that release or acquire order it.
    root: Option<Root>,
    pub writes: bool,
    /// Whether it hands all earlier accesses of the program to other programs.
    releases: bool,
    /// Whether all later accesses of the program must see what other programs have handed to it.
    acquires: bool,
}

impl Access {
    pub fn of(ir: &Ir, op: Op) -> Option<Self> {
        let root = Root::accessed_by(ir, op);
        let is_assembly = op.opcode(ir) == Opcode::InlineAsm && !op.own_effects(ir).is_empty();
        let semantic = op.get::<MemSemantic>(ir, "sem");
        (root.is_some() || is_assembly).then(|| Self {
            op,
            root,
            writes: op.has(ir, Traits::WRITES_GLOBAL),
            releases: matches!(semantic, Some(MemSemantic::Release | MemSemantic::AcqRel)),
            acquires: matches!(semantic, Some(MemSemantic::Acquire | MemSemantic::AcqRel)),
        })
    }

    /// Whether `later` must take effect after this access.
    pub fn conflicts_with(&self, ir: &Ir, later: &Self) -> bool {
        if self.op == later.op && commute(ir, self.op, later.op) {
            return false;
        }
        if self.synchronises_with(later) {
            return true;
        }
        let (Some(root), Some(later_root)) = (self.root, later.root) else { return false };
        let are_stores = [self.op, later.op].iter().all(|op| !op.has(ir, Traits::READS_GLOBAL));
        if are_stores && root == later_root && root.promises(ir, Func::STORED_ONCE) {
            return false;
        }
        (self.writes || later.writes) && root.may_overlap(ir, later_root) && !commute(ir, self.op, later.op)
    }

    /// Whether other programs count on the order of the two, whichever bytes they touch.
    pub fn synchronises_with(&self, later: &Self) -> bool {
        self.acquires || later.releases
    }
}

/// Whether two atomic updates leave the same in memory in either order, and nothing reads what they found there. The
/// order in which atomics add floats is open in any case, since it is among programs.
fn commute(ir: &Ir, first: Op, second: Op) -> bool {
    let blind_update = |op: Op| {
        let update = op.view::<AtomicRmw>(ir).filter(|update| update.is_unused(ir))?;
        (update.kind(ir) != RmwKind::Exchange).then(|| (update.kind(ir), update.value(ir).element(ir)))
    };
    blind_update(first).is_some_and(|update| blind_update(second) == Some(update))
}
