//! Passes that choose how tensors are spread over threads, and which instructions run the dots.

pub mod accelerate_matmul;
pub mod assign_layouts;
pub mod coalesce;
pub mod hoist_tables;
pub mod orient_operands;
pub mod plan_ctas;
pub mod spread_rows;
pub mod tile_fma;
pub mod to_gpu;
pub mod whole_cells;
