//! Which of the conventions with a `qweight` the configuration means. Each exporter says it in its own words.

use serde_json::Value;

use super::{Convention, Settings};
use crate::weights::{Error, Result};

#[derive(PartialEq)]
enum Variant {
    Known(Convention),
    /// In the order of this kernel.
    Repacked(String),
    /// The key and its value.
    Unknown(String),
}

/// `Gptq`, `GptqV2` or `Awq`, if the configuration is that exact.
pub fn stated(config: Settings<'_>) -> Result<Option<Convention>> {
    match config.agreed(statements)? {
        Some(Variant::Known(convention)) => Ok(Some(convention)),
        Some(Variant::Repacked(kernel)) => {
            Err(Error::new(format!("{config} says that the weights were repacked for {kernel}; use the original")))
        }
        Some(Variant::Unknown(setting)) if !config.is_format_given => Err(Error::new(format!(
            "{config} has {setting}, which is not known; if the layer is gptq, gptq-v2 or awq, say so with --format"
        ))),
        _ => Ok(None),
    }
}

fn statements(file: &Value) -> Vec<(&'static str, Variant)> {
    let text = |key: &'static str| Some((key, file[key].as_str()?.to_lowercase()));
    let method = text("quant_method").map(|(_, method)| method.replace('_', "-"));
    let packing = match method {
        // Before its version 0.5, auto-round was `intel/auto-round`, and `backend` said how it packed.
        Some(method) if method.ends_with("auto-round") => text("packing_format").or_else(|| text("backend")),
        Some(_) => None,
        None => text("packing_format"),
    };
    let meaning = |(key, value): (&'static str, String), read: fn(&str) -> Option<Variant>| {
        (key, read(&value).unwrap_or_else(|| Variant::Unknown(format!("{key} \"{value}\""))))
    };
    let formats = ["checkpoint_format", "format"].into_iter().filter_map(text);
    let formats = formats.map(|it| meaning(it, of_checkpoint_format));
    let is_0_5 = text("autoround_version").is_some_and(|(_, version)| version.starts_with("0.5."));
    let of_packing = if is_0_5 { of_auto_round_0_5 } else { of_auto_round };
    formats.chain(packing.map(|it| meaning(it, of_packing))).collect()
}

fn of_checkpoint_format(format: &str) -> Option<Variant> {
    Some(match format {
        "gptq" => Variant::Known(Convention::Gptq),
        "gptq_v2" => Variant::Known(Convention::GptqV2),
        "awq" | "gemm" => Variant::Known(Convention::Awq),
        "marlin" | "bitblas" | "gptq_p" | "gemv" | "gemv_fast" | "llm-awq" | "qqq" => Variant::Repacked(format.into()),
        _ => return None,
    })
}

/// Up to three words: `auto_round`, the library whose packing it borrows, and a kernel that reads it.
fn of_auto_round(format: &str) -> Option<Variant> {
    let mut words: Vec<&str> = format.split(':').collect();
    let kernels = ["exllamav1", "exllamav2", "triton", "tritonv2", "cuda", "gemm"];
    if words.len() > 1 {
        words.pop_if(|word| kernels.contains(word));
    }
    Some(Variant::Known(match words[..] {
        ["auto_round"] | ["auto_round", "gptqmodel"] | ["gptqmodel"] => Convention::GptqV2,
        ["auto_round", "gptq" | "auto_gptq"] | ["gptq" | "auto_gptq" | "auto"] => Convention::Gptq,
        ["auto_round", "awq" | "auto_awq"] | ["awq" | "auto_awq"] => Convention::Awq,
        _ => return None,
    }))
}

/// Under `gptqmodel`, which means version 2, this release writes version 1 for most widths.
fn of_auto_round_0_5(format: &str) -> Option<Variant> {
    of_auto_round(format).filter(|_| !format.contains("gptqmodel"))
}
