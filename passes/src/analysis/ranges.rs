//! Range analysis: the least and the greatest value that any element of an integer can have.
//!
//! It assumes nothing. Integers wrap, so a result that may overflow can be anything, and so can a parameter, a loaded
//! value, what a loop carries, and the result of a division whose divisor may be zero.

use cranelift_entity::SecondaryMap;
use warploom_dialect::ops::{CmpI, For, IntPredicate, MakeRange};
use warploom_dialect::{Ir, Op, OpView, Opcode, Value};

/// Signed integers from `min` to `max`, both included. The boolean `true` is -1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Range {
    pub min: i128,
    pub max: i128,
}

impl Range {
    pub fn point(number: i128) -> Self {
        Self { min: number, max: number }
    }

    /// Every integer of `width` bits.
    pub fn full(width: u32) -> Self {
        let half = 1 << (width - 1);
        Self { min: -half, max: half - 1 }
    }

    pub fn as_point(self) -> Option<i128> {
        (self.min == self.max).then_some(self.min)
    }

    pub fn contains(self, other: Self) -> bool {
        self.min <= other.min && other.max <= self.max
    }

    fn is_non_negative(self) -> bool {
        self.min >= 0
    }

    fn union(self, other: Self) -> Self {
        Self { min: self.min.min(other.min), max: self.max.max(other.max) }
    }

    /// Its `min` is above its `max` if the two have no number in common.
    pub fn intersection(self, other: Self) -> Self {
        Self { min: self.min.max(other.min), max: self.max.min(other.max) }
    }

    /// The results of `combine`, which is monotonic in each operand wherever the other stays fixed.
    fn corners(self, other: Self, combine: impl Fn(i128, i128) -> i128) -> Self {
        let with = |number| Self::point(combine(number, other.min)).union(Self::point(combine(number, other.max)));
        with(self.min).union(with(self.max))
    }

    /// The answer of `predicate` for every number here against every number in `other`, if that is always the same.
    pub fn compare(self, predicate: IntPredicate, other: Self) -> Option<bool> {
        use IntPredicate::*;
        let is_unsigned = matches!(predicate, Ult | Ule | Ugt | Uge);
        if is_unsigned && !(self.is_non_negative() && other.is_non_negative()) {
            return None;
        }
        let (always, never) = match predicate {
            Eq => (self.as_point().is_some() && self == other, self.max < other.min || other.max < self.min),
            Slt | Ult => (self.max < other.min, self.min >= other.max),
            Sgt | Ugt => (self.min > other.max, self.max <= other.min),
            Ne | Sge | Uge | Sle | Ule => return self.compare(predicate.opposite(), other).map(|answer| !answer),
        };
        (always || never).then_some(always)
    }

    /// The dividends that are their own remainder by every divisor here, as signed integers.
    pub fn remainders_unchanged(self) -> Option<Self> {
        (self.min > 0).then(|| Self { min: 1 - self.min, max: self.min - 1 })
    }
}

/// A [`Range`] for each integer of a module.
pub struct Ranges {
    /// `None` where nothing is known.
    known: SecondaryMap<Value, Option<Range>>,
}

impl Ranges {
    pub fn new(ir: &Ir) -> Self {
        let mut ranges = Self { known: SecondaryMap::with_capacity(ir.value_capacity()) };
        ranges.visit_regions(ir, ir.root());
        ranges
    }

    /// `None` if the elements of `value` are not integers.
    pub fn of(&self, ir: &Ir, value: Value) -> Option<Range> {
        self.known[value].or_else(|| value.element(ir).as_int(ir).map(Range::full))
    }

    /// What `ask` says of the ranges on the trips of `op` that come before the one with `index`.
    pub fn before_index<T>(&mut self, ir: &Ir, op: For, index: i64, ask: impl FnOnce(&Self) -> T) -> T {
        let variable = op.induction_variable(ir);
        let all_trips = self.known[variable];
        self.known[variable] = self.counter(ir, op, Some(Range::point(index.into())));
        self.visit_regions(ir, *op);
        let answer = ask(self);
        self.known[variable] = all_trips;
        self.visit_regions(ir, *op);
        answer
    }

    fn visit_regions(&mut self, ir: &Ir, parent: Op) {
        for op in parent.blocks(ir).flat_map(|block| block.ops(ir)) {
            if let Some(counted) = op.view::<For>(ir) {
                self.known[counted.induction_variable(ir)] = self.counter(ir, counted, self.of(ir, counted.upper(ir)));
            }
            self.visit_regions(ir, op);
            for (index, &result) in op.results(ir).iter().enumerate() {
                let Some(width) = result.element(ir).as_int(ir) else { continue };
                let unwrapped = self.result(ir, op, index, width);
                self.known[result] = unwrapped.filter(|&range| Range::full(width).contains(range));
            }
        }
    }

    fn counter(&self, ir: &Ir, op: For, upper: Option<Range>) -> Option<Range> {
        let (lower, upper, step) = (self.of(ir, op.lower(ir))?, upper?, self.of(ir, op.step(ir))?);
        let longest = Some(upper.max - 1 - lower.min).filter(|&distance| distance >= 0)?;
        let reached = match (lower.as_point(), step.as_point()) {
            (Some(_), Some(step @ 1..)) => longest - longest % step,
            _ => longest,
        };
        Some(Range { min: lower.min, max: lower.min + reached })
    }

    /// What result `index` of `op`, an integer of `width` bits, would be if it did not wrap.
    fn result(&self, ir: &Ir, op: Op, index: usize, width: u32) -> Option<Range> {
        use Opcode::*;
        let operand = |index: usize| self.of(ir, op.operand(ir, index));
        match op.opcode(ir) {
            Constant => op.result(ir).constant_int(ir).map(|number| Range::point(number.into())),
            ProgramId | NumPrograms => Some(Range { min: 0, ..Range::full(width) }),
            MakeRange => {
                let range = self::MakeRange::wrap(op);
                Some(Range { min: range.start(ir).into(), max: i128::from(range.end(ir)) - 1 })
            }
            Splat | Unsplat | Broadcast | ExpandDims | Reshape | Trans | ConvertLayout | Split | Gather => operand(0),
            Join | Cat => Some(operand(0)?.union(operand(1)?)),
            ExtSI | TruncI => operand(0),
            ExtUI => Some(without_sign(operand(0)?, op.operand(ir, 0).ty(ir).element_bits(ir))),
            Select => match operand(0)?.as_point() {
                Some(0) => operand(2),
                Some(_) => operand(1),
                None => Some(operand(1)?.union(operand(2)?)),
            },
            If => {
                let yielded = |arm: usize| self.of(ir, op.regions(ir)[arm].entry(ir).terminator(ir).operand(ir, index));
                Some(yielded(0)?.union(yielded(1)?))
            }
            CmpI => {
                let answer = operand(0)?.compare(self::CmpI::wrap(op).predicate(ir), operand(1)?)?;
                Some(Range::point(if answer { -1 } else { 0 }))
            }
            opcode if op.operands(ir).len() == 2 => binary(opcode, operand(0)?, operand(1)?, width),
            _ => None,
        }
    }
}

/// The numbers that integers of `width` bits in `range` are when they are read as unsigned.
fn without_sign(range: Range, width: u32) -> Range {
    if range.is_non_negative() { range } else { Range { min: 0, max: (1 << width) - 1 } }
}

fn binary(opcode: Opcode, a: Range, b: Range, width: u32) -> Option<Range> {
    use Opcode::*;
    let (is_divisor, is_shift) = (b.min > 0, Range { min: 0, max: i128::from(width) - 1 }.contains(b));
    let a = if matches!(opcode, DivUI | RemUI | ShrUI) { without_sign(a, width) } else { a };
    Some(match opcode {
        AddI => a.corners(b, |a, b| a + b),
        SubI => a.corners(b, |a, b| a - b),
        MulI => a.corners(b, |a, b| a * b),
        DivSI | DivUI if is_divisor => a.corners(b, |a, b| a / b),
        RemSI | RemUI if b.remainders_unchanged()?.contains(a) => a,
        // A remainder has the sign of the dividend, and is no further from zero.
        RemSI | RemUI => Range { min: a.min.clamp(1 - b.max, 0), max: a.max.clamp(0, b.max - 1) },
        ShlI if is_shift => a.corners(b, |a, b| a << b),
        ShrSI | ShrUI if is_shift => a.corners(b, |a, b| a >> b),
        MinSI => a.corners(b, i128::min),
        MaxSI => a.corners(b, i128::max),
        AndI | MinUI => {
            let bounds = [a, b].into_iter().filter(|operand| operand.is_non_negative());
            Range { min: 0, max: bounds.map(|operand| operand.max).min()? }
        }
        OrI | XorI | MaxUI if a.is_non_negative() && b.is_non_negative() => {
            let bits = i128::BITS - (a.max | b.max).leading_zeros();
            Range { min: 0, max: (1 << bits) - 1 }
        }
        _ => return None,
    })
}
