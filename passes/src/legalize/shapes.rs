//! `tt.cat`, and constant tensors whose elements differ, from ranges, joins and selects.

use warploom_dialect::layout::{Blocked, Encoding, EncodingKind};
use warploom_dialect::ops::{Constant, IntPredicate, Trans};
use warploom_dialect::{AttrKind, Builder, Diagnostic, Dims, Ir, Op, Opcode, Type, Value};

use super::tensors::{broadcast, indices, reshape, with_constant};
use crate::analysis::axis::copy_hints;

/// Each element of an irregular constant may cost a select of the whole tensor.
const MAX_IRREGULAR_ELEMENTS: usize = 1024;

pub fn run(ir: &mut Ir) -> Result<(), Diagnostic> {
    for op in ir.root().descendants(ir) {
        let table = op.view::<Constant>(ir).and_then(|constant| match constant.value(ir).kind(ir) {
            AttrKind::Dense { elements, .. } if elements.len() > 1 => Some(elements.to_vec()),
            _ => None,
        });
        let value = match table {
            Some(elements) => computed(&mut Builder::before(ir, op), op, &elements)?,
            None if op.opcode(ir) == Opcode::Cat => concatenated(&mut Builder::before(ir, op), op),
            None => continue,
        };
        copy_hints(ir, op, value);
        ir.replace_op(op, &[value]);
    }
    Ok(())
}

/// Joins the operands along a new last dimension, and makes that the slowest.
fn concatenated(b: &mut Builder<'_>, op: Op) -> Value {
    let out = op.result(b.ir);
    let (element, shape) = (out.element(b.ir), Dims::from(out.shape(b.ir)));
    let half: u32 = op.operand(b.ir, 0).shape(b.ir).iter().product();
    let mut halves = [0, 1].map(|index| reshape(b, op.operand(b.ir, index), &[half]));
    let mut pairs_encoding = None;
    if out.encoding(b.ir).is_some() {
        let encoding = Encoding::unconstrained(b.ir, &[half], b.ir.num_warps().unwrap_or(1), b.ir.num_ctas());
        halves = halves.map(|half| b.in_encoding(half, encoding));
        let pairs = encoding.as_blocked(b.ir).cloned().map(Blocked::joined);
        pairs_encoding = pairs.map(|pairs| b.ir.intern_encoding(EncodingKind::Blocked(pairs)));
    }
    let pairs_type = b.ir.tensor_type([half, 2][..].into(), element, pairs_encoding);
    let pairs = b.simple(Opcode::Join, pairs_type, &halves);
    let order = Dims::from(&[1, 0][..]);
    let rows_encoding = pairs_encoding.map(|encoding| encoding.transposed(b.ir, &[half, 2], &order));
    let rows_type = b.ir.tensor_type([2, half][..].into(), element, rows_encoding);
    let rows = Trans::build(b, rows_type, pairs, order).out(b.ir);
    let whole = reshape(b, rows, &shape);
    out.encoding(b.ir).map_or(whole, |encoding| b.in_encoding(whole, encoding))
}

fn computed(b: &mut Builder<'_>, op: Op, elements: &[u64]) -> Result<Value, Diagnostic> {
    let ty = op.result(b.ir).ty(b.ir);
    let shape = Dims::from(ty.shape(b.ir));
    let strides: Vec<usize> = (1..=shape.len()).map(|next| shape[next..].iter().product::<u32>() as usize).collect();
    if let Some(slopes) = ty.element(b.ir).as_int(b.ir).and_then(|bits| slopes(elements, &shape, &strides, bits)) {
        return Ok(linear(b, ty, elements[0], &slopes));
    }
    if elements.len() > MAX_IRREGULAR_ELEMENTS {
        let message = format!(
            "this constant has {} irregular elements, and the limit is {MAX_IRREGULAR_ELEMENTS}; load it from a buffer",
            elements.len()
        );
        return Err(op.error(b.ir, message));
    }
    let index_type = ty.with_element(b.ir, Type::I32);
    let index = linear(b, index_type, 0, &strides.iter().map(|&stride| stride as u64).collect::<Vec<_>>());
    Ok(looked_up(b, ty, index, 0, elements))
}

/// What each dimension's index is multiplied by, if `elements` are a linear function of the indices.
fn slopes(elements: &[u64], shape: &[u32], strides: &[usize], bits: u32) -> Option<Vec<u64>> {
    let slope = |&stride: &usize| elements.get(stride).map_or(0, |next| next.wrapping_sub(elements[0]));
    let slopes: Vec<u64> = strides.iter().map(slope).collect();
    let fits = |(place, &element): (usize, &u64)| {
        let terms =
            (0..shape.len()).map(|dim| slopes[dim].wrapping_mul((place / strides[dim]) as u64 % u64::from(shape[dim])));
        terms.fold(elements[0], u64::wrapping_add).wrapping_sub(element).trailing_zeros() >= bits
    };
    elements.iter().enumerate().all(fits).then_some(slopes)
}

fn linear(b: &mut Builder<'_>, ty: Type, first: u64, slopes: &[u64]) -> Value {
    let (element, shape) = (ty.element(b.ir), Dims::from(ty.shape(b.ir)));
    let mut sum = b.constant(ty, first);
    for (dim, &slope) in slopes.iter().enumerate() {
        let mut index = indices(b, ty, dim);
        if element != Type::I32 {
            index =
                b.cast(if element.element_bits(b.ir) > 32 { Opcode::ExtSI } else { Opcode::TruncI }, index, element);
        }
        let term = with_constant(b, Opcode::MulI, index, slope as i64);
        let term = broadcast(b, term, &shape);
        sum = b.binary(Opcode::AddI, sum, term);
    }
    sum
}

/// A binary search for `index` among `elements`, the first of which has the index `first`.
fn looked_up(b: &mut Builder<'_>, ty: Type, index: Value, first: usize, elements: &[u64]) -> Value {
    if elements.iter().all(|&element| element == elements[0]) {
        return b.constant(ty, elements[0]);
    }
    let (low, high) = elements.split_at(elements.len() / 2);
    let middle = first + low.len();
    let (low, high) = (looked_up(b, ty, index, first, low), looked_up(b, ty, index, middle, high));
    let middle = b.int(index.ty(b.ir), middle as i64);
    let is_low = b.compare(IntPredicate::Slt, index, middle);
    b.select(is_low, low, high)
}
