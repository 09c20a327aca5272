//! Internal to Warploom: the driver of `warploom-opt`, and the reducer behind `warploom reduce`. To build an `opt` of your
//! own, use `warploom::opt` instead.

mod cli;
mod expected;
mod interpret;
pub mod reduce;
pub mod reproducer;
mod session;
mod sources;
mod steps;
mod trace;

use std::ops::Range;
use std::process::ExitCode;

use warploom_command::failure::{Failure, Result, note, run_parsed};
use warploom_command::files;
use warploom_dialect::{Diagnostic, Severity};

use crate::cli::Cli;
use crate::session::Session;
pub use crate::steps::CustomPass;

const SPLIT_MARKER: &str = "// -----";

/// The text of one module, and the name of its file.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub file: &'a str,
    pub text: &'a str,
}

/// Runs the command `name`, which has `custom` beside the built-in passes, on the process's command line.
pub fn main(name: &'static str, custom: &[CustomPass]) -> ExitCode {
    run_parsed(Cli::try_parse(name, custom), |cli| run(&cli))
}

fn run(cli: &Cli<'_>) -> Result<()> {
    let flags = &cli.flags;
    let mut session = Session::new(cli)?;
    let text = files::read_text(&flags.input)?;
    let file = if flags.input == *"-" { "<stdin>".into() } else { flags.input.to_string_lossy() };
    let (mut outputs, mut failed) = (Vec::new(), false);
    for part in parts(&text, flags.split_input_file) {
        let (input, mut diagnostics) = (Input { file: &file, text: &text[part.clone()] }, Vec::new());
        outputs.push(session.transform(input, &mut diagnostics).unwrap_or_else(|error| {
            diagnostics.push(error);
            String::new()
        }));
        if let Some(which) = flags.verify_diagnostics {
            diagnostics = expected::check(input.text, &diagnostics, which);
        }
        for mut diagnostic in diagnostics {
            failed |= diagnostic.severity == Severity::Error;
            shift(&mut diagnostic, part.start as u32);
            note(diagnostic.render_with_sources(&file, &text, &sources::python_line));
        }
    }
    session.finish()?;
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

/// Turns offsets in one part into offsets in the whole file.
fn shift(diagnostic: &mut Diagnostic, part_start: u32) {
    diagnostic.offset = diagnostic.offset.map(|offset| offset.saturating_add(part_start));
    diagnostic.notes.iter_mut().for_each(|note| shift(note, part_start));
}
