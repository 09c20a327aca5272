//! Running passes, and the tools that all of them build with.

pub(crate) mod arithmetic;
pub mod dce;
pub mod manager;
pub mod pipeline;
pub(crate) mod regions;
pub mod registry;
pub mod rewrite;
