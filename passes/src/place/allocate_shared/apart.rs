//! Spends shared memory that is to spare on fewer barriers.
//!
//! An op that writes bytes which others may still be reading needs a barrier first. Most ops that write shared memory are
//! followed by a barrier of their own, though. So if each keeps off the bytes that were last used since the barrier before
//! it, that one barrier is all that it needs.

use cranelift_entity::SecondaryMap;
use warploom_dialect::{Ir, Op, Opcode, Target, Traits};

use crate::analysis::buffers::{is_permanent, memdesc_operands, owner_of};
use crate::analysis::resources::live_ranges::{Interval, first_fit, total_bytes};
use crate::analysis::resources::occupancy::Occupancy;

/// What shared memory gains, the L1 cache loses. So a kernel grows by at most this share of its bytes, or else by as
/// much as the partial results of some reductions take.
const GROWTH_DIVISOR: u64 = 16;
const FREE_GROWTH: u64 = 1024;

/// Moves each buffer or scratch space that would need such a barrier to bytes that need none, if that costs no thread block
/// its place.
pub fn spread(ir: &Ir, intervals: &[Interval], offsets: &mut [u64], target: Target) {
    if intervals.len() < 2 {
        return;
    }
    let packed_bytes = total_bytes(intervals, offsets);
    let most_bytes = packed_bytes + FREE_GROWTH.max(packed_bytes / GROWTH_DIVISOR);
    let occupancy = Occupancy::new(target, packed_bytes);
    let text = Text::new(ir, intervals);
    let mut order: Vec<usize> = (0..intervals.len()).collect();
    order.sort_by_key(|&index| intervals[index].start);

    // The earlier intervals whose bytes some thread may still be using.
    let mut recent: Vec<usize> = Vec::new();
    for (rank, &index) in order.iter().enumerate() {
        let interval = intervals[index];
        recent.retain(|&earlier| text.next_barrier(intervals[earlier].end) >= interval.start);
        let mut avoided = recent.clone();
        avoided.extend(text.first_of_next_trip(ir, interval, intervals, &order[..rank]));
        recent.push(index);

        let place_of = |other: &usize| (offsets[*other], intervals[*other].footprint.bytes());
        let (offset, bytes) = place_of(&index);
        if avoided.iter().map(place_of).all(|(from, size)| from + size <= offset || offset + bytes <= from) {
            continue;
        }
        let live_with_it = order[rank + 1..].iter().take_while(|&&later| intervals[later].start <= interval.end);
        let moved = first_fit(interval.footprint, avoided.iter().chain(live_with_it).map(place_of).collect());
        if moved + bytes <= most_bytes && occupancy.allows(ir, moved + bytes) {
            offsets[index] = moved;
        }
    }
}

/// The ops in the order of the text, by which intervals count them.
struct Text {
    positions: SecondaryMap<Op, u32>,
    /// The positions of the ops that all threads meet in or before, wherever the buffers lie. In ascending order.
    barriers: Vec<u32>,
}

impl Text {
    fn new(ir: &Ir, intervals: &[Interval]) -> Self {
        let (mut positions, mut barriers) = (SecondaryMap::with_capacity(ir.op_capacity()), Vec::new());
        let mut has_scratch = SecondaryMap::<Op, bool>::with_capacity(ir.op_capacity());
        for Interval { op, .. } in intervals {
            has_scratch[*op] = op.opcode(ir) != Opcode::LocalAlloc && !is_permanent(ir, *op);
        }
        // The buffers that threads have filled since the last barrier. Their first reader waits for all.
        let mut filled: Vec<Op> = Vec::new();
        for (position, op) in (0..).zip(ir.root().descendants(ir)) {
            positions[op] = position;
            let is_filled = |buffer| owner_of(ir, buffer).is_some_and(|owner| filled.contains(&owner));
            let reads_filled = op.has(ir, Traits::READS_LOCAL) && memdesc_operands(ir, op).any(is_filled);
            // The barriers in the text do not count, so that the plan is the same once they have been placed.
            if has_scratch[op] || reads_filled || op.opcode(ir) == Opcode::AsyncWait {
                barriers.push(position);
                filled.clear();
            } else if op.opcode(ir) == Opcode::LocalAlloc && !op.operands(ir).is_empty() {
                filled.push(op);
            }
        }
        Self { positions, barriers }
    }

    /// The first barrier after the op at `position`.
    fn next_barrier(&self, position: u32) -> u32 {
        let after = self.barriers.partition_point(|&barrier| barrier <= position);
        self.barriers.get(after).copied().unwrap_or(u32::MAX)
    }

    /// If `last` is in a loop that has no barrier after it: those of the `earlier` intervals that the next trip begins with.
    fn first_of_next_trip(&self, ir: &Ir, last: Interval, intervals: &[Interval], earlier: &[usize]) -> Vec<usize> {
        let Some(for_op) = last.op.parent(ir).filter(|parent| parent.opcode(ir) == Opcode::For) else {
            return Vec::new();
        };
        let top = self.positions[for_op];
        let bottom = last.op.block(ir).map_or(top, |body| self.positions[body.terminator(ir)]);
        if self.next_barrier(last.end) < bottom {
            return Vec::new();
        }
        let in_loop = &earlier[earlier.partition_point(|&index| intervals[index].start <= top)..];
        in_loop.iter().copied().take_while(|&index| intervals[index].start <= self.next_barrier(top)).collect()
    }
}
