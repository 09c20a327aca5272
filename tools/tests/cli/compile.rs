use std::fs;

use serde_json::json;

use crate::{Folder, SHIFT, assert_contains, streams_of_success};

const WIDE_MATMUL: &str = include_str!("../../../bench/kernels/matmul_bf16_128x256x64.ttir");

#[test]
fn writes_ptx_and_its_launch_description() {
    let folder = Folder::new();
    assert_eq!(folder.succeeds("compile shift.ttir --target sm_80 --num-warps 2 -o k.ptx"), Default::default());
    assert_contains(&folder.text("k.ptx"), &[".target sm_80", ".entry shift"]);
    let launch: serde_json::Value = serde_json::from_str(&folder.text("k.json")).unwrap();
    assert_eq!([&launch["version"], &launch["name"], &launch["num_warps"]], [&json!(1), &json!("shift"), &json!(2)]);
    assert_eq!(launch["params"][3], json!({"name": "count", "element": "i32", "pointer": false, "divisibility": 16}));
    assert_eq!(folder.contents().len(), 3);
}

#[test]
fn works_as_a_filter_and_on_windows_text() {
    let folder = Folder::new();
    let (ptx, _) = folder.succeeds("compile shift.ttir");
    assert_contains(&ptx, &[".target sm_90a"]);
    folder.write("windows.ttir", format!("\u{feff}{}", SHIFT.replace('\n', "\r\n")));
    let input = fs::File::open(folder.path("windows.ttir")).unwrap();
    assert_eq!(streams_of_success(folder.command("compile -").stdin(input).output().unwrap()).0, ptx);
    assert_eq!(folder.contents().len(), 2);
}

#[test]
#[cfg(unix)]
fn writes_through_a_link() {
    let folder = Folder::new();
    folder.write("real.ptx", "old");
    std::os::unix::fs::symlink("real.ptx", folder.path("k.ptx")).unwrap();
    folder.succeeds("compile shift.ttir -o k.ptx");
    assert!(folder.path("k.ptx").is_symlink());
    assert_contains(&folder.text("real.ptx"), &[".entry shift"]);
}

#[test]
fn timing_lists_the_passes() {
    let (_, table) = Folder::new().succeeds("compile shift.ttir -o k.ptx --timing");
    assert_contains(&table, &["ms  compile\n", "ms    parse\n", "canonicalize", "lower"]);
}

#[test]
fn bad_syntax_is_located() {
    let folder = Folder::new();
    folder.write("k.ptx", "an earlier result");
    folder.write("bad.ttir", SHIFT.replace("%program, %block :", "%program %block :"));
    folder.fails("compile bad.ttir -o k.ptx", &["bad.ttir:8:", "error", "expected", "%program %block", "^"]);
}

#[test]
fn a_type_error_is_located() {
    let folder = Folder::new();
    folder.write("bad.ttir", SHIFT.replace("arith.addi %values", "arith.addf %values"));
    folder.fails("compile bad.ttir -o k.ptx", &["bad.ttir:18:", "error", "arith.addf", "i32"]);
}

#[test]
fn an_unsupported_op_is_named_and_located() {
    let folder = Folder::new();
    folder.write("bad.ttir", SHIFT.replace("arith.addi %values", "linalg.add %values"));
    folder.fails("compile bad.ttir -o k.ptx", &["bad.ttir:18:", "error", "linalg.add"]);
}

#[test]
fn too_much_shared_memory_is_located() {
    let folder = Folder::new();
    folder.write("wide.ttir", WIDE_MATMUL);
    // Six stages of a 128x64 and a 64x256 block of bf16 are 288 KiB, and Hopper has 227.
    let line = "compile wide.ttir --target sm_90 --num-warps 8 --num-stages 6 -o k.ptx";
    folder.fails(&format!("{line} --no-specialize"), &["wide.ttir:", "error", "shared memory", "232448"]);
    // A producer's rings get as many slots as fit.
    folder.succeeds(line);
}

#[test]
fn impossible_options_are_refused() {
    let folder = Folder::new();
    for warps in [0, 3, 64] {
        folder.fails(&format!("compile shift.ttir --num-warps {warps} -o k.ptx"), &["error", "warps"]);
    }
    folder.fails("compile shift.ttir --num-ctas 0 -o k.ptx", &["error", "ctas"]);
    folder.fails("compile shift.ttir --target sm_80 --num-ctas 2 -o k.ptx", &["error", "ctas"]);
}

#[test]
fn files_that_cannot_be_read_or_written_are_named() {
    let folder = Folder::new();
    folder.fails("compile absent.ttir", &["absent.ttir: error: cannot read"]);
    folder.write("binary.ttir", b"module {\n\xff");
    folder.fails("compile binary.ttir", &["binary.ttir:2: error", "UTF-8"]);
    folder.write("empty.ttir", "");
    folder.fails("compile empty.ttir", &["empty.ttir", "error"]);
    folder.fails("compile shift.ttir -o absent/k.ptx", &["absent/k.ptx: error: cannot write"]);
    folder.fails("compile shift.ttir -o k.json", &["k.json: error"]);
    fs::create_dir(folder.path("k.json")).unwrap();
    folder.fails("compile shift.ttir -o k.ptx", &["k.json: error: cannot write"]);
}
