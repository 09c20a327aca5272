//! Kernels that work on whole rows: they load one, reduce it, and go on with the result.

pub mod load_early;
pub mod prefetch;
mod recompute;
pub mod spill;

use warploom_dialect::budget::Budget;
use warploom_dialect::{Ir, Op, Opcode};

use crate::analysis::divergence::has_barrier;
use crate::analysis::resources::registers::{Pressure, Registers};

/// Beside its tensors a thread needs at least this many registers, for addresses, masks and the reduction itself.
const FEWEST_OTHER_REGISTERS: u32 = 12;
/// Rows that take less than this share of a thread's registers are not looked at, which spares most kernels the count.
const LEAST_SHARE: u32 = 8;

fn is_combining(ir: &Ir, op: Op) -> bool {
    matches!(op.opcode(ir), Opcode::Reduce | Opcode::Scan)
}

/// False only if the module has no reduction and no scan. It takes no search.
fn has_combining(ir: &Ir) -> bool {
    ir.may_have(Opcode::Reduce) || ir.may_have(Opcode::Scan)
}

/// What is live at `op`, if warps meet there and that is too much for `blocks` thread blocks to share a multiprocessor.
fn excess_pressure(ir: &Ir, registers: &mut Registers<'_>, op: Op, blocks: u32) -> Option<Pressure> {
    let limit = Budget::registers(blocks * ir.num_warps()?);
    let is_wide = is_combining(ir, op) && registers.of(op.operand(ir, 0)) >= limit / LEAST_SHARE && has_barrier(ir, op);
    is_wide.then(|| registers.at(op)).filter(|pressure| pressure.total + FEWEST_OTHER_REGISTERS > limit)
}
