//! Gives each buffer, and each op that needs scratch space, an offset in shared memory.
//!
//! Two of them share bytes only if they are never live together. The barrier pass then keeps one thread from starting
//! on the second while another is still on the first.

pub(crate) mod overflow;

use warploom_dialect::{Diagnostic, Ir, MemorySpace, Opcode, Target};

use super::allocate_tensor_memory;
use crate::analysis::buffers::Footprint;
use crate::analysis::resources::live_ranges::{Interval, live_intervals, pack};

/// On an op: where its buffer or scratch space starts.
pub const OFFSET: &str = "allocation.offset";
/// On the module: the bytes of shared memory that a thread block needs.
pub const TOTAL: &str = "ttg.shared";

/// No multiprocessor holds more thread blocks, however little shared memory they take.
const MAX_RESIDENT_BLOCKS: u32 = 32;

/// Where everything goes, whether or not it fits.
pub struct Plan {
    pub intervals: Vec<Interval>,
    pub offsets: Vec<u64>,
    pub total: u64,
}

pub fn run(ir: &mut Ir) -> Result<(), Diagnostic> {
    let (target, plan) = (ir.target()?, Plan::new(ir)?);
    if !plan.fits(target) {
        return Err(overflow::explain(
            ir,
            &plan,
            target,
            "use smaller tiles, or fewer stages where a loop is pipelined",
        ));
    }
    plan.apply(ir);
    Ok(())
}

impl Plan {
    pub fn new(ir: &Ir) -> Result<Self, Diagnostic> {
        let intervals = live_intervals(ir, MemorySpace::Shared, Footprint::of)?;
        let packed = pack(&intervals);
        let (offsets, total) = with_reductions_apart(ir, &intervals, packed.1).unwrap_or(packed);
        // The address of tensor memory arrives in the first word.
        let least = if ir.root().attr(ir, allocate_tensor_memory::TOTAL).is_some() { 4 } else { 0 };
        Ok(Self { intervals, offsets, total: total.max(least) })
    }

    pub fn fits(&self, target: Target) -> bool {
        self.total <= target.shared_memory.into()
    }

    /// The total must fit in 32 bits.
    pub fn apply(&self, ir: &mut Ir) {
        for (interval, &offset) in self.intervals.iter().zip(&self.offsets) {
            ir.set_attr(interval.op, OFFSET, offset as u32);
        }
        ir.set_attr(ir.root(), TOTAL, self.total as u32);
    }
}

/// A packing in which no reduction or scan has the bytes of the one before it, if that costs no thread block its place.
///
/// The second then needs no barrier before it writes, and its own barrier frees the bytes of the first.
fn with_reductions_apart(ir: &Ir, intervals: &[Interval], least: u64) -> Option<(Vec<u64>, u64)> {
    let combines = |&index: &usize| matches!(intervals[index].op.opcode(ir), Opcode::Reduce | Opcode::Scan);
    let combining: Vec<usize> = (0..intervals.len()).filter(combines).collect();
    if combining.len() < 2 {
        return None;
    }
    let (target, mut extended) = (ir.target().ok()?, intervals.to_vec());
    for pair in combining.windows(2) {
        extended[pair[0]].end = intervals[pair[0]].end.max(intervals[pair[1]].start);
    }
    let (offsets, total) = pack(&extended);
    let is_free = target.blocks_fitting(total) >= target.blocks_fitting(least).clamp(1, MAX_RESIDENT_BLOCKS);
    is_free.then_some((offsets, total))
}
