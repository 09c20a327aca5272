//! Internal to Warploom: runs PTX and the matmul library through the CUDA driver. Use the `warploom` crate instead.
//!
//! The driver is loaded when a [`Gpu`] is opened and no sooner, so one binary works with and without CUDA. There is no
//! process-wide state. Each call and each drop leaves the thread's current context as it found it. All `unsafe` code is
//! there for calls to the driver or to cuBLAS.
//!
//! - `driver` loads, launches and times single kernels.
//! - `library` turns an [`Operation`](warploom_kernels::Operation) into a [`Plan`], and keeps what that took.
//! - `tuner` checks and times an operation's candidates.
#![allow(unsafe_code)]

mod cublas;
mod driver;
mod error;
mod library;
pub mod tuner;

pub use cudarc;

pub use cublas::{Cublas, Gemm};
pub use driver::{
    Buffer, CurrentContext, DeviceArgument, Entry, EntryParam, Function, Gpu, Header, InContext, Kernel, Launch,
    Method, Stream, Timer, open_context,
};
pub use error::Error;
pub use library::{
    CublasUse, Event, Executor, External, Observer, Origin, Plan, Provider, Runnable, Settings, Span, Workspaces,
    compile,
};
