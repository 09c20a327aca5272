//! Memory that remembers who touched it and when: shared memory and tensor memory.
//!
//! Checking an access and moving its data are separate, because an asynchronous operation may move its data at any
//! time between its issue and its wait. It is checked when it is issued, and conflicts with whatever is not ordered
//! after its completion, so the verdict does not depend on when the data moved.

use rustc_hash::FxHashMap;

use super::clocks::{Agent, Clocks, IN_FLIGHT, Stamp};
use super::registers::{GARBAGE, Version};
use super::tensor_memory;
use crate::sim::{Result, SimError, ensure, fault};

const GRANULE: usize = 16;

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
    fn promises(self) -> bool {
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

#[derive(Clone, Default)]
struct Granule {
    /// A bit for each byte that was ever written.
    written: u16,
    /// The accesses that a later one could conflict with, and the bytes of each.
    history: Vec<(Access, u16)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Memory {
    Shared,
    /// It is moved in fixed shapes, which may cover cells that nothing wrote. Those are in doubt, like a register.
    Tensor,
}

impl Memory {
    fn describe(self, offset: usize) -> String {
        match self {
            Self::Shared => format!("shared memory at {offset:#x}"),
            Self::Tensor => tensor_memory::describe(offset),
        }
    }
}

pub struct Watched {
    memory: Memory,
    bytes: Vec<u8>,
    /// What `bytes` will hold when every write that was issued has landed.
    promised: Vec<u8>,
    /// The bytes that are in doubt.
    twins: FxHashMap<usize, u8>,
    granules: Vec<Granule>,
}

/// The granules that a range covers: the index of each, the part of the range in it, and that part as a byte mask.
#[inline]
fn pieces(offset: usize, size: usize) -> impl Iterator<Item = (usize, std::ops::Range<usize>, u16)> {
    (offset / GRANULE..(offset + size).div_ceil(GRANULE)).map(move |index| {
        let part = offset.max(index * GRANULE)..(offset + size).min((index + 1) * GRANULE);
        let mask = ((1u32 << part.len()) - 1) << (part.start % GRANULE);
        (index, part, mask as u16)
    })
}

impl Watched {
    pub fn shared(size: usize) -> Self {
        Self::new(Memory::Shared, size)
    }

    pub fn tensor(size: usize) -> Self {
        Self::new(Memory::Tensor, size)
    }

    fn new(memory: Memory, size: usize) -> Self {
        let granules = vec![Granule::default(); size.div_ceil(GRANULE)];
        Self { memory, bytes: vec![0; size], promised: vec![0; size], twins: FxHashMap::default(), granules }
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn has_twins(&self) -> bool {
        !self.twins.is_empty()
    }

    #[inline]
    pub fn load(&self, offset: usize, data: &mut [u8], version: Version) {
        data.copy_from_slice(&self.bytes[offset..][..data.len()]);
        if version == Version::Twin {
            for (byte, offset) in data.iter_mut().zip(offset..) {
                *byte = self.twins.get(&offset).copied().unwrap_or(*byte);
            }
        }
    }

    /// The twin, if there is one, is stored after the actual value.
    #[inline]
    pub fn store(&mut self, offset: usize, data: &[u8], version: Version) {
        if version == Version::Twin {
            let differing = (offset..).zip(data.iter().copied()).filter(|&(offset, byte)| self.bytes[offset] != byte);
            self.twins.extend(differing);
            return;
        }
        self.bytes[offset..][..data.len()].copy_from_slice(data);
        if self.has_twins() {
            (offset..offset + data.len()).for_each(|offset| _ = self.twins.remove(&offset));
        }
    }

    /// Checks an access against the earlier ones, and remembers it. `data` is what it writes, if that is known yet.
    /// `ordered` sees each conflicting access that is ordered before this one.
    pub fn observe(
        &mut self,
        (offset, size): (usize, usize),
        access: Access,
        data: Option<&[u8]>,
        observer: &Observer,
        mut ordered: impl FnMut(&Access),
    ) -> Result<()> {
        for (index, part, mask) in pieces(offset, size) {
            let granule = &mut self.granules[index];
            let data = data.map(|data| &data[part.start - offset..part.end - offset]);
            let mut concurrent = false;
            for (earlier, bytes) in &granule.history {
                if bytes & mask == 0 || earlier.kind == access.kind && access.kind == Kind::Read {
                    continue;
                }
                if observer.follows(earlier, access.kind) {
                    ordered(earlier);
                    continue;
                }
                let agree = |data: &[u8]| {
                    part.clone()
                        .zip(data)
                        .all(|(at, new)| bytes >> (at % GRANULE) & 1 == 0 || self.promised[at] == *new)
                };
                let benign = earlier.kind == access.kind
                    && (access.kind == Kind::Atomic || earlier.unit.promises() && data.is_some_and(agree));
                let both_strong = earlier.is_strong && access.is_strong;
                if !benign && !both_strong {
                    return Err(conflict(&self.memory.describe(part.start), &access, earlier));
                }
                concurrent = true;
            }
            if access.kind != Kind::Write && granule.written & mask != mask {
                for at in part.clone().filter(|at| granule.written >> (at % GRANULE) & 1 == 0) {
                    let is_tolerated = self.memory == Memory::Tensor;
                    ensure!(is_tolerated, Uninitialised, "read of uninitialised {}", self.memory.describe(at));
                    self.bytes[at] = 0;
                    self.twins.insert(at, GARBAGE.to_le_bytes()[at % size_of_val(&GARBAGE)]);
                }
            }
            if access.kind == Kind::Write {
                granule.written |= mask;
                // Whatever follows this write also follows the accesses that it follows.
                granule.history.retain_mut(|(earlier, bytes)| {
                    if !concurrent || observer.follows(earlier, Kind::Write) {
                        *bytes &= !mask;
                    }
                    *bytes != 0
                });
            }
            if let Some(data) = data {
                self.promised[part].copy_from_slice(data);
            }
            granule.remember(access, mask, observer.known);
        }
        Ok(())
    }

    /// Makes a range of whole granules uninitialised again.
    pub fn forget(&mut self, (offset, size): (usize, usize)) {
        self.granules[offset / GRANULE..(offset + size) / GRANULE].fill_with(Granule::default);
    }

    /// Stamps the accesses in a range that `agent`'s `lanes` left in flight with the time at which they completed.
    pub fn complete(&mut self, (offset, size): (usize, usize), issuer: (Agent, u32), (agent, time): Stamp) {
        for (index, _, mask) in pieces(offset, size) {
            let history = &mut self.granules[index].history;
            let issued = history.iter_mut().find(|(access, bytes)| {
                access.time == IN_FLIGHT && (access.agent, access.lanes) == issuer && bytes & mask != 0
            });
            if let Some((access, _)) = issued {
                *access = Access { agent, time, ..*access };
            }
        }
    }
}

impl Granule {
    /// Keeps the history short by folding an access into a like one of the same agent.
    #[inline]
    fn remember(&mut self, access: Access, mask: u16, known: &Clocks) {
        let alike = |(earlier, bytes): &&mut (Access, u16)| {
            (earlier.agent, earlier.kind, earlier.unit, *bytes) == (access.agent, access.kind, access.unit, mask)
                && earlier.is_strong == access.is_strong
                && (earlier.lanes == COLLECTIVE) == (access.lanes == COLLECTIVE)
                && earlier.time != IN_FLIGHT
                && access.time != IN_FLIGHT
        };
        match self.history.iter_mut().find(alike) {
            Some((earlier, _)) if earlier.time <= known.get(access.agent) => *earlier = access,
            Some((earlier, _)) => *earlier = Access { lanes: earlier.lanes | access.lanes, ..access },
            None => self.history.push((access, mask)),
        }
    }
}

#[cold]
fn conflict(memory: &str, access: &Access, earlier: &Access) -> SimError {
    let noun = |kind| match kind {
        Kind::Read => "read",
        Kind::Write => "write",
        Kind::Atomic => "atomic update",
    };
    let (this, that, line) = (noun(access.kind), noun(earlier.kind), earlier.line);
    let (operation, wait) = match earlier.unit {
        Unit::CpAsync if earlier.time == IN_FLIGHT => ("cp.async", "cp.async.wait_group"),
        Unit::TensorMove if earlier.time == IN_FLIGHT => ("tensor-memory access", "tcgen05.wait"),
        Unit::Wgmma => ("wgmma", "wgmma.wait_group"),
        Unit::BulkCopy if earlier.kind == Kind::Read => ("bulk copy", "cp.async.bulk.wait_group"),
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
