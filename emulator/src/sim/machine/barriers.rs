//! The barriers that count threads: a block's sixteen named barriers, a warpgroup's rendezvous, and the cluster's.

use super::clocks::Clocks;
use super::cluster::Cluster;
use super::context::Context;
use super::registers::Reg;
use super::warp::LANES;
use crate::sim::{Result, ensure, fault};

pub const NAMED_BARRIERS: usize = 16;

#[derive(Clone, Copy)]
pub enum Reduction {
    Count,
    All,
    Any,
}

/// One execution of an instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Position {
    pc: usize,
    trips: u32,
}

pub struct BarrierArrival {
    pub barrier: usize,
    /// How many threads take part, or none for all that have not exited.
    pub threads: Option<u32>,
    pub waits: bool,
    /// For a wait that is `.aligned`, which the warps must make together: where this warp is.
    pub position: Option<Position>,
    /// For `bar.red`: the operation, its destination, and the lanes whose predicate holds.
    pub reduction: Option<(Reduction, Reg, u32)>,
}

#[derive(Default)]
pub struct NamedBarrier {
    arrivals: Vec<(usize, BarrierArrival)>,
    released: Clocks,
}

#[derive(Default)]
pub struct ClusterBarrier {
    /// The warps that have arrived in the current phase.
    arrived: Vec<usize>,
    released: Clocks,
    /// The warps whose phase is over and that have not waited yet, with what the wait will tell them.
    free: Vec<(usize, Clocks)>,
}

impl Context<'_, '_> {
    pub fn arrive_at_barrier(&mut self, arrival: BarrierArrival) -> Result<()> {
        let (id, block) = (arrival.barrier, self.rank());
        ensure!(id < NAMED_BARRIERS, Undefined, "there is no barrier {id}: a block has {NAMED_BARRIERS}");
        if let Some(threads) = arrival.threads {
            let valid = threads > 0 && threads.is_multiple_of(LANES as u32);
            ensure!(valid, Undefined, "a barrier counts whole warps, not {threads} threads");
        }
        self.check_alignment(&arrival);
        let (barrier, warp) = (&mut self.cluster.blocks[block].barriers[id], &mut self.cluster.warps[self.warp]);
        let block_threads = (self.cluster.warps_per_block * LANES) as u32;
        for (other, earlier) in &barrier.arrivals {
            ensure!(*other != self.warp, Undefined, "the warp arrives twice in one phase of barrier {id}");
            let (expected, given) =
                (earlier.threads.unwrap_or(block_threads), arrival.threads.unwrap_or(block_threads));
            ensure!(expected == given, Undefined, "barrier {id} is in use for {expected} threads, not {given}");
        }
        barrier.released.join(&warp.release(false));
        warp.parked_at = arrival.waits.then_some(self.pc);
        barrier.arrivals.push((self.warp, arrival));
        self.cluster.open_barrier(block, id);
        Ok(())
    }

    pub fn position(&self) -> Position {
        Position { pc: self.pc, trips: self.warp().trips(self.pc) }
    }

    /// Hardware only counts arrivals. So warps that meet out of step go on, with other accesses ordered than were meant.
    fn check_alignment(&mut self, arrival: &BarrierArrival) {
        let earlier = &self.block().barriers[arrival.barrier].arrivals;
        let first = earlier.iter().find_map(|(warp, earlier)| Some((*warp, earlier.position?)));
        let (Some((other, theirs)), Some(own)) = (first, arrival.position) else { return };
        if theirs != own {
            let line = self.device.program.instructions[theirs.pc].line;
            let place = if theirs.pc == own.pc { "on another trip of a loop" } else { "at another instruction" };
            self.warn(|| fault!(Undefined, "this aligned barrier meets warp {other} {place}, on line {line}"));
        }
    }

    /// The warps of this warp's warpgroup.
    pub fn warpgroup(&self) -> Result<std::ops::Range<usize>> {
        let in_block = self.warp % self.cluster.warps_per_block;
        let whole = in_block / 4 * 4 + 4 <= self.cluster.warps_per_block;
        ensure!(whole, Undefined, "warp {in_block} is not in a warpgroup of four warps");
        let first = self.warp - in_block % 4;
        Ok(first..first + 4)
    }

    /// Sleeps until the whole warpgroup is at this instruction, and says whether this warp came last. It orders no
    /// memory accesses.
    pub fn meet_warpgroup(&mut self) -> Result<bool> {
        let (group, here) = (self.warpgroup()?, Some(self.pc));
        self.warp_mut().parked_at = here;
        let warps = &mut self.cluster.warps[group];
        let complete = warps.iter().all(|warp| warp.parked_at == here);
        if complete {
            warps.iter_mut().for_each(|warp| warp.parked_at = None);
        }
        Ok(complete)
    }

    pub fn arrive_at_cluster_barrier(&mut self, is_relaxed: bool) -> Result<()> {
        let barrier = &mut self.cluster.barrier;
        let again = barrier.arrived.contains(&self.warp) || barrier.free.iter().any(|(warp, _)| *warp == self.warp);
        ensure!(!again, Undefined, "the warp arrives at the cluster's barrier again before it has waited");
        barrier.arrived.push(self.warp);
        barrier.released.join(&self.cluster.warps[self.warp].release(is_relaxed));
        self.cluster.open_cluster_barrier();
        Ok(())
    }

    /// Says whether the warp may go on.
    pub fn pass_cluster_barrier(&mut self) -> bool {
        let free = &mut self.cluster.barrier.free;
        let Some(index) = free.iter().position(|(warp, _)| *warp == self.warp) else { return false };
        self.cluster.warps[self.warp].known.join(&free.swap_remove(index).1);
        true
    }
}

impl Cluster {
    /// Wakes the warps at a named barrier if all have come.
    pub(super) fn open_barrier(&mut self, block: usize, id: usize) {
        let live_warps = self.warps_of(block).iter().filter(|warp| warp.live != 0).count();
        let barrier = &mut self.blocks[block].barriers[id];
        let Some((_, first)) = barrier.arrivals.first() else { return };
        if barrier.arrivals.len() < first.threads.map_or(live_warps, |threads| threads as usize / LANES) {
            return;
        }
        let NamedBarrier { arrivals, released } = std::mem::take(barrier);
        let votes = arrivals.iter().filter_map(|(warp, arrival)| Some((self.warps[*warp].live, arrival.reduction?.2)));
        let (voters, ayes) =
            votes.fold((0, 0), |(voters, ayes), (live, mask)| (voters + live.count_ones(), ayes + mask.count_ones()));
        for (warp, arrival) in arrivals.into_iter().filter(|(_, arrival)| arrival.waits) {
            let warp = &mut self.warps[warp];
            warp.parked_at = None;
            warp.known.join(&released);
            if let Some((reduction, result, _)) = arrival.reduction {
                let value = match reduction {
                    Reduction::Count => ayes.into(),
                    Reduction::All => (ayes == voters).into(),
                    Reduction::Any => (ayes > 0).into(),
                };
                warp.registers.write(result, warp.live, &[value; LANES]);
            }
        }
    }

    pub(super) fn open_cluster_barrier(&mut self) {
        let barrier = &mut self.barrier;
        if self.warps.iter().all(|warp| warp.live == 0 || barrier.arrived.contains(&warp.id)) {
            let released = std::mem::take(&mut barrier.released);
            barrier.free.extend(barrier.arrived.drain(..).map(|warp| (warp, released.clone())));
        }
    }
}
