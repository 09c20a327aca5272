//! Which dots are better off transposed.

use warploom_dialect::layout::GROUP_WARPS;

use crate::analysis::origin::Origin;

/// The rows of one `wgmma`, its fewest columns, and its depth.
const INSTRUCTION_M: u32 = 64;
const INSTRUCTION_N: u32 = 8;
const INSTRUCTION_K_BITS: u32 = 256;

/// A dot of two matrices, in types that `wgmma` has.
#[derive(Clone, Copy, Debug)]
pub struct Product {
    pub m: u32,
    pub n: u32,
    /// The length of K in bits.
    pub k_bits: u32,
    pub num_warps: u32,
    pub a: Origin,
    pub b: Origin,
    /// Whether tensor cores can read the operands that are loaded as they lie.
    pub is_readable: bool,
    /// Whether the result goes into an operand of another dot.
    pub is_chained: bool,
    /// Whether the result is summed over the trips of a loop, and only needed after the last.
    pub is_summed: bool,
}

/// Whether the transposed product fills a `wgmma`.
pub fn fits(m: u32, n: u32, num_warps: u32) -> bool {
    n >= INSTRUCTION_M && m >= INSTRUCTION_N && num_warps >= GROUP_WARPS
}

pub fn gains(product: &Product) -> bool {
    let &Product { m, n, k_bits, num_warps, a, b, is_readable, is_chained, is_summed } = product;
    // A chain stays in registers only if each result is the next first operand.
    if !fits(m, n, num_warps) || k_bits < INSTRUCTION_K_BITS || is_chained || [a, b].contains(&Origin::Product) {
        return false;
    }
    match (m < INSTRUCTION_M, b) {
        // `mma.sync` shares the decoding among all warps. Warpgroups with the same rows would each repeat it.
        (true, Origin::Decoded) => is_readable && n / INSTRUCTION_M >= num_warps / GROUP_WARPS,
        (true, _) => is_readable,
        // The second operand spares a trip through shared memory, which the result may then have to make instead.
        (false, _) => is_summed && (a, b) == (Origin::Loaded, Origin::Decoded),
    }
}
