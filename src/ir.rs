//! Building a kernel, and passes of your own.
//!
//! [`Module::build`](crate::Module::build) and [`Module::edit`](crate::Module::edit) lend a [`Builder`]. As in Triton, a
//! [`Value`] is a scalar or a tensor whose sizes are powers of two. Its operators and methods add ops to the kernel.
//!
//! ```
//! use warploom::ir::{Axis, Element};
//! use warploom::{Module, Options, Target};
//!
//! let module = Module::build("double", |b| {
//!     let data = b.pointer_param("data", Element::F32, 16)?;
//!     let count = b.scalar_param("count", Element::I32, 4)?;
//!     let indices = b.program_index(Axis::X) * 512 + b.arange(512);
//!     let (pointers, inside) = (data + indices, indices.lt(count));
//!     pointers.store_if(inside, pointers.load_if(inside) * 2.0);
//!     Ok(())
//! })?;
//!
//! // The promises of alignment let each thread load its four elements at once.
//! assert!(module.compile(&Options::new(Target::Sm80))?.ptx().contains("ld.global.v4"));
//! # Ok::<(), warploom::Error>(())
//! ```
//!
//! # Errors
//!
//! Each op is checked as it is made, and an error names the Rust line that made it. A method that returns a `Result` gives
//! its error at once. Any other keeps the first error for `build` or `edit` to return. From then on nothing is added to the
//! kernel, and the values that you get mean nothing.
//!
//! ```
//! let error = warploom::Module::build("mismatch", |b| {
//!     let _ = b.arange(16) + b.arange(32);
//!     Ok(())
//! });
//! assert_eq!(error.unwrap_err().message(), "cannot broadcast the shape [16] to [32]");
//! ```
//!
//! Values and ops belong to the builder that gave them, so they cannot reach another module:
//!
//! ```compile_fail
//! # use warploom::Module;
//! Module::build("outer", |outer| {
//!     let range = outer.arange(16);
//!     Module::build("inner", |inner| Ok(_ = inner.arange(16) + range)).map(drop)
//! });
//! ```

#[doc(inline)]
pub use warploom_builder::public::*;
