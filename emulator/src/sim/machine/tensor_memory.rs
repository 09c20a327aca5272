//! Tensor memory: 128 lanes of 512 columns of 32 bits. An address has the lane in its high half.

use super::clocks::{Agent, Role};
use super::context::Context;
use super::history::{Access, COLLECTIVE, Kind, Observer, Unit};
use super::watched::Watched;
use crate::sim::types::{field, low_bits};
use crate::sim::{Result, ensure, fault};

pub const TENSOR_LANES: usize = 128;
const COLUMNS: usize = 512;
pub const COLUMN_BYTES: usize = 4;
const LANE_BYTES: usize = COLUMNS * COLUMN_BYTES;
const ALLOCATION_UNIT: usize = 32;

#[derive(Clone, Copy)]
pub struct Cell {
    pub lane: usize,
    pub column: usize,
}

impl Cell {
    pub fn at(address: u64) -> Self {
        Self { lane: field(address, 16, 16) as usize, column: field(address, 0, 16) as usize }
    }

    pub fn plus(self, lanes: usize, columns: usize) -> Self {
        Self { lane: self.lane + lanes, column: self.column + columns }
    }

    pub fn offset(self) -> usize {
        self.lane * LANE_BYTES + self.column * COLUMN_BYTES
    }
}

pub struct TensorMemory {
    pub cells: Watched,
    /// A bit for each 32 columns.
    allocated: u64,
    /// The line of the last allocation.
    line: u32,
    pub may_allocate: bool,
}

impl Default for TensorMemory {
    fn default() -> Self {
        Self { cells: Watched::tensor(0), allocated: 0, line: 0, may_allocate: true }
    }
}

/// Says where a byte of tensor memory is.
pub fn describe(offset: usize) -> String {
    format!("tensor memory at lane {}, column {}", offset / LANE_BYTES, offset % LANE_BYTES / COLUMN_BYTES)
}

/// The allocation units that some columns touch.
fn units(first: usize, count: usize) -> u64 {
    low_bits((first + count).div_ceil(ALLOCATION_UNIT) as u32) & !low_bits((first / ALLOCATION_UNIT) as u32)
}

fn check_count(count: usize) -> Result<()> {
    let valid = count.is_power_of_two() && (ALLOCATION_UNIT..=COLUMNS).contains(&count);
    ensure!(valid, Undefined, "{count} columns is not a power of two from {ALLOCATION_UNIT} to {COLUMNS}");
    Ok(())
}

impl TensorMemory {
    /// The first of `count` columns, if there is room.
    pub fn allocate(&mut self, count: usize, line: u32) -> Result<Option<usize>> {
        check_count(count)?;
        ensure!(self.may_allocate, Undefined, "the block has given up its right to allocate tensor memory");
        if self.cells.size() == 0 {
            self.cells = Watched::tensor(TENSOR_LANES * LANE_BYTES);
        }
        // From the top, so that a kernel that takes its address for zero fails.
        let first = (0..COLUMNS).step_by(count).rfind(|&first| self.allocated & units(first, count) == 0);
        self.allocated |= first.map_or(0, |first| units(first, count));
        self.line = line;
        Ok(first)
    }

    pub fn check_freed(&self) -> Result<()> {
        let leak = || fault!(Undefined, "the block exits without freeing this tensor memory with tcgen05.dealloc");
        if self.allocated == 0 { Ok(()) } else { Err(leak().at(self.line)) }
    }

    fn check_allocated(&self, Cell { lane, column }: Cell, count: usize) -> Result<()> {
        let end = column + count;
        let allocated = lane < TENSOR_LANES && end <= COLUMNS && units(column, count) & !self.allocated == 0;
        ensure!(allocated, OutOfBounds, "out-of-bounds access: lane {lane}, columns {column}..{end} are not allocated");
        Ok(())
    }
}

impl Context<'_, '_> {
    pub fn free_tensor_memory(&mut self, first: Cell, count: usize) -> Result<()> {
        check_count(count)?;
        let (access, rank) = (self.access(Kind::Write, COLLECTIVE), self.rank());
        let (warp, memory) = (&self.cluster.warps[self.warp], &mut self.cluster.blocks[rank].tensor);
        let observer = Observer { agent: access.agent, lanes: COLLECTIVE, known: &warp.known, pipeline: None };
        for cell in (0..TENSOR_LANES).map(|lane| first.plus(lane, 0)) {
            let range = (cell.offset(), count * COLUMN_BYTES);
            memory.check_allocated(cell, count)?;
            memory.cells.observe(range, access, None, &observer, |_| ())?;
            memory.cells.forget(range);
        }
        memory.allocated &= !units(first.column, count);
        Ok(())
    }

    /// Checks and remembers an access to `bytes`, counted from `cell` along its lane.
    pub fn observe_tensor(
        &mut self,
        block: usize,
        (cell, bytes): (Cell, std::ops::Range<usize>),
        access: Access,
        data: Option<&[u8]>,
    ) -> Result<()> {
        let (warp, memory) = (&self.cluster.warps[self.warp], &mut self.cluster.blocks[block].tensor);
        memory.check_allocated(cell, bytes.end.div_ceil(COLUMN_BYTES))?;
        let (agent, pipeline) = (warp.agent(Role::Threads), (access.unit == Unit::TensorCore).then_some(access.agent));
        let observer = Observer { agent, lanes: COLLECTIVE, known: &warp.known, pipeline };
        let mut missing = None;
        memory.cells.observe((cell.offset() + bytes.start, bytes.len()), access, data, &observer, |earlier| {
            if earlier.agent == agent || Some(earlier.agent) == pipeline {
                return;
            }
            // `tcgen05.commit` implies the first fence.
            let fence = Agent::of(earlier.agent.warp(), Role::TensorFence);
            if earlier.unit == Unit::TensorMove && earlier.time > warp.known.get(fence) {
                missing = Some(("before_thread_sync", earlier.line));
            } else if earlier.time > warp.known_to_tensor_core.get(earlier.agent) {
                missing = Some(("after_thread_sync", earlier.line));
            }
        })?;
        if let Some((fence, line)) = missing {
            self.warn(|| fault!(MissingFence, "tcgen05.fence::{fence} is missing between line {line} and this access"));
        }
        Ok(())
    }
}
