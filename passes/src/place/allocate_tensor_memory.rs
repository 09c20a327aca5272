//! Gives each buffer in tensor memory its columns. Two share columns only if they are never live together.

use warploom_dialect::layout::TENSOR_MEMORY_COLUMNS;
use warploom_dialect::ops::TmemAlloc;
use warploom_dialect::{Diagnostic, Ir, MemorySpace, Op, Resource};

use crate::analysis::buffers::Footprint;
use crate::analysis::resources::live_ranges::{Interval, live_intervals, pack};
use crate::analysis::resources::tensor_columns::{MIN_COLUMNS, footprint};

/// On a buffer: its first column.
const OFFSET: &str = "tensor_memory_col_offset";
/// On the module: the columns that a thread block allocates.
pub const TOTAL: &str = "ttg.tensor_memory_size";

pub fn run(ir: &mut Ir) -> Result<(), Diagnostic> {
    let buffers = ir.root().find_all::<TmemAlloc>(ir);
    let Some(first) = buffers.first() else { return Ok(()) };
    let target = ir.target()?;
    if !target.has_tcgen05() || ir.num_warps().is_some_and(|warps| warps < 4) {
        let message =
            format!("tensor memory needs sm_100, sm_103 or sm_110, and at least 4 warps; compile TTIR for {target}");
        return Err(first.error(ir, message));
    }
    if let Some(odd) = buffers.iter().find(|&&alloc| footprint(ir, *alloc).is_none()) {
        let rule = "it takes matrices of elements of up to 32 bits, in whole blocks of 64 or 128 rows";
        return Err(odd.error(ir, format!("tensor memory cannot hold this buffer; {rule}")));
    }
    let intervals = live_intervals(ir, MemorySpace::Tensor, footprint)?;
    let (offsets, total) = pack(&intervals);
    if total > TENSOR_MEMORY_COLUMNS.into() {
        return Err(overflow(ir, &intervals, total));
    }
    for (interval, offset) in intervals.iter().zip(offsets) {
        ir.set_attr(interval.op, OFFSET, offset as u32);
    }
    ir.set_attr(ir.root(), TOTAL, (total as u32).next_power_of_two().max(MIN_COLUMNS));
    Ok(())
}

/// The first column of the buffer that `op` makes.
pub fn first_column(ir: &Ir, op: Op) -> Result<u32, Diagnostic> {
    let missing = || op.error(ir, "this op has no place in tensor memory; run --warploom-allocate-tensor-memory first");
    op.get(ir, OFFSET).ok_or_else(missing)
}

/// The buffer that `op` makes, if it makes one, and its first column.
pub(crate) fn placement(ir: &Ir, op: Op) -> Result<Option<(Footprint, u64)>, Diagnostic> {
    footprint(ir, op).map(|footprint| Ok((footprint, first_column(ir, op)?.into()))).transpose()
}

fn overflow(ir: &Ir, intervals: &[Interval], total: u64) -> Diagnostic {
    let live_at = |position: u32| intervals.iter().filter(move |i| (i.start..=i.end).contains(&position));
    let pressure = |interval: &&Interval| live_at(interval.start).map(|live| live.footprint.bytes()).sum::<u64>();
    let last = intervals.iter().max_by_key(pressure).expect("some buffer overflows");
    let message = format!(
        "the kernel needs {total} columns of tensor memory, but a thread block has {TENSOR_MEMORY_COLUMNS}; \
         use smaller tiles, or keep fewer accumulators at once"
    );
    let error = last.op.error(ir, message).out_of(Resource::TensorMemory, total, TENSOR_MEMORY_COLUMNS.into());
    live_at(last.start).fold(error, |error, Interval { op, footprint, .. }| {
        error.note_at(ir, *op, format!("{} columns: a buffer for this value", footprint.bytes()))
    })
}
