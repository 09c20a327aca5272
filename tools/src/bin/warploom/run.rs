//! `warploom run`: one launch, with arguments from a file and buffers to a file.

use std::path::PathBuf;

use warploom_dialect::Diagnostic;
use warploom_emulator::interp;
use warploom_emulator::sim::SimOptions;
use warploom_harness::alias::{self, Alias};
use warploom_harness::device::{Device, Program};
use warploom_harness::failure::{Failure, InFile, Result, note};
use warploom_harness::tensors::{self, Tensor, arguments};
use warploom_harness::{files, grid};
use warploom_lowering::launch::Param;
use warploom_runtime::Header;

use crate::compile::Flags;
use crate::fit;

#[derive(clap::Args)]
pub struct Command {
    /// Triton IR, or K.ptx with K.json beside it
    kernel: PathBuf,
    /// Programs along each axis. With --num-ctas, a program is a cluster
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = grid::parse, allow_hyphen_values = true)]
    grid: [u32; 3],
    /// A safetensors file of the arguments, named "0", "1", ...; a scalar has rank 0
    #[arg(long, value_name = "IN")]
    args: PathBuf,
    /// Pass argument A as the buffer of argument B, or as a view that starts BYTES into it. May be repeated
    #[arg(long, value_name = "A=B[+BYTES]")]
    alias: Vec<Alias>,
    /// Where to write every buffer after the launch
    #[arg(long, value_name = "OUT")]
    out: PathBuf,
    /// [default: the GPU if there is one, else sim]
    #[arg(long)]
    device: Option<Choice>,
    /// For sim: picks the order of warps, and when asynchronous work completes
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Take TTGIR that is scheduled already: only place its buffers and barriers, and write PTX
    #[arg(long, conflicts_with_all = Flags::OF_PASSES)]
    lower_only: bool,
    /// Compile as `compile` does by default: the kernel makes its own tensor maps, and no programs are packed
    #[arg(long)]
    no_launch_plan: bool,
    #[command(flatten)]
    flags: Flags,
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

impl Command {
    pub fn run(self) -> Result<()> {
        let simulation = SimOptions { seed: self.seed, ..SimOptions::default() };
        let mut tensors = match self.device {
            Some(Choice::Interp) => self.interpret(),
            Some(Choice::Sim) => self.launch(&Device::Simulator(simulation)),
            Some(Choice::Gpu) => self.launch(&Device::gpu()?),
            None => self.launch(&Device::best(simulation)?),
        }?;
        alias::fill_views(&mut tensors);
        tensors::write_buffers(&self.out, &tensors)
    }

    fn read_arguments(&self) -> Result<Vec<Tensor>> {
        let mut tensors = tensors::read(&self.args)?;
        alias::apply(&self.alias, &mut tensors)?;
        Ok(tensors)
    }

    fn launch(&self, device: &Device) -> Result<Vec<Tensor>> {
        let program = self.program(device)?;
        let mut tensors = self.read_arguments()?;
        let name = &program.launch.name;
        if let Some(params) = &program.launch.params {
            fit::check(name, params, &tensors).in_file(&self.args)?;
        }
        let header = Header::read(&program.ptx, name).map_err(|error| Failure::at(&program.place, error))?;
        fit::check_entry(name, &header.params, &tensors).in_file(&self.args)?;
        device.run(&program, self.grid, &mut arguments(&mut tensors))?;
        Ok(tensors)
    }

    fn program(&self, device: &Device) -> Result<Program> {
        if !self.is_ptx() {
            let source = files::read_text(&self.kernel)?;
            let target = device.target(self.flags.target(&source))?;
            let kernel = if self.lower_only {
                self.flags.lower(&source, &self.kernel, target)?
            } else {
                self.flags.with_plan(!self.no_launch_plan).compile(&source, &self.kernel, target)?
            };
            return Program::compiled(&kernel, self.kernel.display());
        }
        if self.lower_only || self.no_launch_plan || self.flags != Flags::default() {
            let path = self.kernel.display();
            note(format_args!("{path}: warning: PTX is compiled already, so the compile flags have no effect"));
        }
        Program::read(&self.kernel)
    }

    fn interpret(&self) -> Result<Vec<Tensor>> {
        if self.is_ptx() {
            return Err("--device interp runs IR, and this is PTX; use --device sim").in_file(&self.kernel);
        }
        let (source, file) = (files::read_text(&self.kernel)?, self.kernel.to_string_lossy());
        let failure = |diagnostic: Diagnostic| Failure::rendered(diagnostic.render(&file, &source));
        let mut ir = warploom_dialect::parse(&source, &file).map_err(failure)?;
        warploom_dialect::verify(&ir).map_err(failure)?;
        // The same arguments must fit on every device.
        warploom_passes::legalize::descriptor_params::run(&mut ir);
        let verified = warploom_dialect::verify(&ir).map_err(failure)?;
        let kernel = ir.kernel().map_err(failure)?;
        let mut tensors = self.read_arguments()?;
        fit::check(kernel.symbol(&ir).as_str(&ir), &Param::list(&ir, kernel), &tensors).in_file(&self.args)?;
        interp::run(verified, self.grid, &mut arguments(&mut tensors)).map_err(failure)?;
        Ok(tensors)
    }

    fn is_ptx(&self) -> bool {
        self.kernel.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("ptx"))
    }
}
