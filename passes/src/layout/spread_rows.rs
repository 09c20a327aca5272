//! Gives chained dots a second warpgroup where the rows of their tiles would not fit in the registers of one.
//!
//! Authors tune `num_warps` for Triton, where four warps on 128 rows of attention may be the least bad choice. Eight then
//! take half the rows each, spill nothing, and keep the tensor cores busy for each other.

use warploom_dialect::Ir;
use warploom_dialect::budget::Budget;
use warploom_dialect::layout::GROUP_WARPS;
use warploom_dialect::ops::{Dot, For, InlineAsm};

use crate::analysis::origin::chained_dots;
use crate::analysis::resources::registers::Registers;

/// The rows of one `wgmma`.
const GROUP_ROWS: u32 = 64;
/// What a thread needs beside the live tensors: an operand in registers, copies of the statistics of rows, and addresses.
const OTHER_REGISTERS: u32 = 64;

/// The warps for a module of TTIR that asks for `num_warps`.
pub fn warps(ir: &Ir, num_warps: u32) -> u32 {
    // Assembly may count on the size of its thread block.
    let may_spread = num_warps == GROUP_WARPS && ir.root().find_all::<InlineAsm>(ir).is_empty();
    if may_spread && ir.root().find_all::<For>(ir).into_iter().any(|for_op| would_spill(ir, for_op)) {
        2 * GROUP_WARPS
    } else {
        num_warps
    }
}

fn would_spill(ir: &Ir, for_op: For) -> bool {
    let dots: Vec<Dot> = for_op.body(ir).ops(ir).filter_map(|op| op.view(ir)).collect();
    let is_chained = chained_dots(ir, for_op).next().is_some();
    let has_rows_for_two = |dot: &Dot| matches!(*dot.out(ir).shape(ir), [rows, _] if rows >= 2 * GROUP_ROWS);
    let is_on_tensor_cores = |dot: &Dot| dot.a(ir).ty(ir).element_bits(ir) <= 16;
    let (mut registers, limit) = (Registers::new(ir, GROUP_WARPS), Budget::registers(GROUP_WARPS) - OTHER_REGISTERS);
    is_chained
        && dots.iter().all(|dot| has_rows_for_two(dot) && is_on_tensor_cores(dot))
        && dots.iter().any(|dot| registers.at(**dot).total > limit)
}
