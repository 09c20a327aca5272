//! `warploom compile`, and the compiler's flags, which `run` and `explain` share.

use std::path::{Path, PathBuf};

use warploom::{Kernel, Module, Options, Pass, Target};
use warploom_dialect::Ir;
use warploom_harness::device::{DEFAULT_TARGET, description_path};
use warploom_harness::failure::{Failure, Result, note};
use warploom_harness::files;
use warploom_passes::driver::pipeline;

use crate::timing;

#[derive(clap::Args)]
pub struct Command {
    /// Triton IR, or - for standard input
    kernel: PathBuf,
    /// Where the PTX goes. The launch description goes beside it, as K.json
    #[arg(short, long, value_name = "K.ptx", default_value = "-")]
    output: PathBuf,
    #[command(flatten)]
    flags: Flags,
    /// Leave tensor maps to the launcher, and let it pack small programs. It must follow the plan in K.json
    #[arg(long)]
    launch_plan: bool,
    /// Print the time that each pass took
    #[arg(long)]
    timing: bool,
}

#[derive(clap::Args, Clone, Default, PartialEq)]
pub struct Flags {
    /// The architecture to compile for [default: TTGIR's own, or that of the GPU that runs it, or sm_90]
    #[arg(long, value_name = "sm_NN")]
    target: Option<Target>,
    /// Warps in a thread block [default: 4]
    #[arg(long, value_name = "N")]
    num_warps: Option<u32>,
    /// Depth of the load pipeline in loops [default: 3]
    #[arg(long, value_name = "N")]
    num_stages: Option<u32>,
    /// Thread blocks in a cluster [default: 1]
    #[arg(long, value_name = "N")]
    num_ctas: Option<u32>,
    /// Keep to the warps that were asked for, and to cp.async for tiles of pointers
    #[arg(long)]
    no_specialize: bool,
    /// Let the kernel start while the one before it ends
    #[arg(long)]
    dependent_launch: bool,
    /// Print the optimisations that the compiler declined, and why
    #[arg(short = 'v', long)]
    remarks: bool,
    /// Each command has its own flag for this, and its own default.
    #[arg(skip)]
    launch_plan: bool,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let description = (!files::is_stream(&self.output)).then(|| description_path(&self.output));
        if description.as_ref() == Some(&self.output) {
            return Err(Failure::at(self.output.display(), "the launch description goes here; name the PTX K.ptx"));
        }
        let source = files::read_text(&self.kernel)?;
        let target = self.flags.target(&source).unwrap_or(DEFAULT_TARGET);
        let compile = || self.flags.with_plan(self.launch_plan).compile(&source, &self.kernel, target);
        let kernel = if self.timing { timing::report(compile) } else { compile() }?;
        let ptx = kernel.ptx().as_bytes();
        match description {
            Some(path) => {
                let way_out = "the launch description goes here, so give -o another name, or remove this file";
                files::check_unasked(&path, is_own_description, way_out)?;
                files::write_together(&[(&self.output, ptx), (&path, kernel.launch_json().as_bytes())])
            }
            None => files::write(&self.output, ptx),
        }
    }
}

impl Flags {
    /// Those that only passes read, and that so mean nothing for IR that is scheduled already.
    pub const OF_PASSES: [&str; 5] = ["num_warps", "num_stages", "num_ctas", "no_specialize", "dependent_launch"];

    pub fn with_plan(&self, launch_plan: bool) -> Self {
        Self { launch_plan, ..self.clone() }
    }

    /// The target that was asked for, or else the one that TTGIR names.
    pub fn target(&self, source: &str) -> Option<Target> {
        // TTIR is not parsed twice. Text that does not parse is reported by the compiler.
        let named = || warploom_dialect::parse(source, "").ok()?.capability().and_then(Target::for_capability);
        self.target.or_else(|| source.contains(Ir::TARGET).then(named).flatten())
    }

    /// What [`Flags::compile`] comes to, for a command that runs the passes itself.
    pub fn for_pipeline(&self, target: Target) -> pipeline::Options {
        let Self { num_warps, num_stages, num_ctas, no_specialize, dependent_launch, launch_plan, .. } = *self;
        let target = warploom_dialect::Target::from_capability(target.capability());
        let defaults = pipeline::Options::new(target.expect("the compiler describes every public target"));
        pipeline::Options {
            num_warps: num_warps.unwrap_or(defaults.num_warps),
            num_stages: num_stages.unwrap_or(defaults.num_stages),
            num_ctas: num_ctas.unwrap_or(defaults.num_ctas),
            specialize: !no_specialize,
            dependent_launch,
            launch_plan,
            ..defaults
        }
    }

    pub fn compile(&self, source: &str, path: &Path, target: Target) -> Result<Kernel> {
        let mut options = Options::new(target).launch_plan(self.launch_plan).file_name(path.to_string_lossy());
        options = options.specialize(!self.no_specialize).dependent_launch(self.dependent_launch);
        if let Some(count) = self.num_warps {
            options = options.num_warps(count);
        }
        if let Some(count) = self.num_stages {
            options = options.num_stages(count);
        }
        if let Some(count) = self.num_ctas {
            options = options.num_ctas(count);
        }
        self.report(warploom::compile(source, &options))
    }

    /// Writes PTX for scheduled TTGIR, with no pass but placement.
    pub fn lower(&self, source: &str, path: &Path, target: Target) -> Result<Kernel> {
        let mut module = Module::parse(source, &path.to_string_lossy()).map_err(Failure::rendered)?;
        // This changes no op. It names the target if the module names none, and refuses TTIR and another target.
        let set_target = Pass::new("warploom-set-target", &format!("target={target}"));
        set_target.and_then(|pass| module.run(&pass)).map_err(Failure::rendered)?;
        self.report(module.lower())
    }

    fn report(&self, outcome: Result<Kernel, warploom::Error>) -> Result<Kernel> {
        let kernel = outcome.map_err(Failure::rendered)?;
        kernel.warnings().for_each(note);
        if self.remarks {
            kernel.remarks().for_each(note);
        }
        Ok(kernel)
    }
}

/// Whether some release of `compile` wrote this. Triton's descriptions have neither a version nor parameters.
fn is_own_description(contents: &[u8]) -> bool {
    let json: serde_json::Value = serde_json::from_slice(contents).unwrap_or_default();
    json["version"].is_u64() && json["name"].is_string() && json["num_warps"].is_u64() && json["params"].is_array()
}
