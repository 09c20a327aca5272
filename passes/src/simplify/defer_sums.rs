//! Finishes after its loop a reduction that the loop only accumulates. Until then each thread keeps its own share.
//!
//! ```text
//! for iter_args(%total) {                     for iter_args(%shares) {
//!   yield %total * %decay + sum(%p)             yield %shares * %decay + sum within each thread(%p)
//! }                                           }
//!                                             %total = sum(%shares)
//! ```
//!
//! That takes the shuffles and barriers out of the loop. It is exact for integers, minima and maxima, and changes the order
//! of a float sum.

use warploom_dialect::layout::{Encoding, EncodingKind, Layout, Level};
use warploom_dialect::ops::{For, IntPredicate, MakeRange, MulF, Reduce, SubF};
use warploom_dialect::{Builder, Dims, Ir, Op, OpView, Opcode, Type, Value, ValueMap};

use crate::analysis::axis::HINTS;
use crate::analysis::monoid::Monoid;
use crate::driver::dce::erase_if_unused;

pub fn run(ir: &mut Ir) {
    for mut reduce in ir.root().find_all::<Reduce>(ir) {
        // What is left after one loop may be accumulated by the loop around it.
        while let Some(accumulation) = Accumulation::find(ir, reduce) {
            reduce = accumulation.defer(ir);
        }
    }
}

/// A reduction that a loop does nothing with but combine with a carried value, by the reduction's own op.
struct Accumulation {
    for_op: For,
    /// Of the total among the carried values.
    index: usize,
    reduce: Reduce,
    monoid: Monoid,
    update: Op,
    /// What the total is multiplied by in each trip.
    decay: Option<Value>,
}

impl Accumulation {
    fn find(ir: &Ir, reduce: Reduce) -> Option<Self> {
        let (for_op, monoid) = (reduce.parent(ir)?.view::<For>(ir)?, Monoid::of(ir, *reduce)?);
        let terms = reduce.srcs(ir)[0];
        let parts = parts_of_axis(&terms.ty(ir).layout(ir)?, reduce.axis(ir) as usize);
        if !may_reorder(monoid) || parts.iter().all(|part| part.is_in_registers) {
            return None;
        }
        let slot = reduce.result(ir).only_use(ir).filter(|slot| slot.op.opcode(ir) == monoid.opcode)?;
        let (update, end) = (slot.op, for_op.body(ir).terminator(ir));
        let index = update.result(ir).only_use(ir).filter(|it| it.op == end)?.index as usize;
        let (total, before) = (for_op.carried(ir)[index], update.operand(ir, 1 - slot.index as usize));
        let total_slot = total.only_use(ir)?;
        if before == total {
            return Some(Self { for_op, index, reduce, monoid, update, decay: None });
        }

        // Scaling the shares one by one is safe if they cannot cancel, and if a share of zero never meets an infinite factor.
        let product = before.defining_op::<MulF>(ir).filter(|product| **product == total_slot.op)?;
        let factor = product.operand(ir, 1 - total_slot.index as usize);
        let is_sum_of_exponentials = monoid.opcode == Opcode::AddF && exponent(ir, terms).is_some();
        let may_scale = is_sum_of_exponentials && before.only_use(ir).is_some() && is_at_most_one(ir, factor);
        may_scale.then_some(Self { for_op, index, reduce, monoid, update, decay: Some(factor) })
    }

    /// Returns the reduction after the loop.
    fn defer(self, ir: &mut Ir) -> Reduce {
        let Self { for_op, index, reduce, monoid, update, decay } = self;
        let (init, total, out) = (for_op.inits(ir)[index], for_op.carried(ir)[index], for_op.outs(ir)[index]);
        let (axis, total_type, users) = (reduce.axis(ir), total.ty(ir), out.uses(ir).to_vec());
        let new_shares = within_threads(&mut Builder::before(ir, *reduce), reduce);
        let shares_type = new_shares.ty(ir);
        ir.set_type(total, shares_type);
        ir.set_type(out, shares_type);
        // They were about the total.
        HINTS.iter().for_each(|name| ir.remove_attr(*for_op, name));

        let b = &mut Builder::before(ir, update);
        let kept = decay.map_or(total, |decay| {
            let decays = repeated(b, decay, axis, shares_type);
            b.binary(Opcode::MulF, total, decays)
        });
        let next = b.binary(monoid.opcode, new_shares, kept);
        for_op.set_yielded(ir, total, next);

        // An initial total that decays must go through the loop. Any other is taken in after it.
        let b = &mut Builder::before(ir, *for_op);
        let nothing = b.constant(shares_type, monoid.identity);
        let first_shares = if decay.is_some() { in_first_share(b, init, axis, nothing) } else { nothing };
        ir.set_operand(*for_op, For::FIRST_INIT + index, first_shares);
        let b = &mut Builder::after(ir, *for_op);
        let last = reduce_like(b, reduce, out, axis, total_type);
        let whole = if decay.is_some() { last.result(b.ir) } else { b.binary(monoid.opcode, init, last.result(b.ir)) };
        users.into_iter().for_each(|slot| ir.set_operand(slot.op, slot.index as usize, whole));
        erase_if_unused(ir, update.result(ir));
        last
    }
}

/// A product, or a sum of narrow floats, could overflow or lose all its digits in another order.
fn may_reorder(monoid: Monoid) -> bool {
    match monoid.opcode {
        Opcode::AddF => matches!(monoid.element, Type::F32 | Type::F64),
        opcode => opcode != Opcode::MulF,
    }
}

/// `x`, if `value` is `exp(x)` or `exp2(x)`.
fn exponent(ir: &Ir, value: Value) -> Option<Value> {
    value.op(ir).filter(|op| matches!(op.opcode(ir), Opcode::Exp | Opcode::Exp2)).map(|op| op.operand(ir, 0))
}

/// Whether `factor` is the exponential of `a - max(a, b)`.
fn is_at_most_one(ir: &Ir, factor: Value) -> bool {
    let Some(difference) = exponent(ir, factor).and_then(|it| it.defining_op::<SubF>(ir)) else { return false };
    let is_no_less = |op: Op| {
        matches!(op.opcode(ir), Opcode::MaxNumF | Opcode::MaximumF) && op.operands(ir).contains(&difference.lhs(ir))
    };
    difference.rhs(ir).op(ir).is_some_and(is_no_less)
}

/// Consecutive bits of the index along an axis, which all tell registers apart or all tell threads apart.
struct Part {
    size: u32,
    is_in_registers: bool,
}

/// From the slowest.
fn parts_of_axis(layout: &Layout, axis: usize) -> Vec<Part> {
    let in_registers = layout.mask(Level::Register);
    let kinds: Vec<bool> = layout.space.steps(axis).map(|step| step & in_registers != 0).collect();
    kinds.chunk_by(PartialEq::eq).rev().map(|run| Part { size: 1 << run.len(), is_in_registers: run[0] }).collect()
}

/// Builds the part of `reduce` that each thread can do alone. The axis is left with one element for each thread along it.
fn within_threads(b: &mut Builder<'_>, reduce: Reduce) -> Value {
    let (terms, axis) = (reduce.srcs(b.ir)[0], reduce.axis(b.ir) as usize);
    let parts = parts_of_axis(&terms.ty(b.ir).layout(b.ir).expect("it has a layout"), axis);
    let mut shape = Dims::from(terms.shape(b.ir));
    shape.remove(axis);
    let (mut split_shape, mut shares_shape) = (shape.clone(), shape);
    split_shape.insert_many(axis, parts.iter().map(|part| part.size));
    shares_shape.insert(axis, parts.iter().filter(|part| !part.is_in_registers).map(|part| part.size).product());

    let mut partial = reshaped(b, terms, &split_shape);
    for (position, _) in parts.iter().enumerate().rev().filter(|(_, part)| part.is_in_registers) {
        let dim = (axis + position) as u32;
        split_shape.remove(axis + position);
        let encoding = slice(b.ir, partial.encoding(b.ir).expect("it has a layout"), dim);
        let ty = b.ir.tensor_type(split_shape.clone(), terms.element(b.ir), Some(encoding));
        partial = reduce_like(b, reduce, partial, dim, ty).result(b.ir);
    }
    reshaped(b, partial, &shares_shape)
}

/// `value` in another shape, with each element in the thread that has it.
fn reshaped(b: &mut Builder<'_>, value: Value, shape: &[u32]) -> Value {
    let from = Dims::from(value.shape(b.ir));
    if from[..] == *shape {
        return value;
    }
    let encoding = value.encoding(b.ir).expect("it has a layout").reshaped(b.ir, &from, shape);
    let ty = b.ir.tensor_type(shape.into(), value.element(b.ir), Some(encoding));
    b.simple(Opcode::Reshape, ty, &[value])
}

/// A copy of the reduction `like`, for another tensor.
fn reduce_like(b: &mut Builder<'_>, like: Reduce, src: Value, axis: u32, ty: Type) -> Reduce {
    let copy = b.clone_op(*like, &mut ValueMap::default());
    b.ir.set_operand(copy, 0, src);
    b.ir.set_attr(copy, "axis", axis);
    b.ir.set_type(copy.result(b.ir), ty);
    HINTS.iter().for_each(|name| b.ir.remove_attr(copy, name));
    Reduce::wrap(copy)
}

/// One value for each total, which may be a scalar, at each of that total's shares.
fn repeated(b: &mut Builder<'_>, value: Value, axis: u32, shares_type: Type) -> Value {
    if value.ty(b.ir).is_tensor(b.ir) { b.repeat(value, axis, shares_type) } else { b.splat_like(value, shares_type) }
}

/// Shares that add up to `totals`, bit for bit.
fn in_first_share(b: &mut Builder<'_>, totals: Value, axis: u32, nothing: Value) -> Value {
    let shares_type = nothing.ty(b.ir);
    let position = coordinates(b, shares_type, axis);
    let first = b.int(position.ty(b.ir), 0);
    let is_first = b.compare(IntPredicate::Eq, position, first);
    let whole = repeated(b, totals, axis, shares_type);
    b.select(is_first, whole, nothing)
}

/// Each element's coordinate along `axis`, in the shape and encoding of `like`.
fn coordinates(b: &mut Builder<'_>, like: Type, axis: u32) -> Value {
    let mut shape = Dims::from(like.shape(b.ir));
    if let [size] = shape[..] {
        let ty = like.with_element(b.ir, Type::I32);
        return MakeRange::build(b, ty, 0, size as i32).result(b.ir);
    }
    let (other, axis_without_it) = if axis == 0 { (1, 0) } else { (0, axis - 1) };
    shape.remove(other as usize);
    let encoding = slice(b.ir, like.encoding(b.ir).expect("it has a layout"), other);
    let ty = b.ir.tensor_type(shape, Type::I32, Some(encoding));
    let without_it = coordinates(b, ty, axis_without_it);
    b.repeat(without_it, other, like)
}

fn slice(ir: &mut Ir, parent: Encoding, dim: u32) -> Encoding {
    ir.intern_encoding(EncodingKind::Slice { dim, parent })
}
