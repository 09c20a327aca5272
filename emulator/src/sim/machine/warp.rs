//! A warp: its lanes' places in the program, its registers, and what it knows to have happened.

use smallvec::{SmallVec, smallvec};

use super::clocks::{Agent, Clocks, Role};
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
    pub offset: usize,
    pub size: usize,
    /// The bytes, if they have yet to land.
    pub data: Option<[u8; 16]>,
}

impl AsyncCopy {
    /// Completes the copy that `issuer` made, as the given event.
    pub fn land(&self, shared: &mut Watched, issuer: Agent, event: (Agent, u32)) {
        if let Some(data) = &self.data {
            shared.store(self.offset, &data[..self.size], Version::Actual);
        }
        shared.complete((self.offset, self.size), (issuer, 1 << self.lane), event);
    }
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
    /// The time that its accesses are stamped with.
    pub now: u32,
    pub known: Clocks,
    pub copies: Vec<AsyncCopy>,
    /// How many `cp.async` groups each lane has committed.
    pub copy_groups: [u32; LANES],
    /// Its `wgmma`s.
    pub mmas: Queue,
    pub tensor_loads: Queue,
}

impl Warp {
    pub fn new(id: usize, registers: Registers, local_bytes: usize) -> Self {
        Self {
            id,
            registers,
            local: vec![0; local_bytes * LANES],
            strands: smallvec![Strand { pc: 0, mask: ALL_LANES, stalled: false }],
            live: ALL_LANES,
            parked_at: None,
            now: 1,
            known: Clocks::default(),
            copies: Vec::new(),
            copy_groups: [0; LANES],
            mmas: Queue::default(),
            tensor_loads: Queue::default(),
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

    /// Closes the current time, and records it under `role` in what the warp knows.
    pub fn mark(&mut self, role: Role) {
        self.known.advance(self.agent(role), self.now);
        self.now += 1;
    }

    /// Tells `channel` all that the warp has done and knows.
    pub fn release(&mut self, channel: &mut Clocks) {
        channel.join(&self.known);
        channel.advance(self.agent(Role::Threads), self.now);
        self.now += 1;
    }

    /// The hold that an operation not yet waited for has on `reg`.
    #[inline]
    pub fn loan(&self, reg: Reg) -> Loan {
        let status = self.registers.status(reg);
        let queue = if status.loan == Loan::TensorLoad { &self.tensor_loads } else { &self.mmas };
        if status.ticket > queue.retired { status.loan } else { Loan::None }
    }
}
