//! Float formats: what each bit pattern means, and which one a number rounds to.
//!
//! Every value of every format is exact in `f64`, so a conversion is [`decode`] then [`encode`], with one rounding.
//! The encoders of `half` and `float8` cannot serve: they have no rounding toward zero, and do not see all of an `f64`.

#[cfg(test)]
mod tests;

use crate::FloatKind;
use crate::ops::Rounding;

/// How a float format spends its bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub exponent_bits: u32,
    /// The stored bits of the significand, without the leading one.
    pub fraction_bits: u32,
    pub bias: i32,
    pub specials: Specials,
}

/// Which codes are not numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Specials {
    /// The highest exponent holds the infinities and the NaNs.
    Ieee,
    /// No infinity. The highest magnitude is NaN.
    HighestIsNan,
    /// No infinity. The code of negative zero is NaN.
    NegativeZeroIsNan,
    /// Every code is a number.
    None,
}

impl Format {
    pub const E2M1: Format = Format::new(2, 1, 1, Specials::None);
    pub const E2M3: Format = Format::new(2, 3, 1, Specials::None);
    pub const E3M2: Format = Format::new(3, 2, 3, Specials::None);

    const fn new(exponent_bits: u32, fraction_bits: u32, bias: i32, specials: Specials) -> Self {
        Self { exponent_bits, fraction_bits, bias, specials }
    }

    #[inline]
    pub const fn of(kind: FloatKind) -> Self {
        match kind {
            FloatKind::F8E4M3FN => Self::new(4, 3, 7, Specials::HighestIsNan),
            FloatKind::F8E5M2 => Self::new(5, 2, 15, Specials::Ieee),
            FloatKind::F8E4M3FNUZ => Self::new(4, 3, 8, Specials::NegativeZeroIsNan),
            FloatKind::F8E5M2FNUZ => Self::new(5, 2, 16, Specials::NegativeZeroIsNan),
            FloatKind::F8E4M3B11FNUZ => Self::new(4, 3, 11, Specials::NegativeZeroIsNan),
            FloatKind::F16 => Self::new(5, 10, 15, Specials::Ieee),
            FloatKind::BF16 => Self::new(8, 7, 127, Specials::Ieee),
            FloatKind::F32 => Self::new(8, 23, 127, Specials::Ieee),
            FloatKind::F64 => Self::new(11, 52, 1023, Specials::Ieee),
        }
    }

    #[inline]
    pub const fn sign_bit(self) -> u64 {
        1 << (self.exponent_bits + self.fraction_bits)
    }

    /// The code of the largest finite number. The next code up is infinity, if the format has one.
    #[inline]
    pub const fn max_finite(self) -> u64 {
        match self.specials {
            Specials::Ieee => self.sign_bit() - (1 << self.fraction_bits) - 1,
            Specials::HighestIsNan => self.sign_bit() - 2,
            Specials::NegativeZeroIsNan | Specials::None => self.sign_bit() - 1,
        }
    }

    /// The NaN that conversions give: all ones below the sign, as on the GPU, where the format has that.
    #[inline]
    pub const fn nan(self) -> u64 {
        match self.specials {
            Specials::NegativeZeroIsNan => self.sign_bit(),
            _ => self.sign_bit() - 1,
        }
    }

    /// The value of a code in a format narrower than `f32`. Bits above the sign are ignored.
    #[inline]
    pub fn decode(self, bits: u64) -> f64 {
        let (negative, code) = (bits & self.sign_bit() != 0, bits & (self.sign_bit() - 1));
        let magnitude = match self.specials {
            Specials::Ieee if code == self.max_finite() + 1 => f64::INFINITY,
            Specials::NegativeZeroIsNan if negative && code == 0 => f64::NAN,
            _ if code > self.max_finite() => f64::NAN,
            _ => {
                // Subnormals share the exponent of the lowest normal binade.
                let binade = (code >> self.fraction_bits).saturating_sub(1);
                let significand = code - (binade << self.fraction_bits);
                significand as f64 * power_of_two(binade as i32 + 1 - self.bias - self.fraction_bits as i32)
            }
        };
        if negative { -magnitude } else { magnitude }
    }

    /// The code of a finite magnitude, as if the exponent field had no upper end.
    #[inline]
    fn round(self, magnitude: f64, rounding: Rounding) -> u64 {
        let lowest = 1 - self.bias;
        let exponent = ((magnitude.to_bits() >> 52) as i32 - 1023).max(lowest);
        let steps = magnitude * power_of_two(self.fraction_bits as i32 - exponent);
        let significand = match rounding {
            Rounding::NearestEven => steps.round_ties_even() as u64,
            Rounding::TowardZero => steps as u64,
        };
        // The leading one, and any carry out of the significand, count into the exponent.
        (((exponent - lowest) as u64) << self.fraction_bits) + significand
    }
}

#[inline]
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// The exact value of a code.
#[inline]
pub fn decode(kind: FloatKind, bits: u64) -> f64 {
    match kind {
        FloatKind::F64 => f64::from_bits(bits),
        FloatKind::F32 => f32::from_bits(bits as u32).into(),
        _ => Format::of(kind).decode(bits),
    }
}

/// The code that `value` rounds to.
///
/// The 8-bit formats saturate, infinities included, as `cvt.satfinite` does. The wider ones overflow as IEEE 754 says:
/// to infinity when rounding to nearest, and to the largest finite number when rounding toward zero.
#[inline]
pub fn encode(kind: FloatKind, value: f64, rounding: Rounding) -> u64 {
    let format = Format::of(kind);
    match (kind, rounding) {
        (FloatKind::F64, _) => return value.to_bits(),
        _ if value.is_nan() => return format.nan(),
        (FloatKind::F32, Rounding::NearestEven) => return (value as f32).to_bits().into(),
        _ => {}
    }
    let may_be_infinite = kind.bits() > 8 && (rounding == Rounding::NearestEven || value.is_infinite());
    let limit = format.max_finite() + u64::from(may_be_infinite);
    let code = if value.is_finite() { format.round(value.abs(), rounding).min(limit) } else { limit };
    let keeps_sign = code != 0 || format.specials != Specials::NegativeZeroIsNan;
    if value.is_sign_negative() && keeps_sign { code | format.sign_bit() } else { code }
}

/// The value of the 4-bit float in the low nibble.
#[inline]
pub fn decode_e2m1(code: u8) -> f64 {
    Format::E2M1.decode(code.into())
}

/// The value of a scale byte: 2^(code - 127), so 0 is 2^-127, except that 255 is NaN.
#[inline]
pub fn decode_e8m0(code: u8) -> f64 {
    if code == u8::MAX { f64::NAN } else { power_of_two(i32::from(code) - 127) }
}
