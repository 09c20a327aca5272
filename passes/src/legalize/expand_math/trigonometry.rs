//! Circular functions and their inverses.

use std::f64::consts;

use warploom_dialect::Opcode;

use super::expr::Expr;
use super::precise::Pair;
use super::tables::{ATAN, COS, PI, SIN, TURNS_PER_RADIAN};

/// An angle of `quadrant * pi / 2 + r`, with `|r|` up to `pi / 4`.
struct Reduced<'e> {
    quadrant: Expr<'e>,
    r: Pair<'e>,
    /// `sin(r) / r - 1`.
    sin_series: Expr<'e>,
    /// `(cos(r) - 1) / r^2`.
    cos_series: Expr<'e>,
}

impl<'e> Reduced<'e> {
    /// Reduces `|x|` by Payne and Hanek's method, which is as accurate for any size and needs no branch.
    fn new(x: Expr<'e>) -> Self {
        let (size, width) = (x.abs(), x.width());
        let (high, low) = turns(size);
        let quadrant = (high + (1u64 << (width - 3))) >> (width - 2);

        // Both words are read as signed, so that nothing cancels when they are added.
        let high = high - (quadrant << (width - 2)) + (low >> (width - 1));
        let head = high.to_float();
        let tail = low.to_float().fma(0.5f64.powi(width as i32), (high - head.to_integer()).to_float());
        let (fraction, unit) = (Pair { head, tail }, PI.times_power_of_two(1 - width as i32).beside(x));
        let (r, unrounded) = (fraction.rounded_product(unit), fraction.times_pair(unit));
        let r = Pair { head: r, tail: (unrounded.head - r) + unrounded.tail };

        let is_small = size.lt(consts::FRAC_PI_4);
        let Pair { head, tail } = r.unless(is_small, size.as_pair());
        // The product is NaN for an infinity or a NaN, and otherwise zero.
        let head = size.fma(0.0, head);
        let square = head * head;
        let (sin_series, cos_series) = (square * SIN.at(square), COS.at(square));
        Self { quadrant: quadrant.unless(is_small, 0), r: Pair { head, tail }, sin_series, cos_series }
    }

    /// The sine in `quadrant`.
    fn sin(&self, quadrant: Expr<'e>) -> Expr<'e> {
        let r = self.r.head;
        let (sin_r, cos_r) = (r.fma(self.sin_series, r), (r * r).fma(self.cos_series, 1.0));
        let value = sin_r.unless((quadrant & 1).ne(0), cos_r);
        value.unless((quadrant & 2).ne(0), -value)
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

fn negated_like<'e>(value: Expr<'e>, x: Expr<'e>) -> Expr<'e> {
    value.unless(x.has_sign_bit(), -value)
}

pub fn sin(x: Expr<'_>) -> Expr<'_> {
    let reduced = Reduced::new(x);
    negated_like(reduced.sin(reduced.quadrant), x)
}

pub fn cos(x: Expr<'_>) -> Expr<'_> {
    let reduced = Reduced::new(x);
    reduced.sin(reduced.quadrant + 1)
}

pub fn tan(x: Expr<'_>) -> Expr<'_> {
    let Reduced { quadrant, r, sin_series, cos_series } = Reduced::new(x);
    let sin_r = Pair::sum(r.head, r.head.fma(sin_series, r.tail));
    let cos_r = x.constant(1.0).as_pair().plus(r.times_pair(r).times(cos_series));
    let is_odd = (quadrant & 1).ne(0);
    negated_like(sin_r.unless(is_odd, -cos_r).over(cos_r.unless(is_odd, sin_r)).rounded(), x)
}

pub fn atan2<'e>(y: Expr<'e>, x: Expr<'e>) -> Expr<'e> {
    let (rise, run) = (y.abs(), x.abs());
    let (shorter, longer) = (rise.min(run), rise.max(run));
    let t = shorter.precise_div(longer).unless(shorter.eq(f64::INFINITY), 1.0).unless(longer.eq(0.0), 0.0);
    let square = t * t;
    // What the quotient lost to rounding, times the slope of the arctangent. It is NaN in the special cases.
    let correction = (-t).fma(longer, shorter) / longer.fma(square, longer);
    let correction = correction.unless(correction.ne(correction), 0.0);
    let angle = Pair { head: t, tail: t.fma(square * ATAN.at(square), correction) };

    let angle = angle.unless(rise.gt(run), PI.times_power_of_two(-1).beside(x).plus(-angle));
    angle.unless(x.has_sign_bit(), PI.beside(x).plus(-angle)).rounded().signed_like(y)
}

/// The other leg of a right triangle whose hypotenuse is 1.
fn other_leg(x: Expr<'_>) -> Expr<'_> {
    (-x).fma(x, 1.0).precise_sqrt()
}

pub fn asin(x: Expr<'_>) -> Expr<'_> {
    atan2(x, other_leg(x))
}

pub fn acos(x: Expr<'_>) -> Expr<'_> {
    atan2(other_leg(x), x)
}

pub fn hypot<'e>(x: Expr<'e>, y: Expr<'e>) -> Expr<'e> {
    let (x, y, bias) = (x.abs(), y.abs(), x.format().bias);
    // Sides far from 1 are scaled, so that their squares neither overflow nor vanish.
    let (longer, far, step) = (x.max(y), 2f64.powi(bias / 3), 2f64.powi(bias * 7 / 10));
    let (is_huge, is_tiny) = (longer.gt(far), longer.lt(far.recip()));
    let factor = |step: f64| x.constant(1.0).unless(is_huge, step.recip()).unless(is_tiny, step);
    let (scale, undo) = (factor(step), factor(step.recip()));
    // The smaller square is the one that is rounded.
    let (a, b) = (longer * scale, x.min(y) * scale);
    (a.fma(a, b * b).precise_sqrt() * undo).unless(x.eq(f64::INFINITY) | y.eq(f64::INFINITY), f64::INFINITY)
}
