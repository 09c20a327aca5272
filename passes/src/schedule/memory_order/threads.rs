//! The order among the threads of a block, or of a cluster, and between them and TMA.

use warploom_dialect::ops::{
    AsyncWait, Barrier, ClusterBarrier, FenceAsyncGlobal, Flag, Specialize, TmaStore, TmaStoreWait,
};
use warploom_dialect::{Block, Builder, Ir, Op, OpView, Opcode, Position, Traits, Value};

use super::run_ahead::RUNS_AHEAD;
use super::{Access, Level, Pending, State, Steps, are_apart_between_trips, place};
use crate::analysis::divergence::{Divergence, combines, has_barrier};
use crate::schedule::raise::has_distinct_addresses;

/// `warploom-order-ctas`. A kernel with roles has had its thread blocks ordered together with those.
pub fn order_blocks(ir: &mut Ir) {
    if ir.num_ctas() > 1 && ir.root().find_all::<Specialize>(ir).is_empty() {
        let bodies: Vec<Block> = ir.functions().flat_map(|function| function.blocks(ir)).collect();
        bodies.into_iter().for_each(|body| place(ir, body, &Threads::new(ir, body, true)));
    }
}

/// Runs once shared memory has its barriers, which order global memory too.
pub fn order_threads(ir: &mut Ir, body: Block) {
    place(ir, body, &Threads::new(ir, body, false));
}

struct Threads {
    spans_cluster: bool,
    has_several_warps: bool,
    has_tma: bool,
    divergence: Divergence,
}

impl Threads {
    fn new(ir: &Ir, body: Block, spans_cluster: bool) -> Self {
        let function = body.parent(ir).expect("a body has its function");
        let has_tma = function.descendants(ir).into_iter().any(|op| is_tma(ir, op));
        let has_several_warps = ir.num_warps() != Some(1);
        Self { spans_cluster, has_several_warps, has_tma, divergence: Divergence::of(ir, function) }
    }
}

impl Level for Threads {
    fn leaves(&self, ir: &Ir, access: &Access) -> Steps {
        match access.op.opcode(ir) {
            Opcode::TmaStore => Steps::WAIT,
            Opcode::AsyncCopy => Steps::COPY,
            // Every thread of the block waits for it on an mbarrier.
            Opcode::TmaLoad if !self.spans_cluster => Steps::empty(),
            Opcode::TmaLoad => Steps::COPY,
            _ if self.has_tma => Steps::FENCE | Steps::BARRIER,
            _ => Steps::BARRIER,
        }
    }

    fn needs(&self, ir: &Ir, earlier: &Access, pending: Pending, missing: Steps, later: &Access) -> Steps {
        let is_only_for_their_bytes = pending.is_from_earlier_trip && !earlier.synchronises_with(later);
        if is_only_for_their_bytes && are_apart_between_trips(ir, earlier.op, later.op) {
            return Steps::empty();
        }
        let (earlier, later, is_same_trip) = (earlier.op, later.op, !pending.is_from_earlier_trip);
        if is_same_trip && are_pieces_of_one_tile(ir, earlier, later) {
            return Steps::empty();
        }
        if is_one_thread_per_address(ir, earlier, later, is_same_trip) {
            return Steps::empty();
        }
        // One thread starts all TMA copies of its block, so its own wait is enough for the next one.
        if is_tma(ir, earlier) && is_tma(ir, later) && !self.spans_cluster {
            return missing & Steps::WAIT;
        }
        let relevant = if is_tma(ir, later) { missing - Steps::COPY } else { missing - Steps::COPY - Steps::FENCE };
        if relevant.is_empty() { relevant } else { relevant | Steps::BARRIER }
    }

    fn runs_ahead_within(&self, ir: &Ir, load: Op) -> Option<Op> {
        load.attr(ir, RUNS_AHEAD).and(load.parent(ir))
    }

    fn pass(&self, ir: &Ir, op: Op, state: &mut State) {
        // An asynchronous load counts from each wait that may end it.
        let mut end_copies = |all: bool| {
            let ended = if all { Steps::COPY } else { Steps::empty() };
            state.update(
                |_, missing| if missing.contains(Steps::COPY) { (missing | Steps::BARRIER) - ended } else { missing },
            );
        };
        match op.opcode(ir) {
            // In a cluster, TMA loads may be running too.
            Opcode::AsyncWait => {
                end_copies(AsyncWait::wrap(op).pending(ir) == 0 && !(self.spans_cluster && self.has_tma))
            }
            Opcode::WaitBarrier if self.spans_cluster => end_copies(false),
            Opcode::TmaStoreWait => {
                let wait = TmaStoreWait::wrap(op);
                if wait.written(ir).0 && wait.pending(ir) == 0 {
                    state.pass(Steps::WAIT);
                }
            }
            Opcode::FenceAsyncGlobal => state.pass(Steps::FENCE),
            Opcode::ClusterBarrier => state.pass(Steps::BARRIER),
            // The region of a reduction or a scan runs both before its barrier and after it.
            _ if combines(ir, op) && op.effects(ir).intersects(Traits::READS_GLOBAL | Traits::WRITES_GLOBAL) => {}
            _ if !self.spans_cluster && has_barrier(ir, op) => state.pass(Steps::BARRIER),
            _ => {}
        }
    }

    fn synchronise(&self, b: &mut Builder<'_>, steps: Steps) {
        let barrier = if self.spans_cluster { Opcode::ClusterBarrier } else { Opcode::Barrier };
        let Position::Before(next) = b.position else { unreachable!("the placer builds before an op") };
        // A barrier that is there already serves, if the wait and the fence go before it.
        let existing = next.prev(b.ir).filter(|prev| steps.contains(Steps::BARRIER) && prev.opcode(b.ir) == barrier);
        b.position = Position::Before(existing.unwrap_or(next));
        if steps.contains(Steps::WAIT) {
            TmaStoreWait::build(b, 0).set_written(b.ir, Flag(true));
        }
        if steps.contains(Steps::FENCE) {
            FenceAsyncGlobal::build(b);
        }
        if steps.contains(Steps::BARRIER) && existing.is_none() {
            if self.spans_cluster { _ = ClusterBarrier::build(b) } else { _ = Barrier::build(b) }
        }
    }

    /// A barrier before a store passes while the loads are under way. One before a load holds all warps to the slowest,
    /// which after a release is waiting for all its earlier writes.
    fn is_costly(&self, steps: Steps, earlier: &Access, later: &Access, repeats: bool) -> bool {
        let stalls = self.spans_cluster || !later.writes && self.has_several_warps;
        steps.contains(Steps::WAIT) || stalls && (repeats || earlier.releases) && !steps.is_empty()
    }

    fn can_enter(&self, _: &Ir, op: Op) -> bool {
        !self.divergence.contains(op)
    }

    fn can_compute(&self, ir: &Ir, value: Value) -> bool {
        self.divergence.is_uniform(ir, value)
    }
}

fn is_tma(ir: &Ir, op: Op) -> bool {
    matches!(op.opcode(ir), Opcode::TmaLoad | Opcode::TmaStore)
}

/// A tile that is too large for its buffer goes through it in pieces, which have no element in common.
fn are_pieces_of_one_tile(ir: &Ir, first: Op, second: Op) -> bool {
    let buffer = |op: Op| match op.opcode(ir) {
        Opcode::TmaStore => Some(TmaStore::wrap(op).src(ir)),
        Opcode::StoreRuns => Some(op.operand(ir, 0)),
        _ => None,
    };
    first != second && buffer(first).is_some_and(|shared| buffer(second) == Some(shared))
}

/// Whether every byte that both `first` and `second` touch is touched by one thread alone, which keeps its own order.
///
/// Without `is_same_trip`, a loop has gone round between the two.
fn is_one_thread_per_address(ir: &Ir, first: Op, second: Op, is_same_trip: bool) -> bool {
    let is_by_threads = |op: Op| matches!(op.opcode(ir), Opcode::Load | Opcode::Store) || op.opcode(ir).is_atomic();
    if !is_by_threads(first) || !is_by_threads(second) {
        return false;
    }
    // Of the threads that hold a single element, the first one writes it. In a combining region, each has its own.
    let is_by_first_thread = |op: Op| {
        let is_single = op.operand(ir, 0).shape(ir).iter().all(|&size| size == 1);
        op.opcode(ir) != Opcode::Load && is_single && !op.ancestors(ir).any(|outer| combines(ir, outer))
    };
    if is_by_first_thread(first) && is_by_first_thread(second) {
        return true;
    }
    let pointers = first.operand(ir, 0);
    let mut around = pointers.block(ir).and_then(|block| block.parent(ir)).into_iter().flat_map(|op| op.ancestors(ir));
    let is_fixed = is_same_trip || !around.any(|op| matches!(op.opcode(ir), Opcode::For | Opcode::While));
    pointers == second.operand(ir, 0)
        && is_fixed
        && pointers.ty(ir).layout(ir).is_some_and(|layout| layout.cluster_copy_bits() == 0)
        && has_distinct_addresses(ir, pointers, None, None)
}
