//! Exponentials, and the functions that are made of them.

use std::f64::consts;

use warploom_dialect::Opcode;

use super::expr::Expr;
use super::logarithm::extended_log;
use super::precise::{Constant, Pair};
use super::tables::{ERF, EXPM1, LN_2, LOG2_ERFC, TANH};

/// e^x as `e^r * 2^exponent`, with `e^r` within a factor of √2 of 1.
struct Reduced<'e> {
    r: Pair<'e>,
    /// `(e^r - 1 - r) / r^2`.
    series: Expr<'e>,
    exponent: Expr<'e>,
}

impl<'e> Reduced<'e> {
    fn new(x: Expr<'e>, tail: Option<Expr<'e>>) -> Self {
        // Adding this number rounds to an integer, and leaves that integer in the low bits.
        let anchor = x.constant(1.5 * x.integer_threshold());
        let anchored = x.fma(consts::LOG2_E, anchor);
        let (minus_n, ln_2) = (anchor - anchored, LN_2.beside(x));
        let exact = minus_n.fma(ln_2.head, x);
        let r = match tail {
            None => {
                let head = minus_n.fma(ln_2.tail, exact);
                Pair { head, tail: minus_n.fma(ln_2.tail, exact - head) }
            }
            Some(tail) => Pair::sum(exact, minus_n.fma(ln_2.tail, tail)),
        };
        Self { r, series: EXPM1.at(r.head), exponent: anchored.bits() - anchor.bits() }
    }

    /// `e^r - 1`, with a tail of up to a fifth of the head.
    fn excess(&self) -> Pair<'e> {
        let Pair { head, tail } = self.r;
        Pair { head, tail: (head * head).fma(self.series, tail.fma(head, tail)) }
    }

    /// In `f32` the short form is more exact than libdevice's already. In `f64` that takes the tails.
    fn exp_of_r(&self) -> Expr<'e> {
        let r = self.r.head;
        if r.width() == 32 {
            return (r * r).fma(self.series, r) + 1.0;
        }
        r.constant(1.0).as_pair().plus(self.excess()).head
    }

    fn exp(&self) -> Expr<'e> {
        self.exp_of_r().scale(self.exponent)
    }

    fn half_exp(&self) -> Expr<'e> {
        self.exp_of_r().scale(self.exponent - 1)
    }

    /// Only while 2^exponent is normal.
    fn expm1(&self) -> Pair<'e> {
        let (excess, power) = (self.excess(), self.r.head.power_of_two(self.exponent));
        let scaled_excess = Pair { head: excess.head * power, tail: excess.tail * power };
        Pair::sum_of_any(power, power.constant(-1.0)).plus(scaled_excess)
    }
}

/// Beyond this magnitude e^x is 0 or infinite.
fn limit(x: Expr<'_>) -> f64 {
    x.pick(110.0, 760.0)
}

/// From here on, e^-x is lost beside e^x.
const ONE_SIDED: f64 = 20.0;

fn clamp(x: Expr<'_>) -> Expr<'_> {
    x.min(limit(x)).max(-limit(x))
}

pub fn exp(x: Expr<'_>) -> Expr<'_> {
    Reduced::new(clamp(x), None).exp()
}

pub fn exp_of_pair(Pair { head, tail }: Pair<'_>) -> Expr<'_> {
    let tail = tail.constant(0.0).unless(head.abs().lt(limit(head)), tail);
    Reduced::new(clamp(head), Some(tail)).exp()
}

/// `base^x`, given the base's natural logarithm.
pub fn exp_base(x: Expr<'_>, ln_base: Constant) -> Expr<'_> {
    exp_of_pair(ln_base.beside(x).times(x))
}

/// In `f32`, the hardware's.
pub fn exp2(x: Expr<'_>) -> Expr<'_> {
    if x.width() == 32 { x.unary(Opcode::Exp2) } else { exp_base(x, LN_2) }
}

pub fn expm1(x: Expr<'_>) -> Expr<'_> {
    let reduced = Reduced::new(x.min(limit(x)).max(-2.0 * ONE_SIDED), None);
    reduced.expm1().head.unless(x.gt(2.0 * ONE_SIDED), reduced.exp()).unless(x.eq(0.0), x)
}

pub fn sinh(x: Expr<'_>) -> Expr<'_> {
    let size = x.abs().min(limit(x));
    let reduced = Reduced::new(size, None);
    let e = reduced.expm1();
    // With `e = e^x - 1`, twice the result is `e + e / (e + 1)`, in which nothing cancels.
    let Pair { head, tail } = Pair::sum_of_any(e.head, x.constant(1.0));
    let twice = e.plus(e.over(Pair { head, tail: tail + e.tail })).head;
    (twice * 0.5).unless(size.gt(ONE_SIDED), reduced.half_exp()).signed_like(x)
}

pub fn cosh(x: Expr<'_>) -> Expr<'_> {
    let half = Reduced::new(x.abs().min(limit(x)), None).half_exp();
    half + x.constant(0.25).precise_div(half)
}

pub fn tanh(x: Expr<'_>) -> Expr<'_> {
    let (size, square) = (x.abs(), x * x);
    let near = size.fma(square * TANH.at(square), size);
    // From 1 on, the quotient is under a third of the result, which shrinks the errors of the approximations in it.
    let power = if x.width() == 32 { exp2(size * (2.0 * consts::LOG2_E)) } else { exp(size * 2.0) };
    near.unless(size.ge(1.0), (1.0 / (power + 1.0)).fma(-2.0, 1.0)).signed_like(x)
}

pub fn erf(x: Expr<'_>) -> Expr<'_> {
    let size = x.abs().min(x.pick(4.0, 6.0));
    let near = size.fma(ERF.at(size * size), size);
    near.unless(size.ge(1.0), 1.0 - exp2(LOG2_ERFC.at(size - 1.0))).signed_like(x)
}

/// With the special cases of C's `pow`.
pub fn pow<'e>(x: Expr<'e>, y: Expr<'e>) -> Expr<'e> {
    let (size, half) = (x.abs(), y * 0.5);
    let magnitude = exp_of_pair(extended_log(size).times(y));
    let is_odd = y.floor().eq(y) & half.floor().ne(half);
    let has_no_value = x.lt(0.0) & size.lt(f64::INFINITY) & y.floor().ne(y);
    let is_one = y.eq(0.0) | x.eq(1.0) | (size.eq(1.0) & y.abs().eq(f64::INFINITY));
    magnitude.unless(x.has_sign_bit() & is_odd, -magnitude).unless(has_no_value, f64::NAN).unless(is_one, 1.0)
}
