//! The simulated GPU: its state, its scheduler and its hazard checks.

mod barriers;
mod clocks;
mod cluster;
mod context;
mod global;
mod global_order;
mod history;
mod launch;
mod map_reads;
mod mbarrier;
mod registers;
mod special;
mod tensor_memory;
mod warp;
mod watched;

pub use barriers::{BarrierArrival, Reduction};
pub use clocks::{Agent, Clocks, IN_FLIGHT, Role, Stamp};
pub use cluster::Timing;
pub use context::{Context, LOCAL_WINDOW, PARAM_WINDOW, Place, RANK_SHIFT, SHARED_BASE, SHARED_WINDOW};
pub use global::variable_address;
pub use history::{Access, COLLECTIVE, Kind, Unit};
pub use launch::{allocation_address, find_variable, launch, launch_raw};
pub use map_reads::Arrival;
pub use mbarrier::{MbarrierId, Signal};
pub use registers::{Loan, Reg, Row, UNWRITTEN, Version};
pub use special::Special;
pub use tensor_memory::{COLUMN_BYTES, Cell, TENSOR_LANES};
pub use warp::{ALL_LANES, AsyncCopy, LANES, lanes, mask_of};
pub use watched::Watched;
