//! Which generation of tensor-core instruction a dot gets.

use warploom_dialect::ops::{DotScaled, InputPrecision, ScaledFormat};
use warploom_dialect::{Diagnostic, FloatKind, Ir, Op, Target};

use super::obstacle::{self, Obstacle, Obstacles, among};
use super::problem::{Element, Problem};
use super::{Options, fit};
use crate::analysis::scaled_mma::Form;
use crate::analysis::scaled_operands::ScaledOperand;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// `mma.sync`.
    V2 = 2,
    /// Hopper's `wgmma`.
    V3 = 3,
    /// Blackwell's `tcgen05.mma`.
    V5 = 5,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Choice {
    /// Without one, the dot is computed by FMA.
    pub version: Option<Version>,
    /// The GPU's newest version, if the dot does not fit it.
    pub declined: Option<Version>,
}

pub fn choose(problem: &Problem, capability: u32, options: Options) -> Result<Choice, String> {
    let newest = match capability {
        ..80 if !has_turing_form(problem, capability, options) => return Ok(Choice::default()),
        90..100 => Version::V3,
        _ if has_v5(capability, options) => Version::V5,
        130.. => return Err(format!("compute capability {capability} is not supported; the highest is 129")),
        _ => Version::V2,
    };
    let fits = |version: &Version| version.obstacles(problem, capability, options).is_empty();
    let is_slow = [problem.a, problem.b, problem.out].contains(&Element::F64) && !has_fast_f64(capability, options);
    // Tensor memory holds no f64.
    let is_allowed = |version: &Version| if *version == Version::V5 { problem.out != Element::F64 } else { !is_slow };
    Ok(Choice {
        version: [newest, Version::V2].into_iter().find(fits).filter(is_allowed),
        declined: Some(newest).filter(|newest| *newest != Version::V2 && !fits(newest)),
    })
}

/// Turing's `mma.sync` takes f16 and int8. fp8 is widened to f16, as on Ampere.
fn has_turing_form(problem: &Problem, capability: u32, options: Options) -> bool {
    let has_type = problem.a == Element::Float(FloatKind::F16) || problem.a.bits() == 8;
    has_type && capability >= 75 && options.all_tensor_cores
}

fn has_v5(capability: u32, options: Options) -> bool {
    options.tcgen05 && ((100..110).contains(&capability) || has_beyond_triton(Target::has_tcgen05, capability, options))
}

/// The f64 tensor cores of other GPUs are no faster than their FMA units.
fn has_fast_f64(capability: u32, options: Options) -> bool {
    matches!(capability, 80 | 90) || has_beyond_triton(Target::has_fast_f64_mma, capability, options)
}

/// Hopper and the larger Blackwell accept the instruction too, but run it as conversions and an f16 one.
pub fn mma_sync_has_fp8(capability: u32, options: Options) -> bool {
    matches!(capability, 89 | 120) || has_beyond_triton(Target::has_block_scaled_mma, capability, options)
}

/// Whether the GPU has a `feature`, and the pass may use it although Triton does not.
fn has_beyond_triton(feature: fn(Target) -> bool, capability: u32, options: Options) -> bool {
    options.all_tensor_cores && Target::from_capability(capability).is_some_and(feature)
}

/// Why a dot did not get the GPU's best instruction: the name of a better one, and what keeps the dot off it.
pub fn reasons(problem: &Problem, capability: u32, options: Options, choice: Choice) -> (&'static str, Obstacles) {
    let of = |version: Version| version.obstacles(problem, capability, options);
    match (choice.version, choice.declined) {
        (Some(_), None) => ("", Obstacles::new()),
        (Some(_), Some(newest)) => (if newest == Version::V3 { "wgmma" } else { "tcgen05.mma" }, of(newest)),
        (None, _) if capability < 80 && !has_turing_form(problem, capability, options) => {
            ("mma.sync", [Obstacle::OldGpu][..].into())
        }
        (None, _) if of(Version::V2).is_empty() => ("mma.sync", [Obstacle::SlowF64][..].into()),
        (None, _) => ("mma.sync", of(Version::V2)),
    }
}

impl Version {
    /// With `exact_numerics`, these include whatever keeps the instruction from computing what the dot asks for.
    fn obstacles(self, problem: &Problem, capability: u32, options: Options) -> Obstacles {
        let (&Problem { a, b, out, num_warps, .. }, exact) = (problem, options.exact_numerics);
        let (are_readable, is_foreign) = (is_readable(a) && is_readable(b), a.is_foreign_fp8() || b.is_foreign_fp8());
        let (mut found, has_type) = match self {
            Self::V2 => (Obstacles::new(), are_readable),
            Self::V3 => {
                let mut found = obstacle::of_shape(problem, if options.fit_wgmma { 8 } else { 16 });
                // `wgmma` adds fp8 products in less than f32, at least 32 at a time.
                let is_too_coarse = a.is_native_fp8() && out == Element::F32 && problem.max_imprecise_acc < 32;
                found.extend(is_too_coarse.then_some(Obstacle::CoarseSum));
                let departs_from_triton = found.is_empty() && (exact || options.fit_wgmma);
                let loses_bits = departs_from_triton && a.is_native_fp8() && !problem.allows_short_sums;
                found.extend(loses_bits.then_some(Obstacle::ShortSum));
                (found, are_readable && a != Element::F64 && !a.is_foreign_fp8() && !(exact && is_foreign))
            }
            Self::V5 if options.fit_tcgen05 => return fit::obstacles(problem, capability),
            Self::V5 => {
                let mut found = obstacle::of_shape(problem, 16);
                found.extend((num_warps > 8).then_some(Obstacle::ManyWarps));
                let are_floats = [a, b, out].iter().all(|element| element.is_float()) && out.bits() >= 16;
                (found, are_floats && !(exact && (is_foreign || a == Element::F64)))
            }
        };
        found.extend(among([
            (!has_type, Obstacle::Types),
            (needs_full_f32(problem) && (exact || self != Self::V5), Obstacle::FullF32),
            (exact && !has_accumulator(problem), Obstacle::Accumulator),
        ]));
        found
    }

    pub fn remark(self, ir: &Ir, dot: Op, capability: u32) -> Diagnostic {
        let number = self as u32;
        dot.remark(
            ir,
            format!("MMA version {number} acceleration not applied due to unsupported shapes or data types."),
        )
        .note(format!("Target compute capability ({capability}) supports MMA v{number}."))
    }
}

fn is_readable(element: Element) -> bool {
    element == Element::Int(8) || element.is_float() && element != Element::Float(FloatKind::F8E4M3B11FNUZ)
}

/// Whether tensor cores add products of the operands' type in the result's.
fn has_accumulator(&Problem { a, out, .. }: &Problem) -> bool {
    match out {
        Element::Float(FloatKind::F16) => a == out || a.bits() == 8,
        Element::F32 | Element::F64 => (a == Element::F64) == (out == Element::F64),
        _ => out == Element::Int(32),
    }
}

pub fn needs_full_f32(problem: &Problem) -> bool {
    [problem.a, problem.b] == [Element::F32; 2] && problem.precision != InputPrecision::Tf32
}

/// Version 5 rounds wide operands to tf32. Triton takes that to be harmless if either was loaded narrower.
pub fn v5_keeps_precision(problem: &Problem, loaded_bits: u32) -> bool {
    loaded_bits < 32 || problem.precision == InputPrecision::Tf32
}

/// Volta and Turing have tensor cores that Triton no longer uses.
pub fn is_deprecated(capability: u32, options: Options) -> bool {
    (70..80).contains(&capability) && !options.all_tensor_cores
}

pub fn deprecation_remark(ir: &Ir, dot: Op, capability: u32) -> Diagnostic {
    let what = format!("Dot op using MMA for compute capability {capability} has been deprecated.");
    dot.remark(ir, format!("{what} It falls back to the FMA path."))
}

/// What keeps version 5 from applying the scales by itself, on a GPU that has it.
pub fn scale_obstacles(
    ir: &Ir,
    dot: DotScaled,
    problem: &Problem,
    capability: u32,
    options: Options,
) -> Option<Obstacles> {
    (has_v5(capability, options) && !problem.is_tiled).then(|| {
        let found = among([
            (problem.rank() != 2, Obstacle::Batch),
            (problem.m() < 128, Obstacle::Rows(128)),
            (problem.n() < 8, Obstacle::Columns(8)),
            (problem.num_warps < 4, Obstacle::FewWarps),
            (problem.num_warps > 8, Obstacle::ManyWarps),
            (!has_two_scales(ir, dot, options), Obstacle::Unscaled),
            (options.fit_tcgen05 && ir.num_ctas() > 1, Obstacle::Cluster),
        ]);
        let has_no_form = found.is_empty() && options.fit_tcgen05 && !fit::runs_scaled(ir, dot, problem);
        if has_no_form { [Obstacle::ScaledForm][..].into() } else { found }
    })
}

/// On a GPU whose `mma.sync` can apply the scales by itself: the form in which it does, or what keeps it from that.
pub fn v2_scale_form(ir: &Ir, dot: DotScaled, capability: u32, options: Options) -> Option<Result<Form, Obstacle>> {
    has_beyond_triton(Target::has_block_scaled_mma, capability, options).then(|| match Form::of(ir, dot) {
        _ if !has_two_scales(ir, dot, options) => Err(Obstacle::Unscaled),
        _ if ir.num_ctas() > 1 => Err(Obstacle::Cluster),
        form => form.ok_or(Obstacle::ScaledForm),
    })
}

fn has_two_scales(ir: &Ir, dot: DotScaled, options: Options) -> bool {
    ScaledOperand::both(ir, dot).iter().all(|operand| {
        let is_half = matches!(operand.format, ScaledFormat::Bf16 | ScaledFormat::Fp16);
        operand.scale.is_some_and(|scale| scale.shape(ir).len() == 2) && !(is_half && options.exact_numerics)
    })
}
