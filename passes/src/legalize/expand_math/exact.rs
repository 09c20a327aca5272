//! Functions whose results are exact: rounding to integers, remainders, scaling and counting bits.

use warploom_dialect::Opcode;

use super::expr::Expr;

pub fn trunc(x: Expr<'_>) -> Expr<'_> {
    x.abs().floor().signed_like(x)
}

/// Ties go to even.
pub fn rint(x: Expr<'_>) -> Expr<'_> {
    let (size, threshold) = (x.abs(), x.integer_threshold());
    size.unless(size.lt(threshold), size + threshold - threshold).signed_like(x)
}

/// Ties go away from zero.
pub fn round(x: Expr<'_>) -> Expr<'_> {
    let size = x.abs();
    let below = size.floor();
    below.unless((size - below).ge(0.5), below + 1.0).signed_like(x)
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

/// With `|x| = a * 2^(e + d)` and `|y| = m * 2^e`, the remainder is `(a * 2^d mod m) * 2^e`. The power is taken by
/// squaring, so the number of steps is fixed.
pub fn fmod<'e>(x: Expr<'e>, y: Expr<'e>) -> Expr<'e> {
    let (format, size, divisor) = (x.format(), x.abs(), y.abs());
    let ((a, x_exponent), (m, y_exponent)) = (size.significand_and_exponent(), divisor.significand_and_exponent());
    let (m, distance) = (m.max(1), (x_exponent - y_exponent).max(0));

    let reciprocal = 1.0 / m.to_float();
    let reduce = |value: Expr<'e>| value.binary(Opcode::RemSI, m);
    // The quotient is off by a few units at most, so the true difference is small, and wrapping does not change it.
    let product = |a: Expr<'e>, b: Expr<'e>| a * b - (a.to_float() * b.to_float() * reciprocal).to_integer() * m;

    let squarings = x.pick(4u32, 6);
    let mut power = reduce(m.constant(1) << (distance >> squarings));
    for bit in (0..squarings).rev() {
        power = reduce(product(power, power) << ((distance >> bit) & 1));
    }
    let residue = reduce(product(reduce(a), power));
    let residue = residue.unless(residue.lt(0), residue + m);
    let remainder = residue.to_float().scale(y_exponent - (format.bias + format.fraction_bits as i32));

    let has_value = size.lt(f64::INFINITY) & divisor.gt(0.0);
    x.constant(f64::NAN).unless(has_value, remainder.unless(size.lt(divisor), size).signed_like(x))
}

pub fn next_after<'e>(x: Expr<'e>, toward: Expr<'e>) -> Expr<'e> {
    let grows = x.lt(toward) ^ x.has_sign_bit();
    let stepped = (x.bits() - 1).unless(grows, x.bits() + 1).bitcast(x.element);
    let least = x.bits().constant(1).bitcast(x.element).signed_like(toward);
    stepped.unless(x.eq(0.0), least).unless(x.eq(toward), toward).unless(x.ne(x) | toward.ne(toward), f64::NAN)
}

/// Zero and NaN give the least `i32`, and infinity the greatest.
pub fn ilogb(x: Expr<'_>) -> Expr<'_> {
    let (format, size) = (x.format(), x.abs());
    let (significand, field) = size.significand_and_exponent();
    let highest_bit = significand.to_float().bits() >> format.fraction_bits;
    let exponent = (field + highest_bit - (2 * format.bias + format.fraction_bits as i32)).resize(32, Opcode::ExtSI);
    exponent.constant(i32::MIN).unless(size.gt(0.0), exponent).unless(size.eq(f64::INFINITY), i32::MAX)
}

pub fn count_ones(x: Expr<'_>) -> Expr<'_> {
    let every_byte = |byte: u8| u64::from_le_bytes([byte; 8]);
    let pairs = x - ((x >> 1) & every_byte(0x55));
    let nibbles = (pairs & every_byte(0x33)) + ((pairs >> 2) & every_byte(0x33));
    let bytes = (nibbles + (nibbles >> 4)) & every_byte(0x0f);
    ((bytes * every_byte(1)) >> (x.width() - 8)).resize(32, Opcode::ExtUI)
}

pub fn leading_zeros(x: Expr<'_>) -> Expr<'_> {
    let filled = (0..x.width().ilog2()).fold(x, |x, step| x | (x >> (1 << step)));
    count_ones(filled ^ -1)
}

/// Counts from 1. Zero has none, and gives 0.
pub fn first_set_bit(x: Expr<'_>) -> Expr<'_> {
    count_ones(x ^ (x - 1)).unless(x.eq(0), 0)
}

pub fn signed_high_product<'e>(a: Expr<'e>, b: Expr<'e>) -> Expr<'e> {
    let top = a.width() - 1;
    a.binary(Opcode::MulHiUI, b) - (a.shift_signed(top) & b) - (b.shift_signed(top) & a)
}
