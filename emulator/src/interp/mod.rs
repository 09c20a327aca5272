//! The IR interpreter, which defines what each op means. `docs/interpreter.md` lists the choices that it makes.
//!
//! It works on whole tensors, ignores layouts, and runs the programs of a grid one after another.

mod access;
mod control;
mod datum;
mod debug;
mod dot;
mod elementwise;
mod float;
mod global;
mod integer;
mod libdevice;
mod local;
mod machine;
mod mbarrier;
mod reduce;
mod roles;
mod rounded;
mod shape;
mod special;
#[cfg(test)]
mod tests;

use std::io::Write;

use warploom_dialect::{Diagnostic, Verified};
use warploom_lowering::launch::Argument;

use global::GlobalMemory;
use machine::Machine;

type Result<T, E = Diagnostic> = std::result::Result<T, E>;

/// The steps after which a program is taken to run forever. An op takes 64, and one more for each element it makes.
pub const STEP_LIMIT: u64 = 1 << 32;

pub struct Options<'a> {
    /// The steps that each program may take.
    pub step_limit: u64,
    /// Where `tt.print` writes.
    pub output: &'a mut dyn Write,
}

/// Runs the module's kernel once for each point of `grid`. It prints to standard output.
pub fn run(ir: Verified<'_>, grid: [u32; 3], args: &mut [Argument<'_>]) -> Result<()> {
    run_with(ir, grid, args, Options { step_limit: STEP_LIMIT, output: &mut std::io::stdout() })
}

pub fn run_with(ir: Verified<'_>, grid: [u32; 3], args: &mut [Argument<'_>], options: Options<'_>) -> Result<()> {
    let [width, height, depth] = grid;
    let programs = (0..depth).flat_map(|z| (0..height).flat_map(move |y| (0..width).map(move |x| [x, y, z])));
    run_some(ir, grid, programs, args, options)
}

/// Like [`run`], for only some points of the grid.
pub fn run_programs(
    ir: Verified<'_>,
    grid: [u32; 3],
    programs: impl Iterator<Item = [u32; 3]>,
    args: &mut [Argument<'_>],
) -> Result<()> {
    run_some(ir, grid, programs, args, Options { step_limit: STEP_LIMIT, output: &mut std::io::stdout() })
}

fn run_some(
    ir: Verified<'_>,
    grid: [u32; 3],
    programs: impl Iterator<Item = [u32; 3]>,
    args: &mut [Argument<'_>],
    options: Options<'_>,
) -> Result<()> {
    let ir = ir.ir();
    let kernel = ir.kernel()?;
    let (global, params) = GlobalMemory::bind(ir, kernel, args)?;
    let mut machine = Machine::new(ir, global, grid, options.step_limit, options.output);
    for [x, y, z] in programs {
        let outcome = machine.run_program(kernel, [x, y, z], params.clone());
        outcome.map_err(|error| error.note(format!("in program ({x}, {y}, {z})")))?;
    }
    Ok(())
}
