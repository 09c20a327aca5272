//! Scales, offsets and the bias: values that each cover a block of a factor.

use super::source::{Source, along_k};
use super::{Gating, Grouped, Nibble, Stack};
use crate::dsl::{Builder, Tiles, Value};
use crate::gemm::Lines;
use crate::linear::decoder::power_of_two;
use crate::weights::UNIT;
use crate::{DType, Matrix, block_size};

/// The least step of tensor cores along K, for 8-bit operands.
pub const MIN_DEPTH: u32 = 32;
/// The MX formats define their block.
const MX_BLOCK: u32 = 32;

#[derive(Clone, Copy, Debug)]
pub struct Blocks {
    name: &'static str,
    pub dtype: DType,
    /// The rows of `x`, or the columns of `w`, that share a value. `None` for all.
    pub height: Option<u32>,
    /// Likewise along K.
    pub depth: Option<u32>,
    /// Whether a tile that is no higher than the [`granule`] of a block lies within one.
    holds_tiles: bool,
}

/// The largest power of two that divides `size`. An aligned run of that many elements lies within one block.
pub fn granule(size: u32) -> u32 {
    1 << size.trailing_zeros()
}

/// Which block of `size` each index is in.
fn block_of(index: Value<'_>, size: u32) -> Value<'_> {
    if size.is_power_of_two() { index >> size.ilog2() } else { index.div_rem(size).0 }
}

/// The size of `count` blocks along an axis of `extent`, or `None` for a single one. An error says what is unclear.
fn size_along(axis: &str, count: u32, extent: u32, stated: Option<u32>) -> Result<Option<u32>, String> {
    let found = || format!("it has {count} blocks over {axis} = {extent}");
    match stated {
        _ if count == 1 => Ok(None),
        _ if count == extent => Ok(Some(1)),
        Some(size) if size > 0 && extent.div_ceil(size) == count => Ok(Some(size)),
        Some(size) => Err(format!("{}, and the stated size of {size} does not give that many", found())),
        None => match block_size::evident(count as usize, extent as usize) {
            Ok(size) => Ok(Some(size as u32)),
            Err(doubt) => Err(format!("{}, and {doubt}", found())),
        },
    }
}

impl Blocks {
    /// An error says why the shape does not settle the blocks.
    pub fn of(problem: &Grouped, name: &'static str, matrix: Matrix) -> Result<Self, String> {
        let (matrix, is_of_x) = (along_k(name, matrix), name.starts_with('x'));
        let height = match is_of_x {
            true => size_along("M", matrix.rows, problem.x.rows, Some(1))?,
            false => Self::height_in_w(problem, matrix)?,
        };
        let depth = Self::depth(problem, name, matrix)?;
        let starts_up_half = |run| problem.gating() != Some(Gating::Halves) || problem.width().is_multiple_of(run);
        let holds_tiles = !is_of_x && height.map(granule).is_some_and(|run| run > 1 && starts_up_half(run));
        Ok(Self { name, dtype: matrix.dtype, height, depth, holds_tiles })
    }

    fn height_in_w(problem: &Grouped, matrix: Matrix) -> Result<Option<u32>, String> {
        let (count, half, stated) = (matrix.rows, problem.width(), problem.w_block.map(|block| block[1]));
        let infers_for_halves = stated.is_none() && problem.gating() == Some(Gating::Halves) && half > 0;
        if infers_for_halves && [count, matrix.columns] == [2, 1] {
            // Two values for the whole of two halves are the gate's and the up part's.
            return Ok(Some(half));
        }
        match size_along("N", count, problem.w.shape()[1], stated)? {
            // Halves that were quantized apart would each end in a short block.
            Some(size) if infers_for_halves && !half.is_multiple_of(size) && count == 2 * half.div_ceil(size) => Err(
                format!("it is ambiguous whether its blocks of {size} run across the halves of {half}, or start anew"),
            ),
            height => Ok(height),
        }
    }

    fn depth(problem: &Grouped, name: &str, matrix: Matrix) -> Result<Option<u32>, String> {
        let (count, k) = (matrix.columns, problem.x.columns);
        if count == 0 && k == 0 {
            // With no K, no value is read.
            return Ok(Some(UNIT as u32));
        }
        let stated = if name.starts_with('x') { problem.x_block } else { problem.w_block.map(|block| block[0]) };
        let is_mxfp4 = name == "w_scale" && matches!(problem.w, Stack::Nibbles(_, Nibble::E2M1));
        let is_mx = (is_mxfp4 || matrix.dtype == DType::U8) && count == k.div_ceil(MX_BLOCK);
        size_along("K", count, k, stated.or(is_mx.then_some(MX_BLOCK)))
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
        small.filter_map(|(name, matrix)| Blocks::of(self, name, matrix).ok())
    }

    pub(super) fn blocks(&self, name: &str) -> Option<Blocks> {
        self.all_blocks().find(|blocks| blocks.name == name)
    }
}

/// The rows of `x`, or the columns of `w`, that a tile is made from.
#[derive(Clone, Copy)]
pub struct Strip<'k> {
    /// Which matrix of a stack or a list.
    pub index: Value<'k>,
    pub first: Value<'k>,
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
    pub fn bind(problem: &Grouped, k: Builder<'k>, name: &'static str) -> Option<Self> {
        Some(Self { blocks: problem.blocks(name)?, source: Source::bind(problem, k, name)? })
    }

    /// The values for the `tile_k` elements along K from `start` on: a scalar, a column, or one for each element.
    pub fn load(&self, strip: Strip<'k>, start: Value<'k>, tile_k: u32) -> Value<'k> {
        let (k, Blocks { height, depth, holds_tiles, .. }, count) = (start.builder(), self.blocks, strip.count());
        let rows = match height {
            None => Lines::single(k.constant(0)),
            Some(1) => strip.lines,
            Some(height) if holds_tiles && count <= granule(height) => Lines::single(block_of(strip.first, height)),
            Some(height) => Lines { indices: block_of(strip.lines.indices, height), ..strip.lines },
        };
        let Some(depth) = depth else { return self.source.values(strip.index, rows, Lines::single(k.constant(0))) };
        // The step is cut into runs that each lie within one block.
        let (first, runs) = (block_of(start, depth), tile_k.div_ceil(granule(depth)));
        if runs == 1 {
            return self.source.values(strip.index, rows, Lines::single(first));
        }
        let indices = match depth.is_power_of_two() {
            true => first + k.arange(runs),
            false => block_of(start + k.arange(runs) * granule(depth), depth),
        };
        let columns = Lines { indices, mask: Some(indices.lt(self.source.matrix.columns)) };
        let values = self.source.values(strip.index, rows, columns);
        let values = values.broadcast(&[count, runs]).expand_dims(2);
        values.broadcast(&[count, runs, tile_k / runs]).reshape(&[count, tile_k])
    }

    /// The values of blocks that span all of K.
    pub fn load_whole(&self, strip: Strip<'k>) -> Value<'k> {
        self.load(strip, strip.first.builder().constant(0), 1)
    }
}

/// A scale as `dtype`. Bytes are E8M0.
pub fn scale_as(stored: Value<'_>, dtype: DType) -> Value<'_> {
    if stored.dtype().is_float() { stored } else { power_of_two(stored, 1.0) }.to(dtype)
}
