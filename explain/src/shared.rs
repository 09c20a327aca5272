//! What is in shared memory, where, and for how long.

use std::collections::HashMap;

use warploom_dialect::layout::{self, TransferKind};
use warploom_dialect::ops::{LocalAlloc, LocalLoad, LocalStore};
use warploom_dialect::{Ir, Op, Opcode, Value};
use warploom_passes::analysis::buffers::{memdesc_operands, owner_of};
use warploom_passes::analysis::resources::live_ranges::Interval;
use warploom_passes::analysis::stages::STAGES;

use super::layouts::Layouts;
use super::report::{Buffer, Loop, Purpose, SharedMemory, Transfer};
use super::trace::{Site, Trace, is_in_producer, is_loop, is_the_grid};

pub fn describe(trace: &Trace, file: &str, layouts: &mut Layouts) -> SharedMemory {
    let (ir, plan, target) = (&trace.last, &trace.shared, trace.options.target);
    let ops = ir.root().descendants(ir);
    let mut users = HashMap::<Op, Vec<Op>>::new();
    for &op in &ops {
        let owners = memdesc_operands(ir, op).filter_map(|buffer| owner_of(ir, buffer));
        owners.for_each(|owner| users.entry(owner).or_default().push(op));
    }

    let buffer = |(&Interval { op, footprint, start, end }, &offset): (&Interval, &u64)| {
        let users = users.get(&op).map_or(&[][..], Vec::as_slice);
        let ty = op.view::<LocalAlloc>(ir).and_then(|alloc| alloc.out(ir).ty(ir).as_memdesc(ir));
        let mut transfers = Vec::new();
        for transfer in [op].iter().chain(users).filter_map(|&user| transfer(trace, user, layouts)) {
            if !transfers.contains(&transfer) {
                transfers.push(transfer);
            }
        }
        // A store, or the loop that waits at an mbarrier, says more of why the buffer is there than its own place does.
        let purpose = purpose(ir, op, users);
        let telling = if purpose == Purpose::Barriers { Opcode::WaitBarrier } else { Opcode::TmaStore };
        let cause = users.iter().copied().find(|user| user.opcode(ir) == telling).unwrap_or(op);
        Buffer {
            place: trace.place(Site::of(ir, cause), file),
            purpose,
            shape: ty.map(|ty| ty.slots(ir).1.into()),
            element: ty.map(|ty| ty.element.display(ir)),
            offset,
            bytes: footprint.bytes(),
            slots: footprint.slots,
            live: [start, end],
            transfers,
        }
    };
    let span = |(first, &op): (u32, &Op)| Loop {
        line: trace.place(Site::of(ir, op), file).line.filter(|_| !is_the_grid(ir, op)),
        ops: [first, first + op.descendants(ir).len() as u32],
    };
    let mut buffers: Vec<Buffer> = plan.intervals.iter().zip(&plan.offsets).map(buffer).collect();
    buffers.sort_by_key(|buffer| matches!(buffer.purpose, Purpose::Barriers | Purpose::TensorMap));
    // The producer's loops are copies that run beside these.
    let is_listed = |&(_, &op): &(u32, &Op)| is_loop(op.opcode(ir)) && !is_in_producer(ir, op);
    SharedMemory {
        bytes: plan.total,
        limit: target.shared_memory,
        fits: trace.overflow.is_none(),
        blocks_per_multiprocessor: target.blocks_fitting(plan.total),
        buffers,
        ops: ops.len() as u32,
        loops: (0..).zip(&ops).filter(is_listed).map(span).collect(),
    }
}

fn purpose(ir: &Ir, op: Op, users: &[Op]) -> Purpose {
    match op.opcode(ir) {
        Opcode::LocalAlloc if users.iter().any(|user| user.opcode(ir) == Opcode::InitBarrier) => Purpose::Barriers,
        Opcode::LocalAlloc if op.attr(ir, STAGES).is_some() => Purpose::Ring,
        Opcode::LocalAlloc => Purpose::Tile,
        Opcode::ConvertLayout => Purpose::Conversion,
        Opcode::MakeDescriptor => Purpose::TensorMap,
        _ => Purpose::Scratch,
    }
}

/// How `op` moves a tensor between registers and a buffer, if it does.
fn transfer(trace: &Trace, op: Op, layouts: &mut Layouts) -> Option<Transfer> {
    let ir = &trace.last;
    let read = op.view::<LocalLoad>(ir).map(|load| (load.out(ir), load.src(ir)));
    let filled = op.view::<LocalAlloc>(ir).and_then(|alloc| alloc.src(ir).zip(Some(alloc.out(ir))));
    let (tensor, buffer): (Value, Value) =
        read.or(filled).or(op.view::<LocalStore>(ir).map(|store| (store.src(ir), store.dst(ir))))?;
    let (registers, shared) = (tensor.ty(ir).layout(ir)?, buffer.ty(ir).as_memdesc(ir)?.shared_layout(ir)?);
    let has_matrices = if read.is_some() { !trace.streamed.contains(&op) } else { trace.options.target.has_stmatrix() };
    let plan = layout::Transfer::plan(&registers, &shared, tensor.ty(ir).element_bytes(ir), has_matrices);
    let instruction = match (plan.kind, read.is_some()) {
        (TransferKind::Vector, true) => "ld.shared",
        (TransferKind::Vector, false) => "st.shared",
        (TransferKind::Matrix { .. }, true) => "ldmatrix",
        (TransferKind::Matrix { .. }, false) => "stmatrix",
    };
    Some(Transfer { instruction, bank_conflicts: plan.conflicts, layout: layouts.number(ir, tensor)? })
}
