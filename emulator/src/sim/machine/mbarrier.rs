//! The state of mbarriers. It is kept beside shared memory, whose bytes only record who touched it.

use super::clocks::{Agent, Clocks, Stamp};
use super::context::Context;
use super::history::Kind;
use crate::sim::types::Space;
use crate::sim::{Result, ensure, fault};

const BYTES: usize = 8;
/// The bound on a count of arrivals and on a count of bytes.
const LIMIT: i64 = 1 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct MbarrierId {
    pub block: usize,
    pub offset: usize,
}

pub struct Mbarrier {
    /// With `events`, it outlives an invalidation, so that old stamps keep their meaning.
    agent: Agent,
    events: u32,
    is_valid: bool,
    expected: i64,
    pending: i64,
    bytes: i64,
    /// How many phases have completed.
    pub phase: u64,
    released: Clocks,
    /// What a wait for the last completed phase learns.
    pub completed: Clocks,
}

/// A change of an mbarrier's counts.
#[derive(Default)]
pub struct Signal<'a> {
    pub arrivals: i64,
    /// Bytes expected, or if negative, delivered.
    pub bytes: i64,
    /// Whether later phases expect that many fewer arrivals.
    pub drops: bool,
    pub releases: Option<&'a Clocks>,
}

impl Mbarrier {
    /// The stamp of an asynchronous operation that completes in the current phase.
    pub fn next_event(&mut self) -> Stamp {
        self.events += 1;
        self.released.advance(self.agent, self.events);
        (self.agent, self.events)
    }
}

impl Context<'_, '_> {
    pub fn mbarrier_at(&self, space: Space, address: u64) -> Result<MbarrierId> {
        self.shared_place(space, address, BYTES, BYTES).map(|(block, offset)| MbarrierId { block, offset })
    }

    pub fn mbarrier(&mut self, id: MbarrierId) -> Result<&mut Mbarrier> {
        let mbarrier = self.cluster.mbarriers.get_mut(&id).filter(|mbarrier| mbarrier.is_valid);
        mbarrier.ok_or_else(|| fault!(Uninitialised, "there is no initialised mbarrier at {:#x}", id.offset))
    }

    /// Checks that `lanes` may use an mbarrier, which they may only after its initialisation.
    pub fn touch_mbarrier(&mut self, id: MbarrierId, lanes: u32) -> Result<()> {
        ensure!(id.block < self.cluster.blocks.len(), OutOfBounds, "the cluster has no block {}", id.block);
        self.check_shared(id.block, id.offset, BYTES)?;
        self.mbarrier(id)?;
        self.observe_shared(id.block, (id.offset, BYTES), self.access(Kind::Atomic, lanes), None, None)
    }

    /// Initialises an mbarrier for `count` arrivals, or with no count, invalidates it.
    pub fn reset_mbarrier(&mut self, id: MbarrierId, lane: usize, count: Option<u64>) -> Result<()> {
        let expected = count.unwrap_or(1) as i64;
        ensure!((1..LIMIT).contains(&expected), Undefined, "an mbarrier cannot count {expected} arrivals");
        // Threads that initialise it alike do not race.
        let image = count.unwrap_or(0).to_le_bytes();
        self.observe_shared(id.block, (id.offset, BYTES), self.access(Kind::Write, 1 << lane), Some(&image), None)?;
        let fresh = (Agent::mbarrier(self.cluster.warps.len(), self.cluster.mbarriers.len()), 0);
        let (agent, events) = self.cluster.mbarriers.get(&id).map_or(fresh, |old| (old.agent, old.events));
        let (is_valid, released, completed) = (count.is_some(), Clocks::default(), Clocks::default());
        let mbarrier =
            Mbarrier { agent, events, is_valid, expected, pending: expected, bytes: 0, phase: 0, released, completed };
        self.cluster.mbarriers.insert(id, mbarrier);
        Ok(())
    }

    /// Gives the phase that the signal fell in.
    pub fn signal_mbarrier(&mut self, id: MbarrierId, signal: Signal) -> Result<u64> {
        self.cluster.timeouts = 0;
        let mbarrier = self.mbarrier(id)?;
        let phase = mbarrier.phase;
        mbarrier.pending -= signal.arrivals;
        mbarrier.bytes += signal.bytes;
        mbarrier.expected -= if signal.drops { signal.arrivals } else { 0 };
        let offset = id.offset;
        ensure!(
            mbarrier.pending >= 0,
            Undefined,
            "the mbarrier at {offset:#x} gets more arrivals than its phase expects"
        );
        ensure!(mbarrier.bytes.abs() < LIMIT, Undefined, "the byte count of the mbarrier at {offset:#x} overflows");
        signal.releases.into_iter().for_each(|clocks| mbarrier.released.join(clocks));
        if mbarrier.pending == 0 && mbarrier.bytes == 0 {
            mbarrier.phase += 1;
            mbarrier.pending = mbarrier.expected;
            mbarrier.completed.clone_from(&mbarrier.released);
        }
        Ok(phase)
    }
}
