//! What a load or store of global memory can do in a given layout, and what it costs there.

use warploom_dialect::layout::{Bases, Layout, SharedLayout};
use warploom_dialect::ops::{AsyncCopy, AtomicRmw, CmpI, ExpandDims, IntPredicate, Load, RmwKind, Store};
use warploom_dialect::{Ir, Op, OpView, Opcode, Target, Type, Value};

use super::axis::{AxisAnalysis, MAX_ACCESS_BYTES};
use super::divergence::BROADCAST;
use super::values::is_row_kernel;

/// The narrowest asynchronous copy.
pub const MIN_COPY_BYTES: u32 = 4;
/// On an asynchronous copy: how many of a thread's first registers are proven to be one aligned, equally masked run.
pub const COPY_WIDTH: &str = "warploom.copy_width";
/// A check at run time pays if it makes accesses this many times as wide.
pub(crate) const LEAST_WIDENING: u32 = 4;
/// How many ops deep a mask is looked into.
const MASK_DEPTH: u32 = 6;
pub const CACHE_LINE_BYTES: u32 = 128;
/// What L2 reads or writes at once.
const SECTOR_BYTES: u32 = 32;

/// The register bases of the longest run of elements that a thread can access at once.
pub fn vector(ir: &Ir, axis: &AxisAnalysis, ptr: Value, mask: Option<Value>, layout: &Layout) -> Bases {
    longest_run(layout, |dim| axis.access_width(ir, ptr, mask, dim))
}

/// Whether the kernel may use [`ragged_vector`]s. They take a branch, and one between dots can make `ptxas` wait for them.
/// This may search the module.
pub fn allows_ragged_vectors(ir: &Ir) -> bool {
    is_row_kernel(ir)
}

/// For a load or a store whose mask may end inside a run: the register bases of a run that is much longer than [`vector`],
/// and that the mask has from its start to some point.
pub fn ragged_vector(ir: &Ir, axis: &AxisAnalysis, op: Op, layout: &Layout) -> Option<Bases> {
    let (ptr, mask) = match op.view::<Load>(ir) {
        Some(load) if load.is_volatile(ir) || load.attr(ir, BROADCAST).is_some() => return None,
        Some(load) => (load.ptr(ir), load.mask(ir)?),
        None => (op.operand(ir, 0), op.view::<Store>(ir)?.mask(ir)?),
    };
    let (run, proved) = (vector(ir, axis, ptr, None, layout), vector(ir, axis, ptr, Some(mask), layout));
    let (dim, width) = (layout.space.dim_of(*run.first()?)?, 1 << run.len());
    let pays = width >= LEAST_WIDENING << proved.len() && ptr.element(ir).pointee(ir)?.element_bits(ir) >= 8;
    (pays && is_prefix(ir, axis, mask, (dim, width), MASK_DEPTH)).then_some(run)
}

/// Whether in each group of `width` along `dim`, no true element of `mask` follows a false one.
fn is_prefix(ir: &Ir, axis: &AxisAnalysis, mask: Value, group @ (dim, width): (usize, u32), depth: u32) -> bool {
    use IntPredicate::*;
    if axis.of(mask).constancy(dim) >= width {
        return true;
    }
    let Some(op) = mask.op(ir).filter(|_| depth > 0) else { return false };
    match op.opcode(ir) {
        Opcode::AndI | Opcode::OrI | Opcode::Broadcast | Opcode::ConvertLayout => {
            op.operands(ir).iter().all(|&operand| is_prefix(ir, axis, operand, group, depth - 1))
        }
        Opcode::ExpandDims => {
            let dim = dim - usize::from(dim > ExpandDims::wrap(op).axis(ir) as usize);
            is_prefix(ir, axis, op.operand(ir, 0), (dim, width), depth - 1)
        }
        Opcode::CmpI => {
            let (rising, bound) = match CmpI::wrap(op).predicate(ir) {
                Slt | Sle | Ult | Ule => (op.operand(ir, 0), op.operand(ir, 1)),
                Sgt | Sge | Ugt | Uge => (op.operand(ir, 1), op.operand(ir, 0)),
                Eq | Ne => return false,
            };
            // No integer wraps inside an aligned run.
            axis.of(rising).aligned_contiguity(dim) >= width && axis.of(bound).constancy(dim) >= width
        }
        _ => false,
    }
}

/// The register bases of the longest run of consecutive elements in a thread that one prefetch covers.
pub fn prefetched_run(ir: &Ir, axis: &AxisAnalysis, ptr: Value, layout: &Layout) -> Bases {
    longest_run(layout, |dim| prefetch_width(ir, axis, ptr, dim))
}

/// The register bases of the most consecutive elements that a thread holds along one dimension, up to its `width`.
fn longest_run(layout: &Layout, width: impl Fn(usize) -> u32) -> Bases {
    let along = |dim: usize| -> Bases {
        let width = layout.contiguity(dim).min(width(dim));
        layout.space.steps(dim).take(width.ilog2() as usize).collect()
    };
    (0..layout.space.rank()).map(along).max_by_key(Bases::len).unwrap_or_default()
}

/// How many consecutive elements along `dim` fill a sector. If runs start within sectors, those of neighbours cover the rest.
pub fn prefetch_width(ir: &Ir, axis: &AxisAnalysis, ptr: Value, dim: usize) -> u32 {
    axis.of(ptr).contiguity(dim).min(SECTOR_BYTES / pointee_bytes(ir, ptr))
}

/// The part of `vector` that stays consecutive and aligned in a buffer.
pub fn copied_together(layout: &Layout, shared: &SharedLayout, vector: &[u32]) -> Bases {
    let longest = (0..=vector.len()).rev().map(|length| &vector[..length]).find(|run| shared.has_run(layout, run));
    longest.unwrap_or_default().into()
}

/// The register bases of the run that each of a copy's instructions moves, from `layout` into `shared`.
pub fn copy_run(ir: &Ir, axis: &AxisAnalysis, copy: AsyncCopy, layout: &Layout, shared: &SharedLayout) -> Bases {
    // The pipeliner records the width that it proved, since its own rewriting can hide that from the analysis.
    let proved = match copy.get::<u32>(ir, COPY_WIDTH) {
        Some(width) => layout.register.iter().copied().take(width.max(1).ilog2() as usize).collect(),
        None => vector(ir, axis, copy.src(ir), copy.mask(ir), layout),
    };
    copied_together(layout, shared, &proved)
}

/// Cycles for each warp: one for each cache line that each instruction touches.
pub fn cost(ir: &Ir, axis: &AxisAnalysis, ptr: Value, mask: Option<Value>, layout: &Layout) -> u32 {
    let per_line = CACHE_LINE_BYTES / pointee_bytes(ir, ptr);
    let leaves_the_line = |&&basis: &&u32| {
        layout.space.dim_of(basis).is_some_and(|dim| {
            let together = axis.of(ptr).contiguity(dim).min(per_line).max(axis.of(ptr).constancy(dim));
            layout.space.coordinate(basis, dim) >= together
        })
    };
    let instructions = layout.registers() as u32 >> vector(ir, axis, ptr, mask, layout).len();
    instructions << layout.lane.iter().filter(leaves_the_line).count()
}

/// Whether each instruction covers only a part of sectors that the tensor covers whole.
pub fn splits_sectors(ir: &Ir, axis: &AxisAnalysis, ptr: Value, mask: Option<Value>, layout: &Layout) -> bool {
    let (per_sector, vector) = (SECTOR_BYTES / pointee_bytes(ir, ptr), vector(ir, axis, ptr, mask, layout));
    let is_split = |dim: usize| {
        let mut in_sector = layout.space.steps(dim).take(per_sector.ilog2() as usize);
        in_sector.any(|step| !vector.contains(&step) && !layout.lane.contains(&step))
    };
    (0..layout.space.rank()).any(|dim| axis.of(ptr).contiguity(dim) >= per_sector && is_split(dim))
}

fn pointee_bytes(ir: &Ir, ptr: Value) -> u32 {
    ptr.element(ir).pointee(ir).map_or(1, |pointee| pointee.element_bytes(ir).max(1))
}

/// The run that an asynchronous copy would move in place of `load`, or why none can.
pub fn as_copy(ir: &Ir, axis: &AxisAnalysis, load: Load) -> Result<Bases, &'static str> {
    let out = load.out(ir);
    let layout = out.ty(ir).layout(ir).filter(|_| load.ptr(ir).ty(ir).is_tensor(ir));
    let layout = layout.ok_or("it is not through a tensor of pointers")?;
    let mut run = vector(ir, axis, load.ptr(ir), load.mask(ir), &layout);
    run.truncate(run.iter().zip(&layout.register).take_while(|(step, register)| step == register).count());
    if load.is_volatile(ir) {
        Err("it is volatile")
    } else if load.other(ir).is_some_and(|other| other.constant_bits(ir) != Some(0)) {
        Err("it fills masked elements with something other than zero; load with other=0, then fill with tl.where")
    } else if out.ty(ir).element_bytes(ir) << run.len() < MIN_COPY_BYTES {
        Err("fewer than 4 bytes at a time are known to be consecutive, aligned and under one mask value")
    } else {
        Ok(run)
    }
}

/// The most elements that one instruction of `update` can take. Only additions of floats come in vectors.
pub fn widest_update(ir: &Ir, update: AtomicRmw, target: Target) -> u32 {
    match (update.kind(ir), update.value(ir).element(ir)) {
        (RmwKind::FAdd, element @ (Type::F16 | Type::BF16 | Type::F32)) if target.has_vector_atomics() => {
            MAX_ACCESS_BYTES / element.element_bytes(ir)
        }
        (RmwKind::FAdd, Type::F16) => 2,
        _ => 1,
    }
}
