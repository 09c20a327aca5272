//! The ops that make, repeat and rearrange a tensor's elements.

use super::{Rule, check_axis, check_shape, check_threads, ensure};
use crate::layout::{EncodingKind, Layout};
use crate::ops::{
    Broadcast, Cat, ConvertLayout, ExpandDims, Fp4ToFp, Gather, GatherShared, Histogram, Join, MakeRange, Reshape,
    Splat, Split, Trans, Unsplat,
};
use crate::verify::encodings::check_permutation;
use crate::{Dims, Ir, Type, Value};

pub(super) fn element_count(ir: &Ir, value: Value) -> u32 {
    value.shape(ir).iter().product()
}

pub fn make_range(ir: &Ir, op: MakeRange) -> Rule {
    let (start, end, out) = (op.start(ir), op.end(ir), op.out(ir));
    ensure!(start < end, "start must be less than end");
    ensure!(out.element(ir) == Type::I32, "returned tensor must have i32 elements");
    check_shape(ir, "result", out, &[end.abs_diff(start)])
}

pub fn splat(ir: &Ir, op: Splat) -> Rule {
    let (src, element) = (op.src(ir).ty(ir), op.out(ir).element(ir));
    ensure!(src == element, "cannot fill a tensor of '{}' with '{}'", element.display(ir), src.display(ir));
    Ok(())
}

pub fn unsplat(ir: &Ir, op: Unsplat) -> Rule {
    ensure!(element_count(ir, op.src(ir)) == 1, "source tensor must have exactly one element");
    Ok(())
}

/// Whether `sliced` is in the named slice of `whole`'s encoding: the common case, which needs no layouts.
pub(super) fn is_named_slice(ir: &Ir, sliced: Value, whole: Value, axis: usize) -> bool {
    let slice = whole.encoding(ir).map(|parent| EncodingKind::Slice { dim: axis as u32, parent });
    sliced.encoding(ir).map(|encoding| encoding.kind(ir)) == slice.as_ref()
}

pub fn expand_dims(ir: &Ir, op: ExpandDims) -> Rule {
    let (src, out) = (op.src(ir), op.out(ir));
    let mut shape = Dims::from(src.shape(ir));
    let axis = check_axis(op.axis(ir), shape.len() + 1)?;
    shape.insert(axis, 1);
    check_shape(ir, "result", out, &shape)?;
    if is_named_slice(ir, src, out, axis) { Ok(()) } else { check_threads(ir, src, out, |layout| layout) }
}

pub fn broadcast(ir: &Ir, op: Broadcast) -> Rule {
    let (src, out) = (op.src(ir), op.out(ir));
    let (from, to) = (src.shape(ir), out.shape(ir));
    ensure!(from.len() == to.len(), "rank of source must be same as rank of result");
    let repeats_ones = from.iter().zip(to).all(|(from, to)| from == to || *from == 1);
    ensure!(repeats_ones, "cannot broadcast {from:?} to {to:?}: only a dimension of size 1 can grow");
    if src.encoding(ir) == out.encoding(ir) {
        Ok(())
    } else {
        check_threads(ir, out, src, |layout| layout.resized(from, &[]))
    }
}

pub fn reshape(ir: &Ir, op: Reshape) -> Rule {
    let (src, out) = (op.src(ir), op.out(ir));
    ensure!(
        element_count(ir, src) == element_count(ir, out),
        "number of src and dst elements of reshape must be the same"
    );
    if op.allow_reorder(ir).0 { Ok(()) } else { check_threads(ir, src, out, |layout| layout) }
}

pub(super) fn check_transposed_shape(ir: &Ir, src: Value, out: Value, order: &[u32]) -> Rule {
    check_permutation("order", order, src.shape(ir).len())?;
    check_shape(ir, "result", out, &order.iter().map(|&dim| src.shape(ir)[dim as usize]).collect::<Dims>())
}

pub fn trans(ir: &Ir, op: Trans) -> Rule {
    let (src, out, order) = (op.src(ir), op.out(ir), op.order(ir));
    check_transposed_shape(ir, src, out, &order)?;
    check_threads(ir, src, out, |layout| layout.transposed(&order))
}

fn check_pairs(ir: &Ir, half: Value, pairs: Value) -> Rule {
    let shape: Dims = half.shape(ir).iter().copied().chain([2]).collect();
    check_shape(ir, "tensor of pairs", pairs, &shape)?;
    check_threads(ir, half, pairs, |layout: Layout| layout.interleaved(shape.len() - 2))
}

pub fn join(ir: &Ir, op: Join) -> Rule {
    check_pairs(ir, op.lhs(ir), op.out(ir))
}

pub fn split(ir: &Ir, op: Split) -> Rule {
    check_pairs(ir, op.lhs(ir), op.src(ir))
}

fn doubled(shape: &[u32], axis: usize) -> Dims {
    let mut shape = Dims::from(shape);
    shape[axis] *= 2;
    shape
}

pub fn cat(ir: &Ir, op: Cat) -> Rule {
    check_shape(ir, "result", op.out(ir), &doubled(op.lhs(ir).shape(ir), 0))
}

pub fn fp4_to_fp(ir: &Ir, op: Fp4ToFp) -> Rule {
    let (src, out) = (op.src(ir), op.out(ir));
    ensure!(src.element(ir) == Type::I8, "operand must be a tensor of i8");
    ensure!(matches!(out.element(ir), Type::F16 | Type::BF16), "result must be a tensor of f16 or bf16");
    let axis = check_axis(op.axis(ir), src.shape(ir).len())?;
    check_shape(ir, "result", out, &doubled(src.shape(ir), axis))?;
    // Triton 3.5 lays the source out over the result's shape. Across thread blocks that differs, and is still read.
    let shape = out.shape(ir);
    check_threads(ir, src, out, |layout| layout.interleaved(axis)).or_else(|error| {
        let widened = src.encoding(ir).ok_or(error)?.layout(ir, shape);
        check_threads(ir, src, out, |_| widened.interleaved(axis).resized(shape, &[]))
    })
}

pub fn gather(ir: &Ir, op: Gather) -> Rule {
    check_gather(ir, op.src(ir), op.indices(ir), op.axis(ir))
}

pub fn gather_shared(ir: &Ir, op: GatherShared) -> Rule {
    super::buffers::tile(ir, op.src(ir))?;
    check_gather(ir, op.src(ir), op.indices(ir), op.axis(ir))
}

fn check_gather(ir: &Ir, src: Value, indices: Value, axis: u32) -> Rule {
    let mut shape = Dims::from(src.shape(ir));
    ensure!(shape.len() == indices.shape(ir).len(), "input and indices ranks must match");
    let axis = check_axis(axis, shape.len())?;
    shape[axis] = indices.shape(ir)[axis];
    check_shape(ir, "indices", indices, &shape)
}

pub fn histogram(ir: &Ir, op: Histogram) -> Rule {
    ensure!(op.src(ir).shape(ir).len() == 1 && op.out(ir).shape(ir).len() == 1, "operand and result must have rank 1");
    Ok(())
}

pub fn convert_layout(ir: &Ir, op: ConvertLayout) -> Rule {
    ensure!(op.src(ir).encoding(ir).is_some(), "needs tensors with encodings, in a module with `ttg.num-warps`");
    check_shape(ir, "result", op.out(ir), op.src(ir).shape(ir))
}
