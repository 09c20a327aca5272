//! One op's access to global memory, and whether two accesses must keep their order.

use warploom_dialect::ops::{AtomicRmw, For, Func, MemSemantic, RmwKind};
use warploom_dialect::{Ir, Op, Opcode, Traits, Value};

use crate::analysis::divergence::is_loop;
use crate::analysis::roots::Root;
use crate::schedule::raise::has_distinct_addresses;

/// On the copies of a store from an unrolled loop: a number that they share, which says that no two write the same byte.
pub const TRIPS_OF: &str = "warploom.trips_of";

#[derive(Clone, Copy, Debug)]
pub struct Access {
    pub op: Op,
    /// `None` for inline assembly. What it touches is unknown, so only atomics that release or acquire order it.
    root: Option<Root>,
    pub writes: bool,
    /// Whether it hands all earlier accesses of the program to other programs.
    pub releases: bool,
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
            acquires: matches!(semantic, Some(MemSemantic::Acquire | MemSemantic::AcqRel)) && !is_float_sum(ir, op),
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
        if are_apart_as_unrolled(ir, self.op, later.op) {
            return false;
        }
        (self.writes || later.writes) && root.may_overlap(ir, later_root) && !commute(ir, self.op, later.op)
    }

    /// Whether other programs count on the order of the two, whichever bytes they touch.
    pub fn synchronises_with(&self, later: &Self) -> bool {
        self.acquires || later.releases
    }
}

/// Whether two accesses are different copies of a store that [never writes a byte twice](TRIPS_OF).
pub fn are_apart_as_unrolled(ir: &Ir, first: Op, second: Op) -> bool {
    first != second && first.attr(ir, TRIPS_OF).is_some_and(|group| second.attr(ir, TRIPS_OF) == Some(group))
}

/// Whether two accesses in the body of a loop go through the same pointers, and no two trips have an address in common. So
/// it is in a loop that updates a row in place, block by block. The loop must be an outermost one, which runs only once.
pub fn are_apart_between_trips(ir: &Ir, first: Op, second: Op) -> bool {
    let is_by_pointers = |op: Op| matches!(op.opcode(ir), Opcode::Load | Opcode::Store | Opcode::AtomicRmw);
    let Some(for_op) = first.parent(ir).and_then(|parent| parent.view::<For>(ir)) else { return false };
    let is_outermost = || !for_op.ancestors(ir).skip(1).any(|outer| is_loop(ir, outer));
    let common_mask = || mask_of(ir, first).filter(|&mask| mask_of(ir, second) == Some(mask));
    is_by_pointers(first)
        && is_by_pointers(second)
        && first.block(ir) == second.block(ir)
        && first.operand(ir, 0) == second.operand(ir, 0)
        && is_outermost()
        && has_distinct_addresses(ir, first.operand(ir, 0), common_mask(), Some(for_op))
}

pub fn mask_of(ir: &Ir, access: Op) -> Option<Value> {
    named_operands(ir, access, "mask").first().copied()
}

/// The operands of `op` in the group of this name. None if it has no such group.
pub fn named_operands<'a>(ir: &'a Ir, op: Op, name: &str) -> &'a [Value] {
    let group = op.opcode(ir).def().operands.iter().position(|group| group.name == name);
    group.map_or(&[], |group| op.operand_group(ir, group))
}

/// Whether `op` adds computed floats to memory, and nothing reads what it found there. The program learns nothing from it, so it
/// has nothing to acquire. An addition of a constant may be meant as a fence.
fn is_float_sum(ir: &Ir, op: Op) -> bool {
    op.view::<AtomicRmw>(ir).is_some_and(|update| {
        update.kind(ir) == RmwKind::FAdd && update.is_unused(ir) && update.value(ir).constant_bits(ir).is_none()
    })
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
