use std::panic::catch_unwind;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use warploom::{Error, ErrorKind, Module, Options, ParseTargetError, Target};

pyo3::import_exception!(warploom._errors, CompileError);
pyo3::import_exception!(warploom._errors, ResourceError);

/// A compiled kernel: its PTX, and what a launcher must know. The ABI is Triton's, unless it has a launch plan.
#[pyclass(frozen, module = "warploom")]
pub struct Kernel(warploom::Kernel);

#[pymethods]
impl Kernel {
    /// The text of a PTX module. It has one entry, and a second only if a launch plan packs programs.
    #[getter]
    fn ptx(&self) -> &str {
        self.0.ptx()
    }

    /// The name of the entry.
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    /// The architecture that the PTX is for, such as "sm_90".
    #[getter]
    fn target(&self) -> String {
        self.0.target().to_string()
    }

    /// The warps to launch in each thread block. This can be more than was asked for.
    #[getter]
    fn num_warps(&self) -> u32 {
        self.0.num_warps()
    }

    /// The thread blocks in each cluster, along x.
    #[getter]
    fn num_ctas(&self) -> u32 {
        self.0.num_ctas()
    }

    /// Bytes of dynamic shared memory. Above 48 KiB, the launcher must opt in.
    #[getter]
    fn shared_memory(&self) -> u32 {
        self.0.shared_memory()
    }

    /// Bytes of global scratch memory for each thread block. If this is 0, the scratch pointer may be null.
    #[getter]
    fn global_scratch_size(&self) -> u32 {
        self.0.global_scratch_size()
    }

    /// The alignment of the scratch pointer, in bytes.
    #[getter]
    fn global_scratch_align(&self) -> u32 {
        self.0.global_scratch_align()
    }

    /// Whether the launch may begin before the one in front of it in the stream has ended.
    #[getter]
    fn dependent_launch(&self) -> bool {
        self.0.dependent_launch()
    }

    /// The launch sizes and the parameters as versioned JSON: the `K.json` that `warploom run K.ptx` reads.
    #[getter]
    fn launch_json(&self) -> String {
        self.0.launch_json()
    }

    /// The PTX instructions that carry out the kernel's dots.
    #[getter]
    fn dot_instructions(&self) -> Vec<&str> {
        self.0.dot_instructions().collect()
    }

    /// What the kernel's author should know, each with its place.
    #[getter]
    fn warnings(&self) -> Vec<&str> {
        self.0.warnings().collect()
    }

    /// The optimisations that the compiler declined and why, each with its place.
    #[getter]
    fn remarks(&self) -> Vec<&str> {
        self.0.remarks().collect()
    }

    fn __repr__(&self) -> String {
        format!("<warploom.Kernel {} for {}>", self.0.name(), self.0.target())
    }
}

/// Compiles the one public function of a module, given as the text that Triton writes.
///
/// The default target is the one that TTGIR names, or else "sm_90". The counts mean what they mean in Triton. Other
/// threads run meanwhile. Raises CompileError if the kernel is refused.
#[pyfunction]
#[pyo3(signature = (
    text, target = None, *, num_warps = 4, num_stages = 3, num_ctas = 1, specialize = true, dependent_launch = false,
    launch_plan = false, file_name = "<source>"
))]
#[expect(clippy::too_many_arguments, reason = "they are keywords in Python")]
pub fn compile(
    py: Python<'_>,
    text: &str,
    target: Option<&str>,
    num_warps: u32,
    num_stages: u32,
    num_ctas: u32,
    specialize: bool,
    dependent_launch: bool,
    launch_plan: bool,
    file_name: &str,
) -> PyResult<Kernel> {
    let unknown = |error: ParseTargetError| PyValueError::new_err(error.to_string());
    let target = target.map(str::parse).transpose().map_err(unknown)?;
    let compile = || {
        let options = Options::new(target.or_else(|| own_target(text)).unwrap_or(Target::Sm90))
            .num_warps(num_warps)
            .num_stages(num_stages)
            .num_ctas(num_ctas)
            .specialize(specialize)
            .dependent_launch(dependent_launch)
            .launch_plan(launch_plan)
            .file_name(file_name);
        warploom::compile(text, &options)
    };
    // PyO3 would raise a panic as a BaseException, which a caller with another compiler to turn to does not catch.
    match py.detach(|| catch_unwind(compile)) {
        Ok(Ok(kernel)) => Ok(Kernel(kernel)),
        Ok(Err(error)) => Err(exception(&error)),
        Err(_) => {
            let message = "the compiler panicked, which is a bug in Warploom; please report it with this kernel";
            Err(CompileError::new_err((format!("{file_name}: error: {message}"), message)))
        }
    }
}

fn exception(error: &Error) -> PyErr {
    let (rendered, message, line) = (error.to_string(), error.message().to_owned(), error.line());
    match error.kind() {
        ErrorKind::OutOfResources { resource, required, limit } => {
            ResourceError::new_err((rendered, message, line, resource.to_string(), required, limit))
        }
        _ => CompileError::new_err((rendered, message, line)),
    }
}

/// The target that TTGIR names. Text that does not parse has none, and is reported by the compiler.
fn own_target(text: &str) -> Option<Target> {
    // TTIR is not parsed twice.
    text.contains("ttg.target").then(|| Module::parse(text, ""))?.ok()?.target()
}

#[pyfunction]
pub fn targets() -> Vec<String> {
    Target::ALL.iter().map(Target::to_string).collect()
}

#[pyfunction]
pub fn target_for_capability(capability: u32) -> Option<String> {
    Target::for_capability(capability).map(|target| target.to_string())
}
