//! Building tensors whose encodings, if they have any, fit each other.

use warploom_dialect::layout::{Encoding, EncodingKind};
use warploom_dialect::ops::{ExpandDims, MakeRange, Reduce, ReduceReturn};
use warploom_dialect::{Builder, Dims, Ir, Opcode, Type, Value};

/// `value` combined with a constant of its own type.
pub(super) fn with_constant(b: &mut Builder<'_>, opcode: Opcode, value: Value, constant: i64) -> Value {
    let constant = b.int(value.ty(b.ir), constant);
    b.binary(opcode, value, constant)
}

/// `scalar` in the shape and encoding of `like`.
pub(super) fn splat_as(b: &mut Builder<'_>, scalar: Value, like: Value) -> Value {
    b.splat_like(scalar, like.ty(b.ir))
}

/// `value` repeated to `shape`.
pub(super) fn broadcast(b: &mut Builder<'_>, value: Value, shape: &[u32]) -> Value {
    let ty = b.ir.tensor_type(shape.into(), value.element(b.ir), value.encoding(b.ir));
    if ty == value.ty(b.ir) { value } else { b.simple(Opcode::Broadcast, ty, &[value]) }
}

fn sliced(ir: &mut Ir, parent: Option<Encoding>, dim: usize) -> Option<Encoding> {
    parent.map(|parent| ir.intern_encoding(EncodingKind::Slice { dim: dim as u32, parent }))
}

/// A vector laid along `dim` of a tensor `like`, whose other dimensions shrink to 1. `vector` makes it, given the
/// encoding that it needs.
pub(super) fn along(
    b: &mut Builder<'_>,
    like: Type,
    dim: usize,
    vector: impl FnOnce(&mut Builder<'_>, Option<Encoding>) -> Value,
) -> Value {
    let mut encoding = like.encoding(b.ir);
    let mut expansions = Vec::new();
    for axis in (0..like.shape(b.ir).len()).rev().filter(|&axis| axis != dim) {
        expansions.push((axis, encoding));
        encoding = sliced(b.ir, encoding, axis);
    }
    let mut value = vector(b, encoding);
    for (axis, encoding) in expansions.into_iter().rev() {
        let mut shape = Dims::from(value.shape(b.ir));
        shape.insert(axis, 1);
        let ty = b.ir.tensor_type(shape, value.element(b.ir), encoding);
        value = ExpandDims::build(b, ty, value, axis as u32).out(b.ir);
    }
    value
}

/// Each element's index in `dim`, for a tensor `like` whose other dimensions shrink to 1.
pub(super) fn indices(b: &mut Builder<'_>, like: Type, dim: usize) -> Value {
    let size = like.shape(b.ir)[dim];
    along(b, like, dim, |b, encoding| {
        let ty = b.ir.tensor_type(Dims::from_elem(size, 1), Type::I32, encoding);
        MakeRange::build(b, ty, 0, size as i32).out(b.ir)
    })
}

/// The largest element of a signed integer, as a scalar.
pub(super) fn largest(b: &mut Builder<'_>, mut value: Value) -> Value {
    let element = value.element(b.ir);
    while let Some((_, rest)) = value.shape(b.ir).split_last() {
        let (rest, axis) = (Dims::from(rest), rest.len());
        let encoding = sliced(b.ir, value.encoding(b.ir), axis);
        let ty = if rest.is_empty() { element } else { b.ir.tensor_type(rest, element, encoding) };
        let reduce = Reduce::build(b, &[ty], &[value], axis as u32);
        let block = b.ir.append_block(reduce.combiner(b.ir));
        let [lhs, rhs] = [(); 2].map(|()| b.ir.append_arg(block, element, b.location));
        let mut inside = Builder::at_end(b.ir, block, b.location);
        let larger = inside.binary(Opcode::MaxSI, lhs, rhs);
        ReduceReturn::build(&mut inside, &[larger]);
        value = reduce.result(b.ir);
    }
    value
}

/// The same elements in the same order, in `shape`.
pub(super) fn reshape(b: &mut Builder<'_>, value: Value, shape: &[u32]) -> Value {
    let from = Dims::from(value.shape(b.ir));
    let encoding = value.encoding(b.ir).map(|encoding| encoding.reshaped(b.ir, &from, shape));
    let ty = b.ir.tensor_type(shape.into(), value.element(b.ir), encoding);
    b.simple(Opcode::Reshape, ty, &[value])
}
