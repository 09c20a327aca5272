//! A scalar test that implies that all elements of a tensor are equal, by interval arithmetic at run time.
//!
//! Integers wrap, so an interval is an arc on the circle of all values: the numbers that are met when counting up from
//! `low` to `high`. Sums, differences and multiples of arcs are arcs whether or not they wrap, as long as they are shorter
//! than the circle. Only an op that reads its operand as a number, such as a comparison or a division, needs `low <= high`,
//! and that becomes part of the test.

mod scalars;

use warploom_dialect::ops::{CmpI, IntPredicate, MakeRange};
use warploom_dialect::{Ir, Op, OpView, Opcode, Type, Value};

use scalars::{Conditions, Scalars};

/// How many ops are looked at for one mask. This bounds the time, the stack and the cost of the test.
const MAX_STEPS: u32 = 128;

/// Builds a boolean for `user`, an op in `loop_op`, that is true only if every element of `mask` is `wanted`.
pub(super) fn all_are(ir: &mut Ir, mask: Value, wanted: bool, loop_op: Op, user: Op) -> Option<Value> {
    let mut prover = Prover { scalars: Scalars::new(ir, loop_op, user), steps_left: MAX_STEPS };
    let mut conditions = Conditions::new();
    let test = prover.mask(&mut conditions, mask, wanted).map(|()| prover.scalars.all(conditions));
    prover.scalars.keep_only(test.as_slice());
    test
}

/// Builds a boolean and a scalar before `loop_op`. The first is true only if every element of `integers` equals the
/// second. What `integers` is computed from must be known before the loop.
pub(super) fn only_value(ir: &mut Ir, integers: Value, loop_op: Op) -> Option<(Value, Value)> {
    let mut prover = Prover { scalars: Scalars::new(ir, loop_op, loop_op), steps_left: MAX_STEPS };
    let mut conditions = Conditions::new();
    let found = prover.interval(&mut conditions, integers).and_then(|Interval { low, high, .. }| {
        prover.scalars.require(&mut conditions, low, IntPredicate::Eq, high)?;
        Some([prover.scalars.all(conditions), low])
    });
    prover.scalars.keep_only(found.as_slice().as_flattened());
    found.map(|[test, value]| (test, value))
}

/// Holds every element of a tensor of integers.
#[derive(Clone, Copy)]
struct Interval {
    low: Value,
    high: Value,
    /// At least the distance from `low` up to `high`, and less than the number of values that the type has.
    width: u64,
}

/// Each method adds the conditions under which its answer holds, and gives `None` if it knows none that can be met.
struct Prover<'ir> {
    scalars: Scalars<'ir>,
    steps_left: u32,
}

impl Prover<'_> {
    /// The op that computes the elements of `value`, or the scalar that they all are.
    fn source(&mut self, mut value: Value) -> Option<Value> {
        use Opcode::{Broadcast, ExpandDims, Reshape, Splat, Trans};
        let ir = self.scalars.ir();
        loop {
            self.steps_left = self.steps_left.checked_sub(1)?;
            match value.op(ir).filter(|op| matches!(op.opcode(ir), Splat | Broadcast | ExpandDims | Reshape | Trans)) {
                Some(op) => value = op.operand(ir, 0),
                None => return Some(value),
            }
        }
    }

    /// Every element of `mask` is `wanted`.
    fn mask(&mut self, conditions: &mut Conditions, mask: Value, wanted: bool) -> Option<()> {
        let mask = self.source(mask)?;
        let ir = self.scalars.ir();
        if let Some(bits) = mask.constant_bits(ir) {
            return ((bits != 0) == wanted).then_some(());
        }
        if !mask.ty(ir).is_tensor(ir) {
            let wanted = self.scalars.number(Type::I1, wanted.into());
            return self.scalars.require(conditions, mask, IntPredicate::Eq, wanted);
        }
        let op = mask.op(ir)?;
        match (op.opcode(ir), wanted, op.operands(ir)) {
            (Opcode::AndI, true, &[lhs, rhs]) | (Opcode::OrI, false, &[lhs, rhs]) => {
                self.mask(conditions, lhs, wanted)?;
                self.mask(conditions, rhs, wanted)
            }
            (Opcode::AndI | Opcode::OrI, _, &[lhs, rhs]) => {
                self.either(conditions, [lhs, rhs], |this, conditions, side| this.mask(conditions, side, wanted))
            }
            (Opcode::XorI, _, &[lhs, rhs]) => {
                let inverts = rhs.constant_bits(ir)? != 0;
                self.mask(conditions, lhs, wanted != inverts)
            }
            (Opcode::Select, _, &[condition, if_true, if_false]) => {
                self.either(conditions, [(true, if_true), (false, if_false)], |this, conditions, (taken, arm)| {
                    this.mask(conditions, arm, wanted)?;
                    this.mask(conditions, condition, taken)
                })
            }
            (Opcode::CmpI, _, &[lhs, rhs]) => {
                let predicate = CmpI::wrap(op).predicate(ir);
                let (lhs, rhs) = (self.interval(conditions, lhs)?, self.interval(conditions, rhs)?);
                self.comparison(conditions, lhs, if wanted { predicate } else { predicate.opposite() }, rhs)
            }
            _ => None,
        }
    }

    /// `prove` succeeds for one of the two `cases`.
    fn either<T>(
        &mut self,
        conditions: &mut Conditions,
        cases: [T; 2],
        prove: impl Fn(&mut Self, &mut Conditions, T) -> Option<()>,
    ) -> Option<()> {
        let proofs = cases.map(|case| {
            let mut own = Conditions::new();
            prove(self, &mut own, case).map(|()| own)
        });
        match proofs {
            [Some(first), Some(second)] => {
                let (first, second) = (self.scalars.all(first), self.scalars.all(second));
                conditions.push(self.scalars.binary(Opcode::OrI, first, second));
            }
            [first, second] => conditions.extend(first.or(second)?),
        }
        Some(())
    }

    /// `predicate` holds between every number in `lhs` and every number in `rhs`.
    fn comparison(
        &mut self,
        conditions: &mut Conditions,
        lhs: Interval,
        predicate: IntPredicate,
        rhs: Interval,
    ) -> Option<()> {
        use IntPredicate::*;
        let (order, nearest_lhs, nearest_rhs) = match predicate {
            Slt | Sle => (Sle, lhs.high, rhs.low),
            Sgt | Sge => (Sle, lhs.low, rhs.high),
            Ult | Ule => (Ule, lhs.high, rhs.low),
            Ugt | Uge => (Ule, lhs.low, rhs.high),
            Eq => (Eq, lhs.low, rhs.low),
            Ne => {
                let apart = |this: &mut Self, own: &mut Conditions, side| this.comparison(own, lhs, side, rhs);
                return self.either(conditions, [Slt, Sgt], apart);
            }
        };
        self.scalars.require(conditions, lhs.low, order, lhs.high)?;
        self.scalars.require(conditions, rhs.low, order, rhs.high)?;
        self.scalars.require(conditions, nearest_lhs, predicate, nearest_rhs)
    }

    fn interval(&mut self, conditions: &mut Conditions, value: Value) -> Option<Interval> {
        let value = self.source(value)?;
        let ir = self.scalars.ir();
        let ty = Some(value.element(ir)).filter(|&ty| ty == Type::I32 || ty == Type::I64)?;
        let greatest_width = u64::MAX >> (64 - ty.element_bits(ir));
        if let Some(number) = value.constant_int(ir) {
            return Some(self.between(ty, number, number));
        }
        if !value.ty(ir).is_tensor(ir) {
            return Some(Interval { low: value, high: value, width: 0 });
        }
        let op = value.op(ir)?;
        let interval = match (op.opcode(ir), op.operands(ir)) {
            (Opcode::MakeRange, _) => {
                let (start, length) = (i64::from(MakeRange::wrap(op).start(ir)), i64::from(value.shape(ir)[0]));
                self.between(ty, start, start + length - 1)
            }
            // An index is replaced only where it is out of range, as in `where(i < n, i, 0)`.
            (Opcode::Select, &[condition, if_true, _]) => {
                self.mask(conditions, condition, true)?;
                self.interval(conditions, if_true)?
            }
            (Opcode::ExtUI, &[flags]) if flags.element(ir) == Type::I1 => {
                self.mask(conditions, flags, true)?;
                self.between(ty, 1, 1)
            }
            (opcode, &[src]) => {
                let src = self.interval(conditions, src)?;
                self.unary(conditions, opcode, src, ty)?
            }
            (opcode, &[lhs, rhs]) => {
                let (lhs, rhs) = (self.interval(conditions, lhs)?, self.interval(conditions, rhs)?);
                self.binary(conditions, opcode, lhs, rhs)?
            }
            _ => return None,
        };
        (interval.width <= greatest_width).then_some(interval)
    }

    fn between(&mut self, ty: Type, low: i64, high: i64) -> Interval {
        Interval { low: self.scalars.number(ty, low), high: self.scalars.number(ty, high), width: high.abs_diff(low) }
    }

    fn unary(&mut self, conditions: &mut Conditions, opcode: Opcode, src: Interval, ty: Type) -> Option<Interval> {
        use IntPredicate::{Sge, Sle, Ule};
        let Interval { low, high, width } = src;
        match opcode {
            Opcode::TruncI => {}
            Opcode::ExtSI => self.scalars.require(conditions, low, Sle, high)?,
            Opcode::ExtUI => self.scalars.require(conditions, low, Ule, high)?,
            Opcode::AbsI => {
                let greatest = i64::MAX >> (64 - ty.element_bits(self.scalars.ir()));
                let (zero, least) = (self.scalars.number(ty, 0), self.scalars.number(ty, -greatest));
                // The one integer below `least` is its own absolute value.
                self.scalars.require(conditions, low, Sge, least)?;
                self.scalars.require(conditions, low, Sle, high)?;
                let negated = self.scalars.binary(Opcode::SubI, zero, low);
                let high = self.scalars.binary(Opcode::MaxSI, negated, high);
                return Some(Interval { low: zero, high, width: greatest as u64 });
            }
            _ => return None,
        }
        Some(Interval { low: self.scalars.cast(opcode, low, ty), high: self.scalars.cast(opcode, high, ty), width })
    }

    fn binary(
        &mut self,
        conditions: &mut Conditions,
        opcode: Opcode,
        lhs: Interval,
        rhs: Interval,
    ) -> Option<Interval> {
        use IntPredicate::Sle;
        use Opcode::*;
        let ir = self.scalars.ir();
        let bits = i64::from(lhs.low.ty(ir).element_bits(ir));
        let constant = rhs.low.constant_int(ir).filter(|_| rhs.width == 0);
        let is_shift = constant.is_some_and(|count| (0..bits).contains(&count));
        let (lows, highs, width) = match opcode {
            AddI => ([lhs.low, rhs.low], [lhs.high, rhs.high], lhs.width.checked_add(rhs.width)?),
            SubI => ([lhs.low, rhs.high], [lhs.high, rhs.low], lhs.width.checked_add(rhs.width)?),
            MulI => {
                let (first, last) = if constant? < 0 { (lhs.high, lhs.low) } else { (lhs.low, lhs.high) };
                ([first, rhs.low], [last, rhs.low], lhs.width.checked_mul(constant?.unsigned_abs())?)
            }
            ShlI if is_shift => ([lhs.low, rhs.low], [lhs.high, rhs.low], lhs.width.checked_mul(1 << constant?)?),
            ShrSI if is_shift => {
                self.scalars.require(conditions, lhs.low, Sle, lhs.high)?;
                ([lhs.low, rhs.low], [lhs.high, rhs.low], lhs.width)
            }
            MinSI | MaxSI => {
                self.scalars.require(conditions, lhs.low, Sle, lhs.high)?;
                self.scalars.require(conditions, rhs.low, Sle, rhs.high)?;
                ([lhs.low, rhs.low], [lhs.high, rhs.high], lhs.width.max(rhs.width))
            }
            DivSI if rhs.width == 0 => {
                let (one, divisor) = (self.scalars.number(rhs.low.ty(ir), 1), rhs.low);
                self.scalars.require(conditions, one, Sle, divisor)?;
                self.scalars.require(conditions, lhs.low, Sle, lhs.high)?;
                // The test itself must not divide by zero.
                let divisor = self.scalars.binary(MaxSI, divisor, one);
                ([lhs.low, divisor], [lhs.high, divisor], lhs.width)
            }
            RemSI if rhs.width == 0 => return self.remainder(conditions, lhs, rhs.low),
            _ => return None,
        };
        let [low, high] = [lows, highs].map(|[lhs, rhs]| self.scalars.binary(opcode, lhs, rhs));
        Some(Interval { low, high, width })
    }

    fn remainder(&mut self, conditions: &mut Conditions, dividend: Interval, divisor: Value) -> Option<Interval> {
        use IntPredicate::{Sle, Slt};
        let (ty, constant) = (divisor.ty(self.scalars.ir()), divisor.constant_int(self.scalars.ir()));
        let zero = self.scalars.number(ty, 0);
        self.scalars.require(conditions, zero, Sle, dividend.low)?;
        self.scalars.require(conditions, dividend.low, Sle, dividend.high)?;
        match constant {
            Some(..=0) => None,
            Some(period) if period as u64 <= dividend.width => Some(self.between(ty, 0, period - 1)),
            // The interval is shorter than a period, so its ends stay in order unless a new period starts within it.
            Some(_) => {
                let [low, high] =
                    [dividend.low, dividend.high].map(|end| self.scalars.binary(Opcode::RemSI, end, divisor));
                self.scalars.require(conditions, low, Sle, high)?;
                Some(Interval { low, high, ..dividend })
            }
            // Dividing would cost too much. Such a remainder is there to keep the last tile's indices in range.
            None => self.scalars.require(conditions, dividend.high, Slt, divisor).map(|()| dividend),
        }
    }
}
