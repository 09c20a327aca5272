//! The configurations of a dense product: which are legal, and which are likely to be fast.

use std::fmt;

use serde::{Deserialize, Serialize};
use warploom_dialect::Target;

use super::{Matmul, SCALE_BLOCK};
use crate::gemm::{self, Accumulation, CACHE_LINE_BYTES, CostModel, PROMOTION_TERMS, Tiling, Unit, Workload};
use crate::{DType, Device, Matrix, alignment_of};

/// The least that `cp.async` moves.
const MIN_COPY_BYTES: u32 = 4;
/// Tiles that are cut along the lines of the output share no sector of it. Those of an operand start at cache lines, or else
/// load at two thirds of the rate.
const SECTOR_BYTES: u32 = 32;
/// The columns of a `wgmma` are a multiple of this.
const WGMMA_COLUMN_STEP: u32 = 8;
const INTEGER_COLUMN_STEP: u32 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Config {
    pub tiling: Tiling,
    /// Whether A, and B, are first copied into a form that loads faster.
    pub repack: [bool; 2],
}

impl From<Tiling> for Config {
    fn from(tiling: Tiling) -> Self {
        Self { tiling, repack: [false; 2] }
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [a, b] = self.repack;
        write!(f, "{}{}{}", self.tiling, if a { "/copy-a" } else { "" }, if b { "/copy-b" } else { "" })
    }
}

/// Tensor cores and `ldmatrix` transpose only 16-bit elements, except that `tcgen05` also does 8-bit ones.
pub fn needs_contiguous_k(problem: &Matmul, target: Target) -> bool {
    match (Unit::of(target, problem.a.dtype, problem.precision), problem.a.dtype.bytes()) {
        (Unit::Wgmma | Unit::MmaSync, 1) => true,
        (unit, 4) => unit.is_asynchronous(),
        _ => false,
    }
}

/// Whether an operand whose columns are K cannot be copied asynchronously as it is.
fn is_awkward(problem: &Matmul, operand: Matrix, target: Target) -> bool {
    let piece = alignment_of(operand.line_length().into(), operand.vector()) * operand.dtype.bytes();
    let can_copy = match target.has_tma() {
        true => operand.has_descriptor(),
        false => piece.min(operand.line_alignment()) >= MIN_COPY_BYTES,
    };
    !can_copy || !operand.is_row_major() && needs_contiguous_k(problem, target)
}

pub fn workload(problem: &Matmul, repack: [bool; 2], target: Target) -> Workload {
    let Matmul { a, b, y, precision, .. } = *problem;
    let operands = [a, b.transposed()];
    let pitch =
        |matrix: Matrix| alignment_of(matrix.leading.wrapping_mul(matrix.dtype.bytes().into()), CACHE_LINE_BYTES);
    let is_exact_fp8 = a.dtype.is_fp8() && problem.accumulation == Accumulation::Exact;
    let plain = Workload {
        batches: y.batches,
        precision,
        through_registers: [0, 1].map(|side| !repack[side] && is_awkward(problem, operands[side], target)),
        line_alignment: [0, 1].map(|side| if repack[side] { CACHE_LINE_BYTES } else { pitch(operands[side]) }),
        promotes: problem.has_block_scales() || is_exact_fp8 && target.has_wgmma(),
        reads_tile: problem.epilogue().reads_tile(),
        takes_parts: target.has_wgmma() && !problem.has_block_scales(),
        ..Workload::new([a.rows, b.columns, a.columns], a.dtype, y.dtype)
    };
    // A tile's padding overlaps its neighbour, which may be writing the bias there. With a second accumulator it takes too many
    // registers.
    let may_narrow = plain.has_producer(target) && plain.unit(target) == Unit::Wgmma;
    let may_narrow = may_narrow && !plain.promotes && !plain.reads_tile && !plain.is_split_precision();
    let column_step = if a.dtype.is_float() { WGMMA_COLUMN_STEP } else { INTEGER_COLUMN_STEP };
    let narrowing_step = |side: usize| {
        let of_operand = if operands[side].is_row_major() { 1 } else { CACHE_LINE_BYTES / a.dtype.bytes() };
        let of_output = if y.is_row_major() == (side == 1) { SECTOR_BYTES / y.dtype.bytes() } else { 1 };
        column_step.max(of_operand).max(of_output)
    };
    Workload { narrowing_steps: [0, 1].map(|side| may_narrow.then(|| narrowing_step(side))), ..plain }
}

pub fn check(problem: &Matmul, config: &Config, device: &Device) -> Result<(), String> {
    let workload = workload(problem, config.repack, device.target);
    config.tiling.check(&workload, device)?;
    check_numerics(problem, &config.tiling, workload.unit(device.target))?;
    if config.repack != [false; 2] && workload.k == 0 {
        return Err("an empty operand cannot be copied".into());
    }
    Ok(())
}

fn check_numerics(problem: &Matmul, tiling: &Tiling, unit: Unit) -> Result<(), String> {
    if problem.has_block_scales() && tiling.tile_k > SCALE_BLOCK {
        return Err(format!("tile_k must be at most {SCALE_BLOCK}, to stay within a block of scales"));
    }
    if !problem.batch_invariant {
        return Ok(());
    }
    // Whatever decides the order of the additions, or the instruction that does them, must be the same for every M.
    let tile_k = match problem.a.dtype {
        _ if unit == Unit::Fma => (32 / problem.a.dtype.bytes()).max(16),
        DType::F64 => 16,
        dtype => PROMOTION_TERMS / dtype.bytes(),
    };
    let keeps_unit = !unit.is_asynchronous() || tiling.tile_m >= 64 && [4, 8].contains(&tiling.warps);
    if tiling.splits > 1 || tiling.swapped || tiling.tile_k != tile_k || !keeps_unit {
        let size = if unit.is_asynchronous() { ", tile_m of 64 or more, 4 or 8 warps" } else { "" };
        return Err(format!("a result that is independent of M needs tile_k = {tile_k}{size}, no split and no swap"));
    }
    Ok(())
}

pub fn microseconds(problem: &Matmul, config: &Config, model: &CostModel) -> f64 {
    let copied = [problem.a, problem.b].into_iter().zip(config.repack).filter(|&(_, is_copied)| is_copied);
    let copying: f64 = copied.map(|(operand, _)| model.copy(operand.bytes())).sum();
    copying + model.product(&workload(problem, config.repack, model.device.target), &config.tiling, None)
}

pub fn candidates(problem: &Matmul, device: &Device) -> Vec<Config> {
    let model = CostModel::new(device);
    let direct = workload(problem, [false; 2], device.target);
    let may_copy = direct.through_registers.map(|is_awkward| is_awkward && direct.k > 0);
    let mut costed = Vec::new();
    for repack in [[false, false], [true, false], [false, true], [true, true]] {
        if (0..2).any(|side| repack[side] && !may_copy[side]) {
            continue;
        }
        let workload = workload(problem, repack, device.target);
        let mut tilings = gemm::tilings(&workload, device);
        tilings.retain(|tiling| check_numerics(problem, tiling, workload.unit(device.target)).is_ok());
        let configs = tilings.into_iter().map(|tiling| Config { tiling, repack });
        costed.extend(configs.map(|config| (microseconds(problem, &config, &model), config)));
    }
    gemm::best_tilings(costed, &direct, |config| &mut config.tiling)
}
