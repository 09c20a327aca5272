//! Rewrites math ops and libdevice calls as formulas in what the hardware has. `docs/math.md` states their accuracy.
//!
//! Most formulas serve both `f32` and `f64`, and narrower floats are computed in `f32`. Ranges are told apart by selects.
//! A range that is both rare and costly gets a `wl.rare_select`, which lowering branches around.

mod bessel;
pub mod conversions;
mod error_function;
mod exact;
mod exponential;
mod expr;
mod gamma;
mod integers;
mod logarithm;
mod powers;
mod precise;
mod roots;
#[rustfmt::skip]
mod tables;
mod trigonometry;

use std::f64::consts;

use warploom_dialect::libdevice::Function;
use warploom_dialect::ops::{ExternElementwise, Rounding};
use warploom_dialect::{Diagnostic, Ir, OpView, Opcode, Type};

use expr::{Expr, Site, expand_each};

const NEAREST: Rounding = Rounding::NearestEven;

pub fn run(ir: &mut Ir) -> Result<(), Diagnostic> {
    expand_each(ir, |site, operands| match site.opcode {
        Opcode::ExternElementwise => expand_call(site, operands),
        _ => Ok(expand_op(site, operands)),
    })
}

fn expand_op<'e>(site: Site<'e>, operands: &[Expr<'e>]) -> Option<Expr<'e>> {
    let (function, is_native_in_f32) = match site.opcode {
        Opcode::Exp => (Function::Exp, true),
        Opcode::Exp2 => (Function::Exp2, true),
        Opcode::Rsqrt if site.result != Type::F64 => (Function::Rsqrt, true),
        Opcode::Log => (Function::Log, false),
        Opcode::Log2 => (Function::Log2, false),
        Opcode::Sin => (Function::Sin, false),
        Opcode::Cos => (Function::Cos, false),
        Opcode::Erf => (Function::Erf, false),
        Opcode::Tanh => (Function::Tanh, false),
        Opcode::RemF => (Function::Fmod, false),
        _ => return None,
    };
    if is_native_in_f32 && site.result == Type::F32 {
        return None;
    }
    let working = operands[0].pick(Type::F32, Type::F64);
    let operands: Vec<_> = operands.iter().map(|operand| operand.convert(working, NEAREST)).collect();
    let value = match is_native_in_f32 && working == Type::F32 {
        true => operands[0].unary(site.opcode),
        false => accurate(function, &operands)?,
    };
    Some(value.convert(site.result, NEAREST))
}

fn expand_call<'e>(site: Site<'e>, operands: &[Expr<'e>]) -> Result<Option<Expr<'e>>, Diagnostic> {
    let call = ExternElementwise::wrap(site.op);
    let (function, is_fast) = site.inspect(|ir| Ok((call.function(ir)?, call.is_fast(ir))))?;
    let value = if is_fast { fast(function, operands) } else { None };
    Ok(value.or_else(|| accurate(function, operands)))
}

/// A function of `f32` by the hardware's approximations, if they can give it.
fn fast<'e>(function: Function, operands: &[Expr<'e>]) -> Option<Expr<'e>> {
    let x = operands[0];
    Some(match function {
        Function::Exp => x.unary(Opcode::Exp),
        Function::Exp10 => (x * consts::LOG2_10).unary(Opcode::Exp2),
        Function::Log => x.unary(Opcode::Log2) * consts::LN_2,
        Function::Log2 => x.unary(Opcode::Log2),
        Function::Log10 => x.unary(Opcode::Log2) * consts::LOG10_2,
        Function::Pow => (x.unary(Opcode::Log2) * operands[1]).unary(Opcode::Exp2),
        Function::Sin => x.unary(Opcode::ApproxSin),
        Function::Cos => x.unary(Opcode::ApproxCos),
        Function::Tan => x.unary(Opcode::ApproxSin) * x.unary(Opcode::ApproxCos).reciprocal(),
        Function::Div => x * operands[1].reciprocal(),
        _ => return None,
    })
}

/// The functions that are one instruction have no formula, and stay calls until they are lowered.
fn accurate<'e>(function: Function, operands: &[Expr<'e>]) -> Option<Expr<'e>> {
    use Function::*;
    let (x, y) = (operands[0], || operands[1]);
    let flag = |condition: Expr<'e>| condition.resize(32, Opcode::ExtUI);
    Some(match function {
        Exp => exponential::exp(x),
        Exp2 => exponential::exp2(x),
        Exp10 => exponential::exp10(x),
        Expm1 => exponential::expm1(x),
        Sinh => exponential::sinh(x),
        Cosh => exponential::cosh(x),
        Tanh => exponential::tanh(x),
        Erf => error_function::erf(x),
        Erfc => error_function::erfc(x),
        Erfcx => error_function::erfcx(x),
        ErfInv => error_function::erfinv(x),
        ErfcInv => error_function::erfcinv(x),
        NormCdf => error_function::normcdf(x),
        NormCdfInv => error_function::normcdfinv(x),
        Lgamma => gamma::lgamma(x),
        Tgamma => gamma::tgamma(x),
        BesselI0 => bessel::ORDER_0.i(x),
        BesselI1 => bessel::ORDER_1.i(x),
        BesselJ0 => bessel::ORDER_0.j(x),
        BesselJ1 => bessel::ORDER_1.j(x),
        BesselJn => bessel::jn(x, y()),
        BesselY0 => bessel::ORDER_0.y(x),
        BesselY1 => bessel::ORDER_1.y(x),
        BesselYn => bessel::yn(x, y()),
        Pow => powers::pow(x, y()),
        PowI => powers::powi(x, y()),
        Log => logarithm::log(x),
        Log2 => logarithm::log2(x),
        Log10 => logarithm::log10(x),
        Log1p => logarithm::log1p(x),
        Asinh => logarithm::asinh(x),
        Acosh => logarithm::acosh(x),
        Atanh => logarithm::atanh(x),
        Sin => trigonometry::sin(x),
        Cos => trigonometry::cos(x),
        Tan => trigonometry::tan(x),
        SinPi => trigonometry::sinpi(x),
        CosPi => trigonometry::cospi(x),
        Asin => trigonometry::asin(x),
        Acos => trigonometry::acos(x),
        Atan => trigonometry::atan(x),
        Atan2 => trigonometry::atan2(x, y()),
        Hypot | Norm3d | Norm4d => roots::norm(operands),
        RHypot | RNorm3d | RNorm4d => roots::inverse_norm(operands),
        Cbrt => roots::cbrt(x),
        RCbrt => roots::rcbrt(x),
        Sqrt => x.unary(Opcode::Sqrt),
        Rsqrt => x.unary(Opcode::Rsqrt),
        // No inverse root of an f32 is so near to a tie that these roundings in f64 would move it across.
        RoundedRsqrt => (1.0 / x.convert(Type::F64, NEAREST).precise_sqrt()).convert(Type::F32, NEAREST),
        RoughReciprocal => x.unary(Opcode::ApproxReciprocal),
        // These promise a rounding of their own, so they must not be fused with their neighbours.
        Add => x.unfused_sum(y()),
        Sub => y().fma(-1.0, x),
        Mul => x.unfused_product(y()),
        Div => x.precise_div(y()),
        Reciprocal => x.constant(1.0).precise_div(x),
        Fma => x.fma(y(), operands[2]),
        Fmod => exact::fmod(x, y()),
        Remainder => exact::remainder(x, y()),
        Fdim => (x - y()).unless(x.le(y()), 0.0),
        Ldexp => exact::ldexp(x, y()),
        NextAfter => exact::next_after(x, y()),
        Ilogb => exact::ilogb(x),
        Logb => exact::logb(x),
        Fmin => x.binary(Opcode::MinNumF, y()),
        Fmax => x.binary(Opcode::MaxNumF, y()),
        Fabs => x.abs(),
        CopySign => x.negated_like((x.bits() ^ y().bits()).bitcast(x.element)),
        Saturate => x.binary(Opcode::MaxNumF, 0.0).binary(Opcode::MinNumF, 1.0),
        Floor => x.floor(),
        Ceil => x.unary(Opcode::Ceil),
        Trunc => x.unary(Opcode::Trunc),
        Rint => x.rint(),
        Round => exact::round(x),
        RintToI64 => x.rint().cast(Opcode::FPToSI, Type::I64),
        RoundToI64 => exact::round(x).cast(Opcode::FPToSI, Type::I64),
        IsNan => flag(x.ne(x)),
        IsInf => flag(x.abs().eq(f64::INFINITY)),
        IsFinite => flag(x.abs().lt(f64::INFINITY)),
        SignBit => flag(x.has_sign_bit()),
        ToBits => x.bits(),
        FromBits => x.bitcast(x.pick(Type::F32, Type::F64)),
        LowWord => x.bits().resize(32, Opcode::ExtUI),
        HighWord => (x.bits() >> 32).resize(32, Opcode::ExtUI),
        FromWords => ((x.resize(64, Opcode::ExtUI) << 32) | y().resize(64, Opcode::ExtUI)).bitcast(Type::F64),
        Abs => x.unary(Opcode::AbsI),
        UMulHi => x.binary(Opcode::MulHiUI, y()),
        Mul24 => (x << 8).shift_signed(8) * (y() << 8).shift_signed(8),
        UMul24 => (x & 0xff_ffff) * (y() & 0xff_ffff),
        MeanDown => integers::mean_down(x, y(), Opcode::ShrSI),
        UMeanDown => integers::mean_down(x, y(), Opcode::ShrUI),
        MeanUp => integers::mean_up(x, y(), Opcode::ShrSI),
        UMeanUp => integers::mean_up(x, y(), Opcode::ShrUI),
        Sad => integers::distance(x, y(), [Opcode::MaxSI, Opcode::MinSI]) + operands[2],
        USad => integers::distance(x, y(), [Opcode::MaxUI, Opcode::MinUI]) + operands[2],
        Rounded(_) | MulHi | Clz | Ffs | Popc | ReverseBits | PermuteBytes => return None,
    })
}
