//! Floating-point formats, with every rounding mode that PTX has. The crates for small floats round to nearest only.

use super::types::low_bits;
pub use crate::exact::{Exact, Rounding};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    exponent: u8,
    mantissa: u8,
    /// The bits that one value takes in a register.
    width: u8,
    /// Unused bits below the mantissa.
    padding: u8,
    specials: Specials,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Specials {
    Ieee,
    /// No infinities, and only the largest code is NaN.
    OneNan,
    None,
}

const fn format(exponent: u8, mantissa: u8, width: u8, specials: Specials) -> Format {
    Format { exponent, mantissa, width, padding: 0, specials }
}

pub const F64: Format = format(11, 52, 64, Specials::Ieee);
pub const F32: Format = format(8, 23, 32, Specials::Ieee);
pub const TF32: Format = Format { padding: 13, ..format(8, 10, 32, Specials::Ieee) };
pub const F16: Format = format(5, 10, 16, Specials::Ieee);
pub const BF16: Format = format(8, 7, 16, Specials::Ieee);
pub const E5M2: Format = format(5, 2, 8, Specials::Ieee);
pub const E4M3: Format = format(4, 3, 8, Specials::OneNan);
pub const E3M2: Format = format(3, 2, 8, Specials::None);
pub const E2M3: Format = format(2, 3, 8, Specials::None);
pub const E2M1: Format = format(2, 1, 4, Specials::None);
/// A bare exponent: no sign and no zero.
pub const UE8M0: Format = format(8, 0, 8, Specials::OneNan);

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

impl Format {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "f64" => F64,
            "f32" => F32,
            "tf32" => TF32,
            "f16" => F16,
            "bf16" => BF16,
            "e5m2" => E5M2,
            "e4m3" | "ue4m3" => E4M3,
            "e3m2" => E3M2,
            "e2m3" => E2M3,
            "e2m1" => E2M1,
            "ue8m0" => UE8M0,
            _ => return None,
        })
    }

    pub fn width(self) -> u32 {
        self.width.into()
    }

    fn magnitude_bits(self) -> u32 {
        u32::from(self.exponent + self.mantissa)
    }

    pub fn sign_bit(self) -> u64 {
        1 << (self.magnitude_bits() + u32::from(self.padding))
    }

    fn bias(self) -> i32 {
        (1 << (self.exponent - 1)) - 1
    }

    pub fn least_normal(self) -> f64 {
        power_of_two(1 - self.bias())
    }

    /// The code of the largest finite value.
    fn largest(self) -> u64 {
        let all_ones = low_bits(self.magnitude_bits());
        match self.specials {
            Specials::Ieee => all_ones - (1 << self.mantissa),
            Specials::OneNan => all_ones - 1,
            Specials::None => all_ones,
        }
    }

    /// The canonical NaN, or the largest value where there is none.
    pub fn nan(self) -> u64 {
        low_bits(self.magnitude_bits()) << self.padding
    }

    /// The value of the low bits of `bits`.
    #[inline]
    pub fn decode(self, bits: u64) -> f64 {
        if self == F64 {
            return f64::from_bits(bits);
        }
        let code = bits >> self.padding & low_bits(self.magnitude_bits());
        let magnitude = if code > self.largest() {
            if self.specials == Specials::Ieee && code == self.largest() + 1 { f64::INFINITY } else { f64::NAN }
        } else if self == UE8M0 {
            return power_of_two(code as i32 - 127);
        } else {
            // Lined up with an f64's fields, the code is off by the difference of the biases, subnormal or not.
            f64::from_bits(code << (52 - self.mantissa)) * power_of_two(1023 - self.bias())
        };
        f64::from_bits(magnitude.to_bits() | u64::from(bits & self.sign_bit() != 0) << 63)
    }

    /// Rounds `value` to this format. With `saturate`, infinities and overflows give the largest finite value.
    pub fn encode(self, value: f64, rounding: Rounding, saturate: bool) -> u64 {
        if value.is_nan() {
            return self.nan();
        }
        if self == F64 {
            return value.to_bits();
        }
        let negative = value.is_sign_negative();
        let least_exponent = if self == UE8M0 { -127 } else { 1 - self.bias() };
        let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).clamp(least_exponent, self.bias() + 2);
        let steps = rounding.to_integer(value * power_of_two(i32::from(self.mantissa) - exponent)).abs() as u64;
        // The leading one of `steps` carries into the exponent field.
        let steps = if self == UE8M0 { steps.saturating_sub(1) } else { steps };
        let mut code = (((exponent - least_exponent) as u64) << self.mantissa).saturating_add(steps);
        if code > self.largest() {
            let finite =
                saturate || self.specials == Specials::None || value.is_finite() && rounding.truncates(negative);
            code = self.largest() + u64::from(!finite);
        }
        code << self.padding | if negative && self != UE8M0 { self.sign_bit() } else { 0 }
    }

    pub fn nearest(self, value: f64) -> u64 {
        if self == F32 && !value.is_nan() {
            return (value as f32).to_bits().into();
        }
        self.encode(value, Rounding::NearestEven, false)
    }

    /// Replaces a subnormal with the zero of its sign.
    pub fn flush(self, bits: u64) -> u64 {
        let subnormal = (bits & (self.sign_bit() - 1)) >> (self.mantissa + self.padding) == 0;
        if subnormal { bits & self.sign_bit() } else { bits }
    }
}

impl Exact {
    pub fn round(self, format: Format, rounding: Rounding) -> u64 {
        format.encode(if format == F64 { self.to_f64(rounding) } else { self.to_odd() }, rounding, false)
    }
}
