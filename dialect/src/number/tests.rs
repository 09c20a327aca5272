use FloatKind::*;
use Rounding::{NearestEven, TowardZero};

use super::*;

const NARROW: [FloatKind; 7] = [F8E4M3FN, F8E5M2, F8E4M3FNUZ, F8E5M2FNUZ, F8E4M3B11FNUZ, F16, BF16];

fn listed(format: &str) -> Vec<f64> {
    let mut rows = include_str!("values.txt").lines().filter_map(|line| line.split_once(' '));
    let (_, values) = rows.find(|&(name, _)| name == format).unwrap();
    values.split(' ').map(|value| value.parse().unwrap()).collect()
}

/// The value of every code, according to others.
fn reference(kind: FloatKind) -> Vec<f64> {
    match kind {
        F8E4M3FN => (0..=u8::MAX).map(|code| float8::F8E4M3::from_bits(code).to_f64()).collect(),
        F8E5M2 => (0..=u8::MAX).map(|code| half::f16::from_bits(u16::from(code) << 8).to_f64()).collect(),
        F8E4M3FNUZ => listed("float8_e4m3fnuz"),
        F8E5M2FNUZ => listed("float8_e5m2fnuz"),
        F8E4M3B11FNUZ => listed("float8_e4m3b11fnuz"),
        F16 => (0..=u16::MAX).map(|code| half::f16::from_bits(code).to_f64()).collect(),
        BF16 => (0..=u16::MAX).map(|code| half::bf16::from_bits(code).to_f64()).collect(),
        F32 | F64 => unreachable!("too many codes to list"),
    }
}

fn assert_decodes(expected: &[f64], decode: impl Fn(u64) -> f64) {
    for (code, &want) in (0..).zip(expected) {
        let got = decode(code);
        assert!(got.to_bits() == want.to_bits() || got.is_nan() && want.is_nan(), "{code:#x} is {want}, not {got}");
    }
}

#[test]
fn every_code_decodes() {
    for kind in NARROW {
        assert_decodes(&reference(kind), |code| decode(kind, code));
    }
    assert_decodes(&listed("float8_e8m0fnu"), |code| decode_e8m0(code as u8));
    assert_decodes(&listed("float4_e2m1fn"), |code| decode_e2m1(code as u8));
    assert_decodes(&listed("float6_e2m3fn"), |code| Format::E2M3.decode(code));
    assert_decodes(&listed("float6_e3m2fn"), |code| Format::E3M2.decode(code));
}

/// One `f64` step off a tie is what rounding twice gets wrong.
#[test]
fn every_gap_rounds_once() {
    for kind in NARROW {
        let values = reference(kind);
        let sign = values.len() as u64 / 2;
        let finite: Vec<f64> = values.iter().copied().take_while(|value| value.is_finite()).collect();
        for (low, pair) in (0..).zip(finite.windows(2)) {
            let tie = (pair[0] + pair[1]) / 2.0;
            for (value, rounding, code) in [
                (pair[0], NearestEven, low),
                (tie.next_down(), NearestEven, low),
                (tie, NearestEven, low + low % 2),
                (tie.next_up(), NearestEven, low + 1),
                (pair[1].next_down(), TowardZero, low),
                (pair[1], TowardZero, low + 1),
            ] {
                let negated = if values[(code | sign) as usize].is_nan() { code } else { code | sign };
                assert_eq!(encode(kind, value, rounding), code, "{kind:?} {value} {rounding:?}");
                assert_eq!(encode(kind, -value, rounding), negated, "{kind:?} -{value} {rounding:?}");
            }
        }
    }
}

#[test]
fn eight_bit_formats_saturate() {
    let largest =
        [(F8E4M3FN, 448.0), (F8E5M2, 57344.0), (F8E4M3FNUZ, 240.0), (F8E5M2FNUZ, 57344.0), (F8E4M3B11FNUZ, 30.0)];
    for (kind, largest) in largest {
        for value in [largest * 1.1, f64::MAX, f64::INFINITY] {
            for rounding in [NearestEven, TowardZero] {
                assert_eq!(decode(kind, encode(kind, value, rounding)), largest);
                assert_eq!(decode(kind, encode(kind, -value, rounding)), -largest);
            }
        }
    }
}

#[test]
fn wider_formats_overflow_as_ieee_says() {
    assert_eq!(encode(F16, 65520f64.next_down(), NearestEven), 0x7bff);
    assert_eq!(encode(F16, 65520.0, NearestEven), 0x7c00);
    assert_eq!(encode(F16, -f64::MAX, TowardZero), 0xfbff);
    assert_eq!(encode(BF16, f64::NEG_INFINITY, TowardZero), 0xff80);
    assert_eq!(encode(F32, 1e300, TowardZero), f32::MAX.to_bits().into());
    assert_eq!(encode(F32, 1e300, NearestEven), f32::INFINITY.to_bits().into());
}

#[test]
fn f32_rounds_toward_zero() {
    for code in [1, 0x007f_ffff, 0x0080_0000, 0x3f80_0000, 0x3fff_ffff, 0x7f7f_ffff] {
        let value = f64::from(f32::from_bits(code));
        assert_eq!(encode(F32, value, TowardZero), code.into());
        assert_eq!(encode(F32, value.next_down(), TowardZero), (code - 1).into());
    }
}

#[test]
fn nan_stays_nan() {
    for kind in NARROW {
        assert!(reference(kind)[encode(kind, -f64::NAN, TowardZero) as usize].is_nan(), "{kind:?}");
    }
    assert_eq!(encode(F32, f64::NAN, NearestEven), 0x7fff_ffff);
}
