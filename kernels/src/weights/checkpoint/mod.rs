//! Loading one layer from safetensors as other libraries write it. Each convention has a file here.

mod bitsandbytes;
mod compressed_tensors;
mod config;
mod detect;
mod files;
mod gptq;
mod integers;
mod scaled_floats;
mod ternary;

use std::fmt;
use std::path::Path;
use std::str::FromStr;

use config::Config;
use files::Files;
pub(super) use files::Tensor;

use super::{Error, Format, Packing, Result, Shape, Weights};

/// A way of storing a quantized layer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Convention {
    /// Zeros are stored less one, unless the configuration says that they are of version 2.
    Gptq,
    GptqV2,
    Awq,
    CompressedTensors,
    Nf4,
    Mxfp4,
    Mxfp8,
    Nvfp4,
    Fp8Block,
    Ternary,
    Packed,
}

impl Convention {
    pub const NAMED: [(&str, Convention); 11] = [
        ("gptq", Convention::Gptq),
        ("gptq-v2", Convention::GptqV2),
        ("awq", Convention::Awq),
        ("compressed-tensors", Convention::CompressedTensors),
        ("nf4", Convention::Nf4),
        ("mxfp4", Convention::Mxfp4),
        ("mxfp8", Convention::Mxfp8),
        ("nvfp4", Convention::Nvfp4),
        ("fp8-block", Convention::Fp8Block),
        ("ternary", Convention::Ternary),
        ("packed", Convention::Packed),
    ];
}

impl fmt::Display for Convention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::NAMED[*self as usize].0)
    }
}

impl FromStr for Convention {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let unknown =
            || format!("unknown format '{text}'; the formats are {}", Self::NAMED.map(|row| row.0).join(", "));
        Self::NAMED.into_iter().find(|(name, _)| *name == text).map(|row| row.1).ok_or_else(|| Error::new(unknown()))
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct LoadOptions {
    /// Detected if not given.
    pub convention: Option<Convention>,
    /// K, for a buffer that does not record its shape.
    pub columns: Option<usize>,
    /// If not given, a packed file keeps its own, and other layers get the default.
    pub packing: Option<Packing>,
}

/// A safetensors file or a folder of them, and the configuration beside it.
pub struct Checkpoint {
    files: Files,
    /// A broken one matters only to the conventions that read it.
    config: Result<Config>,
}

impl Checkpoint {
    pub fn open(path: &Path) -> Result<Self> {
        let folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
        Ok(Self { files: Files::open(path)?, config: Config::read(folder) })
    }

    /// The convention of a layer, or `None` if it is not quantized.
    pub fn detect(&self, layer: &str) -> Result<Option<Convention>> {
        detect::convention(&self.layer(layer, None))
    }

    pub fn load(&self, layer: &str, options: LoadOptions) -> Result<Weights> {
        let floats = || Error::new(format!("the layer \"{layer}\" is not quantized; `warploom pack` quantizes it"));
        let convention = options.convention.map_or_else(|| self.detect(layer)?.ok_or_else(floats), Ok)?;
        let layer = &self.layer(layer, options.packing);
        if options.convention.is_none() && convention != Convention::Packed {
            layer.check_activations(convention)?;
        }
        let weights = match convention {
            Convention::Gptq | Convention::GptqV2 => gptq::load(layer, convention),
            Convention::Awq => gptq::load_awq(layer),
            Convention::CompressedTensors => compressed_tensors::load(layer),
            Convention::Nf4 => bitsandbytes::load(layer),
            Convention::Mxfp4 => scaled_floats::load_mxfp4(layer),
            Convention::Mxfp8 => scaled_floats::load_mxfp8(layer),
            Convention::Nvfp4 => scaled_floats::load_nvfp4(layer),
            Convention::Fp8Block => scaled_floats::load_bytes(layer, "weight_scale_inv"),
            Convention::Ternary => ternary::load(layer, options.columns),
            Convention::Packed => {
                let weights = Weights::from_file(layer)?;
                return match options.packing {
                    Some(packing) if packing != weights.ty().packing => weights.repacked(packing),
                    _ => Ok(weights),
                };
            }
        };
        layer.add_bias(weights?)
    }

    /// Quantizes a layer of floats, [N, K] or [matrices, N, K].
    pub fn quantize(&self, layer: &str, format: &Format, packing: Packing) -> Result<Weights> {
        format.check()?;
        if let Some(convention) = self.detect(layer)? {
            return Err(Error::new(format!("the layer \"{layer}\" is quantized already, as {convention}")));
        }
        let layer = self.layer(layer, None);
        let weight = layer.weight()?;
        let weights = Weights::quantize(format, stack_shape(weight, 0)?, packing, weight.as_floats()?);
        layer.add_bias(weights.map_err(|cause| weight.error(cause))?)
    }

    fn layer<'a>(&'a self, prefix: &'a str, packing: Option<Packing>) -> Layer<'a> {
        Layer { checkpoint: self, prefix: prefix.trim_end_matches('.'), packing: packing.unwrap_or_default() }
    }
}

pub fn tensor_name(layer: &str, part: &str) -> String {
    let prefix = layer.trim_end_matches('.');
    if prefix.is_empty() { part.into() } else { format!("{prefix}.{part}") }
}

/// The tensors whose names start with one prefix.
pub(super) struct Layer<'a> {
    checkpoint: &'a Checkpoint,
    pub prefix: &'a str,
    packing: Packing,
}

impl<'a> Layer<'a> {
    pub fn name(&self, part: &str) -> String {
        tensor_name(self.prefix, part)
    }

    /// Transformers writes the parts of stacked experts with an underscore.
    pub fn find(&self, part: &str) -> Option<Tensor<'a>> {
        let files = &self.checkpoint.files;
        files.find(&self.name(part)).or_else(|| files.find(&format!("{}_{part}", self.prefix)))
    }

    pub fn has(&self, part: &str) -> bool {
        self.find(part).is_some()
    }

    pub fn tensor(&self, part: &str) -> Result<Tensor<'a>> {
        self.find(part).ok_or_else(|| Error::in_tensor(&self.name(part), format!("it is missing; {}", self.listing())))
    }

    /// `PREFIX.weight`, or the tensor that is named by the prefix itself.
    fn weight(&self) -> Result<Tensor<'a>> {
        self.tensor("weight").or_else(|error| self.checkpoint.files.find(self.prefix).ok_or(error))
    }

    pub fn metadata(&self, key: &str) -> Option<&'a str> {
        self.checkpoint.files.metadata.get(key).map(String::as_str)
    }

    fn config(&self) -> Result<&'a Config> {
        self.checkpoint.config.as_ref().map_err(Error::clone)
    }

    /// Some checkpoints expect the activations to be changed on their way, which is left to a caller who knows of it.
    fn check_activations(&self, convention: Convention) -> Result<()> {
        let way_out = format!("do that to the activations yourself, and say --format {convention}");
        if let Some(scale) = self.find("pre_quant_scale") {
            return Err(scale.error(format!("it multiplies each input of the layer; {way_out}")));
        }
        match self.config() {
            Ok(config) if config.transforms(self.prefix) => Err(Error::new(format!(
                "config.json has a transform that rotates the input or output of the layer; {way_out}"
            ))),
            _ => Ok(()),
        }
    }

    /// The names that are most like the prefix.
    fn listing(&self) -> String {
        const SHOWN: usize = 6;
        let mut names: Vec<&str> = self.checkpoint.files.names().collect();
        let common = |name: &str| name.bytes().zip(self.prefix.bytes()).take_while(|(a, b)| a == b).count();
        names.sort_by_key(|name| (!name.contains(self.prefix), std::cmp::Reverse(common(name)), *name));
        let more = if names.len() > SHOWN { format!(" and {} more", names.len() - SHOWN) } else { String::new() };
        format!("the checkpoint has {:?}{more}", &names[..names.len().min(SHOWN)])
    }

    fn add_bias(&self, weights: Weights) -> Result<Weights> {
        let beside = || self.checkpoint.files.find(&format!("{}_bias", self.prefix.strip_suffix("_weight")?));
        let Some(bias) = self.find("bias").or_else(beside) else { return Ok(weights) };
        let Shape { matrices, rows, .. } = weights.ty().shape;
        let shape = [matrices, rows];
        weights.with_bias(&bias.of_shape(&shape[usize::from(matrices == 1 && bias.shape.len() < 2)..])?.floats()?)
    }
}

/// The shape of a tensor of [N, K] or [matrices, N, K], which `inner` more dimensions follow.
fn stack_shape(tensor: Tensor<'_>, inner: usize) -> Result<Shape> {
    let shape = match tensor.shape[..tensor.shape.len().saturating_sub(inner)] {
        _ if tensor.bytes.is_empty() => return Err(tensor.error(format!("its shape {:?} is empty", tensor.shape))),
        [rows, columns] => Shape::matrix(rows, columns),
        [matrices, rows, columns] => Shape { matrices, rows, columns },
        _ => {
            return Err(tensor.error(format!(
                "its shape is {:?}, and this format has rank {}",
                tensor.shape,
                2 + inner
            )));
        }
    };
    shape.check().map(|()| shape).map_err(|cause| tensor.error(cause))
}

/// The size of each of `groups` in a row, of which the last may be shorter.
fn group_size(scales: Tensor<'_>, groups: usize, columns: usize, config: &Config) -> Result<usize> {
    let stated = config.sizes("group_size");
    let fits = |size: &usize| columns.div_ceil(*size) == groups;
    let (even, round) = (Some(columns / groups).filter(|size| size * groups == columns), columns.div_ceil(groups));
    let refuse =
        |why: String| Err(scales.error(format!("{why}; put a config.json with its group_size beside the file")));
    match (stated.iter().copied().find(fits), even, Some(round.next_power_of_two()).filter(fits)) {
        (Some(size), ..) => Ok(size),
        _ if groups > 1 && config.prescribes("group_size") => Err(scales
            .error(format!("it has {groups} groups for {columns} columns, and config.json says groups of {stated:?}"))),
        (_, Some(even), Some(round)) if groups > 1 && even != round => {
            refuse(format!("{groups} groups in {columns} columns may be of {even} or of {round}"))
        }
        (_, Some(size), _) | (_, _, Some(size)) => Ok(size),
        _ => refuse(format!("no usual size makes {groups} groups of {columns} columns")),
    }
}
