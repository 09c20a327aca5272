//! Logarithms, and the inverse hyperbolic functions.
//!
//! In `f32`, the hardware's logarithm finds the exponent. It is infinite or NaN just where the result is, and the
//! formulas pass that on, so they need no special cases.

use std::f64::consts;

use warploom_dialect::Opcode;

use super::expr::Expr;
use super::precise::{Constant, Pair, Polynomial};
use super::tables::{
    LN_2, LN_SERIES, LOG, LOG_EXTENDED, LOG1P_SERIES, LOG2_E, LOG2_SERIES, LOG10_2, LOG10_E, LOG10_SERIES, TWELFTH,
};

/// A positive finite number as `2^k * (1 + f)`, with `1 + f` within a factor of √2 of 1.
struct Reduced<'e> {
    k: Expr<'e>,
    f: Expr<'e>,
}

/// The integer nearest to `log2(x)` in `f32`, and what that adds to the bits of a float. The latter is 0 for an infinity.
fn nearest_exponent(x: Expr<'_>) -> (Expr<'_>, Expr<'_>) {
    let anchored = x.unary(Opcode::ApproxLog2) + x.anchor();
    (anchored - x.anchor(), anchored.bits() << x.format().fraction_bits)
}

/// Keeps a series finite for an infinite argument.
fn bounded(f: Expr<'_>) -> Expr<'_> {
    f.binary(Opcode::MinNumF, 1.0)
}

impl<'e> Reduced<'e> {
    fn new(x: Expr<'e>) -> Self {
        let is_subnormal = x.lt(x.least_normal());
        let Self { k, f } = Self::of_normal(x.unless(is_subnormal, x * x.integer_threshold()));
        Self { k: k.unless(is_subnormal, k - f64::from(x.format().fraction_bits)), f }
    }

    fn of_normal(x: Expr<'e>) -> Self {
        if x.width() == 32 {
            let (k, exponent_bits) = nearest_exponent(x);
            return Self { k, f: bounded((x.bits() - exponent_bits).bitcast(x.element) - 1.0) };
        }
        Self::of_wide(x, None)
    }

    /// Of a normal `f64`, or of twice that where `is_doubled` holds.
    fn of_wide(x: Expr<'e>, is_doubled: Option<Expr<'e>>) -> Self {
        // Only the upper word is compared.
        let lowest = consts::FRAC_1_SQRT_2.to_bits() >> 32;
        let k = (x.upper_word() - lowest).shift_signed(x.field_position());
        let f = x.scale_normal(-k) - 1.0;
        let k = is_doubled.map_or(k, |is_doubled| k.unless(is_doubled, k + 1));
        Self { k: k.cast(Opcode::SIToFP, x.element), f }
    }

    /// `u = 2 f / (2 + f)`, for which `ln(1 + f)` is `2 atanh(u / 2)`.
    fn u(&self) -> Pair<'e> {
        let (f, reciprocal) = (self.f, self.f.fma(0.5, 1.0).reciprocal());
        let head = f.unfused_product(reciprocal);
        // The tail is what the head leaves of `u (1 + f / 2) = f`.
        Pair { head, tail: (head * -0.5).fma(f, f - head) * reciprocal }
    }

    /// `ln(1 + f)` in `f64`, with a tail of up to a hundredth of the head.
    fn wide_series(&self) -> Pair<'e> {
        let Pair { head, tail } = self.u();
        Pair { head, tail: head.fma(LOG.odd_excess(head * head), tail) }
    }

    /// The natural logarithm in `f32`.
    fn narrow_ln(&self, series: &Polynomial) -> Expr<'e> {
        let Self { k, f } = *self;
        k.fma(consts::LN_2, (series.at(f) * f).fma(f, f))
    }

    /// The natural logarithm in `f64`, plus a small `correction`.
    fn wide_ln(&self, correction: Option<Expr<'e>>) -> Expr<'e> {
        let Pair { head, tail } = self.wide_series();
        let tail = correction.map_or(tail, |correction| tail + correction);
        Pair { head, tail }.plus_multiple(self.k, LN_2.beside(head)).rounded()
    }

    /// The logarithm of `1 + f` to another base, given that of e and a `series` for `f32`.
    fn fraction_in_base(&self, of_e: Constant, series: &Polynomial) -> Pair<'e> {
        let (f, of_e) = (self.f, of_e.beside(self.f));
        if f.width() == 32 {
            return Pair { head: f, tail: series.at(f) * f };
        }
        let Pair { head, tail } = self.wide_series();
        Pair { head, tail: head.fma(of_e.tail, tail * of_e.head) }
    }
}

/// `ordinary` if `x` is positive and finite, and otherwise the logarithm of `x`.
fn with_special_cases<'e>(x: Expr<'e>, ordinary: Expr<'e>) -> Expr<'e> {
    if x.width() == 32 {
        return ordinary;
    }
    let special = x.unless(x.lt(0.0), f64::NAN).unless(x.eq(0.0), f64::NEG_INFINITY);
    special.unless(x.gt(0.0) & x.lt(f64::INFINITY), ordinary)
}

pub fn log(x: Expr<'_>) -> Expr<'_> {
    let reduced = Reduced::new(x);
    if x.width() == 32 { reduced.narrow_ln(&LN_SERIES) } else { with_special_cases(x, reduced.wide_ln(None)) }
}

pub fn log2(x: Expr<'_>) -> Expr<'_> {
    let reduced = Reduced::new(x);
    let Pair { head, tail } = reduced.fraction_in_base(LOG2_E, &LOG2_SERIES);
    with_special_cases(x, reduced.k + head.fma(LOG2_E.0, tail))
}

pub fn log10(x: Expr<'_>) -> Expr<'_> {
    let (reduced, of_2) = (Reduced::new(x), x.pick(LOG10_2.rounded_down_beside(x), LOG10_2.beside(x)));
    let (Pair { head, tail }, k) = (reduced.fraction_in_base(LOG10_E, &LOG10_SERIES), reduced.k);
    with_special_cases(x, k.fma(of_2.head, head.fma(LOG10_E.0, k.fma(of_2.tail, tail))))
}

pub fn log1p(x: Expr<'_>) -> Expr<'_> {
    if x.width() == 32 {
        return narrow_log1p(x).signed_like(x);
    }
    let sum = x.unfused_sum(1.0);
    // The sum is never subnormal, so its upper word tells whether it is positive and finite.
    let is_ordinary = sum.upper_word().is_within(1, (f64::INFINITY.to_bits() >> 32) as i32);
    wide_log1p(x, None).signed_like(x).unless_rare(!is_ordinary, with_special_cases(sum, sum))
}

/// `ln(1 + x)` in `f64`, for a finite `x` over -1, plus ln(2) where `is_doubled` holds. NaN gives NaN, and -0 gives +0.
fn wide_log1p<'e>(x: Expr<'e>, is_doubled: Option<Expr<'e>>) -> Expr<'e> {
    // What the sum lost only counts below 2^53, and there it is found exactly.
    let sum = x.unfused_sum(1.0);
    let correction = x.unfused_sum(1.0 - sum) * sum.reciprocal();
    Reduced::of_wide(sum, is_doubled).wide_ln(Some(correction))
}

/// `ln(1 + x)` in `f32`. The result for -0 is +0.
fn narrow_log1p<'e>(x: Expr<'e>) -> Expr<'e> {
    // With `1 + f` between 3/4 and 3/2, the sum `f = x / 2^k + (1 / 2^k - 1)` is exact.
    let shift = consts::SQRT_2 / 1.5;
    let (k, exponent_bits) = nearest_exponent(x.fma(shift, shift));
    let scaled = |value: Expr<'e>| (value.bits() - exponent_bits).bitcast(x.element);
    // The least `1 / 2^k` is subnormal, but four times that is not.
    let f = bounded(scaled(x) + scaled(x.constant(4.0)).fma(0.25, -1.0));
    Reduced { k, f }.narrow_ln(&LOG1P_SERIES)
}

/// The natural logarithm of a positive finite number, to about ten more bits than the type has.
pub fn extended_log(x: Expr<'_>) -> Pair<'_> {
    let reduced = Reduced::new(x);
    let (u, twelfth) = (reduced.u(), TWELFTH.beside(x));
    let square = Pair::product(u.head, u.head);
    let cube = square.times(u.head);
    // The series is `u + u^3 / 12 + ...`. Its first two terms need more than one float.
    let head = cube.head.fma(twelfth.head, u.head);
    let lost = cube.head.fma(twelfth.head, u.head - head);
    let slope = square.head.fma(0.25, 1.0);
    let tail = u.tail.fma(slope, cube.tail.fma(twelfth.head, lost));
    let tail = cube.head.fma(square.head.fma(LOG_EXTENDED.at(square.head), twelfth.tail), tail);
    Pair::sum(head, tail).plus_multiple(reduced.k, LN_2.beside(x))
}

/// `log1p(argument)`, or ln(2 `size`) where `size` is so large that this is the same and its square might overflow.
fn log1p_or_log_of_twice<'e>(argument: Expr<'e>, size: Expr<'e>) -> Expr<'e> {
    let is_large = size.gt(2.0 * size.integer_threshold());
    let argument = argument.unless(is_large, size);
    if size.width() == 64 {
        return wide_log1p(argument, Some(is_large)).unless(size.eq(f64::INFINITY), f64::INFINITY);
    }
    let log = narrow_log1p(argument);
    log.unless(is_large, log + consts::LN_2)
}

pub fn asinh(x: Expr<'_>) -> Expr<'_> {
    let size = x.abs();
    let fraction = size.quotient(size.fma(size, 1.0).root() + 1.0);
    log1p_or_log_of_twice(size.fma(fraction, size), size).signed_like(x)
}

pub fn acosh(x: Expr<'_>) -> Expr<'_> {
    let t = x.unfused_sum(-1.0);
    let square = t.fma(t, t + t);
    let root = if x.width() == 32 { square.unary(Opcode::Sqrt) } else { square.root() };
    log1p_or_log_of_twice(root + t, x).unless(x.lt(1.0), f64::NAN)
}

pub fn atanh(x: Expr<'_>) -> Expr<'_> {
    let size = x.abs();
    let ratio = (size + size).quotient(1.0 - size);
    let inside = if x.width() == 32 { narrow_log1p(ratio) } else { wide_log1p(ratio, None) } * 0.5;
    inside.unless(size.ge(1.0), f64::INFINITY).unless(size.gt(1.0), f64::NAN).signed_like(x)
}
