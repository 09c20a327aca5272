//! The accesses that a few bytes of memory have seen, and whether a new one is ordered after them.

use smallvec::SmallVec;

use super::clocks::{Agent, Clocks, IN_FLIGHT, Stamp};
use crate::sim::{SimError, fault};

/// The bytes that share one [`History`].
pub const GRANULE: usize = 16;

/// The `lanes` of an access that the warp makes as a whole.
pub const COLLECTIVE: u32 = 0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Read,
    Write,
    Atomic,
}

/// The hardware that makes an access.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Thread,
    CpAsync,
    Wgmma,
    BulkCopy,
    /// `tcgen05.mma` and `tcgen05.cp`.
    TensorCore,
    /// `tcgen05.ld` and `tcgen05.st`.
    TensorMove,
}

impl Unit {
    /// Whether the data of its writes is known when they are issued.
    pub fn promises(self) -> bool {
        matches!(self, Self::Thread | Self::CpAsync | Self::TensorMove)
    }

    pub fn is_generic_proxy(self) -> bool {
        matches!(self, Self::Thread | Self::CpAsync)
    }
}

#[derive(Clone, Copy)]
pub struct Access {
    pub kind: Kind,
    pub unit: Unit,
    pub agent: Agent,
    pub time: u32,
    pub lanes: u32,
    pub line: u32,
    /// Two strong accesses do not race.
    pub is_strong: bool,
    /// For a store to global memory, the warp's [trips](super::warp::Warp::trips). With the line, they tell one
    /// execution of an instruction from the next.
    pub trips: u32,
}

impl Access {
    /// Whether it needs no order with an access that it conflicts with. `writes_agree` says whether, if both are
    /// writes, it makes no difference which one wins.
    pub fn may_overtake(&self, earlier: &Self, writes_agree: bool) -> bool {
        let commutes = earlier.kind == self.kind && (self.kind == Kind::Atomic || writes_agree);
        commutes || earlier.is_strong && self.is_strong
    }
}

/// Who makes an access, and what they know to have happened.
pub struct Observer<'a> {
    pub agent: Agent,
    pub lanes: u32,
    pub known: &'a Clocks,
    /// The queue that the access joins, if that queue keeps its accesses in order.
    pub pipeline: Option<Agent>,
}

impl Observer<'_> {
    #[inline]
    fn follows(&self, earlier: &Access, kind: Kind) -> bool {
        // Lanes that share one write's record wrote the same value, and each may read it back.
        let same_lanes = || earlier.lanes == self.lanes || kind == Kind::Read && earlier.lanes & self.lanes != 0;
        earlier.time <= self.known.get(earlier.agent)
            || Some(earlier.agent) == self.pipeline
            || earlier.agent == self.agent && earlier.time != IN_FLIGHT && same_lanes()
    }
}

/// The granules that a range covers: the index of each, the part of the range in it, and that part as a byte mask.
#[inline]
pub fn pieces(offset: usize, size: usize) -> impl Iterator<Item = (usize, std::ops::Range<usize>, u16)> {
    (offset / GRANULE..(offset + size).div_ceil(GRANULE)).map(move |index| {
        let part = offset.max(index * GRANULE)..(offset + size).min((index + 1) * GRANULE);
        let mask = ((1u32 << part.len()) - 1) << (part.start % GRANULE);
        (index, part, mask as u16)
    })
}

/// The accesses to one granule that a later one could conflict with, and the bytes of each.
#[derive(Clone, Default)]
pub struct History(SmallVec<[(Access, u16); 1]>);

impl History {
    /// The earlier accesses to the bytes in `mask` that an access of this kind must come after. Each comes with the
    /// bytes that the two share, and with whether it is ordered before the observer.
    #[inline]
    pub fn conflicts(&self, kind: Kind, mask: u16, observer: &Observer) -> impl Iterator<Item = (&Access, u16, bool)> {
        let both_read = move |earlier: &Access| earlier.kind == Kind::Read && kind == Kind::Read;
        let conflicting = self.0.iter().filter(move |(earlier, bytes)| bytes & mask != 0 && !both_read(earlier));
        conflicting.map(move |(earlier, bytes)| (earlier, bytes & mask, observer.follows(earlier, kind)))
    }

    #[inline]
    pub fn record(&mut self, access: Access, mask: u16, observer: &Observer) {
        if access.kind == Kind::Write {
            // Whatever follows this write also follows the accesses that it follows.
            self.0.retain(|(earlier, bytes)| {
                if observer.follows(earlier, Kind::Write) {
                    *bytes &= !mask;
                }
                *bytes != 0
            });
        }
        self.remember(access, mask, observer.known.get(access.agent));
    }

    /// Stamps the oldest access that the `issuer`'s lanes left in flight with the time at which it completed.
    pub fn complete(&mut self, mask: u16, issuer: (Agent, u32), (agent, time): Stamp) {
        let is_issued = |(access, bytes): &(Access, u16)| {
            access.time == IN_FLIGHT && (access.agent, access.lanes) == issuer && bytes & mask != 0
        };
        if let Some(index) = self.0.iter().position(is_issued) {
            let (access, bytes) = self.0.remove(index);
            self.remember(Access { agent, time, ..access }, bytes, 0);
        }
    }

    /// Keeps the history short by folding an access into a like one of the same agent. The lanes of an earlier
    /// one are kept, unless it is no later than `known_time`.
    #[inline]
    fn remember(&mut self, access: Access, mask: u16, known_time: u32) {
        let alike = |(earlier, bytes): &&mut (Access, u16)| {
            (earlier.agent, earlier.kind, earlier.unit, *bytes) == (access.agent, access.kind, access.unit, mask)
                && earlier.is_strong == access.is_strong
                && (earlier.lanes == COLLECTIVE) == (access.lanes == COLLECTIVE)
                && earlier.time != IN_FLIGHT
                && access.time != IN_FLIGHT
        };
        match self.0.iter_mut().find(alike) {
            Some((earlier, _)) if earlier.time <= known_time => *earlier = access,
            Some((earlier, _)) => *earlier = Access { lanes: earlier.lanes | access.lanes, ..access },
            None => self.0.push((access, mask)),
        }
    }
}

#[cold]
pub fn conflict(memory: &str, is_global: bool, access: &Access, earlier: &Access) -> SimError {
    let noun = |kind| match kind {
        Kind::Read => "read",
        Kind::Write => "write",
        Kind::Atomic => "atomic update",
    };
    let (this, that, line) = (noun(access.kind), noun(earlier.kind), earlier.line);
    // A bulk copy from shared to global memory completes in a group, and one the other way on an mbarrier.
    let (operation, wait) = match earlier.unit {
        Unit::CpAsync if earlier.time == IN_FLIGHT => ("cp.async", "cp.async.wait_group"),
        Unit::TensorMove if earlier.time == IN_FLIGHT => ("tensor-memory access", "tcgen05.wait"),
        Unit::Wgmma => ("wgmma", "wgmma.wait_group"),
        Unit::BulkCopy if (earlier.kind == Kind::Read) != is_global => ("bulk copy", "cp.async.bulk.wait_group"),
        Unit::BulkCopy => ("bulk copy", "its mbarrier"),
        Unit::TensorCore => ("tcgen05 operation", "tcgen05.commit and its mbarrier"),
        Unit::Thread | Unit::CpAsync | Unit::TensorMove => {
            let (other, cure) = match earlier.agent == access.agent {
                true => ("another lane of this warp".into(), "bar.warp.sync or a barrier"),
                false => (format!("warp {}", earlier.agent.warp()), "a barrier"),
            };
            return fault!(
                Race,
                "race on {memory}: this {this} is not ordered after the {that} by {other} on line {line}; \
                 put {cure} between them"
            );
        }
    };
    fault!(
        MissingWait,
        "this {this} of {memory} may overtake the {that} by the {operation} on line {line}; wait for it \
         with {wait}, then with a barrier if another thread waits"
    )
}
