//! Scales, offsets and the bias: values that each cover a block of a factor.

use super::source::{Source, along_k};
use super::{Gating, Grouped};
use crate::dsl::{Kernel, Val};
use crate::gemm::Lines;
use crate::linear::decoder::power_of_two;
use crate::weights::UNIT;
use crate::{DType, Matrix};

/// The least step of tensor cores along K, for 8-bit operands.
pub const MIN_DEPTH: u32 = 32;

#[derive(Clone, Copy, Debug)]
pub struct Blocks {
    name: &'static str,
    pub dtype: DType,
    /// The rows of `x`, or the columns of `w`, that share a value. `None` for all.
    pub height: Option<u32>,
    /// Likewise along K.
    pub depth: Option<u32>,
    /// Whether a tile that is no higher than a block lies within one.
    holds_tiles: bool,
}

/// The power of two that cuts `extent` into `count` blocks. There is at most one if `count` is above 1.
fn block_size(count: u32, extent: u32) -> Option<Option<u32>> {
    let size = extent.div_ceil(count.max(1)).next_power_of_two();
    if count == 1 { Some(None) } else { (extent.div_ceil(size) == count).then_some(Some(size)) }
}

impl Blocks {
    /// `None` if no blocks give that shape.
    pub fn of(problem: &Grouped, name: &'static str, matrix: Matrix) -> Option<Self> {
        let (matrix, is_of_x) = (along_k(name, matrix), name.starts_with('x'));
        let height = block_size(matrix.rows, if is_of_x { problem.x.rows } else { problem.w.shape()[1] })?;
        // With no K, no value is read.
        let depth = if matrix.columns == 0 && problem.x.columns == 0 {
            Some(UNIT as u32)
        } else {
            block_size(matrix.columns, problem.x.columns)?
        };
        let divides_halves =
            |height| problem.gating() != Some(Gating::Halves) || problem.width().is_multiple_of(height);
        let holds_tiles = !is_of_x && height.is_some_and(|height| height > 1 && divides_halves(height));
        Some(Self { name, dtype: matrix.dtype, height, depth, holds_tiles })
    }

    pub fn key(&self) -> String {
        let Self { name, dtype, height, depth, holds_tiles } = self;
        let [height, depth] = [height, depth].map(|size| size.unwrap_or(0));
        format!("{name}={dtype}:{height}x{depth}{},", if *holds_tiles { "!" } else { "" })
    }
}

impl Grouped {
    pub(super) fn all_blocks(&self) -> impl Iterator<Item = Blocks> {
        let small = self.matrices().filter(|(name, _)| !["x", "w"].contains(name));
        small.filter_map(|(name, matrix)| Blocks::of(self, name, matrix))
    }

    pub(super) fn blocks(&self, name: &str) -> Option<Blocks> {
        self.all_blocks().find(|blocks| blocks.name == name)
    }
}

/// The rows of `x`, or the columns of `w`, that a tile is made from.
#[derive(Clone, Copy)]
pub struct Strip<'k> {
    /// Which matrix of a stack or a list.
    pub index: Val<'k>,
    pub first: Val<'k>,
    pub lines: Lines<'k>,
}

impl Strip<'_> {
    pub fn count(&self) -> u32 {
        self.lines.indices.shape()[0]
    }
}

#[derive(Clone, Copy)]
pub struct BoundBlocks<'k> {
    pub blocks: Blocks,
    source: Source<'k>,
}

impl<'k> BoundBlocks<'k> {
    pub fn bind(problem: &Grouped, k: &'k Kernel, name: &'static str) -> Option<Self> {
        Some(Self { blocks: problem.blocks(name)?, source: Source::bind(problem, k, name)? })
    }

    /// The values for the `tile_k` elements along K from `start` on: a scalar, a column, or one for each element.
    pub fn load(&self, strip: Strip<'k>, start: Val<'k>, tile_k: u32) -> Val<'k> {
        let (k, Blocks { height, depth, holds_tiles, .. }, count) = (start.kernel, self.blocks, strip.count());
        let rows = match height {
            None => Lines::single(k.int(0)),
            Some(1) => strip.lines,
            Some(height) if holds_tiles && count <= height => Lines::single(strip.first >> height.ilog2()),
            Some(height) => Lines { indices: strip.lines.indices >> height.ilog2(), ..strip.lines },
        };
        let (first, runs) = depth.map_or((k.int(0), 1), |depth| (start >> depth.ilog2(), tile_k.div_ceil(depth)));
        if runs == 1 {
            return self.source.values(strip.index, rows, Lines::single(first));
        }
        let values = self.source.values(strip.index, rows, Lines::run(first, runs, self.source.matrix.columns));
        let values = values.broadcast(&[count, runs]).expand_dims(2);
        values.broadcast(&[count, runs, tile_k / runs]).reshape(&[count, tile_k])
    }

    /// The values of blocks that span all of K.
    pub fn load_whole(&self, strip: Strip<'k>) -> Val<'k> {
        self.load(strip, strip.first.kernel.int(0), 1)
    }
}

/// A scale as `dtype`. Bytes are E8M0.
pub fn scale_as(stored: Val<'_>, dtype: DType) -> Val<'_> {
    if stored.dtype().is_float() { stored } else { power_of_two(stored, 1.0) }.to(dtype)
}
