//! ComfyUI's layers have the tensor names of ModelOpt's, but may be rotated or have their codes and scales in another
//! order. JSON says which, in the tensor `comfy_quant` or in the file's metadata.

use serde_json::Value;

use super::Layer;
use super::json::{entries, is_off};
use crate::weights::{Error, Result};

/// The formats whose weights are plainly their codes times a scale.
const PLAIN_FORMATS: [&str; 3] = ["float8_e4m3fn", "float8_e5m2", "int8_tensorwise"];
/// These choose a kernel, repeat what the tensors show, or count only with `convrot`.
const HARMLESS: [&str; 5] = ["full_precision_matrix_mult", "per_row", "orig_dtype", "orig_shape", "convrot_groupsize"];
const METADATA: &str = "_quantization_metadata";

pub fn check(layer: &Layer<'_>) -> Result<()> {
    if let Some(marker) = layer.find("comfy_quant")? {
        let description = serde_json::from_slice(marker.bytes).map_err(|cause| marker.error(cause))?;
        check_description(&description).map_err(|why| marker.error(why))?;
    }
    let in_metadata = |why: String| Error::new(format!("the metadata \"{METADATA}\" of \"{}\": {why}", layer.prefix));
    for text in layer.metadata(METADATA) {
        let metadata: Value = serde_json::from_str(text).map_err(|cause| in_metadata(cause.to_string()))?;
        // The tensors may have a longer prefix than the metadata, such as `model.diffusion_model.`, or a shorter one.
        let extends =
            |long: &str, short: &str| long.strip_suffix(short).is_some_and(|it| it.is_empty() || it.ends_with('.'));
        for (name, description) in entries(&metadata["layers"]) {
            if extends(layer.prefix, name) || extends(name, layer.prefix) {
                check_description(description).map_err(in_metadata)?;
            }
        }
    }
    Ok(())
}

fn check_description(description: &Value) -> std::result::Result<(), String> {
    let format = description.get("format").unwrap_or(description);
    if !PLAIN_FORMATS.iter().any(|plain| format == plain) {
        return Err(format!("ComfyUI's format {format} is not read, only {}", PLAIN_FORMATS.join(", ")));
    }
    match entries(description).find(|(key, value)| *key != "format" && !HARMLESS.contains(key) && !is_off(value)) {
        Some((key, value)) => {
            Err(format!("ComfyUI's {key} {value} may change the layer's values, and is not applied here"))
        }
        None => Ok(()),
    }
}
