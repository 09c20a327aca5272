//! Calls of libdevice. The `fast_` forms are as accurate here as the others.

use warploom_dialect::FloatKind;
use warploom_dialect::libdevice::Function;
use warploom_dialect::ops::ExternElementwise;

use super::datum::Datum;
use super::float::{self, Float};
use super::integer::Int;
use super::machine::Machine;
use super::{Result, rounded, special};

impl Machine<'_> {
    pub fn call_libdevice(&self, call: ExternElementwise) -> Result<Datum> {
        use Function::*;
        let (ir, op) = (self.ir, *call);
        let function = call.function(ir)?;
        let first = call.args(ir)[0];
        let (int, result) = (Int::of(ir, first), Int::of(ir, call.out(ir)));
        let unary = |f: fn(f64) -> f64| self.map_floats(op, |[a]| f(a));
        let binary = |f: fn(f64, f64) -> f64| self.map_floats(op, |[a, b]| f(a, b));
        let on_bits = |f: fn(Float, u64, u64) -> u64| {
            let float = self.float(op, first)?;
            self.map(op, |[a, b]| f(float, a, b))
        };
        let to_integer = |f: fn(f64) -> f64| {
            let float = self.float(op, first)?;
            self.map(op, |[a]| result.signed_from(f(float.decode(a))))
        };
        let of_order = |f: fn(i32, f64) -> f64| {
            let float = self.float(op, call.out(ir))?;
            self.map(op, |[n, a]| float.encode(f(n as i32, float.decode(a))))
        };
        match function {
            Exp => unary(libm::exp),
            Exp2 => unary(libm::exp2),
            Exp10 => unary(|a| libm::pow(10.0, a)),
            Expm1 => unary(libm::expm1),
            Log => unary(libm::log),
            Log2 => unary(libm::log2),
            Log10 => unary(libm::log10),
            Log1p => unary(libm::log1p),
            Pow => binary(pow),
            PowI => on_bits(|float, a, n| float.encode(pow(float.decode(a), (n as i32).into()))),
            Ldexp => on_bits(|float, a, n| float.encode(libm::ldexp(float.decode(a), n as i32))),
            Sin => unary(libm::sin),
            Cos => unary(libm::cos),
            Tan => unary(libm::tan),
            SinPi => unary(special::sinpi),
            CosPi => unary(special::cospi),
            Asin => unary(libm::asin),
            Acos => unary(libm::acos),
            Atan => unary(libm::atan),
            Atan2 => binary(libm::atan2),
            Sinh => unary(libm::sinh),
            Cosh => unary(libm::cosh),
            Tanh => unary(libm::tanh),
            Asinh => unary(libm::asinh),
            Acosh => unary(|a| if a < 1.0 { f64::NAN } else { libm::acosh(a) }),
            Atanh => unary(libm::atanh),
            Erf => unary(libm::erf),
            Erfc => unary(libm::erfc),
            Erfcx => unary(special::erfcx),
            ErfInv => unary(special::erfinv),
            ErfcInv => unary(special::erfcinv),
            NormCdf => unary(special::normcdf),
            NormCdfInv => unary(special::normcdfinv),
            Lgamma => unary(libm::lgamma),
            Tgamma => unary(libm::tgamma),
            BesselI0 => unary(|a| special::bessel_i(0, a)),
            BesselI1 => unary(|a| special::bessel_i(1, a)),
            BesselJ0 => unary(libm::j0),
            BesselJ1 => unary(|a| special::jn(1, a)),
            BesselJn => of_order(special::jn),
            BesselY0 => unary(libm::y0),
            BesselY1 => unary(libm::y1),
            BesselYn => of_order(special::yn),
            Sqrt => unary(f64::sqrt),
            Rsqrt | RoundedRsqrt => unary(|a| a.sqrt().recip()),
            Cbrt => unary(libm::cbrt),
            RCbrt => unary(|a| libm::cbrt(a).recip()),
            Hypot => binary(libm::hypot),
            RHypot => self.map_floats::<2>(op, |sides| special::inverse_norm(&sides)),
            Norm3d => self.map_floats::<3>(op, |sides| special::norm(&sides)),
            RNorm3d => self.map_floats::<3>(op, |sides| special::inverse_norm(&sides)),
            Norm4d => self.map_floats::<4>(op, |sides| special::norm(&sides)),
            RNorm4d => self.map_floats::<4>(op, |sides| special::inverse_norm(&sides)),
            Add => binary(|a, b| a + b),
            Sub => binary(|a, b| a - b),
            Mul => binary(|a, b| a * b),
            Div => binary(|a, b| a / b),
            Reciprocal => unary(f64::recip),
            RoughReciprocal => self.map(op, |[a]| Float(FloatKind::F64).approximate(f64::recip, a)),
            Fma => {
                let float = self.float(op, first)?;
                self.map_floats(op, |[a, b, c]| float.fma(a, b, c))
            }
            Fmod => binary(libm::fmod),
            Remainder => binary(libm::remainder),
            Fdim => binary(libm::fdim),
            Fmin => binary(float::min_num),
            Fmax => binary(float::max_num),
            Fabs => unary(f64::abs),
            CopySign => on_bits(|float, a, b| float.with_sign(a, float.is_negative(b))),
            NextAfter if int.bits == 32 => binary(|a, b| libm::nextafterf(a as f32, b as f32).into()),
            NextAfter => binary(libm::nextafter),
            Ilogb => to_integer(|a| libm::ilogb(a).into()),
            Logb => unary(|a| if a.is_finite() && a != 0.0 { libm::ilogb(a).into() } else { libm::log2(a.abs()) }),
            Saturate => unary(|a| float::min_num(float::max_num(a, 0.0), 1.0)),
            Floor => unary(f64::floor),
            Ceil => unary(f64::ceil),
            Trunc => unary(f64::trunc),
            Rint => unary(f64::round_ties_even),
            Round => unary(f64::round),
            RintToI64 => to_integer(f64::round_ties_even),
            RoundToI64 => to_integer(f64::round),
            IsNan => to_integer(|a| a.is_nan().into()),
            IsInf => to_integer(|a| a.is_infinite().into()),
            IsFinite => to_integer(|a| a.is_finite().into()),
            SignBit => self.map(op, |[a]| a >> (int.bits - 1)),
            ToBits | FromBits | LowWord => self.map(op, |[a]| a),
            HighWord => self.map(op, |[a]| a >> 32),
            FromWords => self.map(op, |[high, low]| high << 32 | low),
            Abs => self.map(op, |[a]| int.signed(a).unsigned_abs()),
            MulHi => self.map(op, |[a, b]| int.high_product(int.signed(a).into(), int.signed(b).into())),
            UMulHi => self.map(op, |[a, b]| int.high_product(a.into(), b.into())),
            Clz => self.map(op, |[a]| (a.leading_zeros() + int.bits - 64).into()),
            Ffs => self.map(op, |[a]| if a == 0 { 0 } else { (a.trailing_zeros() + 1).into() }),
            Popc => self.map(op, |[a]| a.count_ones().into()),
            Mul24 => self.map(op, |[a, b]| (Int { bits: 24 }.signed(a) * Int { bits: 24 }.signed(b)) as u64),
            UMul24 => self.map(op, |[a, b]| Int { bits: 24 }.wrap(a) * Int { bits: 24 }.wrap(b)),
            MeanDown => self.map(op, |[a, b]| ((int.signed(a) + int.signed(b)) >> 1) as u64),
            UMeanDown => self.map(op, |[a, b]| (a + b) >> 1),
            MeanUp => self.map(op, |[a, b]| ((int.signed(a) + int.signed(b) + 1) >> 1) as u64),
            UMeanUp => self.map(op, |[a, b]| (a + b + 1) >> 1),
            Sad => self.map(op, |[a, b, sum]| int.signed(a).abs_diff(int.signed(b)) + sum),
            USad => self.map(op, |[a, b, sum]| a.abs_diff(b) + sum),
            ReverseBits => self.map(op, |[a]| a.reverse_bits() >> (64 - int.bits)),
            PermuteBytes => self.map(op, |[a, b, selector]| {
                let bytes = (b << 32 | a).to_le_bytes();
                u32::from_le_bytes([0, 4, 8, 12].map(|digit| bytes[selector as usize >> digit & 7])).into()
            }),
            Rounded(call) => match call.operation.arity() {
                1 => self.map::<1>(op, |x| rounded::apply(call, &x)),
                2 => self.map::<2>(op, |x| rounded::apply(call, &x)),
                _ => self.map::<3>(op, |x| rounded::apply(call, &x)),
            },
        }
    }
}

/// The system's, as that of the `libm` crate is hundreds of units off for exponents past 2^31. Systems disagree on
/// signalling NaNs.
fn pow(x: f64, y: f64) -> f64 {
    if x == 1.0 || y == 0.0 { 1.0 } else { x.powf(y) }
}
