//! Float literals: from decimal to bits, and back to the digits that MLIR prints.

use crate::FloatKind;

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

struct Shape {
    fraction_bits: u32,
    bias: i32,
    /// The bits of the largest finite value.
    largest: u64,
    /// Whether the bits of -0 mean NaN instead.
    unsigned_zero: bool,
}

fn shape(kind: FloatKind) -> Shape {
    let (fraction_bits, bias, largest, unsigned_zero) = match kind {
        FloatKind::F8E4M3FN => (3, 7, 0x7e, false),
        FloatKind::F8E5M2 => (2, 15, 0x7b, false),
        FloatKind::F8E4M3FNUZ => (3, 8, 0x7f, true),
        FloatKind::F8E5M2FNUZ => (2, 16, 0x7f, true),
        FloatKind::F8E4M3B11FNUZ => (3, 11, 0x7f, true),
        FloatKind::F16 => (10, 15, 0x7bff, false),
        FloatKind::BF16 => (7, 127, 0x7f7f, false),
        FloatKind::F32 => (23, 127, f32::MAX.to_bits().into(), false),
        FloatKind::F64 => (52, 1023, f64::MAX.to_bits(), false),
    };
    Shape { fraction_bits, bias, largest, unsigned_zero }
}

/// Rounds to nearest, ties to even. Past the largest value comes infinity, or NaN in a format that has none.
pub fn encode(kind: FloatKind, value: f64) -> u64 {
    if kind == FloatKind::F64 {
        return value.to_bits();
    }
    let Shape { fraction_bits, bias, largest, unsigned_zero } = shape(kind);
    let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).clamp(1 - bias, bias + 2);
    let units = (value.abs() * 2f64.powi(fraction_bits as i32 - exponent)).round_ties_even() as u64;
    let magnitude = units.saturating_add(((exponent + bias - 1) as u64) << fraction_bits).min(largest + 1);
    let is_negative = value.is_sign_negative() && !(unsigned_zero && magnitude == 0);
    magnitude | u64::from(is_negative) << (kind.bits() - 1)
}

/// A finite value as its sign, and `significand * 2^exponent`.
fn decode(kind: FloatKind, bits: u64) -> Option<(bool, u64, i32)> {
    let Shape { fraction_bits, bias, largest, unsigned_zero } = shape(kind);
    let sign = 1 << (kind.bits() - 1);
    let magnitude = bits & (sign - 1);
    if magnitude > largest || (unsigned_zero && bits == sign) {
        return None;
    }
    let biased = (magnitude >> fraction_bits).max(1);
    let significand = magnitude - ((biased - 1) << fraction_bits);
    Some((bits & sign != 0, significand, biased as i32 - bias - fraction_bits as i32))
}

/// Six digits if they read back as the same bits, else as many as the format needs, else the bits in hexadecimal.
pub fn spell(kind: FloatKind, bits: u64) -> String {
    let hex = || format!("0x{bits:X}");
    let Some((negative, significand, exponent)) = decode(kind, bits) else { return hex() };
    let sign = if negative { "-" } else { "" };
    if significand == 0 {
        return format!("{sign}0.000000e+00");
    }
    let (digits, power) = decimal(significand, exponent, 6);
    let short = format!("{sign}{}.{:0<6}e{power:+03}", &digits[..1], &digits[1..]);
    if short.parse().is_ok_and(|value| encode(kind, value) == bits) {
        return short;
    }
    let precision = 2 + (shape(kind).fraction_bits as usize + 1) * 59 / 196;
    let (digits, power) = decimal(significand, exponent, precision);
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
fn decimal(significand: u64, exponent: i32, precision: usize) -> (String, i32) {
    let zeros = significand.trailing_zeros();
    let (odd, exponent) = (significand >> zeros, exponent + zeros as i32);
    let value = odd as f64 * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2);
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
