//! Buffers in shared and tensor memory.

use super::memory::check_other;
use super::shapes::{check_transposed_shape, element_count};
use super::{Rule, check_shape, ensure};
use crate::layout::IndexSpace;
use crate::ops::{
    AsyncCopy, LocalAlloc, LocalLoad, LocalStore, MemDescIndex, MemDescReshape, MemDescTrans, Reload, Spill, TmemAlloc,
    TmemLoad, TmemStore,
};
use crate::verify::encodings::power_of_two;
use crate::{Dims, Ir, MemDescType, Value};

/// The widest alignment that an allocation may ask for, in bytes.
const MAX_ALIGNMENT: u32 = 1 << 16;

fn buffer(ir: &Ir, value: Value) -> &MemDescType {
    value.ty(ir).as_memdesc(ir).expect("the op's type rules ask for a memdesc")
}

/// A buffer that is no ring.
pub(super) fn tile(ir: &Ir, value: Value) -> Result<&MemDescType, String> {
    let buffer = buffer(ir, value);
    let is_tile = buffer.slots(ir).1.len() == buffer.shape.len();
    ensure!(is_tile, "cannot take the ring '{}'; pick a slot with `ttg.memdesc_index`", value.ty(ir).display(ir));
    Ok(buffer)
}

pub(super) fn check_mutable(ir: &Ir, value: Value) -> Rule {
    ensure!(buffer(ir, value).mutable, "Cannot store into immutable memory; add `mutable` to the memdesc");
    Ok(())
}

/// A token can be waited for only by an op that gives one.
pub(super) fn check_tokens(dep: Option<Value>, token: Option<Value>) -> Rule {
    ensure!(dep.is_none() || token.is_some(), "takes a token, so it must give one too");
    Ok(())
}

fn check_transfer(ir: &Ir, tensor: Value, memory: Value) -> Rule {
    check_shape(ir, "tensor", tensor, &tile(ir, memory)?.shape)
}

fn check_alloc(ir: &Ir, src: Option<Value>, out: Value) -> Rule {
    let made = buffer(ir, out);
    ensure!(made.shape == made.alloc_shape, "result must be a whole allocation, with no second shape");
    let Some(src) = src else {
        ensure!(made.mutable, "uninitialized alloc must have a mutable memdesc type");
        return Ok(());
    };
    ensure!(src.element(ir) == made.element, "result element type must match the source's");
    check_transfer(ir, src, out)
}

pub fn local_alloc(ir: &Ir, op: LocalAlloc) -> Rule {
    power_of_two("alignment", op.alignment(ir).unwrap_or(1), MAX_ALIGNMENT)?;
    check_alloc(ir, op.src(ir), op.out(ir))
}

pub fn local_load(ir: &Ir, op: LocalLoad) -> Rule {
    check_transfer(ir, op.out(ir), op.src(ir))
}

pub fn local_store(ir: &Ir, op: LocalStore) -> Rule {
    check_mutable(ir, op.dst(ir))?;
    check_transfer(ir, op.src(ir), op.dst(ir))
}

pub fn spill(ir: &Ir, op: Spill) -> Rule {
    check_slots(ir, op.src(ir), op.first(ir), op.count(ir))
}

pub fn reload(ir: &Ir, op: Reload) -> Rule {
    check_slots(ir, op.src(ir), op.first(ir), op.count(ir))
}

fn check_slots(ir: &Ir, tensor: Value, first: u32, count: u32) -> Rule {
    let filled = Spill::slots_of(ir, tensor);
    ensure!(count <= filled, "asks for {count} slots, but each thread's elements fill only {filled}");
    ensure!(first <= Spill::MAX_SLOTS - count, "reaches past slot {}", Spill::MAX_SLOTS);
    Ok(())
}

pub fn async_copy(ir: &Ir, op: AsyncCopy) -> Rule {
    let (src, dst) = (op.src(ir), op.dst(ir));
    ensure!(
        src.element(ir).pointee(ir) == Some(dst.element(ir)),
        "must copy to a buffer of the pointers' pointee type"
    );
    check_other(op.mask(ir), op.other(ir))?;
    check_mutable(ir, dst)?;
    check_transfer(ir, src, dst)
}

pub fn tmem_alloc(ir: &Ir, op: TmemAlloc) -> Rule {
    check_alloc(ir, op.src(ir), op.out(ir))
}

pub fn tmem_load(ir: &Ir, op: TmemLoad) -> Rule {
    check_tokens(op.dep(ir), op.token(ir))?;
    check_transfer(ir, op.out(ir), op.src(ir))
}

pub fn tmem_store(ir: &Ir, op: TmemStore) -> Rule {
    check_tokens(op.dep(ir), op.token(ir))?;
    check_mutable(ir, op.dst(ir))?;
    check_transfer(ir, op.src(ir), op.dst(ir))
}

fn check_view(src: &MemDescType, out: &MemDescType) -> Rule {
    ensure!(src.element == out.element, "result element type must match the source's");
    ensure!(src.mutable || !out.mutable, "cannot make a mutable view of immutable memory");
    Ok(())
}

pub fn index(ir: &Ir, op: MemDescIndex) -> Rule {
    let (src, out) = (buffer(ir, op.src(ir)), buffer(ir, op.out(ir)));
    check_shape(ir, "result", op.out(ir), &src.shape[1..])?;
    check_view(src, out)
}

pub fn index_limits(ir: &Ir, op: MemDescIndex) -> Rule {
    ensure!(op.src(ir).encoding(ir) == op.out(ir).encoding(ir), "src and result must have the same encoding");
    Ok(())
}

/// Each element must lie where it did. `moved` gives its index in the view from its index in the source.
fn check_same_offsets(ir: &Ir, src: Value, out: Value, moved: impl Fn(u32) -> u32) -> Rule {
    let (from, to) = (tile(ir, src)?, tile(ir, out)?);
    check_view(from, to)?;
    let (Some(before), Some(after)) = (from.shared_layout(ir), to.shared_layout(ir)) else { return Ok(()) };
    ensure!(
        (0..element_count(ir, src).ilog2()).all(|bit| before.offset(1 << bit) == after.offset(moved(1 << bit))),
        "cannot move data, but the encoding of '{}' puts the elements elsewhere than that of '{}'",
        out.ty(ir).display(ir),
        src.ty(ir).display(ir)
    );
    Ok(())
}

pub fn trans(ir: &Ir, op: MemDescTrans) -> Rule {
    let (src, out, order) = (op.src(ir), op.out(ir), op.order(ir));
    check_transposed_shape(ir, src, out, &order)?;
    let (from, to) = (IndexSpace::new(src.shape(ir)), IndexSpace::new(out.shape(ir)));
    check_same_offsets(ir, src, out, |index| {
        to.index(&order.iter().map(|&dim| from.coordinate(index, dim as usize)).collect::<Dims>())
    })
}

pub fn reshape(ir: &Ir, op: MemDescReshape) -> Rule {
    let (src, out) = (op.src(ir), op.out(ir));
    ensure!(
        element_count(ir, src) == element_count(ir, out),
        "number of src and dst elements of reshape must be the same"
    );
    check_same_offsets(ir, src, out, |index| index)
}
