//! The error function, the normal distribution, and their inverses.

use std::f64::consts;

use warploom_dialect::Opcode;

use super::exponential::{Power, exp2};
use super::expr::Expr;
use super::logarithm::log;
use super::precise::Pair;
use super::tables::{ERF, ERFCINV_TAIL, ERFCX, ERFINV, LOG2_ERFC};

pub fn erf(x: Expr<'_>) -> Expr<'_> {
    let size = x.abs();
    let log2_erfc = LOG2_ERFC.at((size - 1.0).min(x.pick(3.0, 5.0)));
    let erfc = if x.width() == 32 { exp2(log2_erfc) } else { Power::of(log2_erfc * consts::LN_2).normal() };
    x.fma(ERF.at(x * x), x).unless(size.ge(1.0), (1.0 - erfc).signed_like(x))
}

/// `2 e^(size^2) erfc(size)`, for a size under 2^100.
fn twice_erfcx(size: Expr<'_>) -> Expr<'_> {
    let excess = ERFCX.at(size.folded(4.0));
    // This is `(1 + excess) / (1 / 2 + size)`, without rounding either sum.
    let reciprocal = size.unfused_sum(0.5).reciprocal();
    let guess = excess.fma(reciprocal, reciprocal);
    let remainder = (-guess).fma(size, 1.0) + guess.fma(-0.5, excess);
    remainder.fma(reciprocal, guess)
}

/// `factor * erfc(size)`, given `-size^2` to more bits.
fn upper_tail<'e>(size: Expr<'e>, minus_square: Pair<'e>, factor: f64) -> Expr<'e> {
    // The power is kept normal until the last product, so that a subnormal result is rounded once.
    let headroom = size.pick(64, 128);
    let power = Power::new(minus_square.head, Some(minus_square.tail), headroom).normal();
    twice_erfcx(size) * power * (factor * 2f64.powi(-headroom - 1))
}

/// From here on, `erfc` is 0 and `e^(x^2)` is infinite.
fn saturation(x: Expr<'_>) -> f64 {
    x.pick(10.5, 27.5)
}

pub fn erfc(x: Expr<'_>) -> Expr<'_> {
    let size = x.abs().min(saturation(x));
    let tail = upper_tail(size, Pair::product(-size, size), 1.0);
    tail.unless(x.lt(0.0), 2.0 - tail)
}

pub fn normcdf(x: Expr<'_>) -> Expr<'_> {
    let size = x.abs().min(saturation(x) * consts::SQRT_2);
    let tail = upper_tail(size * consts::FRAC_1_SQRT_2, Pair::product(size * -0.5, size), 0.5);
    tail.unless(x.gt(0.0), 1.0 - tail)
}

/// `e^(x^2) erfc(x)`.
pub fn erfcx(x: Expr<'_>) -> Expr<'_> {
    let bounded = x.max(-saturation(x));
    let positive = twice_erfcx(bounded.abs()) * 0.5;
    let twice_power = Power::of_pair(Pair::product(bounded, bounded)).scaled() * 2.0;
    let asymptote = x.constant(consts::FRAC_2_SQRT_PI / 2.0).precise_div(x);
    positive.unless(x.lt(0.0), twice_power - positive).unless_rare(x.gt(2f64.powi(100)), asymptote)
}

/// The inverse of `erf` at `x`, given `1 - x^2` and `1 - |x|`, which may have more bits than `x` tells.
fn inverse<'e>(x: Expr<'e>, complement_of_square: Expr<'e>, complement: Expr<'e>) -> Expr<'e> {
    // The result changes so slowly with this logarithm that the hardware's is enough.
    let centred_depth = match x.width() {
        32 => complement_of_square.unary(Opcode::ApproxLog2).fma(-consts::LN_2, -3.125),
        _ => -3.125 - log(complement_of_square),
    };
    let s = (-log(complement)).precise_sqrt();
    let tail = (s * ERFCINV_TAIL.at(s.folded(7.0))).unless(complement.eq(0.0), f64::INFINITY);
    (x * ERFINV.at(centred_depth)).unless_rare(centred_depth.gt(3.125), tail.signed_like(x))
}

pub fn erfinv(x: Expr<'_>) -> Expr<'_> {
    inverse(x, x.fma(-x, 1.0), 1.0 - x.abs())
}

pub fn erfcinv(y: Expr<'_>) -> Expr<'_> {
    let mirrored = (-y).unfused_sum(2.0);
    inverse(1.0 - y, y * mirrored, y.min(mirrored))
}

pub fn normcdfinv(p: Expr<'_>) -> Expr<'_> {
    // Adding zero makes the median +0.
    erfcinv(p + p).fma(-consts::SQRT_2, 0.0)
}
