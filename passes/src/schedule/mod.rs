//! Passes that choose which warps do each load and dot, and when.

pub mod copy_operands;
pub mod hoist_loads;
pub mod longest_first;
pub mod loops;
pub mod memory_order;
pub mod overlap_launches;
pub(crate) mod raise;
pub mod relieve_registers;
pub mod reset_accumulators;
pub mod reuse_buffers;
pub(crate) mod rings;
pub mod rows;
pub mod sink_vectors;
pub mod stage_operands;
pub mod tensor_memory;
pub mod tma;
