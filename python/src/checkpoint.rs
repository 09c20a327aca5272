//! The layers and tensors of a model's files.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use warploom::cuda;

use crate::library::exception;
use crate::weights::Weights;

#[pyclass(frozen, module = "warploom._native")]
pub struct Checkpoint(cuda::Checkpoint);

#[pymethods]
impl Checkpoint {
    #[new]
    fn new(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        py.detach(|| cuda::Checkpoint::open(path)).map(Self).map_err(exception)
    }

    fn layers(&self) -> &[String] {
        self.0.layers()
    }

    fn other_tensors(&self) -> &[String] {
        self.0.other_tensors()
    }

    /// The type, the shape and a copy of the bytes.
    fn tensor<'py>(&self, py: Python<'py>, name: &str) -> PyResult<(String, Vec<usize>, Bound<'py, PyByteArray>)> {
        let tensor = self.0.tensor(name).map_err(exception)?;
        Ok((tensor.dtype(), tensor.shape().into(), PyByteArray::new(py, tensor.bytes())))
    }

    fn load(&self, py: Python<'_>, layer: &str, format: Option<&str>, expert: Option<usize>) -> PyResult<Weights> {
        Weights::make(py, || match (expert, format) {
            (Some(expert), _) => self.0.load_expert(layer, expert, format),
            (None, Some(format)) => self.0.load_as(layer, format),
            (None, None) => self.0.load(layer),
        })
    }
}
