//! The checks that an op's declaration names under `verify`. Each message goes on from "'name' op".

pub mod barriers;
pub mod buffers;
pub mod control;
pub mod dots;
pub mod elementwise;
pub mod memory;
pub mod opaque;
pub mod reductions;
pub mod roles;
pub mod shapes;

use super::{Rule, ensure};
use crate::layout::Layout;
use crate::{Block, Ir, Op, OpView, Region, Type, Value};

pub(super) fn types_of(ir: &Ir, values: &[Value]) -> impl Iterator<Item = Type> + Clone {
    values.iter().map(|value| value.ty(ir))
}

/// Each list comes with what to call it.
pub(super) fn same_types(
    ir: &Ir,
    (name, actual): (&str, impl Iterator<Item = Type> + Clone),
    (other, expected): (&str, impl Iterator<Item = Type> + Clone),
) -> Rule {
    let differing = actual.clone().zip(expected.clone()).enumerate().find(|(_, (a, b))| a != b);
    let (count, needed) = (actual.count(), expected.count());
    ensure!(count == needed, "has {count} {name}, but needs {needed} to match {other}");
    match differing {
        Some((index, (a, b))) => {
            let (a, b) = (a.display(ir), b.display(ir));
            Err(format!("{name} must match {other}, but #{index} is '{a}' instead of '{b}'"))
        }
        None => Ok(()),
    }
}

fn parent<T: OpView>(ir: &Ir, op: Op) -> Result<T, String> {
    let missing = || format!("expects parent op '{}'", T::OPCODE.name());
    op.parent(ir).and_then(|parent| parent.view(ir)).ok_or_else(missing)
}

fn only_block(ir: &Ir, region: Region, name: &str) -> Result<Block, String> {
    match *region.blocks(ir) {
        [only] => Ok(only),
        ref blocks => Err(format!("{name} must have one block, but has {}", blocks.len())),
    }
}

fn check_axis(axis: u32, rank: usize) -> Result<usize, String> {
    ensure!((axis as usize) < rank, "axis {} is out of range for a tensor of rank {rank}", axis as i32);
    Ok(axis as usize)
}

fn check_shape(ir: &Ir, name: &str, value: Value, expected: &[u32]) -> Rule {
    let shape = value.shape(ir);
    ensure!(shape == expected, "{name} must have the shape {expected:?}, but has {shape:?}");
    Ok(())
}

/// All are scalars, or all are tensors of one shape and encoding.
fn check_alike(ir: &Ir, values: impl IntoIterator<Item = Value>) -> Rule {
    let mut types = values.into_iter().map(|value| value.ty(ir));
    let Some(first) = types.next() else { return Ok(()) };
    match types.find(|ty| (ty.shape(ir), ty.encoding(ir)) != (first.shape(ir), first.encoding(ir))) {
        Some(other) => {
            let (first, other) = (first.display(ir), other.display(ir));
            Err(format!("requires the same shape and encoding throughout, but has '{first}' and '{other}'"))
        }
        None => Ok(()),
    }
}

/// An op that moves no data between threads: each must hold of `to` what `map` makes of its part of `from`.
fn check_threads(ir: &Ir, from: Value, to: Value, map: impl FnOnce(Layout) -> Layout) -> Rule {
    let (Some(from_layout), Some(to_layout)) = (from.ty(ir).layout(ir), to.ty(ir).layout(ir)) else { return Ok(()) };
    ensure!(
        map(from_layout).same_threads(&to_layout),
        "cannot move data between threads, which the encodings of '{}' and '{}' call for; add a `ttg.convert_layout`",
        from.ty(ir).display(ir),
        to.ty(ir).display(ir)
    );
    Ok(())
}
