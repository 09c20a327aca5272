//! Circular functions and their inverses.

use std::f64::consts;

use warploom_dialect::{Opcode, Type};

use super::expr::Expr;
use super::precise::Pair;
use super::tables::{
    ASIN, ATAN, COS, COSPI, PI, QUARTER_TURN, QUARTER_TURN_FACTORS, SIN, SINPI, TAN, TURNS_PER_RADIAN,
};

/// An angle of `quadrant * pi / 2 + r`, with `|r|` up to little more than `pi / 4`.
struct Reduced<'e> {
    /// An `i32`, of which only the two lowest bits count.
    quadrant: Expr<'e>,
    r: Expr<'e>,
}

impl<'e> Reduced<'e> {
    /// Cody and Waite's method, while three floats hold enough of `pi / 2`.
    fn new(x: Expr<'e>) -> Self {
        let quarters = x.nearest_multiple(consts::FRAC_2_PI);
        let parts = x.pick(QUARTER_TURN[0], QUARTER_TURN[1]);
        let r = parts.into_iter().fold(x, |rest, part| quarters.float.fma(-part, rest));

        let (is_large, large) = (x.abs().gt(2f64.powi(x.pick(17, 36))), Self::of_large(x));
        Self { quadrant: quarters.low_bits.unless_rare(is_large, large.quadrant), r: r.unless_rare(is_large, large.r) }
    }

    /// Payne and Hanek's method, which is as accurate for any size.
    fn of_large(x: Expr<'e>) -> Self {
        let (size, width) = (x.abs(), x.width());
        let (high, low) = turns(size);
        let quadrant = (high + (1u64 << (width - 3))) >> (width - 2);

        // Both words are read as signed, so that nothing cancels when they are added.
        let high = high - (quadrant << (width - 2)) + (low >> (width - 1));
        let head = high.to_float();
        let tail = low.to_float().fma(0.5f64.powi(width as i32), (high - head.to_integer()).to_float());
        let r = Pair { head, tail }.rounded_product(PI.times_power_of_two(1 - width as i32).beside(x));
        let quadrant = quadrant.resize(32, Opcode::ExtSI);
        // The product is NaN for an infinity, and otherwise zero.
        Self { quadrant: quadrant.unless(x.lt(0.0), -quadrant), r: size.fma(0.0, r).negated_like(x) }
    }
}

/// The fraction of `size / (2 pi)`, as two words of the width of `size`, which must be at least 1/2.
///
/// With `size = m * 2^e` for an integer `m`, the first `e` bits of `1 / (2 pi)` only add whole turns. The three words
/// after them are enough for the closest that any float comes to a multiple of `pi / 2`.
fn turns(size: Expr<'_>) -> (Expr<'_>, Expr<'_>) {
    let (format, width) = (size.format(), size.width());
    let (m, exponent) = size.significand_and_exponent();
    // The table starts with one word of zeros, since `e` may be negative.
    let skipped = width as i32 - format.bias - format.fraction_bits as i32;
    let position = exponent + skipped;
    let last_start = (2 * format.bias + skipped) as usize / width as usize;

    let halves = TURNS_PER_RADIAN.iter().flat_map(|&word| [word >> 32, word & 0xffff_ffff]).skip(1).collect();
    let table: Vec<u64> = size.pick(halves, TURNS_PER_RADIAN.into());
    let mut words: Vec<_> = table[..last_start + 4].iter().map(|&word| m.constant(word)).collect();
    // Each bit of the position moves the words along by its weight.
    for step in (0..=last_start.ilog2()).rev().map(|bit| 1 << bit) {
        let moves = (position & (step as u32 * width)).ne(0);
        let moved = |index: usize| words.get(index + step).map_or(words[index], |&far| words[index].unless(moves, far));
        words = (0..step + 3).map(moved).collect();
    }
    let shift = position & (width - 1);
    let rest = shift ^ (width - 1);
    let [first, second, third] = [0, 1, 2].map(|index| (words[index] << shift) | (words[index + 1] >> 1 >> rest));

    let middle = m * second;
    let low = middle + m.binary(Opcode::MulHiUI, third);
    let carry = (low ^ format.sign_bit()).lt(middle ^ format.sign_bit()).resize(width, Opcode::ExtUI);
    (m * first + m.binary(Opcode::MulHiUI, second) + carry, low)
}

/// An angle, as a number of quarter turns and the sine and cosine of the rest.
pub struct Angle<'e> {
    quadrant: Expr<'e>,
    sin_r: Expr<'e>,
    cos_r: Expr<'e>,
}

impl<'e> Angle<'e> {
    /// The sine and the cosine of one value build the same ops for this, which CSE then merges.
    pub fn of_radians(x: Expr<'e>) -> Self {
        let Reduced { quadrant, r } = Reduced::new(x);
        let square = r * r;
        Self { quadrant, sin_r: r.fma(SIN.odd_excess(square), r), cos_r: square.fma(COS.at(square), 1.0) }
    }

    /// The sine of this angle plus `quarters` quarter turns.
    pub fn sin_after(&self, quarters: i32) -> Expr<'e> {
        // The sign changes in every second quadrant. An odd shift swaps the two arms, so that all shifts share the test.
        let (is_odd, width) = ((self.quadrant & 1).ne(0), self.sin_r.width());
        let [if_even, if_odd] = if quarters % 2 == 0 { [self.sin_r, self.cos_r] } else { [self.cos_r, self.sin_r] };
        let sign = (self.quadrant + quarters).resize(width, Opcode::ExtUI) << (width - 2);
        if_even.unless(is_odd, if_odd).negated_like(sign.bitcast(self.sin_r.pick(Type::F32, Type::F64)))
    }
}

pub fn sin(x: Expr<'_>) -> Expr<'_> {
    Angle::of_radians(x).sin_after(0)
}

pub fn cos(x: Expr<'_>) -> Expr<'_> {
    Angle::of_radians(x).sin_after(1)
}

/// `sin(pi x + quarters * pi / 2)`. A zero is positive.
fn sine_of_half_turns(x: Expr<'_>, quarters: i32) -> Expr<'_> {
    let within_a_turn = (x * 0.5).rint().fma(-2.0, x);
    let nearest = within_a_turn.nearest_multiple_plus(2.0, quarters);
    let (r, pi, quadrant) = (nearest.float.fma(-0.5, within_a_turn), PI.beside(x), nearest.low_bits);
    let square = r * r;
    let sin_r = r.fma(pi.head, r * square.fma(SINPI.at(square), pi.tail));
    let value = sin_r.unless((quadrant & 1).ne(0), square.fma(COSPI.at(square), 1.0));
    // An exact difference is +0, so this is one too, where a negation would give -0.
    value.unless((quadrant & 2).ne(0), 0.0 - value)
}

/// A zero has the sign of `x`.
pub fn sinpi(x: Expr<'_>) -> Expr<'_> {
    sine_of_half_turns(x.abs(), 0).negated_like(x)
}

pub fn cospi(x: Expr<'_>) -> Expr<'_> {
    sine_of_half_turns(x, 1)
}

pub fn tan(x: Expr<'_>) -> Expr<'_> {
    let Reduced { quadrant, r } = Reduced::new(x);
    let excess = TAN.odd_excess(r * r);
    let head = r.fma(excess, r);
    // In an odd quadrant it is `-1 / tan(r)`. A step of Newton's method takes in what the rounding of `tan(r)` lost.
    let (tail, guess) = (r.fma(excess, r - head), (-head).reciprocal());
    let error = guess.fma(tail, guess.fma(head, 1.0));
    head.unless((quadrant & 1).ne(0), guess.fma(error, guess))
}

/// `pi / 2` as the product of two floats. Adding to it in a multiply-add rounds once.
fn quarter_turn(like: Expr<'_>) -> [f64; 2] {
    like.pick(QUARTER_TURN_FACTORS[0], QUARTER_TURN_FACTORS[1])
}

fn quarter_turn_minus(angle: Expr<'_>) -> Expr<'_> {
    let [first, second] = quarter_turn(angle);
    angle.constant(first).fma(second, -angle)
}

pub fn atan(x: Expr<'_>) -> Expr<'_> {
    let (size, is_steep) = (x.abs(), x.abs().gt(1.0));
    let angle = ATAN.odd_series(size.unless(is_steep, size.reciprocal_of_large()));
    angle.unless(is_steep, quarter_turn_minus(angle)).signed_like(x)
}

pub fn atan2<'e>(y: Expr<'e>, x: Expr<'e>) -> Expr<'e> {
    let (rise, run) = (y.abs(), x.abs());
    let (is_steep, is_backward) = (rise.gt(run), x.has_sign_bit());
    let (shorter, longer) = (rise.unless(is_steep, run), run.unless(is_steep, rise));
    // Two zeros or two infinities have no quotient.
    let slope = shorter.precise_div(longer).unless(rise.eq(run), x.constant(1.0).unless(run.eq(0.0), 0.0));
    let (angle, [first, second]) = (ATAN.odd_series(slope), quarter_turn(x));
    let quarters = x.constant(0.0).unless(is_backward, 2.0 * first).unless(is_steep, first);
    quarters.fma(second, angle.unless(is_steep ^ is_backward, -angle)).signed_like(y)
}

/// The arcsine of `x`, or where `|x|` is near 1, half the arccosine of `|x|`. Also gives whether it is the latter.
fn arcsine_or_half_arccosine(x: Expr<'_>) -> (Expr<'_>, Expr<'_>) {
    let (is_near_one, haversine) = (x.abs().gt(0.57), x.abs().fma(-0.5, 0.5));
    let sine = x.unless(is_near_one, haversine.root());
    (sine.fma(ASIN.odd_excess((x * x).unless(is_near_one, haversine)), sine), is_near_one)
}

pub fn asin(x: Expr<'_>) -> Expr<'_> {
    let (angle, is_near_one) = arcsine_or_half_arccosine(x);
    angle.unless(is_near_one, quarter_turn_minus(angle + angle).signed_like(x))
}

pub fn acos(x: Expr<'_>) -> Expr<'_> {
    let (angle, is_near_one) = arcsine_or_half_arccosine(x);
    // Near -1, it is a half turn less the arccosine of `|x|`.
    let part = quarter_turn_minus(angle).unless(x.gt(0.57), angle);
    part.unless(is_near_one, part + part)
}
