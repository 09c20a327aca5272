//! Vector clocks, which say what happened before what whatever order the scheduler chose.
//!
//! An agent is anything whose events are numbered: a warp, one of its queues of asynchronous work, or an mbarrier.
//! An event is ordered before an observer when the observer's clock for that agent has reached the event's number.

/// The time of an operation that has not completed, which no clock reaches.
pub const IN_FLIGHT: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Agent(u32);

/// An event: its agent and its number.
pub type Stamp = (Agent, u32);

/// The agents that come with each warp.
#[derive(Clone, Copy)]
pub enum Role {
    /// Its time advances whenever the warp synchronises.
    Threads,
    /// The time of `Threads` at the last `fence.proxy.async`.
    ProxyFence,
    /// The time of `Threads` up to which some warp that knew of it has executed `fence.proxy.async`.
    ProxyRelay,
    /// Like `ProxyRelay`, for the fences that cover global memory.
    GlobalProxyFence,
    /// The time of `Threads` at the last `tcgen05.fence::before_thread_sync`.
    TensorFence,
    /// Counts the `wgmma`s of the warpgroup that the warp leads, or the warp's `tcgen05.mma`s and `tcgen05.cp`s.
    Mma,
    /// Counts bulk copies to global memory that have read their source, and tiled copies that have read their map.
    BulkReads,
    /// Counts those that have also written their destination.
    BulkWrites,
}

const ROLES: usize = Role::BulkWrites as usize + 1;

impl Agent {
    pub fn of(warp: usize, role: Role) -> Self {
        Self((warp * ROLES + role as usize) as u32)
    }

    /// The agent of the `index`th mbarrier in a cluster of `warps` warps.
    pub fn mbarrier(warps: usize, index: usize) -> Self {
        Self((warps * ROLES + index) as u32)
    }

    pub fn warp(self) -> usize {
        self.0 as usize / ROLES
    }
}

#[derive(Clone, Default)]
pub struct Clocks(Vec<u32>);

impl Clocks {
    #[inline]
    pub fn get(&self, agent: Agent) -> u32 {
        self.0.get(agent.0 as usize).copied().unwrap_or(0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn advance(&mut self, agent: Agent, time: u32) {
        let index = agent.0 as usize;
        self.0.resize(self.0.len().max(index + 1), 0);
        self.0[index] = self.0[index].max(time);
    }

    /// Learns all that `other` knows.
    pub fn join(&mut self, other: &Self) {
        self.0.resize(self.0.len().max(other.0.len()), 0);
        self.0.iter_mut().zip(&other.0).for_each(|(time, other)| *time = (*time).max(*other));
    }

    /// What both know.
    pub fn meet(&self, other: &Self) -> Self {
        Self(self.0.iter().zip(&other.0).map(|(time, other)| *time.min(other)).collect())
    }
}
