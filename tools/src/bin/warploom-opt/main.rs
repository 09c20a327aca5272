//! The `warploom-opt` command: reads IR, runs passes on it and prints it, with the habits of mlir-opt.

mod cli;
mod expected;
mod sources;
mod steps;
mod trace;

use std::ops::Range;
use std::process::ExitCode;

use warploom_dialect::{Diagnostic, Severity, parse, print, verify};
use warploom_harness::failure::{Failure, Result, note, run_parsed};
use warploom_harness::files;
use warploom_lowering::lower;
use warploom_passes::driver::manager::PassManager;
use warploom_passes::driver::pipeline;

use crate::cli::Cli;
use crate::trace::Trace;

const SPLIT_MARKER: &str = "// -----";

fn main() -> ExitCode {
    run_parsed(Cli::try_parse(), |cli| run(&cli))
}

fn run(cli: &Cli) -> Result<()> {
    let flags = &cli.flags;
    let mut trace = Trace::new(flags);
    let text = files::read_text(&flags.input)?;
    let file = if flags.input == *"-" { "<stdin>".into() } else { flags.input.to_string_lossy() };
    let (mut outputs, mut failed) = (Vec::new(), false);
    for part in parts(&text, flags.split_input_file) {
        let (input, mut diagnostics) = (&text[part.clone()], Vec::new());
        outputs.push(transform(cli, input, &file, &mut trace, &mut diagnostics).unwrap_or_else(|error| {
            diagnostics.push(error);
            String::new()
        }));
        if let Some(which) = flags.verify_diagnostics {
            diagnostics = expected::check(input, &diagnostics, which);
        }
        for mut diagnostic in diagnostics {
            failed |= diagnostic.severity == Severity::Error;
            shift(&mut diagnostic, part.start as u32);
            note(diagnostic.render_with_sources(&file, &text, &sources::python_line));
        }
    }
    if flags.mlir_timing {
        note(trace.timing_report());
    }
    // A stream still gets the parts that succeeded, so that one test can check both kinds.
    if !failed || files::is_stream(&flags.output) {
        files::write(&flags.output, outputs.join(&format!("{SPLIT_MARKER}\n")).as_bytes())?;
    }
    if failed { Err(Failure::reported()) } else { Ok(()) }
}

/// Where each separate input lies in `text`.
fn parts(text: &str, split: bool) -> Vec<Range<usize>> {
    let (mut parts, mut start, mut end) = (Vec::new(), 0, 0);
    for line in text.split_inclusive('\n').take_while(|_| split) {
        if line.trim() == SPLIT_MARKER {
            parts.push(start..end);
            start = end + line.len();
        }
        end += line.len();
    }
    parts.push(start..text.len());
    parts
}

fn transform(
    cli: &Cli,
    input: &str,
    file: &str,
    trace: &mut Trace<'_>,
    diagnostics: &mut Vec<Diagnostic>,
) -> Result<String, Diagnostic> {
    let mut ir = trace.timed("Parser", |_| parse(input, file))?;
    trace.timed("Verifier", |_| verify(&ir))?;
    let mut manager = PassManager { ir: &mut ir, diagnostics, observer: trace, verify_each: cli.flags.verify_each };
    cli.steps.iter().try_for_each(|step| step.run(&mut manager))?;
    if !cli.flags.emit_ptx {
        return Ok(trace.timed("Output", |trace| print(&ir, &trace.print_options)));
    }
    manager.run(pipeline::PLACEMENT)?;
    let verified = trace.timed("Verifier", |_| verify(&ir))?;
    Ok(trace.timed("Lowering", |_| lower(verified))?.ptx)
}

/// Turns offsets in one part into offsets in the whole file.
fn shift(diagnostic: &mut Diagnostic, part_start: u32) {
    diagnostic.offset = diagnostic.offset.map(|offset| offset.saturating_add(part_start));
    diagnostic.notes.iter_mut().for_each(|note| shift(note, part_start));
}
