//! Internal to Warploom: the IR, its text and its layouts. Use the `warploom` crate instead.
//!
//! This crate knows no passes and does no I/O.

mod attrs;
pub mod budget;
mod diagnostic;
mod intern;
mod ir;
pub mod layout;
pub mod libdevice;
pub mod limits;
mod location;
pub mod number;
pub mod ops;
mod render;
mod target;
mod text;
mod types;
mod verify;

pub use attrs::{Attr, AttrKind, NamedAttrs, Symbol};
pub use diagnostic::{Diagnostic, DiagnosticKind, Resource, Severity};
pub use ir::{Block, Builder, Ir, NewOp, Op, Position, Region, Use, Value, ValueDef, ValueMap, Values};
pub use location::{FilePosition, Loc, LocKind, Location};
pub use ops::{OpView, Opcode, Traits};
pub use target::Target;
pub use text::{PrintOptions, parse, parse_with_unregistered, print};
pub use types::{Dims, FloatKind, MemDescType, MemorySpace, Signedness, TensorType, Type, TypeKind};
pub use verify::{Strictness, Verified, verify, verify_all, verify_alone, verify_as};
