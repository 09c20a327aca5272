//! What Triton asks of a register encoding: its cut among thread blocks, and its order in memory.

use super::encoding::row_major;
use super::{Bases, CtaLayout, Encoding, EncodingKind, IndexSpace, Layout, Level};
use crate::{Dims, Ir};

impl CtaLayout {
    /// A layout whose order is the default one if there is only one thread block to put in order.
    pub fn new(ctas_per_cga: Dims, split: Dims, order: Dims) -> Self {
        let is_single = ctas_per_cga.iter().all(|&count| count == 1);
        if is_single { Self::single(order.len()) } else { Self { ctas_per_cga, split, order } }
    }

    /// Cuts the slowest dimensions first. Thread blocks that are left over hold copies.
    pub fn spread(shape: &[u32], num_ctas: u32) -> Self {
        let mut left = num_ctas;
        let mut take = |size: u32| {
            let count = left.min(size);
            left /= count;
            count
        };
        let split: Dims = shape.iter().map(|&size| take(size)).collect();
        let mut ctas_per_cga = split.clone();
        if let Some(last) = ctas_per_cga.last_mut() {
            *last *= left;
        }
        Self::new(ctas_per_cga, split, row_major(shape.len()))
    }

    /// One part along `dim` for each thread block, or without one a copy of the whole for each.
    pub fn along(rank: usize, dim: Option<usize>, num_ctas: u32) -> Self {
        let mut cta = Self::single(rank);
        cta.ctas_per_cga[dim.unwrap_or(0)] = num_ctas;
        dim.into_iter().for_each(|dim| cta.split[dim] = num_ctas);
        cta
    }

    /// The index step of each bit of a thread block's rank, in a tensor of this shape.
    pub fn bases(&self, shape: &[u32]) -> Bases {
        let (space, per_cta) = (IndexSpace::new(shape), self.shape_per_cta(shape));
        let along = |dim: usize| {
            let steps = space.steps(dim).skip(per_cta[dim].ilog2() as usize);
            steps.chain(std::iter::repeat(0)).take(self.ctas_per_cga[dim].ilog2() as usize)
        };
        self.order.iter().flat_map(|&dim| along(dim as usize)).collect()
    }

    /// Takes `dim` away. The thread blocks along it hold copies, and are counted along the first dimension.
    fn without(mut self, dim: u32) -> Self {
        let copies = self.ctas_per_cga.remove(dim as usize);
        if let Some(first) = self.ctas_per_cga.first_mut() {
            *first *= copies;
        }
        self.split.remove(dim as usize);
        let order = self.order.iter().filter(|&&other| other != dim).map(|&other| other - u32::from(other > dim));
        Self::new(self.ctas_per_cga, self.split, order.collect())
    }
}

impl Encoding {
    /// How tensors or buffers in this encoding are cut among the thread blocks of a cluster.
    pub fn cta_layout(self, ir: &Ir) -> CtaLayout {
        let split_only = |m, n| CtaLayout::new([m, n][..].into(), [m, n][..].into(), row_major(2));
        match self.kind(ir) {
            EncodingKind::Blocked(blocked) => blocked.cta.clone(),
            EncodingKind::NvidiaMma(mma) => mma.cta.clone(),
            EncodingKind::SwizzledShared(shared) => shared.cta.clone(),
            EncodingKind::NvmmaShared(shared) => shared.cta.clone(),
            EncodingKind::PaddedShared(shared) => shared.cta.clone(),
            &EncodingKind::Slice { dim, parent } => parent.cta_layout(ir).without(dim),
            EncodingKind::DotOperand(operand) => operand.cta(&operand.parent.cta_layout(ir)),
            EncodingKind::Linear(layout) => CtaLayout::new(
                layout.counts(Level::Block, true),
                layout.counts(Level::Block, false),
                layout.order_of(Level::Block, &layout.register_order()),
            ),
            EncodingKind::TensorMemory(memory) => split_only(memory.split_m, memory.split_n),
            &EncodingKind::TensorMemoryScales { split_m, split_n } => split_only(split_m, split_n),
        }
    }
}

impl Layout {
    /// The dimensions in the order in which registers first move along them, then the rest from the last.
    pub fn register_order(&self) -> Dims {
        self.order_of(Level::Register, &row_major(self.space.rank()))
    }

    /// The order in which a store of the tensor is contiguous: that of the registers, unless the lanes start along a
    /// dimension of which each thread holds one element.
    pub fn memory_order(&self) -> Dims {
        let by_register = self.register_order();
        let by_lane = self.order_of(Level::Lane, &by_register);
        let held = self.counts(Level::Register, true);
        if by_lane.first().is_some_and(|&dim| held[dim as usize] == 1) { by_lane } else { by_register }
    }

    fn order_of(&self, level: Level, rest: &[u32]) -> Dims {
        let moved = self.level(level).iter().filter_map(|&basis| self.space.dim_of(basis)).map(|dim| dim as u32);
        let mut order = Dims::new();
        for dim in moved.chain(rest.iter().copied()) {
            if !order.contains(&dim) {
                order.push(dim);
            }
        }
        order
    }

    /// How many of `level` lie along each dimension. A copy counts along the dimension of the basis before it.
    fn counts(&self, level: Level, with_copies: bool) -> Dims {
        let mut counts = Dims::from_elem(1, self.space.rank());
        let mut dim = 0;
        for &basis in self.level(level).iter().filter(|&&basis| with_copies || basis != 0) {
            dim = self.space.dim_of(basis).unwrap_or(dim);
            if let Some(count) = counts.get_mut(dim) {
                *count *= 2;
            }
        }
        counts
    }
}
