//! Arithmetic on one float of any format.
//!
//! An op computes in `f64` and rounds to its format. For `+`, `-`, `*`, `/` and the square root, that equals one
//! rounding, since `f64` has more than twice the digits of any narrower format. Where it would not, the `f64` is
//! rounded to odd, which keeps the trace of what was lost.

use std::cmp::Ordering;

use warploom_dialect::FloatKind;
use warploom_dialect::number::{self, Format, Specials};
use warploom_dialect::ops::{FloatPredicate, Rounding};

#[derive(Clone, Copy)]
pub struct Float(pub FloatKind);

impl Float {
    pub fn decode(self, bits: u64) -> f64 {
        number::decode(self.0, bits)
    }

    /// Rounds to nearest. Every NaN becomes the same one, whatever the host made.
    pub fn encode(self, value: f64) -> u64 {
        if value.is_nan() { Format::of(self.0).nan() } else { number::encode(self.0, value, Rounding::NearestEven) }
    }

    pub fn is_negative(self, bits: u64) -> bool {
        bits & Format::of(self.0).sign_bit() != 0
    }

    /// Changes only the sign, of NaN too. A zero or a NaN that has no sign stays as it is.
    pub fn with_sign(self, bits: u64, negative: bool) -> u64 {
        let format = Format::of(self.0);
        match bits & !format.sign_bit() {
            0 if format.specials == Specials::NegativeZeroIsNan => bits,
            magnitude if negative => magnitude | format.sign_bit(),
            magnitude => magnitude,
        }
    }

    pub fn encode_integer(self, value: i128) -> u64 {
        let nearest = value as f64;
        let exact = self.0 == FloatKind::F64;
        self.encode(if exact { nearest } else { round_to_odd(nearest, (value - nearest as i128) as f64) })
    }

    /// `function` as the hardware's approximations see and give values: without subnormals, or the lower word of an `f64`.
    pub fn approximate(self, function: fn(f64) -> f64, operand: u64) -> u64 {
        let format = Format::of(self.0);
        let shorten = |bits: u64| match (bits & !format.sign_bit()) >> format.fraction_bits {
            0 => bits & format.sign_bit(),
            _ if self.0 == FloatKind::F64 => bits >> 32 << 32,
            _ => bits,
        };
        shorten(self.encode(function(self.decode(shorten(operand)))))
    }

    pub fn fma(self, a: f64, b: f64, c: f64) -> f64 {
        if self.0 == FloatKind::F64 {
            return a.mul_add(b, c);
        }
        // The product is exact, and Knuth's two-sum recovers what the addition loses.
        let (product, sum) = (a * b, a * b + c);
        let part = sum - product;
        round_to_odd(sum, (product - (sum - part)) + (c - part))
    }
}

/// Of the two numbers around `nearest + error`, the one whose last bit is set.
fn round_to_odd(nearest: f64, error: f64) -> f64 {
    match error.partial_cmp(&0.0) {
        _ if nearest.to_bits() & 1 == 1 => nearest,
        Some(Ordering::Less) => nearest.next_down(),
        Some(Ordering::Greater) => nearest.next_up(),
        _ => nearest,
    }
}

/// Ignores one NaN. -0 is less than +0.
pub fn min_num(a: f64, b: f64) -> f64 {
    if b.is_nan() || !a.is_nan() && a.total_cmp(&b).is_le() { a } else { b }
}

pub fn max_num(a: f64, b: f64) -> f64 {
    -min_num(-a, -b)
}

/// NaN if either is. -0 is less than +0.
pub fn minimum(a: f64, b: f64) -> f64 {
    if a.is_nan() || b.is_nan() { f64::NAN } else { min_num(a, b) }
}

pub fn maximum(a: f64, b: f64) -> f64 {
    -minimum(-a, -b)
}

pub fn compare(predicate: FloatPredicate, a: f64, b: f64) -> bool {
    use FloatPredicate::*;
    match a.partial_cmp(&b) {
        None => matches!(predicate, Ueq | Ugt | Uge | Ult | Ule | Une | Uno | True),
        Some(Ordering::Less) => matches!(predicate, Olt | Ole | One | Ord | Ult | Ule | Une | True),
        Some(Ordering::Equal) => matches!(predicate, Oeq | Oge | Ole | Ord | Ueq | Uge | Ule | True),
        Some(Ordering::Greater) => matches!(predicate, Ogt | Oge | One | Ord | Ugt | Uge | Une | True),
    }
}
