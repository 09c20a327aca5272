//! GPTQ's zeros. Version 2 stores them as they are. Version 1 stores one less, and its writers differ in how they
//! subtract.

use std::cmp::Ordering;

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

/// How the stored zeros of version 1 differ from the true ones.
#[derive(PartialEq)]
enum Offset {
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
    let (stored, writers) = (fields_of(zeros.bytes), gptqmodel_versions(config));
    if !writers.is_empty() && (5..=7).contains(&bits) {
        return Err(zeros.error(format!("GPTQModel stores {bits} bits in planes, which are not read")));
    }
    if is_version_2(layer, stated, zeros, &stored, bits)? {
        return Ok(stored);
    }
    let offsets: Vec<_> = writers.iter().map(|version| offset_of_gptqmodel(version, bits)).collect();
    // Writers differ only where a field is all ones, or in 3 bits.
    let depends_on_writer = bits == 3 || stored.contains(&(((1 << bits) - 1) as f32));
    let offset = match offsets.first() {
        None if depends_on_writer && config.config.broken.is_some() => {
            return Err(zeros.error("their meaning depends on their writer, which the configuration names"));
        }
        None => &Offset::OfFields,
        Some(Some(offset)) if offsets.iter().all(|other| other.as_ref() == Some(offset)) => offset,
        Some(_) => {
            return Err(zeros.error(format!(
                "GPTQModel {writers:?} may have stored 3-bit zeros in either of two ways; save the model as gptq_v2"
            )));
        }
    };
    match offset {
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

/// The versions of GPTQModel that the files name as the writer. `meta.quantizer` has entries like `gptqmodel:2.2.0`.
fn gptqmodel_versions(config: Settings<'_>) -> Vec<String> {
    let writers = config.config.files.iter().flat_map(|(_, file)| listed(&file["meta"]["quantizer"]));
    let version = |writer: &str| Some(writer.to_lowercase().strip_prefix("gptqmodel")?.trim_start_matches(':').into());
    writers.filter_map(Value::as_str).filter_map(version).collect()
}

/// `None` if the version leaves it open.
fn offset_of_gptqmodel(version: &str, bits: usize) -> Option<Offset> {
    if bits != 3 {
        let one_in_every_field = u32::MAX / ((1 << bits) - 1);
        return Some(Offset::OfWords(vec![one_in_every_field]));
    }
    let mut numbers = version.split('.').map(|number| number.parse::<u32>().ok());
    match [numbers.next()??, numbers.next()??].cmp(&THREE_BIT_CHANGE) {
        Ordering::Less => Some(Offset::OfWords(THREE_BIT_WORDS.into())),
        Ordering::Equal => None,
        Ordering::Greater => Some(Offset::OfFields),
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
