//! What the commands that run an operation of the library share: where it runs, and in which configuration.

use std::io::{IsTerminal, Write};
use std::sync::Arc;

use warploom_dialect::Target;
use warploom_emulator::sim::SimOptions;
use warploom_harness::cpu::{self, Emulator};
use warploom_harness::device::{DEFAULT_TARGET, Device};
use warploom_harness::failure::{Failure, Result, note};
use warploom_kernels::{self as kernels, Access, Operand, Operation};
use warploom_runtime::{self as runtime, CublasUse, Event, Executor, Gpu, Origin, Plan, Runnable, Settings};

#[derive(clap::Args)]
pub struct Flags {
    /// [default: the GPU if there is one, else sim]
    #[arg(long)]
    device: Option<Choice>,
    /// The architecture to compile for [default: that of the GPU that runs it, or sm_90]
    #[arg(long, value_name = "sm_NN")]
    target: Option<warploom::Target>,
    /// Use the configuration that the cost model ranks N-th, counting from 0
    #[arg(long, value_name = "N")]
    candidate: Option<usize>,
    /// Check and time the candidates on the GPU, use the fastest, and keep that result in the cache
    #[arg(long, conflicts_with = "candidate")]
    tune: bool,
    /// When cuBLAS may run a plain product on the GPU
    #[arg(long, value_name = "WHEN", default_value = "fallback")]
    cublas: Cublas,
    /// Print the candidate configurations, and mark the one that runs
    #[arg(short, long)]
    verbose: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Choice {
    /// Run the PTX on the GPU
    Gpu,
    /// Run the PTX on the CPU
    Sim,
    /// Run the IR on the CPU, without compiling it
    Interp,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Cublas {
    Never,
    /// If none of Warploom's kernels works
    Fallback,
    /// Also if tuning finds it the fastest
    Candidate,
}

impl Flags {
    /// Runs a valid operation, and gives its last output. `input` gives the bytes of each operand that is read.
    pub fn run<O: Runnable>(&self, operation: &O, mut input: impl FnMut(&Operand) -> Vec<u8>) -> Result<Vec<u8>> {
        let operands = operation.operands();
        let buffer = |operand: &Operand| match operand.access {
            Access::Read(_) => Ok(input(operand)),
            Access::Write => cpu::filled(&format!("`{}`", operand.name), operand.bytes, cpu::POISON),
        };
        let mut buffers = operands.iter().map(buffer).collect::<Result<Vec<_>>>()?;
        let device = match self.device {
            Some(Choice::Interp) => None,
            Some(Choice::Sim) => Some(Device::Simulator(SimOptions::default())),
            Some(Choice::Gpu) => Some(Device::gpu()?),
            None => Some(Device::best(SimOptions::default())?),
        };
        match device {
            Some(Device::Gpu(gpu)) => self.on_gpu(&gpu, operation, &mut buffers),
            Some(Device::Simulator(options)) => self.on_cpu(&Emulator::Simulator(options), operation, &mut buffers),
            None => self.on_cpu(&Emulator::Interpreter, operation, &mut buffers),
        }?;
        let output = operands.iter().rposition(|operand| operand.access == Access::Write);
        Ok(buffers.swap_remove(output.expect("an operation has an output")))
    }

    fn on_cpu<O: Operation>(&self, emulator: &Emulator, operation: &O, buffers: &mut [Vec<u8>]) -> Result<()> {
        if self.tune {
            return Err(Failure::at("--tune", "tuning needs a GPU; without it, the cost model chooses"));
        }
        let device = kernels::Device::nominal(describe(self.target.unwrap_or(DEFAULT_TARGET))?);
        cpu::run(operation, &self.config(operation, &device)?, &device, emulator, buffers)
    }

    fn on_gpu<O: Runnable>(&self, gpu: &Gpu, operation: &O, buffers: &mut [Vec<u8>]) -> Result<()> {
        let cublas = match self.cublas {
            Cublas::Never => CublasUse::Never,
            Cublas::Fallback => CublasUse::Fallback,
            Cublas::Candidate => CublasUse::Candidate,
        };
        let (target, observer) = (self.target.map(describe).transpose()?, Some(Arc::new(show_progress) as _));
        let executor = Executor::new(gpu.context(), Settings { target, cublas, observer, ..Settings::default() });
        let executor = executor.map_err(Failure::new)?;
        let plan = match self.candidate {
            Some(_) => {
                let config = self.config(operation, executor.device())?;
                executor.plan_with(operation, &config, Origin::CostModel).map(Arc::new)
            }
            None if self.tune => executor.tune(operation, &[]),
            None => executor.plan(operation),
        };
        let plan = plan.map_err(Failure::new)?;
        if self.candidate.is_none() {
            self.list(&operation.candidates(executor.device()), Some(plan.name()));
        }
        if plan.is_external() {
            note(format_args!("running {} in place of Warploom's kernels", plan.name()));
        }
        run_on_copies(gpu, &plan, buffers).map_err(Failure::new)
    }

    fn list(&self, candidates: &[impl ToString], chosen: Option<&str>) {
        for (rank, name) in candidates.iter().map(ToString::to_string).enumerate().filter(|_| self.verbose) {
            note(format_args!("{} {rank:2} {name}", if Some(name.as_str()) == chosen { '*' } else { ' ' }));
        }
    }

    fn config<O: Operation>(&self, operation: &O, device: &kernels::Device) -> Result<O::Config> {
        let (candidates, chosen) = (operation.candidates(device), self.candidate.unwrap_or(0));
        self.list(&candidates, candidates.get(chosen).map(ToString::to_string).as_deref());
        match candidates.len() {
            0 => operation.pick(device).map_err(Failure::new),
            count => candidates.into_iter().nth(chosen).ok_or_else(|| {
                Failure::at("--candidate", format_args!("this problem has the candidates 0 to {}", count - 1))
            }),
        }
    }
}

fn describe(target: warploom::Target) -> Result<Target> {
    target.to_string().parse().map_err(Failure::new)
}

/// On a terminal, each step of a tuning is written over the last.
fn show_progress(event: Event<'_>) {
    let mut stderr = std::io::stderr().lock();
    let clear = if stderr.is_terminal() { "\r\x1b[K" } else { "" };
    let _ = match event {
        Event::Warning(_) => writeln!(stderr, "{clear}warning: {event}"),
        Event::Compiled { done, total, .. } if !clear.is_empty() => write!(stderr, "{clear}compiled {done} of {total}"),
        Event::Trying { candidate, done, total, .. } if !clear.is_empty() => {
            write!(stderr, "{clear}tried {done} of {total}, now {candidate}")
        }
        _ => writeln!(stderr, "{clear}{event}"),
    };
}

fn run_on_copies(gpu: &Gpu, plan: &Plan, buffers: &mut [Vec<u8>]) -> Result<(), runtime::Error> {
    let copies = buffers.iter().map(|bytes| gpu.upload(bytes)).collect::<Result<Vec<_>, _>>()?;
    plan.run(gpu, &copies)?;
    let mut written =
        copies.iter().zip(buffers).zip(plan.operands()).filter(|(_, operand)| operand.access == Access::Write);
    written.try_for_each(|((copy, bytes), _)| copy.read(0, bytes))
}
