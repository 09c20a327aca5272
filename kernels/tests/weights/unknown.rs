//! Methods, settings and tensors that are not known are refused, and the harmless ones of real checkpoints are not.

use std::collections::HashMap;

use safetensors::{Dtype, SafeTensors};
use warploom_kernels::weights::checkpoint::Checkpoint;
use warploom_kernels::weights::{Format, Packing};

use crate::{Model, Packed, assert_refused, f32_bytes};

/// A layer for each reader, and the name of its format.
const LAYERS: [(&str, &str); 9] = [
    ("gptq_4", "gptq"),
    ("awq", "awq"),
    ("nf4", "nf4"),
    ("mxfp4", "mxfp4"),
    ("mxfp8", "mxfp8"),
    ("compressed_4", "compressed-tensors"),
    ("compressed_int8", "compressed-tensors"),
    ("compressed_fp8", "compressed-tensors"),
    ("compressed_nvfp4", "nvfp4"),
];

#[track_caller]
fn assert_always_refused(model: &Model, format: &str, words: &str) {
    assert_refused(model.load("l"), words);
    assert_refused(model.load_as(format), words);
}

#[test]
fn an_unknown_method_or_setting_is_refused_in_every_format() {
    for (layer, format) in LAYERS.map(|(name, format)| (Packed::named(name), format)) {
        for (settings, words) in [
            (r#"{"quant_method": "paroquant", "krot": 8}"#, "config.json has quant_method \"paroquant\""),
            (r#"{"method": "qqq"}"#, "quant_method \"qqq\""),
            (r#"{"rotation": "hadamard"}"#, "config.json has rotation \"hadamard\""),
            (r#"{"adapter": {"path": "eora"}}"#, "has adapter"),
            (r#"{"is_marlin_format": true}"#, "has is_marlin_format"),
            (r#"{"weight_scale_semantics": "inverse"}"#, "has weight_scale_semantics"),
            (r#"{"pack_dtype": "int16"}"#, "has pack_dtype \"int16\""),
            (r#"{"data_type": "mx_int"}"#, "has data_type"),
            (r#"{"quant_algo": "W4A16_AWQ"}"#, "has quant_algo"),
            (r#"{"group_size": "32"}"#, "must be a whole number"),
            (r#"{"extra_config": {"l": {"rotation_config": {"size": 32}}}}"#, "has rotation_config"),
            (r#"{"config_groups": {"a": {"weights": {"codebook": "nf"}}}}"#, "has codebook"),
        ] {
            assert_always_refused(&layer.model().with_config(settings), format, words);
        }
        layer.assert_is(layer.model().with_config(r#"{"rotation": null, "dynamic": {"m": {"new": 1}}}"#).load("l"));
    }
    let layer = Packed::named("compressed_mxfp4");
    let of_integers = r#"{"config_groups": {"a": {"weights": {"num_bits": 4, "type": "int"}}}}"#;
    assert_refused(layer.model().with_config(of_integers).load("l"), "says int codes");
    assert_refused(layer.model().with_config(r#"{"format": "marlin-24"}"#).load("l"), "has format \"marlin-24\"");
}

#[test]
fn an_unknown_tensor_is_refused_in_every_format() {
    for (name, format) in LAYERS {
        for part in ["channel_scales", "theta", "weight_offset", "lora_A.weight"] {
            let model = Packed::named(name).with(part, Dtype::F32, &[2], &f32_bytes(&[0.0, 1.0])).model();
            assert_always_refused(&model, format, &format!("tensor \"l.{part}\": it belongs to the layer"));
        }
    }
    // These are parts of other formats, which this one would pass over.
    for (name, part) in
        [("compressed_fp8", "weight_zero_point"), ("compressed_nvfp4", "weight_g_idx"), ("awq", "g_idx")]
    {
        assert_refused(Packed::named(name).with(part, Dtype::I32, &[64], &[1; 256]).model().load("l"), part);
    }
    let smoothed = Packed::named("compressed_int8").with("input_scale", Dtype::F32, &[64], &f32_bytes(&[2.0; 64]));
    assert_refused(smoothed.model().load("l"), "l.input_scale");

    let floats = Model::of(&[("l.weight", Dtype::F32, &[1, 1], &[0; 4]), ("l.weight_g", Dtype::F32, &[1], &[1; 4])]);
    let quantized = Checkpoint::open(&floats.path()).unwrap().quantize("l", &Format::nf4(), Packing::ROWS);
    assert_refused(quantized, "l.weight_g");
}

#[test]
fn parts_after_an_underscore_count_and_other_layers_do_not() {
    let with = |names: [&str; 2]| {
        let (blocks, scales) = (&[0x22; 16][..], &[127][..]);
        let model = Model::of(&[
            ("l_blocks", Dtype::U8, &[1, 1, 16], blocks),
            ("l_scales", Dtype::U8, &[1, 1], scales),
            (names[0], Dtype::U8, &[1, 1, 16], blocks),
            (names[1], Dtype::U8, &[1, 1], scales),
        ]);
        model.load("l").map(|weights| weights.dequantize())
    };
    assert_eq!(with(["l_2_blocks", "l_2_scales"]), Ok(vec![1.0; 32]));
    assert_eq!(with(["l_norm.weight", "l2.theta"]), Ok(vec![1.0; 32]));
    assert_refused(with(["m", "l_zeros"]), "tensor \"l_zeros\"");
}

#[test]
fn comfyui_s_layers_load_only_where_they_are_plain() {
    let marked = |name, json: &str| Packed::named(name).with("comfy_quant", Dtype::U8, &[json.len()], json.as_bytes());
    for (name, json) in [
        ("compressed_fp8", r#"{"format": "float8_e4m3fn", "full_precision_matrix_mult": true}"#),
        ("compressed_int8", r#"{"format": "int8_tensorwise", "convrot": false}"#),
    ] {
        let layer = marked(name, json);
        layer.assert_is(layer.model().load("l"));
    }
    for (name, format, json, words) in [
        ("compressed_nvfp4", "nvfp4", r#"{"format": "nvfp4"}"#, "ComfyUI's format \"nvfp4\""),
        ("mxfp8", "mxfp8", r#"{"format": "mxfp8"}"#, "ComfyUI's format \"mxfp8\""),
        ("compressed_int8", "compressed-tensors", r#"{"format": "int8_tensorwise", "convrot": true}"#, "convrot true"),
    ] {
        assert_always_refused(&marked(name, json).model(), format, words);
        let bytes = std::fs::read(Packed::named(name).model().path()).unwrap();
        let metadata = HashMap::from([("_quantization_metadata".into(), format!(r#"{{"layers": {{"l": {json}}}}}"#))]);
        let file = safetensors::serialize(SafeTensors::deserialize(&bytes).unwrap().tensors(), Some(metadata)).unwrap();
        assert_always_refused(&Model::of_bytes(&file), format, words);
    }
}

#[test]
fn harmless_tensors_are_passed_over() {
    let in_order = Vec::from_iter((0..64).flat_map(|column: i32| (column / 16).to_le_bytes()));
    for (name, part, dtype, shape, bytes) in [
        ("compressed_fp8", "input_scale", Dtype::F32, &[1][..], &[1; 4][..]),
        ("compressed_fp8", "k_scale", Dtype::F32, &[], &[1; 4]),
        ("compressed_fp8", "weight_zero_point", Dtype::F8_E4M3, &[12, 1], &[0; 12]),
        ("compressed_int8", "input_zero_point", Dtype::I8, &[1], &[3]),
        ("compressed_int8", "weight_offset", Dtype::F16, &[12, 1], &[0; 24]),
        ("compressed_nvfp4", "input_global_scale", Dtype::F32, &[1], &[1; 4]),
        ("awq", "g_idx", Dtype::I32, &[64], &in_order),
    ] {
        let layer = Packed::named(name).with(part, dtype, shape, bytes);
        layer.assert_is(layer.model().load("l"));
    }
}

/// The keys are those that each library's source saves.
#[test]
fn the_settings_of_the_libraries_are_known() {
    let optimum = r#"{"bits": 4, "group_size": 32, "damp_percent": 0.1, "desc_act": false, "sym": false, "batch_size": 1,
        "true_sequential": true, "quant_method": "gptq", "dataset": "c4", "tokenizer": null, "model_seqlen": 2048,
        "block_name_to_quantize": "model.layers", "module_name_preceding_first_block": ["model.embed_tokens"],
        "use_cuda_fp16": true, "use_exllama": true, "exllama_config": {"version": 1}, "cache_block_outputs": true,
        "act_group_aware": true, "backend": "auto", "model_file_base_name": "model", "is_marlin_format": false}"#;
    let gptqmodel = r#"{"bits": 4, "group_size": 32, "lm_head": true, "method": "gptq", "quant_method": "gptq",
        "format": "gptq_v2", "checkpoint_format": "gptq_v2", "pack_dtype": "int32", "sym": false, "pack_impl": "cpu",
        "dynamic": {"-:.*gate$": {}}, "meta": {"quantizer": ["gptqmodel:7.3.4"], "gptaq": {"alpha": 0.25}}}"#;
    let auto_round = r#"{"bits": 4, "group_size": 32, "sym": false, "data_type": "int", "iters": 1000, "nsamples": 512,
        "low_gpu_mem_usage": true, "autoround_version": "0.16.1", "quant_method": "auto-round", "provider": "auto-round",
        "packing_format": "auto_round:auto_gptq", "static_kv_granularity": "tensor", "scale_dtype": "torch.float16",
        "extra_config": {".*": {"bits": 16, "data_type": "float"}, "l": {"bits": 4, "act_bits": 16}}}"#;
    let awq = r#"{"bits": 4, "group_size": 16, "quant_method": "awq", "version": "gemm", "zero_point": true,
        "backend": "autoawq", "do_fuse": false, "modules_to_not_convert": ["visual"], "fuse_max_seq_len": 512}"#;
    let bitsandbytes = r#"{"_load_in_4bit": true, "bnb_4bit_compute_dtype": "bfloat16", "bnb_4bit_quant_type": "nf4",
        "llm_int8_threshold": 6.0, "llm_int8_skip_modules": ["lm_head"], "load_in_4bit": true,
        "quant_method": "bitsandbytes"}"#;
    let compressed = r#"{"config_groups": {"group_0": {"targets": ["Linear"], "format": "pack-quantized",
        "input_activations": {"dynamic": "local"}, "output_activations": null, "weights": {"num_bits": 4, "type": "int",
        "symmetric": true, "group_size": 32, "strategy": "group", "block_structure": null, "dynamic": false,
        "actorder": "weight", "observer": "minmax", "observer_kwargs": {}, "zp_dtype": "torch.int8"}}},
        "format": "pack-quantized", "global_compression_ratio": 1.9, "ignore": ["lm_head"], "kv_cache_scheme": null,
        "quant_method": "compressed-tensors", "quantization_status": "compressed", "version": "0.12.2",
        "sparsity_config": {"format": "dense"}, "transform_config": {}}"#;
    let fp8 = r#"{"activation_scheme": "dynamic", "fmt": "e4m3", "quant_method": "fp8", "scale_fmt": "ue8m0",
        "weight_block_size": [128, 128]}"#;
    let modelopt = r#"{"producer": {"name": "modelopt"}, "quantization": {"quant_algo": "NVFP4", "group_size": 16,
        "kv_cache_quant_algo": "FP8", "exclude_modules": ["lm_head"], "has_zero_point": false}}"#;
    for (name, file, settings) in [
        ("gptq_4", "quantize_config.json", optimum),
        ("gptq_v2", "quantize_config.json", gptqmodel),
        ("gptq_4", "quantization_config.json", auto_round),
        ("awq", "quant_config.json", awq),
        ("nf4", "quantization_config.json", bitsandbytes),
        ("compressed_4", "quantization_config.json", compressed),
        ("compressed_block", "quantization_config.json", fp8),
        ("compressed_nvfp4", "hf_quant_config.json", modelopt),
    ] {
        let layer = Packed::named(name);
        layer.assert_is(layer.model().with_file(file, settings).load("l"));
    }
}
