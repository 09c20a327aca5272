//! `pow`, with the special cases of C.

use warploom_dialect::{Opcode, Type};

use super::NEAREST;
use super::exponential::{Power, normal_limit, saturation, zero_or_infinity};
use super::expr::Expr;
use super::logarithm::extended_log;
use super::precise::Pair;

pub fn pow<'e>(x: Expr<'e>, y: Expr<'e>) -> Expr<'e> {
    if y.constant_bits() == y.constant(2.0).constant_bits() {
        return x * x;
    }
    let (is_whole, half) = (y.floor().eq(y), y * 0.5);
    let exponent = Exponent { value: y, is_whole, is_odd: is_whole & half.floor().ne(half) };
    from_logarithm(x, exponent, extended_log(x.abs()).times(y))
}

/// With an `i32` for the exponent.
pub fn powi<'e>(x: Expr<'e>, n: Expr<'e>) -> Expr<'e> {
    match n.constant_bits().map(|bits| bits as i32) {
        Some(n @ 0..=3) => return by_squaring(x, n.unsigned_abs()),
        // The product's error is about `n` last places of `f64`, which `f32` does not see.
        Some(n @ -1024..=1024) if x.width() == 32 => {
            let power = by_squaring(x.convert(Type::F64, NEAREST), n.unsigned_abs());
            return if n < 0 { 1.0 / power } else { power }.convert(Type::F32, NEAREST);
        }
        _ => {}
    }
    // An `f32` holds each of these parts exactly.
    let [high, low] = [n & !0xff, n & 0xff].map(|part| part.cast(Opcode::SIToFP, x.element));
    let (y, log) = (Pair::sum(high, low), extended_log(x.abs()));
    let Pair { head, tail } = log.times(y.head);
    let exponent = Exponent { value: y.head, is_whole: n.eq(n), is_odd: (n & 1).ne(0) };
    from_logarithm(x, exponent, Pair { head, tail: log.head.fma(y.tail, tail) })
}

fn by_squaring(x: Expr<'_>, n: u32) -> Expr<'_> {
    match n {
        0 => x.constant(1.0),
        1 => x,
        _ if n % 2 == 1 => by_squaring(x, n - 1) * x,
        _ => by_squaring(x * x, n / 2),
    }
}

struct Exponent<'e> {
    value: Expr<'e>,
    is_whole: Expr<'e>,
    is_odd: Expr<'e>,
}

/// `x` to the `exponent`, given the `logarithm` of its magnitude. That may be anything where `x` is 0, infinite or NaN.
fn from_logarithm<'e>(x: Expr<'e>, exponent: Exponent<'e>, logarithm: Pair<'e>) -> Expr<'e> {
    let (size, y) = (x.abs(), exponent.value);
    let (power, reach) = (Power::of_pair(logarithm), logarithm.head.abs());
    let is_usual = x.gt(0.0) & x.lt(f64::INFINITY) & reach.lt(normal_limit(x));

    let is_finite = size.gt(0.0) & size.lt(f64::INFINITY) & reach.lt(saturation(x));
    let magnitude = zero_or_infinity(x, size.gt(1.0) ^ y.lt(0.0)).unless(is_finite, power.scaled());
    let signed = magnitude.unless(x.has_sign_bit() & exponent.is_odd, -magnitude);
    let has_no_value = (x.lt(0.0) & size.lt(f64::INFINITY) & !exponent.is_whole) | x.ne(x) | y.ne(y);
    let is_one = y.eq(0.0) | x.eq(1.0) | (size.eq(1.0) & y.abs().eq(f64::INFINITY));
    power.normal().unless_rare(!is_usual, signed.unless(has_no_value, f64::NAN).unless(is_one, 1.0))
}
