//! Runs any operation of the library on the CPU.

use warploom_dialect::{Diagnostic, Target, verify};
use warploom_emulator::interp;
use warploom_emulator::sim::{self, SimOptions};
use warploom_kernels::{Access, Argument, COUNTERS, Device, Launch, Operand, Operation, Program, Scratch};
use warploom_lowering::{Lowered, launch};

use crate::failure::{Failure, Result};

/// What the workspace and outputs start as: NaN in every float type, so that a read before a write shows.
pub const POISON: u8 = 0xff;

#[derive(Clone, Debug)]
pub enum Emulator {
    /// Runs the IR as the library builds it.
    Interpreter,
    /// Compiles it, and runs the PTX.
    Simulator(SimOptions),
}

/// Compiles a program as the library does on a GPU.
pub fn compile(program: &Program, target: Target) -> Result<Lowered> {
    warploom_runtime::compile(program.clone(), target).map_err(Failure::new)
}

/// `buffers` has one for each of the operation's operands.
pub fn run<O: Operation>(
    operation: &O,
    config: &O::Config,
    device: &Device,
    emulator: &Emulator,
    buffers: &mut [Vec<u8>],
) -> Result<()> {
    operation.validate().and_then(|()| operation.check(config, device)).map_err(Failure::new)?;
    let operands = operation.operands();
    if operands.len() != buffers.len() {
        return Err(Failure::new(format_args!("{} buffers were given for {} operands", buffers.len(), operands.len())));
    }
    for (operand, buffer) in operands.iter().zip(&*buffers) {
        operand.check(0, buffer.len() as u64).map_err(Failure::new)?;
    }
    let launches = operation.launches(config, device);
    if launches.is_empty() {
        return Ok(());
    }
    let programs = operation.programs(config, device);
    let workspace = filled("the workspace", operation.workspace_bytes(config, device), POISON)?;
    let mut memory = Memory { operands, buffers, workspace, counters: vec![0; 4 * COUNTERS as usize] };
    for launch in launches.iter().filter(|launch| !launch.only_without_counters) {
        let program = &programs[launch.program];
        memory.launch(launch, |arguments| match emulator {
            Emulator::Interpreter => {
                interp::run(verify(&program.ir).map_err(failure)?, launch.grid, arguments).map_err(failure)
            }
            Emulator::Simulator(options) => {
                simulate(&compile(program, device.target)?, launch.grid, arguments, options)
            }
        })?;
    }
    if memory.counters.iter().any(|&byte| byte != 0) {
        return Err(Failure::new("a kernel of the library left a counter set"));
    }
    Ok(())
}

/// `bytes` of `value`, or an error if there is not the memory.
pub fn filled(name: &str, bytes: u64, value: u8) -> Result<Vec<u8>> {
    let (mut buffer, length) = (Vec::new(), usize::try_from(bytes).unwrap_or(usize::MAX));
    let refused = |_| Failure::new(format_args!("out of memory: {name} needs {bytes} bytes"));
    buffer.try_reserve_exact(length).map_err(refused)?;
    buffer.resize(length, value);
    Ok(buffer)
}

/// The library's own kernels must give the simulator nothing to warn of.
fn simulate(kernel: &Lowered, grid: [u32; 3], arguments: &mut [launch::Argument], options: &SimOptions) -> Result<()> {
    let outcome = sim::run(&kernel.ptx, &kernel.launch, grid, arguments, options);
    let Some(fault) = outcome.map_or_else(Some, |report| report.warnings.into_iter().next()) else { return Ok(()) };
    let text = kernel.ptx.lines().nth(fault.line.wrapping_sub(1) as usize).unwrap_or_default();
    Err(Failure::at(&kernel.launch.name, format_args!("{fault}\n    {}", text.trim())))
}

fn failure(diagnostic: Diagnostic) -> Failure {
    Failure::rendered(diagnostic.render("library kernel", ""))
}

struct Memory<'a> {
    operands: Vec<Operand>,
    buffers: &'a mut [Vec<u8>],
    workspace: Vec<u8>,
    counters: Vec<u8>,
}

impl Memory<'_> {
    /// The bytes from an address to the end of its buffer, and whether they may be written.
    fn behind(&mut self, argument: Argument) -> Option<(&mut [u8], bool)> {
        let (buffer, offset, is_writable) = match argument {
            Argument::Operand { index, offset } => {
                (&mut self.buffers[index], offset, self.operands[index].access == Access::Write)
            }
            Argument::Workspace { offset } => (&mut self.workspace, offset, true),
            Argument::Counters => (&mut self.counters, 0, true),
            _ => return None,
        };
        Some((buffer.get_mut(offset as usize..).unwrap_or_default(), is_writable))
    }

    /// Runs on a copy of each buffer, so that a write to an input shows. Of the arguments that point into one buffer,
    /// the lowest gets the copy, and the others are its aliases.
    fn launch(&mut self, launch: &Launch, run: impl FnOnce(&mut [launch::Argument]) -> Result<()>) -> Result<()> {
        let aliases: Vec<_> = (0..launch.arguments.len()).map(|index| alias(&launch.arguments, index)).collect();
        let copy = |(&argument, alias): (&Argument, &Option<_>)| match self.behind(argument) {
            Some(_) if alias.is_some() => (Vec::new(), false),
            Some((bytes, _)) => (bytes.to_vec(), true),
            None => {
                let (bits, width) = argument.bits(&[], Scratch { workspace: 0, counters: Some(0) });
                (bits.to_le_bytes()[..width].to_vec(), false)
            }
        };
        let mut copies: Vec<(Vec<u8>, bool)> = launch.arguments.iter().zip(&aliases).map(copy).collect();
        let mut arguments = Vec::new();
        for ((bytes, is_buffer), alias) in copies.iter_mut().zip(aliases) {
            let own = if *is_buffer { launch::Argument::Buffer(bytes) } else { launch::Argument::Scalar(bytes) };
            arguments.push(alias.unwrap_or(own));
        }
        run(&mut arguments)?;
        for (&argument, (new, is_buffer)) in launch.arguments.iter().zip(copies) {
            match self.behind(argument).filter(|(old, _)| is_buffer && **old != new) {
                Some((bytes, true)) => bytes.copy_from_slice(&new),
                Some((_, false)) => return Err(Failure::new("a kernel of the library wrote to one of its inputs")),
                None => {}
            }
        }
        Ok(())
    }
}

/// The argument at `index` as an alias, if another points into the same buffer at a lower address or comes first.
fn alias(arguments: &[Argument], index: usize) -> Option<launch::Argument<'static>> {
    // The operand, or none for the workspace, and the offset in it.
    let place = |position: usize| match arguments[position] {
        Argument::Operand { index, offset } => Some((Some(index), offset)),
        Argument::Workspace { offset } => Some((None, offset)),
        _ => None,
    };
    let (buffer, offset) = place(index)?;
    let in_same_buffer = |position| place(position).filter(|place| place.0 == buffer).map(|place| (place.1, position));
    let (lowest, of) = (0..arguments.len()).filter_map(in_same_buffer).min()?;
    (of != index).then_some(launch::Argument::Alias { of, offset: (offset - lowest) as usize })
}
