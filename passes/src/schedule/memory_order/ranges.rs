//! The range check: whether the bytes of two accesses may overlap, computed by the kernel before the loop that has them.

use rustc_hash::{FxHashMap, FxHashSet};
use warploom_dialect::ops::{IntPredicate, MakeDescriptor};
use warploom_dialect::{Builder, Ir, Op, Opcode, Type, Value};

use super::access::{mask_of, named_operands};
use super::intervals::{CanCompute, Interval, Intervals};
use crate::analysis::descriptors::block_of;
use crate::analysis::roots::Root;
use crate::driver::arithmetic::Arithmetic;
use crate::schedule::raise::ENDLESS;

/// With more pairs than this, the check would cost more than it saves, and the rest go unchecked.
const MAX_PAIRS: usize = 64;

/// Two accesses that must keep their order if they touch the same bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pair {
    pub earlier: Op,
    pub later: Op,
    /// Whether no loop has gone round between them.
    pub is_same_trip: bool,
}

/// Builds, before `anchor`, the `i1` that says whether any of some pairs may overlap. Returns it, and those pairs.
pub fn check(ir: &mut Ir, anchor: Op, pairs: &[Pair], can_compute: CanCompute<'_>) -> (Option<Value>, FxHashSet<Pair>) {
    let before = anchor.prev(ir);
    let intervals = Intervals::new(Arithmetic::new(Builder::before(ir, anchor)), anchor, can_compute);
    let mut ranges = Ranges { intervals, known: FxHashMap::default() };
    let (mut verdicts, mut checked) = (Vec::new(), FxHashSet::default());
    for &pair in pairs {
        if !checked.contains(&pair)
            && checked.len() < MAX_PAIRS
            && let Some(verdict) = ranges.may_overlap(pair)
        {
            checked.insert(pair);
            verdicts.extend(Some(verdict).filter(|verdict| !verdicts.contains(verdict)));
        }
    }
    let may_overlap = (!verdicts.is_empty()).then(|| {
        let unsound = ranges.intervals.are_unsound();
        verdicts.into_iter().fold(unsound, |any, verdict| ranges.intervals.math.b.binary(Opcode::OrI, any, verdict))
    });

    // What was built on the way to a bound that could not be found goes again.
    let mut last = anchor.prev(ir);
    while let Some(op) = last.filter(|_| last != before) {
        last = op.prev(ir);
        if op.is_unused(ir) && Some(op.result(ir)) != may_overlap {
            ir.erase_op(op);
        }
    }
    (may_overlap, checked)
}

struct Ranges<'a> {
    intervals: Intervals<'a>,
    /// The addresses of the first and the last byte that each access may touch.
    known: FxHashMap<Op, Option<Interval>>,
}

impl Ranges<'_> {
    fn may_overlap(&mut self, Pair { earlier, later, is_same_trip }: Pair) -> Option<Value> {
        let ir = &*self.intervals.math.b.ir;
        if Root::accessed_by(ir, earlier)
            .is_some_and(|root| root != Root::Unknown && Root::accessed_by(ir, later) == Some(root))
        {
            // The ranges of two accesses to one buffer overlap in nearly any launch.
            let descriptor = of_separate_blocks(ir, earlier, later).filter(|_| is_same_trip)?;
            return self.rows_may_overlap(descriptor);
        }
        let (first, second) = (self.of(earlier)?, self.of(later)?);
        let math = &mut self.intervals.math;
        let starts_in_time =
            [(first, second), (second, first)].map(|(one, other)| math.compare(IntPredicate::Sle, one.low, other.high));
        Some(math.binary(Opcode::AndI, starts_in_time[0], starts_in_time[1]))
    }

    fn of(&mut self, access: Op) -> Option<Interval> {
        if let Some(&known) = self.known.get(&access) {
            return known;
        }
        let found = self.find(access);
        *self.known.entry(access).or_insert(found)
    }

    fn find(&mut self, access: Op) -> Option<Interval> {
        let ir = &*self.intervals.math.b.ir;
        let target = access.operand(ir, 0);
        let (elements, bytes) = match (target.element(ir).pointee(ir), block_of(ir, target)) {
            (Some(pointee), _) => {
                let (bytes, mask) = (pointee.element_bytes(ir), mask_of(ir, access));
                (self.intervals.of(target, mask)?, bytes)
            }
            (_, Some(block)) => {
                let bytes = block.element_bytes(ir);
                (self.through_descriptor(access, block)?, bytes)
            }
            _ => return None,
        };
        let within = self.intervals.math.number(Type::I64, i64::from(bytes.max(1)) - 1);
        Some(Interval { high: self.intervals.math.add(elements.high, within), ..elements })
    }

    /// The addresses of the elements of the descriptor's whole tensor. Along a dimension that has no end, only of those
    /// that the access reaches.
    fn through_descriptor(&mut self, access: Op, block: Type) -> Option<Interval> {
        let ir = &*self.intervals.math.b.ir;
        let maker = access.operand(ir, 0).defining_op::<MakeDescriptor>(ir)?;
        let (base, bytes, indices) = (maker.base(ir), block.element_bytes(ir), named_operands(ir, access, "indices"));
        let (shape, strides) = (maker.shape(ir).to_vec(), maker.strides(ir).to_vec());
        let (indices, block_shape) = (indices.to_vec(), block.shape(ir).to_vec());
        let starts_at_zero = maker.from_zero(ir).0;
        let mut addresses = if starts_at_zero { self.intervals.constant(0) } else { self.intervals.of(base, None)? };
        for (dim, (size, stride)) in shape.into_iter().zip(strides).enumerate() {
            let is_endless = size.constant_int(self.intervals.math.b.ir) == Some(ENDLESS);
            let (first, count) = match is_endless {
                true => {
                    (self.intervals.of(*indices.get(dim)?, None)?, self.intervals.constant(block_shape[dim].into()))
                }
                false => (self.intervals.constant(0), self.intervals.of(size, None)?),
            };
            let (past_the_last, minus_one) = (self.intervals.sum(first, count), self.intervals.constant(-1));
            let (last, stride) = (self.intervals.sum(past_the_last, minus_one), self.intervals.of(stride, None)?);
            let offsets = self.intervals.product(Interval { low: first.low, high: last.high }, stride);
            addresses = self.intervals.moved(addresses, offsets, bytes);
        }
        Some(addresses)
    }

    /// Whether two elements of a descriptor's tensor may have one address. They cannot if each stride spans all of the
    /// dimension after it.
    fn rows_may_overlap(&mut self, maker: MakeDescriptor) -> Option<Value> {
        let ir = &*self.intervals.math.b.ir;
        let (shape, strides) = (maker.shape(ir).to_vec(), maker.strides(ir).to_vec());
        let mut any = self.intervals.math.number(Type::I1, 0);
        for dim in 1..shape.len() {
            let [outer, size, inner] =
                [strides[dim - 1], shape[dim], strides[dim]].map(|part| self.intervals.of(part, None));
            let span = self.intervals.product(size?, inner?);
            let is_short = self.intervals.math.compare(IntPredicate::Slt, outer?.low, span.high);
            any = self.intervals.math.b.binary(Opcode::OrI, any, is_short);
        }
        Some(any)
    }
}

/// The descriptor through which both accesses go, if their indices differ by at least a block along some dimension.
fn of_separate_blocks(ir: &Ir, first: Op, second: Op) -> Option<MakeDescriptor> {
    let descriptor = Some(first.operand(ir, 0)).filter(|&descriptor| descriptor == second.operand(ir, 0))?;
    let [first, second] = [first, second].map(|op| named_operands(ir, op, "indices"));
    let are_apart = |((&first, &second), &size): ((&Value, &Value), &u32)| {
        let ((first, first_offset), (second, second_offset)) =
            (without_constant(ir, first), without_constant(ir, second));
        first == second && first_offset.wrapping_sub(second_offset).unsigned_abs() >= size
    };
    let is_separate = first.iter().zip(second).zip(block_of(ir, descriptor)?.shape(ir)).any(are_apart);
    descriptor.defining_op(ir).filter(|_| is_separate)
}

/// An `i32` as the sum of a value, if any, and a constant.
fn without_constant(ir: &Ir, mut value: Value) -> (Option<Value>, i32) {
    let mut offset = 0i32;
    loop {
        if let Some(number) = value.constant_int(ir) {
            return (None, offset.wrapping_add(number as i32));
        }
        let sum = value.op(ir).filter(|op| op.opcode(ir) == Opcode::AddI);
        let Some((rest, number)) = sum.and_then(|op| Some((op.operand(ir, 0), op.operand(ir, 1).constant_int(ir)?)))
        else {
            return (Some(value), offset);
        };
        (value, offset) = (rest, offset.wrapping_add(number as i32));
    }
}
