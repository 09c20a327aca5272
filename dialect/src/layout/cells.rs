//! The layout of a buffer in tensor memory, as a linear map, and how registers move to and from it.
//!
//! PTX manual, "Tensor Memory" and "Data Path Layout Organization": 128 lanes of 512 columns of 32 bits.
//!
//! | Buffer                     | Lanes                               | Columns                            |
//! |----------------------------|-------------------------------------|------------------------------------|
//! | Blocks of 128 rows         | the row                             | N, then further blocks             |
//! | Blocks of 64 rows          | 16 rows in each 32; a second block  | N, then further blocks             |
//! |                            | in the other 16                     |                                    |
//! | The same in a pair of CTAs | the row, then the upper half of N   | the rest of N, then further blocks |
//! | Scales                     | 32 rows, copied to each quarter     | 4 scales; further rows; further K  |

use super::{Bases, EncodingKind, IndexSpace, Layout, TensorMemory, apply};
use crate::{Ir, MemDescType};

pub const TENSOR_MEMORY_COLUMNS: u32 = 512;
const COLUMN_BYTES: u32 = 4;
/// An offset has the lane in its low bits, and the byte within the lane above those.
const LANE_BITS: u32 = 7;
/// Scales start at a multiple of this many columns, and so do those of each further step along K.
const SCALE_COLUMNS: u32 = 4;
/// The most registers that one instruction moves. They must be consecutive, which more would make hard to arrange.
const MAX_MOVED: u32 = 64;

/// A map from an element's row-major index to its place in its thread block's tensor memory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CellLayout {
    pub space: IndexSpace,
    /// A power of two.
    pub columns: u32,
    /// The offset of each index bit. Zero for the bits that select a thread block.
    offsets: Bases,
    /// From one element of a row to the next.
    stride: u32,
    element_bytes: u32,
    /// Whether each quarter of the lanes has a copy.
    is_replicated: bool,
}

/// How `tcgen05.ld` and `tcgen05.st` move a tensor whose threads each hold runs of one lane.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CellTransfer {
    /// The register bases that one instruction moves.
    pub run: Bases,
    /// If a warp covers only 16 lanes: how many columns further its second half starts.
    pub second_half: Option<u32>,
    /// Whether each 16-bit element has a column of its own.
    pub unpacked: bool,
    /// What each bit of the warp's number adds to the address.
    pub warp_steps: Bases,
}

impl MemDescType {
    /// The layout of one slot, if this is a matrix that tensor memory can hold.
    pub fn cell_layout(&self, ir: &Ir) -> Option<CellLayout> {
        let (tile, element_bytes) = (self.slots(ir).1, self.element.element_bytes(ir));
        let fits = tile.len() == 2 && element_bytes <= COLUMN_BYTES;
        let per_cta = fits.then(|| self.encoding.cta_layout(ir).shape_per_cta(tile))?;
        let space = IndexSpace::new(tile);
        let steps = |dim: usize| space.steps(dim).take(per_cta[dim].ilog2() as usize).collect::<Bases>();
        match *self.encoding.kind(ir) {
            EncodingKind::TensorMemory(memory) => {
                CellLayout::of_blocks(&space, [0, 1].map(steps), memory, element_bytes)
            }
            EncodingKind::TensorMemoryScales { .. } if element_bytes == 1 => {
                Some(CellLayout::of_scales(&space, [0, 1].map(steps)))
            }
            _ => None,
        }
    }
}

impl CellLayout {
    fn of_blocks(space: &IndexSpace, steps: [Bases; 2], memory: TensorMemory, element_bytes: u32) -> Option<Self> {
        let (rows, blocks_down) = steps[0].split_at_checked(memory.block_m.checked_ilog2()? as usize)?;
        let (columns, blocks_across) = steps[1].split_at_checked(memory.block_n.checked_ilog2()? as usize)?;
        let (mut lanes, mut along) = (Bases::from(rows), Bases::from(columns));
        let mut blocks = blocks_down.iter().chain(blocks_across).copied();
        match memory.block_m {
            128 => {}
            64 if memory.two_ctas => lanes.push(along.pop()?),
            64 => lanes.insert(4, blocks.next().unwrap_or(0)),
            _ => return None,
        }
        along.extend(blocks);
        let stride = if memory.unpacked { COLUMN_BYTES } else { element_bytes };
        Some(Self::new(space, &lanes, &along, (stride, element_bytes), false))
    }

    fn of_scales(space: &IndexSpace, [rows, depth]: [Bases; 2]) -> Self {
        let (lanes, row_groups) = rows.split_at(rows.len().min(5));
        let (in_column, further) = depth.split_at(depth.len().min(2));
        let mut along = Bases::from(in_column);
        along.resize(COLUMN_BYTES.ilog2() as usize, 0);
        along.extend_from_slice(row_groups);
        along.resize(along.len().max((SCALE_COLUMNS * COLUMN_BYTES).ilog2() as usize), 0);
        along.extend_from_slice(further);
        Self::new(space, lanes, &along, (1, 1), true)
    }

    /// From the index of the element at each power-of-two step down the lanes, and along one. Zero leaves a gap.
    fn new(space: &IndexSpace, lanes: &[u32], along: &[u32], bytes: (u32, u32), is_replicated: bool) -> Self {
        let (stride, element_bytes) = bytes;
        let power = |bit: u32| 1u32.checked_shl(bit);
        let mut offsets = Bases::from_elem(0, space.bits() as usize);
        for (bit, &step) in (0..).zip(lanes).chain((LANE_BITS + stride.ilog2()..).zip(along)) {
            if let Some(index_bit) = step.checked_ilog2() {
                offsets[index_bit as usize] = power(bit).unwrap_or(0);
            }
        }
        let columns = power(stride.ilog2() + along.len() as u32).unwrap_or(1 << 31).div_ceil(COLUMN_BYTES);
        Self { space: space.clone(), columns, offsets, stride, element_bytes, is_replicated }
    }

    /// The lane of an element, and its byte in that lane.
    pub fn place(&self, index: u32) -> (u32, u32) {
        let offset = apply(&self.offsets, index);
        (offset % (1 << LANE_BITS), offset >> LANE_BITS)
    }

    /// The address of the cell that holds an element, from the start of the buffer.
    pub fn address(&self, index: u32) -> u32 {
        let (lane, byte) = self.place(index);
        lane << 16 | (byte / COLUMN_BYTES)
    }

    /// How a tensor in `layout` moves, if it can without a shuffle. Warp `w` reaches the 32 lanes from `32 * (w % 4)`.
    pub fn transfer(&self, layout: &Layout) -> Option<CellTransfer> {
        let threads = layout.thread();
        let (own_lanes, groups) = threads.split_at_checked(LANE_BITS as usize)?;
        let is_in_its_lane = |bit: usize| match own_lanes[bit] {
            0 => self.is_replicated,
            basis => self.place(basis) == (1 << bit, 0),
        };
        let second_half = match self.place(own_lanes[4]) {
            _ if is_in_its_lane(4) => None,
            (0, byte @ 1..) if byte % COLUMN_BYTES == 0 && !self.is_replicated => Some(byte / COLUMN_BYTES),
            _ => return None,
        };
        let in_register = COLUMN_BYTES / self.element_bytes;
        let at = |bit: u32| layout.register.iter().copied().find(|&basis| self.place(basis) == (0, self.stride << bit));
        let run: Bases = (0..(MAX_MOVED * in_register).ilog2()).map_while(at).collect();

        let unpacked = self.stride > self.element_bytes;
        let mut others = layout.register.iter().filter(|basis| !run.contains(basis)).chain(groups);
        let fills_cells = others.all(|&basis| self.place(basis).1.is_multiple_of(COLUMN_BYTES));
        let fills_registers = !unpacked || self.element_bytes == 2 && !run.is_empty();
        let is_local = layout.block.iter().all(|&basis| self.place(basis) == (0, 0))
            && threads.iter().chain(&layout.register).all(|&basis| basis == 0 || self.place(basis) != (0, 0));
        let warp_steps =
            [32 << 16, 64 << 16].into_iter().chain(groups.iter().map(|&step| self.address(step))).collect();
        let is_possible =
            [0, 1, 2, 3, 5, 6].into_iter().all(is_in_its_lane) && fills_cells && fills_registers && is_local;
        is_possible.then_some(CellTransfer { run, second_half, unpacked, warp_steps })
    }
}
