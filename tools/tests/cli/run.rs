use std::fs;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use crate::{Folder, assert_contains, gpu_for, streams_of_success};

const FOREIGN_PTX: &str = include_str!("inputs/foreign.ptx");
const FOREIGN_JSON: &str = include_str!("inputs/foreign.json");
const LAUNCH: &str = "--grid 2 --args in --out out";

type Tensor = (Dtype, Vec<usize>, Vec<u8>);

fn buffer(values: impl IntoIterator<Item = i32>) -> Tensor {
    let bytes: Vec<u8> = values.into_iter().flat_map(i32::to_le_bytes).collect();
    (Dtype::I32, vec![bytes.len() / 4], bytes)
}

fn scalar(value: i32) -> Tensor {
    (Dtype::I32, Vec::new(), value.to_le_bytes().into())
}

/// Arguments for `shift` that leave the end of y alone.
fn arguments() -> Vec<Tensor> {
    vec![buffer(0..48), buffer([7; 64]), scalar(-100), scalar(48)]
}

fn with(position: usize, tensor: Tensor) -> Vec<Tensor> {
    let mut tensors = arguments();
    tensors[position] = tensor;
    tensors
}

impl Folder {
    /// Also holds good arguments in `in`, and `foreign.ptx` with its description.
    fn for_launch() -> Self {
        let folder = Self::new();
        folder.write("foreign.ptx", FOREIGN_PTX);
        folder.write("foreign.json", FOREIGN_JSON);
        folder.save_from(0, &arguments());
        folder
    }

    fn save_from(&self, first_name: usize, tensors: &[Tensor]) {
        let views = tensors.iter().map(|(dtype, shape, bytes)| TensorView::new(*dtype, shape.clone(), bytes).unwrap());
        self.write("in", safetensors::serialize((first_name..).map(|name| name.to_string()).zip(views), None).unwrap());
    }

    /// The two buffers of `shift`.
    #[track_caller]
    fn take_output(&self) -> [Tensor; 2] {
        let bytes = fs::read(self.path("out")).unwrap();
        fs::remove_file(self.path("out")).unwrap();
        let file = SafeTensors::deserialize(&bytes).unwrap();
        let tensor = |name| file.tensor(name).map(|view| (view.dtype(), view.shape().to_vec(), view.data().to_vec()));
        assert_eq!(file.len(), 2);
        ["0", "1"].map(|name| tensor(name).unwrap())
    }

    #[track_caller]
    fn take_shifted_output(&self) {
        assert_eq!(self.take_output(), [buffer(0..48), buffer((-100..-52).chain([7; 16]))]);
    }
}

#[test]
fn ir_and_ptx_run_on_the_cpu() {
    let folder = Folder::for_launch();
    folder.succeeds("compile shift.ttir -o ours.ptx");
    for what in [
        "shift.ttir --device interp",
        "shift.ttir --device sim --target sm_80 --num-warps 1 --num-stages 2 --num-ctas 1",
        "ours.ptx --device sim --seed 2",
        "foreign.ptx --device sim",
    ] {
        assert_eq!(folder.succeeds(&format!("run {what} {LAUNCH}")), Default::default());
        folder.take_shifted_output();
    }
}

#[test]
fn ir_and_ptx_run_on_the_gpu() {
    if !gpu_for("ir_and_ptx_run_on_the_gpu") {
        return;
    }
    let folder = Folder::for_launch();
    for kernel in ["shift.ttir", "foreign.ptx"] {
        streams_of_success(folder.command(&format!("run {kernel} --device gpu {LAUNCH}")).output().unwrap());
        folder.take_shifted_output();
    }
    folder.write("foreign.ptx", FOREIGN_PTX.replace("sm_80", "sm_990"));
    let refusal = folder.command(&format!("run foreign.ptx --device gpu {LAUNCH}")).output().unwrap();
    assert_contains(&String::from_utf8_lossy(&refusal.stderr), &["sm_990", "compile with --target sm_"]);
}

fn aliased_arguments_share_a_buffer(device: &str) {
    let folder = Folder::for_launch();
    let run = |alias: &str| {
        let command = format!("run shift.ttir --num-warps 1 --device {device} {LAUNCH} --alias {alias}");
        streams_of_success(folder.command(&command).output().unwrap());
        folder.take_output()
    };
    // The 64 elements of y do not fit in x, so its view ends with x.
    assert_eq!(run("1=0"), [buffer(-100..-52), buffer(-100..-52)]);
    folder.save_from(0, &with(1, buffer(0..112)));
    assert_eq!(run("0=1+256"), [buffer(64..112), buffer((-36..12).chain(48..112))]);
}

#[test]
fn aliased_arguments_share_a_buffer_on_the_cpu() {
    aliased_arguments_share_a_buffer("interp");
    aliased_arguments_share_a_buffer("sim");
}

#[test]
fn aliased_arguments_share_a_buffer_on_the_gpu() {
    if gpu_for("aliased_arguments_share_a_buffer_on_the_gpu") {
        aliased_arguments_share_a_buffer("gpu");
    }
}

#[test]
fn bad_aliases_are_refused() {
    let folder = Folder::for_launch();
    for (aliases, cause) in [
        ("1", "as in 3=2"),
        ("1=0+-4", "as in 3=2"),
        ("1=4", "there is no argument 4"),
        ("2=0", "argument 2 is a scalar"),
        ("1=3", "argument 3 is a scalar"),
        ("1=1", "a cycle"),
        ("1=0 --alias 0=1", "a cycle"),
        ("1=0 --alias 1=0+16", "more than one buffer"),
        ("1=0+192", "past the end of argument 0"),
        ("1=0+2", "a multiple of 4 bytes"),
        ("1=0+4", "addresses that are multiples of 16"),
    ] {
        folder.fails(&format!("run shift.ttir --device interp {LAUNCH} --alias {aliases}"), &[cause]);
    }
}

#[test]
fn without_a_gpu_the_simulator_stands_in_unless_the_gpu_was_asked_for() {
    let folder = Folder::for_launch();
    assert_contains(&folder.succeeds(&format!("run foreign.ptx {LAUNCH}")).1, &["running on the simulator"]);
    folder.take_shifted_output();
    folder.fails(&format!("run foreign.ptx --device gpu {LAUNCH}"), &["no GPU is available", "--device sim"]);
}

#[test]
fn arguments_that_do_not_fit_are_named() {
    let folder = Folder::for_launch();
    folder.succeeds("compile shift.ttir -o ours.ptx");
    let misfits: [(Vec<Tensor>, &str); 8] = [
        (arguments()[..3].into(), "takes 4 arguments, but the file has 3"),
        ([arguments(), vec![scalar(1)]].concat(), "takes 4 arguments, but the file has 5"),
        (with(1, scalar(0)), "argument 1 (`y`) of `shift` must be a buffer"),
        (with(2, buffer([1])), "argument 2 (`amount`) of `shift` must be a scalar"),
        (with(0, (Dtype::F32, vec![48], vec![0; 192])), "of I32, but is a buffer of F32"),
        (with(2, (Dtype::I64, vec![], vec![0; 8])), "of I32, but is a scalar of I64"),
        (with(3, scalar(40)), "argument 3 (`count`) of `shift` is 40, but the kernel was compiled for multiples of 16"),
        (with(3, scalar(-3)), "is -3, but"),
    ];
    for (tensors, cause) in misfits {
        folder.save_from(0, &tensors);
        for what in ["shift.ttir --device interp", "shift.ttir --device sim", "ours.ptx --device sim"] {
            folder.fails(&format!("run {what} {LAUNCH}"), &["in: error: ", cause]);
        }
    }
}

#[test]
fn foreign_ptx_is_checked_against_its_own_parameters() {
    let folder = Folder::for_launch();
    for (tensors, cause) in [
        (arguments()[..3].into(), "takes 4 arguments"),
        (with(1, (Dtype::I64, vec![], vec![0; 8])), "argument 1 of `shift` must be a buffer"),
        (with(2, buffer([1])), "argument 2 of `shift` must be a scalar of 4 bytes"),
    ] {
        folder.save_from(0, &tensors);
        folder.fails(&format!("run foreign.ptx --device sim {LAUNCH}"), &["in: error: ", cause]);
    }
}

#[test]
fn a_buffer_that_is_too_small_is_located() {
    let folder = Folder::for_launch();
    folder.save_from(0, &with(1, buffer([0; 32])));
    folder.fails(&format!("run shift.ttir --device interp {LAUNCH}"), &["shift.ttir:21:", "error"]);
    folder.fails(&format!("run foreign.ptx --device sim {LAUNCH}"), &["foreign.ptx:32: error", "st.global.b32"]);
}

#[test]
fn bad_grids_are_refused() {
    let folder = Folder::for_launch();
    for (grid, cause) in [
        ("0", "0 thread blocks along x"),
        ("-1", "`-1` is not a count"),
        ("2x2", "`2x2` is not a count"),
        ("1,,1", "`` is not a count"),
        ("1,1,1,1", "at most three"),
        ("1,65536", "from 1 to 65535"),
    ] {
        folder.fails(&format!("run foreign.ptx --device sim --grid {grid} --args in --out out"), &["--grid", cause]);
    }
}

#[test]
fn damaged_argument_files_are_refused() {
    let folder = Folder::for_launch();
    let line = format!("run foreign.ptx --device sim {LAUNCH}");
    let whole = fs::read(folder.path("in")).unwrap();
    for damaged in [&[][..], &whole[..20], &whole[..whole.len() - 1], &whole[1..], b"some text, not tensors"] {
        folder.write("in", damaged);
        folder.fails(&line, &["in: error: not a sound safetensors file"]);
    }
    folder.save_from(1, &arguments());
    folder.fails(&line, &["in: error: there is no tensor \"0\""]);
}

#[test]
fn ptx_is_launched_by_its_description_alone() {
    let folder = Folder::for_launch();
    let line = format!("run foreign.ptx --device sim {LAUNCH}");
    assert_contains(&folder.succeeds(&format!("{line} --num-warps 8")).1, &["foreign.ptx: warning", "no effect"]);
    folder.take_shifted_output();
    folder.fails(&format!("run foreign.ptx --device interp {LAUNCH}"), &["foreign.ptx: error", "--device sim"]);
    folder.write("foreign.json", FOREIGN_JSON.replace('{', "{\"version\": 99, "));
    folder.fails(&line, &["foreign.json: error", "version 99", "upgrade"]);
    folder.write("foreign.json", FOREIGN_JSON.replace("shift", "other"));
    folder.fails(&line, &["foreign.ptx: error", "no entry named `other`"]);
    fs::remove_file(folder.path("foreign.json")).unwrap();
    folder.fails(&line, &["foreign.json: error: cannot read"]);
}

#[test]
fn lower_only_runs_scheduled_ir_as_it_is_written() {
    let folder = Folder::for_launch();
    let (scheduled, _) = streams_of_success(folder.opt(&["shift.ttir", "--warploom-schedule=target=sm_80"]));
    folder.write("shift.ttgir", &scheduled);
    folder.succeeds(&format!("run shift.ttgir --lower-only --device sim {LAUNCH}"));
    folder.take_shifted_output();

    // The default pipeline would expand this op, and lowering alone cannot.
    folder.write("edited.ttgir", scheduled.replacen("arith.muli", "arith.ceildivsi", 1));
    folder
        .fails(&format!("run edited.ttgir --lower-only --device sim {LAUNCH}"), &["edited.ttgir:", "arith.ceildivsi"]);

    folder.fails(&format!("run shift.ttir --lower-only --device sim {LAUNCH}"), &["needs TTGIR"]);
    folder
        .fails(&format!("run shift.ttgir --lower-only --target sm_90 --device sim {LAUNCH}"), &["laid out for sm_80"]);
    folder.fails(&format!("run shift.ttgir --lower-only --num-stages 2 {LAUNCH}"), &["--lower-only", "--num-stages"]);
}
