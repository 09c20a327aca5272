//! Scheduled IR prints, parses and lowers to the PTX that `compile` writes, so that it can be edited on the way.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use crate::{Folder, assert_contains, streams_of_success};

impl Folder {
    pub fn opt(&self, args: &[&str]) -> Output {
        Command::new(env!("CARGO_BIN_EXE_warploom-opt")).args(args).current_dir(&self.0).output().unwrap()
    }
}

fn corpus_lowers_from_text(target: &str) {
    let folder = Folder::new();
    let corpus = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("tests").join("corpus/ttir");
    for entry in fs::read_dir(corpus).unwrap() {
        let kernel = entry.unwrap().path();
        fs::copy(&kernel, folder.path("k.ttir")).unwrap();
        let (expected, _) = folder.succeeds(&format!("compile k.ttir --target {target}"));
        // The printed IR has no locations.
        let is_source_line = |line: &&str| line.starts_with(".file ") || line.starts_with("\t.loc ");
        let expected: String = expected.split_inclusive('\n').filter(|line| !is_source_line(line)).collect();
        // The first stops before placement. The output of the second is placed for the second time.
        for passes in ["--warploom-schedule", "--warploom-compile"] {
            streams_of_success(folder.opt(&["k.ttir", &format!("{passes}=target={target}"), "-o", "k.ttgir"]));
            let (ptx, _) = streams_of_success(folder.opt(&["k.ttgir", "--emit-ptx"]));
            assert!(ptx == expected, "{} gives other PTX after {passes}", kernel.display());
        }
    }
}

#[test]
fn the_corpus_lowers_from_text_for_sm_80() {
    corpus_lowers_from_text("sm_80");
}

#[test]
fn the_corpus_lowers_from_text_for_sm_90() {
    corpus_lowers_from_text("sm_90");
}

#[test]
fn the_corpus_lowers_from_text_for_sm_100() {
    corpus_lowers_from_text("sm_100");
}

#[test]
fn emit_ptx_follows_the_passes_and_refuses_ttir() {
    let folder = Folder::new();
    let (ptx, _) = streams_of_success(folder.opt(&["shift.ttir", "--emit-ptx", "--warploom-schedule"]));
    assert_eq!(ptx, folder.succeeds("compile shift.ttir").0);

    let refusal = folder.opt(&["shift.ttir", "--emit-ptx", "-o", "shift.ptx"]);
    assert_eq!(refusal.status.code(), Some(1));
    assert_contains(&String::from_utf8_lossy(&refusal.stderr), &["shift.ttir:", "needs TTGIR"]);
    assert!(!folder.path("shift.ptx").exists());
}
