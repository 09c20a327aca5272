//! Reproducers: a module with the passes that fail on it, in one file. The format is MLIR's.

use std::fmt::Write;

use warploom_command::failure::{Result, note};
use warploom_command::files;
use warploom_dialect::{Diagnostic, Ir, PrintOptions, print};

use crate::cli::Cli;
use crate::session::{Job, error};
use crate::steps::{self, CustomPass};

const OPEN: &str = "{-#";
const CLOSE: &str = "#-}";
const PIPELINE: &str = "pipeline: \"";
/// Ours alone, and so only written where it is true.
const EMIT_PTX: &str = "emit_ptx: true";

/// A module, and what is about to be done to it.
struct Snapshot {
    ir: Ir,
    pipeline: String,
    emit_ptx: bool,
}

/// Keeps what a reproducer would hold, if one is asked for.
pub(crate) struct Recorder<'a> {
    cli: &'a Cli<'a>,
    latest: Option<Snapshot>,
    first_failure: Option<Snapshot>,
}

impl<'a> Recorder<'a> {
    pub fn new(cli: &'a Cli<'a>) -> Self {
        Self { cli, latest: None, first_failure: None }
    }

    pub fn start(&mut self, ir: &Ir, job: &Job<'_>) {
        if self.cli.flags.mlir_pass_pipeline_crash_reproducer.is_some() {
            self.latest = Some(Snapshot { ir: ir.clone(), pipeline: steps::spell(&job.steps), emit_ptx: job.emit_ptx });
        }
    }

    /// A local reproducer starts right before the pass that fails.
    pub fn before(&mut self, ir: &Ir, pass: impl FnOnce() -> String) {
        if self.cli.flags.mlir_pass_pipeline_local_reproducer {
            self.latest = Some(Snapshot { ir: ir.clone(), pipeline: steps::spell([pass()]), emit_ptx: false });
        }
    }

    pub fn before_lowering(&mut self, ir: &Ir) {
        if self.cli.flags.mlir_pass_pipeline_local_reproducer {
            self.latest = Some(Snapshot { ir: ir.clone(), pipeline: steps::spell([""; 0]), emit_ptx: true });
        }
    }

    pub fn failed(&mut self) {
        self.first_failure = self.first_failure.take().or(self.latest.take());
    }

    /// Writes the reproducer of the first failure, if there was one.
    pub fn write(&mut self) -> Result<()> {
        let path = self.cli.flags.mlir_pass_pipeline_crash_reproducer.as_ref();
        let Some((path, Snapshot { ir, pipeline, emit_ptx })) = path.zip(self.first_failure.take()) else {
            return Ok(());
        };
        let mut text = print(&ir, &PrintOptions { debug_info: true, ..PrintOptions::default() });
        let lowering = if emit_ptx { format!(",\n      {EMIT_PTX}") } else { String::new() };
        let _ = write!(text, "\n{OPEN}\n  external_resources: {{\n    mlir_reproducer: {{\n");
        let _ = write!(text, "      {PIPELINE}{pipeline}\"{lowering}\n    }}\n  }}\n{CLOSE}\n");
        files::write(path, text.as_bytes())?;
        let (path, command) = (path.display(), self.cli.name);
        note(format_args!("{path}: note: wrote a reproducer; run it with `{command} --run-reproducer {path}`"));
        Ok(())
    }
}

/// The part of a reproducer's text in which it names its passes.
pub fn resources(text: &str) -> Option<&str> {
    let rest = &text[text.rfind(OPEN)?..];
    Some(&rest[..rest.find(CLOSE)? + CLOSE.len()])
}

/// The job that a reproducer names.
pub(crate) fn read<'a>(text: &str, custom: &'a [CustomPass]) -> Result<Job<'a>, Diagnostic> {
    let missing =
        || error(format!("--run-reproducer needs a `{PIPELINE}...\"` between `{OPEN}` and `{CLOSE}` in the file"));
    let resources = resources(text).ok_or_else(missing)?;
    let (_, rest) = resources.split_once(PIPELINE).ok_or_else(missing)?;
    let (pipeline, _) = rest.split_once('"').ok_or_else(missing)?;
    let offset = (pipeline.as_ptr().addr() - text.as_ptr().addr()) as u32;
    let steps = steps::parse_pipeline(pipeline, custom).map_err(|cause| error(cause).at_offset(offset))?;
    Ok(Job { steps, emit_ptx: resources.contains(EMIT_PTX) })
}
