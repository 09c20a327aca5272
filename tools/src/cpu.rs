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

    /// An emulator's buffers cannot overlap, and several arguments may point into one of ours. So each gets a copy,
    /// and what the launch changes is carried back.
    fn launch(&mut self, launch: &Launch, run: impl FnOnce(&mut [launch::Argument]) -> Result<()>) -> Result<()> {
        let copy = |&argument: &Argument| match self.behind(argument) {
            Some((bytes, _)) => (bytes.to_vec(), true),
            None => {
                let (bits, width) = argument.bits(&[], Scratch { workspace: 0, counters: Some(0) });
                (bits.to_le_bytes()[..width].to_vec(), false)
            }
        };
        let before: Vec<(Vec<u8>, bool)> = launch.arguments.iter().map(copy).collect();
        let mut after = before.clone();
        let mut arguments = Vec::new();
        for (bytes, is_buffer) in &mut after {
            arguments.push(if *is_buffer { launch::Argument::Buffer(bytes) } else { launch::Argument::Scalar(bytes) });
        }
        run(&mut arguments)?;
        for ((&argument, (old, _)), (new, _)) in launch.arguments.iter().zip(before).zip(after) {
            match self.behind(argument).filter(|_| old != new) {
                Some((bytes, true)) => {
                    let changes = bytes.iter_mut().zip(old.into_iter().zip(new)).filter(|(_, (old, new))| old != new);
                    changes.for_each(|(byte, (_, new))| *byte = new);
                }
                Some((_, false)) => return Err(Failure::new("a kernel of the library wrote to one of its inputs")),
                None => {}
            }
        }
        Ok(())
    }
}
