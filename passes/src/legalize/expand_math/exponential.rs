//! Exponentials and hyperbolic functions.

use std::f64::consts;

use warploom_dialect::Opcode;

use super::expr::Expr;
use super::precise::{Constant, Integer, Pair};
use super::tables::{EXP, EXPM1, LN_2, LN_10, LOG2_10, LOG2_E, LOG10_2, SINH, TANH};

/// e^x as `significand * 2^exponent`, with a significand within a factor of √2 of 1.
pub struct Power<'e> {
    pub significand: Expr<'e>,
    pub exponent: Integer<'e>,
}

impl<'e> Power<'e> {
    /// `e^(x + tail) * 2^shift`. It means nothing if `|x|` is past a few thousand.
    pub fn new(x: Expr<'e>, tail: Option<Expr<'e>>, shift: i32) -> Self {
        let (n, ln_2) = (x.nearest_multiple_plus(consts::LOG2_E, shift), LN_2.beside(x));
        let exact = (-n.float).fma(ln_2.head, x);
        let r = match tail {
            None => (-n.float).fma(ln_2.tail, exact),
            Some(tail) => exact + (-n.float).fma(ln_2.tail, tail),
        };
        Self::of_reduced(r, n)
    }

    /// Of `r + exponent * ln(2)`.
    fn of_reduced(r: Expr<'e>, exponent: Integer<'e>) -> Self {
        Self { significand: EXP.at(r).fma(r, 1.0).fma(r, 1.0), exponent }
    }

    pub fn of(x: Expr<'e>) -> Self {
        Self::new(x, None, 0)
    }

    pub fn of_pair(x: Pair<'e>) -> Self {
        Self::new(x.head, Some(x.tail), 0)
    }

    /// The power, while it is normal. That of a NaN may be any value.
    pub fn normal(&self) -> Expr<'e> {
        self.significand.scale_normal(self.exponent.low_bits)
    }

    /// The power, even if it is subnormal or overflows, up to [`saturation`].
    pub fn scaled(&self) -> Expr<'e> {
        self.significand.scale(self.exponent.bits)
    }
}

/// Up to this magnitude, e^x is normal.
pub fn normal_limit(x: Expr<'_>) -> f64 {
    x.pick(86.0, 700.0)
}

/// Beyond this magnitude, e^x is 0 or infinite.
pub fn saturation(x: Expr<'_>) -> f64 {
    x.pick(110.0, 760.0)
}

pub fn zero_or_infinity<'e>(like: Expr<'e>, is_infinite: Expr<'e>) -> Expr<'e> {
    like.constant(0.0).unless(is_infinite, f64::INFINITY)
}

/// `power`, which is `base^x`, for any `x`.
fn for_any_size<'e>(power: Power<'e>, x: Expr<'e>, ln_base: f64) -> Expr<'e> {
    let extreme = power.scaled().unless(x.abs().gt(saturation(x) / ln_base), zero_or_infinity(x, x.gt(0.0)));
    power.normal().unless_rare(!x.abs().le(normal_limit(x) / ln_base), extreme)
}

/// `base^x` in `f32`, as the hardware's `exp2` of a fraction, times a normal power of two.
///
/// Where that power would not be normal, the fraction grows instead. So infinities, overflow and subnormal results need
/// no case of their own.
fn by_hardware(x: Expr<'_>, log2_base: Constant) -> Expr<'_> {
    let bias = f64::from(x.format().bias);
    // The exponent field is clamped as a share of its range, since a clamp to [0, 1] is free in a multiply-add.
    let fields = 2.0 * bias - 1.0;
    let share = x.fma(log2_base.0 / fields, (bias - 1.0) / fields);
    let share = share.binary(Opcode::MaxNumF, 0.0).binary(Opcode::MinNumF, 1.0);
    let anchored_field = share.fma(fields, x.anchor() + 1.0);

    let log2_base = log2_base.rounded_down_beside(x);
    let fraction = x.fma(log2_base.tail, x.fma(log2_base.head, (x.anchor() + bias) - anchored_field));
    fraction.unary(Opcode::Exp2) * (anchored_field.bits() << x.format().fraction_bits).bitcast(x.element)
}

pub fn exp(x: Expr<'_>) -> Expr<'_> {
    if x.width() == 32 { by_hardware(x, LOG2_E) } else { for_any_size(Power::of(x), x, 1.0) }
}

pub fn exp2(x: Expr<'_>) -> Expr<'_> {
    if x.width() == 32 {
        return x.unary(Opcode::Exp2);
    }
    let (n, ln_2) = (x.nearest_multiple(1.0), LN_2.beside(x));
    let fraction = x - n.float;
    for_any_size(Power::of_reduced(fraction.fma(ln_2.head, fraction * ln_2.tail), n), x, LN_2.0)
}

pub fn exp10(x: Expr<'_>) -> Expr<'_> {
    if x.width() == 32 {
        return by_hardware(x, LOG2_10);
    }
    let (n, ln_10) = (x.nearest_multiple(consts::LOG2_10), LN_10.beside(x));
    // With `x = n log10(2) + rest`, the reduced argument is `rest ln(10)`. Only its last sum rounds.
    let exact = n.float.fma(-LOG10_2.0, x);
    let r = exact.fma(ln_10.head, exact.fma(ln_10.tail, n.float * (-LOG10_2.1 * LN_10.0)));
    for_any_size(Power::of_reduced(r, n), x, LN_10.0)
}

/// `e^r - 1` as `r` and the rest, where `x = n ln(2) + r`.
fn excess_beside<'e>(x: Expr<'e>, n: Expr<'e>) -> Pair<'e> {
    let ln_2 = LN_2.beside(x);
    let exact = (-n).fma(ln_2.head, x);
    let r = (-n).fma(ln_2.tail, exact);
    Pair { head: exact, tail: (r * r).fma(EXPM1.at(r), -n * ln_2.tail) }
}

pub fn expm1(x: Expr<'_>) -> Expr<'_> {
    let bounded = x.min(x.pick(89.0, 710.0)).max(-40.0);
    // Just past ln(2) / 2, the result would cancel with a power of two. So the series goes a little further.
    let (is_small, n) = (x.abs().lt(0.41), bounded.nearest_multiple(consts::LOG2_E));
    let excess = excess_beside(bounded, n.float.unless(is_small, 0.0)).rounded();
    // The last power of two does not fit the format, but its half does.
    let half_power = x.power_of_two(n.bits - 1);
    (excess.fma(half_power, half_power - 0.5) * 2.0).unless(is_small, excess).signed_like(x)
}

/// `e^size / 2`, and `e^-size / 2`.
fn half_powers(size: Expr<'_>) -> [Expr<'_>; 2] {
    let Power { significand, exponent } = Power::of(size.min(size.pick(89.5, 710.6)));
    let rising = significand * significand.power_of_two(exponent.bits - 2) * 2.0;
    [rising, rising.reciprocal_of_large() * 0.25]
}

pub fn sinh(x: Expr<'_>) -> Expr<'_> {
    let [rising, falling] = half_powers(x.abs());
    (rising - falling).signed_like(x).unless(x.abs().lt(1.0), SINH.odd_series(x))
}

pub fn cosh(x: Expr<'_>) -> Expr<'_> {
    let [rising, falling] = half_powers(x.abs());
    rising + falling
}

pub fn tanh(x: Expr<'_>) -> Expr<'_> {
    let size = x.abs();
    if x.width() == 32 {
        // From 0.8 on, the quotient is about half the result or less, which shrinks the errors of its approximations.
        let power = exp2(size * (2.0 * consts::LOG2_E));
        return (power + 1.0).reciprocal().fma(-2.0, 1.0).signed_like(x).unless(size.lt(0.8), TANH.odd_series(x));
    }
    // With `e = e^2x - 1` it is `e / (e + 2)`, in which nothing cancels.
    let twice = (size + size).min(40.0);
    let Integer { float: n, bits, .. } = twice.nearest_multiple(consts::LOG2_E);
    let (excess, power) = (excess_beside(twice, n), x.power_of_two(bits));
    let (excess, offset) = (Pair::sum(excess.head, excess.tail), power - 1.0);
    let head = excess.head.fma(power, offset);
    let tail = excess.tail.fma(power, excess.head.fma(power, offset - head));
    let divisor = Pair::sum(x.constant(2.0), head);
    Pair { head, tail }.over(Pair { head: divisor.head, tail: divisor.tail + tail }).rounded().signed_like(x)
}
