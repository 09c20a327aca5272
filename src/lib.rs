//! A tensor-core compiler: Triton IR in, PTX out, with no LLVM.

mod target;

pub use target::{ParseTargetError, Target};
