//! The PTX simulator, on small kernels. Expected values come from the PTX manual, the host and other crates.

mod bad_input;
mod blackwell;
mod clusters;
mod control;
mod global_order;
mod harness;
mod hazards;
mod instructions;
mod tensor_cores;
