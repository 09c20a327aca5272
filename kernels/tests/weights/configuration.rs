//! What the files of settings beside a checkpoint change, and what they must agree with.

use safetensors::Dtype;
use warploom_kernels::weights::Result;

use crate::{Model, Packed, assert_refused, f32_bytes};

const SECOND: &str = "quantize_config.json";

/// auto-round packed these three layers, each with the packer that it picks for the names beside it.
#[test]
fn auto_round_names_its_packing() {
    let names = [
        ("gptq_v2", "auto_round auto_round:gptqmodel", "auto_round:exllamav2 auto_round:tritonv2"),
        (
            "gptq_4",
            "auto_round:auto_gptq auto_round:gptq auto",
            "gptq:exllamav2 auto_gptq:cuda auto_round:gptq:exllamav2",
        ),
        ("awq", "auto_round:auto_awq auto_round:awq", "auto_round:awq:gemm awq:gemm"),
    ];
    let newer = |name| format!(r#"{{"quant_method": "auto-round", "packing_format": "{name}", "backend": "auto"}}"#);
    let older = |name| format!(r#"{{"quant_method": "intel/auto-round", "backend": "{name}"}}"#);
    for (layer, formats, backends) in names.map(|(layer, formats, backends)| (Packed::named(layer), formats, backends))
    {
        for config in formats.split(' ').map(newer).chain(backends.split(' ').map(older)) {
            layer.assert_is(layer.model().with_config(&config).load("l"));
        }
    }
    let layer = Packed::named("gptq_4");
    let of_0_5 = |name| format!(r#"{{"autoround_version": "0.5.1", "packing_format": "{name}"}}"#);
    layer.assert_is(layer.model().with_config(&of_0_5("auto_round:auto_gptq")).load("l"));
    let unknown = r#"{"checkpoint_format": "gptq_v3"}"#.into();
    for config in [newer("auto_round:mlx"), older("auto_gptq:marlin"), of_0_5("auto_round:gptqmodel"), unknown] {
        let model = layer.model().with_config(&config);
        assert_refused(
            model.load("l"),
            "which is not known; if the layer is gptq, gptq-v2 or awq, say so with --format",
        );
        layer.assert_is(model.load_as("gptq"));
    }
    assert_refused(layer.model().with_config(&newer("auto_round:auto_awq")).load("l"), "config.json says awq, but");
    assert_refused(layer.with("w_bf16_to_fp8_scale", Dtype::F32, &[1], &[0; 4]).model().load("l"), "fp8 activations");
}

#[test]
fn both_files_count_and_must_agree() {
    let ([old, new], says_2) = (["gptq_4", "gptq_v2"].map(Packed::named), r#"{"checkpoint_format": "gptq_v2"}"#);
    new.assert_is(new.model().with_config(r#"{"quant_method": "gptq"}"#).with_file(SECOND, says_2).load("l"));

    let torn = |layer: &Packed| layer.model().with_config(r#"{"format": "gptq"}"#).with_file(SECOND, says_2);
    let words = r#"config.json has format "gptq", but quantize_config.json has checkpoint_format "gptq_v2"; mend one, or choose with --format"#;
    assert_refused(torn(&new).load("l"), words);
    new.assert_is(torn(&new).load_as("gptq-v2"));
    old.assert_is(torn(&old).load_as("gptq"));

    let old = old.without("g_idx");
    for (key, first, second) in [("bits", "4", "8"), ("group_size", "32", "-1"), ("desc_act", "false", "true")] {
        let [first, second] = [first, second].map(|value| format!(r#"{{"{key}": {value}}}"#));
        let model = old.model().with_config(&first).with_file(SECOND, second);
        assert_refused(model.load("l"), &format!("but quantize_config.json has {key}"));
        old.assert_is(model.load_as("gptq"));
    }
    // With a g_idx, neither of these is used.
    let layer = Packed::named("gptq_act_order");
    let model = layer.model().with_config(r#"{"desc_act": false, "damp_percent": 0.1}"#);
    layer.assert_is(model.with_file(SECOND, r#"{"desc_act": true, "damp_percent": 0.01}"#).load("l"));
}

#[test]
fn symmetric_zeros_can_refute_the_configuration() {
    let old = Packed::named("gptq_act_order");
    let new = Packed::named("gptq_act_order").with("qzeros", Dtype::I32, &[2, 4], &[0x88; 32]);
    let (says_1, says_2) = (r#"{"sym": true}"#, r#"{"sym": true, "checkpoint_format": "gptq_v2"}"#);
    for (layer, right, wrong, format) in [(old, says_1, says_2, "gptq"), (new, says_2, says_1, "gptq-v2")] {
        layer.assert_is(layer.model().with_config(right).load("l"));
        let model = layer.model().with_config(wrong);
        assert_refused(model.load("l"), &format!("as in symmetric {format}; choose with --format"));
        layer.assert_is(model.load_as(format));
    }
}

#[test]
fn a_broken_file_stops_only_detection() {
    let layer = Packed::named("gptq_v2");
    layer.assert_is(layer.model().with_file(SECOND, "\u{feff}{\"checkpoint_format\": \"gptq_v2\"}").load("l"));
    for (name, format) in [("gptq_4", "gptq"), ("awq", "awq"), ("compressed_4_zeros", "compressed-tensors")] {
        let layer = Packed::named(name);
        let model = layer.model().with_config("{");
        assert_refused(model.load("l"), "mend it, or choose with --format");
        layer.assert_is(model.load_as(format));
        assert_refused(model.load_as("nf4"), "(also, cannot read the config.json");
    }
}

#[test]
fn compressed_tensors_must_have_what_its_scheme_needs() {
    let schemes = |four: &str| {
        let others = r#""b": {"weights": {"num_bits": 8}}, "c": {"weights": null}"#;
        format!(r#"{{"config_groups": {{"a": {{"weights": {{"num_bits": 4, {four}}}}}, {others}}}}}"#)
    };
    let layer = Packed::named("compressed_4");
    let model = |order: &str| layer.model().with_config(&schemes(&format!(r#""actorder": {order}"#)));
    for order in [r#""group""#, r#""dynamic""#, "true"] {
        assert_refused(model(order).load("l"), "tensor \"l.weight_g_idx\": it is missing");
        layer.assert_is(model(order).load_as("compressed-tensors"));
    }
    for order in [r#""weight""#, r#""static""#, "null"] {
        layer.assert_is(model(order).load("l"));
    }
    let older = format!(r#"{{"compression_config": {}}}"#, schemes(r#""symmetric": false"#));
    assert_refused(layer.model().with_file("config.json", older).load("l"), "\"l.weight_zero_point\": it is missing");
}

#[test]
fn awq_of_other_kinds_is_refused_by_name() {
    assert_refused(Packed::named("awq").model().with_config(r#"{"bits": 8}"#).load("l"), "AWQ is read only in 4");
    let model = Model::of(&[("l.qweight", Dtype::I32, &[2, 3], &[0; 24]), ("l.scales", Dtype::F16, &[2, 1], &[0; 4])]);
    assert_refused(model.with_config(r#"{"version": "GEMV"}"#).load("l"), "AWQ's version gemv");
}

/// Up to 8 rows, one word holds the zeros of 2, 3 or 4 bits.
#[test]
fn the_configuration_gives_the_bits_of_a_tiny_layer() {
    for bits in [2, 3] {
        let model = Model::of(&[
            ("l.qweight", Dtype::I32, &[bits, 2], &vec![0xff; 8 * bits]),
            ("l.qzeros", Dtype::I32, &[1, 1], &[0; 4]),
            ("l.scales", Dtype::F32, &[1, 2], &f32_bytes(&[1.0; 2])),
        ]);
        let found = model.with_config(&format!(r#"{{"bits": {bits}}}"#)).load("l").unwrap().dequantize();
        assert_eq!(found, [((1 << bits) - 2) as f32; 64]);
    }
}

#[test]
fn fp8_scales_must_fill_the_stated_blocks() {
    // 1.5 times 2.
    let model = |part: &str, shape: &[usize]| {
        Model::of(&[
            ("l.weight", Dtype::F8_E4M3, &[130, 160], &[0x3c; 130 * 160]),
            (&format!("l.{part}"), Dtype::F8_E8M0, shape, &vec![128; shape.iter().product()]),
        ])
    };
    let in_blocks = |shape| model("weight_scale_inv", shape).with_config(r#"{"weight_block_size": [128, 128]}"#);
    for shape in [&[1, 1][..], &[], &[130, 1]] {
        assert_refused(in_blocks(shape).load("l"), "in blocks of 128 by 128 needs [2, 2]");
    }
    let scheme = r#"{"config_groups": {"a": {"weights": {"block_structure": [128, 128]}}}}"#;
    assert_refused(model("weight_scale", &[1]).with_config(scheme).load_as("compressed-tensors"), "needs [2, 2]");
    for model in [in_blocks(&[2, 2]), in_blocks(&[130, 5]), model("weight_scale_inv", &[])] {
        assert_eq!(model.load("l").unwrap().dequantize(), [3.0; 130 * 160]);
    }
}

#[test]
fn symmetric_zeros_of_version_2_are_noticed_without_sym() {
    let layer = Packed::named("gptq_act_order").with("qzeros", Dtype::I32, &[2, 4], &[0x88; 32]);
    for model in [layer.model(), layer.model().with_config(r#"{"quant_method": "gptq", "bits": 4}"#)] {
        assert_refused(model.load("l"), "every field is 8, as in symmetric gptq-v2");
        layer.assert_is(model.load_as("gptq-v2"));
    }
}

#[test]
fn settings_count_in_whichever_file_has_them() {
    let (layer, settings) =
        (Packed::named("gptq_v2"), r#"{"quant_method": "auto-round", "packing_format": "auto_round"}"#);
    for contents in [settings.into(), format!(r#"{{"quantization_config": {settings}}}"#)] {
        let model = layer.model().with_file("config.json", r#"{"model_type": "llama"}"#);
        layer.assert_is(model.with_file("quantization_config.json", contents).load("l"));
    }
    let awq = |settings| Packed::named("awq").model().with_file("quant_config.json", settings).load("l");
    Packed::named("awq").assert_is(awq(r#"{"zero_point": true, "q_group_size": 16, "w_bit": 4, "version": "GEMM"}"#));
    assert_refused(awq(r#"{"q_group_size": 32}"#), "quant_config.json says groups of [32]");
    assert_refused(awq(r#"{"version": "GEMV"}"#), "AWQ's version gemv");
}

/// The size of the groups of a row of ones whose two groups have the scales 1 and 2, as the values show it.
fn first_group(model: Model) -> Result<usize> {
    Ok(model.load("l")?.dequantize()[..192].iter().filter(|&&weight| weight == 1.0).count())
}

#[test]
fn a_layer_has_its_own_group_size() {
    let gptq = || {
        Model::of(&[
            ("l.qweight", Dtype::I32, &[24, 8], &[0x99; 24 * 32]),
            ("l.qzeros", Dtype::I32, &[2, 1], &[0x77; 8]),
            ("l.scales", Dtype::F32, &[2, 8], &f32_bytes(&[[1.0; 8], [2.0; 8]].concat())),
        ])
    };
    let with = |rules: &str| first_group(gptq().with_config(&format!(r#"{{"group_size": 128, {rules}}}"#)));
    for (rules, size) in [
        (r#""dynamic": {"+:l": {"group_size": 96}}"#, 96),
        (r#""dynamic": {".*l$": {"group_size": 96}, "-:m": {}}"#, 96),
        (r#""dynamic": {"+:m": {"group_size": 96}}"#, 128),
        (r#""dynamic": {"+:l": {"bits": 4}, "+:m": {"group_size": 96}}"#, 128),
        (r#""extra_config": {"l": {"group_size": 96}, ".*": {"group_size": 112}}"#, 96),
        (r#""extra_config": {"m": {"group_size": 96}}"#, 128),
    ] {
        assert_eq!(with(rules), Ok(size), "{rules}");
    }
    assert_refused(with(r#""dynamic": {"l": {"group_size": 64}}"#), "says groups of [64]");
    assert_refused(with(r#""dynamic": {"l": {"group_size": -1}}"#), "says groups of [-1]");
    assert_refused(with(r#""dynamic": {"l": {"desc_act": true}}"#), "\"l.g_idx\": it is missing");
    assert_refused(with(r#""dynamic": {"(?!m)": {"group_size": 96}}"#), "ambiguous");
    assert_refused(first_group(gptq()), "ambiguous, as it may be 96 or 112 or 128");

    let compressed = |target: &str| {
        let group = |target, size| format!(r#"{{"targets": ["{target}"], "weights": {{"group_size": {size}}}}}"#);
        let model = Model::of(&[
            ("l.weight", Dtype::I8, &[1, 192], &[1; 192]),
            ("l.weight_scale", Dtype::F32, &[1, 2], &f32_bytes(&[1.0, 2.0])),
        ]);
        first_group(model.with_config(&format!(
            r#"{{"config_groups": {{"a": {}, "b": {}}}}}"#,
            group("Linear", 128),
            group(target, 96)
        )))
    };
    assert_eq!(["l", "re:l$", "re:m"].map(compressed), [Ok(96), Ok(96), Ok(128)]);
}

#[test]
fn fp8_blocks_that_no_format_defines_are_not_guessed() {
    // 0x38 is 1.
    let model = || {
        Model::of(&[
            ("l.weight", Dtype::F8_E4M3, &[2, 192], &[0x38; 384]),
            ("l.weight_scale", Dtype::F32, &[1, 2], &f32_bytes(&[1.0, 2.0])),
        ])
    };
    assert_refused(first_group(model()), "ambiguous");
    let stated = r#"{"config_groups": {"a": {"weights": {"block_structure": [96, 96]}}}}"#;
    assert_eq!(first_group(model().with_config(stated)), Ok(96));
}
