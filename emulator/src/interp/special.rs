//! The functions that neither the standard library nor the `libm` crate has, by plain and slow means.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI, PI, SQRT_2, TAU};

/// `e^(x^2) erfc(x)`. Where `erfc` nears its underflow, by its continued fraction.
pub fn erfcx(x: f64) -> f64 {
    if x > 10.0 {
        let denominator = (1..40).rfold(x, |rest, step| x + f64::from(step) / 2.0 / rest);
        return FRAC_2_SQRT_PI / 2.0 / denominator;
    }
    let product = libm::exp(x * x) * libm::erfc(x);
    if product.is_finite() { product.mul_add(x.mul_add(x, -(x * x)), product) } else { product }
}

/// The least float from 0 to 28 that is not too small, by bisection of the bits.
fn least(is_too_small: impl Fn(f64) -> bool) -> f64 {
    let (mut low, mut high) = (0, 28f64.to_bits());
    while low < high {
        let middle = u64::midpoint(low, high);
        if is_too_small(f64::from_bits(middle)) { low = middle + 1 } else { high = middle }
    }
    f64::from_bits(low)
}

pub fn erfinv(y: f64) -> f64 {
    let size = y.abs();
    if size < 0.5 { least(|x| libm::erf(x) < size) } else { erfcinv(1.0 - size) }.copysign(y)
}

pub fn erfcinv(y: f64) -> f64 {
    match y {
        0.0 => f64::INFINITY,
        // A subnormal `erfc` has too few bits to search in.
        0.0..1e-300 => least(|x| x.mul_add(-x, libm::log(erfcx(x))) > libm::log(y)),
        0.0..=0.5 => least(|x| libm::erfc(x) > y),
        0.5..=2.0 => erfinv(1.0 - y),
        _ => f64::NAN,
    }
}

pub fn normcdf(x: f64) -> f64 {
    // The tail is so steep that the rounding of its argument needs a correction.
    const REST_OF_ROOT: f64 = -4.833646656726457e-17;
    let x = x.clamp(-50.0, 50.0);
    let argument = -x * FRAC_1_SQRT_2;
    let lost = (-x).mul_add(FRAC_1_SQRT_2, -argument) - x * REST_OF_ROOT;
    0.5 * (libm::erfc(argument) - lost * FRAC_2_SQRT_PI * libm::exp(-argument * argument))
}

pub fn normcdfinv(p: f64) -> f64 {
    0.0 - SQRT_2 * erfcinv(2.0 * p)
}

/// `sin(pi r)` for `|r|` up to 1/2.
fn sine_of_half_turns(r: f64) -> f64 {
    const REST_OF_PI: f64 = 1.2246467991473532e-16;
    let angle = r * PI;
    libm::sin(angle) + libm::cos(angle) * r.mul_add(REST_OF_PI, r.mul_add(PI, -angle))
}

pub fn sinpi(x: f64) -> f64 {
    let r = libm::remainder(x, 2.0);
    let sine = sine_of_half_turns(if r.abs() > 0.5 { r.signum() - r } else { r });
    if sine == 0.0 { sine.copysign(x) } else { sine }
}

pub fn cospi(x: f64) -> f64 {
    let r = libm::remainder(x, 2.0).abs();
    if r < 0.25 { libm::cos(r * PI) } else { sine_of_half_turns(0.5 - r) }
}

/// The modified Bessel function of order 0 or 1, by its power series or its asymptotic series.
pub fn bessel_i(order: u8, x: f64) -> f64 {
    let (size, n) = (x.abs(), f64::from(order));
    let nested = |ratio: &dyn Fn(f64) -> f64| (1..50).rfold(1.0, |sum: f64, k| sum.mul_add(ratio(k.into()), 1.0));
    let value = match size {
        ..25.0 => nested(&|k| size / (4.0 * k) * (size / (k + n))) * (size / 2.0).powi(order.into()),
        800.0.. => f64::INFINITY,
        _ => {
            let series = nested(&|k| ((2.0 * k - 1.0).powi(2) - 4.0 * n) / (8.0 * k * size));
            // The whole power overflows before the result does.
            let root_of_power = libm::exp(size / 2.0);
            series / (TAU * size).sqrt() * root_of_power * root_of_power
        }
    };
    if order == 1 { value.copysign(x) } else { value }
}

/// Whether J is 0 and Y is infinite. `libm` would loop for each order to find that.
fn is_far_past(n: i32, x: f64) -> bool {
    n > 1100 && f64::from(n) > 3.0 * x.abs()
}

/// As in CUDA, a negative order gives NaN, and an odd order gives -0 at minus infinity.
pub fn jn(n: i32, x: f64) -> f64 {
    match n {
        ..0 => f64::NAN,
        _ if is_far_past(n, x) || x.is_infinite() => 0f64.copysign(if n % 2 == 1 { x } else { 1.0 }),
        _ => libm::jn(n, x),
    }
}

pub fn yn(n: i32, x: f64) -> f64 {
    match n {
        ..0 => f64::NAN,
        _ if is_far_past(n, x) && x > 0.0 => f64::NEG_INFINITY,
        _ => libm::yn(n, x),
    }
}

/// The length of a vector, in a unit in which it neither overflows nor is subnormal, and that unit.
fn scaled_norm(sides: &[f64]) -> (f64, f64) {
    let unit = if sides.iter().any(|side| side.abs() > 1.0) { 16.0 } else { 2f64.powi(-64) };
    let length = sides.iter().fold(0.0, |length, side| libm::hypot(length, side / unit));
    if !length.is_normal() {
        return (length, unit);
    }
    // Each `hypot` has rounded. A step of Newton's method on the exact squares, in a unit near the length, undoes that.
    let exponent = libm::ilogb(length);
    let root = libm::scalbn(length, -exponent);
    let (mut excess, mut lost) = (-(root * root), -root.mul_add(root, -(root * root)));
    for side in sides.iter().map(|side| libm::scalbn(side / unit, -exponent)) {
        let (square, before) = (side * side, excess);
        excess += square;
        lost += (square - (excess - before)) + side.mul_add(side, -square);
    }
    (libm::scalbn(root + (excess + lost) / (2.0 * root), exponent), unit)
}

pub fn norm(sides: &[f64]) -> f64 {
    let (length, unit) = scaled_norm(sides);
    length * unit
}

pub fn inverse_norm(sides: &[f64]) -> f64 {
    let (length, unit) = scaled_norm(sides);
    unit.recip() / length
}
