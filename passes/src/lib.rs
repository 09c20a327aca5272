//! Internal to Warploom: analyses and IR-to-IR passes.

pub mod accelerate_matmul;
pub mod allocate_shared;
pub mod analysis;
pub mod assign_layouts;
pub mod canonicalize;
pub mod coalesce;
pub mod cse;
pub mod dce;
pub mod expand_math;
pub mod f32_dot;
pub mod inline;
mod integer;
pub mod legalize;
pub mod licm;
pub mod manager;
pub mod orient_operands;
pub mod pipeline;
pub mod pipeline_loops;
pub mod place_barriers;
pub mod plan_ctas;
pub mod registry;
pub mod rewrite;
mod rings;
pub mod scalarize_pointers;
pub mod tensor_memory;
pub mod tma;
pub mod to_gpu;
