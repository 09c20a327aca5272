//! Saying why a kernel does not fit in shared memory, and what would.

use warploom_dialect::{Diagnostic, Ir, Opcode, Target};

use super::{Interval, pack};
use crate::pipeline_loops::STAGES;

/// Beyond this many, the smaller buffers are not listed.
const MAX_LISTED: usize = 8;

pub(super) fn explain(ir: &Ir, intervals: &[Interval], total: u64, target: Target) -> Diagnostic {
    let live_at = |position: u32| intervals.iter().filter(move |i| (i.start..=i.end).contains(&position));
    let pressure = |position: &u32| live_at(*position).map(|interval| interval.footprint.bytes()).sum::<u64>();
    let peak = intervals.iter().map(|interval| interval.start).max_by_key(pressure).unwrap_or(0);
    let mut culprits: Vec<&Interval> = live_at(peak).collect();
    culprits.sort_by_key(|interval| std::cmp::Reverse(interval.footprint.bytes()));

    let way_out = match stages_that_fit(ir, intervals, target) {
        Some(stages) => format!(
            "it fits with {stages} {} (--num-stages {stages}), or use smaller tiles",
            if stages == 1 { "stage" } else { "stages" }
        ),
        None if culprits.iter().any(|interval| interval.op.attr(ir, STAGES).is_some()) => {
            "do without pipelining (--num-stages 1), or use smaller tiles".into()
        }
        None => "use smaller tiles".into(),
    };
    let limit = target.shared_memory;
    let message = format!("the kernel needs {total} bytes of shared memory, but {target} has {limit}; {way_out}");
    let error = culprits.first().map_or(ir.root(), |interval| interval.op).error(ir, message);
    culprits.iter().take(MAX_LISTED).fold(error, |error, Interval { op, footprint, .. }| {
        let what = match (op.opcode(ir), footprint.slots) {
            (Opcode::LocalAlloc, 1) => "a buffer for this value".into(),
            (Opcode::LocalAlloc, slots) => format!("{slots} buffers of {} for this load", footprint.slot_bytes),
            _ => format!("scratch space for '{}'", op.name(ir)),
        };
        error.note_at(ir, *op, format!("{} bytes: {what}", footprint.bytes()))
    })
}

/// The largest smaller stage count that fits. Each stage fewer takes one slot from each ring.
fn stages_that_fit(ir: &Ir, intervals: &[Interval], target: Target) -> Option<u32> {
    let stages_of = |interval: &Interval| interval.op.get::<u32>(ir, STAGES);
    let fits = |&stages: &u32| {
        let shrink = |interval: &Interval| {
            let mut shrunk = *interval;
            let fewer = stages_of(interval).map_or(0, |own| own.saturating_sub(stages));
            shrunk.footprint.slots = interval.footprint.slots.saturating_sub(fewer).max(1);
            shrunk
        };
        pack(&intervals.iter().map(shrink).collect::<Vec<_>>()).1 <= target.shared_memory.into()
    };
    (1..intervals.iter().filter_map(stages_of).max()?.min(64)).rev().find(fits)
}
