//! Launching a kernel that Triton has loaded, in place of Triton's native launcher.
#![expect(unsafe_code, reason = "the handles and addresses come from Python")]

use std::sync::OnceLock;

use cudarc::driver::{DriverError, result, sys};
use pyo3::exceptions::PyRuntimeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyTuple, PyType};
use warploom::cuda::{Error, ForeignKernel};

use crate::arguments::{Parameter, Words};
use crate::library::exception;

/// It is called as Triton's `CudaLauncher` is, and follows the kernel's launch plan.
#[pyclass(frozen, module = "warploom._native")]
pub struct Launcher {
    launch_json: String,
    parameters: Parameter,
    device: i32,
    cooperative: bool,
    /// It has `allocate(bytes, stream)` and `free(address, stream)`, both in the order of the stream.
    scratch: Py<PyAny>,
    /// Triton's `HookChain`.
    hook_chain: Py<PyType>,
    /// Triton makes a launcher before it loads the function, whose handle comes with each launch.
    kernel: OnceLock<(usize, ForeignKernel)>,
}

#[pymethods]
impl Launcher {
    #[new]
    #[pyo3(signature = (launch_json, types, *, device, cooperative, tf32_flag, scratch, hook_chain))]
    fn new(
        launch_json: String,
        types: &Bound<'_, PyTuple>,
        device: i32,
        cooperative: bool,
        tf32_flag: bool,
        scratch: Py<PyAny>,
        hook_chain: Py<PyType>,
    ) -> PyResult<Self> {
        let parameters = Parameter::parse(types, tf32_flag)?;
        Ok(Self { launch_json, parameters, device, cooperative, scratch, hook_chain, kernel: OnceLock::new() })
    }

    /// `_sizes` are those of the plain entry, which the description has too. Each hook is None, or is called with `info`.
    #[pyo3(signature = (x, y, z, stream, function, _sizes, info, enter_hook, exit_hook, /, *arguments))]
    #[expect(clippy::too_many_arguments, reason = "they are those of Triton's launcher")]
    fn __call__(
        &self,
        x: i32,
        y: i32,
        z: i32,
        stream: Option<usize>,
        function: usize,
        _sizes: &Bound<'_, PyAny>,
        info: &Bound<'_, PyAny>,
        enter_hook: Option<&Bound<'_, PyAny>>,
        exit_hook: Option<&Bound<'_, PyAny>>,
        arguments: &Bound<'_, PyTuple>,
    ) -> PyResult<()> {
        let no_context = |error| PyRuntimeError::new_err(format!("cannot use the CUDA context: {error:?}"));
        ensure_context(self.device).map_err(no_context)?;
        self.call_hook(enter_hook, info)?;
        let mut words = Words::new();
        self.parameters.pass(arguments, &mut words)?;
        // As under Triton, a grid with no programs is no error.
        if x > 0 && y > 0 && z > 0 {
            self.launch(arguments.py(), function, stream.unwrap_or(0), [x, y, z].map(i32::cast_unsigned), &words)?;
        }
        self.call_hook(exit_hook, info)
    }
}

impl Launcher {
    /// Triton passes its chains of hooks even when they are empty, and calling one costs a frame of Python.
    fn call_hook(&self, hook: Option<&Bound<'_, PyAny>>, info: &Bound<'_, PyAny>) -> PyResult<()> {
        let Some(hook) = hook else { return Ok(()) };
        let is_chain = hook.get_type().is(&self.hook_chain);
        if is_chain && !hook.getattr(intern!(hook.py(), "calls"))?.is_truthy()? {
            return Ok(());
        }
        hook.call1((info,)).map(drop)
    }

    fn launch(&self, py: Python<'_>, function: usize, stream: usize, grid: [u32; 3], words: &[u64]) -> PyResult<()> {
        let other;
        let kernel = match self.kernel.get() {
            Some((known, kernel)) if *known == function => kernel,
            Some(_) => {
                other = self.adopt(function)?;
                &other
            }
            None => {
                let kernel = self.adopt(function)?;
                _ = self.kernel.set((function, kernel));
                return self.launch(py, function, stream, grid, words);
            }
        };
        // Whatever the cause, as under Triton.
        let refused = |error: Error| PyRuntimeError::new_err(error.to_string());
        // SAFETY: Triton compiled the kernel for these arguments. It is for its caller to keep the kernel within their
        // memory, and to pass a stream of the current context.
        let launch = |scratch| py.detach(|| unsafe { kernel.launch(stream as sys::CUstream, grid, words, scratch) });
        match kernel.scratch_bytes(grid) {
            0 => launch(0).map_err(refused),
            bytes => {
                let scratch = self.scratch.bind(py);
                let address = scratch.call_method1(intern!(py, "allocate"), (bytes, stream))?.extract()?;
                let outcome = launch(address);
                scratch.call_method1(intern!(py, "free"), (address, stream))?;
                outcome.map_err(refused)
            }
        }
    }

    fn adopt(&self, function: usize) -> PyResult<ForeignKernel> {
        // SAFETY: Triton passes the function that it loaded for this kernel, and keeps it loaded while it launches it.
        unsafe { ForeignKernel::new(function as sys::CUfunction, &self.launch_json, self.cooperative) }
            .map_err(exception)
    }
}

/// A thread that has made no call of CUDA yet has no context. It gets the device's primary one, as under Triton.
fn ensure_context(device: i32) -> Result<(), DriverError> {
    if result::ctx::get_current()?.is_some() {
        return Ok(());
    }
    // SAFETY: the driver gave the device and the context, which is never released.
    unsafe { result::ctx::set_current(result::primary_ctx::retain(result::device::get(device)?)?) }
}
