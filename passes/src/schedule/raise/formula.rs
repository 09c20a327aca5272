//! A matrix of pointers or integers, as a formula in the row, the column and the iteration of its loop.

use warploom_dialect::ops::{CmpI, For, IntPredicate, MakeRange};
use warploom_dialect::{Builder, Ir, Op, OpView, Opcode, Type, Value};

use super::trips::progression;
use crate::analysis::axis::has_hints;
use crate::analysis::views::{Positions, viewed};

/// A tile's address takes about a tenth as many ops. The limit keeps shared operands from making the tree explode.
const MAX_NODES: u32 = 256;

/// The position that counts the iterations of the loop around a load.
pub const TRIP: usize = 2;

/// It wraps where the IR does. No product has the position in both factors.
#[derive(Clone, Debug, PartialEq)]
pub enum Formula {
    /// The row (0), the column (1) or the [`TRIP`], as an `i32`.
    Position(usize),
    Scalar(Value),
    Constant(Type, i64),
    /// `AddI`, `SubI`, `MulI` or `AddPtr`.
    Binary(Opcode, Box<[Formula; 2]>),
    /// `RemSI` or `MinSI` of an index and a limit. Its [`Reader`] has noted the bound within which that is the index itself.
    Clamped(Opcode, Box<[Formula; 2]>),
    /// An index within the bounds, which are noted likewise, and elsewhere what replaces it.
    Chosen(Vec<Bound>, Box<[Formula; 2]>),
    /// From `i32` to `i64`.
    Extended(Box<Formula>),
}

/// `low < high`, or `low <= high`, as signed integers.
#[derive(Clone, Debug, PartialEq)]
pub struct Bound {
    pub low: Formula,
    pub high: Formula,
    pub is_strict: bool,
}

pub struct Reader<'a> {
    ir: &'a Ir,
    for_op: Option<For>,
    fuel: u32,
    /// Where an index is kept in range by `%`, `where` or `minimum`, the formulas are affine only within these bounds.
    pub clamps: Vec<Bound>,
}

impl<'a> Reader<'a> {
    pub fn new(ir: &'a Ir, for_op: Option<For>) -> Self {
        Self { ir, for_op, fuel: MAX_NODES, clamps: Vec::new() }
    }

    pub fn formula(&mut self, value: Value, positions: Positions) -> Option<Formula> {
        use Opcode::*;
        let (ir, (value, positions)) = (self.ir, self.through_views(value, positions)?);
        let element = Some(value.element(ir)).filter(|&element| is_index(ir, element))?;
        if !value.ty(ir).is_tensor(ir) && !self.moves_with_the_loop(value) {
            return Some(
                value.constant_int(ir).map_or(Formula::Scalar(value), |number| Formula::Constant(element, number)),
            );
        }
        if let Some((_, first, step)) = progression(ir, value).filter(|_| !value.ty(ir).is_tensor(ir)) {
            let [first, step] = [first, step].map(|scalar| self.formula(scalar, Positions::new()));
            let (mut trip, mut step) = (Formula::Position(TRIP), step?);
            if element != Type::I32 {
                step = if step.is_narrow(ir) { Formula::Extended(Box::new(step)) } else { step };
                trip = Formula::Extended(Box::new(trip));
            }
            let sum = if element.pointee(ir).is_some() { AddPtr } else { AddI };
            return Some(Formula::binary(sum, first?, Formula::binary(MulI, trip, step)));
        }
        let op = value.op(ir)?;
        let mut operand = |index| self.formula(op.operand(ir, index), positions.clone());
        Some(match op.opcode(ir) {
            Constant => Formula::Constant(element, value.constant_int(ir)?),
            Splat => self.formula(op.operand(ir, 0), Positions::new())?,
            MakeRange => {
                let start = Formula::Constant(Type::I32, self::MakeRange::wrap(op).start(ir).into());
                positions[0].map_or(start.clone(), |which| Formula::binary(AddI, Formula::Position(which), start))
            }
            ExtSI => Formula::Extended(Box::new(operand(0)?)),
            opcode @ (AddI | SubI | AddPtr) => Formula::binary(opcode, operand(0)?, operand(1)?),
            MulI => {
                let factors =
                    Some([operand(0)?, operand(1)?]).filter(|factors| factors.iter().any(Formula::is_uniform));
                Formula::Binary(MulI, Box::new(factors?))
            }
            ShlI => {
                let amount = op.operand(ir, 1).constant_int(ir).filter(|amount| (0..31).contains(amount))?;
                Formula::binary(MulI, operand(0)?, Formula::Constant(element, 1 << amount))
            }
            RemSI => {
                let (index, limit) = (operand(0)?, operand(1)?);
                self.clamps.push(Bound { low: index.clone(), high: limit.clone(), is_strict: true });
                Formula::Clamped(RemSI, Box::new([index, limit]))
            }
            MinSI => {
                let mut sides = [operand(0)?, operand(1)?];
                sides.sort_by_key(Formula::is_uniform);
                let [index, limit] = sides;
                self.clamps.push(Bound { low: index.clone(), high: limit.clone(), is_strict: false });
                Formula::Clamped(MinSI, Box::new([index, limit]))
            }
            Select => {
                let choices = [operand(1)?, operand(2)?];
                let bounds = self.bounds(op.operand(ir, 0), positions)?;
                self.clamps.extend(bounds.iter().cloned());
                Formula::Chosen(bounds, Box::new(choices))
            }
            _ => return None,
        })
    }

    /// The bounds that all hold exactly where `mask` does.
    pub fn bounds(&mut self, mask: Value, positions: Positions) -> Option<Vec<Bound>> {
        self.conjuncts(mask, positions).into_iter().collect()
    }

    /// The conditions that `mask` joins with `and`. Those that are not bounds are `None`.
    pub fn conjuncts(&mut self, mask: Value, positions: Positions) -> Vec<Option<Bound>> {
        let Some((mask, positions)) = self.through_views(mask, positions) else { return vec![None] };
        match mask.op(self.ir).filter(|op| op.opcode(self.ir) == Opcode::AndI) {
            Some(both) => [0, 1].map(|side| self.conjuncts(both.operand(self.ir, side), positions.clone())).concat(),
            None => vec![self.bound(mask, positions)],
        }
    }

    fn bound(&mut self, mask: Value, positions: Positions) -> Option<Bound> {
        let (ir, comparison) = (self.ir, mask.defining_op::<CmpI>(self.ir)?);
        let (low, is_strict) = comparison.predicate(ir).lesser_operand()?;
        let [low, high] = [low, 1 - low].map(|index| self.formula(comparison.operand(ir, index), positions.clone()));
        Some(Bound { low: low?, high: high?, is_strict })
    }

    /// Whether a scalar is one that the loop computes by plain arithmetic. Any other is taken as it comes.
    fn moves_with_the_loop(&self, scalar: Value) -> bool {
        use Opcode::*;
        let ir = self.ir;
        let is_plain = |op: Op| {
            let has_indices = op.operands(ir).iter().all(|operand| is_index(ir, operand.ty(ir)));
            matches!(op.opcode(ir), AddI | SubI | MulI | AddPtr | ExtSI) && has_indices && !has_hints(ir, op)
        };
        self.for_op.is_some_and(|for_op| scalar.block(ir) == Some(for_op.body(ir)))
            && scalar.op(ir).map_or_else(|| progression(ir, scalar).is_some(), is_plain)
    }

    fn through_views(&mut self, value: Value, positions: Positions) -> Option<(Value, Positions)> {
        self.fuel = self.fuel.checked_sub(1)?;
        Some(viewed(self.ir, value, positions))
    }
}

fn is_index(ir: &Ir, element: Type) -> bool {
    matches!(element, Type::I32 | Type::I64) || element.pointee(ir).is_some()
}

impl Formula {
    fn binary(opcode: Opcode, lhs: Self, rhs: Self) -> Self {
        Self::Binary(opcode, Box::new([lhs, rhs]))
    }

    /// Whether it is an `i32`, and so wraps in 32 bits.
    pub fn is_narrow(&self, ir: &Ir) -> bool {
        match self {
            Self::Position(_) => true,
            Self::Scalar(value) => value.ty(ir) == Type::I32,
            Self::Constant(ty, _) => *ty == Type::I32,
            Self::Binary(_, operands) | Self::Clamped(_, operands) | Self::Chosen(_, operands) => {
                operands[0].is_narrow(ir)
            }
            Self::Extended(_) => false,
        }
    }

    pub fn is_uniform(&self) -> bool {
        (0..=TRIP).all(|which| !self.varies_with(which))
    }

    pub fn varies_with(&self, which: usize) -> bool {
        let mut varies = false;
        self.for_each_leaf(&mut |leaf| varies |= matches!(*leaf, Self::Position(own) if own == which));
        varies
    }

    pub fn as_scalar(&self) -> Option<Value> {
        if let Self::Scalar(value) = *self { Some(value) } else { None }
    }

    pub fn for_each_leaf(&self, visit: &mut impl FnMut(&Self)) {
        match self {
            Self::Binary(_, operands) | Self::Clamped(_, operands) => {
                operands.iter().for_each(|operand| operand.for_each_leaf(visit))
            }
            Self::Chosen(bounds, choices) => {
                let sides = bounds.iter().flat_map(|bound| [&bound.low, &bound.high]);
                sides.chain(&**choices).for_each(|part| part.for_each_leaf(visit))
            }
            Self::Extended(narrow) => narrow.for_each_leaf(visit),
            leaf => visit(leaf),
        }
    }

    /// Computes one element.
    pub fn at(&self, b: &mut Builder<'_>, position: &[Value]) -> Value {
        match self {
            &Self::Position(which) => position[which],
            &Self::Scalar(value) => value,
            &Self::Constant(ty, number) => b.int(ty, number),
            Self::Binary(opcode, operands) | Self::Clamped(opcode, operands) => {
                let [lhs, rhs] = operands.each_ref().map(|operand| operand.at(b, position));
                b.binary(*opcode, lhs, rhs)
            }
            Self::Chosen(bounds, choices) => {
                let [index, replacement] = choices.each_ref().map(|choice| choice.at(b, position));
                let is_within = Bound::all_at(bounds, b, position);
                b.select(is_within, index, replacement)
            }
            Self::Extended(narrow) => {
                let narrow = narrow.at(b, position);
                b.cast(Opcode::ExtSI, narrow, Type::I64)
            }
        }
    }
}

impl Bound {
    /// Computes whether all `bounds` hold for one element.
    pub fn all_at(bounds: &[Self], b: &mut Builder<'_>, position: &[Value]) -> Value {
        bounds.iter().fold(b.int(Type::I1, 1), |all, bound| {
            let holds = bound.at(b, position);
            b.binary(Opcode::AndI, all, holds)
        })
    }

    fn at(&self, b: &mut Builder<'_>, position: &[Value]) -> Value {
        let (low, high) = (self.low.at(b, position), self.high.at(b, position));
        b.compare(if self.is_strict { IntPredicate::Slt } else { IntPredicate::Sle }, low, high)
    }
}
