//! Cube roots, and the lengths of vectors.

use warploom_dialect::number::Format;
use warploom_dialect::{Opcode, Type};

use super::NEAREST;
use super::expr::Expr;
use super::precise::Pair;

/// Values under 2^-`TINY` are scaled up by its inverse.
const TINY: i32 = 60;

/// The hardware's guess at `|x|^exponent`, which has about 17 bits. `|x|` must be normal as an `f32`.
fn guess(x: Expr<'_>, exponent: f64) -> Expr<'_> {
    (rough_log2(x) * exponent).unary(Opcode::Exp2).convert(x.element, NEAREST)
}

fn rough_log2(x: Expr<'_>) -> Expr<'_> {
    x.convert(Type::F32, NEAREST).abs().unary(Opcode::ApproxLog2)
}

/// `x^(sign / 3)` for any `x`, given the `root` of moderate values, and the `special` result for 0, infinity and NaN.
fn for_any_size<'e>(x: Expr<'e>, sign: i32, root: impl Fn(Expr<'e>) -> Expr<'e>, special: Expr<'e>) -> Expr<'e> {
    let (is_tiny, is_regular) = (x.abs().lt(2f64.powi(-TINY)), x.abs().gt(0.0) & x.abs().lt(f64::INFINITY));
    let raised = x.unless(is_tiny, x * 2f64.powi(TINY));
    let lowered = |root: Expr<'e>| special.unless(is_regular, root.unless(is_tiny, root * 2f64.powi(-sign * TINY / 3)));
    if x.width() == 32 {
        // Within this range, what a guess leaves of `x` is normal too.
        return root(x).unless_rare(!rough_log2(x).abs().lt(100.0), lowered(root(raised)));
    }
    // The multiplication and the shift divide the exponent field by 3, of which the bias is a multiple.
    let field = raised.abs().upper_word() >> x.field_position();
    let thirds = ((field * 0x5556) >> 16) - x.format().bias / 3;
    lowered(root(raised.scale_normal(thirds * -3)).scale_normal(thirds * sign))
}

/// A guess, and steps of Newton's method.
pub fn cbrt<'e>(x: Expr<'e>) -> Expr<'e> {
    let root = |x: Expr<'e>| {
        let inverse_square = guess(x, -2.0 / 3.0);
        let (guess, slope) = (x * inverse_square, inverse_square * (1.0 / 3.0));
        let root = (-(guess * guess)).fma(guess, x).fma(slope, guess);
        if x.width() == 32 {
            return root;
        }
        let square = Pair::product(root, root);
        (-square.tail).fma(root, (-square.head).fma(root, x)).fma(slope, root)
    };
    for_any_size(x, 1, root, x)
}

pub fn rcbrt<'e>(x: Expr<'e>) -> Expr<'e> {
    let root = |x: Expr<'e>| {
        let refine = |root: Expr<'e>| (-(x * root)).fma(root * root, 1.0).fma(root * (1.0 / 3.0), root);
        (0..x.pick(1, 2)).fold(guess(x, -1.0 / 3.0).signed_like(x), |root, _| refine(root))
    };
    // In `f64` the reciprocal sees only the upper word, where the sum leaves the mark of any NaN.
    for_any_size(x, -1, root, (x + x).unary(Opcode::ApproxReciprocal))
}

/// A vector's squared length in a `unit` near its longest side, so that no square overflows or vanishes.
struct Squared<'e> {
    sum: Expr<'e>,
    unit: Expr<'e>,
    per_unit: Expr<'e>,
    /// Whether a side is, which counts even if another is NaN.
    is_infinite: Expr<'e>,
}

/// The shorter and the longer of two sides, with any sign. If one is NaN, so is at least one of these.
fn ordered<'e>(a: Expr<'e>, b: Expr<'e>) -> (Expr<'e>, Expr<'e>) {
    if a.width() == 32 {
        return (a.abs().min(b.abs()), a.abs().max(b.abs()));
    }
    let is_longer = a.abs().gt(b.abs());
    (a.unless(is_longer, b), b.unless(is_longer, a))
}

impl<'e> Squared<'e> {
    fn new(sides: &[Expr<'e>]) -> Self {
        let (mut longest, mut others) = (sides[0], Vec::new());
        let mut is_infinite = longest.abs().eq(f64::INFINITY);
        for &side in &sides[1..] {
            let (shorter, longer) = ordered(longest, side);
            others.push(shorter);
            (longest, is_infinite) = (longer, is_infinite | side.abs().eq(f64::INFINITY));
        }
        let Format { bias, fraction_bits, .. } = longest.format();
        let in_field = |bits: i32| (bits as u64) << fraction_bits;
        // With 01 for the lowest bits of its exponent field, both the unit and its reciprocal are normal.
        let unit = (longest.bits() & in_field((2 * bias + 1) & !3)) | in_field(1);
        let per_unit = (unit.constant(in_field(2 * bias)) - unit).bitcast(longest.element);

        // The longest side comes last, so that its square is not rounded.
        let scaled: Vec<_> = others.into_iter().chain([longest]).map(|side| side * per_unit).collect();
        let sum = scaled[1..].iter().fold(scaled[0] * scaled[0], |sum, &side| side.fma(side, sum));
        Self { sum, unit: unit.bitcast(longest.element), per_unit, is_infinite }
    }
}

pub fn norm<'e>(sides: &[Expr<'e>]) -> Expr<'e> {
    let Squared { sum, unit, is_infinite, .. } = Squared::new(sides);
    (sum.unary(Opcode::Sqrt) * unit).unless(is_infinite, f64::INFINITY)
}

pub fn inverse_norm<'e>(sides: &[Expr<'e>]) -> Expr<'e> {
    let Squared { sum, per_unit, is_infinite, .. } = Squared::new(sides);
    if sum.width() == 32 {
        return (sum.unary(Opcode::Rsqrt) * per_unit).unless(is_infinite, 0.0);
    }
    // Newton's method makes a NaN of a sum that is 0 or infinite.
    let usual = sum.inverse_root() * per_unit;
    let special = sum.unless(sum.eq(0.0), f64::INFINITY).unless(is_infinite, 0.0);
    usual.unless_rare(usual.ne(usual), special)
}
