//! Which fp8 dots may use `wgmma`, whose accumulator keeps only some 14 bits of their sums.
//!
//! `maxNumImpreciseAcc` does not settle that, because Triton's front end sets no limit unless it is asked to. A kernel
//! with a small tile still gets f32 sums from Triton, which runs it on `mma.sync` in f16, and it may count on them.

use warploom_dialect::ops::{Dot, Flag};
use warploom_dialect::{Ir, Op};

/// The smallest tile for each thread block that Triton 3.6 gives to `wgmma`.
pub const LEAST_ROWS: u32 = 64;
pub const LEAST_COLUMNS: u32 = 16;

/// Whether Triton uses `wgmma` for a result of this shape too, or the dot asks for it.
pub fn are_allowed(ir: &Ir, dot: Op) -> bool {
    let &[rows, columns] = dot.result(ir).shape(ir) else { return false };
    let tiles = (rows / LEAST_ROWS) * (columns / LEAST_COLUMNS);
    tiles >= ir.num_ctas() || dot.get(ir, Dot::SHORT_SUMS_HINT) == Some(Flag(true))
}
