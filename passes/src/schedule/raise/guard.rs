//! Building the condition under which formulas, which wrap, mean what their polynomials say.

use warploom_dialect::ops::IntPredicate;
use warploom_dialect::{Opcode, Type, Value};

use super::MAX_START;
use super::formula::{Bound, Formula, TRIP};
use crate::driver::arithmetic::Arithmetic;

const POSITIONS: [usize; 3] = [0, 1, TRIP];

/// The first element of a matrix, and what each row, column and trip adds, in its own wrapping type. Those of a pointer
/// are `i64`s that count elements.
#[derive(Clone, Copy)]
pub struct Affine {
    pub origin: Value,
    pub steps: [Value; 3],
}

pub struct Guard<'ir> {
    pub math: Arithmetic<'ir>,
    /// The last row, column and trip, as `i64`s below 2^31.
    last: [Value; 3],
    conditions: Vec<(IntPredicate, Value, Value)>,
}

impl<'ir> Guard<'ir> {
    pub fn new(math: Arithmetic<'ir>, last: [Value; 3]) -> Self {
        let mut guard = Self { math, last, conditions: Vec::new() };
        guard.require_below(last[TRIP], i32::MAX.into());
        guard
    }

    pub fn finish(self) -> Value {
        let mut b = self.math.b;
        let verdicts: Vec<Value> = self.conditions.iter().map(|&(test, lhs, rhs)| b.compare(test, lhs, rhs)).collect();
        verdicts.into_iter().reduce(|all, next| b.binary(Opcode::AndI, all, next)).unwrap_or_else(|| b.int(Type::I1, 1))
    }

    pub fn require_equal(&mut self, lhs: Value, rhs: Value) {
        let [left, right] = [lhs, rhs].map(|side| side.constant_int(self.math.b.ir));
        self.require(lhs == rhs || left.is_some() && left == right, (IntPredicate::Eq, lhs, rhs));
    }

    /// And not negative.
    pub fn require_below(&mut self, wide: Value, limit: i64) {
        let is_known = wide.constant_int(self.math.b.ir).is_some_and(|number| (0..limit).contains(&number));
        let limit = self.math.number(Type::I64, limit);
        self.require(is_known, (IntPredicate::Ult, wide, limit));
    }

    pub fn require_above(&mut self, wide: Value, limit: i64) {
        let is_known = wide.constant_int(self.math.b.ir).is_some_and(|number| number > limit);
        let limit = self.math.number(Type::I64, limit);
        self.require(is_known, (IntPredicate::Sgt, wide, limit));
    }

    pub fn require_i32(&mut self, wide: Value) {
        if self.math.before_widening(wide).is_none() {
            let half = self.math.number(Type::I64, 1 << 31);
            let shifted = self.math.add(wide, half);
            self.require_below(shifted, 1 << 32);
        }
    }

    fn require(&mut self, is_known: bool, condition: (IntPredicate, Value, Value)) {
        if !is_known && !self.conditions.contains(&condition) {
            self.conditions.push(condition);
        }
    }

    /// Wrapping sums and products keep a matrix affine. Only widening one can break that, so only that is guarded.
    pub fn affine(&mut self, formula: &Formula) -> Affine {
        match formula {
            &Formula::Position(which) => {
                let steps = POSITIONS.map(|other| self.math.number(Type::I32, (other == which).into()));
                Affine { origin: self.math.number(Type::I32, 0), steps }
            }
            &Formula::Scalar(origin) => self.uniform(origin),
            &Formula::Constant(ty, number) => {
                let origin = self.math.number(ty, number);
                self.uniform(origin)
            }
            Formula::Extended(narrow) => self.wide(narrow),
            Formula::Clamped(_, operands) | Formula::Chosen(_, operands) => self.affine(&operands[0]),
            Formula::Binary(Opcode::MulI, factors) => {
                let [lhs, rhs] = factors.each_ref().map(|factor| self.affine(factor));
                let steps = POSITIONS.map(|which| {
                    let left = self.math.mul(lhs.steps[which], rhs.origin);
                    let right = self.math.mul(rhs.steps[which], lhs.origin);
                    self.math.add(left, right)
                });
                Affine { origin: self.math.mul(lhs.origin, rhs.origin), steps }
            }
            &Formula::Binary(opcode, ref operands) => {
                let (lhs, is_pointer) = (self.affine(&operands[0]), opcode == Opcode::AddPtr);
                let rhs = if is_pointer { self.wide(&operands[1]) } else { self.affine(&operands[1]) };
                self.combined(opcode, lhs, rhs)
            }
        }
    }

    /// By how much `bound` holds: it does where this is positive.
    pub fn margin(&mut self, bound: &Bound) -> Affine {
        let [low, high] = [&bound.low, &bound.high].map(|side| {
            let side = self.wide(side);
            // Far enough from the ends of an `i64` that nothing wraps.
            side.steps.into_iter().chain([side.origin]).for_each(|part| self.require_i32(part));
            side
        });
        let difference = self.combined(Opcode::SubI, high, low);
        let slack = self.math.number(Type::I64, (!bound.is_strict).into());
        Affine { origin: self.math.add(difference.origin, slack), ..difference }
    }

    /// A clamp is only read as a mask if neither side is negative, and no index of the tile leaves 32 bits.
    pub fn require_plain_clamp(&mut self, clamp: &Bound) {
        for (side, limit) in [(&clamp.low, MAX_START), (&clamp.high, 1 << 31)] {
            let origin = self.wide(side).origin;
            self.require_below(origin, limit);
        }
    }

    fn uniform(&mut self, origin: Value) -> Affine {
        let ty = if origin.ty(self.math.b.ir) == Type::I32 { Type::I32 } else { Type::I64 };
        Affine { origin, steps: [self.math.number(ty, 0); 3] }
    }

    fn combined(&mut self, opcode: Opcode, lhs: Affine, rhs: Affine) -> Affine {
        let on_steps = if opcode == Opcode::AddPtr { Opcode::AddI } else { opcode };
        let steps = POSITIONS.map(|which| self.math.binary(on_steps, lhs.steps[which], rhs.steps[which]));
        Affine { origin: self.math.binary(opcode, lhs.origin, rhs.origin), steps }
    }

    /// A matrix of `i32` has not wrapped if none of its corners has.
    fn wide(&mut self, formula: &Formula) -> Affine {
        let narrow = self.affine(formula);
        if narrow.origin.ty(self.math.b.ir) == Type::I64 {
            return narrow;
        }
        let (origin, steps) = (self.math.widened(narrow.origin), narrow.steps.map(|step| self.math.widened(step)));
        let mut corners = vec![origin];
        for which in POSITIONS.into_iter().filter(|&which| formula.varies_with(which)) {
            let side = self.math.mul(steps[which], self.last[which]);
            corners.extend(corners.clone().into_iter().map(|corner| self.math.add(corner, side)));
        }
        corners.into_iter().for_each(|corner| self.require_i32(corner));
        Affine { origin, steps }
    }
}
