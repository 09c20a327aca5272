//! A test's `RUN:` lines, run by bash.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use libtest_mimic::Failed;

use crate::filecheck;

/// The commands of a `RUN:` line. `warploom-opt` leaves a copy of what it prints, and `not` accepts only status 1, so
/// that a panic fails the test.
const PRELUDE: &str = r#"
set -o pipefail
not() { "$@"; [ $? = 1 ]; }
FileCheck() { "$HARNESS" "$FILECHECK_FLAG" "$@"; }
warploom-opt() {
    local copy=$(mktemp "$COPIES/XXXXXX") status
    "$TOOLS/warploom-opt" "$@" >"$copy"
    status=$?
    cat "$copy" && return $status
}
PATH=$TOOLS:$PATH
"#;

pub fn has_shell() -> bool {
    Command::new("bash").args(["-c", ":"]).status().is_ok_and(|status| status.success())
}

/// Runs the lines, and returns everything that `warploom-opt` printed.
pub fn run(path: &Path, text: &str) -> Result<Vec<String>, Failed> {
    let (scratch, copies) = (tempfile::tempdir()?, tempfile::tempdir()?);
    let lines = run_lines(text);
    if lines.is_empty() {
        return Err("the test has no RUN line".into());
    }
    for line in lines {
        let line = line.replace("%%", "\0").replace("%s", "\"$SOURCE\"").replace("%S", "\"${SOURCE%/*}\"");
        let line = line.replace("%t", "\"$TEMPORARY\"").replace('\0', "%");
        let output = Command::new("bash")
            .args(["-c", &format!("{PRELUDE}{line}")])
            .env("SOURCE", path)
            .env("TEMPORARY", scratch.path().join("test.tmp"))
            .env("COPIES", copies.path())
            .env("TOOLS", Path::new(env!("CARGO_BIN_EXE_warploom-opt")).with_file_name(""))
            .env("HARNESS", std::env::current_exe()?)
            .env("FILECHECK_FLAG", filecheck::FLAG)
            .current_dir(&scratch)
            .stdin(Stdio::null())
            .output()?;
        if !output.status.success() {
            return Err(format!("RUN: {line}\n{}\n{}", output.status, String::from_utf8_lossy(&output.stderr)).into());
        }
    }
    copies.path().read_dir()?.map(|entry| Ok(fs::read_to_string(entry?.path())?)).collect()
}

/// A line that ends in a backslash goes on in the next.
fn run_lines(text: &str) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for (_, command) in text.lines().filter_map(|line| line.split_once("RUN:")) {
        let start = lines.pop_if(|last| last.ends_with('\\')).unwrap_or_default();
        lines.push(format!("{} {}", start.trim_end_matches('\\'), command.trim()).trim().into());
    }
    lines
}
