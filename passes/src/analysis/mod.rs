//! Facts about the IR, computed into side tables.

pub mod axis;
