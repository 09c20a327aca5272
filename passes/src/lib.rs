//! Internal to Warploom: analyses and IR-to-IR passes.

pub mod analysis;
pub mod driver;
pub mod layout;
pub mod legalize;
pub mod place;
pub mod schedule;
pub mod simplify;
