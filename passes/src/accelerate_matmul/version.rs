//! Which generation of tensor-core instruction a dot gets.

use warploom_dialect::ops::{DotScaled, InputPrecision, ScaledFormat};
use warploom_dialect::{Diagnostic, FloatKind, Ir, Op};

use super::problem::{Element, Problem, ScaledOperand};
use super::{Options, fit};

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
        ..80 => return Ok(Choice::default()),
        90..100 => Version::V3,
        100..110 if options.tcgen05 => Version::V5,
        130.. => return Err(format!("compute capability {capability} is not supported; the highest is 129")),
        _ => Version::V2,
    };
    let fits = |version: &Version| match version {
        Version::V5 if options.fit_tcgen05 => fit::runs(problem, capability),
        _ => version.fits(problem, options) && (!options.exact_numerics || version.is_exact(problem)),
    };
    // The f64 tensor cores of other GPUs are no faster than their FMA units.
    let is_slow = [problem.a, problem.b, problem.out].contains(&Element::F64) && !matches!(capability, 80 | 90);
    // Tensor memory holds no f64.
    let is_allowed = |version: &Version| if *version == Version::V5 { problem.out != Element::F64 } else { !is_slow };
    Ok(Choice {
        version: [newest, Version::V2].into_iter().find(fits).filter(is_allowed),
        declined: Some(newest).filter(|newest| *newest != Version::V2 && !fits(newest)),
    })
}

impl Version {
    fn fits(self, problem: &Problem, options: Options) -> bool {
        let Problem { a, b, out, num_warps, .. } = *problem;
        let fills_instruction = problem.fills_instruction(if self == Self::V3 && options.fit_wgmma { 8 } else { 16 });
        match self {
            Self::V2 => is_readable(a) && is_readable(b) && !needs_full_f32(problem),
            Self::V3 => {
                // `wgmma` adds fp8 products in less than f32, at least 32 at a time.
                let is_too_coarse = a.is_native_fp8() && out == Element::F32 && problem.max_imprecise_acc < 32;
                let has_type = a != Element::F64 && !a.is_foreign_fp8();
                fills_instruction && num_warps >= 4 && has_type && !is_too_coarse && Self::V2.fits(problem, options)
            }
            Self::V5 => {
                let has_type = [a, b, out].iter().all(|element| element.is_float()) && out.bits() >= 16;
                fills_instruction && matches!(num_warps, 4 | 8) && has_type
            }
        }
    }

    /// Whether the instruction that Triton picks computes what the dot asks for.
    fn is_exact(self, problem: &Problem) -> bool {
        let is_foreign = problem.a.is_foreign_fp8() || problem.b.is_foreign_fp8();
        match self {
            _ if !has_accumulator(problem) => false,
            Self::V2 => true,
            Self::V3 => !is_foreign,
            Self::V5 => !is_foreign && problem.a != Element::F64 && !needs_full_f32(problem),
        }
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

fn needs_full_f32(problem: &Problem) -> bool {
    [problem.a, problem.b] == [Element::F32; 2] && problem.precision != InputPrecision::Tf32
}

/// Version 5 rounds wide operands to tf32. Triton takes that to be harmless if either was loaded narrower.
pub fn v5_keeps_precision(problem: &Problem, loaded_bits: u32) -> bool {
    loaded_bits < 32 || problem.precision == InputPrecision::Tf32
}

/// Volta and Turing have tensor cores that Triton no longer uses.
pub fn is_deprecated(capability: u32) -> bool {
    (70..80).contains(&capability)
}

pub fn deprecation_remark(ir: &Ir, dot: Op, capability: u32) -> Diagnostic {
    let what = format!("Dot op using MMA for compute capability {capability} has been deprecated.");
    dot.remark(ir, format!("{what} It falls back to the FMA path."))
}

/// Whether version 5 applies the scales by itself.
pub fn scales_in_hardware(ir: &Ir, dot: DotScaled, problem: &Problem, capability: u32, options: Options) -> bool {
    let is_taken = |operand: &ScaledOperand| {
        let is_half = matches!(operand.format, ScaledFormat::Bf16 | ScaledFormat::Fp16);
        operand.scale.is_some_and(|scale| scale.shape(ir).len() == 2) && !(is_half && options.exact_numerics)
    };
    options.tcgen05
        && (100..110).contains(&capability)
        && matches!(problem.num_warps, 4 | 8)
        && matches!(problem.shape[..], [m, n] if m >= 128 && n >= 8)
        && !problem.is_tiled
        && ScaledOperand::both(ir, dot).iter().all(is_taken)
        && (!options.fit_tcgen05 || fit::runs_scaled(ir, dot, problem))
}
