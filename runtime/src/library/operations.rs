//! The operations that an executor runs.

use std::hash::Hash;

use warploom_kernels::gemm::{Accumulation, Activation, Precision};
use warploom_kernels::{DType, Operation, dense, grouped, linear};

use crate::Gemm;

/// An operation that can be looked up by value.
pub trait Runnable: Operation + Clone + Hash + PartialEq + 'static {
    /// The same work as a call to cuBLAS, if there is one that keeps every promise of the operation.
    fn as_gemm(&self) -> Option<Gemm> {
        None
    }
}

impl Runnable for dense::Matmul {
    fn as_gemm(&self) -> Option<Gemm> {
        let Self { a, b, y, alpha, precision, .. } = *self;
        let has_only_factors = self.operands().len() == 3 && self.activation == Activation::None;
        let is_known_precision = a.dtype != DType::F32 || matches!(precision, Precision::Exact | Precision::Tf32);
        let is_plain =
            |matrix: &warploom_kernels::Matrix| !matrix.is_empty() && matrix.leading >= matrix.line_length().into();
        (has_only_factors && is_known_precision && !self.batch_invariant && [a, b, y].iter().all(is_plain)).then_some(
            Gemm {
                a,
                b,
                y,
                operands: [0, 1, 2],
                alpha,
                tf32: precision == Precision::Tf32,
                fast_accumulation: self.accumulation == Accumulation::Fast,
            },
        )
    }
}

impl Runnable for linear::Linear {}

impl Runnable for grouped::Grouped {}
