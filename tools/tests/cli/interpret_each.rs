//! `warploom-opt --interpret-each`. `tests/corpus/each_pass.py` runs it over the corpus.

use safetensors::Dtype;
use warploom_harness::tensors::{self, Tensor};

use crate::{Folder, assert_contains, streams_of_success};

/// Each program replaces one element by what `BODY` makes of it.
const KERNEL: &str = "tt.func public @k(%data: !tt.ptr<f32>) {
    %program = tt.get_program_id x : i32
    %place = tt.addptr %data, %program : !tt.ptr<f32>, i32
    %x = tt.load %place : !tt.ptr<f32>
    BODY
    tt.store %place, %y : !tt.ptr<f32>
    tt.return
}";

fn folder_with(body: &str) -> Folder {
    let folder = Folder::new();
    folder.write("k.ttir", KERNEL.replace("BODY", body));
    let bytes = (0..100u8).flat_map(|number| (f32::from(number) / 8.0 - 4.0).to_le_bytes()).collect();
    let data = Tensor { dtype: Dtype::F32, shape: vec![100], bytes, alias: None };
    tensors::write_arguments(&folder.path("in"), &[data]).unwrap();
    folder
}

fn failure(folder: &Folder, flags: &[&str]) -> String {
    let output = folder.opt(&[&["--interpret-each=in"], flags].concat());
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn the_pass_that_moves_a_result_is_named_and_reproduced() {
    // The formula for a sine is not correctly rounded, which the interpreter's own sine is.
    let folder = folder_with("%y = math.sin %x : f32");
    streams_of_success(folder.opt(&["k.ttir", "--warploom-compile", "--interpret-each=in", "--grid=100"]));

    let exact = ["--grid=100", "--tolerance=0"];
    let record = ["--mlir-pass-pipeline-crash-reproducer=bug.mlir", "--mlir-pass-pipeline-local-reproducer"];
    let first = failure(&folder, &[&["k.ttir", "--warploom-compile"], &exact[..], &record].concat());
    let again = failure(&folder, &[&["bug.mlir", "--run-reproducer"], &exact[..]].concat());
    for message in [first, again] {
        assert_contains(&message, &["`warploom-expand-math` changes what the kernel does: in argument 0,", "of 100"]);
    }
    assert_contains(&folder.text("bug.mlir"), &["builtin.module(warploom-expand-math)"]);
}

#[test]
fn a_packed_kernel_runs_on_the_same_grid() {
    let folder = folder_with("%y = arith.addf %x, %x : f32");
    let flags = ["k.ttir", "--warploom-pack-programs", "--interpret-each=in", "--grid=99", "--tolerance=0"];
    assert_contains(&streams_of_success(folder.opt(&flags)).0, &["warploom.packed_programs"]);
}

#[test]
fn a_kernel_that_fails_as_written_blames_no_pass() {
    let folder = folder_with("%y = arith.negf %x : f32");
    let message = failure(&folder, &["k.ttir", "--cse", "--grid=101"]);
    assert_contains(&message, &["k.ttir:4:", "out of bounds", "fails before any pass has run"]);
    assert_contains(&failure(&folder, &["k.ttir"]), &["--grid"]);
}
