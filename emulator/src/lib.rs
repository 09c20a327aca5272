//! Internal to Warploom: runs IR and PTX on the CPU.

pub mod interp;
pub mod sim;
