//! What a load or store of global memory can do in a given layout, and what it costs there.

use warploom_dialect::layout::{Bases, Layout, SharedLayout};
use warploom_dialect::ops::{AsyncCopy, AtomicRmw, Load, RmwKind};
use warploom_dialect::{Ir, Target, Type, Value};

use super::axis::{AxisAnalysis, MAX_ACCESS_BYTES};

/// The narrowest asynchronous copy.
pub const MIN_COPY_BYTES: u32 = 4;
/// On an asynchronous copy: how many of a thread's first registers are proven to be one aligned, equally masked run.
pub const COPY_WIDTH: &str = "warploom.copy_width";
const CACHE_LINE_BYTES: u32 = 128;
/// What L2 reads or writes at once.
const SECTOR_BYTES: u32 = 32;

/// The register bases of the longest run of elements that a thread can access at once.
pub fn vector(ir: &Ir, axis: &AxisAnalysis, ptr: Value, mask: Option<Value>, layout: &Layout) -> Bases {
    let along = |dim: usize| -> Bases {
        let width = layout.contiguity(dim).min(axis.access_width(ir, ptr, mask, dim));
        layout.space.steps(dim).take(width.ilog2() as usize).collect()
    };
    (0..layout.space.rank()).map(along).max_by_key(Bases::len).unwrap_or_default()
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
