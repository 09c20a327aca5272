//! Building the condition under which formulas, which wrap, mean what their polynomials say.

use warploom_dialect::ops::IntPredicate;
use warploom_dialect::{Builder, Opcode, Type, Value};

use super::formula::{Bound, Formula, TRIP};

/// The first element of a matrix, and what each row, column and trip adds, in its own wrapping type. Those of a pointer
/// are `i64`s that count elements.
#[derive(Clone, Copy)]
pub struct Affine {
    pub origin: Value,
    pub steps: [Value; 3],
}

pub struct Guard<'a, 'ir> {
    pub b: &'a mut Builder<'ir>,
    /// The last row, column and trip, as `i64`s below 2^31.
    last: [Value; 3],
    pub holds: Value,
}

impl<'a, 'ir> Guard<'a, 'ir> {
    pub fn new(b: &'a mut Builder<'ir>, last: [Value; 3]) -> Self {
        let mut guard = Self { holds: b.int(Type::I1, 1), b, last };
        guard.require_against(IntPredicate::Ult, last[TRIP], i32::MAX.into());
        guard
    }

    pub fn require(&mut self, predicate: IntPredicate, lhs: Value, rhs: Value) {
        let verdict = self.b.compare(predicate, lhs, rhs);
        self.holds = self.b.binary(Opcode::AndI, self.holds, verdict);
    }

    pub fn require_against(&mut self, predicate: IntPredicate, wide: Value, number: i64) {
        let number = self.b.int(Type::I64, number);
        self.require(predicate, wide, number);
    }

    /// Wrapping sums and products keep a matrix affine. Only widening one can break that, so only that is guarded.
    pub fn affine(&mut self, formula: &Formula) -> Affine {
        match formula {
            &Formula::Position(which) => {
                let steps = [0, 1, TRIP].map(|other| self.b.int(Type::I32, (other == which).into()));
                Affine { origin: self.b.int(Type::I32, 0), steps }
            }
            &Formula::Scalar(origin) => self.uniform(origin),
            &Formula::Constant(ty, number) => {
                let origin = self.b.int(ty, number);
                self.uniform(origin)
            }
            Formula::Extended(narrow) => self.wide(narrow),
            Formula::Binary(Opcode::MulI, factors) => {
                let [lhs, rhs] = factors.each_ref().map(|factor| self.affine(factor));
                let steps = [0, 1, TRIP].map(|which| {
                    let left = self.b.binary(Opcode::MulI, lhs.steps[which], rhs.origin);
                    let right = self.b.binary(Opcode::MulI, rhs.steps[which], lhs.origin);
                    self.b.binary(Opcode::AddI, left, right)
                });
                Affine { origin: self.b.binary(Opcode::MulI, lhs.origin, rhs.origin), steps }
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
            self.require_i32(side.origin);
            side.steps.into_iter().for_each(|step| self.require_i32(step));
            side
        });
        let (difference, slack) =
            (self.combined(Opcode::SubI, high, low), self.b.int(Type::I64, (!bound.is_strict).into()));
        Affine { origin: self.b.binary(Opcode::AddI, difference.origin, slack), ..difference }
    }

    fn uniform(&mut self, origin: Value) -> Affine {
        let ty = if origin.ty(self.b.ir).pointee(self.b.ir).is_some() { Type::I64 } else { origin.ty(self.b.ir) };
        Affine { origin, steps: [self.b.int(ty, 0); 3] }
    }

    fn combined(&mut self, opcode: Opcode, lhs: Affine, rhs: Affine) -> Affine {
        let on_steps = if opcode == Opcode::AddPtr { Opcode::AddI } else { opcode };
        let steps = [0, 1, TRIP].map(|which| self.b.binary(on_steps, lhs.steps[which], rhs.steps[which]));
        Affine { origin: self.b.binary(opcode, lhs.origin, rhs.origin), steps }
    }

    /// A matrix of `i32` has not wrapped if none of its corners has.
    fn wide(&mut self, formula: &Formula) -> Affine {
        let narrow = self.affine(formula);
        if narrow.origin.ty(self.b.ir) == Type::I64 {
            return narrow;
        }
        let mut extend = |value| self.b.cast(Opcode::ExtSI, value, Type::I64);
        let wide = Affine { origin: extend(narrow.origin), steps: narrow.steps.map(extend) };
        let mut corners = vec![wide.origin];
        for which in (0..=TRIP).filter(|&which| formula.varies_with(which)) {
            let side = self.b.binary(Opcode::MulI, wide.steps[which], self.last[which]);
            corners.extend(corners.clone().into_iter().map(|corner| self.b.binary(Opcode::AddI, corner, side)));
        }
        corners.into_iter().skip(1).for_each(|corner| self.require_i32(corner));
        wide
    }

    pub fn require_i32(&mut self, wide: Value) {
        if wide.op(self.b.ir).is_none_or(|op| op.opcode(self.b.ir) != Opcode::ExtSI) {
            let half = self.b.int(Type::I64, 1 << 31);
            let shifted = self.b.binary(Opcode::AddI, wide, half);
            self.require_against(IntPredicate::Ult, shifted, 1 << 32);
        }
    }
}
