//! Internal to Warploom: the matmul library's problems, configurations and kernels. Use the `warploom` crate instead.
//!
//! A problem is an [`Operation`]. It lists the configurations that could solve it, and for each gives Triton IR and
//! the launches of it. This crate compiles nothing and launches nothing.

mod block_size;
pub mod dense;
mod device;
pub mod dsl;
mod dtype;
mod error;
pub mod gemm;
pub mod grouped;
pub mod linear;
mod matrix;
mod operation;
mod overlap;
mod parameters;
pub mod weights;

pub use device::Device;
pub use dtype::DType;
pub use error::Error;
pub use matrix::{MAX_SIZE, Matrix, Order, VECTOR_BYTES};
pub use operation::{
    Access, Argument, COUNTERS, Contents, Launch, Operand, Operation, Program, Scratch, WORKSPACE_ALIGNMENT,
};
pub use overlap::{Footprint, Repeat};
pub use parameters::{Name, Parameters, alignment_of};
