//! What a checkpoint holds: its quantized layers, and the tensors that belong to none of them.

use std::collections::HashMap;

use safetensors::Dtype;

use super::files::Files;
use super::layer::bias_beside;
use crate::weights::packed_file;

/// A layer with one of these parts is quantized, whether or not its format is one that can be read.
const SIGNS: [&str; 7] =
    ["qweight", "weight_packed", "weight.absmax", "weight_scale", "weight_scale_inv", "weight_scale_2", "SCB"];
/// So is one with both parts of a pair. Either alone is too common a name.
const PAIRED_SIGNS: [[&str; 2]; 2] = [["blocks", "scales"], packed_file::STATE_PARTS];

/// Both lists are in the order of their names, with numbers by their value.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contents {
    pub layers: Vec<String>,
    pub other_tensors: Vec<String>,
}

/// What comes between a layer's name and the names of its parts.
type Separator = char;

impl Contents {
    /// Goes by the headers and the index alone, so a layer is listed even if a shard of it is absent.
    pub(super) fn of(files: &Files) -> Self {
        let keys = files.shards.iter().flat_map(|shard| shard.metadata.keys());
        let packed = keys.filter_map(|key| without_part(key, packed_file::KEY)).filter(|(_, it)| *it == '.');
        let mut layers: HashMap<&str, Separator> = packed.collect();
        layers.extend(files.names_from("").filter_map(|name| layer_shown_by(files, name)));

        // Codes whose scales are in no known place are a layer too. Listed as a plain tensor, they would pass for weights.
        for name in files.names_from("") {
            if !is_in_a_layer(name, &layers) && is_bare_codes(files, name) {
                layers.insert(name.strip_suffix(".weight").unwrap_or(name), '.');
            }
        }

        let biases: Vec<String> = layers.keys().filter_map(|layer| bias_beside(layer)).collect();
        let is_other = |name: &&str| !is_in_a_layer(name, &layers) && !biases.iter().any(|bias| bias == name);
        let other_tensors = in_natural_order(files.names_from("").filter(is_other));
        Self { layers: in_natural_order(layers.keys().copied()), other_tensors }
    }
}

fn layer_shown_by<'a>(files: &Files, name: &'a str) -> Option<(&'a str, Separator)> {
    let with_partner = |[sign, partner]: [&str; 2]| {
        let has_partner = files.has_name(&format!("{}{partner}", name.strip_suffix(sign)?));
        without_part(name, sign).filter(|_| has_partner)
    };
    let alone = SIGNS.into_iter().find_map(|sign| without_part(name, sign));
    alone.or_else(|| PAIRED_SIGNS.into_iter().find_map(with_partner))
}

/// The layer of which `name` is the tensor `part`.
fn without_part<'a>(name: &'a str, part: &str) -> Option<(&'a str, Separator)> {
    let start = name.strip_suffix(part)?;
    if start.is_empty() {
        return Some(("", '.'));
    }
    ['.', '_'].into_iter().find_map(|separator| Some((start.strip_suffix(separator)?, separator)))
}

/// A matrix of 8-bit floats, or a `weight` of integers.
fn is_bare_codes(files: &Files, name: &str) -> bool {
    let Ok(Some(tensor)) = files.find(name, |_| true) else { return false };
    match tensor.dtype {
        Dtype::F8_E4M3 | Dtype::F8_E5M2 => tensor.shape.len() >= 2,
        Dtype::F16 | Dtype::BF16 | Dtype::F32 | Dtype::F64 => false,
        _ => name.ends_with(".weight"),
    }
}

/// These are the tensors that [`Layer::unread`](super::Layer::unread) looks at.
fn is_in_a_layer(name: &str, layers: &HashMap<&str, Separator>) -> bool {
    let is_cut_after_layer = |(at, cut): (usize, &str)| match layers.get(&name[..at]) {
        Some(_) if cut == "." => true,
        Some(&separator) => separator == '_' && !name[at..].contains('.'),
        None => false,
    };
    let is_at_top = !name.contains('.') || name.starts_with("weight.");
    let is_in_unnamed_layer = is_at_top && layers.contains_key("");
    is_in_unnamed_layer || layers.contains_key(name) || name.match_indices(['.', '_']).any(is_cut_after_layer)
}

/// `layers.2` comes before `layers.10`.
fn in_natural_order<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut names: Vec<&str> = names.collect();
    names.sort_by_cached_key(|&name| Vec::from_iter(name.split('.').map(|word| (word.parse::<u64>().ok(), word))));
    names.into_iter().map(String::from).collect()
}
