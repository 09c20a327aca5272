//! Gives chained dots more warps where the rows of their tiles would not fit in the registers of those that were asked for.
//!
//! Authors tune `num_warps` for Triton, where four warps on 128 rows of attention may be the least bad choice. Eight then
//! take half the rows each, spill nothing, and keep the tensor cores busy for each other. Likewise one or two warps,
//! which cannot use `wgmma` at all, become a warpgroup for each 64 rows.

use warploom_dialect::Ir;
use warploom_dialect::budget::Budget;
use warploom_dialect::layout::GROUP_WARPS;
use warploom_dialect::ops::{Dot, For, InlineAsm};

use crate::analysis::origin::chained_dots;
use crate::analysis::resources::registers::Registers;

/// The rows of one `wgmma`.
const GROUP_ROWS: u32 = 64;
/// With more, a thread would have fewer registers.
const MAX_WARPGROUPS: u32 = 2;
/// What a thread needs beside the live tensors: an operand in registers, copies of the statistics of rows, and addresses.
const OTHER_REGISTERS: u32 = 64;

/// The warps for a module of TTIR that asks for `num_warps`.
pub fn warps(ir: &Ir, num_warps: u32) -> u32 {
    if num_warps > GROUP_WARPS {
        return num_warps;
    }
    let loops = ir.root().find_all::<For>(ir).into_iter();
    let wanted = loops.filter_map(|for_op| warps_to_end_a_spill(ir, for_op, num_warps)).max();
    // Assembly may count on the size of its thread block.
    wanted.filter(|_| ir.root().find_all::<InlineAsm>(ir).is_empty()).unwrap_or(num_warps)
}

/// `None` if the loop has no chained dots, would not spill, or has too few rows to share among more warps.
fn warps_to_end_a_spill(ir: &Ir, for_op: For, num_warps: u32) -> Option<u32> {
    chained_dots(ir, for_op).next()?;
    let dots: Vec<Dot> = for_op.body(ir).ops(ir).filter_map(|op| op.view(ir)).collect();
    let warpgroups_for = |dot: &Dot| match *dot.out(ir).shape(ir) {
        [rows, _] if dot.a(ir).ty(ir).element_bits(ir) <= 16 => rows / GROUP_ROWS,
        _ => 0,
    };
    let warps = dots.iter().map(warpgroups_for).min()?.min(MAX_WARPGROUPS) * GROUP_WARPS;
    let (mut registers, limit) = (Registers::new(ir, num_warps), Budget::registers(num_warps) - OTHER_REGISTERS);
    (warps > num_warps && dots.iter().any(|dot| registers.at(**dot).total > limit)).then_some(warps)
}
