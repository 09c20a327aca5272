//! Leaves tensors in shared memory until they are used, in loops that would spill registers.
//!
//! Elsewhere a tensor is read as early and as seldom as can be. But the assembler moves no read across a barrier or
//! into a loop, and spills to memory that is far slower. So where more is live at a dot than a thread can hold:
//!
//! 1. The loop reads each slot of its rings where that is first used.
//! 2. If that is not enough, operands that were made in front of the loop wait in buffers of their own.

mod park;
mod pressure;
mod sink;

use warploom_dialect::budget::Budget;
use warploom_dialect::ops::Specialize;
use warploom_dialect::{Diagnostic, Ir};

use park::Parking;

/// Addresses, masks and counters, which the estimate leaves out.
const UNCOUNTED_REGISTERS: u32 = 32;

pub fn run(ir: &mut Ir) -> Result<(), Diagnostic> {
    let warps = ir.num_warps().unwrap_or(1);
    let limit = Budget::registers(warps).saturating_sub(UNCOUNTED_REGISTERS);
    let crowds = pressure::crowds(ir, limit);
    // A producer's budget was made for the shared memory that the kernel has now.
    if crowds.is_empty() || ir.num_ctas() > 1 || !ir.root().find_all::<Specialize>(ir).is_empty() {
        return Ok(());
    }
    let mut loops: Vec<_> = crowds.iter().map(|crowd| crowd.for_op).collect();
    loops.dedup();
    loops.into_iter().for_each(|for_op| sink::reads(ir, for_op));

    let mut parking = Parking::new(ir, warps)?;
    for crowd in pressure::crowds(ir, limit) {
        let mut words = crowd.words;
        for (value, held) in crowd.held {
            if words > limit && !crowd.for_op.defines_inside(ir, value) && parking.park(ir, value) {
                words -= held;
            }
        }
    }
    parking.finish(ir);
    Ok(())
}
