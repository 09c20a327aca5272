//! Passes that say rare things in common ops, so that the lowering to PTX knows fewer.

pub mod branches;
