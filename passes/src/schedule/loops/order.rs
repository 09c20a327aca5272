//! Keeps the producer's loads in program order with the consumers' stores, and in a cluster all accesses of its blocks.
//!
//! Where the two roles must not pass each other, they meet at a `wl.role_barrier`. That empties the rings, so it is under
//! a range check wherever one can be built. It is never inside a pipelined loop, where it would deadlock.

use rustc_hash::{FxHashMap, FxHashSet};
use warploom_dialect::ops::{FenceAsyncGlobal, Flag, For, If, IntPredicate, RoleBarrier, TmaStoreWait};
use warploom_dialect::{Block, Builder, Ir, Op, Traits, Value};

use crate::analysis::divergence::is_control;
use crate::analysis::slice;
use crate::driver::regions::arm;
use crate::schedule::loops::plan::PipelinedLoop;
use crate::schedule::loops::plan::legality::is_repeatable;
use crate::schedule::memory_order::run_ahead::excepted_within;
use crate::schedule::memory_order::{Access, Level, Pending, State, Steps, place};

pub struct Roles {
    fed_loops: Vec<For>,
    /// The tiles that are loaded before a loop, each with the loop at whose start it is waited for.
    preloaded: Vec<(Op, For)>,
    /// The values that the producer computes.
    computed: FxHashSet<Value>,
    /// The producer's loads, each with the loop within which it may run ahead of stores, if there is one.
    loads: FxHashMap<Op, Option<Op>>,
    spans_cluster: bool,
}

impl Roles {
    pub fn new(ir: &Ir, loops: &[PipelinedLoop]) -> Self {
        let (mut computed, mut loads) = (FxHashSet::default(), FxHashMap::default());
        for (pipelined, tile) in loops.iter().flat_map(|pipelined| pipelined.tiles().map(move |tile| (pipelined, tile)))
        {
            let sources = tile.sources(ir);
            for read in sources.iter().filter_map(|value| value.op(ir)).filter(|op| op.has(ir, Traits::READS_GLOBAL)) {
                loads.insert(read, None);
            }
            let is_in_loop = tile.load.parent(ir) == Some(*pipelined.for_op);
            loads.insert(tile.load, excepted_within(ir, pipelined.for_op, tile.load).filter(|_| is_in_loop));
            computed.extend(sources);
        }
        Self {
            fed_loops: loops.iter().map(|pipelined| pipelined.for_op).collect(),
            preloaded: loops
                .iter()
                .flat_map(|pipelined| pipelined.preloaded.iter().map(|group| (group.tiles[0].load, pipelined.for_op)))
                .collect(),
            computed,
            loads,
            spans_cluster: ir.num_ctas() > 1,
        }
    }

    /// Whether the roles cannot meet right before `op`.
    pub fn cannot_meet_at(&self, ir: &Ir, op: Op) -> bool {
        self.fed_loop_around(ir, op).is_some()
            || op.ancestors(ir).any(|outer| is_control(ir, outer) && !self.can_enter(ir, outer))
    }

    /// Places the barriers in `body`, the kernel's block, which is not yet split into roles.
    pub fn order(&self, ir: &mut Ir, body: Block) {
        let scalars = if self.spans_cluster { Vec::new() } else { self.overwritable_scalars(ir, body) };
        for &for_op in &self.fed_loops {
            if !scalars.iter().all(|&read| self.precedes_a_preload(ir, read, for_op)) {
                meet_if_empty(ir, for_op);
            }
        }
        place(ir, body, self);
    }

    /// What the producer loads outside the pipelined loops, and a store may change.
    fn overwritable_scalars(&self, ir: &Ir, body: Block) -> Vec<Op> {
        let ops = body.parent(ir).map_or_else(Vec::new, |kernel| kernel.descendants(ir));
        let accesses: Vec<Access> = ops.into_iter().filter_map(|op| Access::of(ir, op)).collect();
        let scalars = accesses.iter().filter(|read| self.loads.contains_key(&read.op) && !self.is_awaited(ir, read.op));
        scalars.filter(|read| accesses.iter().any(|write| read.conflicts_with(ir, write))).map(|read| read.op).collect()
    }

    /// Whether the producer does `read` before a tile that the consumers have waited for when `for_op` starts.
    fn precedes_a_preload(&self, ir: &Ir, read: Op, for_op: For) -> bool {
        self.preloaded.iter().any(|&(load, awaited_at)| {
            let is_awaited =
                awaited_at == for_op || awaited_at.block(ir) == for_op.block(ir) && awaited_at.is_before(ir, *for_op);
            let beside_the_read = read.block(ir).and_then(|block| load.ancestor_in(ir, block));
            is_awaited && beside_the_read.is_some_and(|later| read.is_before(ir, later))
        })
    }

    /// Whether the consumers surely wait for this load of the producer's, or for one that follows it, before any store.
    fn is_awaited(&self, ir: &Ir, load: Op) -> bool {
        self.preloaded.iter().any(|&(tile, _)| tile == load) || self.fed_loop_around(ir, load).is_some()
    }

    fn fed_loop_around(&self, ir: &Ir, op: Op) -> Option<Op> {
        op.ancestors(ir).skip(1).find(|outer| self.fed_loops.iter().any(|for_op| **for_op == *outer))
    }

    fn can_compute_all(&self, ir: &Ir, sources: &[Value]) -> bool {
        let needs_no_load = |value: Value| value.op(ir).is_none_or(|op| op.own_effects(ir).is_empty());
        sources
            .iter()
            .all(|&value| self.computed.contains(&value) || is_repeatable(ir, value, false) && needs_no_load(value))
    }
}

/// Once the consumers have waited for a tile, the producer has done all loads before it. A loop with no trips has no tile.
fn meet_if_empty(ir: &mut Ir, for_op: For) {
    if for_op.trip_count(ir).is_none_or(|trips| trips == 0) {
        let b = &mut Builder::before(ir, *for_op);
        let is_empty = b.compare(IntPredicate::Sge, for_op.lower(b.ir), for_op.upper(b.ir));
        let branch = If::build(b, &[], is_empty);
        RoleBarrier::build(&mut arm(ir, branch, 0));
    }
}

impl Level for Roles {
    fn leaves(&self, ir: &Ir, access: &Access) -> Steps {
        let is_producers = self.loads.contains_key(&access.op);
        let is_awaited = is_producers && self.is_awaited(ir, access.op);
        match access.writes {
            true => Steps::WAIT | Steps::BARRIER,
            false if self.spans_cluster || is_producers && !is_awaited => Steps::BARRIER,
            false => Steps::empty(),
        }
    }

    fn needs(&self, _: &Ir, earlier: &Access, _: Pending, missing: Steps, later: &Access) -> Steps {
        let involves_producer = [earlier, later].iter().any(|access| self.loads.contains_key(&access.op));
        if involves_producer || self.spans_cluster { missing | Steps::BARRIER } else { Steps::empty() }
    }

    /// Within a pipelined loop, the plan has only loads that may run ahead.
    fn runs_ahead_within(&self, ir: &Ir, load: Op) -> Option<Op> {
        self.loads.get(&load)?.or(self.fed_loop_around(ir, load))
    }

    fn pass(&self, ir: &Ir, op: Op, state: &mut State) {
        if op.view::<TmaStoreWait>(ir).is_some() {
            state.pass(Steps::WAIT);
        } else if op.view::<RoleBarrier>(ir).is_some() {
            state.pass(Steps::BARRIER);
        } else if !self.spans_cluster && self.fed_loops.iter().any(|for_op| **for_op == op) {
            state.update(|pending, missing| if pending.writes { missing } else { Steps::empty() });
        }
    }

    /// It is not yet known which stores TMA will do, so any is waited for, and any is fenced for the producer's TMA loads.
    fn synchronise(&self, b: &mut Builder<'_>, steps: Steps) {
        if steps.contains(Steps::WAIT) {
            TmaStoreWait::build(b, 0).set_written(b.ir, Flag(true));
            FenceAsyncGlobal::build(b);
        }
        RoleBarrier::build(b);
    }

    fn is_costly(&self, steps: Steps, _: &Access, _: &Access, repeats: bool) -> bool {
        // A cluster is never made persistent, so there a meeting outside all loops holds back no other program's loads.
        !steps.is_empty() && (repeats || !self.spans_cluster)
    }

    fn can_enter(&self, ir: &Ir, op: Op) -> bool {
        self.can_compute_all(ir, &slice::sources(ir, [op].into_iter(), [].into_iter()))
    }

    fn can_compute(&self, ir: &Ir, value: Value) -> bool {
        self.can_compute_all(ir, &slice::sources(ir, [].into_iter(), [value].into_iter()))
    }
}
