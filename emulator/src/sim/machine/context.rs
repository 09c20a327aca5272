//! What an instruction sees: the active lanes of one warp, and checked access to registers and memory.

use super::clocks::{Agent, Clocks, Role, Stamp};
use super::cluster::{Block, Cluster, Device, Pending, Timing};
use super::history::{Access, Kind, Observer, Unit};
use super::registers::{Loan, Reg, Row, UNWRITTEN, Version};
use super::warp::{LANES, Warp, lanes, mask_of};
use crate::sim::decoder::Address;
use crate::sim::program::{Instruction, Predicate};
use crate::sim::types::{Space, low_bits};
use crate::sim::{Result, SimError, ensure, fault};

/// As on hardware, the first KiB of shared memory is not the kernel's.
pub const SHARED_BASE: usize = 1024;
/// A shared address holds the rank of its block from this bit up.
pub const RANK_SHIFT: u32 = 24;

/// Where the other state spaces lie among generic addresses.
pub const SHARED_WINDOW: u64 = 0x7f00_0001 << 32;
pub const LOCAL_WINDOW: u64 = 0x7f00_0002 << 32;
pub const PARAM_WINDOW: u64 = 0x7f00_0003 << 32;

/// An address that is aligned and, unless it is global, in bounds.
#[derive(Clone, Copy)]
pub enum Place {
    Global(u64),
    Shared { block: usize, offset: usize },
    Local(usize),
    Param(usize),
}

/// How bad a missing `fence.proxy.async` is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Omission {
    Forgiven,
    Fatal,
}

impl Omission {
    fn between(write: &Access, reader: Unit, known: &Clocks) -> Option<Self> {
        let covered_by = |role| write.time <= known.get(Agent::of(write.agent.warp(), role));
        if covered_by(Role::ProxyFence) {
            None
        } else if covered_by(Role::ProxyRelay) {
            // Triton relies on a fence after the barrier for `tcgen05`. For `wgmma`, the writer is held to its own,
            // unless it wrote by `cp.async`, which can signal an mbarrier without the writer ever learning that it has ended.
            (reader == Unit::Wgmma && write.unit != Unit::CpAsync).then_some(Self::Forgiven)
        } else if write.unit == Unit::CpAsync && reader != Unit::BulkCopy {
            Some(Self::Forgiven)
        } else {
            Some(Self::Fatal)
        }
    }
}

pub struct Context<'c, 'a> {
    pub device: &'c mut Device<'a>,
    pub cluster: &'c mut Cluster,
    pub warp: usize,
    pub pc: usize,
    pub active: u32,
}

impl Context<'_, '_> {
    pub fn warp(&self) -> &Warp {
        &self.cluster.warps[self.warp]
    }

    pub fn warp_mut(&mut self) -> &mut Warp {
        &mut self.cluster.warps[self.warp]
    }

    /// The rank of the warp's block in the cluster.
    pub fn rank(&self) -> usize {
        self.warp / self.cluster.warps_per_block
    }

    pub fn block(&self) -> &Block {
        &self.cluster.blocks[self.rank()]
    }

    pub fn block_mut(&mut self) -> &mut Block {
        let rank = self.rank();
        &mut self.cluster.blocks[rank]
    }

    pub fn line(&self) -> u32 {
        self.device.program.instructions.get(self.pc).map_or(0, |instruction| instruction.line)
    }

    /// Adds the line, the block and the warp to an error that has no place yet.
    pub fn locate(&self, error: SimError) -> SimError {
        if error.line != 0 {
            return error;
        }
        let message = format!("{} (block {:?}, warp {})", error.message, self.block().id, self.warp);
        SimError { message, ..error }.at(self.line())
    }

    pub fn warn(&mut self, warning: impl FnOnce() -> SimError) {
        let line = self.line();
        if self.device.report.warnings.iter().all(|known| known.line != line) {
            let warning = self.locate(warning());
            self.device.report.warnings.push(warning);
        }
    }

    pub fn register_name(&self, reg: Reg) -> &str {
        self.device.program.registers[reg.index()].name
    }

    /// A register that must not be in doubt, because it is used as `purpose`.
    pub fn certain(&self, reg: Reg, purpose: &str) -> Result<&Row> {
        let registers = &self.warp().registers;
        match lanes(registers.doubtful(reg) & self.active).next() {
            None => Ok(registers.row(reg)),
            Some(lane) => Err(fault!(
                Uninitialised,
                "in lane {lane}, `{}` depends on {UNWRITTEN}, and it reaches {purpose}",
                self.register_name(reg)
            )),
        }
    }

    /// The value of a register on which the active lanes must agree.
    pub fn uniform(&self, reg: Reg, purpose: &str) -> Result<u64> {
        let row = self.certain(reg, purpose)?;
        let value = row[self.active.trailing_zeros() as usize];
        ensure!(lanes(self.active).all(|lane| row[lane] == value), Undefined, "the lanes disagree on {purpose}");
        Ok(value)
    }

    /// The active lanes in which a predicate holds.
    pub fn predicate(&self, Predicate { reg, negated }: Predicate, purpose: &str) -> Result<u32> {
        let row = self.certain(reg, purpose)?;
        Ok(self.active & mask_of(|lane| (row[lane] != 0) != negated))
    }

    pub fn write(&mut self, reg: Reg, value: &Row) {
        self.write_version(reg, value, Version::Actual);
    }

    pub fn write_version(&mut self, reg: Reg, value: &Row, version: Version) {
        let registers = &mut self.cluster.warps[self.warp].registers;
        match version {
            Version::Actual => registers.write(reg, self.active, value),
            Version::Twin => registers.write_twin(reg, self.active, value),
        }
    }

    /// The runs that an operation on these registers, and perhaps on memory in doubt, has to make.
    pub fn versions(&self, sources: &[Reg], memory_in_doubt: bool) -> &'static [Version] {
        let in_doubt =
            memory_in_doubt || sources.iter().any(|&reg| self.warp().registers.doubtful(reg) & self.active != 0);
        if in_doubt { &[Version::Actual, Version::Twin] } else { &[Version::Actual] }
    }

    #[inline]
    pub fn check_loans(&self, reads: &[Reg], writes: &[Reg]) -> Result<()> {
        let warp = self.warp();
        let unreadable = reads.iter().find(|&&reg| !matches!(warp.loan(reg), Loan::None | Loan::Operand));
        let Some(&reg) = unreadable.or_else(|| writes.iter().find(|&&reg| warp.loan(reg) != Loan::None)) else {
            return Ok(());
        };
        let (name, line) = (self.register_name(reg), warp.registers.status(reg).loan_line);
        Err(fault!(
            MissingWait,
            "`{name}` is touched while the wgmma on line {line} owns it; wait with wgmma.wait_group first"
        ))
    }

    /// Each lane's address. One in a 32-bit register wraps around.
    pub fn addresses(&self, address: Address) -> Result<Row> {
        let width = low_bits(self.warp().registers.bits(address.base));
        Ok(self.certain(address.base, "an address")?.map(|base| base.wrapping_add(address.offset) & width))
    }

    #[inline]
    pub fn place(&self, space: Space, address: u64, size: usize, align: usize) -> Result<Place> {
        let aligned = address & (align as u64 - 1) == 0;
        ensure!(aligned, Misaligned, "misaligned access: {address:#x} is not a multiple of {align}");
        let in_window = address & low_bits(32);
        let (space, address) = match (space, address - in_window) {
            (Space::Generic, SHARED_WINDOW) => (Space::SharedCluster, in_window),
            (Space::Generic, LOCAL_WINDOW) => (Space::Local, in_window),
            (Space::Generic, PARAM_WINDOW) => (Space::Param, in_window),
            (Space::Shared | Space::SharedCluster, _) => (space, in_window),
            _ => (space, address),
        };
        let within = |memory: &str, limit: usize| {
            let fits = address.saturating_add(size as u64) <= limit as u64;
            ensure!(
                fits,
                OutOfBounds,
                "out-of-bounds access: {size} bytes at {address} of {memory}, which has {limit}"
            );
            Ok(address as usize)
        };
        match space {
            Space::Generic | Space::Global => Ok(Place::Global(address)),
            Space::Local => within("local memory", self.device.program.local_bytes).map(Place::Local),
            Space::Param => within("the parameters", self.device.params.len()).map(Place::Param),
            Space::Shared | Space::SharedCluster => {
                let (block, offset) = ((address >> RANK_SHIFT) as usize, (address & low_bits(RANK_SHIFT)) as usize);
                let reachable =
                    block == self.rank() || space == Space::SharedCluster && block < self.cluster.blocks.len();
                ensure!(
                    reachable,
                    OutOfBounds,
                    "out-of-bounds access: {address:#x} is not in this block's shared memory"
                );
                self.check_shared(block, offset, size).map(|()| Place::Shared { block, offset })
            }
        }
    }

    #[inline]
    pub fn check_shared(&self, block: usize, offset: usize, size: usize) -> Result<()> {
        let end = self.cluster.blocks[block].shared.size();
        ensure!(
            offset >= SHARED_BASE && offset + size <= end,
            OutOfBounds,
            "out-of-bounds access: {size} bytes at {offset:#x} of shared memory, which spans {SHARED_BASE:#x}..{end:#x}"
        );
        let alive = block == self.rank() || self.cluster.is_alive(block);
        ensure!(alive, Race, "block {block} of the cluster has exited; keep it alive with a cluster barrier");
        Ok(())
    }

    /// The block and the offset of an address that must be in shared memory.
    pub fn shared_place(&self, space: Space, address: u64, size: usize, align: usize) -> Result<(usize, usize)> {
        match self.place(space, address, size, align)? {
            Place::Shared { block, offset } => Ok((block, offset)),
            _ => Err(fault!(OutOfBounds, "{address:#x} is not an address in shared memory")),
        }
    }

    /// An ordinary access, made now by `lanes`.
    pub fn access(&self, kind: Kind, lanes: u32) -> Access {
        let Instruction { line, is_strong, .. } = self.device.program.instructions[self.pc];
        let warp = self.warp();
        Access {
            kind,
            unit: Unit::Thread,
            agent: warp.agent(Role::Threads),
            time: warp.now,
            lanes,
            line,
            is_strong,
            trips: 0,
        }
    }

    /// Checks and remembers an access to shared memory that this warp makes or issues. `known` replaces what it knows.
    pub fn observe_shared(
        &mut self,
        block: usize,
        range: (usize, usize),
        access: Access,
        data: Option<&[u8]>,
        known: Option<&Clocks>,
    ) -> Result<()> {
        if block != self.rank() && access.unit == Unit::Thread && access.kind != Kind::Atomic {
            self.cluster.blocks[block].visits.insert(self.warp, access);
        }
        let warp = &self.cluster.warps[self.warp];
        let known = known.unwrap_or(&warp.known);
        let observer = Observer { agent: warp.agent(Role::Threads), lanes: access.lanes, known, pipeline: None };
        let crosses_proxies = access.kind == Kind::Read && !access.unit.is_generic_proxy();
        let mut worst: Option<(Omission, u32)> = None;
        self.cluster.blocks[block].shared.observe(range, access, data, &observer, |write| {
            if crosses_proxies && write.unit.is_generic_proxy() {
                worst = worst.max(Omission::between(write, access.unit, known).map(|omission| (omission, write.line)));
            }
        })?;
        let Some((omission, line)) = worst else { return Ok(()) };
        let missing_fence = || {
            fault!(
                MissingFence,
                "this reads through the async proxy what line {line} wrote through the generic proxy; the writing \
                 thread needs fence.proxy.async after its write has completed and before the barrier"
            )
        };
        if omission == Omission::Fatal {
            return Err(missing_fence());
        }
        self.warn(missing_fence);
        Ok(())
    }

    /// `fence.proxy.async`. It covers the writes that the warp knows of, by its own block or by the whole cluster.
    pub fn fence_proxies(&mut self, whole_cluster: bool) {
        let (first, count) = (self.rank() * self.cluster.warps_per_block, self.cluster.warps_per_block);
        let writers = if whole_cluster { 0..self.cluster.warps.len() } else { first..first + count };
        let warp = self.warp_mut();
        warp.mark(Role::ProxyFence);
        for writer in writers {
            warp.known.advance(Agent::of(writer, Role::ProxyRelay), warp.known.get(Agent::of(writer, Role::Threads)));
        }
    }

    /// Reads memory for one lane. Only the actual run is checked.
    #[inline]
    pub fn load(&mut self, place: Place, lane: usize, data: &mut [u8], version: Version) -> Result<()> {
        let size = data.len();
        match place {
            Place::Global(address) => {
                if version == Version::Actual {
                    self.observe_global((address, size), self.access(Kind::Read, 1 << lane), None)?;
                }
                data.copy_from_slice(self.device.global.read(address, size)?);
            }
            Place::Param(offset) => data.copy_from_slice(&self.device.params[offset..][..size]),
            Place::Local(offset) => data.copy_from_slice(&self.local(lane)[offset..][..size]),
            Place::Shared { block, offset } => {
                if version == Version::Actual {
                    self.observe_shared(block, (offset, size), self.access(Kind::Read, 1 << lane), None, None)?;
                }
                self.cluster.blocks[block].shared.load(offset, data, version);
            }
        }
        Ok(())
    }

    /// Writes memory for one lane. The twin, if there is one, comes after the actual value.
    #[inline]
    pub fn store(&mut self, place: Place, lane: usize, data: &[u8], version: Version) -> Result<()> {
        match (place, version) {
            (Place::Global(address), Version::Actual) => {
                let access = Access { trips: self.warp().trips(self.pc), ..self.access(Kind::Write, 1 << lane) };
                self.observe_global((address, data.len()), access, Some(data))?;
                self.device.global.write(address, data)?;
            }
            (Place::Global(address), Version::Twin) => ensure!(
                self.device.global.read(address, data.len())? == data,
                Uninitialised,
                "lane {lane} stores to global memory a value that depends on {UNWRITTEN}"
            ),
            (Place::Param(_), _) => return Err(fault!(Undefined, "a kernel's parameters cannot be written")),
            (Place::Local(offset), Version::Actual) => self.local(lane)[offset..][..data.len()].copy_from_slice(data),
            (Place::Local(_), Version::Twin) => {}
            (Place::Shared { block, offset }, _) => {
                if version == Version::Actual {
                    let access = self.access(Kind::Write, 1 << lane);
                    self.observe_shared(block, (offset, data.len()), access, Some(data), None)?;
                }
                self.cluster.blocks[block].shared.store(offset, data, version);
            }
        }
        Ok(())
    }

    fn local(&mut self, lane: usize) -> &mut [u8] {
        let local = &mut self.warp_mut().local;
        let size = local.len() / LANES;
        &mut local[lane * size..][..size]
    }

    /// Issues an asynchronous operation. It takes effect now or as late as it can, but in the `order` of its queue.
    pub fn defer(
        &mut self,
        order: Option<Stamp>,
        complete: impl FnOnce(&mut Context) -> Result<()> + 'static,
    ) -> Result<()> {
        let Self { warp, pc, active, .. } = *self;
        self.cluster.pending.push(Pending { order, warp, pc, active, complete: Box::new(complete) });
        match (self.device.timing(), order) {
            (Timing::Late, _) => Ok(()),
            (Timing::Early, Some((queue, ticket))) => self.complete_up_to(queue, ticket),
            (Timing::Early, None) => self.cluster.complete(self.device, self.cluster.pending.len() - 1),
        }
    }

    pub fn complete_up_to(&mut self, queue: Agent, last: u32) -> Result<()> {
        let is_due = |pending: &Pending| pending.order.is_some_and(|(agent, ticket)| agent == queue && ticket <= last);
        while let Some(index) = self.cluster.pending.iter().position(is_due) {
            self.cluster.complete(self.device, index)?;
        }
        Ok(())
    }
}
