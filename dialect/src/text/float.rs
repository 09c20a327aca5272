//! Float literals: from decimal to bits, and back to the digits that MLIR prints.

use crate::FloatKind;
use crate::number::{self, Format};
use crate::ops::Rounding;

const NAMES: [(FloatKind, &str); 9] = [
    (FloatKind::F32, "f32"),
    (FloatKind::F16, "f16"),
    (FloatKind::BF16, "bf16"),
    (FloatKind::F64, "f64"),
    (FloatKind::F8E4M3FN, "f8E4M3FN"),
    (FloatKind::F8E5M2, "f8E5M2"),
    (FloatKind::F8E4M3FNUZ, "f8E4M3FNUZ"),
    (FloatKind::F8E5M2FNUZ, "f8E5M2FNUZ"),
    (FloatKind::F8E4M3B11FNUZ, "f8E4M3B11FNUZ"),
];

impl FloatKind {
    pub(super) fn named(name: &str) -> Option<Self> {
        NAMES.iter().find(|entry| entry.1 == name).map(|entry| entry.0)
    }

    pub(super) fn spelling(self) -> &'static str {
        NAMES.iter().find(|entry| entry.0 == self).expect("every format has a name").1
    }
}

/// Rounds to nearest, ties to even. A number past the largest gives infinity, or NaN in a format that has none.
pub fn encode(kind: FloatKind, value: f64) -> u64 {
    let (format, code) = (Format::of(kind), number::encode(kind, value, Rounding::NearestEven));
    if kind.bits() > 8 {
        return code;
    }
    // Conversions to the 8-bit formats saturate, and literals do not. Half of the value shows where it would round to.
    let half = number::decode(kind, number::encode(kind, value.abs() / 2.0, Rounding::NearestEven));
    let overflows = half * 2.0 > number::decode(kind, format.max_finite());
    if overflows { code & format.sign_bit() | (format.max_finite() + 1) } else { code }
}

/// Six digits if they read back as the same bits, else as many as the format needs, else the bits in hexadecimal.
pub fn spell(kind: FloatKind, bits: u64) -> String {
    let hex = || format!("0x{bits:X}");
    let value = number::decode(kind, bits);
    if !value.is_finite() {
        return hex();
    }
    let sign = if value.is_sign_negative() { "-" } else { "" };
    if value == 0.0 {
        return format!("{sign}0.000000e+00");
    }
    let (digits, power) = decimal(value.abs(), 6);
    let short = format!("{sign}{}.{:0<6}e{power:+03}", &digits[..1], &digits[1..]);
    if short.parse().is_ok_and(|value| encode(kind, value) == bits) {
        return short;
    }
    let precision = 2 + (Format::of(kind).fraction_bits as usize + 1) * 59 / 196;
    let (digits, power) = decimal(value.abs(), precision);
    let trailing_zeros = power + 1 - digits.len() as i32;
    if power < -3 || trailing_zeros > 3 || power >= precision as i32 {
        format!("{sign}{}.{:0<1}E{power:+}", &digits[..1], &digits[1..])
    } else if trailing_zeros >= 0 {
        hex()
    } else if power < 0 {
        format!("{sign}0.{}{digits}", "0".repeat((-power - 1) as usize))
    } else {
        let (whole, fraction) = digits.split_at(power as usize + 1);
        format!("{sign}{whole}.{fraction}")
    }
}

/// At most `precision` digits with no zeros at the end, and the power of ten of the first.
///
/// LLVM first cuts off as many digits as an estimate from the length in bits allows, and rounds only what is then too
/// much. That is why 1e-6 in f32 is printed as 9.99999997E-7.
fn decimal(value: f64, precision: usize) -> (String, i32) {
    let binade = (value.to_bits() >> 52).saturating_sub(1);
    let significand = value.to_bits() - (binade << 52);
    let zeros = significand.trailing_zeros();
    let (odd, exponent) = (significand >> zeros, binade as i32 - 1074 + zeros as i32);
    // The exact digits are those of the integer `odd * 5^fives`, or `odd * 2^exponent`.
    let fives = (-exponent).max(0);
    let length = match fives {
        0 => odd.ilog2() as usize + 1 + exponent as usize,
        _ => ((odd as f64).log2() + f64::from(fives) * 5f64.log2()) as usize + 1,
    };
    let exact = format!("{value:.*e}", length / 3 + 1);
    let (mantissa, power) = exact.split_once('e').expect("the format has an exponent");
    let mut power: i32 = power.parse().expect("the exponent is a number");
    let cut = length.saturating_sub((precision * 196).div_ceil(59)) * 59 / 196;
    let mut digits: Vec<u8> = mantissa.bytes().filter(u8::is_ascii_digit).collect();
    digits.truncate(((power + 1 + fives) as usize).saturating_sub(cut).max(1));

    let rounds_up = digits.get(precision).is_some_and(|&digit| digit >= b'5');
    digits.truncate(precision);
    while digits.pop_if(|digit| *digit == if rounds_up { b'9' } else { b'0' }).is_some() {}
    match digits.last_mut() {
        Some(last) => *last += u8::from(rounds_up),
        None => (digits, power) = (vec![b'1'], power + 1),
    }
    (digits.into_iter().map(char::from).collect(), power)
}
