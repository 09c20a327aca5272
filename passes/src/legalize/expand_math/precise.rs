//! What the formulas for `f32` and `f64` are made of: polynomials, numbers of twice the precision, and powers of two.

use warploom_dialect::{Opcode, Type};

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

    /// `x + x^3 p(x^2)`.
    pub fn odd_series<'e>(&self, x: Expr<'e>) -> Expr<'e> {
        x.fma(self.odd_excess(x * x), x)
    }

    /// `square * p(square)`. Adding zero costs nothing, and lets the series keep the sign of a zero.
    pub fn odd_excess<'e>(&self, square: Expr<'e>) -> Expr<'e> {
        square.fma(self.at(square), 0.0)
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
        self.with_head(x, x.pick((self.0 as f32).into(), self.0))
    }

    /// In `f32`, with a positive tail. An infinite multiple of the head then never cancels with that of the tail.
    pub fn rounded_down_beside(self, x: Expr<'_>) -> Pair<'_> {
        let nearest = self.0 as f32;
        self.with_head(x, if f64::from(nearest) > self.0 { nearest.next_down() } else { nearest }.into())
    }

    fn with_head(self, x: Expr<'_>, head: f64) -> Pair<'_> {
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

    /// Adds `factor` times `constant`. The factor must be whole, and the constant over 1/2 and this pair under it.
    pub fn plus_multiple(self, factor: Expr<'e>, constant: Self) -> Self {
        let head = factor.fma(constant.head, self.head);
        let lost = factor.fma(constant.head, -head) + self.head;
        Self { head, tail: lost + factor.fma(constant.tail, self.tail) }
    }

    /// The tail is what the head leaves of the dividend, so the division that starts it may be approximate.
    pub fn over(self, divisor: Self) -> Self {
        let reciprocal = divisor.head.reciprocal();
        let head = self.head.unfused_product(reciprocal);
        let remainder = (-head).fma(divisor.head, self.head) + (-head).fma(divisor.tail, self.tail);
        Self { head, tail: remainder * reciprocal }
    }

    pub fn rounded(self) -> Expr<'e> {
        self.head + self.tail
    }

    /// The product with `factor`, rounded once.
    pub fn rounded_product(self, factor: Self) -> Expr<'e> {
        self.head.fma(factor.head, self.head.fma(factor.tail, self.tail * factor.head))
    }
}

/// A whole number as a float, and as an integer of the same width.
#[derive(Clone, Copy)]
pub struct Integer<'e> {
    pub float: Expr<'e>,
    pub bits: Expr<'e>,
    /// An `i32` that has the same 22 lowest bits, and takes no instruction.
    pub low_bits: Expr<'e>,
}

impl<'e> Expr<'e> {
    /// A product that is rounded even if the assembler fuses multiplications with additions.
    pub fn unfused_product(self, factor: Self) -> Self {
        self.fma(factor, -0.0)
    }

    /// A sum with which the assembler does not fuse a product that made this value. A formula needs that for its operand
    /// wherever less than a last place decides on a tie, or on the edge of the domain.
    pub fn unfused_sum(self, addend: impl Operand<'e>) -> Self {
        self.fma(1.0, addend)
    }

    /// Correctly rounded. In `f32`, `/` may be the hardware's approximation.
    pub fn precise_div(self, divisor: impl Operand<'e>) -> Self {
        self.binary(self.pick(Opcode::PreciseDivF, Opcode::DivF), divisor)
    }

    pub fn precise_sqrt(self) -> Self {
        self.unary(self.pick(Opcode::PreciseSqrt, Opcode::Sqrt))
    }

    /// Within one last place, if it and this value are normal. In `f32`, zero and infinity give each other.
    pub fn reciprocal(self) -> Self {
        let guess = self.unary(Opcode::ApproxReciprocal);
        if self.width() == 32 {
            return guess;
        }
        // The guess has 20 bits, and this step triples them.
        let error = (-self).fma(guess, 1.0);
        guess.fma(error.fma(error, error), guess)
    }

    /// The same for a positive value that may be infinite, where a reciprocal under 2^-1000 is as good as zero.
    pub fn reciprocal_of_large(self) -> Self {
        if self.width() == 32 { self.reciprocal() } else { self.min(2f64.powi(1000)).reciprocal() }
    }

    /// All but correctly rounded, if `divisor` and its reciprocal are normal and the quotient is finite.
    pub fn quotient(self, divisor: Self) -> Self {
        let reciprocal = divisor.reciprocal();
        let guess = self.unfused_product(reciprocal);
        (-guess).fma(divisor, self).fma(reciprocal, guess)
    }

    /// `(x - centre) / (x + centre)`, which takes the positive numbers to the range from -1 to 1.
    pub fn folded(self, centre: f64) -> Self {
        let reciprocal = (self + centre).reciprocal();
        let guess = (self - centre).unfused_product(reciprocal);
        // This is what the guess leaves of the dividend, without the rounding of either sum.
        let remainder = (-guess).fma(self, (guess + 1.0).fma(-centre, self));
        remainder.fma(reciprocal, guess)
    }

    /// Within one last place in `f64` and two in `f32`, for a positive normal value.
    pub fn inverse_root(self) -> Self {
        let guess = self.unary(Opcode::ApproxRsqrt);
        if self.width() == 32 {
            return guess;
        }
        // As for the reciprocal, one step triples the bits. The guess is so short that its square is exact.
        let error = (-(guess * guess)).fma(self, 1.0);
        (guess * error).fma(error.fma(0.375, 0.5), guess)
    }

    /// The square root of zero, or of a finite value from 2^-60 up. It is all but correctly rounded.
    pub fn root(self) -> Self {
        // The addend only changes a zero, whose inverse root would be infinite.
        let inverse = (self + 2f64.powi(-120)).inverse_root();
        let guess = self.unfused_product(inverse);
        (-guess).fma(guess, self).fma(inverse * 0.5, guess)
    }

    pub fn floor(self) -> Self {
        self.unary(Opcode::Floor)
    }

    /// Ties go to even.
    pub fn rint(self) -> Self {
        self.unary(Opcode::RoundEven)
    }

    /// The integer nearest to this value times `factor`, for a product under a third of [`Expr::anchor`].
    pub fn nearest_multiple(self, factor: impl Operand<'e>) -> Integer<'e> {
        self.nearest_multiple_plus(factor, 0)
    }

    /// The same, with `offset` added to both integers, but not to the float. That takes no further instruction.
    pub fn nearest_multiple_plus(self, factor: impl Operand<'e>, offset: i32) -> Integer<'e> {
        let moved_anchor = self.anchor() + f64::from(offset);
        let anchored = self.fma(factor, moved_anchor);
        Integer {
            float: anchored - moved_anchor,
            bits: anchored.bits() - self.constant(self.anchor()).bits(),
            low_bits: anchored.bits().resize(32, Opcode::ExtUI),
        }
    }

    /// Adding this number rounds to an integer, and leaves that integer in the low bits.
    pub fn anchor(self) -> f64 {
        1.5 * self.integer_threshold()
    }

    pub fn least_normal(self) -> f64 {
        2f64.powi(1 - self.format().bias)
    }

    /// This value, negated if `other` has a sign.
    pub fn negated_like(self, other: Self) -> Self {
        (self.bits() ^ (other.bits() & self.format().sign_bit())).bitcast(self.element)
    }

    pub fn has_sign_bit(self) -> Self {
        self.bits().lt(0)
    }

    /// This value with the sign of `other`. It may have a sign only if `other` has.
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

    /// The `i32` that has this float's sign, its exponent field and the start of its fraction.
    pub fn upper_word(self) -> Self {
        if self.width() == 32 { self.bits() } else { (self.bits() >> 32).resize(32, Opcode::ExtUI) }
    }

    /// Where the exponent field starts in [`Expr::upper_word`].
    pub fn field_position(self) -> u32 {
        self.format().fraction_bits + 32 - self.width()
    }

    /// This float with another [`Expr::upper_word`].
    pub fn with_upper_word(self, word: Self) -> Self {
        if self.width() == 32 {
            return word.bitcast(Type::F32);
        }
        ((word.resize(64, Opcode::ExtUI) << 32) | (self.bits() & u32::MAX)).bitcast(Type::F64)
    }

    /// Multiplies by 2^`exponent`, an `i32`, by adding to the exponent field. This value and the result must be normal.
    pub fn scale_normal(self, exponent: Self) -> Self {
        self.with_upper_word(self.upper_word() + (exponent << self.field_position()))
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
