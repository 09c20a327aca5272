use crate::{Folder, assert_contains, streams_of_success};

const ATTENTION: &str = include_str!("../../../tests/corpus/ttir/causal_attention.ttir");
const OPT: &str = env!("CARGO_BIN_EXE_warploom-opt");

impl Folder {
    /// The reduced module, and what the command said of it.
    fn reduce(&self, flags: &str, command: &[&str]) -> (String, String) {
        streams_of_success(self.command(&format!("reduce {flags} --")).args(command).output().unwrap())
    }
}

fn ops_of(module: &str) -> Vec<&str> {
    let is_op = |word: &&str| ["tt.", "arith.", "math.", "scf."].iter().any(|dialect| word.starts_with(dialect));
    module.lines().filter_map(|line| line.split_whitespace().find(is_op)).collect()
}

#[cfg(unix)]
#[test]
fn only_what_the_failure_needs_is_left() {
    let folder = Folder::new();
    folder.write("attention.ttir", ATTENTION);
    // The exponentials are deep in a loop, after a dot.
    let (module, report) = folder.reduce("attention.ttir", &["sh", "-c", "! grep -q math.exp \"$0\"", "{}"]);
    assert_eq!(ops_of(&module), ["tt.func", "arith.constant", "math.exp2", "tt.return"], "{module}");
    assert_contains(&report, &["ops to 4,"]);
    folder.write("reduced.ttir", &module);
    streams_of_success(folder.opt(&["reduced.ttir"]));
}

#[test]
fn the_first_error_must_stay_the_same_and_a_reproducer_stays_one() {
    let folder = Folder::new();
    let source = r#"tt.func public @k(%out: !tt.ptr<i32>, %n: i32) {
        %square = arith.muli %n, %n : i32
        %first = "test.first"(%square) : (i32) -> i32
        tt.store %out, %first : !tt.ptr<i32>
        "test.second"() : () -> ()
        tt.return
    }"#;
    folder.write("k.ttir", source);
    let flags = ["k.ttir", "--allow-unregistered-dialect", "--warploom-compile"];
    folder.opt(&[&flags[..], &["--mlir-pass-pipeline-crash-reproducer=bug.mlir"]].concat());
    let (_, report) =
        folder.reduce("bug.mlir -o small.mlir", &[OPT, "--allow-unregistered-dialect", "--run-reproducer"]);
    assert_contains(&report, &["'test.first' op can be read and printed"]);
    let small = folder.text("small.mlir");
    assert_contains(&small, &["test.first", "pipeline: \"builtin.module(warploom-compile)\""]);
    assert!(!small.contains("test.second") && !small.contains("arith.muli") && !small.contains("tt.store"), "{small}");

    let (other, _) = folder.reduce(
        "k.ttir --matching second",
        &[OPT, "--allow-unregistered-dialect", "--mlir-print-ir-before-all", "--cse", "--emit-ptx"],
    );
    assert!(other.contains("test.second") && !other.contains("test.first"), "{other}");
}

#[cfg(unix)]
#[test]
fn a_hang_is_a_failure_too() {
    let folder = Folder::new();
    folder.write("k.ttir", "tt.func public @k(%n: i32) { %a = arith.muli %n, %n : i32\n gpu.barrier\n tt.return }");
    let (module, _) = folder.reduce("k.ttir --timeout 1", &["sh", "-c", "! grep -q barrier \"$0\" || exec sleep 60"]);
    assert!(module.contains("gpu.barrier") && !module.contains("arith.muli"), "{module}");
}

#[test]
fn there_must_be_a_valid_module_and_a_failure() {
    let folder = Folder::new();
    folder.write("broken.ttir", "tt.func @f() {");
    folder.fails(&format!("reduce shift.ttir -- {OPT}"), &["shift.ttir: error: the command does not fail"]);
    folder.fails(&format!("reduce shift.ttir --matching xyz -- {OPT} --emit-ptx"), &["does not print \"xyz\""]);
    folder.fails(&format!("reduce broken.ttir -- {OPT}"), &["broken.ttir:1:"]);
    folder.fails("reduce shift.ttir -- ./missing", &["./missing: error: cannot run the command"]);
    folder.fails(&format!("reduce shift.ttir -o shift.ttir -- {OPT} --emit-ptx"), &["cannot write the file"]);
}
