//! Results keep the accuracy that Triton gives them, measured against values worked out in f64.

use warploom_dialect::FloatKind;
use warploom_dialect::number::{decode, encode};
use warploom_dialect::ops::Rounding;

use super::{Kernel, random, to_bytes};

const DEPTH: usize = 128;
const TRIPS: usize = 32;

/// What the sums may lose, relative to their size. In f32 each of the 4,096 additions rounds by up to 6e-8.
const F32_SUM_ERROR: f64 = 2e-5;

fn fractions(seed: u64) -> impl Iterator<Item = u64> {
    random(seed).map(|bits| encode(FloatKind::F8E4M3FN, (bits % 1024) as f64 / 1024.0, Rounding::NearestEven))
}

/// Adds up the same product of positive e4m3 matrices in each trip, as Triton's front end writes that for sm_90.
fn repeated_product(m: usize, n: usize, hint: &str) -> Kernel {
    let (sums, b_rows) = (format!("tensor<{m}x{n}xf32>"), format!("tensor<{n}x{DEPTH}xf8E4M3FN>"));
    let (a, b) = (format!("tensor<{m}x{DEPTH}xf8E4M3FN>"), format!("tensor<{DEPTH}x{n}xf8E4M3FN>"));
    Kernel::default()
        .load("a", &format!("{m}x{DEPTH}"), "f8E4M3FN", fractions(1))
        .load("rows", &format!("{n}x{DEPTH}"), "f8E4M3FN", fractions(2))
        .then(&format!(
            "%b = tt.trans %rows {{order = array<i32: 1, 0>}} : {b_rows} -> {b}
             %zeros = arith.constant dense<0.0> : {sums}
             %c0 = arith.constant 0 : i32
             %c1 = arith.constant 1 : i32
             %trips = arith.constant {TRIPS} : i32
             %c = scf.for %i = %c0 to %trips step %c1 iter_args(%acc = %zeros) -> ({sums}) : i32 {{
               %next = tt.dot %a, %b, %acc {{maxNumImpreciseAcc = 1073741824 : i32{hint}}} : {a} * {b} -> {sums}
               scf.yield %next : {sums}
             }}"
        ))
        .store("c", &format!("{m}x{n}"), "f32")
}

/// The greatest relative error of the results on sm_90, and whether `wgmma` made them.
fn error_of(m: usize, n: usize, hint: &str) -> (f64, bool) {
    let kernel = repeated_product(m, n, hint);
    let lowered = kernel.compile(90, 4).unwrap();
    let buffers = kernel.simulate(&lowered).unwrap().buffers;
    let row = |buffer: usize, index: usize| {
        buffers[buffer][index * DEPTH..][..DEPTH].iter().map(|&byte| decode(FloatKind::F8E4M3FN, byte.into()))
    };
    let errors = buffers[2].chunks(4).enumerate().map(|(index, bytes)| {
        let exact = row(0, index / n).zip(row(1, index % n)).map(|(a, b)| a * b).sum::<f64>() * TRIPS as f64;
        (f64::from(f32::from_le_bytes(bytes.try_into().unwrap())) / exact - 1.0).abs()
    });
    (errors.fold(0.0, f64::max), lowered.ptx.contains("wgmma"))
}

#[test]
fn thin_fp8_dots_sum_in_f32() {
    for (m, n) in [(8, 64), (16, 64), (32, 128), (64, 8)] {
        let (error, is_on_wgmma) = error_of(m, n, "");
        assert!(error < F32_SUM_ERROR && !is_on_wgmma, "{m}x{n} is off by {error:e}");
    }
}

#[test]
fn fp8_dots_use_wgmma_where_triton_does_or_where_they_ask() {
    for (m, n, hint) in [(64, 16, ""), (16, 64, ", wl.short_sums"), (64, 8, ", wl.short_sums")] {
        let (error, is_on_wgmma) = error_of(m, n, hint);
        assert!(error < 0.1 && is_on_wgmma, "{m}x{n} is off by {error:e}");
    }
}

/// Each product is a quarter of the addend's last place, so only their sum changes it.
#[test]
fn an_addition_after_a_dot_rounds_once() {
    let filled = |value: f32| std::iter::repeat(u64::from(value.to_bits()));
    let kernel = Kernel::default()
        .load("a", "16x16", "f32", filled(0.5))
        .load("addend", "16x16", "f32", filled(8_388_608.0))
        .then(
            "%zeros = arith.constant dense<0.0> : tensor<16x16xf32>
             %product = tt.dot %a, %a, %zeros : tensor<16x16xf32> * tensor<16x16xf32> -> tensor<16x16xf32>
             %sum = arith.addf %product, %addend : tensor<16x16xf32>",
        )
        .store("sum", "16x16", "f32");
    let sums = &kernel.simulate(&kernel.compile(90, 4).unwrap()).unwrap().buffers[2];
    assert!(sums.chunks(4).all(|bytes| bytes == 8_388_612.0f32.to_le_bytes()));
}

/// (1 + 2^-7)^2 is 1 + 2^-6 + 2^-14, and a product in bf16 loses the last term.
#[test]
fn bf16_products_round_once_with_their_sums_unless_fusion_is_off() {
    let bits = |value: f64| encode(FloatKind::BF16, value, Rounding::NearestEven);
    let kernel = Kernel::default()
        .load("x", "256", "bf16", std::iter::repeat(bits(1.0 + 2f64.powi(-7))))
        .load("y", "256", "bf16", std::iter::repeat(bits(1.0 + 2f64.powi(-6))))
        .then(
            "%square = arith.mulf %x, %x : tensor<256xbf16>
             %minus_y = arith.negf %y : tensor<256xbf16>
             %sum = arith.addf %minus_y, %square : tensor<256xbf16>
             %excess = arith.subf %square, %y : tensor<256xbf16>
             %shortfall = arith.subf %y, %square : tensor<256xbf16>",
        );
    let fused = ["sum", "excess", "shortfall"].iter().fold(kernel, |kernel, name| kernel.store(name, "256", "bf16"));
    let unfused = Kernel { header: Some("module attributes {warploom.no_fp_fusion = true} {"), ..fused.clone() };
    let last_term = 2f64.powi(-14);
    for (kernel, expected) in [(fused, [last_term, last_term, -last_term]), (unfused, [0.0; 3])] {
        for capability in [75, 80, 89] {
            let buffers = kernel.simulate(&kernel.compile(capability, 4).unwrap()).unwrap().buffers;
            assert!(buffers[2..] == expected.map(|value| to_bytes("bf16", [bits(value); 256])), "sm_{capability}");
        }
    }
}

/// The GPU's `exp` multiplies by log2(e) first, which is off by many last places for so large an argument.
#[test]
fn the_exponential_of_a_constant_is_the_nearest_float() {
    let kernel = Kernel::default()
        .then("%x = arith.constant dense<80.0> : tensor<32xf32>\n%y = math.exp %x : tensor<32xf32>")
        .store("y", "32", "f32");
    let powers = &kernel.simulate(&kernel.compile(90, 1).unwrap()).unwrap().buffers[0];
    assert!(powers.chunks(4).all(|bytes| bytes == (5.540_622_384_393_51e34_f64 as f32).to_le_bytes()));
}
