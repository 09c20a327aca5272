//! `warploom reduce`: shrinks a module while a command keeps failing on it.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{self, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use warploom_dialect::{Diagnostic, Ir, PrintOptions, parse_with_unregistered, print};
use warploom_harness::failure::{Failure, Result, note};
use warploom_harness::files;
use warploom_opt::reduce::Reducer;
use warploom_opt::reproducer;

/// The word of the command that stands for the file to try.
const PLACEHOLDER: &str = "{}";
const POLL_INTERVAL: Duration = Duration::from_millis(2);

#[derive(clap::Args)]
pub struct Command {
    /// Triton IR on which COMMAND fails
    module: PathBuf,
    /// Where the smallest module goes. A file is written again after each step
    #[arg(short, long, value_name = "OUT", default_value = "-")]
    output: PathBuf,
    /// Count only the failures that print this text [default: the message of the first error, if there is one]
    #[arg(long, value_name = "TEXT")]
    matching: Option<String>,
    /// Stop a run of COMMAND after this long. If the first run is stopped, a hang is the failure to keep
    #[arg(long, value_name = "SECONDS", default_value_t = 60, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// The command. {} stands for the file to try; without one, the file's name goes last
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

/// How one run of the command ended.
struct Outcome {
    /// `None` if it was stopped.
    status: Option<ExitStatus>,
    /// Standard output and standard error, together.
    printed: String,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let (source, file) = (files::read_text(&self.module)?, self.module.to_string_lossy());
        files::check_outputs([self.output.as_path()])?;
        let located = |diagnostic: Diagnostic| Failure::rendered(diagnostic.render(&file, &source));
        let mut reducer = parse_with_unregistered(&source, &file, true).and_then(Reducer::new).map_err(located)?;
        // A reproducer stays one.
        let passes = reproducer::resources(&source).map(|resources| format!("\n{resources}\n")).unwrap_or_default();
        let text_of = |ir: &Ir| print(ir, &PrintOptions::default()) + &passes;

        let folder = tempfile::tempdir().map_err(|cause| Failure::new(format!("cannot make a folder: {cause}")))?;
        let trial = folder.path().join("reduced").with_extension(self.module.extension().unwrap_or(OsStr::new("mlir")));
        let first = self.try_text(&trial, &text_of(reducer.module()))?;
        let wanted = self.failure_to_keep(&first)?;

        let (ops_before, mut tried) = (op_count(reducer.module()), HashSet::new());
        reducer.run(|candidate| -> Result<bool> {
            let text = text_of(candidate);
            if !tried.insert(text.clone()) {
                return Ok(false);
            }
            let outcome = self.try_text(&trial, &text)?;
            let fails_alike = outcome.status == first.status && outcome.printed.contains(wanted);
            if fails_alike && !files::is_stream(&self.output) {
                files::write(&self.output, text.as_bytes())?;
            }
            Ok(fails_alike)
        })?;
        let (ops_after, runs) = (op_count(reducer.module()), 1 + tried.len());
        note(format_args!("reduced {ops_before} ops to {ops_after}, in {runs} runs of the command"));
        files::write(&self.output, text_of(reducer.module()).as_bytes())
    }

    /// The text that a failure must print to count as the first one.
    fn failure_to_keep<'a>(&'a self, first: &'a Outcome) -> Result<&'a str> {
        let refuse = |cause: String| Err(Failure::at(self.module.display(), cause));
        let wanted = self.matching.as_deref().or_else(|| first_message(&first.printed)).unwrap_or_default();
        match first.status {
            Some(status) if status.success() => return refuse("the command does not fail on this module".into()),
            _ if !first.printed.contains(wanted) => {
                return refuse(format!("the command does not print \"{wanted}\", but:\n{}", first.printed));
            }
            Some(status) => note(format_args!("keeping the failures that end with {status} and print \"{wanted}\"")),
            None => note(format_args!("keeping the runs that take over {} s and print \"{wanted}\"", self.timeout)),
        }
        Ok(wanted)
    }

    fn try_text(&self, trial: &Path, text: &str) -> Result<Outcome> {
        files::write(trial, text.as_bytes())?;
        let mut words: Vec<&OsStr> =
            self.command.iter().map(|word| if word == PLACEHOLDER { trial.as_os_str() } else { word }).collect();
        if !self.command.iter().any(|word| word == PLACEHOLDER) {
            words.push(trial.as_os_str());
        }
        let cannot_run = |cause| Failure::at(words[0].display(), format_args!("cannot run the command: {cause}"));
        run_for_at_most(&words, Duration::from_secs(self.timeout.into())).map_err(cannot_run)
    }
}

fn run_for_at_most(words: &[&OsStr], limit: Duration) -> std::io::Result<Outcome> {
    // Unlike a pipe, a file never makes the command wait for a reader.
    let mut log = tempfile::tempfile()?;
    let mut command = process::Command::new(words[0]);
    command.args(&words[1..]).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log.try_clone()?);
    let (mut child, start) = (command.spawn()?, Instant::now());
    let mut status = None;
    while status.is_none() && start.elapsed() < limit {
        std::thread::sleep(POLL_INTERVAL);
        status = child.try_wait()?;
    }
    if status.is_none() {
        child.kill()?;
        child.wait()?;
    }
    let mut printed = Vec::new();
    log.rewind()?;
    log.read_to_end(&mut printed)?;
    Ok(Outcome { status, printed: String::from_utf8_lossy(&printed).into_owned() })
}

/// What tells one failure from another, and stays as the module shrinks: the place of a panic in the compiler's source,
/// or the first error's message. That is cut at its first colon or semicolon, after which come details and advice.
fn first_message(printed: &str) -> Option<&str> {
    printed.lines().find_map(|line| match line.find("panicked at ") {
        Some(start) => Some(&line[start..]),
        None => {
            let (_, message) = line.split_once("error: ")?;
            message.split(": ").next()?.split("; ").next()
        }
    })
}

fn op_count(ir: &Ir) -> usize {
    ir.root().descendants(ir).len()
}
