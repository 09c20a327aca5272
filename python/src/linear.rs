//! Products with quantized weights.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use warploom::cuda::{self, Accumulator, Activation, Linear, Propagation};

use crate::layout::Layout;
use crate::library::exception;
use crate::problem::{self, Problem, Resizable, named};

/// Read once from its JSON, which takes longer than a call.
#[pyclass(frozen, module = "warploom._native")]
pub struct WeightType(pub Arc<cuda::WeightType>);

#[pymethods]
impl WeightType {
    #[new]
    fn new(json: &str) -> PyResult<Self> {
        Ok(Self(Arc::new(cuda::WeightType::from_json(json).map_err(exception)?)))
    }
}

/// `activation`, `accumulator`, `x_layout` and `split_f32`, as Python passes them.
pub type Keywords = (Option<PyBackedStr>, PyBackedStr, PyBackedStr, bool);

#[derive(Clone, Copy)]
pub struct Options {
    activation: Option<Activation>,
    accumulator: Accumulator,
    x_layout: Propagation,
    split_f32: bool,
}

impl Options {
    pub fn parse((activation, accumulator, x_layout, split_f32): Keywords) -> PyResult<Self> {
        let accumulators = [("f32", Accumulator::F32), ("f16", Accumulator::F16), ("i32", Accumulator::I32)];
        Ok(Self {
            activation: activation.as_deref().map(problem::activation).transpose()?,
            accumulator: named("`accumulator`", &accumulator, &accumulators)?,
            x_layout: propagation("`x_layout`", &x_layout)?,
            split_f32,
        })
    }
}

pub fn propagation(what: &str, name: &str) -> PyResult<Propagation> {
    use Propagation::{InterWarp, IntraWarp};
    named(what, name, &[("none", Propagation::None), ("inter-warp", InterWarp), ("intra-warp", IntraWarp)])
}

pub struct LowBit {
    pub x: Layout,
    pub weights: Arc<cuda::WeightType>,
    pub y: Layout,
    pub x_scale: Option<Layout>,
    pub options: Options,
}

impl Resizable for LowBit {
    type Problem = Linear;

    fn problem(&self) -> Linear {
        let Options { activation, accumulator, x_layout, split_f32 } = self.options;
        let mut problem = Linear::new(self.x.matrix(), &self.weights, self.y.matrix())
            .accumulator(accumulator)
            .x_layout(x_layout)
            .split_f32(split_f32);
        problem = self.x_scale.map(Layout::matrix).into_iter().fold(problem, Linear::x_scale);
        activation.into_iter().fold(problem, Linear::activation)
    }

    fn with_rows(&self, rows: usize) -> Self {
        let x_scale = self.x_scale.map(|layout| layout.following_rows(self.y.rows, rows));
        Self { x: self.x.with_rows(rows), y: self.y.with_rows(rows), x_scale, weights: self.weights.clone(), ..*self }
    }
}

#[pyfunction]
#[pyo3(signature = (*, x, weights, y, x_scale, options))]
pub fn linear(
    x: Layout,
    weights: &WeightType,
    y: Layout,
    x_scale: Option<Layout>,
    options: Keywords,
) -> PyResult<Problem> {
    Ok(Problem::resizable(LowBit { x, weights: weights.0.clone(), y, x_scale, options: Options::parse(options)? }))
}
