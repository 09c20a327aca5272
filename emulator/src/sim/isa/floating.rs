//! Floating-point arithmetic. The approximate instructions give the nearest value, which their error bounds allow.

use super::unknown;
use crate::sim::Result;
use crate::sim::decoder::Decoder;
use crate::sim::float::{self, Exact, Format, Rounding};
use crate::sim::program::Action;
use crate::sim::types::{F32, Type, field};

/// The modifiers that act on an operation's inputs and on its result.
#[derive(Clone, Copy)]
pub struct Mode {
    pub rounding: Rounding,
    pub flush: bool,
    saturate: bool,
    relu: bool,
}

impl Mode {
    pub fn decode(d: &mut Decoder) -> Self {
        let rounding = d.rounding("").unwrap_or(Rounding::NearestEven);
        Self { rounding, flush: d.flag("ftz"), saturate: d.flag("sat"), relu: d.flag("relu") }
    }

    pub fn flushing(self, flush: bool) -> Self {
        Self { flush, ..self }
    }

    fn is_plain(self) -> bool {
        self.rounding == Rounding::NearestEven && !self.flush && !self.saturate && !self.relu
    }

    #[inline]
    pub fn input(self, format: Format, bits: u64) -> f64 {
        format.decode(if self.flush { format.flush(bits) } else { bits })
    }

    /// Applies `.ftz`, `.sat` and `.relu` to a rounded result.
    #[inline]
    pub fn finish(self, format: Format, bits: u64) -> u64 {
        let bits = if self.flush { format.flush(bits) } else { bits };
        if !self.saturate && !self.relu {
            return bits;
        }
        match format.decode(bits) {
            value if value <= 0.0 || self.saturate && value.is_nan() => 0,
            value if self.saturate && value > 1.0 => format.nearest(1.0),
            _ => bits,
        }
    }
}

/// An operation on the bits of one float, or of each half of a pair.
fn each<const N: usize>(d: &mut Decoder, ty: Type, compute: impl Fn([u64; N]) -> u64 + 'static) -> Result<Action> {
    // Boxed, so that the loop over the lanes is compiled once for each arity.
    let compute: Box<dyn Fn([u64; N]) -> u64> = Box::new(compute);
    each_boxed(d, ty, compute)
}

fn each_boxed<const N: usize>(d: &mut Decoder, ty: Type, compute: Box<dyn Fn([u64; N]) -> u64>) -> Result<Action> {
    let Type::Pair(format) = ty else { return d.map(ty, [ty; N], compute) };
    let width = format.width();
    d.map(ty, [ty; N], move |pairs| {
        let half = |first| compute(pairs.map(|pair| field(pair, first, width)));
        field(half(0), 0, width) | half(width) << width
    })
}

fn rounded<const N: usize>(
    d: &mut Decoder,
    (ty, format, mode): (Type, Format, Mode),
    compute: impl Fn([f64; N]) -> Exact + 'static,
) -> Result<Action> {
    each(d, ty, move |bits| {
        mode.finish(format, compute(bits.map(|bits| mode.input(format, bits))).round(format, mode.rounding))
    })
}

/// The common case, on the host's own arithmetic.
fn single<const N: usize>(d: &mut Decoder, compute: impl Fn([f32; N]) -> f32 + 'static) -> Result<Action> {
    d.map(F32, [F32; N], move |bits| {
        let result = compute(bits.map(|bits| f32::from_bits(bits as u32)));
        if result.is_nan() { float::F32.nan() } else { result.to_bits().into() }
    })
}

pub fn decode(d: &mut Decoder, ty: Type, format: Format) -> Result<Action> {
    let mode = Mode::decode(d);
    let (how, rounding, is_single) = ((ty, format, mode), mode.rounding, ty == F32 && mode.is_plain());
    let flushed = move |bits| if mode.flush { format.flush(bits) } else { bits };
    let sign = format.sign_bit();
    let mnemonic = d.mnemonic;
    match mnemonic {
        "add" if is_single => single(d, |[a, b]| a + b),
        "sub" if is_single => single(d, |[a, b]| a - b),
        "mul" if is_single => single(d, |[a, b]| a * b),
        "fma" | "mad" if is_single => single(d, |[a, b, c]| a.mul_add(b, c)),
        "add" => rounded(d, how, move |[a, b]| Exact::sum(a, b, rounding)),
        "sub" => rounded(d, how, move |[a, b]| Exact::sum(a, -b, rounding)),
        "mul" => rounded(d, how, |[a, b]| Exact::product(a, b)),
        "fma" | "mad" if format == float::F64 && mode.is_plain() => rounded(d, how, |[a, b, c]| a.mul_add(b, c).into()),
        "fma" | "mad" if format == float::F64 => rounded(d, how, move |[a, b, c]| Exact::fused(a, b, c, rounding)),
        // The product of two narrower floats is exact.
        "fma" | "mad" => rounded(d, how, move |[a, b, c]| Exact::sum(a * b, c, rounding)),
        "div" if d.flag("approx") => rounded(d, how, |[a, b]| {
            // It multiplies by the reciprocal, which is flushed if it is subnormal.
            if b.abs() > 2f64.powi(126) { (a * 0f64.copysign(b)).into() } else { Exact::quotient(a, b) }
        }),
        "div" => {
            d.ignore(&["full"]);
            rounded(d, how, |[a, b]| Exact::quotient(a, b))
        }
        // These read and write only the upper word.
        "rcp" | "rsqrt" if format == float::F64 && mode.flush && d.flag("approx") => {
            let function: fn(f64) -> f64 = if mnemonic == "rcp" { f64::recip } else { |a| a.sqrt().recip() };
            let upper_word = |bits: u64| bits >> 32 << 32;
            each(d, ty, move |[a]| {
                upper_word(mode.finish(format, format.nearest(function(mode.input(format, upper_word(a))))))
            })
        }
        "rcp" | "sqrt" => {
            d.ignore(&["approx"]);
            let is_root = d.mnemonic == "sqrt";
            rounded(d, how, move |[a]| if is_root { Exact::root(a) } else { Exact::quotient(1.0, a) })
        }
        "abs" => each(d, ty, move |[a]| flushed(a) & !sign),
        "neg" => each(d, ty, move |[a]| flushed(a) ^ sign),
        "copysign" => each(d, ty, move |[a, b]| a & sign | b & !sign),
        "min" | "max" => {
            let choose = Extremum { format, is_min: d.mnemonic == "min", keeps_nan: d.flag("NaN") };
            let (xor_sign, magnitude) = (d.flag("xorsign"), if d.flag("abs") { !sign } else { u64::MAX });
            let pick = move |a: u64, b: u64| {
                let result = choose.of(flushed(a) & magnitude, flushed(b) & magnitude);
                if xor_sign && !format.decode(result).is_nan() { result | (a ^ b) & sign } else { result }
            };
            match d.remaining().len() {
                4 => each(d, ty, move |[a, b, c]| pick(pick(a, b), c)),
                _ => each(d, ty, move |[a, b]| pick(a, b)),
            }
        }
        name => {
            let function: fn(f64) -> f64 = match name {
                "rsqrt" => |a| 1.0 / a.sqrt(),
                "ex2" => f64::exp2,
                "lg2" => f64::log2,
                "sin" => f64::sin,
                "cos" => f64::cos,
                "tanh" => f64::tanh,
                _ => return Err(unknown()),
            };
            d.require(&["approx"])?;
            rounded(d, how, move |[a]| function(a).into())
        }
    }
}

/// `min` or `max`, for which -0 is less than +0.
#[derive(Clone, Copy)]
pub struct Extremum {
    pub format: Format,
    pub is_min: bool,
    pub keeps_nan: bool,
}

impl Extremum {
    pub fn of(self, a: u64, b: u64) -> u64 {
        let (x, y) = (self.format.decode(a), self.format.decode(b));
        match (x.is_nan(), y.is_nan()) {
            (false, false) if x.total_cmp(&y).is_lt() == self.is_min => a,
            (false, false) => b,
            (false, true) if !self.keeps_nan => a,
            (true, false) if !self.keeps_nan => b,
            _ => self.format.nan(),
        }
    }
}
