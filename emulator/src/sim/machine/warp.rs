//! A warp: its lanes' places in the program, its registers, and what it knows to have happened.

use std::ops::RangeInclusive;

use smallvec::{SmallVec, smallvec};

use super::clocks::{Agent, Clocks, Role};
use super::global_order::GlobalHistory;
use super::history::Kind;
use super::registers::{Loan, Reg, Registers, Version};
use super::watched::Watched;

pub const LANES: usize = 32;
pub const ALL_LANES: u32 = u32::MAX;

/// The lanes in `mask`, lowest first.
#[inline]
pub fn lanes(mut mask: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

#[inline]
pub fn mask_of(holds: impl Fn(usize) -> bool) -> u32 {
    (0..LANES).fold(0, |mask, lane| mask | u32::from(holds(lane)) << lane)
}

/// Lanes that are at the same instruction.
#[derive(Clone, Copy)]
pub struct Strand {
    pub pc: usize,
    pub mask: u32,
    /// It gets no more steps in this turn.
    pub stalled: bool,
}

/// One lane's `cp.async`, until it is waited for.
pub struct AsyncCopy {
    pub lane: usize,
    pub group: u32,
    /// Its number among the warp's copies.
    pub serial: u64,
    pub offset: usize,
    pub size: usize,
    /// The address and the size of what it reads.
    pub source: (u64, usize),
    /// The bytes, if they have yet to land.
    pub data: Option<[u8; 16]>,
}

/// Operations that are numbered as they are issued, and waited for in groups.
#[derive(Default)]
pub struct Queue {
    pub issued: u32,
    /// The last operation that was waited for.
    pub retired: u32,
    /// The last operation of each committed group.
    groups: Vec<u32>,
}

impl Queue {
    pub fn issue(&mut self) -> u32 {
        self.issued += 1;
        self.issued
    }

    pub fn commit(&mut self) {
        self.groups.push(self.issued);
    }

    /// Waits for all but the `pending` latest groups, and gives the last operation waited for so far.
    pub fn retire(&mut self, pending: usize) -> u32 {
        let done = self.groups.len().saturating_sub(pending);
        self.retired = self.groups.drain(..done).next_back().unwrap_or(self.retired);
        self.retired
    }
}

pub struct Warp {
    /// The index in the cluster.
    pub id: usize,
    pub registers: Registers,
    /// Each lane's local memory in turn.
    pub local: Vec<u8>,
    pub strands: SmallVec<[Strand; 4]>,
    /// The lanes that have not exited.
    pub live: u32,
    /// The instruction at which the warp sleeps until another warp wakes it.
    pub parked_at: Option<usize>,
    /// The instructions of each loop, and how often the warp has jumped back to its start.
    loops: Vec<(RangeInclusive<usize>, u32)>,
    /// The time that its accesses are stamped with.
    pub now: u32,
    pub known: Clocks,
    /// What it knew at its last `tcgen05.fence::after_thread_sync`.
    pub known_to_tensor_core: Clocks,
    /// What it had done and knew at its last memory fence, which is all that a relaxed arrival tells.
    known_at_fence: Clocks,
    /// What relaxed waits have heard, which it learns at its next memory fence.
    known_after_fence: Clocks,
    pub copies: Vec<AsyncCopy>,
    /// How many `cp.async` groups each lane has committed.
    pub copy_groups: [u32; LANES],
    /// How many `cp.async`s the warp has issued.
    pub copies_issued: u64,
    /// Its `wgmma`s, or its `tcgen05.mma`s and `tcgen05.cp`s.
    pub mmas: Queue,
    /// Each lane's bulk copies to global memory, and its reads of tensor maps. They are numbered across the warp.
    pub bulk: [Queue; LANES],
    /// The number of each lane's last copy to global memory.
    last_bulk_stores: [u32; LANES],
    /// The line of the last of those.
    pub bulk_store_line: u32,
    /// The ranges of tensor memory that its `tcgen05.ld`s and `tcgen05.st`s have in flight.
    pub tensor_moves: Vec<(Kind, (usize, usize))>,
    /// Registers for each thread, as `setmaxnreg` counts them.
    pub register_budget: u32,
}

impl Warp {
    pub fn new(id: usize, registers: Registers, local_bytes: usize, register_budget: u32) -> Self {
        Self {
            id,
            registers,
            local: vec![0; local_bytes * LANES],
            strands: smallvec![Strand { pc: 0, mask: ALL_LANES, stalled: false }],
            live: ALL_LANES,
            parked_at: None,
            loops: Vec::new(),
            now: 1,
            known: Clocks::default(),
            copies: Vec::new(),
            copy_groups: [0; LANES],
            mmas: Queue::default(),
            copies_issued: 0,
            bulk: Default::default(),
            last_bulk_stores: [0; LANES],
            bulk_store_line: 0,
            tensor_moves: Vec::new(),
            register_budget,
            known_to_tensor_core: Clocks::default(),
            known_at_fence: Clocks::default(),
            known_after_fence: Clocks::default(),
        }
    }

    pub fn agent(&self, role: Role) -> Agent {
        Agent::of(self.id, role)
    }

    /// Takes out the lanes to run next. Those furthest back go first, so that divergent lanes meet again.
    pub fn next_strand(&mut self) -> Option<Strand> {
        let runnable = self.strands.iter().enumerate().filter(|(_, strand)| !strand.stalled);
        let (index, _) = runnable.min_by_key(|(_, strand)| strand.pc)?;
        Some(self.strands.swap_remove(index))
    }

    /// Puts the lanes in `mask` at `pc`, with any that are already there.
    pub fn place(&mut self, pc: usize, mask: u32, stalled: bool) {
        if mask == 0 {
            return;
        }
        match self.strands.iter_mut().find(|strand| strand.pc == pc) {
            Some(strand) => *strand = Strand { pc, mask: strand.mask | mask, stalled },
            None => self.strands.push(Strand { pc, mask, stalled }),
        }
    }

    /// Counts a trip if the jump goes back. Lanes that diverge jump one after another, so only the first lane counts.
    pub fn count_jump(&mut self, from: usize, to: usize, lanes: u32) {
        if to > from || lanes.trailing_zeros() != self.live.trailing_zeros() {
            return;
        }
        match self.loops.iter_mut().find(|(body, _)| *body == (to..=from)) {
            Some((_, trips)) => *trips = trips.wrapping_add(1),
            None => self.loops.push((to..=from, 1)),
        }
    }

    /// The trips so far of all the loops around an instruction. Warps that run those loops alike agree on it.
    pub fn trips(&self, pc: usize) -> u32 {
        self.loops.iter().filter(|(body, _)| body.contains(&pc)).fold(0, |sum, (_, trips)| sum.wrapping_add(*trips))
    }

    /// Closes the current time, and records it under `role` in what the warp knows.
    pub fn mark(&mut self, role: Role) {
        self.known.advance(self.agent(role), self.now);
        self.now += 1;
    }

    /// What an arrival tells those who wait for it: all that the warp has done and knows, unless it is relaxed.
    pub fn release(&mut self, is_relaxed: bool) -> Clocks {
        if is_relaxed {
            return self.known_at_fence.clone();
        }
        let mut released = self.known.clone();
        released.advance(self.agent(Role::Threads), self.now);
        self.now += 1;
        released
    }

    pub fn acquire(&mut self, released: &Clocks, is_relaxed: bool) {
        if is_relaxed { self.known_after_fence.join(released) } else { self.known.join(released) }
    }

    pub fn fence(&mut self) {
        self.known.join(&self.known_after_fence);
        self.known_at_fence = self.release(false);
    }

    /// Completes the `cp.async`s that are `due`. From now on each counts as a read and a write by its thread.
    pub fn land_copies(&mut self, shared: &mut Watched, global: &mut GlobalHistory, due: impl Fn(&AsyncCopy) -> bool) {
        let agent = self.agent(Role::Threads);
        for copy in self.copies.extract_if(.., |copy| due(copy)) {
            if let Some(data) = &copy.data {
                shared.store(copy.offset, &data[..copy.size], Version::Actual);
            }
            let (issuer, stamp) = ((agent, 1 << copy.lane), (agent, self.now));
            shared.complete((copy.offset, copy.size), issuer, stamp);
            if copy.source.1 > 0 {
                global.complete(copy.source, issuer, stamp);
            }
        }
    }

    /// Numbers an operation that the next bulk group of `lane` will have.
    pub fn issue_bulk(&mut self, lane: usize) -> u32 {
        self.bulk[lane].issued = self.bulk.iter().map(|queue| queue.issued).max().unwrap_or(0);
        self.bulk[lane].issue()
    }

    /// Numbers a bulk copy to global memory.
    pub fn issue_bulk_store(&mut self, lane: usize, line: u32) -> u32 {
        (self.last_bulk_stores[lane], self.bulk_store_line) = (self.issue_bulk(lane), line);
        self.last_bulk_stores[lane]
    }

    pub fn has_running_bulk_store(&self) -> bool {
        self.bulk.iter().zip(self.last_bulk_stores).any(|(queue, last)| last > queue.retired)
    }

    /// The hold that a `wgmma` not yet waited for has on `reg`.
    #[inline]
    pub fn loan(&self, reg: Reg) -> Loan {
        let status = self.registers.status(reg);

        if status.ticket > self.mmas.retired { status.loan } else { Loan::None }
    }
}
