//! Cube roots, and the lengths of vectors.

use warploom_dialect::number::Format;
use warploom_dialect::{Opcode, Type};

use super::NEAREST;
use super::expr::Expr;
use super::precise::Pair;

/// `|x|` as `size` times a cube of a power of two, where `size` is in the range of `f32` and far from its least value.
struct Cubed<'e> {
    size: Expr<'e>,
    is_tiny: Expr<'e>,
    /// In `f64`, a third of the exponent that is taken out besides.
    thirds: Option<Expr<'e>>,
}

/// Values under 2^-`TINY` are scaled up by its inverse.
const TINY: i32 = 60;

impl<'e> Cubed<'e> {
    fn new(x: Expr<'e>) -> Self {
        let (format, is_tiny) = (x.format(), x.abs().lt(2f64.powi(-TINY)));
        let size = x.unless(is_tiny, x * 2f64.powi(TINY)).abs();
        if x.width() == 32 {
            return Self { size, is_tiny, thirds: None };
        }
        // The multiplication and the shift divide the exponent field by 3, of which the bias is a multiple.
        let field = (size.bits() >> format.fraction_bits).resize(32, Opcode::ExtUI);
        let thirds = (((field * 0x5556) >> 16) - format.bias / 3).resize(64, Opcode::ExtSI);
        let size = (size.bits() - ((thirds * 3) << format.fraction_bits)).bitcast(x.element);
        Self { size, is_tiny, thirds: Some(thirds) }
    }

    /// `|x|^(sign / 3)`, given that power of `size`.
    fn unscaled(&self, root: Expr<'e>, sign: i32) -> Expr<'e> {
        let root = self.thirds.map_or(root, |thirds| root * root.power_of_two(thirds * sign));
        root.unless(self.is_tiny, root * 2f64.powi(-sign * TINY / 3))
    }

    /// The hardware's guess at `size^exponent`, which has about 18 bits.
    fn guess(&self, exponent: f64) -> Expr<'e> {
        let log2 = self.size.convert(Type::F32, NEAREST).unary(Opcode::ApproxLog2);
        (log2 * exponent).unary(Opcode::Exp2).convert(self.size.element, NEAREST)
    }
}

/// Whether `x` is 0, infinite or NaN. In `f32`, Newton's method has then made a NaN of `root`.
fn is_special<'e>(x: Expr<'e>, root: Expr<'e>) -> Expr<'e> {
    if x.width() == 32 { root.ne(root) } else { !(x.abs().gt(0.0) & x.abs().lt(f64::INFINITY)) }
}

/// A guess, and steps of Newton's method.
pub fn cbrt(x: Expr<'_>) -> Expr<'_> {
    let cubed = Cubed::new(x);
    let (size, guess) = (cubed.size, cubed.guess(1.0 / 3.0));
    let slope = (guess * guess).unary(Opcode::ApproxReciprocal) * (1.0 / 3.0);
    let mut root = (-(guess * guess)).fma(guess, size).fma(slope, guess);
    if x.width() == 64 {
        let square = Pair::product(root, root);
        root = (-square.tail).fma(root, (-square.head).fma(root, size)).fma(slope, root);
    }
    cubed.unscaled(root, 1).signed_like(x).unless(is_special(x, root), x)
}

pub fn rcbrt<'e>(x: Expr<'e>) -> Expr<'e> {
    let cubed = Cubed::new(x);
    let refine = |root: Expr<'e>| (-(cubed.size * root)).fma(root * root, 1.0).fma(root * (1.0 / 3.0), root);
    let guess = cubed.guess(-1.0 / 3.0);
    let root = (0..x.pick(1, 2)).fold(guess, |root, _| refine(root));
    // In `f64` the reciprocal sees only the upper word, where the sum leaves the mark of any NaN.
    let special = if x.width() == 32 { guess } else { (x + x).unary(Opcode::ApproxReciprocal) };
    cubed.unscaled(root, -1).unless(is_special(x, root), special).signed_like(x)
}

/// A vector's squared length in a `unit` near its longest side, so that no square overflows or vanishes.
struct Squared<'e> {
    sum: Expr<'e>,
    unit: Expr<'e>,
    per_unit: Expr<'e>,
    /// Whether a side is, which counts even if another is NaN.
    is_infinite: Expr<'e>,
}

/// The lesser and the greater of two magnitudes. If one is NaN, so is at least one of these.
fn ordered<'e>(a: Expr<'e>, b: Expr<'e>) -> (Expr<'e>, Expr<'e>) {
    if a.width() == 32 { (a.min(b), a.max(b)) } else { (a.unless(a.gt(b), b), b.unless(a.gt(b), a)) }
}

impl<'e> Squared<'e> {
    fn new(sides: &[Expr<'e>]) -> Self {
        let (mut longest, mut others) = (sides[0].abs(), Vec::new());
        let mut is_infinite = longest.eq(f64::INFINITY);
        for side in sides[1..].iter().map(|side| side.abs()) {
            let (shorter, longer) = ordered(longest, side);
            others.push(shorter);
            (longest, is_infinite) = (longer, is_infinite | side.eq(f64::INFINITY));
        }
        let Format { bias, fraction_bits, .. } = longest.format();
        let field = |exponent: i32| ((bias + exponent) as u64) << fraction_bits;
        // Both the unit and its reciprocal are normal.
        let unit = (longest.bits() & field(bias + 1)).max(field(1 - bias)).min(field(bias - 1));
        let per_unit = (unit.constant(2 * field(0)) - unit).bitcast(longest.element);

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
    (sum.unary(Opcode::Rsqrt) * per_unit).unless(is_infinite, 0.0)
}
