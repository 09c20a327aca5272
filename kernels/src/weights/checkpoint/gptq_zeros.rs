//! GPTQ's zeros. Version 2 stores them as they are. Version 1 stores one less, and its writers differ in how they
//! subtract.

use serde_json::Value;

use super::integers::by_row;
use super::json::listed;
use super::{Convention, Layer, Settings, Tensor};
use crate::weights::Result;
use crate::weights::strips::field;

/// What GPTQModel before 6.1 subtracts from each three words of 3-bit zeros. These are the words with a 1 in every
/// field, but in reverse order, so only adding the same words gives the zeros back.
const THREE_BIT_WORDS: [u32; 3] = [0x2492_4924, 0x9249_2492, 0x4924_9249];
/// The development version in which GPTQModel went from those words to single fields.
const THREE_BIT_CHANGE: [u32; 2] = [6, 1];

/// How the stored zeros differ from the true ones.
enum Offset {
    None,
    /// Each field is one less, and a zero of 0 is all ones.
    OfFields,
    /// These were subtracted from whole words in turn, so a zero of 0 borrowed from the next field.
    OfWords(Vec<u32>),
}

/// The true zeros as [rows, groups]. `stated` is the version that the configuration means.
pub fn read(
    layer: &Layer<'_>,
    stated: Option<Convention>,
    zeros: Tensor<'_>,
    bits: usize,
    [groups, rows]: [usize; 2],
) -> Result<Vec<f32>> {
    let (config, pitch) = (layer.config(), zeros.bytes.len() / groups);
    let fields_of = |bytes: &[u8]| by_row(rows, groups, |group, row| field(&bytes[group * pitch..], bits, row).into());
    let (stored, writer) = (fields_of(zeros.bytes), gptqmodel_version(config)?);
    if writer.is_some() && (5..=7).contains(&bits) {
        return Err(zeros.error(format!("GPTQModel stores {bits} bits in planes, which are not read")));
    }
    let offset = match writer {
        _ if is_version_2(layer, stated, zeros, &stored, bits)? => Offset::None,
        Some(version) => offset_of_gptqmodel(&version, bits).map_err(|why| zeros.error(why))?,
        None => Offset::OfFields,
    };
    match offset {
        Offset::None => Ok(stored),
        Offset::OfFields => Ok(stored.iter().map(|&zero| ((zero as u32 + 1) % (1 << bits)) as f32).collect()),
        Offset::OfWords(offsets) => {
            let lines = zeros.bytes.chunks(pitch);
            let words = lines.flat_map(|line| line.as_chunks().0.iter().zip(offsets.iter().cycle()));
            let restored =
                words.flat_map(|(&word, &offset)| u32::from_le_bytes(word).wrapping_add(offset).to_le_bytes());
            let restored = fields_of(&Vec::from_iter(restored));
            // A tool that repacks the zeros may keep the name of the first writer.
            if bits == 3 && config.flag("sym")? == Some(true) && restored.iter().any(|&zero| zero != 4.0) {
                return Err(
                    zeros.error(format!("{config} says sym, but they are not the symmetric zeros of its quantizer"))
                );
            }
            Ok(restored)
        }
    }
}

/// The version of GPTQModel that wrote the checkpoint, if it did. `meta.quantizer` has entries like `gptqmodel:2.2.0`.
fn gptqmodel_version(config: Settings<'_>) -> Result<Option<String>> {
    config.get("meta", |meta| {
        let mut writers = listed(&meta["quantizer"]).iter().filter_map(Value::as_str);
        writers.find_map(|writer| Some(writer.to_lowercase().strip_prefix("gptqmodel")?.trim_start_matches(':').into()))
    })
}

fn offset_of_gptqmodel(version: &str, bits: usize) -> std::result::Result<Offset, String> {
    if bits != 3 {
        let one_in_every_field = u32::MAX / ((1 << bits) - 1);
        return Ok(Offset::OfWords(vec![one_in_every_field]));
    }
    let mut numbers = version.split('.').map(str::parse::<u32>);
    match [numbers.next(), numbers.next()] {
        [Some(Ok(major)), Some(Ok(minor))] if [major, minor] < THREE_BIT_CHANGE => {
            Ok(Offset::OfWords(THREE_BIT_WORDS.into()))
        }
        [Some(Ok(major)), Some(Ok(minor))] if [major, minor] > THREE_BIT_CHANGE => Ok(Offset::OfFields),
        _ => Err(format!(
            "GPTQModel \"{version}\" may have stored 3-bit zeros in either of two ways; save the model as gptq_v2"
        )),
    }
}

/// Symmetric zeros are all in the middle, so their `stored` fields can prove the configuration wrong. As in the
/// libraries, a layer is symmetric unless `sym` is false.
fn is_version_2(
    layer: &Layer<'_>,
    stated: Option<Convention>,
    zeros: Tensor<'_>,
    stored: &[f32],
    bits: usize,
) -> Result<bool> {
    if layer.given == Some(Convention::GptqV2) {
        return Ok(true);
    }
    let (config, is_stated) = (layer.config(), stated == Some(Convention::GptqV2));
    let of_other_version = (1 << (bits - 1)) - u32::from(is_stated);
    let is_refuted = stored.iter().all(|&field| field == of_other_version as f32) && config.flag("sym")? != Some(false);
    if !is_refuted {
        return Ok(is_stated);
    }
    if layer.given.is_some() {
        return Ok(false);
    }
    let [said, seen] = if is_stated { ["gptq-v2", "gptq"] } else { ["gptq", "gptq-v2"] };
    let claim =
        if stated.is_some() { format!("{config} means {said}") } else { "no configuration says gptq_v2".into() };
    Err(zeros
        .error(format!("{claim}, but every field is {of_other_version}, as in symmetric {seen}; choose with --format")))
}
