//! What the `warploom` and `warploom-opt` commands share.

pub mod cpu;
pub mod failure;
pub mod files;
pub mod sources;
