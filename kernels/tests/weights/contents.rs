//! Listing a checkpoint's layers and its other tensors, and reading the state dict of a PyTorch layer.

use safetensors::Dtype;
use warploom_kernels::weights::checkpoint::{Checkpoint, Contents, LoadOptions};
use warploom_kernels::weights::{Format, Shape, Weights};

use crate::{Model, Packed, assert_refused, f32_bytes, file_of, fixture, quantize, random_floats};

fn contents(model: &Model) -> Contents {
    Checkpoint::open(model.0.path()).unwrap().contents()
}

/// Tensors of which only the names matter.
fn named(names: &str) -> Model {
    Model::of(&Vec::from_iter(names.split_whitespace().map(|name| (name, Dtype::F16, &[1][..], &[0, 0][..]))))
}

#[test]
fn the_layers_of_every_library_are_listed() {
    let Contents { layers, other_tensors } = Checkpoint::open(&fixture("libraries.safetensors")).unwrap().contents();
    // The file has the values of each layer, and nothing else.
    let expected: Vec<_> = other_tensors.iter().map(|name| name.strip_prefix("expected.").expect(name)).collect();
    assert!(layers.len() > 10);
    assert_eq!(layers, expected);
}

#[test]
fn a_layer_takes_its_own_tensors_and_no_others() {
    let Contents { layers, other_tensors } = contents(&named(
        "h.10.up.qweight h.10.up.bias h.2.up.weight h.2.up.weight_scale h.2.up.input_scale h.2.up_norm.weight \
         e.down_blocks e.down_scales e.down_bias e.down_norm.weight mlp1_weight.blocks mlp1_weight.scales mlp1_bias \
         head.weight head.bias num_blocks",
    ));
    assert_eq!(layers, ["e.down", "h.2.up", "h.10.up", "mlp1_weight"]);
    assert_eq!(other_tensors, ["e.down_norm.weight", "h.2.up_norm.weight", "head.bias", "head.weight", "num_blocks"]);

    let unnamed = contents(&named("qweight scales norm.weight"));
    assert_eq!((unnamed.layers, unnamed.other_tensors), (vec!["".into()], vec!["norm.weight".into()]));
}

#[test]
fn codes_without_scales_are_no_plain_tensor() {
    let model = Model::of(&[
        ("a.weight", Dtype::I8, &[1, 2], &[1, 2]),
        ("a.bias", Dtype::F16, &[1], &[0, 0]),
        ("experts", Dtype::F8_E4M3, &[1, 1, 2], &[1, 2]),
        ("mask", Dtype::U8, &[1, 2], &[1, 0]),
    ]);
    assert_eq!(contents(&model).layers, ["a", "experts"]);
    assert_eq!(contents(&model).other_tensors, ["mask"]);
    assert_refused(model.load("experts"), "are missing");
}

#[test]
fn tensors_come_from_the_shard_that_the_index_names() {
    let index = r#"{"weight_map": {"l.qweight": "model.safetensors", "norm.weight": "second.safetensors",
        "lost.weight": "third.safetensors", "m.qweight": "third.safetensors"}}"#;
    let second = file_of(&[("norm.weight", Dtype::F32, &[2], &f32_bytes(&[1.5, 2.5]))]);
    let model = Packed::named("gptq_4").model().with_file("model.safetensors.index.json", index);
    let model = model.with_file("second.safetensors", second);
    assert_eq!(contents(&model).layers, ["l", "m"]);
    assert_eq!(contents(&model).other_tensors, ["lost.weight", "norm.weight"]);

    let checkpoint = Checkpoint::open(model.0.path()).unwrap();
    assert_eq!(checkpoint.tensor("norm.weight").unwrap().floats().unwrap(), [1.5, 2.5]);
    assert_refused(checkpoint.tensor("lost.weight"), "places it in third.safetensors");
    assert_refused(checkpoint.tensor("norm"), "it is missing; the checkpoint has [\"norm.weight\"");
}

fn stack() -> Weights {
    let weights = quantize(&Format::nvfp4(), Shape { matrices: 2, rows: 3, columns: 32 }, &random_floats(192));
    weights.unwrap().with_bias(&random_floats(6)).unwrap()
}

fn buffers_of(weights: &Weights) -> Vec<&[u8]> {
    weights.buffers().named().into_iter().map(|(_, bytes)| bytes).filter(|bytes| !bytes.is_empty()).collect()
}

fn state_dict(weights: &Weights) -> Packed {
    let (json, empty) =
        (weights.ty().to_json(true), Packed { parts: Vec::new(), expected: Vec::new(), tolerance: 0.0 });
    let state = empty.with("_extra_state", Dtype::U8, &[json.len()], json.as_bytes());
    let add = |state: Packed, (index, bytes): (usize, &[u8])| {
        state.with(&format!("packed_{index}"), Dtype::U8, &[bytes.len()], bytes)
    };
    buffers_of(weights).into_iter().enumerate().fold(state, add)
}

#[test]
fn packed_files_and_state_dicts_are_listed_and_read() {
    let weights = stack();
    for model in [Model::of_bytes(&weights.to_file("l").unwrap()), state_dict(&weights).model()] {
        assert_eq!(contents(&model), Contents { layers: vec!["l".into()], other_tensors: Vec::new() });
        assert_eq!(model.load("l").unwrap(), weights);
        let second = Checkpoint::open(&model.path()).unwrap().load_matrix("l", LoadOptions::default(), Some(1));
        assert_eq!(second, weights.matrices(1..2));
    }
}

#[test]
fn a_damaged_state_dict_is_refused() {
    let load = |state: Packed| state.model().load("l");
    assert_refused(load(state_dict(&stack()).without("packed_3")), "have 4 buffers, not 3");
    assert_refused(load(state_dict(&stack()).with("packed_2", Dtype::U8, &[4], &[0; 4])), "has 4 bytes, not 8");
    assert_refused(load(state_dict(&stack()).with("_extra_state", Dtype::U8, &[1], b"{")), "l._extra_state");
}

#[test]
fn buffers_give_their_weights_back() {
    let sorted = Packed::named("gptq_act_order").model().load("l").unwrap();
    let (has_bias, mut buffers) = (!sorted.bias().is_empty(), buffers_of(&sorted));
    assert_eq!(Weights::from_buffers(sorted.ty(), has_bias, &buffers).unwrap(), sorted);

    let order = buffers.iter().position(|bytes| *bytes == sorted.buffers().order).unwrap();
    let zeros = vec![0; buffers[order].len()];
    buffers[order] = &zeros;
    assert_refused(Weights::from_buffers(sorted.ty(), has_bias, &buffers), "must name each");
}
