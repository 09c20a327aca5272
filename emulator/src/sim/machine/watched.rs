//! Memory that remembers who touched it and when: shared memory and tensor memory.
//!
//! Checking an access and moving its data are separate, because an asynchronous operation may move its data at any
//! time between its issue and its wait. It is checked when it is issued, and conflicts with whatever is not ordered
//! after its completion, so the verdict does not depend on when the data moved.

use rustc_hash::FxHashMap;

use super::clocks::{Agent, Stamp};
use super::history::{Access, GRANULE, History, Kind, Observer, conflict, pieces};
use super::registers::{GARBAGE, Version};
use super::tensor_memory;
use crate::sim::{Result, ensure};

#[derive(Clone, Default)]
struct Granule {
    /// A bit for each byte that was ever written.
    written: u16,
    history: History,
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
            for (earlier, bytes, is_ordered) in granule.history.conflicts(access.kind, mask, observer) {
                if is_ordered {
                    ordered(earlier);
                    continue;
                }
                let agree = |data: &[u8]| {
                    part.clone()
                        .zip(data)
                        .all(|(at, new)| bytes >> (at % GRANULE) & 1 == 0 || self.promised[at] == *new)
                };
                let same_value = earlier.unit.promises() && data.is_some_and(agree);
                if !access.may_overtake(earlier, same_value) {
                    return Err(conflict(&self.memory.describe(part.start), false, &access, earlier));
                }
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
            }
            if let Some(data) = data {
                self.promised[part].copy_from_slice(data);
            }
            granule.history.record(access, mask, observer);
        }
        Ok(())
    }

    /// Makes a range of whole granules uninitialised again.
    pub fn forget(&mut self, (offset, size): (usize, usize)) {
        self.granules[offset / GRANULE..(offset + size) / GRANULE].fill_with(Granule::default);
    }

    /// Stamps the accesses in a range that `agent`'s `lanes` left in flight with the time at which they completed.
    pub fn complete(&mut self, (offset, size): (usize, usize), issuer: (Agent, u32), stamp: Stamp) {
        for (index, _, mask) in pieces(offset, size) {
            self.granules[index].history.complete(mask, issuer, stamp);
        }
    }
}
