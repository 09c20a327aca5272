//! The tensors that a layer may have beside those that were read. Any other may change its values, and is refused.

use super::{Convention, Layer, Tensor};
use crate::weights::{Result, WeightType};

/// How the layer's library rounds activations and the KV cache, and what it measured to choose that. The weights are
/// the same without them.
const OF_ACTIVATIONS: &str = "input_scale input_scale_ub input_global_scale input_zero_point activation_scale \
    output_scale output_zero_point q_scale k_scale v_scale kv_scale k_bias v_bias \
    input_quantizer._amax output_quantizer._amax";

/// `convention` is `None` for a layer of floats.
pub fn check(layer: &Layer<'_>, convention: Option<Convention>, ty: &WeightType) -> Result<()> {
    let mut unread = layer.unread()?.into_iter();
    let Some((_, tensor)) = unread.find(|&(part, tensor)| !is_harmless(layer, convention, ty, part, tensor)) else {
        return Ok(());
    };
    let kind = convention.map_or("a layer of floats".into(), |convention| format!("the format {convention}"));
    Err(tensor.error(format!(
        "it belongs to the layer and may change its values, but is no part of {kind}; export the layer without it"
    )))
}

fn is_harmless(
    layer: &Layer<'_>,
    convention: Option<Convention>,
    ty: &WeightType,
    part: &str,
    tensor: Tensor<'_>,
) -> bool {
    let (rows, columns) = (ty.shape.rows, ty.shape.columns);
    let is_filled_with = |byte: u8| tensor.bytes.iter().all(|&own| own == byte);
    let is_in_order = || {
        let group = ty.format.group().unwrap_or(columns);
        tensor.integers().is_ok_and(|index| index.into_iter().eq((0..columns).map(|column| (column / group) as i64)))
    };
    match part {
        _ if tensor.bytes.is_empty() => true,
        // Symmetric layers may still be saved with zeros, and layers that were never reordered with an index.
        "weight_zero_point" | "weight_offset" => is_filled_with(0),
        "weight_g_idx" | "g_idx" => is_filled_with(0xff) || is_in_order(),
        "weight_shape" => tensor.integers().is_ok_and(|shape| shape == [rows as i64, columns as i64]),
        // ModelOpt keeps the largest weight, from which the scales were made.
        "weight_quantizer._amax" => true,
        // `comfy::check` has read it.
        "comfy_quant" => convention.is_some(),
        // `warploom pack --unpack` writes them beside the floats.
        "codes" => convention.is_none(),
        // A caller who names the format sees to what happens to the activations.
        "pre_quant_scale" => layer.given.is_some(),
        _ if is_of_transform(part) => layer.given.is_some() && layer.config().scope.is_transformed,
        // A factor for each input feature is no rounding step, but a part of the product.
        "input_scale" if columns > 1 && tensor.shape.last() == Some(&columns) => false,
        _ => OF_ACTIVATIONS.split_whitespace().any(|known| known == part),
    }
}

/// compressed-tensors keeps a transform as a module inside the layer, named after where it acts.
fn is_of_transform(part: &str) -> bool {
    part.split_once('.').is_some_and(|(module, _)| module.ends_with("_input") || module.ends_with("_output"))
}
