//! What keeps a dot off an instruction. A dot fits one when nothing does, so the reasons that are given are the decision.

use smallvec::SmallVec;
use warploom_dialect::layout::TENSOR_MEMORY_COLUMNS;
use warploom_dialect::{Diagnostic, Ir, Op};

use super::problem::Problem;
use crate::analysis::short_sums::{LEAST_COLUMNS, LEAST_ROWS};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Batch,
    /// M is less than this.
    Rows(u32),
    /// N is less than this.
    Columns(u32),
    Depth,
    FewWarps,
    ManyWarps,
    Types,
    Accumulator,
    FullF32,
    CoarseSum,
    ShortSum,
    TensorMemory,
    SlowF64,
    OldGpu,
    Unscaled,
    ScaledForm,
    Cluster,
}

pub type Obstacles = SmallVec<[Obstacle; 4]>;

/// Those whose condition holds.
pub fn among<const N: usize>(candidates: [(bool, Obstacle); N]) -> Obstacles {
    candidates.into_iter().filter_map(|(holds, obstacle)| holds.then_some(obstacle)).collect()
}

/// What keeps a dot from filling a whole `wgmma` or `tcgen05.mma` of at least `columns`.
pub fn of_shape(problem: &Problem, columns: u32) -> Obstacles {
    among([
        (problem.rank() != 2, Obstacle::Batch),
        (!problem.m().is_multiple_of(64), Obstacle::Rows(64)),
        (!problem.n().is_multiple_of(columns), Obstacle::Columns(columns)),
        (problem.k < problem.instruction_k(), Obstacle::Depth),
        (problem.num_warps < 4, Obstacle::FewWarps),
    ])
}

impl Obstacle {
    /// A remark that `what` is not used, with the way out as its note if there is one.
    pub fn remark(self, ir: &Ir, dot: Op, problem: &Problem, what: &str) -> Diagnostic {
        let [a, b, out] = [0, 1, 2].map(|index| dot.operand(ir, index).element(ir).display(ir));
        let (m, n, k, warps) = (problem.m(), problem.n(), problem.k, problem.num_warps);
        let in_block = if ir.num_ctas() > 1 { " in each thread block" } else { "" };
        let at_least = |size: &str, least: u32| Some(format!("make the tile's {size} at least {least}{in_block}"));
        let (cause, way_out): (String, Option<String>) = match self {
            Self::Batch => ("the dot has a batch dimension".into(), Some("give each program one matrix".into())),
            Self::Rows(least) => (format!("M is {m}{in_block}, and it needs {least}"), at_least("M", least)),
            Self::Columns(least) => (format!("N is {n}{in_block}, and it needs {least}"), at_least("N", least)),
            Self::Depth => {
                let least = problem.instruction_k();
                (format!("K is {k}, and it needs {least} of {a}"), Some(format!("make the tile's K at least {least}")))
            }
            Self::FewWarps => (format!("it needs 4 warps, not {warps}"), Some("use --num-warps 4".into())),
            Self::ManyWarps => (format!("it needs 4 or 8 warps, not {warps}"), Some("use --num-warps 8".into())),
            Self::Types => (format!("it has no form for {a} by {b} into {out}"), None),
            Self::Accumulator => {
                (format!("it does not add products of {a} in {out}"), Some("accumulate in f32, or in i32".into()))
            }
            Self::FullF32 => (
                "it rounds f32 to tf32, and the dot asks for every bit".into(),
                Some("ask for the input precision tf32x3, or tf32 if 10 bits of fraction will do".into()),
            ),
            Self::CoarseSum => (
                format!("it adds 32 fp8 products in less than f32, and the dot allows {}", problem.max_imprecise_acc),
                Some("raise maxNumImpreciseAcc to 32 or more".into()),
            ),
            Self::ShortSum => (
                "it adds fp8 products in less than f32, which Triton does not do for so small a tile".into(),
                Some(format!("make the tile at least {LEAST_ROWS}x{LEAST_COLUMNS}{in_block}")),
            ),
            Self::TensorMemory => (
                format!("a result of {m}x{n} needs more than the {TENSOR_MEMORY_COLUMNS} columns of tensor memory"),
                Some("use a smaller tile".into()),
            ),
            Self::SlowF64 => ("on this GPU it is no faster for f64 than FMA is".into(), None),
            Self::OldGpu => ("before sm_80 it has only f16 and int8".into(), None),
            Self::Unscaled => ("it needs two matrices of fp8 or fp4 that both have scales".into(), None),
            Self::ScaledForm => ("it has no form for these formats, scales and sizes".into(), None),
            Self::Cluster => ("Warploom has it only outside clusters".into(), Some("use --num-ctas 1".into())),
        };
        let remark = dot.remark(ir, format!("{what} is not used: {cause}"));
        way_out.into_iter().fold(remark, Diagnostic::note)
    }
}
