//! Running the library's problems on memory and streams that PyTorch owns.

use std::time::Duration;

use pyo3::exceptions::{PyRuntimeError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use warploom::cuda::{self, CublasUse, Error, ErrorKind, LibraryBuilder, RawBuffer};

use crate::candidate::Candidate;
use crate::problem::{AnyProblem, Problem, named};

/// An address, and the bytes from there on.
type Buffer = (u64, u64);

/// The kernels that have been loaded on one GPU.
#[pyclass(frozen, module = "warploom._native")]
pub struct Library(pub cuda::Library);

#[pymethods]
impl Library {
    /// What is None keeps its default.
    #[new]
    #[pyo3(signature = (ordinal, *, cublas=None, compile_budget=None, cache_limit=None, candidates=Vec::new()))]
    fn new(
        py: Python<'_>,
        ordinal: usize,
        cublas: Option<&str>,
        compile_budget: Option<Duration>,
        cache_limit: Option<u64>,
        candidates: Vec<(String, Py<PyAny>)>,
    ) -> PyResult<Self> {
        let uses =
            [("never", CublasUse::Never), ("fallback", CublasUse::Fallback), ("candidate", CublasUse::Candidate)];
        let cublas = cublas.map(|name| named("`cublas`", name, &uses)).transpose()?;
        let open = || {
            let mut builder = cuda::Library::builder(&cuda::open(ordinal)?).on_progress(log);
            builder = cublas.into_iter().fold(builder, LibraryBuilder::cublas);
            builder = compile_budget.into_iter().fold(builder, LibraryBuilder::compile_budget);
            builder = cache_limit.into_iter().fold(builder, LibraryBuilder::cache_limit);
            for (name, function) in candidates {
                builder = builder.candidate(&name, Candidate(function));
            }
            builder.build()
        };
        py.detach(open).map(Self).map_err(exception)
    }

    /// Compiles for the problem if need be, and returns the bytes of workspace that it needs.
    fn prepare(&self, py: Python<'_>, problem: &Problem, tune: bool) -> PyResult<u64> {
        let prepare = || if tune { problem.0.prepare_tuned(&self.0) } else { problem.0.prepare(&self.0) };
        Ok(py.detach(prepare).map_err(exception)?.workspace_bytes())
    }

    fn prepare_rows(&self, py: Python<'_>, problem: &Problem, rows: Vec<usize>, tune: bool) -> PyResult<()> {
        py.detach(|| problem.0.prepare_rows(&self.0, &rows, tune)).map_err(exception)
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
        // SAFETY: `warploom.torch` passes live tensors of this GPU, a new workspace, and the current stream,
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
