//! Running kernels on the CPU, so that tests need no GPU.
//!
//! [`Module::interpret`] runs the IR as it is, and so checks what a front end or a pass has made. [`Kernel::simulate`] runs
//! the PTX thread by thread, and so also checks the compiler. Both refuse an access that is out of bounds.
//!
//! ```
//! use warploom::emulator::Argument;
//! use warploom::ir::Element::F32;
//! use warploom::{Module, Options, Target};
//!
//! let module = Module::build("scale", |b| {
//!     let (data, factor) = (b.pointer_param("data", F32, 16)?, b.scalar_param("factor", F32, 1)?);
//!     let pointers = data + b.arange(4);
//!     pointers.store(pointers.load() * factor);
//!     Ok(())
//! })?;
//! let mut data = [1.0f32, 2.0, 3.0, 4.0];
//!
//! module.interpret([1, 1, 1], &mut [Argument::output(&mut data), 2.0f32.into()])?;
//! assert_eq!(data, [2.0, 4.0, 6.0, 8.0]);
//!
//! let kernel = module.compile(&Options::new(Target::Sm90))?;
//! kernel.simulate([1, 1, 1], &mut [Argument::output(&mut data), 0.5f32.into()])?;
//! assert_eq!(data, [1.0, 2.0, 3.0, 4.0]);
//! # Ok::<(), warploom::Error>(())
//! ```

mod argument;

pub use argument::{Argument, Number};
pub use half;
use warploom_dialect::{Diagnostic, Severity, verify};
use warploom_emulator::{interp, sim};
use warploom_lowering::launch::Param;

use crate::{Error, Kernel, Module};

/// What a launch that ran to its end has to say.
#[derive(Clone, Debug)]
pub struct Report {
    printed: String,
    warnings: Vec<String>,
}

impl Report {
    /// What the kernel printed.
    pub fn printed(&self) -> &str {
        &self.printed
    }

    /// The hazards that the simulator saw and that need not change a result, such as a race on global memory
    /// between threads of one block.
    pub fn warnings(&self) -> impl Iterator<Item = &str> {
        self.warnings.iter().map(String::as_str)
    }
}

/// How to [simulate](Kernel::simulate_with) a kernel.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct SimulatorOptions(sim::SimOptions);

impl SimulatorOptions {
    /// Picks the order of thread blocks and warps, and when asynchronous work completes. A kernel with no race gives the
    /// same result for every seed, but for the order of its atomic operations.
    pub fn seed(self, seed: u64) -> Self {
        Self(sim::SimOptions { seed, ..self.0 })
    }

    /// The warp instructions after which a program is taken to run forever. The default is 100 million.
    pub fn max_steps(self, max_steps: u64) -> Self {
        Self(sim::SimOptions { max_steps, ..self.0 })
    }
}

impl Module {
    /// Runs the kernel's IR on the CPU, for each point of `grid` in turn.
    ///
    /// # Errors
    ///
    /// The arguments do not fit the parameters, or the kernel makes an access out of bounds, fails an assertion, writes to an
    /// input or does not end. The outputs are then left as they were.
    pub fn interpret(&self, grid: [u32; 3], arguments: &mut [Argument<'_>]) -> Result<Report, Error> {
        let mut printed = Vec::new();
        let mut run = || {
            let (module, params) = (verify(&self.ir)?, Param::list(&self.ir, self.ir.kernel()?));
            let options = interp::Options { step_limit: interp::STEP_LIMIT, output: &mut printed };
            argument::launch(&params, arguments, |bytes| interp::run_with(module, grid, bytes, options))
        };
        run().map_err(|fault| self.source.error(fault))?;
        Ok(Report { printed: String::from_utf8_lossy(&printed).into(), warnings: Vec::new() })
    }
}

impl Kernel {
    /// Runs the PTX on the CPU, on a `grid` of programs. Pass only the kernel's own arguments.
    ///
    /// # Errors
    ///
    /// Those of [`Module::interpret`], and also a race on shared memory, a missing wait or a deadlock.
    pub fn simulate(&self, grid: [u32; 3], arguments: &mut [Argument<'_>]) -> Result<Report, Error> {
        self.simulate_with(grid, arguments, &SimulatorOptions::default())
    }

    /// Like [`simulate`](Self::simulate), with options.
    pub fn simulate_with(
        &self,
        grid: [u32; 3],
        arguments: &mut [Argument<'_>],
        options: &SimulatorOptions,
    ) -> Result<Report, Error> {
        let params = self.launch.params.as_deref().unwrap_or_default();
        let outcome = argument::launch(params, arguments, |bytes| {
            sim::run(self.ptx(), &self.launch, grid, bytes, &options.0).map_err(failure)
        });
        let sim::SimReport { printed, warnings } = outcome.map_err(|fault| Error::new(fault, self.name(), ""))?;
        Ok(Report { printed, warnings: warnings.iter().map(ToString::to_string).collect() })
    }
}

fn failure(cause: impl ToString) -> Diagnostic {
    Diagnostic::new(Severity::Error, cause.to_string())
}
