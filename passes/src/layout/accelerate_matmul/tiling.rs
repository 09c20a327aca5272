//! Instruction shapes, and how the warps share a result.

use warploom_dialect::Dims;

use super::chains::Neighbours;
use super::problem::{Element, Problem};

/// How many consecutive elements along K fill a thread's 32-bit register, at the width at which they were loaded.
pub fn k_width(loaded_bits: u32) -> u32 {
    (32 / loaded_bits.max(1)).max(1)
}

pub fn v2_instruction(problem: &Problem) -> Dims {
    Dims::from_slice(&[1, 16, 8][3 - problem.rank()..])
}

/// The matrices of a batch go to different warps. With `split_batches`, warps that are left over share a matrix.
///
/// Chained dots put the warps of a matrix along one side, the same for each, so that a result becomes the next operand
/// without leaving its warp.
pub fn v2_warps(problem: &Problem, split_batches: bool, neighbours: impl FnOnce() -> Neighbours) -> Dims {
    let along_batch = match problem.rank() {
        3 if split_batches && problem.shape[0] < problem.num_warps => problem.shape[0],
        3 => return Dims::from_slice(&[problem.num_warps, 1, 1]),
        _ => 1,
    };
    let per_matrix = problem.num_warps / along_batch;
    let [along_m, along_n] = match neighbours() {
        Neighbours::Tiled(theirs) => return theirs,
        Neighbours::Untiled if problem.m() >= problem.n() => [per_matrix, 1],
        Neighbours::Untiled => [1, per_matrix],
        Neighbours::None => balanced_warps(problem, per_matrix),
    };
    Dims::from_slice(&[along_batch, along_m, along_n][3 - problem.rank()..])
}

/// A warp's operand registers grow with the sum of its repeats along M and N, so the larger is halved each time. A tie
/// goes to M, whose fragments are twice as large.
fn balanced_warps(problem: &Problem, count: u32) -> [u32; 2] {
    let mut repeats = [problem.m().div_ceil(16), problem.n().div_ceil(8)];
    let mut warps = [1, 1];
    for _ in 0..count.ilog2() {
        let dim = usize::from(repeats[0] < repeats[1]);
        warps[dim] *= 2;
        repeats[dim] = repeats[dim].div_ceil(2);
    }
    warps
}

/// The widest instruction that still leaves work for the warps that do not fit along M.
pub fn v3_instruction(problem: &Problem, fit_wgmma: bool) -> Dims {
    let warps_along_n = (problem.num_warps / (problem.m() / 16)).max(1);
    let widest = if problem.a == Element::Int(8) && !fit_wgmma { 128 } else { 256 };
    Dims::from_slice(&[16, (problem.n() / warps_along_n).clamp(8, widest), problem.instruction_k()])
}

/// Groups of four warps go down M, and along N once M is covered. If the result feeds another dot they all stay along
/// M, which keeps each row, and so a softmax over it, in one warp.
pub fn v3_warps(problem: &Problem, feeds_dot: bool) -> Dims {
    let along_m = if feeds_dot { problem.num_warps } else { problem.num_warps.min(problem.m() / 16) };
    Dims::from_slice(&[along_m, problem.num_warps / along_m])
}

/// The rows and columns of one block of tensor memory.
pub fn v5_block(problem: &Problem) -> (u32, u32) {
    (problem.m().min(128), problem.n().min(256))
}
