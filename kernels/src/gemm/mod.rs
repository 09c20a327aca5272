//! The pieces that every matmul kernel of the library is made of.
//!
//! ```text
//! for each item of the schedule:           schedule.rs
//!     for each step along K:               main_loop.rs
//!         sum += read(a) * read(b)         access.rs, or any other `Reader`
//!     store(epilogue(sum))                 epilogue.rs, by way of split_k.rs if K is split
//! ```
//!
//! A piece that needs parameters has `declare`, which adds them, and `bind`, which finds them again in the kernel.
//! `tiling.rs` has the choices that all share, `candidates.rs` lists them, `resources.rs` says what each takes, and
//! `cost.rs` ranks them.

mod access;
mod activation;
mod candidates;
mod cost;
mod divisor;
mod epilogue;
mod machine;
mod main_loop;
mod narrowed;
mod repack;
mod resources;
mod schedule;
mod split_k;
mod tiling;
mod workload;

pub use access::{BoundMatrix, Lines, Tile, TileAccess};
pub use activation::Activation;
pub use candidates::{best_tilings, deepest_rings, splits, tilings};
pub use cost::{CostModel, Decoded};
pub use divisor::Divisor;
pub use epilogue::{BoundEpilogue, Epilogue, saturate};
pub use machine::Machine;
pub use main_loop::{Accumulation, MainLoop, PROMOTION_TERMS, Precision, Reader, Scaled};
pub use narrowed::Narrowing;
pub use repack::Repack;
pub use resources::Resources;
pub use schedule::{Item, Schedule, banded};
pub use split_k::Partials;
pub use tiling::{Tiling, bucket};
pub use workload::{CACHE_LINE_BYTES, Unit, Workload};
