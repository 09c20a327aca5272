//! Tests of the parser, the printer and the verifier.

mod errors;
mod exercise;
mod input;
mod limits;
mod mutation;
mod printing;

use std::path::Path;

use warploom_dialect::{Diagnostic, PrintOptions, parse, print, verify};

/// The name and the text of each file in a folder of the repository, by name.
fn files(folder: &str) -> Vec<(String, String)> {
    let read = |entry: std::io::Result<std::fs::DirEntry>| {
        let path = entry.unwrap().path();
        (path.file_name().unwrap().to_string_lossy().into_owned(), std::fs::read_to_string(path).unwrap())
    };
    let mut files: Vec<_> = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder).read_dir().unwrap().map(read).collect();
    assert!(!files.is_empty(), "{folder} is empty");
    files.sort();
    files
}

/// Every valid input at hand.
fn valid_inputs() -> Vec<(String, String)> {
    ["../tests/corpus/ttir", "tests/fixtures"].into_iter().flat_map(files).collect()
}

fn reprint(text: &str, options: PrintOptions) -> Result<String, Diagnostic> {
    let ir = parse(text, "input.mlir")?;
    verify(&ir)?;
    Ok(print(&ir, &options))
}

fn refusal(text: &str) -> Diagnostic {
    reprint(text, PrintOptions::default()).expect_err(&format!("accepted: {text:.2000}"))
}
