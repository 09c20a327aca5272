use FloatKind::*;
use warploom_dialect::number::{Format, decode, encode};
use warploom_dialect::ops::{FpToFp, Rounding};
use warploom_dialect::{FloatKind, Opcode, Target, Traits};
use warploom_passes::layout::to_gpu;
use warploom_passes::legalize::expand_math::conversions;

use super::Kernel;

const FORMATS: [(FloatKind, &str); 9] = [
    (F8E4M3FN, "f8E4M3FN"),
    (F8E5M2, "f8E5M2"),
    (F8E4M3FNUZ, "f8E4M3FNUZ"),
    (F8E5M2FNUZ, "f8E5M2FNUZ"),
    (F8E4M3B11FNUZ, "f8E4M3B11FNUZ"),
    (F16, "f16"),
    (BF16, "bf16"),
    (F32, "f32"),
    (F64, "f64"),
];

/// The kernel as TTGIR for one target, checked to hold only what that target has.
fn expanded(op: &str, types: &[&str], capability: u32) -> Kernel {
    let mut kernel = Kernel::new(op, types);
    let ir = &mut kernel.ir;
    to_gpu::run(ir, &to_gpu::Options { capability, num_warps: 4, threads_per_warp: 32, num_ctas: 1 }).unwrap();
    conversions::run(ir, Target::from_capability(90).unwrap()).unwrap();
    for op in ir.root().descendants(ir) {
        if !op.has(ir, Traits::ELEMENTWISE) || matches!(op.opcode(ir), Opcode::Bitcast | Opcode::Select) {
            continue;
        }
        let nearest = op.view::<FpToFp>(ir).is_some_and(|op| op.rounding(ir) != Some(Rounding::TowardZero));
        let is_native = match [op.operand(ir, 0), op.result(ir)].map(|value| value.element(ir).as_float(ir)) {
            [Some(F8E4M3FN | F8E5M2), Some(F16 | BF16 | F32 | F64)] => capability >= 89,
            [Some(F16 | BF16 | F32 | F64), Some(F8E4M3FN | F8E5M2)] => capability >= 89 && nearest,
            kinds => kinds.iter().flatten().all(|kind| kind.bits() > 8),
        };
        assert!(is_native, "{types:?} leaves {} on {capability}", op.name(ir));
    }
    kernel
}

/// Every code of a narrow format. For a wide one, the codes at and beside each value and each tie of `to`.
fn inputs(from: FloatKind, to: FloatKind) -> Vec<u64> {
    if from.bits() <= 16 {
        return (0..1 << from.bits()).collect();
    }
    let values: Vec<_> = (0..=Format::of(to).max_finite()).map(|code| decode(to, code)).collect();
    let &[.., below, top] = &values[..] else { unreachable!() };
    let ties = values.windows(2).map(|pair| (pair[0] + pair[1]) / 2.0);
    let beyond = [top + (top - below) / 2.0, top + (top - below), 1e300, f64::INFINITY, f64::NAN];
    let codes =
        ties.chain(values.iter().copied()).chain(beyond).map(|value| encode(from, value, Rounding::NearestEven));
    let sign = Format::of(from).sign_bit();
    codes
        .flat_map(|code| [code.wrapping_sub(1), code, code + 1])
        .flat_map(|code| [code & (sign - 1), code | sign])
        .collect()
}

#[track_caller]
fn assert_same(kind: FloatKind, inputs: &[u64], got: &[u64], want: impl IntoIterator<Item = u64>, what: &str) {
    for ((input, &got), want) in inputs.iter().zip(got).zip(want) {
        let both_nan = decode(kind, got).is_nan() && decode(kind, want).is_nan();
        assert!(got == want || both_nan, "{what} of {input:#x} is {want:#x}, not {got:#x}");
    }
}

#[test]
fn every_conversion_rounds_as_the_formats_say() {
    for ((from, from_name), (to, to_name)) in FORMATS.iter().flat_map(|&from| FORMATS.map(|to| (from, to))) {
        if from == to || from.bits().min(to.bits()) > 8 && to != BF16 {
            continue;
        }
        let inputs = inputs(from, to);
        let roundings = [(Rounding::NearestEven, ", rounding = rtne"), (Rounding::TowardZero, ", rounding = rtz")];
        let roundings = if to.bits() > from.bits() { &[(Rounding::NearestEven, "")][..] } else { &roundings };
        for ((rounding, spelled), capability) in roundings.iter().flat_map(|&rounding| [(rounding, 75), (rounding, 90)])
        {
            let kernel = expanded(&format!("tt.fp_to_fp %x0{spelled} : T0 -> T1"), &[from_name, to_name], capability);
            let want = inputs.iter().map(|&code| encode(to, decode(from, code), rounding));
            assert_same(to, &inputs, &kernel.apply(&[&inputs]), want, &format!("{from:?} to {to:?} {rounding:?}"));
        }
    }
}

#[test]
fn what_the_hardware_has_is_left_alone() {
    assert!(expanded("tt.fp_to_fp %x0 : T0 -> T1", &["f8E4M3FN", "f16"], 89).has(Opcode::FpToFp));
    assert!(expanded("arith.truncf %x0 : T0 to T1", &["f32", "bf16"], 80).has(Opcode::TruncF));
}

/// The reference is the interpreter's own result for the op before it is expanded.
#[test]
fn arithmetic_in_a_missing_format_keeps_its_results() {
    let mut random = fastrand::Rng::with_seed(1);
    let [a, b]: [Vec<u64>; 2] = [(); 2].map(|()| (0..4096).map(|_| random.u64(..) >> random.u32(..64)).collect());
    // Each is just past a tie of bf16, by less than f32 or f64 can hold.
    let a = [&[0x4040_0001, 0x4040_0000_0000_0001, 0x4040_0000_0000_0001u64.wrapping_neg()], &a[3..]].concat();
    for (kind, name) in [(BF16, "bf16"), (F8E4M3FN, "f8E4M3FN"), (F8E5M2FNUZ, "f8E5M2FNUZ")] {
        for (op, types) in [
            ("arith.mulf %x0, %x1 : T0", [name, name, name]),
            ("arith.subf %x0, %x1 : T0", [name, name, name]),
            ("math.absf %x0 : T0", [name, name, name]),
            ("arith.cmpf ult, %x0, %x1 : T0", [name, name, "i1"]),
            ("arith.fptosi %x0 : T0 to T2", [name, name, "i8"]),
            ("arith.sitofp %x0 : T0 to T2", ["i16", name, name]),
            ("arith.uitofp %x0 : T0 to T2", ["i32", name, name]),
            ("arith.sitofp %x0 : T0 to T2", ["i64", name, name]),
            ("arith.uitofp %x0 : T0 to T2", ["i64", name, name]),
        ] {
            let want = Kernel::new(op, &types).apply(&[&a, &b]);
            assert_same(kind, &a, &expanded(op, &types, 75).apply(&[&a, &b]), want, op);
        }
    }
}
