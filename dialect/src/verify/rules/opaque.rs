//! The ops that are only read and printed.

use super::barriers::check_barrier;
use super::buffers::check_mutable;
use super::memory::check_rows;
use super::{Rule, ensure, only_block, parent, same_types, types_of};
use crate::Ir;
use crate::limits::MAX_WARPS;
use crate::ops::{
    Mask, MaskReturn, MemDescSubslice, TensorMapCreate, TmaGather, TmaScatter, Unregistered, WarpPartitions,
    WarpReturn, WarpSpecialize, WarpYield,
};
use crate::verify::encodings::power_of_two;

pub fn unregistered(ir: &Ir, op: Unregistered) -> Rule {
    ensure!(op.successors(ir).is_empty() || op.next(ir).is_none(), "has successors, so it must end its block");
    Ok(())
}

pub fn subslice(ir: &Ir, op: MemDescSubslice) -> Rule {
    let (src, out, offsets) = (op.src(ir), op.out(ir), op.offsets(ir));
    let (whole, part) = (src.shape(ir), out.shape(ir));
    ensure!(src.element(ir) == out.element(ir), "result element type must match the source's");
    ensure!(part.len() == whole.len(), "result must have the rank of the source");
    ensure!(offsets.len() == whole.len(), "has {} offsets for a buffer of rank {}", offsets.len(), whole.len());
    let is_aligned = offsets.iter().zip(part).all(|(offset, &size)| offset.is_multiple_of(size));
    ensure!(is_aligned, "the offsets {offsets:?} must be multiples of the result's sizes, {part:?}");
    Ok(())
}

pub fn mask(ir: &Ir, op: Mask) -> Rule {
    only_block(ir, op.body(ir), "region").map(drop)
}

pub fn mask_return(ir: &Ir, op: MaskReturn) -> Rule {
    let outs = parent::<Mask>(ir, *op)?.outs(ir);
    same_types(ir, ("operands", types_of(ir, op.values(ir))), ("the op around it", types_of(ir, outs)))
}

pub fn warp_specialize(ir: &Ir, op: WarpSpecialize) -> Rule {
    let is_nested = op.ancestors(ir).skip(1).any(|outer| outer.view::<WarpSpecialize>(ir).is_some());
    ensure!(!is_nested, "cannot stand inside another 'ttg.warp_specialize'");
    let default = op.default(ir).blocks(ir).first();
    ensure!(default.is_some_and(|entry| entry.args(ir).is_empty()), "default region needs a block with no arguments");
    let holder = op.partitions(ir).ok_or("second region must hold one 'ttg.warp_specialize.partitions' alone")?;
    let (partitions, warps) = (holder.regions(ir), op.warps(ir));
    for (name, list) in [("partitionNumWarps", Some(op.warps(ir))), ("warpGroupStartIds", op.first_warps(ir))] {
        let entries = list.map_or(partitions.len(), |list| list.len());
        ensure!(entries == partitions.len(), "has {} partitions, but {entries} entries in '{name}'", partitions.len());
    }
    for (index, (partition, warps)) in partitions.iter().zip(warps).enumerate() {
        power_of_two(&format!("the warps of partition {index}"), warps, MAX_WARPS)?;
        let entry = partition.blocks(ir).first().ok_or_else(|| format!("partition {index} is empty"))?;
        let arguments = format!("arguments in partition {index}");
        same_types(ir, (&arguments, types_of(ir, entry.args(ir))), ("its operands", types_of(ir, op.captures(ir))))?;
    }
    Ok(())
}

pub fn warp_partitions(ir: &Ir, op: WarpPartitions) -> Rule {
    let is_held = parent::<WarpSpecialize>(ir, *op)?.partitions(ir) == Some(op);
    ensure!(is_held, "must be alone in the second region of its 'ttg.warp_specialize'");
    ensure!(op.successors(ir).is_empty() && op.attrs(ir).is_empty(), "may have no successors and no attributes");
    Ok(())
}

pub fn warp_yield(ir: &Ir, op: WarpYield) -> Rule {
    let outs = parent::<WarpSpecialize>(ir, *op)?.outs(ir);
    same_types(ir, ("operands", types_of(ir, op.values(ir))), ("the op around it", types_of(ir, outs)))
}

pub fn warp_return(ir: &Ir, op: WarpReturn) -> Rule {
    parent::<WarpPartitions>(ir, *op).map(drop)
}

pub fn tma_gather(ir: &Ir, op: TmaGather) -> Rule {
    check_barrier(ir, op.barrier(ir))?;
    check_mutable(ir, op.dst(ir))?;
    check_rows(ir, op.desc(ir), op.rows(ir), op.dst(ir))
}

pub fn tma_scatter(ir: &Ir, op: TmaScatter) -> Rule {
    check_rows(ir, op.desc(ir), op.rows(ir), op.src(ir))
}

pub fn tensor_map_create(ir: &Ir, op: TensorMapCreate) -> Rule {
    let rank = op.tile(ir).len();
    let agree = op.shape(ir).len() == rank && op.steps(ir).len() == rank && op.strides(ir).len() + 1 == rank;
    ensure!(agree, "has a block of rank {rank}, so it needs as many sizes and steps, and one stride fewer");
    Ok(())
}
