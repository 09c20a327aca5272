use warploom_dialect::FloatKind::{self, *};
use warploom_dialect::number::{decode, encode};
use warploom_dialect::ops::Rounding;

use super::{Kernel, random};

const FLOATS: [(&str, FloatKind); 6] =
    [("f8E4M3FN", F8E4M3FN), ("f8E5M2", F8E5M2), ("f16", F16), ("bf16", BF16), ("f32", F32), ("f64", F64)];

fn kind_of(element: &str) -> Option<FloatKind> {
    FLOATS.iter().find(|(name, _)| *name == element).map(|&(_, kind)| kind)
}

/// Codes of `from` at and beside the values and the ties of `to`, without NaN, whose payload is open.
fn near_ties(from: FloatKind, to: FloatKind) -> impl Iterator<Item = u64> {
    let ones = |kind: FloatKind| u64::MAX >> (64 - kind.bits());
    let code = move |bits: u64| {
        let [low, high] = [0, bits >> 63].map(|step| decode(to, bits.wrapping_add(step) & ones(to)));
        let tie = encode(from, (low + high) / 2.0, Rounding::NearestEven);
        (if from.bits() == 8 { bits } else { tie.wrapping_add(bits % 3).wrapping_sub(1) }) & ones(from)
    };
    random(1).map(code).filter(move |&code| !decode(from, code).is_nan())
}

#[test]
fn float_conversions_round_once() {
    for ((from_name, from), (to_name, to)) in FLOATS.iter().flat_map(|&from| FLOATS.map(|to| (from, to))) {
        let roundings: &[&str] =
            if to.bits() > from.bits() { &[""] } else { &[", rounding = rtne", ", rounding = rtz"] };
        for rounding in roundings.iter().filter(|_| from != to) {
            let cast = format!("%y = tt.fp_to_fp %x{rounding} : tensor<512x{from_name}> -> tensor<512x{to_name}>");
            let kernel = Kernel::default().load("x", "512", from_name, near_ties(from, to));
            let kernel = kernel.then(&cast).store("y", "512", to_name);
            kernel.check(75, 4);
            kernel.check(89, 4);
        }
    }
}

#[test]
fn narrow_arithmetic_goes_through_wider_types() {
    let small = |element, seed| {
        let float = move |kind, bits: u64| encode(kind, (bits % 64) as f64 / 8.0 - 4.0625, Rounding::NearestEven);
        random(seed).map(move |bits| kind_of(element).map_or(bits, |kind| float(kind, bits)))
    };
    let floats =
        ["arith.addf", "arith.mulf", "arith.maxnumf"].map(|op| ["bf16", "f8E4M3FN", "f8E5M2"].map(|ty| (op, ty)));
    for (op, element) in floats.into_iter().flatten().chain([("tt.mulhiui", "i8"), ("tt.mulhiui", "i16")]) {
        let kernel =
            Kernel::default().load("a", "512", element, small(element, 1)).load("b", "512", element, small(element, 2));
        let kernel = kernel.then(&format!("%y = {op} %a, %b : tensor<512x{element}>")).store("y", "512", element);
        kernel.check(75, 4);
        kernel.check(90, 4);
    }
}

#[test]
fn an_f32_operation_between_16_bit_floats_runs_in_16_bits() {
    for (element, kind) in [("f16", F16), ("bf16", BF16)] {
        let finite = |seed| random(seed).map(|bits| bits & 0xffff).filter(move |&bits| decode(kind, bits).is_finite());
        for (op, instruction) in [("addf", "add"), ("subf", "sub"), ("mulf", "mul")] {
            let kernel = Kernel::default().load("a", "2048", element, finite(1)).load("b", "2048", element, finite(2));
            let kernel = kernel.then(&format!(
                "%wide_a = arith.extf %a : tensor<2048x{element}> to tensor<2048xf32>
                 %wide_b = arith.extf %b : tensor<2048x{element}> to tensor<2048xf32>
                 %wide = arith.{op} %wide_a, %wide_b : tensor<2048xf32>
                 %y = arith.truncf %wide : tensor<2048xf32> to tensor<2048x{element}>"
            ));
            let kernel = kernel.store("y", "2048", element);
            assert!(kernel.check(90, 4).ptx.contains(&format!("{instruction}.rn.{element}x2")));
            kernel.check(80, 4);
        }
    }
}

/// The data is small integers, so every order of summation gives the same bits.
#[test]
fn dots_of_every_type_run_without_their_instruction() {
    let small = |element, seed| {
        let float = move |kind, value: i64| encode(kind, value as f64, Rounding::NearestEven);
        let values = random(seed).map(|bits| (bits % 3) as i64 - 1);
        values.map(move |value| kind_of(element).map_or(value as u64, |kind| float(kind, value)))
    };
    let types = [
        ("f16", "f16"),
        ("bf16", "bf16"),
        ("bf16", "f32"),
        ("f8E4M3FN", "f16"),
        ("f8E5M2", "f32"),
        ("i8", "i32"),
        ("f32", "f32"),
        ("f64", "f64"),
    ];
    for (element, sum) in types {
        for (capability, k) in [(75, 16), (80, 2), (89, 8), (90, 4)] {
            let (a, b) = (format!("64x{k}"), format!("{k}x16"));
            let kernel =
                Kernel::default().load("a", &a, element, small(element, 1)).load("b", &b, element, small(element, 2));
            let kernel = kernel.load("c", "64x16", sum, small(sum, 3)).then(&format!(
                "%d = tt.dot %a, %b, %c, inputPrecision = tf32
                   : tensor<{a}x{element}> * tensor<{b}x{element}> -> tensor<64x16x{sum}>"
            ));
            kernel.store("d", "64x16", sum).check(capability, 4);
        }
    }
}

#[test]
fn extended_products_have_both_halves() {
    for (element, bits) in [("i8", 8), ("i16", 16), ("i32", 32), ("i64", 64)] {
        for (op, is_signed) in [("mulsi_extended", true), ("mului_extended", false)] {
            let kernel = Kernel::default().load("a", "64", element, random(1)).load("b", "64", element, random(2));
            let kernel = kernel.then(&format!("%low, %high = arith.{op} %a, %b : tensor<64x{element}>"));
            let kernel = kernel.store("low", "64", element).store("high", "64", element);
            kernel.check(80, 1);

            let top = |value: u64| value << (64 - bits);
            let value = |raw| if is_signed { i128::from(top(raw) as i64) } else { top(raw).into() } >> (64 - bits);
            let highs = random(1).zip(random(2)).map(|(a, b)| (value(a).wrapping_mul(value(b)) >> bits) as u64);
            assert_eq!(kernel.interpret().buffers[3], super::to_bytes(element, highs.take(64)));
        }
    }
}

#[test]
fn approximate_division_is_exact_by_powers_of_two() {
    let floats = |make: fn(f32) -> f32| (0..64).map(move |index| make(index as f32).to_bits().into());
    let kernel =
        Kernel::default().load("a", "64", "f32", floats(|x| x - 7.0)).load("b", "64", "f32", floats(f32::exp2));
    let kernel = kernel.then("%q = tt.approx_divf %a, %b : tensor<64xf32>").store("q", "64", "f32");
    assert!(kernel.check(90, 1).ptx.contains("div.approx.f32"));
}

#[test]
fn a_program_id_is_known_not_to_be_negative() {
    let kernel = Kernel::default().then(
        "%id = tt.get_program_id x : i32
         %wide = arith.extsi %id : i32 to i64
         %eight = arith.constant 8 : i64
         %group = arith.divsi %wide, %eight : i64
         %x = tt.splat %group : i64 -> tensor<128xi64>",
    );
    let ptx = kernel.store("x", "128", "i64").check(80, 4).ptx;
    assert!(ptx.contains("shr.u32") && !ptx.contains("shr.s"), "{ptx}");
}
