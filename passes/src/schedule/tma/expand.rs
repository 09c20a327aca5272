//! The loads through descriptors that were not pipelined, and all the stores, as copies through shared memory.

use std::cell::LazyCell;

use warploom_dialect::layout::Encoding;
use warploom_dialect::ops::{
    Barrier, BarrierExpect, DescriptorLoad, DescriptorStore, Flag, TmaLoad, TmaStoreWait, WaitBarrier,
};
use warploom_dialect::{Builder, Diagnostic, Ir, Opcode, Type, Values};

use super::{Mbarriers, boxes, buffer_encoding, direct_buffer, encoding_for, loaded_bytes, ragged, store};
use crate::analysis::axis::AxisAnalysis;
use crate::schedule::rings;

pub fn run(ir: &mut Ir) -> Result<(), Diagnostic> {
    let target = ir.target()?;
    if !target.has_tma() {
        return Ok(());
    }
    complete_stores(ir);
    for load in ir.root().find_all::<DescriptorLoad>(ir) {
        if let Some(encoding) = encoding_for(ir, load.out(ir)) {
            load_now(ir, load, encoding);
        }
    }
    for (op, needs_check) in stores(ir) {
        store::expand(ir, op, target, if needs_check { &ragged::send } else { &store::send });
    }
    boxes::fit_descriptors(ir);
    Ok(())
}

/// A kernel's own barrier may hand its stores on to inline assembly that signals other programs, so it waits for TMA too.
fn complete_stores(ir: &mut Ir) {
    let ops = ir.root().descendants(ir);
    let has_stores = ops.iter().any(|op| matches!(op.opcode(ir), Opcode::TmaStore | Opcode::DescriptorStore));
    // A kernel with roles has no barriers of its own.
    if has_stores && ops.iter().all(|op| op.opcode(ir) != Opcode::Specialize) {
        for barrier in ir.root().find_all::<Barrier>(ir) {
            TmaStoreWait::build(&mut Builder::before(ir, *barrier), 0).set_written(ir, Flag(true));
        }
    }
}

/// Those that TMA can do, each with whether the length of its rows must be checked.
fn stores(ir: &Ir) -> Vec<(DescriptorStore, bool)> {
    let axis = LazyCell::new(|| AxisAnalysis::new(ir));
    let needs_check = |op: DescriptorStore| {
        ragged::can_check(ir, op)
            && op.desc(ir).defining_op(ir).is_some_and(|maker| ragged::may_be_ragged(ir, &axis, maker))
    };
    let all = ir.root().find_all::<DescriptorStore>(ir).into_iter();
    all.filter(|op| buffer_encoding(ir, op.src(ir).ty(ir)).is_some()).map(|op| (op, needs_check(op))).collect()
}

fn load_now(ir: &mut Ir, load: DescriptorLoad, encoding: Encoding) {
    let (loaded, indices) = (load.out(ir), Values::from(load.indices(ir)));
    let (direct, encoding) = direct_buffer(ir, loaded, encoding);
    let b = &mut Builder::before(ir, *load);
    let (zero, always) = (b.int(Type::I32, 0), b.int(Type::I1, 1));
    let ring = rings::allocate_for(b, 1, loaded, encoding).out(b.ir);
    let (buffer, barriers) = (rings::slot(b, ring, zero), Mbarriers::start(b, 1, 1));
    let barrier = barriers.slot(b, zero);
    BarrierExpect::build(b, barrier, always, loaded_bytes(b.ir, load.desc(b.ir), loaded.ty(b.ir)));
    TmaLoad::build(b, load.desc(b.ir), &indices, barrier, buffer, always);
    WaitBarrier::build(b, barrier, zero, None, &[buffer]);
    barriers.end(b);
    rings::read_from_slot(ir, *load, direct, buffer, None);
}
