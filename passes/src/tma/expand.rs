//! The loads through descriptors that were not pipelined, and all the stores, as copies through shared memory.

use warploom_dialect::layout::{Encoding, EncodingKind};
use warploom_dialect::ops::{
    BarrierExpect, DescriptorLoad, DescriptorStore, LocalDealloc, LocalStore, TmaLoad, TmaStore, TmaStoreWait,
    WaitBarrier,
};
use warploom_dialect::{Builder, Diagnostic, Ir, Op, Opcode, Type, Value, Values};

use super::{Mbarriers, buffer_encoding};
use crate::analysis::buffers::Footprint;
use crate::rings;

pub fn run(ir: &mut Ir) -> Result<(), Diagnostic> {
    let target = ir.target()?;
    if !target.has_tma() {
        return Ok(());
    }
    for load in ir.root().find_all::<DescriptorLoad>(ir) {
        if let Some(encoding) = encoding_for(ir, load.out(ir)) {
            load_now(ir, load, encoding);
        }
    }
    for store in ir.root().find_all::<DescriptorStore>(ir) {
        if let Some(encoding) = encoding_for(ir, store.src(ir)) {
            let is_loop = |op: &Op| matches!(op.opcode(ir), Opcode::For | Opcode::While);
            let outermost = store.ancestors(ir).filter(is_loop).last();
            let fits = |_: &Op| bytes_in_use(ir) + store.src(ir).ty(ir).bytes(ir) <= target.shared_memory.into();
            store_through_buffer(ir, store, encoding, outermost.filter(fits));
        }
    }
    Ok(())
}

/// The layout of a buffer through which `tile` is copied.
pub fn encoding_for(ir: &mut Ir, tile: Value) -> Option<Encoding> {
    let nvmma = buffer_encoding(ir, tile.ty(ir))?;
    Some(ir.intern_encoding(EncodingKind::NvmmaShared(nvmma)))
}

/// At most: as if no two buffers shared bytes, and each needed padding.
fn bytes_in_use(ir: &Ir) -> u64 {
    let footprints = ir.root().descendants(ir).into_iter().filter_map(|op| Footprint::of(ir, op));
    footprints.map(|footprint| footprint.bytes() + u64::from(footprint.alignment)).sum()
}

fn load_now(ir: &mut Ir, load: DescriptorLoad, encoding: Encoding) {
    let (loaded, indices) = (load.out(ir), Values::from(load.indices(ir)));
    let direct = rings::buffers_of(ir, loaded).find(|buffer| buffer.out(ir).encoding(ir) == Some(encoding));
    let b = &mut Builder::before(ir, *load);
    let (zero, always) = (b.int(Type::I32, 0), b.int(Type::I1, 1));
    let ring = rings::allocate_for(b, 1, loaded, encoding).out(b.ir);
    let (buffer, barriers) = (rings::slot(b, ring, zero), Mbarriers::start(b, 1));
    let barrier = barriers.slot(b, zero);
    BarrierExpect::build(b, barrier, always, loaded.ty(b.ir).bytes(b.ir) as u32);
    TmaLoad::build(b, load.desc(b.ir), &indices, barrier, buffer, always);
    WaitBarrier::build(b, barrier, zero, None, &[buffer]);
    barriers.end(b);
    rings::read_from_slot(ir, *load, direct, buffer, None);
}

/// With a loop to keep the buffer through, a store overlaps with everything up to the next one.
fn store_through_buffer(ir: &mut Ir, store: DescriptorStore, encoding: Encoding, kept_through: Option<Op>) {
    let (tile, indices, scope) = (store.src(ir), Values::from(store.indices(ir)), kept_through.unwrap_or(*store));
    let b = &mut Builder::before(ir, scope);
    let (ring, zero) = (rings::allocate_for(b, 1, tile, encoding).out(b.ir), b.int(Type::I32, 0));
    let buffer = rings::slot(b, ring, zero);

    let b = &mut Builder::before(ir, *store);
    if kept_through.is_some() {
        TmaStoreWait::build(b, 0);
    }
    LocalStore::build(b, tile, buffer);
    TmaStore::build(b, store.desc(b.ir), &indices, buffer);

    let b = &mut Builder::after(ir, scope);
    TmaStoreWait::build(b, 0);
    LocalDealloc::build(b, ring);
    ir.erase_op(*store);
}
