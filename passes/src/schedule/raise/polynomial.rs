//! Addresses and bounds as sums of products, in integers that never wrap. A pointer counts elements.

use std::collections::BTreeMap;

use smallvec::SmallVec;
use warploom_dialect::ops::For;
use warploom_dialect::{Ir, Op, OpView, Opcode, Type, Value};

use super::formula::{Bound, Formula};
use super::trips::{TripCounters, progression};
use crate::analysis::axis::has_hints;
use crate::driver::arithmetic::Arithmetic;

const MAX_TERMS: usize = 32;
/// How many ops deep a scalar is taken apart.
const MAX_DEPTH: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Atom {
    Position(usize),
    Scalar(Value),
    /// How many iterations of a loop further out have ended.
    Trips(Op),
}

impl Atom {
    pub fn as_scalar(self) -> Option<Value> {
        if let Self::Scalar(value) = self { Some(value) } else { None }
    }
}

/// In order, with repeats.
pub type Product = SmallVec<[Atom; 3]>;

/// The coefficient of each product. None is zero.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Polynomial(BTreeMap<Product, i64>);

impl Polynomial {
    pub fn constant(number: i64) -> Self {
        Self((number != 0).then_some((Product::new(), number)).into_iter().collect())
    }

    pub fn atom(atom: Atom) -> Self {
        Self([(Product::from_slice(&[atom]), 1)].into())
    }

    /// `None` here and below means that it has grown past any use.
    pub fn of(ir: &Ir, formula: &Formula) -> Option<Self> {
        match formula {
            &Formula::Position(which) => Some(Self::atom(Atom::Position(which))),
            &Formula::Scalar(value) => Self::of_scalar(ir, value, MAX_DEPTH),
            &Formula::Constant(_, number) => Some(Self::constant(number)),
            Formula::Binary(opcode, operands) => {
                Self::of(ir, &operands[0])?.apply(*opcode, &Self::of(ir, &operands[1])?)
            }
            Formula::Clamped(_, operands) | Formula::Chosen(_, operands) => Self::of(ir, &operands[0]),
            Formula::Extended(narrow) => Self::of(ir, narrow),
        }
    }

    /// The two sides of a bound, as those of a strict one.
    pub fn sides(ir: &Ir, bound: &Bound) -> Option<[Self; 2]> {
        let slack = Self::constant((!bound.is_strict).into());
        Some([Self::of(ir, &bound.low)?, Self::of(ir, &bound.high)?.plus(&slack)?])
    }

    fn of_scalar(ir: &Ir, value: Value, depth: u32) -> Option<Self> {
        use Opcode::*;
        if let Some(number) = value.constant_int(ir) {
            return Some(Self::constant(number));
        }
        let whole = Some(Self::atom(Atom::Scalar(value)));
        let Some(depth) = depth.checked_sub(1) else { return whole };
        let part = |value| Self::of_scalar(ir, value, depth);
        if let Some((for_op, first, step)) = progression(ir, value) {
            return part(first)?.plus(&part(step)?.times(&Self::atom(Atom::Trips(*for_op)))?);
        }
        match value.op(ir).filter(|&op| !has_hints(ir, op)).map(|op| (op.opcode(ir), op.operands(ir))) {
            Some((ExtSI, &[narrow])) => part(narrow),
            Some((opcode @ (AddI | MulI | AddPtr), &[lhs, rhs])) => part(lhs)?.apply(opcode, &part(rhs)?),
            Some((SubI, &[lhs, rhs])) => part(lhs)?.minus(&part(rhs)?),
            _ => whole,
        }
    }

    fn apply(self, opcode: Opcode, other: &Self) -> Option<Self> {
        match opcode {
            Opcode::MulI => self.times(other),
            Opcode::SubI => self.minus(other),
            _ => self.plus(other),
        }
    }

    pub fn plus(mut self, other: &Self) -> Option<Self> {
        for (product, coefficient) in other.terms() {
            let sum = self.0.entry(product.clone()).or_default();
            *sum = sum.checked_add(coefficient)?;
        }
        self.0.retain(|_, coefficient| *coefficient != 0);
        (self.0.len() <= MAX_TERMS).then_some(self)
    }

    pub fn minus(self, other: &Self) -> Option<Self> {
        self.plus(&other.times(&Self::constant(-1))?)
    }

    pub fn times(&self, other: &Self) -> Option<Self> {
        let mut pairs = self.terms().flat_map(|left| other.terms().map(move |right| (left, right)));
        pairs.try_fold(Self::default(), |sum, ((left, a), (right, b))| {
            let mut product: Product = left.iter().chain(right).copied().collect();
            product.sort_unstable();
            sum.plus(&Self([(product, a.checked_mul(b)?)].into()))
        })
    }

    pub fn terms(&self) -> impl Iterator<Item = (&Product, i64)> {
        self.0.iter().map(|(product, &coefficient)| (product, coefficient))
    }

    pub fn as_constant(&self) -> Option<i64> {
        self.terms().try_fold(0, |_, (product, coefficient)| product.is_empty().then_some(coefficient))
    }

    pub fn atoms(&self) -> impl Iterator<Item = Atom> {
        self.0.keys().flatten().copied()
    }

    /// Moves out the terms that `is_wanted` picks.
    pub fn take(&mut self, is_wanted: impl Fn(&Product, i64) -> bool) -> Self {
        Self(self.0.extract_if(.., |product, coefficient| is_wanted(product, *coefficient)).collect())
    }

    /// Moves out those of them that are multiples of `divisor`, if that is one term, and returns their quotient.
    pub fn take_multiples(&mut self, divisor: &Self, is_wanted: impl Fn(&Product, i64) -> bool) -> Self {
        let Some((factors, scale)) = divisor.terms().next().filter(|&(_, scale)| divisor.0.len() == 1 && scale > 0)
        else {
            return Self::default();
        };
        let divided = |product: &Product, coefficient: i64| {
            let mut rest = product.clone();
            for factor in factors {
                rest.remove(rest.iter().position(|atom| atom == factor)?);
            }
            (coefficient % scale == 0).then_some((rest, coefficient / scale))
        };
        let taken = self
            .take(|product, coefficient| is_wanted(product, coefficient) && divided(product, coefficient).is_some());
        Self(taken.terms().filter_map(|(product, coefficient)| divided(product, coefficient)).collect())
    }

    /// Moves out the terms with `atom`, and returns its coefficient.
    pub fn take_coefficient(&mut self, atom: Atom) -> Self {
        self.take_multiples(&Self::atom(atom), |_, _| true)
    }

    /// Computes it as an `i64`. It has no position and no pointer.
    pub fn build(&self, math: &mut Arithmetic<'_>, trips: &mut TripCounters) -> Value {
        let mut sum = math.number(Type::I64, 0);
        for (product, coefficient) in self.terms() {
            let mut term = math.number(Type::I64, coefficient);
            for &atom in product {
                let factor = match atom {
                    Atom::Scalar(value) => value,
                    Atom::Trips(for_op) => trips.of(math.b.ir, For::wrap(for_op)),
                    Atom::Position(_) => unreachable!("the terms with a position have been taken out"),
                };
                let factor = math.widened(factor);
                term = math.mul(term, factor);
            }
            sum = math.add(sum, term);
        }
        sum
    }
}
