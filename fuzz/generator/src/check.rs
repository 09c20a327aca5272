//! Running one case both ways.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{PoisonError, RwLock};
use std::time::Duration;
use std::{process, thread};

use fastrand::Rng;
use warploom::{ErrorKind, Resource, Target};
use warploom_dialect::{Diagnostic, Ir};
use warploom_emulator::interp;
use warploom_emulator::sim::{self, SimOptions};
use warploom_harness::device::Program;
use warploom_harness::failure::note;
use warploom_harness::tensors::{Tensor, arguments};
use warploom_runtime::Gpu;

use super::case::Case;
use super::generate::{Family, generate};

/// A launch takes microseconds, but other processes may share the GPU.
const GPU_PATIENCE: Duration = Duration::from_secs(30);
/// So many kernels in a row that do not fit are a fault of the compiler, not of the draw.
const MAX_DRAWS: u32 = 20;

enum Problem {
    /// The kernel needs more shared or tensor memory than the target has.
    DoesNotFit(String),
    Failure(String),
}

impl From<String> for Problem {
    fn from(message: String) -> Self {
        Self::Failure(message)
    }
}

pub struct Checker {
    gpu: Option<Gpu>,
    target: Option<Target>,
    num_ctas: Option<u32>,
    family: Option<Family>,
    /// Shared while a kernel is loaded, and held alone for each launch, so that a fault or a hang is blamed on the
    /// kernel that made it. The driver holds up a launch for as long as it compiles another thread's PTX.
    turn: RwLock<()>,
    lost_gpu: AtomicBool,
}

impl Checker {
    pub fn new(gpu: Option<Gpu>, target: Option<Target>, num_ctas: Option<u32>, family: Option<Family>) -> Self {
        Self { gpu, target, num_ctas, family, turn: RwLock::new(()), lost_gpu: AtomicBool::new(false) }
    }

    /// A fault in a kernel ends the context, and every later call to the driver fails too.
    pub fn has_lost_gpu(&self) -> bool {
        self.lost_gpu.load(Relaxed)
    }

    /// The first kernel of this seed that fits its target, and what is wrong with it.
    pub fn check(&self, seed: u64) -> (Case, Option<String>) {
        let (mut rng, mut draws) = (Rng::with_seed(seed), 0);
        loop {
            let mut case = generate(seed, rng.fork(), self.target, self.family);
            case.num_ctas = self.num_ctas.unwrap_or(case.num_ctas);
            draws += 1;
            let message = match catch_unwind(AssertUnwindSafe(|| self.run(&case))) {
                Ok(Ok(())) => return (case, None),
                Ok(Err(Problem::DoesNotFit(_))) if draws < MAX_DRAWS => continue,
                Ok(Err(Problem::DoesNotFit(message) | Problem::Failure(message))) => message,
                Err(panic) => {
                    let text = panic.downcast_ref::<String>().map(String::as_str);
                    format!("panic: {}", text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default())
                }
            };
            return (case, Some(message));
        }
    }

    fn run(&self, case: &Case) -> Result<(), Problem> {
        let kernel = warploom::compile(&case.source, &case.options()).map_err(|error| match error.kind() {
            ErrorKind::OutOfResources { resource: Resource::SharedMemory | Resource::TensorMemory, .. } => {
                Problem::DoesNotFit(error.to_string())
            }
            _ => Problem::Failure(error.to_string()),
        })?;
        let mut program = Program::compiled(&kernel, case.file_name()).map_err(|failure| failure.to_string())?;
        // No generated grid fills a GPU, and the packed entry must be right for any.
        if let Some(packed) = program.launch.packed.as_mut().filter(|_| case.grid.iter().product::<u32>() > 2) {
            packed.min_programs = 0;
        }
        let expected = interpret(case).map_err(|fault| fault.render(&case.file_name(), &case.source))?;
        case.check_sums(&expected).map_err(|message| format!("in the interpreter, {message}"))?;
        let actual = match &self.gpu {
            Some(gpu) => self.launch_twice(gpu, case, &program)?,
            None => simulate(case, &program)?,
        };
        case.check_sums(&actual)?;
        Ok(case.compare(&expected, &actual)?)
    }

    /// The generated atomics commute exactly, so kernels that have them must repeat too.
    fn launch_twice(&self, gpu: &Gpu, case: &Case, program: &Program) -> Result<Vec<Tensor>, String> {
        let kernel = {
            let _loading = self.turn.read().unwrap_or_else(PoisonError::into_inner);
            program.load(gpu).map_err(|failure| failure.to_string())
        };
        let _turn = self.turn.write().unwrap_or_else(PoisonError::into_inner);
        if self.has_lost_gpu() {
            return Err("not run, as another kernel's fault ended the context".into());
        }
        let (kernel, mut runs) = (kernel?, [case.tensors(), case.tensors()]);
        let launch = || runs.iter_mut().try_for_each(|tensors| kernel.run(case.grid, &mut arguments(tensors)));
        if let Err(error) = exit_if_stuck(case.seed, launch) {
            self.lost_gpu.store(gpu.synchronize().is_err(), Relaxed);
            return Err(error.to_string());
        }
        let [first, second] = runs;
        match first.iter().zip(&second).position(|(first, second)| first.bytes != second.bytes) {
            Some(position) => Err(format!("two launches leave different bits in %arg{position}")),
            None => Ok(first),
        }
    }
}

/// Nothing but the end of the process stops a kernel that hangs.
fn exit_if_stuck<T>(seed: u64, work: impl FnOnce() -> T) -> T {
    let (_working, finished) = mpsc::channel::<()>();
    thread::spawn(move || {
        if finished.recv_timeout(GPU_PATIENCE) == Err(RecvTimeoutError::Timeout) {
            note(format_args!("seed {seed}: the kernel hangs"));
            process::exit(1);
        }
    });
    work()
}

fn interpret(case: &Case) -> Result<Vec<Tensor>, Diagnostic> {
    interpret_ir(case, &warploom_dialect::parse(&case.source, &case.file_name())?)
}

/// Runs `ir` in place of the case's own kernel.
pub(crate) fn interpret_ir(case: &Case, ir: &Ir) -> Result<Vec<Tensor>, Diagnostic> {
    let mut tensors = case.tensors();
    interp::run(warploom_dialect::verify(ir)?, case.grid, &mut arguments(&mut tensors))?;
    Ok(tensors)
}

fn simulate(case: &Case, program: &Program) -> Result<Vec<Tensor>, String> {
    let (mut tensors, options) = (case.tensors(), SimOptions { seed: case.seed, ..SimOptions::default() });
    let report = sim::run(&program.ptx, &program.launch, case.grid, &mut arguments(&mut tensors), &options)
        .map_err(|fault| program.render("error", &fault))?;
    report.warnings.first().map_or(Ok(tensors), |fault| Err(program.render("warning", fault)))
}
