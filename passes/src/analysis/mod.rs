//! Facts about the IR, computed into side tables.

pub mod access;
pub mod axis;
pub mod buffers;
pub mod origin;
pub mod roots;
