//! The `warploom` command.
//!
//! A whole compile takes a few milliseconds, so start-up does nothing that a command has not asked for: no driver, no
//! threads, no log subscriber.

mod compile;
mod device;
mod fit;
mod run;
mod tensors;

use std::process::ExitCode;

use clap::Parser;
use warploom_tools::failure::run_main;

/// A tensor-core compiler: Triton IR in, PTX out
#[derive(Parser)]
#[command(name = "warploom", version)]
enum Command {
    /// Launch a kernel on arguments from a safetensors file
    Run(run::Command),
}

fn main() -> ExitCode {
    run_main(|command| match command {
        Command::Run(command) => command.run(),
    })
}
