//! The settings that a configuration may have. Any other may change what a layer's tensors mean, and is refused.

use serde_json::Value;

use super::json::{entries, is_off, size};
use super::scope::Rule;
use super::{Convention, Settings};
use crate::weights::{Error, Result};

/// Values of `quant_method`, with `-` for `_`.
const METHODS: &str = "gptq gptq-marlin awq awq-marlin auto-round intel/auto-round compressed-tensors sparseml \
    bitsandbytes mxfp4 mxfp8 nvfp4 fp8 fbgemm-fp8 modelopt modelopt-fp4 modelopt-mxfp8 modelopt-mixed";
/// Values of `format` for layers without a `qweight`. `gptq_variant` reads those of the others.
const FORMATS: &str = "dense int-quantized float-quantized naive-quantized pack-quantized mixed-precision \
    nvfp4-pack-quantized mxfp4-pack-quantized mxfp8-quantized";
/// Values of ModelOpt's `quant_algo`.
const ALGORITHMS: &str = "fp8 fp8-per-channel-per-token fp8-pb-wo mxfp8 nvfp4 nvfp4-awq w4a16-nvfp4 w4a8-nvfp4-fp8 \
    w8a16 w8a8-sq-per-channel mixed-precision";
/// Values of auto-round's `data_type`. Its `mx_int` has the tensors of `mx_fp`, with other codes in them.
const DATA_TYPES: &str = "int int-sym int-asym fp float fp8 fp8-sym fp8-e4m3 fp8-e5m2 block-fp8 block-fp8-sym mx-fp \
    mx-fp4 mx-fp8 mx-fp-rceil mx-fp4-rceil mx-fp8-rceil nv-fp nv-fp4 nv-fp4-with-static-gs";
/// Those for a layer with a `qweight`.
const INTEGER_TYPES: &str = "int int-sym int-asym int-sym-gptq rtn-int-sym opt-rtn-int-sym";

/// Settings that leave the stored weights as they are, by the reason why. A last `*` stands for any ending.
const HARMLESS: [&str; 6] = [
    // How the quantizer searched for the codes.
    "act_group_aware amp batch_size cache_block_outputs damp_auto_increment damp_percent dataset enable_alg_ext \
     enable_minmax_tuning enable_norm_bias_tuning enable_quanted_input enable_torch_compile foem gptaq \
     gradient_accumulate_steps iters low_gpu_mem_usage lr minmax_lr model_seqlen module_name_preceding_first_block \
     mse n_samples nblocks nsamples observer observer_kwargs pad_token_id seed seqlen tokenizer train_bs \
     true_sequential use_quant_input",
    // Which layers are quantized, which their tensors show.
    "block_name_to_quantize exclude_modules fixed_by_user ignore ignored_layers in_blocks lm_head \
     modules_in_block_to_quantize modules_to_convert modules_to_not_convert quant_block_list regex_config \
     supported_types targets to_quant_block_names",
    // How activations and the KV cache are rounded, which is up to the caller here.
    "act_bits act_data_type act_dynamic act_group_size act_sym activation_scale_ub activation_scheme \
     attention_input_activations input_activations kv_cache_* output_activations static_attention_* static_kv_*",
    // Which kernel a library runs, or has packed the codes with.
    "dequantize disable_exllama disable_exllamav2 do_fuse exllama_config fuse_max_seq_len max_input_length \
     modules_to_fuse pack_impl run_compressed use_cuda_fp16 use_exllama use_optimized_inference",
    // What the tensors record themselves, or what leaves tensors that are refused.
    "_load_in_4bit _load_in_8bit bnb_4bit_* expert_dtype fmt llm_int8_* load_in_4bit load_in_8bit pre_quant_scale \
     scale_dtype scale_fmt sparsity_config zero_point zp_dtype",
    // Where the checkpoint comes from.
    "global_compression_ratio model_file_base_name model_name_or_path producer provider quantization_status \
     transformers_version",
];

/// The values of a setting that are understood.
enum Accepted {
    Any,
    Number,
    Flag,
    Text,
    Table,
    /// The rows and columns of a block.
    Block,
    OneOf(&'static str),
}

impl Accepted {
    /// `None` for a setting that is not known.
    fn of(key: &str, value: &Value, convention: Convention) -> Option<Self> {
        let has_qweight = matches!(convention, Convention::Gptq | Convention::GptqV2 | Convention::Awq);
        let covers = |known: &str| known.strip_suffix('*').map_or(known == key, |start| key.starts_with(start));
        Some(match key {
            "quant_method" | "method" => Self::OneOf(METHODS),
            "quant_algo" => Self::OneOf(ALGORITHMS),
            "data_type" if has_qweight => Self::OneOf(INTEGER_TYPES),
            "data_type" => Self::OneOf(DATA_TYPES),
            "format" | "checkpoint_format" if has_qweight => Self::Text,
            "format" | "checkpoint_format" => Self::OneOf(FORMATS),
            "pack_dtype" => Self::OneOf("int32 torch.int32"),
            "type" => Self::OneOf("int float"),
            "strategy" => Self::OneOf("tensor channel group block tensor-group"),
            "group_size" if value.is_array() => Self::Block,
            "weight_block_size" | "block_structure" => Self::Block,
            "bits" | "w_bit" | "wbits" | "num_bits" | "group_size" | "q_group_size" => Self::Number,
            "sym" | "symmetric" | "desc_act" | "static_groups" => Self::Flag,
            "version" | "backend" | "packing_format" | "autoround_version" => Self::Text,
            "meta" | "dynamic" | "extra_config" | "quantized_layers" | "config_groups" | "weights"
            | "transform_config" => Self::Table,
            "actorder" if value.is_boolean() => Self::Flag,
            "actorder" => Self::OneOf("group dynamic weight static"),
            _ if HARMLESS.iter().flat_map(|keys| keys.split_whitespace()).any(covers) => Self::Any,
            _ => return None,
        })
    }

    /// What `value` should have been, if it is not accepted.
    fn wanted_instead_of(&self, value: &Value) -> Option<String> {
        let (holds, wanted) = match *self {
            Self::Any => return None,
            Self::Number => (value.as_f64().is_some_and(|number| number.fract() == 0.0), "a whole number".into()),
            Self::Flag => (value.is_boolean(), "true or false".into()),
            Self::Text => (value.is_string(), "a string".into()),
            Self::Table => (value.is_object(), "an object".into()),
            Self::Block => {
                let is_block = |sizes: &Vec<Value>| sizes.len() == 2 && sizes.iter().all(|it| size(it).is_some());
                (value.as_array().is_some_and(is_block), "two sizes".into())
            }
            Self::OneOf(names) => {
                let (names, text) = (Vec::from_iter(names.split_whitespace()), value.as_str().unwrap_or_default());
                (names.contains(&&*text.to_lowercase().replace('_', "-")), format!("one of {}", names.join(", ")))
            }
        };
        (!holds).then_some(wanted)
    }
}

/// Refuses a configuration with a method, a setting or a value for this layer that is not known.
pub fn check(config: Settings<'_>, convention: Convention) -> Result<()> {
    config.check_readable()?;
    check_method(config)?;
    let of_model = config.config.files.iter().map(|(file, table)| Rule { file, table });
    let groups = config.scope.schemes.applying.iter();
    let schemes = groups.flat_map(|&group| [group, Rule { table: &group.table["weights"], ..group }]);
    for Rule { file, table } in of_model.chain(config.scope.exceptions.applying.iter().copied()).chain(schemes) {
        entries(table).try_for_each(|(key, value)| check_setting(file, key, value, convention))?;
    }
    Ok(())
}

/// The method comes first, as it explains any other setting that is not known.
pub fn check_method(config: Settings<'_>) -> Result<()> {
    let check = |(file, table): &(&str, Value)| {
        check_value(file, "quant_method", &table["quant_method"], &Accepted::OneOf(METHODS))
    };
    config.config.files.iter().try_for_each(check)
}

fn check_setting(file: &str, key: &str, value: &Value, convention: Convention) -> Result<()> {
    match Accepted::of(key, value, convention) {
        Some(accepted) => check_value(file, key, value, &accepted),
        None if is_off(value) => Ok(()),
        None => Err(Error::new(format!(
            "{file} has {key} {value:.200}, a setting that is not applied here and may change the layer's values; \
             export the model without it, or remove it if you know that it has no effect",
            value = value.to_string()
        ))),
    }
}

fn check_value(file: &str, key: &str, value: &Value, accepted: &Accepted) -> Result<()> {
    match accepted.wanted_instead_of(value).filter(|_| !is_off(value)) {
        Some(wanted) => Err(Error::new(format!("{file} has {key} {value}, which is not read; it must be {wanted}"))),
        None => Ok(()),
    }
}
