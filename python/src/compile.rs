use std::panic::{UnwindSafe, catch_unwind};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use warploom::{Error, ErrorKind, Explanation, Module, Options, ParseTargetError, PrintOptions, Target};

pyo3::import_exception!(warploom._errors, CompileError);
pyo3::import_exception!(warploom._errors, ResourceError);

/// A compiled kernel: its PTX, and what a launcher must know. The ABI is Triton's, unless it has a launch plan.
#[pyclass(frozen, module = "warploom")]
pub struct Kernel {
    compiled: warploom::Kernel,
    /// An explanation compiles the kernel once more.
    text: String,
    options: Options,
}

#[pymethods]
impl Kernel {
    /// The text of a PTX module. It has one entry, and a second only if a launch plan packs programs.
    #[getter]
    fn ptx(&self) -> &str {
        self.compiled.ptx()
    }

    /// The IR that the first entry was written from, if `keep_ttgir` asked for it.
    #[getter]
    fn ttgir(&self) -> Option<&str> {
        self.compiled.ttgir()
    }

    /// What the compiler made of the kernel, why, and what to change, as "text", "json" or "html".
    #[pyo3(signature = (format = "text"))]
    fn explain(&self, py: Python<'_>, format: &str) -> PyResult<String> {
        let write = match format {
            "text" => Explanation::to_string,
            "json" => Explanation::to_json,
            "html" => Explanation::to_html,
            _ => return Err(PyValueError::new_err(format!("the format is text, json or html, not {format:?}"))),
        };
        run_compiler(py, self.name(), || Ok(write(&warploom::explain(&self.text, &self.options)?)))
    }

    /// The name of the entry.
    #[getter]
    fn name(&self) -> &str {
        self.compiled.name()
    }

    /// The architecture that the PTX is for, such as "sm_90".
    #[getter]
    fn target(&self) -> String {
        self.compiled.target().to_string()
    }

    /// The warps to launch in each thread block. This can be more than was asked for.
    #[getter]
    fn num_warps(&self) -> u32 {
        self.compiled.num_warps()
    }

    /// The thread blocks in each cluster, along x.
    #[getter]
    fn num_ctas(&self) -> u32 {
        self.compiled.num_ctas()
    }

    /// Bytes of dynamic shared memory. Above 48 KiB, the launcher must opt in.
    #[getter]
    fn shared_memory(&self) -> u32 {
        self.compiled.shared_memory()
    }

    /// Bytes of global scratch memory for each thread block. If this is 0, the scratch pointer may be null.
    #[getter]
    fn global_scratch_size(&self) -> u32 {
        self.compiled.global_scratch_size()
    }

    /// The alignment of the scratch pointer, in bytes.
    #[getter]
    fn global_scratch_align(&self) -> u32 {
        self.compiled.global_scratch_align()
    }

    /// Whether the launch may begin before the one in front of it in the stream has ended.
    #[getter]
    fn dependent_launch(&self) -> bool {
        self.compiled.dependent_launch()
    }

    /// The launch sizes and the parameters as versioned JSON: the `K.json` that `warploom run K.ptx` reads.
    #[getter]
    fn launch_json(&self) -> String {
        self.compiled.launch_json()
    }

    /// The PTX instructions that carry out the kernel's dots.
    #[getter]
    fn dot_instructions(&self) -> Vec<&str> {
        self.compiled.dot_instructions().collect()
    }

    /// What the kernel's author should know, each with its place.
    #[getter]
    fn warnings(&self) -> Vec<&str> {
        self.compiled.warnings().collect()
    }

    /// The optimisations that the compiler declined and why, each with its place.
    #[getter]
    fn remarks(&self) -> Vec<&str> {
        self.compiled.remarks().collect()
    }

    fn __repr__(&self) -> String {
        format!("<warploom.Kernel {} for {}>", self.compiled.name(), self.compiled.target())
    }
}

/// Compiles the one public function of a module, given as the text that Triton writes.
///
/// The default target is the one that TTGIR names, or else "sm_90". The counts mean what they mean in Triton. Other
/// threads run meanwhile. Raises CompileError if the kernel is refused.
#[pyfunction]
#[pyo3(signature = (
    text, target = None, *, num_warps = 4, num_stages = 3, num_ctas = 1, specialize = true, dependent_launch = false,
    launch_plan = false, file_name = "<source>", keep_ttgir = false, dump_passes = None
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
    keep_ttgir: bool,
    dump_passes: Option<Bound<'_, PyAny>>,
) -> PyResult<Kernel> {
    let unknown = |error: ParseTargetError| PyValueError::new_err(error.to_string());
    let target = target.map(str::parse).transpose().map_err(unknown)?;
    let target = match target {
        None => run_compiler(py, file_name, || Ok(own_target(text)))?,
        given => given,
    };
    let options = Options::new(target.unwrap_or(Target::Sm90))
        .num_warps(num_warps)
        .num_stages(num_stages)
        .num_ctas(num_ctas)
        .specialize(specialize)
        .dependent_launch(dependent_launch)
        .launch_plan(launch_plan)
        .keep_ttgir(keep_ttgir)
        .file_name(file_name);
    if let Some(dump) = dump_passes {
        dump.call1((run_compiler(py, file_name, || Ok(ir_before_each_pass(text, file_name, &options)))?,))?;
    }
    let compiled = run_compiler(py, file_name, || warploom::compile(text, &options))?;
    Ok(Kernel { compiled, text: text.to_owned(), options })
}

/// In the form of MLIR's dumps. It ends where a step fails, and leaves the error to the compiler.
fn ir_before_each_pass(text: &str, file_name: &str, options: &Options) -> String {
    let mut dumps = String::new();
    let mut dump = |step: &str, module: &Module| {
        let ir = module.print(&PrintOptions::new().locations(true));
        dumps += &format!("// -----// IR Dump Before {step} //----- //\n{ir}\n");
    };
    _ = Module::parse(text, file_name).and_then(|mut module| {
        for pass in module.default_passes(options)? {
            dump(pass.name(), &module);
            module.run(&pass)?;
        }
        dump("placement and lowering", &module);
        Ok(())
    });
    dumps
}

/// Lets other threads run meanwhile.
fn run_compiler<T: Send>(
    py: Python<'_>,
    file_name: &str,
    work: impl FnOnce() -> Result<T, Error> + Send + UnwindSafe,
) -> PyResult<T> {
    // PyO3 would raise a panic as a BaseException, which a caller with another compiler to turn to does not catch.
    match py.detach(|| catch_unwind(work)) {
        Ok(Ok(value)) => Ok(value),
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
