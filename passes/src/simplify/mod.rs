//! Passes that make a kernel cheaper by algebra. Most run before it has layouts.

pub mod canonicalize;
pub mod cse;
pub mod defer_scales;
pub mod defer_sums;
pub mod fuse_bf16;
pub mod licm;
pub mod scalarize_pointers;
pub mod skip_masks;
pub mod swap_operands;
pub(crate) mod transposed_dots;
