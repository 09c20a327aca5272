//! Converts the layout of a tensor by reading the buffer that it goes to anyway.
//!
//! The state of a recurrence is often both stored and multiplied. The conversion for the store and the operand's buffer
//! would each write all of it to shared memory, and each wait at a barrier.

use std::iter::successors;

use warploom_dialect::layout::Transfer;
use warploom_dialect::ops::{ConvertLayout, LocalAlloc, LocalLoad};
use warploom_dialect::{Builder, Ir, Op, Position};

use crate::analysis::buffers::{Footprint, buffers_of};

/// Reading a word this many times over takes as long as writing it to scratch space and reading it from there.
const MAX_BANK_CONFLICTS: u32 = 2;

pub fn run(ir: &mut Ir) {
    if ir.num_ctas() > 1 {
        return;
    }
    for conversion in ir.root().find_all::<ConvertLayout>(ir) {
        let Some(buffer) = buffers_of(ir, conversion.src(ir)).find(|&buffer| can_serve(ir, buffer, conversion)) else {
            continue;
        };
        if conversion.is_before(ir, *buffer) {
            ir.move_op(*buffer, Position::Before(*conversion));
        }
        let (ty, filled) = (conversion.out(ir).ty(ir), buffer.out(ir));
        let read = LocalLoad::build(&mut Builder::before(ir, *conversion), ty, filled, None);
        ir.replace_op(*conversion, &[read.out(ir)]);
    }
}

fn can_serve(ir: &Ir, buffer: LocalAlloc, conversion: ConvertLayout) -> bool {
    let goes_through_memory = || Footprint::of(ir, *conversion).is_some();
    let is_cheap_to_read = || {
        let shared = buffer.out(ir).ty(ir).as_memdesc(ir).and_then(|ty| ty.shared_layout(ir));
        let ty = conversion.out(ir).ty(ir);
        ty.layout(ir).zip(shared).is_some_and(|(layout, shared)| {
            Transfer::plan(&layout, &shared, ty.element_bytes(ir), true).conflicts <= MAX_BANK_CONFLICTS
        })
    };
    buffer.block(ir) == conversion.block(ir)
        && goes_through_memory()
        && are_neighbours(ir, *buffer, *conversion)
        && is_cheap_to_read()
}

/// Whether no op between the two takes shared memory, so that the buffer meets no new one by living on to the other.
fn are_neighbours(ir: &Ir, one: Op, other: Op) -> bool {
    let (first, last) = if one.is_before(ir, other) { (one, other) } else { (other, one) };
    let mut between = successors(first.next(ir), |op| op.next(ir)).take_while(|&op| op != last);
    between.all(|op| op.regions(ir).is_empty() && Footprint::of(ir, op).is_none())
}
