//! What the formulas for `f32` and `f64` are made of: polynomials, numbers of twice the precision, and powers of two.

use warploom_dialect::Opcode;

use super::expr::{Expr, Operand};

/// Coefficients for each width, from the constant term up.
pub struct Polynomial {
    pub f32: &'static [f64],
    pub f64: &'static [f64],
}

impl Polynomial {
    pub fn at<'e>(&self, x: Expr<'e>) -> Expr<'e> {
        horner(x.pick(self.f32, self.f64), x)
    }

    /// Takes the last step in pairs. The constant term must outweigh the others together.
    pub fn at_pair<'e>(&self, x: Pair<'e>) -> Pair<'e> {
        let coefficients = x.head.pick(self.f32, self.f64);
        let constant_term = Constant(coefficients[0], 0.0).beside(x.head);
        constant_term.plus(x.times(horner(&coefficients[1..], x.rounded())))
    }
}

fn horner<'e>(coefficients: &[f64], x: Expr<'e>) -> Expr<'e> {
    let (&highest, rest) = coefficients.split_last().expect("a polynomial has a term");
    rest.iter().rfold(x.constant(highest), |sum, &coefficient| sum.fma(x, coefficient))
}

/// The `f64` nearest to a real number, and the rest.
#[derive(Clone, Copy)]
pub struct Constant(pub f64, pub f64);

impl Constant {
    pub fn times_power_of_two(self, exponent: i32) -> Self {
        Self(self.0 * 2f64.powi(exponent), self.1 * 2f64.powi(exponent))
    }

    pub fn beside(self, x: Expr<'_>) -> Pair<'_> {
        let head = x.pick((self.0 as f32).into(), self.0);
        Pair { head: x.constant(head), tail: x.constant(self.0 - head + self.1) }
    }
}

/// The unrounded sum of two floats, the tail far smaller than the head.
#[derive(Clone, Copy)]
pub struct Pair<'e> {
    pub head: Expr<'e>,
    pub tail: Expr<'e>,
}

impl<'e> Pair<'e> {
    /// Exact when `large` is zero or its exponent is no lower than that of `small`.
    pub fn sum(large: Expr<'e>, small: Expr<'e>) -> Self {
        let head = large + small;
        Self { head, tail: small - (head - large) }
    }

    /// Like [`Pair::sum`], whichever is the larger.
    pub fn sum_of_any(a: Expr<'e>, b: Expr<'e>) -> Self {
        let head = a + b;
        let b_share = head - a;
        Self { head, tail: (a - (head - b_share)) + (b - b_share) }
    }

    pub fn product(a: Expr<'e>, b: Expr<'e>) -> Self {
        let head = a.unfused_product(b);
        Self { head, tail: a.fma(b, -head) }
    }

    pub fn times(self, factor: Expr<'e>) -> Self {
        let Self { head, tail } = Self::product(self.head, factor);
        Self { head, tail: self.tail.fma(factor, tail) }
    }

    pub fn times_pair(self, factor: Self) -> Self {
        let Self { head, tail } = self.times(factor.head);
        Self { head, tail: self.head.fma(factor.tail, tail) }
    }

    /// Like [`Pair::sum`], for pairs.
    pub fn plus(self, small: Self) -> Self {
        let Self { head, tail } = Self::sum(self.head, small.head);
        Self::sum(head, tail + (self.tail + small.tail))
    }

    /// The tail is what the head leaves of the dividend, so the division that starts it may be approximate.
    pub fn over(self, divisor: Self) -> Self {
        let reciprocal = 1.0 / divisor.head;
        let head = self.head.unfused_product(reciprocal);
        let remainder = (-head).fma(divisor.head, self.head) + (-head).fma(divisor.tail, self.tail);
        Self { head, tail: remainder * reciprocal }
    }

    /// This pair, but `other` where `condition` holds.
    pub fn unless(self, condition: Expr<'e>, other: Self) -> Self {
        Self { head: self.head.unless(condition, other.head), tail: self.tail.unless(condition, other.tail) }
    }

    pub fn rounded(self) -> Expr<'e> {
        self.head + self.tail
    }

    /// The product with `factor`, rounded once.
    pub fn rounded_product(self, factor: Self) -> Expr<'e> {
        self.head.fma(factor.head, self.head.fma(factor.tail, self.tail * factor.head))
    }
}

impl std::ops::Neg for Pair<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        Self { head: -self.head, tail: -self.tail }
    }
}

impl<'e> Expr<'e> {
    pub fn as_pair(self) -> Pair<'e> {
        Pair { head: self, tail: self.constant(0.0) }
    }

    /// A product that is rounded even if the assembler fuses multiplications with additions.
    pub fn unfused_product(self, factor: Self) -> Self {
        self.fma(factor, -0.0)
    }

    /// Correctly rounded. In `f32`, `/` may be the hardware's approximation.
    pub fn precise_div(self, divisor: impl Operand<'e>) -> Self {
        self.binary(self.pick(Opcode::PreciseDivF, Opcode::DivF), divisor)
    }

    pub fn precise_sqrt(self) -> Self {
        self.unary(self.pick(Opcode::PreciseSqrt, Opcode::Sqrt))
    }

    pub fn floor(self) -> Self {
        self.unary(Opcode::Floor)
    }

    pub fn has_sign_bit(self) -> Self {
        self.bits().lt(0)
    }

    /// This value, which has no sign, with that of `other`.
    pub fn signed_like(self, other: Self) -> Self {
        (self.bits() | (other.bits() & self.format().sign_bit())).bitcast(self.element)
    }

    /// The least magnitude from which every float is an integer.
    pub fn integer_threshold(self) -> f64 {
        2f64.powi(self.format().fraction_bits as i32)
    }

    /// 2^`exponent` in this value's type. It must be a normal number.
    pub fn power_of_two(self, exponent: Self) -> Self {
        let format = self.format();
        ((exponent + format.bias) << format.fraction_bits).bitcast(self.element)
    }

    /// Multiplies by 2^`exponent` in two halves, so that it may be twice what is normal.
    pub fn scale(self, exponent: Self) -> Self {
        let half = exponent.shift_signed(1);
        self * self.power_of_two(half) * self.power_of_two(exponent - half)
    }

    /// This magnitude as an integer times 2^(exponent field - bias - fraction bits), and that field, which is 1 for
    /// subnormals.
    pub fn significand_and_exponent(self) -> (Self, Self) {
        let (bits, shift) = (self.bits(), self.format().fraction_bits);
        let exponent = (bits >> shift).max(1);
        (bits - ((exponent - 1) << shift), exponent)
    }
}
