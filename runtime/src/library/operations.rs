//! The operations that an executor runs.

use std::hash::Hash;

use warploom_kernels::gemm::{Accumulation, Activation, Precision};
use warploom_kernels::{DType, Matrix, Operation, dense, grouped, linear};

use crate::Gemm;

/// An operation that can be looked up by value.
pub trait Runnable: Operation + Clone + Hash + PartialEq + 'static {
    /// The same work as a call to cuBLAS, if there is one that keeps every promise of the operation.
    fn as_gemm(&self) -> Option<Gemm> {
        None
    }

    /// A key that problems which differ only in M share, and M. The two together must tell all valid problems apart.
    fn without_rows(&self) -> (Self, u32) {
        (self.clone(), 0)
    }
}

/// Marks a matrix that has M rows by a number that no valid one has.
fn without(m: u32, matrix: Matrix) -> Matrix {
    if matrix.rows == m { Matrix { rows: u32::MAX, ..matrix } } else { matrix }
}

impl Runnable for dense::Matmul {
    fn as_gemm(&self) -> Option<Gemm> {
        let Self { a, b, y, alpha, precision, .. } = *self;
        let has_only_factors = self.operands().len() == 3 && self.activation == Activation::None;
        let is_known_precision = a.dtype != DType::F32 || matches!(precision, Precision::Exact | Precision::Tf32);
        let is_plain = |matrix: &Matrix| !matrix.is_empty() && matrix.leading >= matrix.line_length().into();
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

    fn without_rows(&self) -> (Self, u32) {
        let m = self.y.rows;
        let [a_scale, bias] = [self.a_scale, self.bias].map(|matrix| matrix.map(|matrix| without(m, matrix)));
        (Self { a: without(m, self.a), y: without(m, self.y), a_scale, bias, ..*self }, m)
    }
}

impl Runnable for linear::Linear {
    fn without_rows(&self) -> (Self, u32) {
        let m = self.y.rows;
        let x_scale = self.x_scale.map(|scale| without(m, scale));
        (Self { x: without(m, self.x), y: without(m, self.y), x_scale, ..self.clone() }, m)
    }
}

impl Runnable for grouped::Grouped {}
