//! Where PTX runs: on the GPU or in the simulator.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use warploom::{Kernel, Target};
use warploom_emulator::sim::{self, SimError, SimOptions};
use warploom_lowering::launch::{Argument, LaunchDescription, thread_blocks};
use warploom_runtime::{self as runtime, Gpu};

use crate::failure::{Failure, InFile, Result, note};
use crate::files;

/// The target when there is no GPU to go by.
pub const DEFAULT_TARGET: Target = Target::Sm90;

/// PTX with its launch description.
pub struct Program {
    pub ptx: String,
    pub launch: LaunchDescription,
    /// What messages call the PTX.
    pub place: String,
}

impl Program {
    /// Reads `K.ptx` and `K.json`.
    pub fn read(path: &Path) -> Result<Self> {
        let ptx = files::read_text(path)?;
        let description = description_path(path);
        let launch = LaunchDescription::from_json(&files::read_text(&description)?).in_file(&description)?;
        Ok(Self { ptx, launch, place: path.display().to_string() })
    }

    pub fn compiled(kernel: &Kernel, source: impl Display) -> Result<Self> {
        let launch = LaunchDescription::from_json(&kernel.launch_json()).map_err(Failure::new)?;
        Ok(Self { ptx: kernel.ptx().to_owned(), launch, place: format!("{source} (as PTX)") })
    }

    /// Loads the program. If the GPU cannot take it, the failure says what it can take.
    pub fn load<'gpu>(&self, gpu: &'gpu Gpu) -> Result<runtime::Kernel<'gpu>> {
        gpu.load(&self.ptx, &self.launch).map_err(|error| match (&error, target_of(gpu)) {
            (runtime::Error::WrongTarget { .. } | runtime::Error::SharedMemory { .. }, Ok(target)) => {
                Failure::at(&self.place, format_args!("{error}; compile with --target {target}, or use --device sim"))
            }
            _ => Failure::at(&self.place, error),
        })
    }

    /// What the simulator found, with the line of PTX that it blames.
    pub fn render(&self, severity: &str, SimError { line, message, .. }: &SimError) -> String {
        match line.checked_sub(1).and_then(|index| self.ptx.lines().nth(index as usize)) {
            Some(text) => format!("{}:{line}: {severity}: {message}\n    {}", self.place, text.trim()),
            None => format!("{}: {severity}: {message}", self.place),
        }
    }
}

/// Where the launch description of `K.ptx` is.
pub fn description_path(ptx: &Path) -> PathBuf {
    ptx.with_extension("json")
}

pub enum Device {
    Gpu(Gpu),
    Simulator(SimOptions),
}

impl Device {
    pub fn gpu() -> Result<Self> {
        let gpu = Gpu::open().map_err(|error| Failure::new(format_args!("{error}; --device sim needs none")))?;
        Ok(Self::Gpu(gpu))
    }

    /// The GPU if there is one, else the simulator. Says which.
    pub fn best(options: SimOptions) -> Result<Self> {
        let (device, reason) = match Gpu::open() {
            Ok(gpu) => (Self::Gpu(gpu), String::new()),
            Err(reason @ runtime::Error::Unavailable(_)) => (Self::Simulator(options), format!(", as {reason}")),
            Err(error) => return Err(Failure::new(error)),
        };
        note(format_args!("running on the {}{reason}", device.name()));
        Ok(device)
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Gpu(gpu) => gpu.name(),
            Self::Simulator(_) => "simulator",
        }
    }

    /// The target that the user chose, or else the one that suits the device.
    pub fn target(&self, chosen: Option<Target>) -> Result<Target> {
        match (chosen, self) {
            (Some(target), _) => Ok(target),
            (None, Self::Gpu(gpu)) => target_of(gpu),
            (None, Self::Simulator(_)) => Ok(DEFAULT_TARGET),
        }
    }

    pub fn run(&self, program: &Program, grid: [u32; 3], arguments: &mut [Argument<'_>]) -> Result<()> {
        let Program { ptx, launch, place } = program;
        thread_blocks(grid, launch.num_ctas).map_err(|error| Failure::at("--grid", error))?;
        match self {
            Self::Gpu(gpu) => program.load(gpu)?.run(grid, arguments).map_err(|error| Failure::at(place, error)),
            Self::Simulator(options) => {
                let report = sim::run(ptx, launch, grid, arguments, options)
                    .map_err(|fault| Failure::rendered(program.render("error", &fault)))?;
                report.warnings.iter().for_each(|fault| note(program.render("warning", fault)));
                files::print(report.printed)
            }
        }
    }
}

pub fn target_of(gpu: &Gpu) -> Result<Target> {
    Target::for_capability(gpu.capability()).ok_or_else(|| {
        let (name, capability) = (gpu.name(), gpu.capability());
        Failure::new(format_args!("the {name} (sm_{capability}) is older than every target; use --device sim"))
    })
}
