//! Running the library's problems on memory and streams that PyTorch owns.

use pyo3::exceptions::{PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use warploom::cuda::{self, Error, ErrorKind, RawBuffer};

use crate::problem::{AnyProblem, Problem};

/// An address, and the bytes from there on.
type Buffer = (u64, u64);

/// The kernels that have been loaded on one GPU.
#[pyclass(frozen, module = "warploom._native")]
pub struct Library(cuda::Library);

#[pymethods]
impl Library {
    #[new]
    fn new(py: Python<'_>, ordinal: usize) -> PyResult<Self> {
        let open = || cuda::Library::builder(&cuda::open(ordinal)?).on_progress(log).build();
        py.detach(open).map(Self).map_err(exception)
    }

    /// Compiles for the problem if need be, and returns the bytes of workspace that it needs.
    fn prepare(&self, py: Python<'_>, problem: &Problem, tune: bool) -> PyResult<u64> {
        let prepare = || match problem.0.prepare(&self.0)? {
            choice if tune && !choice.is_tuned() => problem.0.tune(&self.0),
            choice => Ok(choice),
        };
        Ok(py.detach(prepare).map_err(exception)?.workspace_bytes())
    }

    #[expect(unsafe_code, reason = "the addresses come from Python")]
    fn run(
        &self,
        py: Python<'_>,
        problem: &Problem,
        stream: usize,
        inputs: Vec<Buffer>,
        output: Buffer,
        workspace: Buffer,
    ) -> PyResult<()> {
        let raw = |(address, bytes)| RawBuffer::new(address, bytes);
        let inputs: Vec<_> = inputs.into_iter().map(raw).collect();
        let problem: &dyn AnyProblem = &*problem.0;
        // SAFETY: `warploom.torch` passes live tensors of this GPU, a new output and workspace, and the current stream,
        // in whose order PyTorch reuses memory.
        py.detach(|| unsafe { problem.run(&self.0, stream, &inputs, raw(output), raw(workspace)) }).map_err(exception)
    }
}

fn log(progress: cuda::Progress<'_>) {
    let level = if progress.is_warning() { "warning" } else { "debug" };
    Python::try_attach(|py| {
        let logger = py.import("logging").and_then(|logging| logging.call_method1("getLogger", ("warploom",)));
        if let Err(error) = logger.and_then(|logger| logger.call_method1(level, (progress.to_string(),))) {
            error.write_unraisable(py, None);
        }
    });
}

pub fn exception(error: Error) -> PyErr {
    match error.kind() {
        ErrorKind::Type => PyTypeError::new_err(error.to_string()),
        ErrorKind::Shape | ErrorKind::Argument | ErrorKind::Data => PyValueError::new_err(error.to_string()),
        _ => PyRuntimeError::new_err(error.to_string()),
    }
}
