//! Encodings as the text spells them.

use super::{Layout, WARP_SIZE};
use crate::intern::entity;
use crate::{Dims, Ir};

entity!(
    /// An interned [`EncodingKind`].
    Encoding,
    "encoding"
);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum EncodingKind {
    Blocked(Blocked),
    /// `parent` with dimension `dim` taken away: what a reduction gives and `tt.expand_dims` takes.
    Slice {
        dim: u32,
        parent: Encoding,
    },
    DotOperand(DotOperand),
    NvidiaMma(NvidiaMma),
    Linear(Layout),
    SwizzledShared(SwizzledShared),
    NvmmaShared(NvmmaShared),
    PaddedShared(PaddedShared),
    TensorMemory(TensorMemory),
    TensorMemoryScales {
        split_m: u32,
        split_n: u32,
    },
}

/// How a tensor is cut among the thread blocks of a cluster. Blocks beyond `split` hold copies.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CtaLayout {
    pub ctas_per_cga: Dims,
    pub split: Dims,
    pub order: Dims,
}

/// Each thread holds a box of elements; threads, then warps, then repeats tile the tensor. `order` lists the
/// dimensions from the fastest.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Blocked {
    pub size_per_thread: Dims,
    pub threads_per_warp: Dims,
    pub warps_per_cta: Dims,
    pub order: Dims,
    pub cta: CtaLayout,
}

/// Operand `index` (0 for A, 1 for B) of a dot whose result is in `parent`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DotOperand {
    pub index: u32,
    pub parent: Encoding,
    /// How many consecutive elements along K a thread holds. 0 when the parent is blocked.
    pub k_width: u32,
}

/// The accumulator of `mma.sync` (version 2) or `wgmma` (version 3).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NvidiaMma {
    pub version_major: u32,
    pub version_minor: u32,
    pub warps_per_cta: Dims,
    pub cta: CtaLayout,
    /// What one warp computes in one instruction: `[16, 8]`, `[1, 16, 8]`, or `[16, N, K]` in version 3.
    pub instr_shape: Dims,
}

/// Rows whose groups of `vec` elements are permuted by XOR with `row / per_phase % max_phase`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SwizzledShared {
    pub vec: u32,
    pub per_phase: u32,
    pub max_phase: u32,
    pub order: Dims,
    pub cta: CtaLayout,
}

/// Rows with gaps between them. It is read and printed, but has no [`SharedLayout`](super::SharedLayout).
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PaddedShared {
    /// After every so many elements, a gap of so many.
    pub pads: Vec<(u32, u32)>,
    pub order: Dims,
    pub cta: CtaLayout,
}

/// The layouts that tensor cores and TMA address by themselves.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct NvmmaShared {
    /// 0, 32, 64 or 128.
    pub swizzle_bytes: u32,
    /// Whether the first dimension is the contiguous one, rather than the last.
    pub transposed: bool,
    pub element_bits: u32,
    pub fp4_padded: bool,
    pub cta: CtaLayout,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TensorMemory {
    pub block_m: u32,
    pub block_n: u32,
    pub unpacked: bool,
    pub split_m: u32,
    pub split_n: u32,
    /// Whether a pair of thread blocks computes it, which changes how blocks of 64 rows lie.
    pub two_ctas: bool,
}

/// The dimensions from the last to the first.
pub(super) fn row_major(rank: usize) -> Dims {
    (0..rank as u32).rev().collect()
}

impl CtaLayout {
    /// One thread block holds everything.
    pub fn single(rank: usize) -> Self {
        let ones = Dims::from_elem(1, rank);
        Self { ctas_per_cga: ones.clone(), split: ones, order: row_major(rank) }
    }

    pub fn rank(&self) -> usize {
        self.order.len()
    }

    /// The part of `shape` that one thread block holds.
    pub fn shape_per_cta(&self, shape: &[u32]) -> Dims {
        shape.iter().zip(&self.split).map(|(&size, &split)| size / split.min(size)).collect()
    }
}

impl Blocked {
    /// Spreads threads along `order` until each dimension is covered. What is left goes to the slowest one.
    pub fn covering(shape: &[u32], size_per_thread: Dims, order: Dims, num_warps: u32, cta: CtaLayout) -> Self {
        let shape = cta.shape_per_cta(shape);
        let mut threads_per_warp = Dims::from_elem(1, shape.len());
        let mut warps_per_cta = threads_per_warp.clone();
        let (mut lanes, mut warps) = (WARP_SIZE, num_warps);
        if let Some((&slowest, faster)) = order.split_last() {
            for dim in faster.iter().map(|&dim| dim as usize) {
                let threads = (shape[dim] / size_per_thread[dim]).clamp(1, lanes * warps);
                threads_per_warp[dim] = threads.min(lanes);
                warps_per_cta[dim] = (threads / threads_per_warp[dim]).min(warps);
                lanes /= threads_per_warp[dim];
                warps /= warps_per_cta[dim];
            }
            (threads_per_warp[slowest as usize], warps_per_cta[slowest as usize]) = (lanes, warps);
        }
        Self { size_per_thread, threads_per_warp, warps_per_cta, order, cta }
    }

    /// One element at a time in row-major order: the layout of a tensor that nothing constrains.
    pub fn plain(shape: &[u32], num_warps: u32, cta: CtaLayout) -> Self {
        Self::covering(shape, Dims::from_elem(1, shape.len()), row_major(shape.len()), num_warps, cta)
    }
}

impl NvmmaShared {
    /// The widest swizzle that fits a buffer whose contiguous dimension is `order[0]`.
    pub fn widest(shape: &[u32], order: &[u32], element_bits: u32, fp4_padded: bool, cta: CtaLayout) -> Self {
        let shape = cta.shape_per_cta(shape);
        let row_bytes = shape[order[0] as usize] * if fp4_padded { 2 } else { 1 } * element_bits / 8;
        let rows: u32 = order[1..].iter().map(|&dim| shape[dim as usize]).product();
        let swizzle_bytes = if row_bytes < 32 || rows < 8 { 0 } else { row_bytes.min(128) };
        Self { swizzle_bytes, transposed: order.len() > 1 && order[0] == 0, element_bits, fp4_padded, cta }
    }
}

impl Encoding {
    pub fn kind(self, ir: &Ir) -> &EncodingKind {
        &ir.encodings[self]
    }

    pub fn as_blocked(self, ir: &Ir) -> Option<&Blocked> {
        match self.kind(ir) {
            EncodingKind::Blocked(blocked) => Some(blocked),
            _ => None,
        }
    }

    pub fn as_mma(self, ir: &Ir) -> Option<&NvidiaMma> {
        match self.kind(ir) {
            EncodingKind::NvidiaMma(mma) => Some(mma),
            _ => None,
        }
    }

    pub fn as_dot_operand(self, ir: &Ir) -> Option<DotOperand> {
        match *self.kind(ir) {
            EncodingKind::DotOperand(operand) => Some(operand),
            _ => None,
        }
    }

    /// Whether this spreads a tensor over registers, rather than laying out a buffer.
    pub fn is_distributed(self, ir: &Ir) -> bool {
        use EncodingKind::*;
        matches!(self.kind(ir), Blocked(_) | Slice { .. } | DotOperand(_) | NvidiaMma(_) | Linear(_))
    }
}

impl Ir {
    pub fn intern_encoding(&mut self, kind: EncodingKind) -> Encoding {
        self.encodings.intern(kind)
    }
}
