//! Internal to Warploom: TTGIR to PTX.

pub mod launch;
