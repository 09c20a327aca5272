//! Dense products.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use warploom::cuda::{Activation, Matmul, Precision};

use crate::layout::Layout;
use crate::problem::{self, Problem, Resizable, named};

/// `alpha`, `beta`, `activation`, `precision`, `fast_accumulation` and `batch_invariant`, as Python passes them.
pub type Keywords = (f64, f64, Option<PyBackedStr>, PyBackedStr, bool, bool);

#[derive(Clone, Copy)]
pub struct Options {
    alpha: f64,
    beta: f64,
    activation: Option<Activation>,
    precision: Precision,
    fast_accumulation: bool,
    batch_invariant: bool,
}

impl Options {
    pub fn parse((alpha, beta, activation, precision, fast_accumulation, batch_invariant): Keywords) -> PyResult<Self> {
        use Precision::*;
        let choices = [("exact", Exact), ("tf32", Tf32), ("tf32x3", Tf32x3), ("bf16x3", Bf16x3), ("bf16x6", Bf16x6)];
        let precision = named("`precision`", &precision, &choices)?;
        let activation = activation.as_deref().map(problem::activation).transpose()?;
        Ok(Self { alpha, beta, activation, precision, fast_accumulation, batch_invariant })
    }
}

#[derive(Clone, Copy)]
pub struct Dense {
    pub a: Layout,
    pub b: Layout,
    pub y: Layout,
    pub a_scale: Option<Layout>,
    pub b_scale: Option<Layout>,
    pub bias: Option<Layout>,
    pub options: Options,
}

impl Resizable for Dense {
    type Problem = Matmul;

    fn problem(&self) -> Matmul {
        let Options { alpha, beta, activation, precision, fast_accumulation, batch_invariant } = self.options;
        let mut problem = Matmul::new(self.a.matrix(), self.b.matrix(), self.y.matrix())
            .alpha(alpha)
            .beta(beta)
            .precision(precision)
            .fast_accumulation(fast_accumulation)
            .batch_invariant(batch_invariant);
        problem = self.a_scale.map(Layout::matrix).into_iter().fold(problem, Matmul::a_scale);
        problem = self.b_scale.map(Layout::matrix).into_iter().fold(problem, Matmul::b_scale);
        problem = self.bias.map(Layout::matrix).into_iter().fold(problem, Matmul::bias);
        activation.into_iter().fold(problem, Matmul::activation)
    }

    fn with_rows(&self, rows: usize) -> Self {
        let [a_scale, bias] =
            [self.a_scale, self.bias].map(|input| input.map(|layout| layout.following_rows(self.y.rows, rows)));
        Self { a: self.a.with_rows(rows), y: self.y.with_rows(rows), a_scale, bias, ..*self }
    }
}

#[pyfunction]
#[pyo3(signature = (*, a, b, y, a_scale, b_scale, bias, options))]
pub fn matmul(
    a: Layout,
    b: Layout,
    y: Layout,
    a_scale: Option<Layout>,
    b_scale: Option<Layout>,
    bias: Option<Layout>,
    options: Keywords,
) -> PyResult<Problem> {
    Ok(Problem::resizable(Dense { a, b, y, a_scale, b_scale, bias, options: Options::parse(options)? }))
}
