//! Telling a layer's convention from its tensors, and holding that against the configuration.

use safetensors::Dtype;

use super::{Convention, Layer, bitsandbytes};
use crate::weights::{Error, Result, packed_file};

pub fn convention(layer: &Layer<'_>) -> Result<Option<Convention>> {
    if layer.metadata(&packed_file::key(layer.prefix)).is_some() {
        return Ok(Some(Convention::Packed));
    }
    let ambiguous = |why: String| Error::new(format!("cannot tell the format of \"{}\": {why}", layer.prefix));
    let signs = [
        (layer.has("qweight"), Convention::Gptq),
        (layer.has("weight_packed"), Convention::CompressedTensors),
        (bitsandbytes::state(layer).is_some(), Convention::Nf4),
        (layer.has("blocks"), Convention::Mxfp4),
        (layer.has("weight_scale_inv"), Convention::Fp8Block),
        (layer.has("weight_scale_2"), Convention::Nvfp4),
    ];
    let found: Vec<Convention> =
        signs.into_iter().filter(|(seen, _)| *seen).map(|(_, convention)| convention).collect();
    match found[..] {
        [Convention::Gptq] => gptq_or_awq(layer)?.map(Some).map_err(ambiguous),
        [convention] => Ok(Some(convention)),
        [first, second, ..] => {
            Err(ambiguous(format!("it has tensors of {first} and of {second}; choose with --format")))
        }
        [] => {
            let weight = layer.weight().map_err(|_| {
                Error::new(format!("there is no layer \"{}\" in a known format; {}", layer.prefix, layer.listing()))
            })?;
            match (weight.dtype, layer.find("weight_scale").map(|scale| scale.dtype)) {
                (Dtype::F8_E4M3 | Dtype::F8_E5M2, Some(Dtype::U8 | Dtype::F8_E8M0)) => Ok(Some(Convention::Mxfp8)),
                (_, Some(_)) => Ok(Some(Convention::CompressedTensors)),
                (Dtype::F16 | Dtype::BF16 | Dtype::F32 | Dtype::F64, None) => Ok(None),
                (dtype, None) => Err(ambiguous(format!(
                    "\"{}\" is {dtype} with no scales beside it, and several formats look alike as bare bytes; if it is \
                     TQ2_0_g128 with all its scales first, say --format ternary",
                    weight.name
                ))),
            }
        }
    }
}

/// GPTQ packs along K, so its `qweight` is as wide as its scales. AWQ packs along N.
fn gptq_or_awq(layer: &Layer<'_>) -> Result<std::result::Result<Convention, String>> {
    let (codes, scales) = (layer.tensor("qweight")?, layer.tensor("scales")?);
    let ([_, width], [_, rows]) = (codes.sizes()?, scales.sizes()?);
    let (by_shape, method) = (if width == rows { "gptq" } else { "awq" }, layer.config()?.text("quant_method"));
    let shapes = format!("\"{}\" is {:?} and \"{}\" is {:?}", codes.name, codes.shape, scales.name, scales.shape);
    Ok(match method.filter(|method| ["gptq", "awq"].contains(&method.as_str())) {
        _ if width != rows && width * 8 != rows => Err(format!("{shapes}, which fits neither gptq nor awq")),
        Some(method) if method != by_shape => {
            Err(format!("config.json says {method}, but {shapes}, as in {by_shape}; choose with --format"))
        }
        _ if width != rows => Ok(Convention::Awq),
        _ if super::gptq::is_version_2(layer)? => Ok(Convention::GptqV2),
        _ => Ok(Convention::Gptq),
    })
}
