//! Telling a layer's convention from its tensors, and holding that against the configuration.

use safetensors::Dtype;

use super::{Convention, Layer, Tensor, bitsandbytes, comfy, gptq, gptq_variant, known_settings, ternary};
use crate::weights::{Error, Result, packed_file};

pub fn convention(layer: &Layer<'_>) -> Result<Option<Convention>> {
    let Some([packed, other]) = layer.twins else { return original(layer) };
    let (packed, other) = (packed.file_name(), other.file_name());
    Err(ambiguous(layer, format!("{other} has it, and {packed} has it packed; name one file, or choose with --format")))
}

fn ambiguous(layer: &Layer<'_>, why: String) -> Error {
    Error::new(format!("cannot tell the format of \"{}\": {why}", layer.prefix))
}

/// Passes over a packed file that lies beside the layer's original.
pub fn original(layer: &Layer<'_>) -> Result<Option<Convention>> {
    if layer.metadata(&packed_file::key(layer.prefix)).next().is_some() || packed_file::is_state(layer) {
        return Ok(Some(Convention::Packed));
    }
    by_tensors(layer).map_err(|cause| {
        // Tensors in no known format are best explained by a method or a marker that is not known.
        known_settings::check_method(layer.config()).and_then(|()| comfy::check(layer)).err().unwrap_or(cause)
    })
}

fn by_tensors(layer: &Layer<'_>) -> Result<Option<Convention>> {
    let signs = [
        (layer.has("qweight"), Convention::Gptq),
        (layer.has("weight_packed"), Convention::CompressedTensors),
        (bitsandbytes::is_present(layer), Convention::Nf4),
        (layer.has("blocks"), Convention::Mxfp4),
        (layer.has("weight_scale_inv"), Convention::Fp8Block),
        (layer.has("weight_scale_2"), Convention::Nvfp4),
    ];
    let found: Vec<Convention> =
        signs.into_iter().filter(|(seen, _)| *seen).map(|(_, convention)| convention).collect();
    match found[..] {
        [Convention::Gptq] => gptq_or_awq(layer).map(Some),
        [convention] => Ok(Some(convention)),
        [first, second, ..] => {
            Err(ambiguous(layer, format!("it has tensors of {first} and of {second}; choose with --format")))
        }
        [] => {
            let Some(weight) = layer.find_weight()? else {
                // The description of a packed layer is lost with its shard.
                layer.find("codes")?;
                let (prefix, listing) = (layer.prefix, layer.listing());
                return Err(Error::new(format!("there is no layer \"{prefix}\" in a known format; {listing}")));
            };
            match (weight.dtype, layer.find("weight_scale")?.map(|scale| scale.dtype)) {
                (Dtype::F8_E4M3 | Dtype::F8_E5M2, Some(Dtype::U8 | Dtype::F8_E8M0)) => Ok(Some(Convention::Mxfp8)),
                (_, Some(_)) => Ok(Some(Convention::CompressedTensors)),
                (Dtype::F16 | Dtype::BF16 | Dtype::F32 | Dtype::F64, None) => Ok(None),
                (_, None) => Err(ambiguous(layer, without_scales(layer, weight))),
            }
        }
    }
}

/// What codes with no known scales beside them may be.
fn without_scales(layer: &Layer<'_>, weight: Tensor<'_>) -> String {
    let Tensor { name, dtype, .. } = weight;
    let rest = match dtype {
        Dtype::I8 if layer.has("SCB") => {
            "in the 8-bit format of bitsandbytes, which is not read; quantize the model's floats with `warploom pack`"
                .into()
        }
        Dtype::U8 | Dtype::I8 if ternary::may_be(weight.bytes) => "with no scales beside it, and several formats look \
            alike as bare bytes; if it is TQ2_0_g128 with all its scales first, say --format ternary"
            .into(),
        _ => format!("and its scales, weight_scale or weight_scale_inv, are missing; {}", layer.listing()),
    };
    format!("\"{name}\" is {dtype} {rest}")
}

/// GPTQ packs along K, so its `qweight` is as wide as its scales. AWQ packs along N.
fn gptq_or_awq(layer: &Layer<'_>) -> Result<Convention> {
    let config = layer.config();
    gptq::check_awq_version(config)?;
    let exact = gptq_variant::stated(config)?;
    let known =
        |name: &str| name.to_lowercase().parse().ok().filter(|it| [Convention::Gptq, Convention::Awq].contains(it));
    let method = config.get("quant_method", |method| known(method.as_str()?))?;
    if let Some(scale) = layer.find("w_bf16_to_fp8_scale")? {
        return Err(
            scale.error("auto-round's layers for fp8 activations are not read; export one for 16-bit activations")
        );
    }

    let (codes, scales) = (layer.tensor("qweight")?, layer.tensor("scales")?);
    let ([_, width], [_, rows]) = (codes.sizes()?, scales.sizes()?);
    let (is_awq, by_shape) = if width == rows { (false, Convention::Gptq) } else { (true, Convention::Awq) };
    let shapes = format!("\"{}\" is {:?} and \"{}\" is {:?}", codes.name, codes.shape, scales.name, scales.shape);
    let why = match [method, exact].into_iter().flatten().find(|said| (*said == Convention::Awq) != is_awq) {
        _ if width != rows && width * 8 != rows => format!("{shapes}, which fits neither gptq nor awq"),
        Some(said) => format!("{config} says {said}, but {shapes}, as in {by_shape}; choose with --format"),
        None => return Ok(exact.unwrap_or(by_shape)),
    };
    Err(ambiguous(layer, why))
}

/// Some checkpoints expect the activations to be changed on their way, which is left to a caller who knows of it.
pub fn check_activations(layer: &Layer<'_>, convention: Convention) -> Result<()> {
    let (config, way_out) =
        (layer.config(), format!("do that to the activations yourself, and say --format {convention}"));
    if let Some(scale) = layer.find("pre_quant_scale")? {
        return Err(scale.error(format!("it multiplies each input of the layer; {way_out}")));
    }
    match config.scope.is_transformed {
        true => Err(Error::new(format!(
            "{config} has a transform that rotates the input or output of the layer; {way_out}"
        ))),
        false => Ok(()),
    }
}
