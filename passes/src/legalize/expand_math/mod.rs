//! Rewrites math ops and libdevice calls as formulas in what the hardware has. `docs/math.md` states their accuracy.
//!
//! The formulas have no branches, and one serves both `f32` and `f64`. Narrower floats are computed in `f32`.

pub mod conversions;
mod exact;
mod exponential;
mod expr;
mod logarithm;
mod precise;
mod special;
mod tables;
mod trigonometry;

use std::f64::consts;

use warploom_dialect::libdevice::Function;
use warploom_dialect::ops::{ExternElementwise, Rounding};
use warploom_dialect::{Diagnostic, Ir, OpView, Opcode, Type};

use expr::{Expr, Site, expand_each};
use precise::Constant;
use tables::{LN_10, LOG2_E, LOG10_2, LOG10_E};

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
        Opcode::Rsqrt => (Function::Rsqrt, true),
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
    if function.is_instruction() {
        return Ok(None);
    }
    let value = if is_fast { fast(function, operands) } else { None };
    value.or_else(|| accurate(function, operands)).map(Some).ok_or_else(|| site.inspect(|ir| call.refusal(ir)))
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
        Function::Div => x / operands[1],
        _ => return None,
    })
}

fn accurate<'e>(function: Function, operands: &[Expr<'e>]) -> Option<Expr<'e>> {
    use Function::*;
    let (x, y) = (operands[0], || operands[1]);
    let flag = |condition: Expr<'e>| condition.resize(32, Opcode::ExtUI);
    Some(match function {
        Exp => exponential::exp(x),
        Exp2 => exponential::exp2(x),
        Exp10 => exponential::exp_base(x, LN_10),
        Expm1 => exponential::expm1(x),
        Sinh => exponential::sinh(x),
        Cosh => exponential::cosh(x),
        Tanh => exponential::tanh(x),
        Erf => exponential::erf(x),
        Erfc => special::erfc(x),
        Erfcx => special::erfcx(x),
        ErfInv => special::erfinv(x),
        Lgamma => special::lgamma(x),
        Cbrt => special::cbrt(x),
        Pow => exponential::pow(x, y()),
        // Only f64 holds every exponent.
        PowI => {
            let power = exponential::pow(x.convert(Type::F64, NEAREST), y().cast(Opcode::SIToFP, Type::F64));
            power.convert(x.element, NEAREST)
        }
        Log => logarithm::log(x),
        Log2 => logarithm::log_base(x, LOG2_E, Constant(1.0, 0.0)),
        Log10 => logarithm::log_base(x, LOG10_E, LOG10_2),
        Log1p => logarithm::log1p(x),
        Asinh => logarithm::asinh(x),
        Acosh => logarithm::acosh(x),
        Atanh => logarithm::atanh(x),
        Sin => trigonometry::sin(x),
        Cos => trigonometry::cos(x),
        Tan => trigonometry::tan(x),
        Asin => trigonometry::asin(x),
        Acos => trigonometry::acos(x),
        Atan => trigonometry::atan2(x, x.constant(1.0)),
        Atan2 => trigonometry::atan2(x, y()),
        Hypot => trigonometry::hypot(x, y()),
        Sqrt => x.unary(Opcode::Sqrt),
        Rsqrt if x.width() == 32 => x.unary(Opcode::Rsqrt),
        Rsqrt => 1.0 / x.precise_sqrt(),
        // These promise a rounding of their own, so they must not be fused with their neighbours.
        Add => x.fma(1.0, y()),
        Sub => y().fma(-1.0, x),
        Mul => x.unfused_product(y()),
        Div => x.precise_div(y()),
        Reciprocal => x.constant(1.0).precise_div(x),
        Fma => x.fma(y(), operands[2]),
        Fmod => exact::fmod(x, y()),
        Ldexp => exact::ldexp(x, y()),
        NextAfter => exact::next_after(x, y()),
        Ilogb => exact::ilogb(x),
        Fmin => x.binary(Opcode::MinNumF, y()),
        Fmax => x.binary(Opcode::MaxNumF, y()),
        Fabs => x.abs(),
        CopySign => x.abs().signed_like(y()),
        Saturate => x.binary(Opcode::MaxNumF, 0.0).binary(Opcode::MinNumF, 1.0),
        Floor => x.floor(),
        Ceil => x.unary(Opcode::Ceil),
        Trunc => exact::trunc(x),
        Rint => exact::rint(x),
        Round => exact::round(x),
        RintToI64 => exact::rint(x).cast(Opcode::FPToSI, Type::I64),
        RoundToI64 => exact::round(x).cast(Opcode::FPToSI, Type::I64),
        IsNan => flag(x.ne(x)),
        IsInf => flag(x.abs().eq(f64::INFINITY)),
        IsFinite => flag(x.abs().lt(f64::INFINITY)),
        SignBit => flag(x.has_sign_bit()),
        ToBits => x.bits(),
        FromBits => x.bitcast(x.pick(Type::F32, Type::F64)),
        Abs => x.unary(Opcode::AbsI),
        MulHi => exact::signed_high_product(x, y()),
        UMulHi => x.binary(Opcode::MulHiUI, y()),
        Clz => exact::leading_zeros(x),
        Ffs => exact::first_set_bit(x),
        Popc => exact::count_ones(x),
        Mul24 => (x << 8).shift_signed(8) * (y() << 8).shift_signed(8),
        UMul24 => (x & 0xff_ffff) * (y() & 0xff_ffff),
        Tgamma | Rounded(_) | ReverseBits | PermuteBytes => return None,
    })
}
