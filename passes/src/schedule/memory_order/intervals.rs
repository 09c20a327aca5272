//! Builds scalars that bound an integer or a pointer over all its elements, and over all trips of the loops around it.
//!
//! The bounds are `i64`s that never wrap. They describe the kernel's own arithmetic only while that does not wrap either
//! and its factors are not negative, so the code also finds out [whether that is so](Intervals::are_unsound).

use warploom_dialect::ops::{CmpI, For, IntPredicate, Load, MakeRange, While};
use warploom_dialect::{Ir, Op, OpView, Opcode, Type, Value, ValueDef, ValueMap};

use crate::analysis::slice;
use crate::analysis::views::{Positions, viewed};
use crate::driver::arithmetic::Arithmetic;
use crate::schedule::raise::progression;

/// An address takes about a tenth as many ops. The limit keeps shared operands from making the tree explode.
const MAX_NODES: u32 = 1024;
/// Values of `i32`, and all factors, must be below 2^31. So a product cannot wrap.
const SMALL_BITS: u32 = 31;
/// Other values of `i64` must be below 2^48. So no sum of them can wrap, in elements or in bytes.
const LARGE_BITS: u32 = 48;

/// Whether all who need the bounds can have a value.
pub type CanCompute<'a> = &'a dyn Fn(&Ir, Value) -> bool;

/// Both ends are included.
#[derive(Clone, Copy, Debug)]
pub struct Interval {
    pub low: Value,
    pub high: Value,
}

/// A tensor, with the dimension of the access that each of its own dimensions runs along.
type Placed = (Value, Positions);

/// `value < limit`, or `value <= limit`, at every element that matters.
#[derive(Clone)]
struct Fact {
    value: Placed,
    limit: Placed,
    is_strict: bool,
}

pub struct Intervals<'a> {
    pub math: Arithmetic<'a>,
    /// The op before which the bounds are computed. What is known there needs no bounding.
    anchor: Op,
    can_compute: CanCompute<'a>,
    facts: Vec<Fact>,
    fuel: u32,
    /// The numbers that must not be negative, each with the number of bits that it must fit in.
    required: Vec<(Value, u32)>,
}

impl<'a> Intervals<'a> {
    pub fn new(math: Arithmetic<'a>, anchor: Op, can_compute: CanCompute<'a>) -> Self {
        Self { math, anchor, can_compute, facts: Vec::new(), fuel: 0, required: Vec::new() }
    }

    /// The bounds of `value` at the elements where `mask` is true.
    pub fn of(&mut self, value: Value, mask: Option<Value>) -> Option<Interval> {
        let positions: Positions = (0..value.shape(self.ir()).len()).map(Some).collect();
        let required = self.required.len();
        self.fuel = MAX_NODES;
        let found = self.given(mask.map(|mask| (mask, positions.clone())), (value, positions));
        if found.is_none() {
            self.required.truncate(required);
        }
        found
    }

    /// The `i1` that says that some bound cannot be trusted.
    pub fn are_unsound(&mut self) -> Value {
        let [small, large] = [SMALL_BITS, LARGE_BITS].map(|width| {
            let (zero, limit) = (self.math.number(Type::I64, 0), self.math.number(Type::I64, 1 << width));
            let numbers = self.required.iter().filter(|required| required.1 == width);
            let bits = numbers.fold(zero, |bits, &(number, _)| self.math.binary(Opcode::OrI, bits, number));
            self.math.compare(IntPredicate::Uge, bits, limit)
        });
        self.math.b.binary(Opcode::OrI, small, large)
    }

    pub fn constant(&mut self, number: i64) -> Interval {
        let point = self.math.number(Type::I64, number);
        Interval { low: point, high: point }
    }

    pub fn sum(&mut self, lhs: Interval, rhs: Interval) -> Interval {
        self.pairwise(Opcode::AddI, lhs, rhs)
    }

    pub fn product(&mut self, lhs: Interval, rhs: Interval) -> Interval {
        let (lhs, rhs) = (self.require_small(lhs), self.require_small(rhs));
        let product = self.pairwise(Opcode::MulI, lhs, rhs);
        self.require_large(product)
    }

    /// `pointer` moved by `elements` of this many bytes each.
    pub fn moved(&mut self, pointer: Interval, elements: Interval, bytes: u32) -> Interval {
        let (elements, size) = (self.require_large(elements), self.constant(bytes.into()));
        let distance = self.pairwise(Opcode::MulI, elements, size);
        self.sum(pointer, distance)
    }

    fn ir(&self) -> &Ir {
        self.math.b.ir
    }

    /// The bounds of `placed` where `condition` is true.
    fn given(&mut self, condition: Option<Placed>, placed: Placed) -> Option<Interval> {
        let known = self.facts.len();
        condition.into_iter().for_each(|condition| self.learn(condition));
        let found = self.bounded(placed);
        self.facts.truncate(known);
        found
    }

    /// Takes note of the upper bounds that `condition` implies.
    fn learn(&mut self, (condition, positions): Placed) {
        let ir = &*self.math.b.ir;
        let mut pending = vec![viewed(ir, condition, positions)];
        while let Some((condition, positions)) = pending.pop().filter(|_| self.fuel > 0) {
            self.fuel -= 1;
            let Some(op) = condition.op(ir) else { continue };
            let operand = |index: usize| viewed(ir, op.operand(ir, index), positions.clone());
            if op.opcode(ir) == Opcode::AndI {
                pending.extend([operand(0), operand(1)]);
            } else if let Some((low, is_strict)) = op.view::<CmpI>(ir).and_then(|op| op.predicate(ir).lesser_operand())
            {
                self.facts.push(Fact { value: operand(low), limit: operand(1 - low), is_strict });
            }
        }
    }

    /// The bounds of `placed`, narrowed by the facts about it.
    fn bounded(&mut self, (value, positions): Placed) -> Option<Interval> {
        self.fuel = self.fuel.checked_sub(1)?;
        let placed = viewed(self.ir(), value, positions);
        let mut interval = self.computed(placed.clone())?;
        for fact in self.facts.iter().filter(|fact| fact.value == placed).cloned().collect::<Vec<_>>() {
            // A limit may be computed from the value that it limits, so no facts apply to it.
            let facts = std::mem::take(&mut self.facts);
            let limit = self.unwrapped(fact.limit);
            self.facts = facts;
            let Some(limit) = limit else { continue };
            interval = self.require_unwrapped(interval, placed.0);
            let slack = self.math.number(Type::I64, fact.is_strict.into());
            let highest = self.math.binary(Opcode::SubI, limit.high, slack);
            interval.high = self.math.binary(Opcode::MinSI, interval.high, highest);
        }
        Some(interval)
    }

    /// The same, for an op that needs the number itself and not only its low bits.
    fn unwrapped(&mut self, placed: Placed) -> Option<Interval> {
        let interval = self.bounded(placed.clone())?;
        Some(self.require_unwrapped(interval, placed.0))
    }

    fn scalar(&mut self, value: Value) -> Option<Interval> {
        self.unwrapped((value, Positions::new()))
    }

    fn computed(&mut self, (value, positions): Placed) -> Option<Interval> {
        use Opcode::*;
        let ir = self.ir();
        let (element, is_scalar) = (value.element(ir), !value.ty(ir).is_tensor(ir));
        let pointee = element.pointee(ir);
        (matches!(element, Type::I32 | Type::I64) || pointee.is_some()).then_some(())?;
        if let Some(number) = value.constant_int(ir) {
            let constant = self.constant(number);
            return Some(if element == Type::I64 { self.require_large(constant) } else { constant });
        }
        if is_scalar && self.is_known(value) {
            return Some(self.point(value));
        }
        // A graph compiler loads a row's index as a tensor of one element.
        let is_single = value.shape(ir).iter().all(|&size| size == 1);
        if is_single && self.is_known(value) && is_loaded(ir, value) {
            let scalar = self.math.b.simple(Unsplat, element, &[value]);
            return Some(self.point(scalar));
        }
        let Some(op) = value.op(ir) else { return self.of_argument(value) };
        let (opcode, bytes) = (op.opcode(ir), pointee.map_or(1, |pointee| pointee.element_bytes(ir)));
        let operands: Vec<Placed> = op.operands(ir).iter().map(|&operand| (operand, positions.clone())).collect();
        let operand = |index: usize| operands[index].clone();
        Some(match opcode {
            ProgramId | NumPrograms => {
                let copy = self.math.b.clone_op(op, &mut ValueMap::default()).result(self.ir());
                self.point(copy)
            }
            Opcode::MakeRange => {
                let range = self::MakeRange::wrap(op);
                let ends = [range.start(ir), range.end(ir) - 1];
                let [low, high] = ends.map(|end| self.math.number(Type::I64, end.into()));
                Interval { low, high }
            }
            Splat => self.bounded((operands[0].0, Positions::new()))?,
            Bitcast if pointee.is_some() => self.bounded(operand(0))?,
            ExtSI | ExtUI => self.unwrapped(operand(0))?,
            TruncI => self.bounded(operand(0))?,
            AddI | MulI | SubI => {
                let (lhs, rhs) = (self.bounded(operand(0))?, self.bounded(operand(1))?);
                match opcode {
                    AddI => self.sum(lhs, rhs),
                    MulI => self.product(lhs, rhs),
                    _ => self.pairwise(SubI, lhs, Interval { low: rhs.high, high: rhs.low }),
                }
            }
            ShlI | ShrSI | ShrUI => {
                let amount = operands[1].0.constant_int(ir).filter(|amount| (0..31).contains(amount))?;
                let (lhs, factor) = (self.unwrapped(operand(0))?, self.constant(1 << amount));
                if opcode == ShlI { self.product(lhs, factor) } else { self.quotient(lhs, factor) }
            }
            DivSI | DivUI | RemSI | RemUI | MinSI | MaxSI | AndI => {
                let (lhs, rhs) = (self.unwrapped(operand(0))?, self.unwrapped(operand(1))?);
                match opcode {
                    DivSI | DivUI => self.quotient(lhs, rhs),
                    MinSI | MaxSI => self.pairwise(opcode, lhs, rhs),
                    AndI => self.up_to_both(lhs.high, rhs.high),
                    _ => {
                        let largest = self.largest_remainder(rhs);
                        self.up_to_both(lhs.high, largest)
                    }
                }
            }
            Select => {
                let condition = Some(operand(0)).filter(|(condition, _)| condition.shape(ir) == value.shape(ir));
                let (if_true, if_false) = (self.given(condition, operand(1))?, self.bounded(operand(2))?);
                let low = self.math.binary(MinSI, if_true.low, if_false.low);
                Interval { low, high: self.math.binary(MaxSI, if_true.high, if_false.high) }
            }
            AddPtr => {
                let (pointer, offset) = (self.bounded(operand(0))?, self.unwrapped(operand(1))?);
                self.moved(pointer, offset, bytes)
            }
            _ => return None,
        })
    }

    /// Whether a value is there to be used before the anchor.
    fn is_known(&self, value: Value) -> bool {
        let ir = self.ir();
        let user = value.block(ir).and_then(|block| self.anchor.ancestor_in(ir, block));
        let dominates = user.is_some_and(|user| value.op(ir).is_none_or(|op| op.is_before(ir, user)));
        dominates && (self.can_compute)(ir, value)
    }

    fn point(&mut self, scalar: Value) -> Interval {
        let ty = scalar.ty(self.ir());
        let wide = self.math.widened(scalar);
        let point = Interval { low: wide, high: wide };
        if ty == Type::I64 { self.require_large(point) } else { point }
    }

    /// The bounds of a scalar that a loop counts up.
    fn of_argument(&mut self, value: Value) -> Option<Interval> {
        let ir = self.ir();
        let owner = value.block(ir)?.parent(ir).filter(|_| !value.ty(ir).is_tensor(ir))?;
        if let Some(while_op) = owner.view::<While>(ir) {
            return self.of_while_counter(while_op, value);
        }
        let (for_op, first, step) = progression(ir, value)?;
        let bytes = value.ty(ir).pointee(ir).map(|pointee| pointee.element_bytes(ir));
        let (limit, is_induction) = (for_op.upper(ir), value == for_op.induction_variable(ir));
        let (first, step) = (self.bounded((first, Positions::new()))?, self.scalar(step)?);
        let trips = self.trips(for_op)?;
        let distance = self.product(trips, step);
        let mut interval = match bytes {
            Some(bytes) => self.moved(first, distance, bytes),
            None => self.sum(first, distance),
        };
        if is_induction && first.low != first.high {
            let limit = self.scalar(limit)?;
            let below = self.one_less(limit.high);
            interval.high = self.math.binary(Opcode::MinSI, interval.high, below);
        }
        Some(interval)
    }

    /// The numbers of the trips of a loop, from 0.
    fn trips(&mut self, for_op: For) -> Option<Interval> {
        let [lower, upper, step] = [0, 1, 2].map(|index| for_op.operand(self.ir(), index));
        let (lower, upper, step) = (self.scalar(lower)?, self.scalar(upper)?, self.scalar(step)?);
        let (zero, length) = (self.math.number(Type::I64, 0), self.math.binary(Opcode::SubI, upper.high, lower.low));
        let reach = self.one_less(length);
        let reach = self.math.binary(Opcode::MaxSI, reach, zero);
        Some(self.quotient(Interval { low: zero, high: reach }, step))
    }

    /// The bounds of `i` in the body of `while i < limit: ...; i += step`.
    fn of_while_counter(&mut self, while_op: While, value: Value) -> Option<Interval> {
        let ir = self.ir();
        let (before, body) = (while_op.before(ir).entry(ir), while_op.after(ir).entry(ir));
        let index_in = |block, value: Value| match value.def(ir) {
            ValueDef::Argument(own, index) if own == block => Some(index as usize),
            _ => None,
        };
        let tested = before.terminator(ir).operand(ir, 1 + index_in(body, value)?);
        let carried = index_in(before, tested)?;
        let test = before.terminator(ir).operand(ir, 0).defining_op::<CmpI>(ir)?;
        let (low, _) = test
            .predicate(ir)
            .lesser_operand()
            .filter(|&(low, is_strict)| is_strict && test.operand(ir, low) == tested)?;
        let next = body.terminator(ir).operand(ir, carried).op(ir).filter(|op| op.opcode(ir) == Opcode::AddI)?;
        let step = next.operand(ir, 1 - next.operands(ir).iter().position(|&operand| operand == value)?);

        let [first, limit, step] = [while_op.inits(ir)[carried], test.operand(ir, 1 - low), step];
        let (first, limit, step) = (self.scalar(first)?, self.scalar(limit)?, self.scalar(step)?);
        // The last step must not wrap, or the loop would go on from a negative number.
        let past_the_end = self.sum(limit, step);
        self.require_unwrapped(past_the_end, value);
        Some(Interval { low: first.low, high: self.one_less(limit.high) })
    }

    fn pairwise(&mut self, opcode: Opcode, lhs: Interval, rhs: Interval) -> Interval {
        Interval { low: self.math.binary(opcode, lhs.low, rhs.low), high: self.math.binary(opcode, lhs.high, rhs.high) }
    }

    fn one_less(&mut self, number: Value) -> Value {
        let one = self.math.number(Type::I64, 1);
        self.math.binary(Opcode::SubI, number, one)
    }

    /// From zero to the lesser of two numbers.
    fn up_to_both(&mut self, first: Value, second: Value) -> Interval {
        Interval { low: self.math.number(Type::I64, 0), high: self.math.binary(Opcode::MinSI, first, second) }
    }

    /// A divisor of zero gives any result, so the kernel cannot have one where it matters.
    fn at_least_one(&mut self, divisor: Value) -> Value {
        let one = self.math.number(Type::I64, 1);
        self.math.binary(Opcode::MaxSI, divisor, one)
    }

    fn largest_remainder(&mut self, divisor: Interval) -> Value {
        let largest = self.at_least_one(divisor.high);
        self.one_less(largest)
    }

    /// Divides in 32 bits, which takes a fraction of the instructions.
    fn quotient(&mut self, dividend: Interval, divisor: Interval) -> Interval {
        let (dividend, divisor) = (self.require_small(dividend), self.require_small(divisor));
        let [low, high] = [(dividend.low, divisor.high), (dividend.high, divisor.low)].map(|(dividend, divisor)| {
            let (dividend, divisor) = (self.math.narrowed(dividend), self.math.narrowed(divisor));
            let one = self.math.number(Type::I32, 1);
            let divisor = self.math.binary(Opcode::MaxSI, divisor, one);
            let quotient = self.math.binary(Opcode::DivUI, dividend, divisor);
            self.math.widened(quotient)
        });
        Interval { low, high }
    }

    fn require_unwrapped(&mut self, interval: Interval, value: Value) -> Interval {
        match value.element(self.ir()) {
            Type::I32 => self.require_small(interval),
            Type::I64 => self.require_large(interval),
            _ => interval,
        }
    }

    fn require_small(&mut self, interval: Interval) -> Interval {
        self.require(interval, SMALL_BITS)
    }

    fn require_large(&mut self, interval: Interval) -> Interval {
        self.require(interval, LARGE_BITS)
    }

    fn require(&mut self, interval: Interval, width: u32) -> Interval {
        for end in [interval.low, interval.high] {
            let fits = end.constant_int(self.ir()).is_some_and(|number| (0..1 << width).contains(&number));
            if !fits && !self.required.iter().any(|&(other, bits)| other == end && bits <= width) {
                self.required.push((end, width));
            }
        }
        interval
    }
}

fn is_loaded(ir: &Ir, value: Value) -> bool {
    let sources = slice::sources(ir, [].into_iter(), [value].into_iter());
    sources.iter().any(|source| source.defining_op::<Load>(ir).is_some())
}
