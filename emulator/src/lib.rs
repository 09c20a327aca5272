//! Internal to Warploom: runs IR and PTX on the CPU.

mod exact;
pub mod interp;
pub mod sim;
mod tf32;
