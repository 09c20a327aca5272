//! The linear map of each named register encoding.

use cranelift_entity::EntityRef;

use super::encoding::row_major;
use super::{Blocked, CtaLayout, DotOperand, Encoding, EncodingKind, Layout, Level, NvidiaMma};
use crate::{Dims, Ir, Type};

impl Encoding {
    /// The layout of a tensor of this shape, with no register that repeats another. The encoding must be a verified,
    /// distributed one of the same rank.
    pub fn layout(self, ir: &Ir, shape: &[u32]) -> Layout {
        self.layout_with_register_copies(ir, shape).without_register_copies()
    }

    /// Like [`Encoding::layout`], but a tensor smaller than a thread's tile repeats in its registers, as in Triton.
    pub fn layout_with_register_copies(self, ir: &Ir, shape: &[u32]) -> Layout {
        match self.kind(ir) {
            EncodingKind::Blocked(blocked) => blocked_layout(blocked, shape),
            EncodingKind::NvidiaMma(mma) => accumulator_layout(mma, shape),
            &EncodingKind::DotOperand(operand) => match operand.parent.kind(ir) {
                EncodingKind::NvidiaMma(mma) => mma_operand_layout(operand, mma, shape),
                EncodingKind::Blocked(blocked) => fma_operand_layout(operand, blocked, shape),
                _ => unreachable!("a verified dot operand has a blocked or MMA parent"),
            },
            &EncodingKind::Slice { dim, parent } => {
                let mut expanded = Dims::from(shape);
                expanded.insert(dim as usize, 1);
                parent.layout(ir, &expanded).reshaped(shape)
            }
            EncodingKind::Linear(layout) => {
                let mut resized = layout.resized(shape, &row_major(shape.len()));
                // A register that steps past a smaller shape is dropped, and only those that were copies stay so.
                let mut before = layout.register.iter();
                resized.register.retain(|basis| before.next() == Some(&0) || *basis != 0);
                resized
            }
            _ => unreachable!("a verified tensor has a distributed encoding"),
        }
    }
}

impl Type {
    /// The layout of a tensor that has an encoding.
    pub fn layout(self, ir: &Ir) -> Option<Layout> {
        let tensor = self.as_tensor(ir)?;
        let encoding = tensor.encoding?;
        let known = ir.layouts[self.index()].get_or_init(|| Box::new(encoding.layout(ir, &tensor.shape)));
        Some(Layout::clone(known))
    }
}

/// Grows a layout outwards from one element.
struct Tiler<'a> {
    layout: Layout,
    cta: &'a CtaLayout,
    per_cta: Dims,
    /// The log of the size covered so far along each dimension. It can exceed the tensor's.
    covered: Dims,
}

impl<'a> Tiler<'a> {
    fn new(shape: &[u32], cta: &'a CtaLayout) -> Self {
        let covered = Dims::from_elem(0, shape.len());
        Self { layout: Layout::empty(shape), cta, per_cta: cta.shape_per_cta(shape), covered }
    }

    /// Lays `count` of what is there side by side along `dim`. Those past the end of the tensor are copies.
    fn tile(&mut self, level: Level, dim: usize, count: u32) -> &mut Self {
        for _ in 0..count.ilog2() {
            let inside = self.covered[dim] < self.per_cta[dim].ilog2();
            let basis = if inside { self.layout.space.along(dim, 1 << self.covered[dim]) } else { 0 };
            self.layout.level_mut(level).push(basis);
            self.covered[dim] += 1;
        }
        self
    }

    /// Tiles along each dimension in `order`, except that along `shared` all hold the same elements.
    fn tile_all(&mut self, level: Level, order: &[u32], counts: &[u32], shared: Option<usize>) -> &mut Self {
        for dim in order.iter().map(|&dim| dim as usize) {
            if Some(dim) == shared {
                self.layout.level_mut(level).extend((0..counts[dim].ilog2()).map(|_| 0));
            } else {
                self.tile(level, dim, counts[dim]);
            }
        }
        self
    }

    /// Covers the rest of one thread block's part with registers, and the rest of the tensor with blocks.
    fn finish(mut self, repeat_order: &[u32]) -> Layout {
        for dim in repeat_order.iter().map(|&dim| dim as usize) {
            self.tile(Level::Register, dim, self.per_cta[dim].checked_shr(self.covered[dim]).unwrap_or(0).max(1));
        }
        self.layout.block = self.cta.bases(self.layout.space.shape());
        self.layout
    }
}

fn blocked_layout(blocked: &Blocked, shape: &[u32]) -> Layout {
    let mut tiler = Tiler::new(shape, &blocked.cta);
    tiler
        .tile_all(Level::Register, &blocked.order, &blocked.size_per_thread, None)
        .tile_all(Level::Lane, &blocked.order, &blocked.threads_per_warp, None)
        .tile_all(Level::Warp, &blocked.order, &blocked.warps_per_cta, None);
    tiler.finish(&blocked.order)
}

/// The four warps of a `wgmma` lie along M, so version 3 counts warps down the rows first.
fn warp_order(mma: &NvidiaMma, rank: usize) -> Dims {
    let mut order = row_major(rank);
    if mma.version_major == 3 {
        order.swap(0, 1);
    }
    order
}

/// PTX manual, "Matrix Fragments for mma.m16n8k16": lane `4 * g + t` holds columns `2t` and `2t + 1` of rows `g` and
/// `g + 8`. `wgmma` repeats that along N.
fn accumulator_layout(mma: &NvidiaMma, shape: &[u32]) -> Layout {
    let rank = shape.len();
    let (m, n) = (rank - 2, rank - 1);
    let columns = if mma.version_major == 3 { mma.instr_shape[1] } else { 8 };
    let mut tiler = Tiler::new(shape, &mma.cta);
    tiler
        .tile(Level::Register, n, 2)
        .tile(Level::Lane, n, 4)
        .tile(Level::Lane, m, 8)
        .tile(Level::Register, m, 2)
        .tile(Level::Register, n, columns / 8)
        .tile_all(Level::Warp, &warp_order(mma, rank), &mma.warps_per_cta, None);
    tiler.finish(&row_major(rank))
}

impl DotOperand {
    /// The dimension that is summed over, and the one that the result keeps.
    pub fn k_and_outer(self, rank: usize) -> (usize, usize) {
        if self.index == 0 { (rank - 1, rank - 2) } else { (rank - 2, rank - 1) }
    }

    /// The result's cut among thread blocks, except that every block needs all of K.
    pub(super) fn cta(self, result: &CtaLayout) -> CtaLayout {
        let mut cta = result.clone();
        cta.split[self.k_and_outer(result.rank()).0] = 1;
        cta
    }
}

/// Lane `4 * g + t` holds run `t` along K of row (or column) `g`, and the same run of the second half of K.
fn mma_operand_layout(operand: DotOperand, mma: &NvidiaMma, shape: &[u32]) -> Layout {
    let rank = shape.len();
    let (k, outer) = operand.k_and_outer(rank);
    let cta = operand.cta(&mma.cta);
    let mut tiler = Tiler::new(shape, &cta);
    tiler
        .tile(Level::Register, k, operand.k_width)
        .tile(Level::Lane, k, 4)
        .tile(Level::Lane, outer, 8)
        .tile(Level::Register, outer, if operand.index == 0 { 2 } else { 1 })
        .tile(Level::Register, k, 2)
        .tile_all(Level::Warp, &warp_order(mma, rank), &mma.warps_per_cta, Some(k));
    let mut repeat_order = row_major(rank);
    (repeat_order[0], repeat_order[1]) = (k as u32, outer as u32);
    tiler.finish(&repeat_order)
}

/// A thread holds all of K for the rows, or columns, of its results.
fn fma_operand_layout(operand: DotOperand, result: &Blocked, shape: &[u32]) -> Layout {
    let (k, _) = operand.k_and_outer(shape.len());
    let cta = operand.cta(&result.cta);
    let mut per_thread = result.size_per_thread.clone();
    per_thread[k] = shape[k];
    let mut tiler = Tiler::new(shape, &cta);
    tiler
        .tile_all(Level::Register, &result.order, &per_thread, None)
        .tile_all(Level::Lane, &result.order, &result.threads_per_warp, Some(k))
        .tile_all(Level::Warp, &result.order, &result.warps_per_cta, Some(k));
    tiler.finish(&result.order)
}
