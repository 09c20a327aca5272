//! The flags that name a layer of a checkpoint.

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use warploom_kernels::weights::checkpoint::{Checkpoint, Convention, LoadOptions};
use warploom_kernels::weights::{self, Format, Packing, Weights};
use warploom_tools::failure::{InFile, Result};

#[derive(clap::Args)]
#[group(id = "checkpoint")]
pub struct Flags {
    /// A safetensors file, or a folder of them. A config.json beside it is read
    #[arg(long, value_name = "FILE")]
    pub weights: PathBuf,
    /// What the names of the layer's tensors start with
    #[arg(long, value_name = "PREFIX")]
    pub layer: String,
    /// How the layer is stored [default: what its tensors and config.json show]
    #[arg(long, value_name = "F", value_parser = conventions())]
    format: Option<Convention>,
}

fn conventions() -> impl TypedValueParser<Value = Convention> {
    PossibleValuesParser::new(Convention::NAMED.map(|(name, _)| name)).try_map(|name| name.parse::<Convention>())
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Layout {
    /// Row by row
    None,
    /// Tile by tile
    InterWarp,
    /// Tile by tile, and thread by thread inside each
    IntraWarp,
}

impl From<Layout> for weights::Propagation {
    fn from(layout: Layout) -> Self {
        match layout {
            Layout::None => Self::None,
            Layout::InterWarp => Self::InterWarp,
            Layout::IntraWarp => Self::IntraWarp,
        }
    }
}

impl Flags {
    /// `columns` is K, for a buffer that does not record it.
    pub fn load(&self, columns: Option<usize>) -> Result<Weights> {
        let options = LoadOptions { convention: self.format, columns, packing: None };
        Checkpoint::open(&self.weights).and_then(|file| file.load(&self.layer, options)).in_file(&self.weights)
    }

    pub fn quantize(&self, format: &Format, packing: Packing) -> Result<Weights> {
        Checkpoint::open(&self.weights)
            .and_then(|file| file.quantize(&self.layer, format, packing))
            .in_file(&self.weights)
    }
}
