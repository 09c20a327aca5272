//! How many columns of tensor memory the buffers there take.

use warploom_dialect::layout::TENSOR_MEMORY_COLUMNS;
use warploom_dialect::ops::TmemAlloc;
use warploom_dialect::{Ir, MemorySpace, Op};

use super::live_ranges::{live_intervals, pack};
use crate::analysis::buffers::Footprint;

/// The hardware allocates a power of two of columns, and at least this many.
pub const MIN_COLUMNS: u32 = 32;

/// The columns of the buffer that `op` makes, in place of bytes.
pub fn footprint(ir: &Ir, op: Op) -> Option<Footprint> {
    let ty = op.view::<TmemAlloc>(ir)?.out(ir).ty(ir).as_memdesc(ir)?;
    let columns = ty.cell_layout(ir)?.columns;
    Some(Footprint { slot_bytes: columns.into(), slots: ty.slots(ir).0, alignment: columns.min(MIN_COLUMNS) })
}

/// Whether `more` columns are free throughout the kernel.
pub fn has_room(ir: &Ir, more: u64) -> bool {
    let intervals = live_intervals(ir, MemorySpace::Tensor, footprint);
    intervals.is_ok_and(|intervals| pack(&intervals).1 + more <= TENSOR_MEMORY_COLUMNS.into())
}

pub fn columns(ir: &Ir, alloc: TmemAlloc) -> u64 {
    footprint(ir, *alloc).map_or(0, |footprint| footprint.bytes())
}
