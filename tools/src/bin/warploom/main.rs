//! The `warploom` command.
//!
//! A whole compile takes a few milliseconds, so start-up does nothing that a command has not asked for: no driver, no
//! threads, no log subscriber, and no flags of other commands.

mod compile;
mod demo;
mod explain;
mod fit;
mod grouped;
mod layer;
mod library;
mod linear;
mod mm;
mod named;
mod pack;
mod reduce;
mod run;
mod timing;

use std::process::ExitCode;

use clap::Parser;
use warploom_harness::failure::run_main;

/// A tensor-core compiler: Triton IR in, PTX out
#[derive(Parser)]
#[command(name = "warploom", version, defer = true)]
enum Command {
    /// Compile a kernel to PTX and a launch description
    Compile(compile::Command),
    /// Say what the compiler makes of a kernel, why, and what to change
    Explain(explain::Command),
    /// Launch a kernel on arguments from a safetensors file
    Run(run::Command),
    /// Shrink a module while a command keeps failing on it
    Reduce(reduce::Command),
    /// Multiply matrices from a safetensors file
    Mm(mm::Command),
    /// Multiply activations by one layer of a quantized checkpoint
    Linear(linear::Command),
    /// Multiply groups of rows, each by its own weights
    Grouped(grouped::Command),
    /// Quantize or repack one layer of a checkpoint
    Pack(pack::Command),
    /// Compile a bundled matmul, run it and check it
    Demo(demo::Command),
    /// Time kernels on the GPU, and the compiler itself
    Bench(warploom_bench::Command),
    /// Check generated kernels against the interpreter
    #[command(hide = true)]
    Fuzz(warploom_generator::Command),
}

fn main() -> ExitCode {
    run_main(|command| match command {
        Command::Compile(command) => command.run(),
        Command::Explain(command) => command.run(),
        Command::Run(command) => command.run(),
        Command::Reduce(command) => command.run(),
        Command::Mm(command) => command.run(),
        Command::Linear(command) => command.run(),
        Command::Grouped(command) => command.run(),
        Command::Pack(command) => command.run(),
        Command::Demo(command) => command.run(),
        Command::Bench(command) => command.run(),
        Command::Fuzz(command) => command.run(),
    })
}
