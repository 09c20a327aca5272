//! Facts about the IR, computed into side tables.

pub mod access;
pub mod axis;
pub mod buffers;
pub mod divergence;
pub(crate) mod integer;
pub mod invariants;
pub mod origin;
pub mod roots;
pub mod views;
