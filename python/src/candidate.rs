//! A matmul that is written in Python, as one more candidate in tuning.

use pyo3::prelude::*;
use warploom::cuda::cudarc::driver::CudaStream;
use warploom::cuda::{self, Matmul, Matrix};

use crate::problem::name_of;

/// It is called with a stream, and with a [`Description`] each of `a`, `b` and `y`.
pub struct Candidate(pub Py<PyAny>);

/// The address, the type, the rows, the columns, and whether it is column-major.
type Description = (u64, &'static str, usize, usize, bool);

fn row_major(matrix: Matrix) -> Matrix {
    Matrix::new(matrix.dtype(), matrix.rows(), matrix.columns())
}

fn is_contiguous(matrix: Matrix) -> bool {
    [matrix, matrix.transposed()].into_iter().any(|side| side == row_major(side))
}

#[expect(unsafe_code, reason = "the trait's method takes raw addresses")]
impl cuda::Candidate for Candidate {
    /// What `torch.mm` takes: two contiguous matrices of the result's type, and no options.
    fn accepts(&self, problem: &Matmul) -> bool {
        let [a, b, y] = [problem.a(), problem.b(), problem.y()];
        let is_plain = |matrix: Matrix| is_contiguous(matrix) && matrix.dtype() == y.dtype() && matrix.bytes() > 0;
        *problem == Matmul::new(a, b, y) && [a, b, y].into_iter().all(is_plain)
    }

    unsafe fn enqueue(
        &self,
        stream: &CudaStream,
        problem: &Matmul,
        addresses: &[u64],
    ) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        let describe = |(matrix, &address): (Matrix, &u64)| -> Description {
            (address, name_of(matrix.dtype()), matrix.rows(), matrix.columns(), matrix != row_major(matrix))
        };
        let matrices = Vec::from_iter([problem.a(), problem.b(), problem.y()].into_iter().zip(addresses).map(describe));
        let stream = stream.cu_stream() as usize;
        Python::attach(|py| self.0.call1(py, (stream, matrices)).map(drop).map_err(|error| error.to_string().into()))
    }
}
