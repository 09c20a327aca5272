//! Which writes a load may pass. It is found out before loops are unrolled, so that one check covers all their trips.

use rustc_hash::FxHashSet;
use warploom_dialect::ops::For;
use warploom_dialect::{Block, Ir, Op};

use super::fallback::{Fallback, can_copy_from};
use super::unroll::Origins;
use super::{Kind, Room};
use crate::analysis::divergence::Divergence;
use crate::analysis::roots::Root;
use crate::schedule::memory_order::are_apart_between_trips;
use crate::schedule::memory_order::ranges::{self, Pair};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Overlap {
    Never,
    /// Only if the range check says so.
    Checked,
    Possible,
}

#[derive(Default)]
pub(super) struct Hazards {
    /// The pairs of a write and a load that the range check covers.
    checked: FxHashSet<Pair>,
    /// Those in one loop that can only meet within a trip.
    apart_between_trips: FxHashSet<Pair>,
    fallback: Option<Fallback>,
}

impl Hazards {
    /// `loops` are those of `block` that are about to be unrolled. Without any, a check would cost more than it saves, since
    /// each thread runs about ten instructions for each pair.
    pub(super) fn find(ir: &mut Ir, block: Block, loops: &[For], room: Room, divergence: &Divergence) -> Self {
        let (mut found, mut pairs, mut anchor) = (Self::default(), Vec::new(), None);
        if loops.is_empty() {
            return found;
        }
        let mut writes = Vec::new();
        for op in block.ops(ir) {
            let unrolled = loops.iter().find(|for_op| ***for_op == op);
            let ops: Vec<Op> = unrolled.map_or(vec![op], |for_op| for_op.body(ir).ops(ir).collect());
            if unrolled.is_none() && Kind::of(ir, op) == Kind::Fence {
                writes.clear();
            }
            // A loop's later writes come before the loads of its next trip.
            writes.extend(ops.iter().copied().filter(|&inner| Kind::of(ir, inner) == Kind::Write));
            for load in
                ops.into_iter().filter(|&inner| Kind::of(ir, inner) == Kind::Load && room.is_worth_holding(ir, inner))
            {
                for &write in writes.iter().filter(|&&write| may_overlap(ir, write, load)) {
                    if are_apart_between_trips(ir, write, load) {
                        found.apart_between_trips.insert(pair(write, load));
                    } else {
                        pairs.push(pair(write, load));
                        anchor.get_or_insert(op);
                    }
                }
            }
        }
        let is_uniform = |ir: &Ir, value| divergence.is_uniform(ir, value);
        if let Some(anchor) = anchor.filter(|&anchor| can_copy_from(ir, anchor))
            && let (Some(overlap), checked) = ranges::check(ir, anchor, &pairs, &is_uniform)
        {
            (found.fallback, found.checked) = (Some(Fallback::copy_from(ir, anchor, overlap)), checked);
        }
        found
    }

    /// What runs if the range check fails, unless that has turned out to be constant.
    pub(super) fn fallback(&self, ir: &Ir) -> Option<Fallback> {
        self.fallback.filter(|fallback| !fallback.op().is_erased(ir))
    }

    /// Whether `load` may read what `write` has written before it.
    pub(super) fn between(&self, ir: &Ir, origins: &Origins, write: Op, load: Op) -> Overlap {
        let origin = |access: Op| origins.get(&access).copied().unwrap_or((access, 0));
        let ((written, write_trip), (loaded, load_trip)) = (origin(write), origin(load));
        let is_apart = write_trip != load_trip && self.apart_between_trips.contains(&pair(written, loaded));
        if is_apart || !may_overlap(ir, write, load) {
            Overlap::Never
        } else if self.checked.contains(&pair(written, loaded)) && self.fallback(ir).is_some() {
            Overlap::Checked
        } else {
            Overlap::Possible
        }
    }
}

fn pair(write: Op, load: Op) -> Pair {
    Pair { earlier: write, later: load, is_same_trip: false }
}

fn may_overlap(ir: &Ir, write: Op, load: Op) -> bool {
    let roots = Root::accessed_by(ir, write).zip(Root::accessed_by(ir, load));
    roots.is_none_or(|(written, read)| written.may_overlap(ir, read))
}
