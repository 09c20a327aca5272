use std::fs;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use crate::{Folder, assert_contains, gpu_for, streams_of_success};

const MM: &str = "mm --args in --out out";

pub type Tensor = (Dtype, Vec<usize>, Vec<u8>);

pub fn floats(shape: &[usize], values: &[i16]) -> Tensor {
    (Dtype::F32, shape.into(), values.iter().flat_map(|&value| f32::from(value).to_le_bytes()).collect())
}

/// Their product is `[[22, 28], [49, 64]]`.
fn factors() -> Vec<(&'static str, Tensor)> {
    vec![("a", floats(&[2, 3], &[1, 2, 3, 4, 5, 6])), ("b", floats(&[3, 2], &[1, 2, 3, 4, 5, 6]))]
}

fn with(name: &'static str, tensor: Tensor) -> Vec<(&'static str, Tensor)> {
    factors().into_iter().filter(|(own, _)| *own != name).chain([(name, tensor)]).collect()
}

pub fn holding(tensors: &[(&str, Tensor)]) -> Folder {
    let folder = Folder::new();
    let views = tensors
        .iter()
        .map(|(name, (dtype, shape, bytes))| (*name, TensorView::new(*dtype, shape.clone(), bytes).unwrap()));
    folder.write("in", safetensors::serialize(views, None).unwrap());
    folder
}

pub fn result(folder: &Folder) -> Tensor {
    let bytes = fs::read(folder.path("out")).unwrap();
    let y = SafeTensors::deserialize(&bytes).unwrap().tensor("y").unwrap();
    (y.dtype(), y.shape().into(), y.data().into())
}

fn y(tensors: &[(&str, Tensor)], flags: &str) -> Tensor {
    let folder = holding(tensors);
    folder.succeeds(&format!("{MM} --device interp {flags}"));
    result(&folder)
}

#[test]
fn without_a_gpu_it_simulates_and_says_so() {
    let folder = holding(&factors());
    assert_contains(&folder.succeeds(&format!("{MM} --target sm_80 --candidate 1 -v")).1, &["simulator", "*  1 "]);
    assert_eq!(result(&folder), floats(&[2, 2], &[22, 28, 49, 64]));
}

#[test]
fn the_gpu_runs_it_tuned_or_not() {
    if gpu_for("warploom mm on the GPU") {
        for flags in ["", "--tune", "--candidate 1"] {
            let folder = holding(&with("bias", floats(&[2], &[100, 200])));
            let mut command = folder.command(&format!("{MM} --device gpu {flags}"));
            streams_of_success(command.env("WARPLOOM_CACHE", "").output().unwrap());
            assert_eq!(result(&folder), floats(&[2, 2], &[122, 228, 149, 264]));
        }
    }
}

#[test]
fn flags_reach_the_epilogue() {
    let biased = with("bias", floats(&[2], &[10, 20]));
    assert_eq!(y(&biased, "--alpha -1 --beta 3"), floats(&[2, 2], &[8, 32, -19, -4]));
    assert_eq!(y(&biased, "--alpha -1 --beta 3 --activation relu"), floats(&[2, 2], &[8, 32, 0, 0]));
    assert_eq!(y(&factors(), "--alpha 2.25 --out-dtype i8"), (Dtype::I8, vec![2, 2], vec![50, 63, 110, 127]));
    let not_a_number = (Dtype::F32, vec![], f32::NAN.to_le_bytes().into());
    assert_eq!(y(&with("bias", not_a_number), "--beta 0"), floats(&[2, 2], &[22, 28, 49, 64]));
}

#[test]
fn vectors_of_scales_go_with_rows_of_a_and_columns_of_b() {
    assert_eq!(y(&with("a_scale", floats(&[2], &[1, 10])), ""), floats(&[2, 2], &[22, 28, 490, 640]));
    assert_eq!(y(&with("b_scale", floats(&[2], &[1, 10])), ""), floats(&[2, 2], &[22, 280, 49, 640]));
}

#[test]
fn shapes_follow_the_inputs() {
    assert_eq!(y(&with("b", floats(&[1, 3], &[1, 0, 2])), "--transpose-b"), floats(&[2, 1], &[7, 16]));
    assert_eq!(y(&with("a", floats(&[3, 1], &[1, 0, 2])), "--transpose-a"), floats(&[1, 2], &[11, 14]));
    assert_eq!(y(&with("a", floats(&[2, 1, 3], &[1, 0, 0, 0, 0, 1])), ""), floats(&[2, 1, 2], &[1, 2, 5, 6]));
    assert_eq!(y(&with("a", floats(&[0, 3], &[])), ""), floats(&[0, 2], &[]));
    assert_eq!(y(&with("a", floats(&[0, 2, 3], &[])), ""), floats(&[0, 2, 2], &[]));
    assert_eq!(y(&[("a", floats(&[1, 0], &[])), ("b", floats(&[0, 2], &[]))], ""), floats(&[1, 2], &[0, 0]));
}

#[test]
fn bad_input_is_named() {
    let huge = vec![("a", floats(&[1 << 30, 0], &[])), ("b", floats(&[0, 1 << 30], &[]))];
    let mut turned_scales = with("b", floats(&[2, 3], &[1; 6]));
    turned_scales.push(("b_scale", floats(&[1, 2], &[1, 2])));
    for (tensors, flags, phrase) in [
        (factors()[..1].to_vec(), "", "no tensor \"b\""),
        (with("bais", floats(&[], &[1])), "", "\"bais\" means nothing"),
        (with("a", floats(&[3], &[1, 2, 3])), "", "`a` is [3], but must be a matrix"),
        (with("a", floats(&[1, 1, 1, 3], &[1, 2, 3])), "", "at most 3 dimensions"),
        (with("a", (Dtype::BOOL, vec![1, 3], vec![0; 3])), "", "`a` has the type BOOL"),
        (with("a", (Dtype::F16, vec![1, 3], vec![0; 6])), "", "`a` is f16 and `b` is f32"),
        (with("bias", floats(&[3], &[1, 2, 3])), "", "does not broadcast"),
        (factors(), "--transpose-b", "`a` is [2, 3] and `b` is [2, 3]"),
        (turned_scales, "--transpose-b", "the file holds `b_scale` transposed"),
        (factors(), "--out-dtype half", "unknown type 'half'"),
        (factors(), "--candidate 99", "the candidates 0 to"),
        (huge, "", "out of memory: `y`"),
    ] {
        holding(&tensors).fails(&format!("{MM} --device sim {flags}"), &[phrase]);
    }
}
