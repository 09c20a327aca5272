//! Internal to Warploom: the builder of kernels. Use it as `warploom::ir`.
//!
//! It is a crate of its own so that the matmul library, which `warploom` depends on, can write its kernels with it too.
//!
//! The `Editor` holds the IR, and has the rule for each op once. [`Builder`] and [`Value`] are handles to it. A method of
//! theirs either returns the editor's error, or keeps it for the end so that it can stand in an expression.
#![deny(missing_docs)]

mod arithmetic;
mod casts;
mod control;
mod debugging;
mod descriptor;
mod dots;
mod edit;
mod editor;
mod element;
mod error;
mod handles;
pub mod internal;
mod kernel;
mod literals;
mod math;
mod memory;
mod operators;
mod reductions;
mod regions;
mod shapes;

pub use error::{Error, ErrorKind, Resource};

/// What `warploom::ir` exports.
pub mod public {
    pub use crate::arithmetic::{Binary, Comparison};
    pub use crate::control::Carried;
    pub use crate::descriptor::Descriptor;
    pub use crate::dots::{DotOptions, Precision, Scaled, ScaledFormat};
    pub use crate::element::Element;
    pub use crate::handles::{Builder, Op, Value};
    pub use crate::kernel::Axis;
    pub use crate::literals::Operand;
    pub use crate::math::Unary;
    pub use crate::memory::{Access, Atomic, Cache, Eviction, Ordering, Scope};
    pub use crate::reductions::Direction;
}

use public::*;

type Result<T> = std::result::Result<T, Error>;
