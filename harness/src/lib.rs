//! Internal to Warploom: what the commands, the kernel generator, the benchmarks and the library's tests share.
//!
//! That is reading and writing files, reporting a failure, and running a kernel on the GPU or on the CPU.

pub mod cpu;
pub mod device;

pub use warploom_command::{alias, failure, files, grid, tensors};
