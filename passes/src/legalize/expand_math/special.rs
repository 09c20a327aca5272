//! The relatives of `erf`, the logarithm of the gamma function, and the cube root.

use super::exact::rint;
use super::exponential::{exp, exp_of_pair};
use super::expr::Expr;
use super::logarithm::log;
use super::precise::Pair;
use super::tables::{ERFCX, ERFINV, ERFINV_TAIL, LGAMMA, SINC, STIRLING};

/// `(x - centre) / (x + centre)`, which takes the positive numbers to the range from -1 to 1.
fn folded(x: Expr<'_>, centre: f64) -> Pair<'_> {
    let [below, above] = [-centre, centre].map(|addend| Pair::sum_of_any(x, x.constant(addend)));
    below.over(above)
}

fn erfcx_of_size(size: Expr<'_>) -> Pair<'_> {
    let half_polynomial = ERFCX.at_pair(folded(size.min(1e30), 4.0)).times(size.constant(0.5));
    let quotient = half_polynomial.over(Pair::sum_of_any(size, size.constant(0.5)));
    quotient.unless(size.eq(f64::INFINITY), size.constant(0.0).as_pair())
}

pub fn erfc(x: Expr<'_>) -> Expr<'_> {
    let size = x.abs();
    let tail = erfcx_of_size(size).times(exp_of_pair(Pair::product(-size, size))).rounded();
    tail.unless(x.lt(0.0), 2.0 - tail)
}

/// `e^(x^2) erfc(x)`.
pub fn erfcx(x: Expr<'_>) -> Expr<'_> {
    let positive = erfcx_of_size(x.abs()).rounded();
    positive.unless(x.lt(0.0), exp_of_pair(Pair::product(x, x)).fma(2.0, -positive))
}

pub fn erfinv(x: Expr<'_>) -> Expr<'_> {
    let depth = -log(x.fma(-x, 1.0));
    let ratio = ERFINV_TAIL.at(depth.precise_sqrt() - 4.0).unless(depth.lt(6.25), ERFINV.at(depth - 3.125));
    x * ratio.unless(x.abs().eq(1.0), f64::INFINITY)
}

/// Below 1, `gamma(x)` is `gamma(x + 1) / x`. Below 0, it is `pi / (sin(pi x) gamma(-x) (-x))`.
pub fn lgamma(x: Expr<'_>) -> Expr<'_> {
    let size = x.abs();
    let (is_small, log_size, inverse) = (size.lt(1.0), log(size), size.constant(1.0).precise_div(size));
    // The zeros at 1 and 2 are factors, so that the error is relative there too.
    let zeros = (size - 1.0) * (size - 2.0).unless(is_small, size);
    let near = zeros.fma(LGAMMA.at(folded(size.unless(is_small, size + 1.0), 3.0).rounded()), 0.0);
    let constant = 0.5 * std::f64::consts::TAU.ln() - 0.5;
    let far = (size - 0.5).fma(log_size - 1.0, STIRLING.at(inverse * inverse).fma(inverse, constant));
    let positive = far.unless(size.lt(8.0), near).unless(is_small, near - log_size);

    let distance = (size - rint(size)).abs();
    let sine = distance * SINC.at(distance * distance);
    let reflected = -(log(sine) + (positive + log_size));
    let is_infinite = size.eq(f64::INFINITY) | (x.lt(0.0) & distance.eq(0.0));
    positive.unless(x.lt(0.0), reflected).unless(is_infinite, f64::INFINITY)
}

/// A first guess through the logarithm, and one step of Newton's method.
pub fn cbrt(x: Expr<'_>) -> Expr<'_> {
    let size = x.abs();
    // Scaled towards 1 by a cube, so that the guess's cube neither overflows nor loses its tail.
    let (is_small, step) = (size.lt(1.0), 2f64.powi(20));
    let scaled = size * size.constant(step.powi(-3)).unless(is_small, step.powi(3));
    let guess = exp(log(scaled) * (1.0 / 3.0));
    let square = Pair::product(guess, guess);
    let cube = square.times(guess);
    let shortfall = (scaled - cube.head) - cube.tail;
    let root = (shortfall / square.head).fma(1.0 / 3.0, guess) * size.constant(step).unless(is_small, step.recip());
    x.unless(size.gt(0.0) & size.lt(f64::INFINITY), root.signed_like(x))
}
