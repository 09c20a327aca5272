//! The references are the `f64` functions of the `libm` crate, and `pow` of the standard library, which is more
//! accurate. Run with `--nocapture` to see the measured errors.

use std::collections::HashMap;
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, FRAC_PI_2, FRAC_PI_4, SQRT_2};

use FloatKind::{BF16, F16, F32, F64};
use fastrand::Rng;
use warploom_dialect::number::{Format, decode, encode};
use warploom_dialect::ops::Rounding::NearestEven;
use warploom_dialect::{FloatKind, Opcode};
use warploom_passes::legalize::expand_math;

use super::{Kernel, LANES};

/// How many inputs are drawn from each distribution. `WARPLOOM_MATH_SAMPLES` asks for more.
fn sample_count() -> usize {
    std::env::var("WARPLOOM_MATH_SAMPLES").map_or(2000, |count| count.parse().unwrap())
}

/// The largest error of `name` on the CPU in `f32` and in `f64`, in ulps, as the manual states them.
fn stated_bounds(name: &str) -> [f64; 2] {
    let rows = include_str!("../../../docs/math.md").lines().map(|line| line.split('|').map(str::trim).collect());
    let mut rows = rows.filter(|cells: &Vec<_>| cells.len() == 6 && cells[2].parse::<f64>().is_ok());
    let row = rows.find(|cells| cells[1].contains(&format!("`{name}`"))).unwrap_or_else(|| panic!("no row for {name}"));
    [3, 4].map(|column| row[column].parse().unwrap())
}

fn attributes(symbol: &str) -> String {
    format!("libname = \"\", libpath = \"\", pure = true, symbol = \"__nv_{symbol}\"")
}

fn call(symbol: &str, types: &[&str]) -> Kernel {
    let list = |prefix| (0..types.len() - 1).map(|n| format!("{prefix}{n}")).collect::<Vec<_>>().join(", ");
    let attrs = attributes(symbol);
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
    let limits = [0.41, 0.57, 0.8, 6.0, 8.0, 10.5, 27.5, 35.04, 86.0, 91.9, 171.6, 700.0, 710.4758, 713.98, 745.13];
    let far = [-60, 20, 36, 100, format.bias - 2, format.bias].map(|exponent| 2f64.powi(exponent));
    let hard =
        [16367173.0 * 2f64.powi(72), 6381956970095103.0 * 2f64.powi(797), 2f64.powi(format.fraction_bits as i32)];
    let values =
        [&ordinary[..], &limits, &far, &hard, &[FRAC_PI_4, FRAC_PI_2, SQRT_2, FRAC_1_SQRT_2, f64::INFINITY]].concat();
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

/// Like [`ulps`], where a last place is at least that of `floor`.
fn ulps_of_at_least(floor: f64, kind: FloatKind, got: f64, want: f64) -> f64 {
    if want.abs() >= floor || !(got - want).is_finite() {
        return ulps(kind, got, want);
    }
    libm::ldexp((got - want).abs(), Format::of(kind).fraction_bits as i32 - libm::ilogb(floor))
}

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
    report(name, kind, errors, bound)
}

/// Prints the largest of the `errors` with its arguments, and says whether it is within `bound`.
fn report(name: &str, kind: FloatKind, errors: impl Iterator<Item = (f64, Vec<f64>)>, bound: f64) -> bool {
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
    ("tgamma", libm::tgamma),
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

/// What the interpreter gives for the call `name` in `f64`, before it is expanded.
fn interpreted(name: &str, kind: FloatKind, operands: &[&[u64]]) -> impl Fn(&[f64]) -> f64 + use<> {
    let widen = |operand: &&[u64]| operand.iter().map(|&x| decode(kind, x).to_bits()).collect();
    let wide: Vec<Vec<u64>> = operands.iter().map(widen).collect();
    let results = call(name, &vec!["f64"; wide.len() + 1]).apply(&wide.iter().map(Vec::as_slice).collect::<Vec<_>>());
    let args = (0..results.len()).map(|index| wide.iter().map(|operand| operand[index]).collect::<Vec<_>>());
    let table: HashMap<_, _> = args.zip(results).collect();
    move |args| f64::from_bits(table[&args.iter().map(|arg| arg.to_bits()).collect::<Vec<_>>()])
}

/// The interpreter finds these by other means than the formulas. The known values, which are mpmath's, check it in turn.
#[test]
fn functions_that_libm_lacks_keep_their_bounds() {
    let known = [
        ("erfcx", [(-3.0, 16205.988853999586), (30.0, 0.01879588886141675)]),
        ("erfinv", [(0.25, 0.2253120550121781), (0.999, 2.3267537655135246)]),
        ("erfcinv", [(1e-310, 26.644806559364763), (1e-09, 4.320005384913445)]),
        ("normcdf", [(-30.0, 4.906713927148187e-198), (1.0, 0.8413447460685429)]),
        ("normcdfinv", [(0.001, -3.0902323061678136), (0.975, 1.9599639845400538)]),
        ("sinpi", [(-0.3, -0.8090169943749475), (1000.9, 0.30901699437501534)]),
        ("cospi", [(0.1, 0.9510565162951535), (2.499, 0.0031415874858792174)]),
        ("rcbrt", [(0.001, 10.0), (5.0, 0.5848035476425733)]),
        ("cyl_bessel_i0", [(-3.0, 4.8807925858650245), (712.0, 2.4684110577627523e+307)]),
        ("cyl_bessel_i1", [(-3.0, -3.9533702174026093), (30.0, 768532038938.957)]),
    ];
    let mut within = true;
    for (name, values) in known {
        for (at, value) in values {
            assert!(measure(name, F64, &call(name, &["f64"; 2]), &[&[f64::to_bits(at)]], |_| value, 2.0));
        }
        for (kind, symbol, ty, bound) in forms(name) {
            let x = [edges(kind), samples(kind, &mut Rng::with_seed(6))].concat();
            let kernel = expanded(call(&symbol, &[ty, ty]));
            within &= measure(name, kind, &kernel, &[&x], interpreted(name, kind, &[&x]), bound);
        }
    }
    assert!(within);
}

/// The height of a Bessel function's waves at `x`.
fn amplitude(x: f64) -> f64 {
    (FRAC_2_PI / x.abs()).sqrt()
}

/// `libm` is not accurate near the zeros of Bessel functions either, so in `f64` the amplitude counts from 1/2 on.
#[test]
fn functions_with_many_zeros_keep_their_bounds() {
    let lgamma_floor = |_, x: f64| if (-12.0..-1.0).contains(&x) { 8.0 } else { 0.0 };
    let bessel_floor = |kind, x: f64| if x.abs() > if kind == F32 { 8.0 } else { 0.5 } { amplitude(x) } else { 0.0 };
    type Floor = fn(FloatKind, f64) -> f64;
    let functions: [(_, Unary, Floor); 5] = [
        ("lgamma", libm::lgamma, lgamma_floor),
        ("j0", libm::j0, bessel_floor),
        ("j1", |x| x.signum() * libm::j1(x.abs()), bessel_floor),
        ("y0", libm::y0, bessel_floor),
        ("y1", libm::y1, bessel_floor),
    ];
    let mut within = true;
    for (name, reference, floor) in functions {
        for (kind, symbol, ty, bound) in forms(name) {
            let x = [edges(kind), samples(kind, &mut Rng::with_seed(7))].concat();
            let got = expanded(call(&symbol, &[ty, ty])).apply(&[&x]);
            let errors = x.iter().zip(got).map(|(&x, got)| {
                let x = decode(kind, x);
                (ulps_of_at_least(floor(kind, x), kind, decode(kind, got), reference(x)), vec![x])
            });
            within &= report(name, kind, errors, bound);
        }
    }
    assert!(within);
}

#[test]
fn bessel_functions_of_any_order_keep_their_bounds() {
    let mut within = true;
    for name in ["jn", "yn"] {
        for (kind, symbol, ty, bound) in forms(name) {
            let random = &mut Rng::with_seed(8);
            let draws: Vec<_> = (0..800).map(|_| encode(kind, random.f64().powi(2) * 60.0, NearestEven)).collect();
            let x = [edges(kind), draws].concat();
            // Only for an `x` of its own size would the greatest order need a loop.
            let order = |&x| match random.i32(-2..=30) {
                -2 if decode(kind, x).abs() < 1e6 => i32::MAX,
                n => n,
            };
            let n: Vec<i32> = x.iter().map(order).collect();
            let n_bits: Vec<_> = n.iter().map(|&n| n as u64).collect();
            let wide: Vec<_> = x.iter().map(|&x| decode(kind, x).to_bits()).collect();
            let got = expanded(call(&symbol, &["i32", ty, ty])).apply(&[&n_bits, &x]);
            let want = call(name, &["i32", "f64", "f64"]).apply(&[&n_bits, &wide]);
            let errors = (0..x.len()).map(|i| {
                let (n, x) = (f64::from(n[i]), decode(kind, x[i]));
                let floor = if x.abs() > n.max(0.5) { amplitude(x) } else { 0.0 };
                (ulps_of_at_least(floor, kind, decode(kind, got[i]), f64::from_bits(want[i])), vec![n, x])
            });
            within &= report(name, kind, errors, bound);
        }
    }
    assert!(within);
}

#[test]
fn lengths_of_vectors_keep_their_bounds() {
    let mut within = true;
    for (name, sides) in [("rhypot", 2), ("norm3d", 3), ("rnorm3d", 3), ("norm4d", 4), ("rnorm4d", 4)] {
        let known = f64::from(sides).sqrt().powi(if name.starts_with('r') { -1 } else { 1 });
        let (unexpanded, one) = (call(name, &vec!["f64"; sides as usize + 1]), [1f64.to_bits()]);
        assert!(measure(name, F64, &unexpanded, &vec![&one[..]; sides as usize], |_| known, 2.0));
        for (kind, symbol, ty, bound) in forms(name) {
            let random = &mut Rng::with_seed(9);
            let mut side = |_| {
                let mut edges = edges(kind).repeat(8);
                random.shuffle(&mut edges);
                [edges, samples(kind, random)].concat()
            };
            let operands: Vec<_> = (0..sides).map(&mut side).collect();
            let operands: Vec<_> = operands.iter().map(Vec::as_slice).collect();
            let kernel = expanded(call(&symbol, &vec![ty; operands.len() + 1]));
            within &= measure(name, kind, &kernel, &operands, interpreted(name, kind, &operands), bound);
        }
    }
    assert!(within);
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
    let functions: [(_, Binary); 6] = [
        ("pow", pow),
        ("atan2", libm::atan2),
        ("hypot", libm::hypot),
        ("fmod", libm::fmod),
        ("remainder", libm::remainder),
        ("fdim", libm::fdim),
    ];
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
            let is_approximate = kernel.has(Opcode::Exp) || kernel.has(Opcode::Exp2);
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
        (&[["logbf", "logb"]], "FF"),
        (&[["ilogbf", "ilogb"]], "Fi"),
        (&[["llrintf", "llrint"], ["llroundf", "llround"]], "Fl"),
        (&[["ldexpf", "ldexp"]], "FiF"),
        (&[["umulhi", "umul64hi"]], "III"),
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
}

#[test]
fn whole_powers_keep_their_bounds_with_any_exponent_and_with_constant_ones() {
    // Signalling NaNs count as quiet ones.
    let want = |x: f64, n: i32| if n == 0 { 1.0 } else { x.powf(n.into()) };
    let mut within = true;
    for (kind, symbol, ty, bound) in forms("powi") {
        let random = &mut Rng::with_seed(10);
        let x = [edges(kind), samples(kind, random)].concat();
        let n: Vec<i32> = x.iter().map(|_| random.i32(..) >> random.u32(0..32)).collect();
        let n_bits: Vec<_> = n.iter().map(|&n| n as u64).collect();
        let got = expanded(call(&symbol, &[ty, "i32", ty])).apply(&[&x, &n_bits]);
        let errors = (0..x.len()).map(|i| {
            let x = decode(kind, x[i]);
            (ulps(kind, decode(kind, got[i]), want(x, n[i])), vec![x, n[i].into()])
        });
        within &= report("powi", kind, errors, bound);

        let constants = [0, 1, 2, 3, 4, -1, -7, 1023, 5000].map(|n| (symbol.clone(), format!("{n}"), "i32", n));
        for (symbol, text, exponent_ty, n) in
            constants.into_iter().chain([(symbol.replace('i', ""), "2.0".into(), ty, 2)])
        {
            let (tensor, attrs) = (format!("tensor<{LANES}x{exponent_ty}>"), attributes(&symbol));
            let op = format!(
                "%n = arith.constant dense<{text}> : {tensor}
                 tt.extern_elementwise %x0, %n {{{attrs}}} : (T0, {tensor}) -> T0"
            );
            let kernel = expanded(Kernel::new(&op, &[ty, ty]));
            within &= measure("powi", kind, &kernel, &[&x], |x| want(x[0], n), bound);
        }
    }
    assert!(within);
}

#[test]
fn other_calls_are_refused_by_name() {
    for symbol in ["frexpf", "j2f"] {
        let error = expand_math::run(&mut call(symbol, &["f32"; 2]).ir).unwrap_err();
        assert!(error.offset.is_some() && error.message.contains(&format!("`__nv_{symbol}` is not supported")));
    }
}
