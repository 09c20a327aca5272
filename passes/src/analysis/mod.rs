//! Facts about the IR, computed into side tables.

pub mod access;
pub mod axis;
pub mod buffers;
pub(crate) mod conditions;
pub mod descriptors;
pub mod divergence;
pub mod integer;
pub mod invariants;
pub mod monoid;
pub mod origin;
pub mod ranges;
pub mod resources;
pub mod roots;
pub mod scaled_mma;
pub mod scaled_operands;
pub(crate) mod short_sums;
pub mod slice;
pub mod stages;
pub mod used_columns;
pub(crate) mod values;
pub mod views;
