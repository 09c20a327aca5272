//! Keeps a program's accesses to global memory in program order, whichever parameters they go through.
//!
//! Different threads do a program's loads and stores, and TMA does some on its own. So two accesses that may touch the
//! same bytes, one of them writing, need synchronisation between them. One [placer](placer) finds those places at three
//! levels, each with its own [`Level`]:
//!
//! | Between | Synchronisation | Placed by |
//! |---|---|---|
//! | The producer warp and the consumers | `wl.role_barrier` | `warploom-schedule-loops` |
//! | The thread blocks of a cluster | `ttng.cluster_barrier` | `warploom-order-ctas` |
//! | The threads of a block, and TMA | `gpu.barrier`, a proxy fence, a wait for TMA stores | `warploom-place-barriers` |
//!
//! Most block barriers are cheap, and are simply placed. Anything dearer goes under a [range check](ranges) where the bytes of
//! both accesses can be bounded, so that it runs only in launches whose buffers may really overlap.

mod access;
mod intervals;
mod placer;
pub mod polls;
pub(crate) mod ranges;
pub mod run_ahead;
mod state;
mod threads;

pub(crate) use access::{Access, TRIPS_OF, are_apart_as_unrolled, are_apart_between_trips};
pub(crate) use placer::{Level, place};
pub use placer::{OVERLAP_VERSIONS, RANGE_CHECK};
pub(crate) use state::{Pending, State, Steps};
pub use threads::{order_blocks, order_threads};
