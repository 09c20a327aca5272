//! The gamma function and its logarithm.
//!
//! Below 1, `gamma(x)` is `gamma(x + 1) / x`. Below 0, it is `pi / (sin(pi x) gamma(-x) (-x))`.

use super::exponential::Power;
use super::expr::Expr;
use super::logarithm::{extended_log, log};
use super::precise::Pair;
use super::tables::{GAMMA, LGAMMA, SINC, STIRLING};

/// `|sin(pi size)| / pi`.
fn sine_over_pi(size: Expr<'_>) -> Expr<'_> {
    let distance = (size - size.rint()).abs();
    distance * SINC.at(distance * distance)
}

pub fn lgamma(x: Expr<'_>) -> Expr<'_> {
    let size = x.abs();
    let (is_small, log_size, inverse) = (size.lt(1.0), log(size), size.reciprocal_of_large());
    // The zeros at 1 and 2 are factors, so that the error is relative there too.
    let zeros = (size - 1.0) * (size - 2.0).unless(is_small, size);
    let near = zeros.fma(LGAMMA.at(size.unless(is_small, size + 1.0).folded(3.0)), 0.0);
    let constant = 0.5 * std::f64::consts::TAU.ln() - 0.5;
    let far = (size - 0.5).fma(log_size - 1.0, STIRLING.at(inverse * inverse).fma(inverse, constant));
    let positive = far.unless(size.lt(8.0), near).unless(is_small, near - log_size);

    let reflected = -(log(sine_over_pi(size)) + (positive + log_size));
    positive.unless_rare(x.lt(0.0), reflected.unless(size.eq(size.floor()), f64::INFINITY))
}

/// From 1 on, `gamma(z)` is `e^((z - 1/2) ln(z) - z)` times a factor that changes slowly.
pub fn tgamma(x: Expr<'_>) -> Expr<'_> {
    let (size, one) = (x.abs(), x.constant(1.0));
    let is_small = size.lt(1.0);
    // Past this limit, the result is infinite, or zero for a negative `x`.
    let z = size.unless(is_small, size + 1.0).min(x.pick(45.0, 190.0));
    let product = extended_log(z).times(z - 0.5);
    let Pair { head, tail } = Pair::sum_of_any(product.head, -z);
    let Power { significand, exponent } = Power::of_pair(Pair { head, tail: tail + product.tail });
    let significand = significand * GAMMA.at(z.folded(3.0));
    let positive = significand.unless(is_small, significand.quotient(size)).scale(exponent.bits);

    let magnitude = one.quotient(significand * sine_over_pi(size) * z.unless(is_small, 1.0)).scale(-exponent.bits);
    let half = x.floor() * 0.5;
    let negative = magnitude.unless(half.floor().ne(half), -magnitude).unless(x.floor().eq(x), f64::NAN);
    // Beside 0, it is `1 / x`.
    let tiny = 2f64.powi(-60);
    positive.unless_rare(x.lt(tiny), negative.unless(x.gt(-tiny), one.precise_div(x)))
}
