//! Bessel functions of the first and the second kind, and the modified ones of the first kind.
//!
//! Up to 8, the zeros are factors of the formulas, so that the error is relative near them too.

use std::f64::consts;

use warploom_dialect::{Opcode, Type};

use super::NEAREST;
use super::exponential::Power;
use super::expr::Expr;
use super::logarithm::log;
use super::precise::{Constant, Polynomial};
use super::tables::*;
use super::trigonometry::Angle;

/// The tables of order 0 or 1. `tables.py` says what each is.
pub struct Order {
    is_one: bool,
    i_near: Polynomial,
    i_far: Polynomial,
    j_squared_zeros: &'static [Constant],
    j_near: Polynomial,
    y_zeros: [Constant; 3],
    y_near: Polynomial,
    y_low: Polynomial,
    y_high: Polynomial,
    hankel: [Polynomial; 2],
}

pub const ORDER_0: Order = Order {
    is_one: false,
    i_near: I0_NEAR,
    i_far: I0_FAR,
    j_squared_zeros: &J0_SQUARED_ZEROS,
    j_near: J0_NEAR,
    y_zeros: Y0_ZEROS,
    y_near: Y0_NEAR,
    y_low: Y0_LOW,
    y_high: Y0_HIGH,
    hankel: [HANKEL_P0, HANKEL_Q0],
};

pub const ORDER_1: Order = Order {
    is_one: true,
    i_near: I1_NEAR,
    i_far: I1_FAR,
    j_squared_zeros: &J1_SQUARED_ZEROS,
    j_near: J1_NEAR,
    y_zeros: Y1_ZEROS,
    y_near: Y1_NEAR,
    y_low: Y1_LOW,
    y_high: Y1_HIGH,
    hankel: [HANKEL_P1, HANKEL_Q1],
};

/// From here on, J and Y are waves whose amplitude and phase change slowly.
const FAR: f64 = 8.0;
/// `e^x` is less than 2 to this power times the greatest float, wherever I is computed.
const HEADROOM: i32 = 16;

impl Order {
    /// The value of `I(x) / x^order` and of `J(x) / x^order` at 0.
    fn leading_term(&self) -> f64 {
        if self.is_one { 0.5 } else { 1.0 }
    }

    /// The value at `x`, given that at `|x|`.
    fn with_parity<'e>(&self, value: Expr<'e>, x: Expr<'e>) -> Expr<'e> {
        if self.is_one { value.negated_like(x) } else { value }
    }

    fn times_power<'e>(&self, value: Expr<'e>, size: Expr<'e>) -> Expr<'e> {
        if self.is_one { value * size } else { value }
    }

    pub fn i<'e>(&self, x: Expr<'e>) -> Expr<'e> {
        // Past this limit it overflows.
        let (size, square) = (x.abs().min(x.pick(93.0, 715.0)), x * x);
        let near = self.times_power(square.fma(self.i_near.at(square), self.leading_term()), size);
        // The power overflows a little sooner than the result, so it is kept smaller until the last product.
        let (power, inverse_root) = (Power::new(size, None, -HEADROOM).normal(), size.inverse_root());
        let factor = self.i_far.at(size.reciprocal().fma(12.0, -1.0));
        let far = factor * inverse_root * power * 2f64.powi(HEADROOM);
        self.with_parity(near.unless(size.gt(6.0), far), x)
    }

    fn j_near<'e>(&self, size: Expr<'e>) -> Expr<'e> {
        let times_zero = |product: Expr<'e>, zero: &Constant| {
            let square = zero.beside(size);
            product * (size.fma(size, -square.head) - square.tail)
        };
        let value = self.j_squared_zeros.iter().fold(self.j_near.at((-size).fma(size, FAR * FAR)), times_zero);
        let is_tiny = size.lt(size.integer_threshold().sqrt().recip() / 4.0);
        self.times_power(value.unless(is_tiny, self.leading_term()), size)
    }

    /// J and Y by Hankel's expansion, with the phase `size - order * pi / 2 - pi / 4`.
    fn far<'e>(&self, size: Expr<'e>) -> [Expr<'e>; 2] {
        let (angle, lag) = (Angle::of_radians(size), i32::from(self.is_one));
        let (sin, cos) = (angle.sin_after(-lag), angle.sin_after(1 - lag));
        // These are √2 times the sine and the cosine of the phase.
        let (sin, cos) = (sin - cos, sin + cos);
        let inverse = size.reciprocal_of_large();
        let [p, q] = [0, 1].map(|index| self.hankel[index].at(inverse * inverse));
        let (q, amplitude) = (q * inverse, size.inverse_root() * (consts::FRAC_2_SQRT_PI / 2.0));
        [p.fma(cos, -q * sin), p.fma(sin, q * cos)].map(|wave| (wave * amplitude).unless(size.eq(f64::INFINITY), 0.0))
    }

    pub fn j<'e>(&self, x: Expr<'e>) -> Expr<'e> {
        let size = x.abs();
        let [far, _] = self.far(size);
        self.with_parity(self.j_near(size).unless_rare(size.gt(FAR), far), x)
    }

    pub fn y<'e>(&self, x: Expr<'e>) -> Expr<'e> {
        let [first, second, third] = self.y_zeros.map(|zero| x - zero.beside(x).head - zero.beside(x).tail);
        let low = first * self.y_low.at(x.folded(1.25));
        let low = if self.is_one { low * x.reciprocal() } else { low };
        let middle = low.unless(x.gt(3.0), second * third * self.y_high.at(x - 5.5));

        let regular = self.y_near.at(x * x);
        let regular = if self.is_one { regular.precise_div(x) } else { regular };
        let near = (log(x) * consts::FRAC_2_PI).fma(self.j_near(x), regular).unless(x.eq(0.0), f64::NEG_INFINITY);
        let [_, far] = self.far(x);
        middle.unless_rare(x.lt(0.5), near).unless_rare(x.gt(FAR), far)
    }
}

/// Whether J is 0 and Y is infinite, so that no loop need run. J is under `(e x / 2 n)^n`, which here is under 2^-1100.
fn is_out_of_range<'e>(n: Expr<'e>, size: Expr<'e>) -> Expr<'e> {
    n.gt(1100) & n.cast(Opcode::SIToFP, Type::F64).gt(size * 3.0)
}

/// J or Y of order `n`, from those of the orders 0 and 1. A value that has overflowed stays.
fn upward<'e>(n: Expr<'e>, x: Expr<'e>, first: [Expr<'e>; 2]) -> Expr<'e> {
    let [value, _] = n.iterate(first, |count, [current, next]| {
        let twice_order = count.cast(Opcode::SIToFP, Type::F64).fma(2.0, 2.0);
        let after = (twice_order / x).fma(next, -current).unless(next.abs().eq(f64::INFINITY), next);
        [current.unless(count.lt(n), next), after]
    });
    value
}

/// Upward, J is only stable while the order is under `x`. Past that, the ratios `J(k) / J(k - 1)` are found downward,
/// from an order so high that the error of starting with 0 dies out. Both widths use `f64`.
pub fn jn<'e>(n: Expr<'e>, x: Expr<'e>) -> Expr<'e> {
    let (size, order) = (x.abs().convert(Type::F64, NEAREST), n.cast(Opcode::SIToFP, Type::F64));
    let [j0, j1] = [ORDER_0, ORDER_1].map(|order| order.j(size));
    let is_zero = is_out_of_range(n, size) | size.eq(f64::INFINITY);
    let goes_down = size.lt(order) & n.gt(1);
    let rising = upward(n.unless(goes_down | !size.lt(f64::INFINITY), 0), size, [j0, j1]);

    let start = order.precise_sqrt().fma(4.0, order + 16.0).cast(Opcode::FPToSI, Type::I32);
    let steps = n.constant(0).unless(goes_down & !is_zero, start - 1);
    let [second_ratio, product] = steps.iterate([size.constant(0.0), size.constant(1.0)], |count, [ratio, product]| {
        let k = start - count;
        let divisor = (-size).fma(ratio, k.cast(Opcode::SIToFP, Type::F64) * 2.0);
        // At a zero of `J(k - 1)`, one ratio is huge and the next is tiny, and only their product counts.
        let lower = size / divisor.unless(divisor.eq(0.0), 1e-30);
        let is_running = k.gt(1);
        [ratio.unless(is_running, lower), product.unless(is_running & k.le(n), product * lower)]
    });
    // The larger of J0 and J1 is the one that is not near a zero.
    let first = j1.unless(j0.abs().gt(j1.abs()), j0 * (size / (-size).fma(second_ratio, 2.0)));
    let value = rising.unless(goes_down, first * product).unless(is_zero, 0.0);
    let value = value.unless(n.lt(0), f64::NAN).convert(x.element, NEAREST);
    value.unless((n & 1).ne(0), value.negated_like(x))
}

pub fn yn<'e>(n: Expr<'e>, x: Expr<'e>) -> Expr<'e> {
    let wide = x.convert(Type::F64, NEAREST);
    let (is_ordinary, is_infinite) = (wide.gt(0.0) & wide.lt(f64::INFINITY), is_out_of_range(n, wide) & wide.gt(0.0));
    // At any other `x`, all orders have the same value.
    let steps = n.unless(!is_ordinary | is_infinite, 0);
    let value =
        upward(steps, wide, [ORDER_0, ORDER_1].map(|order| order.y(wide))).unless(is_infinite, f64::NEG_INFINITY);
    value.unless(n.lt(0), f64::NAN).convert(x.element, NEAREST)
}
