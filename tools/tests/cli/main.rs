//! The `warploom` command, run as a user runs it.

mod bench;
mod compile;
mod demo;
mod explain;
mod fuzz;
mod grouped;
mod interpret_each;
mod linear;
mod lower_only;
mod mm;
#[cfg(target_os = "linux")]
mod outputs;
mod reduce;
mod run;

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Output};

use tempfile::TempDir;

const SHIFT: &str = include_str!("inputs/shift.ttir");

/// A working folder that holds `shift.ttir`.
struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        let folder = Self(TempDir::new().unwrap());
        folder.write("shift.ttir", SHIFT);
        folder
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    fn text(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    fn contents(&self) -> Vec<(PathBuf, Option<Vec<u8>>)> {
        let paths = fs::read_dir(&self.0).unwrap().map(|entry| entry.unwrap().path());
        let mut files: Vec<_> = paths.map(|path| (path.clone(), fs::read(path).ok())).collect();
        files.sort();
        files
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_warploom"));
        command.args(line.split_whitespace()).current_dir(&self.0);
        command
    }

    /// Runs a command as on a machine with no GPU.
    fn output(&self, line: &str) -> Output {
        self.command(line).env("CUDA_VISIBLE_DEVICES", "").output().unwrap()
    }

    /// Standard output and standard error of a command that must succeed.
    #[track_caller]
    fn succeeds(&self, line: &str) -> (String, String) {
        streams_of_success(self.output(line))
    }

    /// The command must exit with status 1, say all the `phrases`, and leave the folder as it was.
    #[track_caller]
    fn fails(&self, line: &str, phrases: &[&str]) {
        let before = self.contents();
        let output = self.output(line);
        let message = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.code(), Some(1), "`{line}` said: {message}");
        assert_contains(&message, phrases);
        assert!(self.contents() == before, "`{line}` changed its folder");
    }
}

#[track_caller]
fn streams_of_success(output: Output) -> (String, String) {
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{stdout}{stderr}");
    (stdout, stderr)
}

#[track_caller]
fn assert_contains(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in:\n{text}");
    }
}

/// Whether there is a GPU. If not, says that `test` was skipped.
fn gpu_for(test: &str) -> bool {
    // Straight to the stream: the test harness swallows what `eprintln!` writes.
    let say = |reason: &_| _ = writeln!(std::io::stderr(), "skipped {test}: {reason}");
    warploom_runtime::Gpu::open().inspect_err(say).is_ok()
}

#[test]
fn bad_command_lines_are_status_1_and_help_is_not() {
    let folder = Folder::new();
    folder.fails("", &["Usage"]);
    folder.fails("compil shift.ttir", &["compil", "compile"]);
    folder.fails("compile shift.ttir --warps 4", &["--warps"]);
    folder.fails("compile shift.ttir --num-warps many", &["--num-warps", "many"]);
    folder.fails("compile shift.ttir --target sm_70", &["sm_70", "sm_75, sm_80"]);
    assert_contains(&folder.succeeds("--help").0, &["compile", "run", "demo", "bench"]);
}
