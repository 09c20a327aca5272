//! Passes that make a kernel cheaper by algebra. Most run before it has layouts.

pub mod canonicalize;
pub mod conditions;
pub mod cse;
pub mod defer_scales;
pub mod defer_sums;
pub mod fold_ranges;
pub mod fuse_bf16;
pub mod fuse_scales;
mod intervals;
pub mod licm;
pub mod merge_loads;
pub mod scalarize_pointers;
pub mod share_exponentials;
pub mod skip_masks;
pub mod swap_operands;
pub(crate) mod transposed_dots;
pub mod unswitch_scales;
pub mod version_strides;
