use safetensors::{Dtype, SafeTensors};
use warploom_kernels::weights::checkpoint::{Checkpoint, Convention, LoadOptions};
use warploom_kernels::weights::{Code, Group, Zeros};

use crate::{Model, Packed, assert_refused, f32_bytes, fixture};

fn libraries() -> Vec<u8> {
    std::fs::read(fixture("libraries.safetensors")).unwrap()
}

fn layers(file: &SafeTensors<'_>) -> Vec<String> {
    file.names().into_iter().filter_map(|name| Some(name.strip_prefix("expected.")?.to_owned())).collect()
}

#[test]
fn layers_load_to_the_values_of_the_libraries_that_packed_them() {
    let (bytes, checkpoint) = (libraries(), Checkpoint::open(&fixture("libraries.safetensors")).unwrap());
    let file = SafeTensors::deserialize(&bytes).unwrap();
    assert_eq!(layers(&file).len(), 23);
    for layer in layers(&file) {
        let convention = (layer == "gptq_v2").then_some(Convention::GptqV2);
        let weights = checkpoint.load(&layer, LoadOptions { convention, ..LoadOptions::default() }).unwrap();
        let expected = file.tensor(&format!("expected.{layer}")).unwrap();
        assert_eq!(expected.shape().last(), Some(&weights.ty().shape.columns), "{layer}");
        Packed::named(&layer).assert_is(Ok(weights.clone()));
        assert_eq!(weights.parts().bias.is_empty(), file.tensor(&format!("{layer}.bias")).is_err());
    }
}

#[test]
fn a_tensor_of_another_shape_or_none_is_never_a_panic() {
    let bytes = libraries();
    let file = SafeTensors::deserialize(&bytes).unwrap();
    for layer in layers(&file) {
        let owned: Vec<_> = file.iter().filter(|(name, _)| name.starts_with(&format!("{layer}."))).collect();
        let sound: Vec<_> = owned.iter().map(|(name, view)| (*name, view.dtype(), view.shape(), view.data())).collect();
        for (index, &(name, dtype, _, data)) in sound.iter().enumerate() {
            let size = dtype.bitsize() / 8;
            for shape in [&[0][..], &[], &[3], &[3, 1], &[1, 3], &[1, 1, 3]] {
                let (mut tensors, mut contents) = (sound.clone(), data.to_vec());
                contents.resize(shape.iter().product::<usize>() * size, 0);
                tensors[index] = (name, dtype, shape, &contents);
                if let Err(error) = Model::of(&tensors).load(&layer) {
                    assert!(error.to_string().contains(&format!("\"{layer}")), "{name} as {shape:?}: {error}");
                }
            }
        }
    }
}

/// Eight rows of eight 4-bit codes that are all 9, with scales of 1.
fn gptq(zeros: u32, index: &[i32]) -> Model {
    let index: Vec<u8> = index.iter().flat_map(|group| group.to_le_bytes()).collect();
    Model::of(&[
        ("l.qweight", Dtype::I32, &[1, 8], &[0x99; 32]),
        ("l.qzeros", Dtype::I32, &[1, 1], &zeros.to_le_bytes()),
        ("l.scales", Dtype::F32, &[1, 8], &f32_bytes(&[1.0; 8])),
        ("l.g_idx", Dtype::I32, &[index.len() / 4], &index),
    ])
}

#[test]
fn gptq_zeros_follow_the_configuration() {
    let first_column = |model: Model| model.load("l").unwrap().dequantize().into_iter().step_by(8).collect::<Vec<_>>();
    assert_eq!(first_column(gptq(0x7777_70f7, &[]))[..3], [1.0, 9.0, 8.0]);
    let version_2 = gptq(0x7777_70f7, &[]).with_config(r#"{"quant_method": "gptq", "checkpoint_format": "gptq_v2"}"#);
    assert_eq!(first_column(version_2)[..3], [2.0, -6.0, 9.0]);

    let format = gptq(0x7777_7777, &[0; 8]).load("l").unwrap().ty().format.clone();
    assert_eq!(
        (format.zeros(), format.scaling.unwrap().group, format.code),
        (Zeros::None, Group::Channel, Code::Signed(4))
    );
}

#[test]
fn what_is_unclear_or_wrong_is_said() {
    assert_refused(gptq(0, &[]).with_config(r#"{"quant_method": "awq"}"#).load("l"), "config.json says awq, but");
    assert_refused(gptq(0, &[]).with_config(r#"{"checkpoint_format": "marlin"}"#).load("l"), "repacked for marlin");
    assert_refused(gptq(0, &[]).with_config("{").load("l"), "cannot read the config.json");
    assert_refused(gptq(0, &[0, 0, 0, 1, 0, 0, 0, 0]).load("l"), "tensor \"l.g_idx\": it names group 1");
    assert_refused(
        gptq(0, &[0; 40]).load("l"),
        "tensor \"l.qweight\": its shape [1, 8] holds 8 columns of 4 bits, and \"l.g_idx\" has 40",
    );
    assert_refused(gptq(0, &[]).load("m"), "no layer \"m\" in a known format; the checkpoint has [\"l.g_idx\"");
    assert_refused(Model::of(&[("l.weight", Dtype::F32, &[1, 1], &[0; 4])]).load("l"), "not quantized");
}

#[test]
fn a_layer_must_be_what_its_configuration_says() {
    let in_two_groups = |config: &str| {
        let tensors = [
            ("l.qweight", Dtype::I32, &[8, 8][..], &[0x99; 256][..]),
            ("l.qzeros", Dtype::I32, &[2, 1], &[0; 8]),
            ("l.scales", Dtype::F32, &[2, 8], &f32_bytes(&[1.0; 16])),
        ];
        Model::of(&tensors).with_config(config).load("l")
    };
    assert_refused(
        in_two_groups(r#"{"group_size": 16}"#),
        "2 groups for 64 columns, and config.json says groups of [16]",
    );
    assert_refused(in_two_groups(r#"{"bits": 8}"#), "zeros of 4 bits, and config.json says [8]");
    assert_refused(in_two_groups(r#"{"desc_act": true}"#), "tensor \"l.g_idx\": it is missing");
    let rotated =
        r#"{"transform_config": {"config_groups": {"v": {"apply": [{"location": "input", "targets": ["re:l$"]}]}}}}"#;
    assert_refused(in_two_groups(rotated), "do that to the activations yourself, and say --format gptq");
    let with_exceptions = r#"{"group_size": 16, "bits": 8, "dynamic": {"+:l": {"group_size": 32, "bits": 4}}}"#;
    let from_python = r#"{"meta": {"limits": [-Infinity, NaN], "note": "\"NaN"}, "group_size": 32}"#;
    for config in [with_exceptions, from_python, &rotated.replace("re:l$", "re:.*down_proj$")] {
        assert_eq!(in_two_groups(config).unwrap().ty().format.group(), Some(32));
    }
}

#[test]
fn fp8_blocks_may_be_partial() {
    let one_and_a_half = [0x3c; 129 * 130];
    let model = |shape: &[usize]| {
        let scales = f32_bytes(&[1.0, 2.0, 4.0, 8.0]);
        Model::of(&[
            ("l.weight", Dtype::F8_E4M3, &[129, 130], &one_and_a_half),
            ("l.weight_scale_inv", Dtype::F32, shape, &scales),
        ])
    };
    let values = model(&[2, 2]).load("l").unwrap().dequantize();
    assert_eq!([127 * 130 + 127, 128, 128 * 130, 128 * 130 + 129].map(|index| values[index]), [1.5, 3.0, 6.0, 12.0]);
    assert_refused(model(&[4, 1]).load("l"), "tensor \"l.weight_scale_inv\": its shape is [4, 1]");
}

#[test]
fn a_second_nvfp4_scale_multiplies() {
    let model = Model::of(&[
        ("l.weight", Dtype::U8, &[1, 8], &[0xf1; 8]),
        ("l.weight_scale", Dtype::F8_E4M3, &[1, 1], &[0x40]),
        ("l.weight_scale_2", Dtype::F32, &[], &f32_bytes(&[0.25])),
    ]);
    assert_eq!(model.load("l").unwrap().dequantize()[..2], [0.25, -3.0]);
}

#[test]
fn a_ternary_buffer_has_its_scales_first() {
    let buffer = [&[0x00, 0x3c, 0x00, 0x40][..], &[0b11_10_01_00; 64]].concat();
    let model = Model::of(&[("l", Dtype::U8, &[68], &buffer)]);
    assert_refused(model.load("l"), "say --format ternary");
    let load = |columns| {
        let options = LoadOptions { convention: Some(Convention::Ternary), columns, packing: None };
        Checkpoint::open(model.0.path()).unwrap().load("l", options)
    };
    assert_eq!(load(Some(128)).unwrap().dequantize()[124..132], [-1.0, 0.0, 1.0, 0.0, -2.0, 0.0, 2.0, 0.0]);
    assert_refused(load(Some(384)), "68 bytes are not whole rows");
    assert_refused(load(Some(100)), "multiple of 128");
    assert_refused(load(None), "does not record its shape");
}

#[test]
fn tensors_that_cannot_belong_together_are_refused() {
    let one_group = Packed::named("gptq_4").with("g_idx", Dtype::I32, &[64], &[0; 256]);
    assert_refused(
        one_group.model().load("l"),
        "\"l.g_idx\": the scales have 2 groups, and it gives no column to group 1",
    );
    for (layer, part, shape) in
        [("gptq_4", "scales", [2, 32]), ("awq", "scales", [4, 32]), ("compressed_4", "weight_scale", [12, 2])]
    {
        let layer = Packed::named(layer).with(part, Dtype::U8, &shape, &vec![127; shape[0] * shape[1]]);
        assert_refused(layer.model().load("l"), &format!("\"l.{part}\": its type is U8"));
    }
}

#[test]
fn the_scales_of_rows_may_be_a_vector() {
    for name in ["compressed_8", "compressed_int8", "compressed_fp8"] {
        let layer = Packed::named(name).reshaped("weight_scale", &[12]);
        layer.assert_is(layer.model().load("l"));
    }
    let model = Model::of(&[
        ("l.weight", Dtype::I8, &[2, 1], &[5, 5]),
        ("l.weight_scale", Dtype::F32, &[2], &f32_bytes(&[1.0, 2.0])),
        ("l.weight_zero_point", Dtype::I8, &[2], &[1, 2]),
    ]);
    assert_eq!(model.load("l").unwrap().dequantize(), [4.0, 6.0]);
}

#[test]
fn codes_without_scales_are_not_all_taken_for_ternary() {
    let bare = |dtype| Model::of(&[("l.weight", dtype, &[2, 17], &[0; 34])]).load("l");
    assert_refused(bare(Dtype::F8_E4M3), "is F8_E4M3 and its scales, weight_scale or weight_scale_inv, are missing");
    assert_refused(Packed::named("compressed_int8").without("weight_scale").model().load("l"), "are missing");
    let int8 = Model::of(&[("l.weight", Dtype::I8, &[1, 34], &[0; 34]), ("l.SCB", Dtype::F32, &[1], &[0; 4])]);
    assert_refused(int8.load("l"), "the 8-bit format of bitsandbytes");
    let state = "weight.quant_state.bitsandbytes__nf4";
    assert_refused(Packed::named("nf4").without(state).model().load("l"), &format!("\"l.{state}\": it is missing"));
}

#[test]
fn one_matrix_of_a_stack_is_read_alone() {
    let load =
        |model: &Model, expert| Checkpoint::open(&model.path())?.load_matrix("l", LoadOptions::default(), expert);
    let biases: Vec<f32> = (0..12u8).map(f32::from).collect();
    let stack = Packed::named("mxfp4").with("bias", Dtype::F32, &[2, 6], &f32_bytes(&biases));
    let packed = Model::of_bytes(&stack.model().load("l").unwrap().to_file("l").unwrap());
    for model in [stack.model(), packed] {
        for expert in 0..2 {
            let weights = load(&model, Some(expert)).unwrap();
            assert_eq!(weights.dequantize(), stack.expected[expert * 6 * 64..][..6 * 64]);
            assert_eq!(weights.parts().bias, biases[expert * 6..][..6]);
        }
        assert_refused(load(&model, Some(2)), "experts are from 0 to 1, not 2");
        assert_refused(load(&model, None), "a stack of 2; choose one with --expert");
    }
    // 0.5 times 2 times the second scale.
    let nvfp4 = Model::of(&[
        ("l.weight", Dtype::U8, &[2, 1, 8], &[0x11; 16]),
        ("l.weight_scale", Dtype::F8_E4M3, &[2, 1, 1], &[0x38, 0x40]),
        ("l.weight_scale_2", Dtype::F32, &[2], &f32_bytes(&[3.0, 5.0])),
    ]);
    assert_eq!(load(&nvfp4, Some(1)).unwrap().dequantize(), [5.0; 16]);

    let single = Packed::named("gptq_4");
    single.assert_is(load(&single.model(), Some(0)));
    assert_refused(load(&single.model(), Some(1)), "not a stack, so it has no experts");
}
