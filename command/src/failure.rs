//! How a command fails: one message, `PLACE: error: CAUSE`, and exit status 1.

use std::fmt::Display;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

/// A message for the user, ready to print.
#[derive(Clone, Debug)]
pub struct Failure(String);

impl Failure {
    /// A failure that belongs to no file.
    pub fn new(cause: impl Display) -> Self {
        Self(format!("error: {cause}"))
    }

    pub fn at(place: impl Display, cause: impl Display) -> Self {
        Self(format!("{place}: error: {cause}"))
    }

    /// A diagnostic that has its place already.
    pub fn rendered(text: impl Display) -> Self {
        Self(text.to_string())
    }

    /// A failure whose messages have been printed.
    pub fn reported() -> Self {
        Self(String::new())
    }
}

impl Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.0.trim_end())
    }
}

/// Blames a file for an error.
pub trait InFile<T> {
    fn in_file(self, path: &Path) -> Result<T>;
}

impl<T, E: Display> InFile<T> for Result<T, E> {
    fn in_file(self, path: &Path) -> Result<T> {
        self.map_err(|cause| Failure::at(path.display(), cause))
    }
}

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic if that is closed.
pub fn note(text: impl Display) {
    let _ = writeln!(std::io::stderr(), "{}", text.to_string().trim_end());
}

/// Parses the command line and runs `command`. A bad flag is a failure like any other, so not clap's status 2.
pub fn run_main<Cli: clap::Parser>(command: impl FnOnce(Cli) -> Result<()>) -> ExitCode {
    run_parsed(Cli::try_parse(), command)
}

/// Like [`run_main`], for a command that parses its own line.
pub fn run_parsed<Cli>(parsed: Result<Cli, clap::Error>, command: impl FnOnce(Cli) -> Result<()>) -> ExitCode {
    let outcome = match parsed {
        Ok(cli) => command(cli),
        Err(usage) if usage.use_stderr() => Err(Failure::rendered(usage)),
        Err(help) => crate::files::print(help),
    };
    outcome.map_or_else(
        |failure| {
            if !failure.0.is_empty() {
                note(failure);
            }
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
