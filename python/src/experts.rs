//! Grouped products with a stack of quantized weights.

use pyo3::prelude::*;
use warploom::cuda::{GroupedMatmul, WeightType};

use crate::layout::Layout;
use crate::library::exception;
use crate::problem::{self, Problem, with};

#[pyfunction]
#[pyo3(signature = (*, x, type_json, y, gathered, scatters, row_weights))]
pub fn grouped_linear(
    x: Layout,
    type_json: &str,
    y: Layout,
    gathered: Option<usize>,
    scatters: bool,
    row_weights: Option<&str>,
) -> PyResult<Problem> {
    let weights = WeightType::from_json(type_json).map_err(exception)?;
    let mut problem = GroupedMatmul::packed(x.matrix(), &weights, y.matrix());
    problem = with(problem, gathered.map(Ok), GroupedMatmul::gather)?;
    problem = if scatters { problem.scatter() } else { problem };
    problem = with(problem, row_weights.map(problem::dtype), GroupedMatmul::row_weights)?;
    problem.check(None, None, None).map_err(exception)?;
    Ok(Problem(Box::new(problem)))
}
