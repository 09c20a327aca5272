//! Internal to Warploom: loads and launches PTX through the CUDA driver.
//!
//! The driver is loaded when a [`Gpu`] is opened and no sooner, so one binary works with and without CUDA. All work of
//! a `Gpu` goes to one stream. This is the only crate with `unsafe` code, and all of it is driver calls.
#![allow(unsafe_code)]

mod buffer;
mod error;
mod gpu;
mod header;
mod kernel;
mod tensor_map;
mod timing;

pub use buffer::Buffer;
pub use error::Error;
pub use gpu::Gpu;
pub use header::{EntryParam, Header};
pub use kernel::{DeviceArgument, Kernel, Launch};
pub use timing::Timer;
