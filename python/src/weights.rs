//! Quantized weights on the host.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::PyByteArray;
use warploom::cuda::{self, Code, Error, ScaleType, WeightFormat, WeightType, Zeros};
use zerocopy::IntoBytes;

use crate::library::exception;
use crate::problem::{self, named};

#[pyclass(frozen, module = "warploom._native")]
pub struct Weights(pub cuda::Weights);

impl Weights {
    pub fn make(py: Python<'_>, make: impl FnOnce() -> Result<cuda::Weights, Error> + Send) -> PyResult<Self> {
        py.detach(make).map(Self).map_err(exception)
    }
}

#[pymethods]
impl Weights {
    #[staticmethod]
    fn from_buffers(py: Python<'_>, type_json: &str, buffers: Vec<PyBackedBytes>) -> PyResult<Self> {
        let buffers: Vec<&[u8]> = buffers.iter().map(|bytes| &**bytes).collect();
        Self::make(py, || cuda::Weights::from_buffers(&WeightType::from_json(type_json)?, &buffers))
    }

    #[staticmethod]
    fn join(py: Python<'_>, layers: Vec<Py<Self>>) -> PyResult<Self> {
        Self::make(py, || cuda::Weights::join(layers.iter().map(|layer| &layer.get().0)))
    }

    #[staticmethod]
    fn stack(py: Python<'_>, layers: Vec<Py<Self>>) -> PyResult<Self> {
        Self::make(py, || cuda::Weights::stack(layers.iter().map(|layer| &layer.get().0)))
    }

    #[staticmethod]
    fn quantize(
        py: Python<'_>,
        values: &[u8],
        dtype: &str,
        shape: Vec<usize>,
        format: &str,
        group: Option<usize>,
        bias: Vec<f32>,
    ) -> PyResult<Self> {
        let scales = [("bfloat16", ScaleType::BF16), ("float16", ScaleType::F16), ("float32", ScaleType::F32)];
        let format = weight_format(format, group, named("the type of the weights", dtype, &scales)?)?;
        let dtype = problem::dtype(dtype)?;
        Self::make(py, || cuda::Weights::quantize(&format, &shape, dtype, values)?.with_bias(&bias))
    }

    fn select_matrices(&self, py: Python<'_>, start: usize, stop: usize) -> PyResult<Self> {
        Self::make(py, || self.0.select_matrices(start..stop))
    }

    fn select_rows(&self, py: Python<'_>, start: usize, stop: usize) -> PyResult<Self> {
        Self::make(py, || self.0.select_rows(start..stop))
    }

    fn select_columns(&self, py: Python<'_>, start: usize, stop: usize) -> PyResult<Self> {
        Self::make(py, || self.0.select_columns(start..stop))
    }

    fn dequantize<'py>(&self, py: Python<'py>) -> Bound<'py, PyByteArray> {
        PyByteArray::new(py, py.detach(|| self.0.dequantize()).as_bytes())
    }

    fn bias(&self) -> Vec<f32> {
        self.0.bias()
    }

    fn buffers<'py>(&self, py: Python<'py>) -> Vec<Bound<'py, PyByteArray>> {
        self.0.buffers().map(|bytes| PyByteArray::new(py, bytes)).collect()
    }

    fn type_json(&self) -> String {
        self.0.ty().to_json()
    }
}

fn weight_format(name: &str, group: Option<usize>, scales: ScaleType) -> PyResult<WeightFormat> {
    enum Kind {
        Fixed(fn() -> WeightFormat),
        Scaled(Code),
    }
    let kinds = [
        ("int2", &Kind::Scaled(Code::Signed(2))),
        ("int4", &Kind::Scaled(Code::Signed(4))),
        ("int8", &Kind::Scaled(Code::Signed(8))),
        ("uint2", &Kind::Scaled(Code::Unsigned(2))),
        ("uint4", &Kind::Scaled(Code::Unsigned(4))),
        ("uint8", &Kind::Scaled(Code::Unsigned(8))),
        ("e4m3", &Kind::Scaled(Code::E4M3)),
        ("mxfp4", &Kind::Fixed(WeightFormat::mxfp4)),
        ("mxfp8", &Kind::Fixed(WeightFormat::mxfp8)),
        ("nvfp4", &Kind::Fixed(WeightFormat::nvfp4)),
        ("nf4", &Kind::Fixed(WeightFormat::nf4)),
        ("ternary", &Kind::Fixed(WeightFormat::ternary)),
    ];
    let zeros = |code: &Code| if matches!(code, Code::Unsigned(_)) { Zeros::Quantized } else { Zeros::None };
    match (named("`format`", name, &kinds)?, group) {
        (Kind::Fixed(format), None) => Ok(format()),
        (Kind::Fixed(_), Some(_)) => {
            Err(PyValueError::new_err(format!("{name} has its own groups; leave `group` out")))
        }
        (Kind::Scaled(code), None) => Ok(WeightFormat::per_channel(code.clone(), scales, zeros(code))),
        (Kind::Scaled(code), Some(group)) => Ok(WeightFormat::grouped(code.clone(), group, scales, zeros(code))),
    }
}

/// The shape, and the format in words.
#[pyfunction]
pub fn describe_weights(type_json: &str) -> PyResult<([usize; 3], String)> {
    let ty = WeightType::from_json(type_json).map_err(exception)?;
    Ok((ty.shape(), ty.format().to_string()))
}

/// A type of this release or an earlier one, as this one writes it.
#[pyfunction]
pub fn current_type_json(type_json: &str) -> PyResult<String> {
    Ok(WeightType::from_json(type_json).map_err(exception)?.to_json())
}
