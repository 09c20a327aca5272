//! What the commands that run an operation of the library share: where it runs, and in which configuration.

use warploom_dialect::Target;
use warploom_emulator::sim::SimOptions;
use warploom_kernels::{self as kernels, Access, Operand, Operation};
use warploom_tools::cpu::{self, Emulator};
use warploom_tools::failure::{Failure, Result, note};

use crate::device::{DEFAULT_TARGET, Device};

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

impl Flags {
    /// Runs a valid operation, and gives its last output. `input` gives the bytes of each operand that is read.
    pub fn run<O: Operation>(&self, operation: &O, mut input: impl FnMut(&Operand) -> Vec<u8>) -> Result<Vec<u8>> {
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
            Some(Device::Gpu(gpu)) => self.on_gpu(gpu, operation, &mut buffers),
            Some(Device::Simulator(options)) => self.on_cpu(&Emulator::Simulator(options), operation, &mut buffers),
            None => self.on_cpu(&Emulator::Interpreter, operation, &mut buffers),
        }?;
        let output = operands.iter().rposition(|operand| operand.access == Access::Write);
        Ok(buffers.swap_remove(output.expect("an operation has an output")))
    }

    fn on_cpu<O: Operation>(&self, emulator: &Emulator, operation: &O, buffers: &mut [Vec<u8>]) -> Result<()> {
        let target: Target = self.target.unwrap_or(DEFAULT_TARGET).to_string().parse().map_err(Failure::new)?;
        let device = kernels::Device::nominal(target);
        cpu::run(operation, &self.config(operation, &device)?, &device, emulator, buffers)
    }

    fn on_gpu<O: Operation>(&self, _: warploom_runtime::Gpu, _: &O, _: &mut [Vec<u8>]) -> Result<()> {
        Err(Failure::new("this build runs the library only on the CPU; use --device sim"))
    }

    fn config<O: Operation>(&self, operation: &O, device: &kernels::Device) -> Result<O::Config> {
        let (candidates, chosen) = (operation.candidates(device), self.candidate.unwrap_or(0));
        for (rank, config) in candidates.iter().enumerate().filter(|_| self.verbose) {
            note(format_args!("{} {rank:2} {config}", if rank == chosen { '*' } else { ' ' }));
        }
        match candidates.len() {
            0 => operation.pick(device).map_err(Failure::new),
            count => candidates.into_iter().nth(chosen).ok_or_else(|| {
                Failure::at("--candidate", format_args!("this problem has the candidates 0 to {}", count - 1))
            }),
        }
    }
}
