//! Internal to Warploom: analyses and IR-to-IR passes.

pub mod accelerate_matmul;
pub mod coalesce;
pub mod manager;
pub mod pipeline;
pub mod registry;
pub mod to_gpu;

pub mod analysis;
mod integer;
