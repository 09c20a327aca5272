//! Rings of buffers in shared memory, and copying a load into a slot for its users to read.

use warploom_dialect::layout::Encoding;
use warploom_dialect::ops::{AsyncCopy, ConvertLayout, IntPredicate, Load, LocalAlloc, LocalLoad, MemDescIndex};
use warploom_dialect::{Builder, Dims, Ir, MemDescType, Op, Opcode, Type, Use, Value};

use crate::analysis::access;

pub fn allocate(b: &mut Builder<'_>, slots: u32, tile: &[u32], element: Type, encoding: Encoding) -> LocalAlloc {
    let shape: Dims = std::iter::once(slots).chain(tile.iter().copied()).collect();
    let ty = b.ir.memdesc_type(MemDescType { mutable: true, ..MemDescType::shared(shape, element, encoding) });
    LocalAlloc::build(b, ty, None)
}

/// A ring whose slots hold tensors like `tile`, and whose size is blamed on it.
pub fn allocate_for(b: &mut Builder<'_>, slots: u32, tile: Value, encoding: Encoding) -> LocalAlloc {
    let ring = allocate(b, slots, &Dims::from(tile.shape(b.ir)), tile.element(b.ir), encoding);
    b.ir.set_location(*ring, tile.location(b.ir));
    ring
}

pub fn slot(b: &mut Builder<'_>, ring: Value, index: Value) -> Value {
    let ring_type = ring.ty(b.ir).as_memdesc(b.ir).expect("a ring is a buffer");
    let shape = Dims::from(&ring_type.shape[1..]);
    let ty = b.ir.memdesc_type(MemDescType { alloc_shape: shape.clone(), shape, ..ring_type.clone() });
    MemDescIndex::build(b, ty, ring, index).out(b.ir)
}

/// The index after `index`, and whether it has come round to the first slot.
pub fn next_index(b: &mut Builder<'_>, index: Value, slots: u32) -> (Value, Value) {
    let [zero, one, count] = [0, 1, slots].map(|number| b.int(Type::I32, number.into()));
    let next = b.binary(Opcode::AddI, index, one);
    let wraps = b.compare(IntPredicate::Eq, next, count);
    (b.select(wraps, zero, next), wraps)
}

/// Starts the `cp.async` that stands for `load`, from these pointers and under this mask.
pub fn start_copy(
    b: &mut Builder<'_>,
    load: Load,
    width: u32,
    (pointers, mask): (Value, Option<Value>),
    slot: Value,
) -> AsyncCopy {
    let copy = AsyncCopy::build(b, Type::TOKEN, pointers, slot, mask, None);
    copy.set_cache(b.ir, load.cache(b.ir));
    copy.set_evict(b.ir, load.evict(b.ir));
    b.ir.set_attr(*copy, access::COPY_WIDTH, width);
    b.ir.set_location(*copy, load.location(b.ir));
    copy
}

/// Replaces `load` by reads of `slot`, one for each layout that its users want, and the buffer `direct` by the slot.
pub fn read_from_slot(ir: &mut Ir, load: Op, direct: Option<LocalAlloc>, slot: Value, token: Option<Value>) {
    if let Some(buffer) = direct {
        ir.replace_op(*buffer, &[slot]);
        make_views_mutable(ir, slot);
    }
    let loaded = load.result(ir);
    let read_as = |ir: &mut Ir, ty: Type| LocalLoad::build(&mut Builder::before(ir, load), ty, slot, token).out(ir);
    let cut = |value: Value| value.ty(ir).layout(ir).map(|layout| layout.block);
    let conversions = loaded.users(ir).filter_map(|user| user.view::<ConvertLayout>(ir));
    for conversion in conversions.filter(|conversion| cut(conversion.out(ir)) == cut(loaded)).collect::<Vec<_>>() {
        let read = read_as(ir, conversion.out(ir).ty(ir));
        ir.replace_op(*conversion, &[read]);
    }
    if !load.is_unused(ir) {
        let read = read_as(ir, loaded.ty(ir));
        ir.replace_uses(loaded, read);
    }
    ir.erase_op(load);
}

pub fn make_views_mutable(ir: &mut Ir, memdesc: Value) {
    // A wait hands on the buffers that it keeps alive, each as the result of the same index.
    let passes_on = |slot: &&Use| matches!(slot.op.opcode(ir), Opcode::MemDescTrans | Opcode::WarpGroupDotWait);
    let views = memdesc.uses(ir).iter().filter(passes_on).map(|slot| slot.op.results(ir)[slot.index as usize]);
    for out in views.collect::<Vec<_>>() {
        if let Some(ty) = out.ty(ir).as_memdesc(ir) {
            let ty = ir.memdesc_type(MemDescType { mutable: true, ..ty.clone() });
            ir.set_type(out, ty);
        }
        make_views_mutable(ir, out);
    }
}
