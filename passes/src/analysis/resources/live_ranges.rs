//! When each buffer is live, and how buffers that are never live together can share space.

use cranelift_entity::SecondaryMap;
use warploom_dialect::ops::Specialize;
use warploom_dialect::{Diagnostic, Ir, MemorySpace, Op, Opcode};

use crate::analysis::buffers::{Footprint, is_permanent, memdesc_operands, owner_of};

/// Shared memory that is in use from one op to another, both included. Ops are counted in the order of the text.
#[derive(Clone, Copy, Debug)]
pub struct Interval {
    pub op: Op,
    pub footprint: Footprint,
    pub start: u32,
    pub end: u32,
}

/// In the order of the text. A buffer that is used inside a loop and made outside it lives to the loop's end.
pub(crate) fn live_intervals(
    ir: &Ir,
    space: MemorySpace,
    footprint_of: fn(&Ir, Op) -> Option<Footprint>,
) -> Result<Vec<Interval>, Diagnostic> {
    let ops = ir.root().descendants(ir);
    // The position of the last op nested in each op, or its own.
    let mut ends = SecondaryMap::<Op, u32>::with_capacity(ir.op_capacity());
    for (position, &op) in (0..ops.len() as u32).zip(&ops).rev() {
        ends[op] = op.blocks(ir).filter_map(|block| block.last(ir)).last().map_or(position, |last| ends[last]);
    }

    let (mut intervals, roles) = (Vec::new(), ops.iter().find_map(|op| op.view::<Specialize>(ir)));
    let mut interval_of = SecondaryMap::<Op, Option<usize>>::new();
    for (position, &op) in (0..).zip(&ops) {
        if let Some(footprint) = footprint_of(ir, op) {
            interval_of[op] = Some(intervals.len());
            // The producer runs beside everything that the consumers do.
            let is_producing = |roles: &Specialize| op.ancestor_in(ir, roles.producer(ir).entry(ir)).is_some();
            let lasts = is_permanent(ir, op) || roles.as_ref().is_some_and(is_producing);
            let (start, end) = if lasts { (0, ops.len() as u32 - 1) } else { (position, position) };
            intervals.push(Interval { op, footprint, start, end });
        }
        let is_in_space = |operand: &warploom_dialect::Value| {
            operand.ty(ir).as_memdesc(ir).is_some_and(|memdesc| memdesc.space == space)
        };
        for operand in memdesc_operands(ir, op).filter(is_in_space) {
            let unknown = || {
                let rule = "use a buffer only in the region of its allocation, directly or through views";
                op.error(ir, format!("cannot tell which buffer this op uses; {rule}")).note(
                    "no loop or conditional may pass a buffer on; if Triton wrote this, start from the kernel's TTIR",
                )
            };
            let alloc = owner_of(ir, operand).ok_or_else(unknown)?;
            let user = alloc.block(ir).and_then(|block| op.ancestor_in(ir, block)).ok_or_else(unknown)?;
            let interval = &mut intervals[interval_of[alloc].ok_or_else(unknown)?];
            interval.end = interval.end.max(ends[user]);
        }
    }
    // The consumers end a ring when all that the producer copies into it has arrived, wherever the producer then stands.
    for (position, &op) in (0..).zip(&ops).filter(|(_, op)| roles.is_some() && op.opcode(ir) == Opcode::LocalDealloc) {
        let ring = owner_of(ir, op.operand(ir, 0))
            .filter(|ring| ring.ancestors(ir).all(|outer| outer.opcode(ir) != Opcode::Specialize));
        if let Some(index) = ring
            .and_then(|ring| interval_of[ring])
            .filter(|_| op.ancestors(ir).any(|outer| outer.opcode(ir) == Opcode::Specialize))
        {
            intervals[index].end = position;
        }
    }
    Ok(intervals)
}

/// First fit, largest first, within each stretch of the text that no interval reaches out of. Returns the offsets and
/// the total.
pub(crate) fn pack(intervals: &[Interval]) -> (Vec<u64>, u64) {
    let mut offsets = vec![0; intervals.len()];
    let (mut first, mut reach, is_in_order) = (0, 0, intervals.is_sorted_by_key(|interval| interval.start));
    for (index, interval) in intervals.iter().enumerate() {
        reach = reach.max(interval.end);
        if intervals.get(index + 1).is_none_or(|next| next.start > reach && is_in_order) {
            pack_stretch(&intervals[first..=index], &mut offsets[first..=index]);
            first = index + 1;
        }
    }
    let total = total_bytes(intervals, &offsets);
    (offsets, total)
}

pub(crate) fn total_bytes(intervals: &[Interval], offsets: &[u64]) -> u64 {
    intervals.iter().zip(offsets).map(|(interval, offset)| offset + interval.footprint.bytes()).max().unwrap_or(0)
}

fn pack_stretch(intervals: &[Interval], offsets: &mut [u64]) {
    let mut order: Vec<usize> = (0..intervals.len()).collect();
    order.sort_by_key(|&index| std::cmp::Reverse(intervals[index].footprint.bytes()));
    for (done, &index) in order.iter().enumerate() {
        let Interval { footprint, start, end, .. } = intervals[index];
        let neighbours =
            order[..done].iter().filter(|&&other| intervals[other].start <= end && start <= intervals[other].end);
        let taken = neighbours.map(|&other| (offsets[other], intervals[other].footprint.bytes())).collect();
        offsets[index] = first_fit(footprint, taken);
    }
}

/// The lowest offset at which `footprint` overlaps none of the places that are `taken`, each an offset and a size.
pub(crate) fn first_fit(footprint: Footprint, mut taken: Vec<(u64, u64)>) -> u64 {
    taken.sort_unstable();
    taken.into_iter().fold(0, |offset, (from, bytes)| match offset + footprint.bytes() <= from {
        true => offset,
        false => offset.max((from + bytes).next_multiple_of(footprint.alignment.into())),
    })
}

/// The shared memory that the module needs as it stands, if the ops that `is_left_out` picks had none.
pub fn bytes_at_peak(ir: &Ir, is_left_out: impl Fn(Op) -> bool) -> u64 {
    let mut intervals = live_intervals(ir, MemorySpace::Shared, Footprint::of).unwrap_or_default();
    intervals.retain(|interval| !is_left_out(interval.op));
    pack(&intervals).1
}
