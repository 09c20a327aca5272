//! Logarithms, and the inverse hyperbolic functions.

use std::f64::consts;

use super::expr::Expr;
use super::precise::{Constant, Pair};
use super::tables::{LN_2, LOG, LOG_EXTENDED, TWELFTH};

/// A positive finite number as `2^k * m`, with `m` within a factor of √2 of 1. Then ln(m) is `2 atanh(u / 2)`, for
/// `u = 2 (m - 1) / (m + 1)`.
struct Reduced<'e> {
    k: Expr<'e>,
    u: Pair<'e>,
}

impl<'e> Reduced<'e> {
    fn new(x: Expr<'e>) -> Self {
        let (shift, bias) = (x.format().fraction_bits, x.format().bias);
        let is_subnormal = x.lt(2f64.powi(1 - bias));
        let bits = x.unless(is_subnormal, x * x.integer_threshold()).bits();
        let k = (bits - x.constant(consts::FRAC_1_SQRT_2).bits()).shift_signed(shift);
        let f = (bits - (k << shift)).bitcast(x.element) - 1.0;

        // The tail is what the head leaves of `u (2 + f) = 2 f`, so the division may be approximate.
        let reciprocal = 1.0 / (f + 2.0);
        let head = (f + f).unfused_product(reciprocal);
        let tail = (-head).fma(f, (f - head) * 2.0) * reciprocal;
        Self { k: k.unless(is_subnormal, k - shift).to_float(), u: Pair { head, tail } }
    }

    /// ln(m), with a tail of up to a hundredth of the head.
    fn log_m(&self) -> Pair<'e> {
        let Pair { head, tail } = self.u;
        let square = head * head;
        Pair { head, tail: (square * head).fma(LOG.at(square), tail) }
    }

    /// The natural logarithm, plus a small `correction`.
    fn ln(&self, correction: Option<Expr<'e>>) -> Expr<'e> {
        let (Pair { head, tail }, ln_2) = (self.log_m(), LN_2.beside(self.k));
        let tail = correction.map_or(tail, |correction| tail + correction);
        // In `f32` two roundings are as exact as libdevice is. In `f64` it rounds once.
        if head.width() == 32 {
            return self.k.fma(ln_2.head, head + self.k.fma(ln_2.tail, tail));
        }
        ln_2.times(self.k).plus(Pair { head, tail }).head
    }
}

/// `ordinary` if `x` is positive and finite, and otherwise the logarithm of `x`.
fn with_special_cases<'e>(x: Expr<'e>, ordinary: Expr<'e>) -> Expr<'e> {
    let special = x.unless(x.lt(0.0), f64::NAN).unless(x.eq(0.0), f64::NEG_INFINITY);
    special.unless(x.gt(0.0) & x.lt(f64::INFINITY), ordinary)
}

pub fn log(x: Expr<'_>) -> Expr<'_> {
    with_special_cases(x, Reduced::new(x).ln(None))
}

/// The logarithm to another base, given those of e and of 2.
pub fn log_base(x: Expr<'_>, of_e: Constant, of_2: Constant) -> Expr<'_> {
    let (reduced, of_e, of_2) = (Reduced::new(x), of_e.beside(x), of_2.beside(x));
    let (Pair { head, tail }, k) = (reduced.log_m(), reduced.k);
    let small = k.fma(of_2.tail, head.fma(of_e.tail, tail * of_e.head));
    with_special_cases(x, k.fma(of_2.head, head.fma(of_e.head, small)))
}

pub fn log1p(x: Expr<'_>) -> Expr<'_> {
    log1p_with_tail(x, None)
}

fn log1p_with_tail<'e>(x: Expr<'e>, x_tail: Option<Expr<'e>>) -> Expr<'e> {
    let Pair { head, tail } = Pair::sum(x.max(1.0), x.min(1.0));
    let tail = x_tail.map_or(tail, |x_tail| tail + x_tail);
    with_special_cases(head, Reduced::new(head).ln(Some(tail / head))).unless(head.eq(1.0), x)
}

/// The natural logarithm to about ten more bits than the type has. Where it is not finite, the tail means nothing.
pub fn extended_log(x: Expr<'_>) -> Pair<'_> {
    let Reduced { k, u } = Reduced::new(x);
    let (square, twelfth) = (u.times_pair(u), TWELFTH.beside(x));
    let series = Pair::sum(twelfth.head, square.head.fma(LOG_EXTENDED.at(square.head), twelfth.tail));
    let Pair { head, tail } = LN_2.beside(x).times(k).plus(u.plus(square.times_pair(u).times_pair(series)));
    Pair { head: with_special_cases(x, head), tail }
}

/// `log1p(argument)`, or ln(2 `size`) where `size` is so large that this is the same and its square might overflow.
fn log1p_or_log_of_twice<'e>(argument: Pair<'e>, size: Expr<'e>) -> Expr<'e> {
    let is_large = size.gt(size.integer_threshold());
    let Pair { head, tail } = argument.unless(is_large, size.as_pair());
    let log = log1p_with_tail(head, Some(tail));
    log.unless(is_large, log + consts::LN_2)
}

pub fn asinh(x: Expr<'_>) -> Expr<'_> {
    let size = x.abs();
    let fraction = size.precise_div(size.fma(size, 1.0).precise_sqrt() + 1.0);
    let argument = Pair::sum(size, size.unfused_product(fraction));
    log1p_or_log_of_twice(argument, size).signed_like(x)
}

pub fn acosh(x: Expr<'_>) -> Expr<'_> {
    let t = x - 1.0;
    log1p_or_log_of_twice(Pair::sum(t.fma(t, t + t).precise_sqrt(), t), x).unless(x.lt(1.0), f64::NAN)
}

pub fn atanh(x: Expr<'_>) -> Expr<'_> {
    let size = x.abs();
    (log1p((size + size).precise_div(1.0 - size)) * 0.5).abs().signed_like(x)
}
