//! Carrying out a schedule: all that edits the IR.

pub(super) mod channel;
mod consume;
mod cursor;
pub(super) mod late;
pub(super) mod one_role;
pub(super) mod order;
pub(super) mod overlap;
pub(super) mod persist;
pub(super) mod prefetch;
pub(super) mod roles;
pub(crate) mod tensor_overlap;
pub(super) mod waits;
