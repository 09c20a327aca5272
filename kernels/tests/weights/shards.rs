//! Which files of a folder a layer is read from.

use safetensors::Dtype;
use warploom_kernels::weights::checkpoint::{Checkpoint, LoadOptions};
use warploom_kernels::weights::{Code, Format, Packing};

use crate::{Model, Packed, assert_refused, f32_bytes, file_of};

const INDEX: &str = "model.safetensors.index.json";

fn bias(value: f32) -> Vec<u8> {
    file_of(&[("l.bias", Dtype::F32, &[32], &f32_bytes(&[value; 32]))])
}

/// An index with the codes in `model.safetensors`, and one more tensor in `second.safetensors`.
fn index(tensor: &str) -> String {
    format!(r#"{{"weight_map": {{"l.qweight": "model.safetensors", "{tensor}": "second.safetensors"}}}}"#)
}

#[test]
fn the_index_says_where_a_tensor_is() {
    let layer = Packed::named("gptq_4").without("bias");
    let model = layer.model().with_file(INDEX, index("l.bias")).with_file("second.safetensors", bias(2.0));
    let model = model.with_file("unnamed.safetensors", bias(3.0));
    for weights in [model.load("l"), model.load_folder()] {
        assert_eq!(weights.clone().unwrap().parts().bias, [2.0; 32]);
        layer.assert_is(weights);
    }
    let checkpoint = Checkpoint::open(model.0.path()).unwrap();
    assert_refused(checkpoint.load("m", LoadOptions::default()), "its index leaves out [\"unnamed.safetensors\"]");
}

#[test]
fn an_absent_shard_stops_only_the_layers_in_it() {
    for (name, part) in [("gptq_4", "bias"), ("gptq_act_order", "g_idx"), ("compressed_4_zeros", "weight_zero_point")] {
        let body = if name.starts_with("gptq") { "qweight" } else { "weight_packed" };
        let index = index(&format!("l.{part}")).replace("qweight", body);
        let model = Packed::named(name).without(part).model().with_file(INDEX, index);
        let words = format!("tensor \"l.{part}\": {INDEX} places it in second.safetensors");
        assert_refused(model.load("l"), &words);
        assert_refused(model.load_folder(), &words);
        assert_refused(model.with_file("second.safetensors", file_of(&[])).load("l"), "which does not have it");
    }
    let layer = Packed::named("gptq_4");
    let model = layer.model().with_file(INDEX, index("other.weight"));
    layer.assert_is(model.load_folder());
    layer.assert_is(model.with_file("second.safetensors", "cut").load_folder());
}

#[test]
fn a_bad_index_is_refused_and_a_stale_one_passed_over() {
    let layer = Packed::named("gptq_4");
    let load = |index: &str| layer.model().with_file(INDEX, index).load_folder();
    assert_refused(load("{"), "cannot read the model.safetensors.index.json");
    assert_refused(load("{}"), "has no weight_map");
    assert_refused(load(r#"{"weight_map": {"l.bias": "../b.safetensors"}}"#), "no file of its folder");
    layer.assert_is(load(r#"{"weight_map": {"l.weight": "model-00001-of-00002.safetensors"}}"#));
}

#[test]
fn other_files_matter_only_if_they_clash_with_the_layer() {
    let (layer, unrelated) = (Packed::named("gptq_4"), file_of(&[("x", Dtype::U8, &[1], &[0])]));
    let model = layer.model().with_file("._model.safetensors", [0, 5, 22, 7]);
    let model = model.with_file("a.safetensors", &unrelated).with_file("b.safetensors", &unrelated);
    layer.assert_is(model.load_folder());
    let words = "tensor \"l.bias\": both c.safetensors and model.safetensors have it";
    assert_refused(model.with_file("c.safetensors", bias(1.0)).load_folder(), words);
}

#[test]
fn a_packed_file_does_not_hide_its_original() {
    let (layer, other) = (Packed::named("gptq_4"), Packed::named("compressed_4"));
    let packed = other.model().load("l").unwrap().to_file("l").unwrap();
    let model = layer.model().with_file("packed.safetensors", &packed);
    assert_refused(model.load_folder(), "model.safetensors has it, and packed.safetensors has it packed");
    layer.assert_is(model.load_as("gptq"));
    other.assert_is(model.load_as("packed"));

    let model = model.with_file(INDEX, index("other.weight"));
    layer.assert_is(model.load_folder());
    other.assert_is(
        Checkpoint::open(&model.0.path().join("packed.safetensors")).unwrap().load("l", LoadOptions::default()),
    );

    let floats = Model::of(&[("l.weight", Dtype::F32, &[1, 1], &f32_bytes(&[3.0]))]).with_file("p.safetensors", packed);
    let again =
        Checkpoint::open(floats.0.path()).unwrap().quantize("l", &Format::unscaled(Code::Signed(4)), Packing::ROWS);
    assert_eq!(again.unwrap().dequantize(), [3.0]);
}

#[test]
fn numbered_shards_need_no_index_but_must_all_be_there() {
    let layer = Packed::named("gptq_4").without("bias");
    // DeepSeek pads the two numbers differently.
    for [first, second] in
        [["m-00001-of-00002", "m-00002-of-00002"], ["m-00002-of-000002.fp16", "m-00001-of-000002.fp16"]]
    {
        let ([first, second], model) = ([first, second].map(|name| format!("{name}.safetensors")), layer.model());
        let shard = model.0.path().join(&first);
        std::fs::rename(model.path(), &shard).unwrap();
        let load_shard = || Checkpoint::open(&shard)?.load("l", LoadOptions::default());
        for outcome in [model.load_folder(), model.load_as("gptq"), load_shard()] {
            assert_refused(outcome, &format!("the shard {second} is missing"));
        }
        let model = model.with_file(&second, bias(2.0));
        for weights in [model.load_folder(), load_shard()] {
            assert_eq!(weights.unwrap().parts().bias, [2.0; 32]);
        }
    }
}

#[test]
fn an_unknown_part_in_an_absent_shard_is_noticed() {
    let model = Packed::named("gptq_4").model().with_file(INDEX, index("l.channel_scales"));
    assert_refused(model.load_folder(), "tensor \"l.channel_scales\"");
}
