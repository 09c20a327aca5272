//! Functions whose results are exact: rounding to integers, remainders and scaling.

use warploom_dialect::Opcode;

use super::expr::Expr;

/// Ties go away from zero.
pub fn round(x: Expr<'_>) -> Expr<'_> {
    // With a half itself, the sum for the float just below one half would be rounded up to 1.
    let almost_half = x.constant(x.pick(0.5f32.next_down().into(), 0.5f64.next_down()));
    x.unfused_sum(almost_half.signed_like(x)).unary(Opcode::Trunc)
}

pub fn ldexp<'e>(x: Expr<'e>, exponent: Expr<'e>) -> Expr<'e> {
    let bias = x.format().bias;
    let mut rest = exponent.resize(x.width(), Opcode::ExtSI);
    let steps = [(); 3].map(|()| {
        let step = rest.min(bias).max(1 - bias);
        rest = rest - step;
        step
    });
    // The longest step comes last: a value that an earlier one has rounded then goes on to zero.
    steps.into_iter().rfold(x, |x, step| x * x.power_of_two(step))
}

pub fn fmod<'e>(x: Expr<'e>, y: Expr<'e>) -> Expr<'e> {
    modulo(x.abs(), y.abs()).signed_like(x)
}

/// What is left beside the nearest multiple of `y`, or beside the even one of two.
pub fn remainder<'e>(x: Expr<'e>, y: Expr<'e>) -> Expr<'e> {
    let divisor = y.abs();
    let past_even = modulo(x.abs(), divisor + divisor);
    let is_odd = past_even.ge(divisor);
    let rest = past_even.unless(is_odd, past_even - divisor);
    let rounds_up = (rest + rest).gt(divisor) | (is_odd & (rest + rest).eq(divisor));
    rest.unless(rounds_up, rest - divisor).negated_like(x)
}

fn modulo<'e>(size: Expr<'e>, divisor: Expr<'e>) -> Expr<'e> {
    // The quotient is off by less than 1, so what it leaves is smaller than the divisor, and exact.
    let quotient = size.nearest_multiple(divisor.reciprocal()).float;
    let rest = (-quotient).fma(divisor, size);
    let usual = rest.unless(rest.lt(0.0), rest + divisor).unless(size.lt(divisor), size);
    let is_usual = quotient.abs().lt(size.integer_threshold() / 8.0) & divisor.lt(size.least_normal().recip() / 2.0);
    usual.unless_rare(!is_usual, modulo_of_any(size, divisor))
}

/// With `size = a * 2^(e + d)` and `divisor = m * 2^e`, the result is `(a * 2^d mod m) * 2^e`. The power is taken by
/// squaring, so the number of steps is fixed.
fn modulo_of_any<'e>(size: Expr<'e>, divisor: Expr<'e>) -> Expr<'e> {
    let format = size.format();
    let ((a, x_exponent), (m, y_exponent)) = (size.significand_and_exponent(), divisor.significand_and_exponent());
    let (m, distance) = (m.max(1), (x_exponent - y_exponent).max(0));

    let reciprocal = 1.0 / m.to_float();
    let reduce = |value: Expr<'e>| value.binary(Opcode::RemSI, m);
    // The quotient is off by a few units at most, so the true difference is small, and wrapping does not change it.
    let product = |a: Expr<'e>, b: Expr<'e>| a * b - (a.to_float() * b.to_float() * reciprocal).to_integer() * m;

    let squarings = size.pick(4u32, 6);
    let mut power = reduce(m.constant(1) << (distance >> squarings));
    for bit in (0..squarings).rev() {
        power = reduce(product(power, power) << ((distance >> bit) & 1));
    }
    let residue = reduce(product(reduce(a), power));
    let residue = residue.unless(residue.lt(0), residue + m);
    let remainder = residue.to_float().scale(y_exponent - (format.bias + format.fraction_bits as i32));

    let has_value = size.lt(f64::INFINITY) & divisor.gt(0.0);
    size.constant(f64::NAN).unless(has_value, remainder.unless(size.lt(divisor), size))
}

pub fn next_after<'e>(x: Expr<'e>, toward: Expr<'e>) -> Expr<'e> {
    let grows = x.lt(toward) ^ x.has_sign_bit();
    let stepped = (x.bits() - 1).unless(grows, x.bits() + 1).bitcast(x.element);
    let least = x.bits().constant(1).bitcast(x.element).signed_like(toward);
    stepped.unless(x.eq(0.0), least).unless(x.eq(toward), toward).unless(x.ne(x) | toward.ne(toward), f64::NAN)
}

/// The exponent of `x` as an `i32`, if it is normal, and whether it is.
fn normal_exponent(x: Expr<'_>) -> (Expr<'_>, Expr<'_>) {
    let bias = x.format().bias;
    let field = (x.upper_word() >> x.field_position()) & (2 * bias + 1);
    (field - bias, field.is_within(1, 2 * bias + 1))
}

/// The exponent of `x` as an `i32`, if it is subnormal.
fn subnormal_exponent(x: Expr<'_>) -> Expr<'_> {
    normal_exponent(x * x.integer_threshold()).0 - x.format().fraction_bits
}

/// Zero and NaN give the least `i32`, and infinity the greatest.
pub fn ilogb(x: Expr<'_>) -> Expr<'_> {
    let ((exponent, is_normal), size) = (normal_exponent(x), x.abs());
    let unusual = exponent.constant(i32::MIN).unless(size.gt(0.0), subnormal_exponent(x));
    exponent.unless_rare(!is_normal, unusual.unless(size.eq(f64::INFINITY), i32::MAX))
}

/// Like [`ilogb`], as a float.
pub fn logb(x: Expr<'_>) -> Expr<'_> {
    let ((exponent, is_normal), size) = (normal_exponent(x), x.abs());
    let [usual, subnormal] = [exponent, subnormal_exponent(x)].map(|it| it.cast(Opcode::SIToFP, x.element));
    let unusual = (size + size).unless(size.lt(1.0), subnormal).unless(size.eq(0.0), f64::NEG_INFINITY);
    usual.unless_rare(!is_normal, unusual)
}
