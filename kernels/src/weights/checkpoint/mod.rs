//! Loading layers from safetensors as other libraries write it. Each convention has a file here.

mod bitsandbytes;
mod comfy;
mod compressed_tensors;
mod config;
mod contents;
mod detect;
mod files;
mod gptq;
mod gptq_variant;
mod gptq_zeros;
mod integers;
mod json;
mod known_settings;
mod layer;
mod scaled_floats;
mod scope;
mod shard;
mod siblings;
mod tensor;
mod ternary;

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use config::{Config, Settings, Sizes};
pub use contents::Contents;
use files::Files;
pub(super) use layer::Layer;
use layer::{Choice, Loaded};
pub use tensor::Tensor;

use super::{Error, Format, Packing, Result, Shape, Weights};
use crate::block_size;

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
    config: Config,
}

impl Checkpoint {
    pub fn open(path: &Path) -> Result<Self> {
        let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let folder = if path.is_dir() { path } else { parent };
        Ok(Self { files: Files::open(path, folder)?, config: Config::read(folder) })
    }

    pub fn contents(&self) -> Contents {
        Contents::of(&self.files)
    }

    /// Any tensor, by its whole name.
    pub fn tensor(&self, name: &str) -> Result<Tensor<'_>> {
        let missing = || Error::in_tensor(name, format!("it is missing; {}", Layer::new(self, name).listing()));
        self.files.find(name, |_| true)?.ok_or_else(missing)
    }

    /// The convention of a layer, or `None` if it is not quantized.
    pub fn detect(&self, layer: &str) -> Result<Option<Convention>> {
        detect::convention(&Layer::new(self, layer))
    }

    pub fn load(&self, layer: &str, options: LoadOptions) -> Result<Weights> {
        self.load_some(layer, options, Choice::All)
    }

    /// One matrix of a stack, without reading the others. With no `expert`, the layer must have only one.
    pub fn load_matrix(&self, layer: &str, options: LoadOptions, expert: Option<usize>) -> Result<Weights> {
        self.load_some(layer, options, expert.map_or(Choice::Only, Choice::Expert))
    }

    fn load_some(&self, name: &str, options: LoadOptions, choice: Choice) -> Result<Weights> {
        let mut layer = Layer::new(self, name);
        (layer.given, layer.packing, layer.choice) = (options.convention, options.packing.unwrap_or_default(), choice);
        if let Some(convention) = options.convention {
            // The setting that was lacking may be in the file that was passed over.
            return load_as(&layer, convention, options).map_err(|cause| match &self.config.broken {
                Some(broken) => Error::new(format!("{cause} (also, {broken})")),
                None => cause,
            });
        }
        let floats = || Error::new(format!("the layer \"{name}\" is not quantized; `warploom pack` quantizes it"));
        let convention = detect::convention(&layer)?.ok_or_else(floats)?;
        load_as(&layer, convention, options)
    }

    /// Quantizes a layer of floats, [N, K] or [matrices, N, K].
    pub fn quantize(&self, layer: &str, format: &Format, packing: Packing) -> Result<Weights> {
        format.check()?;
        let layer = Layer::new(self, layer);
        if let Some(convention) = detect::original(&layer)? {
            return Err(Error::new(format!("the layer \"{}\" is quantized already, as {convention}", layer.prefix)));
        }
        layer.start_reading();
        let weight = layer.weight()?;
        let weights = Weights::quantize(format, stack_shape(weight, 0)?, packing, weight.as_floats()?);
        let weights = layer.add_bias(weights.map_err(|cause| weight.error(cause))?.into())?;
        siblings::check(&layer, None, weights.ty()).map(|()| weights)
    }

    /// [`Weights::relative_error`] of what [`Self::quantize`] made of a layer.
    pub fn quantization_error(&self, layer: &str, weights: &Weights) -> Result<f64> {
        weights.relative_error(Layer::new(self, layer).weight()?.as_floats()?)
    }

    /// Every file that a load may depend on: the shards, their index and the configuration.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.files.paths().chain(self.config.paths.iter().map(PathBuf::as_path))
    }

    /// The names of the tensors in one of the [`paths`](Self::paths).
    pub fn tensors_in(&self, path: &Path) -> Vec<&str> {
        self.files.shards.iter().filter(|shard| shard.path == path).flat_map(|shard| shard.names()).collect()
    }

    /// Whether one of the [`paths`](Self::paths) holds nothing but a layer in packed form, and another has its original.
    pub fn is_packed_copy(&self, path: &Path, layer: &str) -> bool {
        let layer = Layer::new(self, layer);
        let Some([packed, _]) = layer.twins else { return false };
        packed.path == path && packed.names().all(|name| name.starts_with(&layer.name("")))
    }
}

/// Reads a layer, unless its settings or its tensors show that there is more to it than the convention covers.
fn load_as(layer: &Layer<'_>, convention: Convention, options: LoadOptions) -> Result<Weights> {
    // A packed file describes itself, whichever model's configuration is beside it.
    if convention != Convention::Packed {
        known_settings::check(layer.config(), convention)?;
        comfy::check(layer)?;
        if layer.given.is_none() {
            detect::check_activations(layer, convention)?;
        }
    }
    layer.start_reading();
    let weights = read(layer, convention, options)?;
    siblings::check(layer, Some(convention), weights.ty()).map(|()| weights)
}

fn read(layer: &Layer<'_>, convention: Convention, options: LoadOptions) -> Result<Weights> {
    layer.add_bias(match convention {
        Convention::Gptq | Convention::GptqV2 => gptq::load(layer)?.into(),
        Convention::Awq => gptq::load_awq(layer)?.into(),
        Convention::CompressedTensors => compressed_tensors::load(layer)?,
        Convention::Nf4 => bitsandbytes::load(layer)?.into(),
        Convention::Mxfp4 => scaled_floats::load_mxfp4(layer)?,
        Convention::Mxfp8 => scaled_floats::load_mxfp8(layer)?,
        Convention::Nvfp4 => scaled_floats::load_nvfp4(layer)?,
        Convention::Fp8Block => scaled_floats::load_bytes(layer, "weight_scale_inv")?.into(),
        Convention::Ternary => ternary::load(layer, options.columns)?.into(),
        Convention::Packed => {
            let weights = Weights::from_packed(layer)?;
            return match options.packing {
                Some(packing) if packing != weights.ty().packing => weights.repacked(packing),
                _ => Ok(weights),
            };
        }
    })
}

pub fn tensor_name(layer: &str, part: &str) -> String {
    let prefix = layer.trim_end_matches('.');
    if prefix.is_empty() { part.into() } else { format!("{prefix}.{part}") }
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
fn group_size(scales: Tensor<'_>, groups: usize, columns: usize, config: Settings<'_>) -> Result<usize> {
    if groups == 1 {
        // The size is plain, but a contradiction between the files is still worth a refusal.
        return config.sizes("group_size", |_| true).map(|_| columns);
    }
    let Sizes { stated, fitting } = config.sizes("group_size", |size| columns.div_ceil(size) == groups)?;
    let found = format!("it has {groups} groups for {columns} columns");
    let why = match fitting[..] {
        [size] => return Ok(size),
        [] if stated.is_empty() => match block_size::evident(groups, columns) {
            Ok(size) => return Ok(size),
            Err(doubt) => format!("{found}, and {doubt}; put a config.json with its group_size beside the file"),
        },
        [] => format!("{found}, and {config} says groups of {stated:?}"),
        _ => format!("{found}, which is ambiguous: {config} has rules for this layer with groups of {fitting:?}"),
    };
    Err(scales.error(why))
}
