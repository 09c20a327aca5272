//! The register layouts that `tcgen05.ld` and `tcgen05.st` move to and from tensor memory without a shuffle.
//!
//! Tensor memory has 128 rows, and each warp of a group of four reaches only its own 32.

use super::{Bases, Blocked, CtaLayout, Encoding, EncodingKind, Layout, TensorMemory};
use crate::{Dims, Ir};

impl TensorMemory {
    /// The registers for an accumulator of this shape, with four or eight warps. A thread holds a run of one row; in
    /// blocks of 64 rows, two threads share each row.
    pub fn register_encoding(self, shape: &[u32], num_warps: u32, cta: CtaLayout) -> Blocked {
        let per_cta = cta.shape_per_cta(shape);
        let groups = num_warps / 4;
        let groups_along_m = (per_cta[0] / self.block_m).clamp(1, groups);
        let threads_per_row = 128 / self.block_m;
        let splits_block = match self.block_m {
            64 => per_cta[..] == [self.block_m, self.block_n],
            _ => per_cta[0] <= self.block_m,
        };
        let run = self.block_n.div_ceil(threads_per_row * if splits_block { groups } else { 1 });
        Blocked {
            size_per_thread: Dims::from_slice(&[1, run]),
            threads_per_warp: Dims::from_slice(&[32 / threads_per_row, threads_per_row]),
            warps_per_cta: Dims::from_slice(&[4 * groups_along_m, groups / groups_along_m]),
            order: Dims::from_slice(&[0, 1]),
            cta,
        }
    }
}

impl Encoding {
    /// The registers for an accumulator of which each thread block of a pair has 64 rows, with four or eight warps.
    /// Two warps go down the rows, and the others halve the columns.
    pub fn for_paired_rows(ir: &mut Ir, shape: &[u32], num_warps: u32) -> Encoding {
        let mut layout = Layout::empty(shape);
        let rows: Bases = layout.space.steps(0).collect();
        layout.register = layout.space.steps(1).collect();
        (layout.lane, layout.warp, layout.block) = (rows[..5].into(), rows[5..6].into(), rows[6..].into());
        for _ in 1..num_warps.ilog2() {
            layout.warp.extend(layout.register.pop());
        }
        ir.intern_encoding(EncodingKind::Linear(layout))
    }

    /// The registers for a matrix of scales, with four or eight warps.
    ///
    /// PTX manual, "Scale Factor A Layout": four scales along K fill a 32-bit column, lanes go down 32 rows, and the
    /// four warps of a group hold copies. A second group takes over the last step.
    pub fn for_tensor_memory_scales(ir: &mut Ir, shape: &[u32], num_warps: u32, cta: CtaLayout) -> Encoding {
        let per_cta = cta.shape_per_cta(shape);
        let blocked = ir.intern_encoding(EncodingKind::Blocked(Blocked::plain(shape, num_warps, cta)));
        let mut layout = Layout { block: blocked.layout(ir, shape).block, ..Layout::empty(shape) };
        let space = layout.space.clone();
        let step = |dim: usize, bit: u32| if 1 << bit < per_cta[dim] { space.along(dim, 1 << bit) } else { 0 };
        let steps = |dim: usize, bits: std::ops::Range<u32>| bits.map(move |bit| step(dim, bit));
        let (rows, columns) = (steps(0, 5..shape[0].ilog2()), steps(1, 2..shape[1].ilog2()));
        layout.register = steps(1, 0..2).chain(rows).chain(columns).collect();
        layout.lane = steps(0, 0..5).collect();
        layout.warp.extend([0, 0]);
        if num_warps == 8 {
            layout.warp.extend(layout.register.pop());
        }
        ir.intern_encoding(EncodingKind::Linear(layout))
    }
}
