//! The ops whose region works on single elements.

use std::iter::repeat_n;

use super::shapes::{element_count, is_named_slice};
use super::{
    Rule, check_alike, check_axis, check_shape, check_threads, ensure, only_block, parent, same_types, types_of,
};
use crate::ops::{MapElementwise, MapElementwiseReturn, Reduce, ReduceReturn, Scan, ScanReturn};
use crate::verify::encodings::power_of_two;
use crate::{Dims, Ir, Op, Type, Value};

/// The element type of each value, `times` in a row.
fn elements(ir: &Ir, values: &[Value], times: u32) -> impl Iterator<Item = Type> + Clone {
    values.iter().flat_map(move |value| repeat_n(value.element(ir), times as usize))
}

/// Checks what reductions and scans share, and returns the axis.
fn check_combining(ir: &Ir, op: Op, axis: u32) -> Result<usize, String> {
    let srcs = op.operands(ir);
    let first = srcs.first().ok_or("must have at least one operand")?;
    check_alike(ir, srcs.iter().copied())?;
    let args = only_block(ir, op.regions(ir)[0], "region")?.args(ir);
    let twice = elements(ir, srcs, 1).chain(elements(ir, srcs, 1));
    same_types(ir, ("block arguments", types_of(ir, args)), ("two elements of each operand", twice))?;
    check_axis(axis, first.shape(ir).len())
}

pub fn reduce(ir: &Ir, op: Reduce) -> Rule {
    let axis = check_combining(ir, *op, op.axis(ir))?;
    let (srcs, outs) = (op.srcs(ir), op.outs(ir));
    same_types(ir, ("results", elements(ir, outs, 1)), ("the operands' elements", elements(ir, srcs, 1)))?;
    check_alike(ir, outs.iter().copied())?;
    let mut shape = Dims::from(srcs[0].shape(ir));
    shape.remove(axis);
    check_shape(ir, "result", outs[0], &shape)?;
    if is_named_slice(ir, outs[0], srcs[0], axis) {
        return Ok(());
    }
    shape.insert(axis, 1);
    check_threads(ir, srcs[0], outs[0], |layout| layout.resized(&shape, &[]))
}

pub fn scan(ir: &Ir, op: Scan) -> Rule {
    check_combining(ir, *op, op.axis(ir)).map(drop)
}

pub fn map_elementwise(ir: &Ir, op: MapElementwise) -> Rule {
    let (srcs, pack) = (op.srcs(ir), op.pack(ir));
    ensure!(!srcs.is_empty() && !op.outs(ir).is_empty(), "must have at least one operand and one result");
    check_alike(ir, srcs.iter().chain(op.outs(ir)).copied())?;
    power_of_two("pack", pack, element_count(ir, srcs[0]))?;
    let entry = op.scalar_op(ir).blocks(ir).first().ok_or("region must have a block")?;
    check_packs(ir, "block arguments", entry.args(ir), srcs, pack)
}

fn check_packs(ir: &Ir, name: &str, scalars: &[Value], tensors: &[Value], pack: u32) -> Rule {
    let needed = tensors.len() as u64 * u64::from(pack);
    ensure!(scalars.len() as u64 == needed, "has {} {name}, but needs {needed}", scalars.len());
    same_types(ir, (name, types_of(ir, scalars)), ("the tensors' elements", elements(ir, tensors, pack)))
}

pub fn reduce_return(ir: &Ir, op: ReduceReturn) -> Rule {
    check_packs(ir, "operands", op.values(ir), parent::<Reduce>(ir, *op)?.srcs(ir), 1)
}

pub fn scan_return(ir: &Ir, op: ScanReturn) -> Rule {
    check_packs(ir, "operands", op.values(ir), parent::<Scan>(ir, *op)?.srcs(ir), 1)
}

pub fn map_return(ir: &Ir, op: MapElementwiseReturn) -> Rule {
    let map = parent::<MapElementwise>(ir, *op)?;
    check_packs(ir, "operands", op.values(ir), map.outs(ir), map.pack(ir))
}
