//! The references are the `f64` functions of the `libm` crate, and `pow` of the standard library, which is more
//! accurate. Run with `--nocapture` to see the measured errors.

use std::collections::HashMap;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_PI_2, FRAC_PI_4, SQRT_2};

use FloatKind::{BF16, F16, F32, F64};
use fastrand::Rng;
use warploom_dialect::number::{Format, decode, encode};
use warploom_dialect::ops::Rounding::NearestEven;
use warploom_dialect::{FloatKind, Opcode};
use warploom_passes::legalize::expand_math;

use super::Kernel;

/// How many inputs are drawn from each distribution. `WARPLOOM_MATH_SAMPLES` asks for more.
fn sample_count() -> usize {
    std::env::var("WARPLOOM_MATH_SAMPLES").map_or(2000, |count| count.parse().unwrap())
}

/// The largest error of `name` in `f32` and in `f64`, in ulps, as the manual states them.
fn stated_bounds(name: &str) -> [f64; 2] {
    let rows = include_str!("../../../docs/math.md").lines().map(|line| line.split('|').map(str::trim).collect());
    let mut rows = rows.filter(|cells: &Vec<_>| cells.len() == 5 && cells[2].parse::<f64>().is_ok());
    let row = rows.find(|cells| cells[1].contains(&format!("`{name}`"))).unwrap_or_else(|| panic!("no row for {name}"));
    [2, 3].map(|column| row[column].parse().unwrap())
}

fn call(symbol: &str, types: &[&str]) -> Kernel {
    let list = |prefix| (0..types.len() - 1).map(|n| format!("{prefix}{n}")).collect::<Vec<_>>().join(", ");
    let attrs = format!("libname = \"\", libpath = \"\", pure = true, symbol = \"__nv_{symbol}\"");
    Kernel::new(
        &format!("tt.extern_elementwise {} {{{attrs}}} : ({}) -> T{}", list("%x"), list("T"), types.len() - 1),
        types,
    )
}

fn expanded(mut kernel: Kernel) -> Kernel {
    use Opcode::*;
    expand_math::run(&mut kernel.ir).unwrap();
    assert_eq!(
        [ExternElementwise, Log, Sin, Cos, Erf, Tanh, RemF].into_iter().find(|&opcode| kernel.has(opcode)),
        None
    );
    kernel
}

/// Limits of the format, of the formulas' ranges, and the floats that come closest to a multiple of π/2.
fn edges(kind: FloatKind) -> Vec<u64> {
    let format = Format::of(kind);
    let ordinary =
        [0.0, 0.5, 1.0, 1.5, 2.0, 2.5, 3.0, 10.0, 20.0, 40.0, 88.72284, 89.41599, 103.97208, 709.782712893384];
    let hard =
        [16367173.0 * 2f64.powi(72), 6381956970095103.0 * 2f64.powi(797), 2f64.powi(format.fraction_bits as i32)];
    let values = [&ordinary[..], &hard, &[FRAC_PI_4, FRAC_PI_2, SQRT_2, FRAC_1_SQRT_2, f64::INFINITY]].concat();
    let codes = values.into_iter().map(|value| encode(kind, value, NearestEven)).chain([1 << format.fraction_bits]);
    let near = codes.flat_map(|code| [code.saturating_sub(1), code, code + 1]);
    near.flat_map(|code| [code, code | format.sign_bit()]).collect()
}

/// Any bits, sizes on a logarithmic scale, and numbers beside 1 and beside multiples of π/2.
fn samples(kind: FloatKind, random: &mut Rng) -> Vec<u64> {
    let digits = f64::from(Format::of(kind).fraction_bits);
    let draw = |_| {
        let (bits, sign) = (random.u64(..) >> (64 - kind.bits()), if random.bool() { 1.0 } else { -1.0 });
        let [wide, narrow, small] = [(-30.0, 10.0), (-3.0, 3.0), (-digits, 0.0)]
            .map(|(low, high)| sign * (low + random.f64() * (high - low)).exp2());
        let values = [wide, narrow, 1.0 + small, f64::from(random.u16(..)) * FRAC_PI_2];
        values.map(|value| encode(kind, value, NearestEven)).into_iter().chain([bits])
    };
    (0..sample_count()).flat_map(draw).collect()
}

/// How many last places of `want`, in `kind`, lie between it and `got`. Infinity counts as the next power of two.
fn ulps(kind: FloatKind, got: f64, want: f64) -> f64 {
    let (format, rounded) = (Format::of(kind), decode(kind, encode(kind, want, NearestEven)));
    if want.is_nan() || got.is_nan() || got.is_sign_negative() != want.is_sign_negative() {
        return if want.is_nan() && got.is_nan() { 0.0 } else { f64::INFINITY };
    }
    if got.is_infinite() || rounded.is_infinite() {
        return encode(kind, got, NearestEven).abs_diff(encode(kind, want, NearestEven)) as f64;
    }
    let exponent = libm::ilogb(want).max(1 - format.bias);
    libm::ldexp((got - want).abs(), format.fraction_bits as i32 - exponent)
}

/// Prints the largest error, and says whether it is within `bound`.
fn measure(
    name: &str,
    kind: FloatKind,
    kernel: &Kernel,
    operands: &[&[u64]],
    want: impl Fn(&[f64]) -> f64,
    bound: f64,
) -> bool {
    let errors = kernel.apply(operands).into_iter().enumerate().map(|(index, got)| {
        let args: Vec<_> = operands.iter().map(|operand| decode(kind, operand[index])).collect();
        (ulps(kind, decode(kind, got), want(&args)), args)
    });
    let (error, args) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
    println!("{name} {kind:?}: {error:.2} ulp at {args:?}{}", if error > bound { ", over the bound" } else { "" });
    error <= bound
}

/// The name of each width's symbol and type, with its bound.
fn forms(name: &str) -> [(FloatKind, String, &'static str, f64); 2] {
    let [narrow, wide] = stated_bounds(name);
    [(F32, format!("{name}f"), "f32", narrow), (F64, name.into(), "f64", wide)]
}

type Unary = fn(f64) -> f64;
type Binary = fn(f64, f64) -> f64;

const UNARY: &[(&str, Unary)] = &[
    ("exp", libm::exp),
    ("exp2", libm::exp2),
    ("exp10", |x| libm::pow(10.0, x)),
    ("expm1", libm::expm1),
    ("log", libm::log),
    ("log2", libm::log2),
    ("log10", libm::log10),
    ("log1p", libm::log1p),
    ("sin", libm::sin),
    ("cos", libm::cos),
    ("tan", libm::tan),
    ("asin", libm::asin),
    ("acos", libm::acos),
    ("atan", libm::atan),
    ("sinh", libm::sinh),
    ("cosh", libm::cosh),
    ("tanh", libm::tanh),
    ("asinh", libm::asinh),
    ("acosh", |x| if x < 1.0 { f64::NAN } else { libm::acosh(x) }),
    ("atanh", libm::atanh),
    ("erf", libm::erf),
    ("erfc", libm::erfc),
    ("cbrt", libm::cbrt),
    ("sqrt", f64::sqrt),
    ("rsqrt", |x| x.sqrt().recip()),
    ("rint", f64::round_ties_even),
    ("round", f64::round),
    ("trunc", f64::trunc),
    ("floor", f64::floor),
    ("ceil", f64::ceil),
    ("fabs", f64::abs),
];

fn unary(name: &str) -> Unary {
    UNARY.iter().find(|row| row.0 == name).unwrap().1
}

#[test]
fn functions_of_one_float_keep_their_bounds() {
    let mut within = true;
    for &(name, reference) in UNARY {
        for (kind, symbol, ty, bound) in forms(name) {
            let x = [edges(kind), samples(kind, &mut Rng::with_seed(1))].concat();
            within &= measure(name, kind, &expanded(call(&symbol, &[ty, ty])), &[&x], |x| reference(x[0]), bound);
        }
    }
    assert!(within);
}

/// `libm` has neither. The interpreter finds them from its `erf` and `erfc`, by other means than the formulas.
#[test]
fn erfcx_and_erfinv_keep_their_bounds() {
    let known = [("erfcx", 30.0, 0.01879588886141675), ("erfinv", 0.5, 0.4769362762044699)];
    for (name, at, value) in known {
        let unexpanded = call(name, &["f64"; 2]);
        assert!(measure(name, F64, &unexpanded, &[&[f64::to_bits(at)]], |_| value, 2.0));
        for (kind, symbol, ty, bound) in forms(name) {
            let x = [edges(kind), samples(kind, &mut Rng::with_seed(6))].concat();
            let wide: Vec<_> = x.iter().map(|&x| decode(kind, x).to_bits()).collect();
            let results: HashMap<_, _> = wide.iter().copied().zip(unexpanded.apply(&[&wide])).collect();
            let want = |x: &[f64]| f64::from_bits(results[&x[0].to_bits()]);
            assert!(measure(name, kind, &expanded(call(&symbol, &[ty, ty])), &[&x], want, bound));
        }
    }
}

#[test]
fn lgamma_keeps_its_bound_but_between_its_negative_zeros() {
    for (kind, symbol, ty, bound) in forms("lgamma") {
        let x = [edges(kind), samples(kind, &mut Rng::with_seed(7))].concat();
        let (near_zeros, x): (Vec<_>, Vec<_>) = x.iter().partition(|&&x| (-12.0..-1.0).contains(&decode(kind, x)));
        let kernel = expanded(call(&symbol, &[ty, ty]));
        assert!(measure("lgamma", kind, &kernel, &[&x], |x| libm::lgamma(x[0]), bound));
        for (&x, got) in near_zeros.iter().zip(kernel.apply(&[&near_zeros])) {
            let (got, want) = (decode(kind, got), libm::lgamma(decode(kind, x)));
            let last_place = libm::ldexp(want.abs().max(8.0), -(Format::of(kind).fraction_bits as i32));
            assert!(got == want || (got - want).abs() <= bound * last_place, "{got} is not {want}");
        }
    }
}

#[test]
fn nextafter_takes_one_step() {
    let references: [Binary; 2] = [|x, y| libm::nextafterf(x as f32, y as f32).into(), libm::nextafter];
    for ((kind, symbol, ty, bound), reference) in forms("nextafter").into_iter().zip(references) {
        let edges = edges(kind);
        let (x, y): (Vec<_>, Vec<_>) = edges.iter().flat_map(|&x| edges.iter().map(move |&y| (x, y))).unzip();
        let kernel = expanded(call(&symbol, &[ty; 3]));
        assert!(measure("nextafter", kind, &kernel, &[&x, &y], |args| reference(args[0], args[1]), bound));
    }
}

#[test]
fn functions_of_two_floats_keep_their_bounds() {
    // Signalling NaNs count as quiet ones.
    let pow = |x: f64, y: f64| if x == 1.0 || y == 0.0 { 1.0 } else { x.powf(y) };
    let functions: [(_, Binary); 4] =
        [("pow", pow), ("atan2", libm::atan2), ("hypot", libm::hypot), ("fmod", libm::fmod)];
    let mut within = true;
    for (name, reference) in functions {
        for (kind, symbol, ty, bound) in forms(name) {
            let (edges, random) = (edges(kind), &mut Rng::with_seed(2));
            let (mut x, mut y): (Vec<_>, Vec<_>) =
                edges.iter().flat_map(|&x| edges.iter().map(move |&y| (x, y))).unzip();
            let (bases, mut others) = (samples(kind, random), samples(kind, random));
            random.shuffle(&mut others);
            // Powers near overflow and underflow magnify the error of the logarithm most.
            let range = 2.0 * f64::from(Format::of(kind).bias);
            let exponent = |&x| encode(kind, (random.f64() - 0.5) * range / decode(kind, x).log2(), NearestEven);
            y.extend(others.into_iter().chain(bases.iter().map(exponent)));
            x.extend(bases.repeat(2));
            let kernel = expanded(call(&symbol, &[ty; 3]));
            within &= measure(name, kind, &kernel, &[&x, &y], |args| reference(args[0], args[1]), bound);
        }
    }
    assert!(within);
}

#[test]
fn math_ops_of_every_width_are_expanded() {
    for name in ["exp", "exp2", "log", "log2", "sin", "cos", "erf", "tanh", "rsqrt"] {
        let [narrow, wide] = stated_bounds(name);
        for (kind, ty, bound) in [(F16, "f16", 0.501), (BF16, "bf16", 0.501), (F32, "f32", narrow), (F64, "f64", wide)]
        {
            let kernel = expanded(Kernel::new(&format!("math.{name} %x0 : T0"), &[ty, ty]));
            let is_approximate =
                [Opcode::Exp, Opcode::Exp2, Opcode::Rsqrt].into_iter().any(|opcode| kernel.has(opcode));
            assert!(!kernel.has(Opcode::Log2) && (kind != F64 || !is_approximate));
            assert!(measure(name, kind, &kernel, &[&edges(kind)], |x| unary(name)(x[0]), bound));
        }
    }
    let [x, y] = [3, 4].map(|seed| samples(F16, &mut Rng::with_seed(seed)));
    let kernel = expanded(Kernel::new("arith.remf %x0, %x1 : T0", &["f16"; 3]));
    assert!(measure("remf", F16, &kernel, &[&x, &y], |args| args[0] % args[1], 0.0));
}

#[test]
fn fast_forms_are_close() {
    let x = [0.3, 2.0, 7.5].map(|x| encode(F32, x, NearestEven));
    for name in ["exp", "exp10", "log", "log2", "log10", "sin", "cos", "tan", "tanh"] {
        let kernel = expanded(call(&format!("fast_{name}f"), &["f32"; 2]));
        assert!(measure(name, F32, &kernel, &[&x], |x| unary(name)(x[0]), 32.0));
    }
    assert!(measure("pow", F32, &expanded(call("fast_powf", &["f32"; 3])), &[&x, &x], |x| x[0].powf(x[1]), 32.0));
}

/// The reference is the interpreter's own result for the call before it is expanded.
#[test]
fn exact_calls_keep_their_results() {
    let signatures: [(&[[&str; 2]], &str); 8] = [
        (&[["copysignf", "copysign"], ["fminf", "fmin"], ["fmaxf", "fmax"], ["fdiv_rn", "ddiv_rn"]], "FFF"),
        (&[["fadd_rn", "dadd_rn"], ["fsub_rn", "dsub_rn"], ["fmul_rn", "dmul_rn"]], "FFF"),
        (&[["isnanf", "isnand"], ["isinff", "isinfd"], ["finitef", "isfinited"], ["signbitf", "signbitd"]], "Fi"),
        (&[["ilogbf", "ilogb"]], "Fi"),
        (&[["llrintf", "llrint"], ["llroundf", "llround"]], "Fl"),
        (&[["ldexpf", "ldexp"]], "FiF"),
        (&[["clz", "clzll"], ["ffs", "ffsll"], ["popc", "popcll"]], "Ii"),
        (&[["mulhi", "mul64hi"], ["umulhi", "umul64hi"]], "III"),
    ];
    for (names, signature) in signatures {
        for (symbol, kind) in names.iter().flat_map(|names| names.iter().zip([F32, F64])) {
            let [float, int] = if kind == F32 { ["f32", "i32"] } else { ["f64", "i64"] };
            let spell = |letter| match letter {
                'F' => float,
                'I' => int,
                'i' => "i32",
                _ => "i64",
            };
            let (types, random): (Vec<_>, _) = (signature.chars().map(spell).collect(), &mut Rng::with_seed(5));
            let x = [edges(kind), samples(kind, random)].concat();
            let y: Vec<_> = match signature {
                "FiF" => x.iter().map(|_| (random.i32(..) >> random.u32(16..32)) as u64).collect(),
                _ => x.iter().map(|_| x[random.usize(..x.len())]).collect(),
            };
            let operands = &[&x[..], &y][..types.len() - 1];
            assert!(expanded(call(symbol, &types)).apply(operands) == call(symbol, &types).apply(operands), "{symbol}");
        }
    }
    let (x, n) = ([-2.0, -1.0].map(|x| encode(F32, x, NearestEven)), [-3i32 as u64, (1 << 30) + 1]);
    let powers = expanded(call("powif", &["f32", "i32", "f32"])).apply(&[&x, &n]);
    assert_eq!(powers, [-0.125f32, -1.0].map(|power| u64::from(power.to_bits())));
}

#[test]
fn other_calls_are_refused_by_name() {
    for symbol in ["tgammaf", "j0f"] {
        let error = expand_math::run(&mut call(symbol, &["f32"; 2]).ir).unwrap_err();
        assert!(error.offset.is_some() && error.message.contains(&format!("`__nv_{symbol}` is not supported")));
    }
}
