//! Executes PTX text as the PTX manual defines it, and judges it.
//!
//! Nothing here is shared with the compiler, or it would share the compiler's mistakes.
//!
//! - `syntax` parses the text, and `program` resolves its names.
//! - `isa` turns each instruction into a closure that acts on a whole warp.
//! - `machine` holds the state, schedules the warps and finds hazards.

mod decoder;
mod float;
mod isa;
mod machine;
mod program;
mod syntax;
mod types;

use std::fmt;

use warploom_lowering::launch::{Argument, LaunchDescription};

pub use isa::encode_on_host;
pub use machine::allocation_address;
use program::Program;

/// What a launch plan is told of the GPU. Thread blocks run one after another.
const MULTIPROCESSORS: u32 = 1;

/// How to run a kernel.
#[derive(Clone, Debug)]
pub struct SimOptions {
    /// Picks the order of blocks and warps, and when asynchronous work completes: as late as is legal if
    /// `seed % 3` is 0, as early if it is 1, and at random if it is 2. Seed `1000 + w` also holds back warp `w`.
    pub seed: u64,
    /// The most warp instructions that one cluster may execute.
    pub max_steps: u64,
}

impl Default for SimOptions {
    fn default() -> Self {
        Self { seed: 0, max_steps: 100_000_000 }
    }
}

/// What a launch that ran to its end has to say.
#[derive(Clone, Debug, Default)]
pub struct SimReport {
    /// Hazards that need not change a result: missing fences that today's hardware forgives, races on global memory and
    /// barriers that warps meet out of step. At most one for each line.
    pub warnings: Vec<SimError>,
    /// The output of `vprintf`.
    pub printed: String,
}

/// The class of a [`SimError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SimErrorKind {
    /// Text that is not PTX, or that the simulator does not know.
    Syntax,
    /// Arguments or launch sizes that do not fit the kernel.
    Launch,
    /// An operand or a use of an instruction that the manual leaves undefined.
    Undefined,
    OutOfBounds,
    Misaligned,
    Uninitialised,
    /// Conflicting accesses with no barrier between them.
    Race,
    /// Memory or a register touched before the asynchronous operation that uses it was waited for.
    MissingWait,
    MissingFence,
    Deadlock,
    StepLimit,
    /// `trap`, or a failed assertion.
    Trap,
}

/// A fault in a kernel or in its launch.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SimError {
    /// The line of the PTX text, or 0 if there is none.
    pub line: u32,
    pub message: String,
    pub kind: SimErrorKind,
}

impl SimError {
    fn new(kind: SimErrorKind, message: String) -> Self {
        Self { line: 0, message, kind }
    }

    /// Locates the error, unless it has a place already.
    fn at(self, line: u32) -> Self {
        Self { line: if self.line == 0 { line } else { self.line }, ..self }
    }
}

impl fmt::Display for SimError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            0 => f.write_str(&self.message),
            line => write!(f, "PTX line {line}: {}", self.message),
        }
    }
}

impl std::error::Error for SimError {}

type Result<T, E = SimError> = std::result::Result<T, E>;

/// A [`SimError`] of the given kind, not yet located.
macro_rules! fault {
    ($kind:ident, $($message:tt)*) => {
        $crate::sim::SimError::new($crate::sim::SimErrorKind::$kind, format!($($message)*))
    };
}

/// Returns a [`fault!`] unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($fault:tt)*) => {
        if !$condition {
            return Err($crate::sim::fault!($($fault)*));
        }
    };
}

use {ensure, fault};

/// One parameter of a PTX entry.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EntryParam {
    pub name: String,
    /// In bytes.
    pub size: usize,
    /// Whether it is declared `.ptr`.
    pub pointer: bool,
}

/// Every parameter of the entry `name`, the two scratch pointers and the tensor maps at the end included.
pub fn signature(ptx: &str, name: &str) -> Result<Vec<EntryParam>> {
    let module = syntax::parse(ptx)?;
    let params = module.entry(name)?.params.iter();
    Ok(params.map(|param| EntryParam { name: param.name.into(), size: param.size, pointer: param.pointer }).collect())
}

/// Runs the entry `launch.name` on a grid of clusters. `args` are the kernel's own arguments: the scratch pointers and the
/// tensor maps are appended here if the entry declares them. A launch plan is followed.
pub fn run(
    ptx: &str,
    launch: &LaunchDescription,
    grid: [u32; 3],
    args: &mut [Argument],
    options: &SimOptions,
) -> Result<SimReport> {
    let module = syntax::parse(ptx)?;
    if launch.version() > 1 {
        launch.validate().map_err(|error| fault!(Launch, "{error}"))?;
    }
    if let Some(packed) = &launch.packed
        && let Some(blocks) = packed.blocks(grid, MULTIPROCESSORS)
    {
        let program = Program::new(&module, &packed.name)?;
        return module.sources.annotate(machine::launch(
            &program,
            &packed.description(launch),
            blocks,
            args,
            &grid,
            options,
        ));
    }
    module.sources.annotate(machine::launch(&Program::new(&module, &launch.name)?, launch, grid, args, &[], options))
}

/// The address of the module's variable `name`, as the entry `entry` sees it.
pub fn variable(ptx: &str, entry: &str, name: &str) -> Result<u64> {
    machine::find_variable(&Program::new(&syntax::parse(ptx)?, entry)?, name)
}

/// Runs an entry as a driver does: `params` has the bytes of every parameter, and the addresses among them point into
/// `memory`, whose parts lie at [`allocation_address`].
pub fn run_raw(
    ptx: &str,
    launch: &LaunchDescription,
    grid: [u32; 3],
    params: &[Vec<u8>],
    memory: &mut [Vec<u8>],
) -> Result<SimReport> {
    let module = syntax::parse(ptx)?;
    module.sources.annotate(machine::launch_raw(&Program::new(&module, &launch.name)?, launch, grid, params, memory))
}
