//! Saying why a kernel does not fit in shared memory.

use warploom_dialect::{Diagnostic, Ir, Op, Opcode, Resource, Target};

use super::Plan;
use crate::analysis::buffers::owner_of;
use crate::analysis::resources::live_ranges::Interval;
use crate::analysis::stages::STAGES;

/// Beyond this many, the smaller buffers are not listed.
const MAX_LISTED: usize = 8;

/// The refusal of `plan`, with a note for each buffer that is live where the most bytes are.
pub(crate) fn explain(ir: &Ir, plan: &Plan, target: Target, way_out: &str) -> Diagnostic {
    let Plan { intervals, total, .. } = plan;
    let live_at = |position: u32| intervals.iter().filter(move |i| (i.start..=i.end).contains(&position));
    let pressure = |position: &u32| live_at(*position).map(|interval| interval.footprint.bytes()).sum::<u64>();
    let peak = intervals.iter().map(|interval| interval.start).max_by_key(pressure).unwrap_or(0);
    let mut culprits: Vec<&Interval> = live_at(peak).collect();
    culprits.sort_by_key(|interval| std::cmp::Reverse(interval.footprint.bytes()));

    let limit = target.shared_memory;
    let message = format!("the kernel needs {total} bytes of shared memory, but {target} has {limit}; {way_out}");
    let error = culprits.first().map_or(ir.root(), |interval| interval.op).error(ir, message);
    let error = error.out_of(Resource::SharedMemory, *total, limit.into());
    culprits.iter().take(MAX_LISTED).fold(error, |error, &&Interval { op, footprint, .. }| {
        let what = match (op.opcode(ir), footprint.slots) {
            (Opcode::LocalAlloc, 1) if holds_mbarriers(ir, op) => "an mbarrier".into(),
            (Opcode::LocalAlloc, slots) if holds_mbarriers(ir, op) => format!("{slots} mbarriers"),
            (Opcode::LocalAlloc, 1) => "a buffer for this value".into(),
            (Opcode::LocalAlloc, slots) => {
                let owner = if op.attr(ir, STAGES).is_some() { "load" } else { "value" };
                format!("{slots} buffers of {} for this {owner}", footprint.slot_bytes)
            }
            _ => format!("scratch space for '{}'", op.name(ir)),
        };
        error.note_at(ir, op, format!("{} bytes: {what}", footprint.bytes()))
    })
}

fn holds_mbarriers(ir: &Ir, alloc: Op) -> bool {
    let starts_it = |op: &Op| op.opcode(ir) == Opcode::InitBarrier && owner_of(ir, op.operand(ir, 0)) == Some(alloc);
    ir.root().descendants(ir).iter().any(starts_it)
}
