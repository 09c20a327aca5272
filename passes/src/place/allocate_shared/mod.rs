//! Gives each buffer, and each op that needs scratch space, an offset in shared memory.
//!
//! Two of them share bytes only if they are never live together. The barrier pass then keeps one thread from starting
//! on the second while another is still on the first.

mod apart;
pub(crate) mod overflow;

use warploom_dialect::{Diagnostic, Ir, MemorySpace, Target};

use super::allocate_tensor_memory;
use crate::analysis::buffers::Footprint;
use crate::analysis::resources::live_ranges::{Interval, live_intervals, pack, total_bytes};

/// On an op: where its buffer or scratch space starts.
pub const OFFSET: &str = "allocation.offset";
/// On the module: the bytes of shared memory that a thread block needs.
pub const TOTAL: &str = "ttg.shared";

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
        let (mut offsets, packed_bytes) = pack(&intervals);
        if let Some(target) = ir.target().ok().filter(|target| packed_bytes <= target.shared_memory.into()) {
            apart::spread(ir, &intervals, &mut offsets, target);
        }
        let total = total_bytes(&intervals, &offsets);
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
