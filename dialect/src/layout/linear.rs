//! The layout of a tensor in registers, as a linear map.

use smallvec::SmallVec;

use super::{Bases, IndexSpace, WARP_SIZE, apply};
use crate::Dims;

/// The parts of a hardware address, from the fastest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Register,
    Lane,
    Warp,
    Block,
}

impl Level {
    pub const ALL: [Level; 4] = [Level::Register, Level::Lane, Level::Warp, Level::Block];
}

/// A map from (register, lane, warp, block) to the row-major index of the element held there.
///
/// Each address bit has one basis, and the element is the XOR of the bases of the set bits. A basis is one bit of the
/// index, or zero where the address bit selects a copy. Every index bit is the basis of exactly one address bit.
///
/// The 16x8 accumulator of `mma.sync`, where the column is the low three bits:
///
/// ```text
/// register: [0b0000_001, 0b1000_000]           the next column, then eight rows down
/// lane:     [0b0000_010, 0b0000_100,           four lanes along a row
///            0b0001_000, 0b0010_000, 0b0100_000]   eight rows
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub space: IndexSpace,
    pub register: Bases,
    pub lane: Bases,
    pub warp: Bases,
    pub block: Bases,
}

impl Layout {
    /// A layout with no bases yet.
    pub fn empty(shape: &[u32]) -> Self {
        let none = Bases::new;
        Self { space: IndexSpace::new(shape), register: none(), lane: none(), warp: none(), block: none() }
    }

    /// One element, of which every thread has a copy.
    pub fn scalar(num_warps: u32, num_ctas: u32) -> Self {
        let copies = |count: u32| Bases::from_elem(0, count.ilog2() as usize);
        Self { lane: copies(WARP_SIZE), warp: copies(num_warps), block: copies(num_ctas), ..Self::empty(&[]) }
    }

    /// The layout that `#ttg.linear` spells, with one list of coordinates for each address bit of each level.
    pub fn from_coordinates(rank: usize, levels: [&[Dims]; 4]) -> Result<Self, String> {
        let mut covered = Dims::from_elem(0, rank);
        for basis in levels.into_iter().flatten() {
            if basis.len() != rank {
                return Err(format!("every basis must have {rank} coordinates, but one has {}", basis.len()));
            }
            if basis.iter().map(|coordinate| coordinate.count_ones()).sum::<u32>() > 1 {
                return Err(format!("the basis {basis:?} must be zero or a power of two along one dimension"));
            }
            if basis.iter().zip(&covered).any(|(coordinate, seen)| coordinate & seen != 0) {
                return Err(format!("the basis {basis:?} appears twice"));
            }
            covered.iter_mut().zip(basis).for_each(|(seen, coordinate)| *seen |= coordinate);
        }
        if covered.iter().map(|seen| seen.count_ones()).sum::<u32>() > 31 {
            return Err("the layout has more than 2^31 elements".into());
        }
        if let Some(dim) = covered.iter().position(|seen| seen.count_ones() != seen.trailing_ones()) {
            return Err(format!(
                "the bases skip a step of {} along dimension {dim}",
                1u32 << covered[dim].trailing_ones()
            ));
        }
        let mut layout = Self::empty(&covered.iter().map(|seen| seen + 1).collect::<Dims>());
        for (level, bases) in Level::ALL.into_iter().zip(levels) {
            *layout.level_mut(level) = bases.iter().map(|basis| layout.space.index(basis)).collect();
        }
        Ok(layout)
    }

    pub fn level(&self, level: Level) -> &Bases {
        match level {
            Level::Register => &self.register,
            Level::Lane => &self.lane,
            Level::Warp => &self.warp,
            Level::Block => &self.block,
        }
    }

    pub fn level_mut(&mut self, level: Level) -> &mut Bases {
        match level {
            Level::Register => &mut self.register,
            Level::Lane => &mut self.lane,
            Level::Warp => &mut self.warp,
            Level::Block => &mut self.block,
        }
    }

    /// The index bits that one level moves along.
    pub fn mask(&self, level: Level) -> u32 {
        self.level(level).iter().fold(0, |mask, basis| mask | basis)
    }

    /// The index bits that vary within one thread block.
    pub fn held_bits(&self) -> u32 {
        self.mask(Level::Register) | self.mask(Level::Lane) | self.mask(Level::Warp)
    }

    /// Elements in each thread.
    pub fn registers(&self) -> usize {
        1 << self.register.len()
    }

    /// The index that thread 0 holds in `register`.
    pub fn element(&self, register: usize) -> u32 {
        apply(&self.register, register as u32)
    }

    /// The register in which a thread holds `index`. Bits that other levels select are ignored.
    pub fn register_of(&self, index: u32) -> usize {
        self.register.iter().enumerate().map(|(bit, basis)| usize::from(index & basis != 0) << bit).sum()
    }

    /// The lane that holds `index`, or the first of those that do. Bits that other levels select are ignored.
    pub fn lane_of(&self, index: u32) -> u32 {
        self.lane.iter().enumerate().map(|(bit, basis)| u32::from(index & basis != 0) << bit).sum()
    }

    /// The registers in groups that differ only by the `inner` register bases, each group in the order of those.
    pub fn groups(&self, inner: &[u32]) -> impl Iterator<Item = SmallVec<[usize; 16]>> + use<> {
        let bits: Bases = inner.iter().map(|&basis| self.register_of(basis) as u32).collect();
        let members: SmallVec<[usize; 16]> = (0..1 << bits.len()).map(|index| apply(&bits, index) as usize).collect();
        let inside = members.iter().fold(0, |mask, member| mask | member);
        let leaders = (0..self.registers()).filter(move |register| register & inside == 0);
        leaders.map(move |leader| members.iter().map(|member| leader | member).collect())
    }

    /// The bits of the thread's number that only select among copies.
    pub fn copy_bits(&self) -> u32 {
        self.cluster_copy_bits() & ((1 << (self.lane.len() + self.warp.len())) - 1)
    }

    /// Likewise for the thread's number in its cluster.
    pub fn cluster_copy_bits(&self) -> u32 {
        self.cluster_thread().iter().enumerate().map(|(bit, &basis)| u32::from(basis == 0) << bit).sum()
    }

    /// The bases of the bits of the thread's number in its cluster.
    pub fn cluster_thread(&self) -> Bases {
        self.lane.iter().chain(&self.warp).chain(&self.block).copied().collect()
    }

    /// The bases of the bits of the thread's number in its block.
    pub fn thread(&self) -> Bases {
        self.lane.iter().chain(&self.warp).copied().collect()
    }

    /// The same elements on only the first `warps` warps, which hold in further registers what the others held.
    pub fn on_fewer_warps(mut self, warps: u32) -> Self {
        let kept = self.warp.len().min(warps.ilog2() as usize);
        let moved: Bases = self.warp.drain(kept..).filter(|&basis| basis != 0).collect();
        self.register.extend(moved);
        self
    }

    /// How many consecutive elements along `dim` each thread holds.
    pub fn contiguity(&self, dim: usize) -> u32 {
        let held = self.mask(Level::Register);
        1 << self.space.steps(dim).take_while(|step| held & step != 0).count()
    }

    /// Whether each thread holds the same elements in both, in whatever registers.
    pub fn same_threads(&self, other: &Layout) -> bool {
        (&self.lane, &self.warp, &self.block) == (&other.lane, &other.warp, &other.block)
    }

    /// The same hardware addresses over another shape, with each basis moved by `map`.
    pub fn mapped(&self, shape: &[u32], map: impl Fn(u32) -> u32) -> Self {
        let mut layout = Self::empty(shape);
        for level in Level::ALL {
            *layout.level_mut(level) = self.level(level).iter().map(|&basis| map(basis)).collect();
        }
        layout
    }

    /// Drops the registers that only repeat others.
    pub fn without_register_copies(mut self) -> Self {
        self.register.retain(|basis| *basis != 0);
        self
    }

    /// One element for each set that differs only in the index bits of `mask`. Threads that differed so hold copies.
    pub fn collapsed(&self, mask: u32) -> Self {
        self.mapped(self.space.shape(), |basis| basis & !mask).without_register_copies()
    }

    /// Each thread also holds the elements of the threads that differ from it in the index bits of `mask`.
    pub fn gathered(&self, mask: u32) -> Self {
        let mut layout = self.collapsed(mask & !self.mask(Level::Register));
        layout.register.insert_many(0, self.cluster_thread().into_iter().filter(|basis| basis & mask != 0));
        layout
    }

    /// Row-major order is kept, so the bases are too.
    pub fn reshaped(&self, shape: &[u32]) -> Self {
        self.mapped(shape, |basis| basis)
    }

    /// Dimension `i` of the result is dimension `order[i]` of this.
    pub fn transposed(&self, order: &[u32]) -> Self {
        let permute = |dims: &[u32]| order.iter().map(|&dim| dims[dim as usize]).collect::<Dims>();
        let space = IndexSpace::new(&permute(self.space.shape()));
        self.mapped(space.shape(), |basis| space.index(&permute(&self.space.coordinates(basis))))
    }

    /// The layout over another shape of the same rank. Steps past a smaller size become copies, and a larger size is
    /// covered by more registers, along the dimensions in `order`.
    pub fn resized(&self, shape: &[u32], order: &[u32]) -> Self {
        let space = IndexSpace::new(shape);
        let mut layout = self.mapped(shape, |basis| space.index(&self.space.coordinates(basis)));
        for dim in order.iter().map(|&dim| dim as usize) {
            layout.register.extend(space.steps(dim).skip(self.space.shape()[dim].ilog2() as usize));
        }
        layout
    }

    /// Doubles `axis`, with each thread holding pairs of neighbours where it held one element.
    pub fn interleaved(&self, axis: usize) -> Self {
        let mut shape = Dims::from(self.space.shape());
        shape[axis] *= 2;
        let step = 1 << self.space.shift(axis);
        let mut layout = self.mapped(&shape, |basis| if basis >= step { basis << 1 } else { basis });
        layout.register.insert(0, step);
        layout
    }

    /// Undoes [`Layout::interleaved`]. A thread that held one of a pair holds the merged element too.
    pub fn deinterleaved(&self, axis: usize) -> Self {
        let mut shape = Dims::from(self.space.shape());
        shape[axis] /= 2;
        let step = 1 << self.space.shift(axis);
        let halve = |basis: u32| if basis > step { basis >> 1 } else { basis & !step };
        self.mapped(&shape, halve).without_register_copies()
    }

    /// The dimensions from the one that registers, then lanes and warps, move along first.
    pub fn order(&self) -> Dims {
        let moved = Level::ALL.into_iter().flat_map(|level| self.level(level)).filter_map(|&b| self.space.dim_of(b));
        let mut order = Dims::new();
        for dim in moved.chain((0..self.space.rank()).rev()) {
            if !order.contains(&(dim as u32)) {
                order.push(dim as u32);
            }
        }
        order
    }
}
