//! What `tcgen05.mma` can run, which is not quite what Triton gives it.
//!
//! PTX manual, "Various combinations of .kind and shapes" and "Block Scaling".

use warploom_dialect::layout::TENSOR_MEMORY_COLUMNS;
use warploom_dialect::ops::{Dot, DotScaled, ScaledFormat};
use warploom_dialect::{Diagnostic, FloatKind, Ir, Target, Type};

use super::obstacle::{self, Obstacle, Obstacles, among};
use super::problem::{Element, Problem};
use super::version::{self, Version};
use super::{Options, two_ctas};
use crate::analysis::scaled_operands::ScaledOperand;

const F16: Element = Element::Float(FloatKind::F16);
const BF16: Element = Element::Float(FloatKind::BF16);

pub fn obstacles(problem: &Problem, capability: u32) -> Obstacles {
    let has_type = match (problem.a, problem.b, problem.out) {
        (F16, F16, F16 | Element::F32) | (BF16, BF16, Element::F32) => true,
        (Element::F32, Element::F32, Element::F32) => true,
        (Element::Int(8), Element::Int(8), Element::Int(32)) => {
            Target::from_capability(capability).is_some_and(Target::has_tcgen05_int8)
        }
        (a, b, out) => a.is_native_fp8() && b.is_native_fp8() && matches!(out, F16 | Element::F32),
    };
    let mut found = obstacle::of_shape(problem, 16);
    found.extend(among([
        (problem.num_warps > 8, Obstacle::ManyWarps),
        (!has_type, Obstacle::Types),
        (version::needs_full_f32(problem), Obstacle::FullF32),
        (accumulator_columns(problem) > TENSOR_MEMORY_COLUMNS, Obstacle::TensorMemory),
    ]));
    found
}

/// For a dot of two matrices that both have scales.
pub fn runs_scaled(ir: &Ir, dot: DotScaled, problem: &Problem) -> bool {
    let operands = ScaledOperand::both(ir, dot);
    let [Some(a_scale), Some(b_scale)] = operands.map(|operand| operand.scale) else { return false };
    let (is_all_fp4, scales) = (operands.iter().all(|operand| operand.is_fp4()), a_scale.shape(ir)[1]);
    let k = problem.k << u32::from(operands[0].is_fp4());
    let is_readable = |operand: &ScaledOperand| {
        matches!(operand.format, ScaledFormat::E4M3 | ScaledFormat::E5M2 | ScaledFormat::E2M1)
            && operand.packed_along_k
            && operand.data.ty(ir).element_bits(ir) == 8
    };
    let has_scale_type = match (k / scales, a_scale.element(ir)) {
        (32, Type::I8) => true,
        (16, Type::I8 | Type::F8E4M3FN) => is_all_fp4,
        _ => false,
    };
    // Each four scales along K take a column for every 32 rows, and at least four.
    let scale_columns = [problem.m(), problem.n()].map(|rows| (rows / 32).max(4) * scales.div_ceil(4));
    operands.iter().all(is_readable)
        && has_scale_type
        && (b_scale.element(ir), b_scale.shape(ir)) == (a_scale.element(ir), &[problem.n(), scales])
        && problem.out == Element::F32
        && problem.n() >= 16
        && k >= if is_all_fp4 { 64 } else { 32 }
        && accumulator_columns(problem) + scale_columns[0] + scale_columns[1] <= TENSOR_MEMORY_COLUMNS
}

/// Whether each dot that gets version 5 can run on a pair of thread blocks. A kernel cannot mix the two ways.
pub fn all_pair(ir: &Ir, capability: u32, options: Options) -> Result<bool, Diagnostic> {
    if ir.num_ctas() == 1 || !ir.root().find_all::<DotScaled>(ir).is_empty() {
        return Ok(false);
    }
    for dot in ir.root().find_all::<Dot>(ir) {
        let Some(problem) = Problem::of(ir, *dot)? else { continue };
        let version = version::choose(&problem, capability, options).ok().and_then(|choice| choice.version);
        let pairs = || problem.n() <= 256 && two_ctas::splittable_load(ir, dot.b(ir), &problem).is_some();
        if version == Some(Version::V5) && !pairs() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// Two blocks of 64 rows share their columns.
fn accumulator_columns(problem: &Problem) -> u32 {
    (problem.m() * problem.n() / 128).max(problem.n().min(256))
}
