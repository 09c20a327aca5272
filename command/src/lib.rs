//! Internal to Warploom: what every command needs, be it one of ours or an `opt` that another crate builds.
//!
//! That is reading and writing files, reporting a failure, and reading the grid and the arguments of a launch.

pub mod alias;
pub mod failure;
pub mod files;
pub mod grid;
pub mod tensors;
