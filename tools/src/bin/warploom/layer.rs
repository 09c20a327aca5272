//! The flags that name a layer of a checkpoint.

use std::path::{Path, PathBuf};

use clap::builder::{PossibleValuesParser, TypedValueParser};
use warploom_harness::failure::{InFile, Result};
use warploom_harness::files;
use warploom_kernels::weights;
use warploom_kernels::weights::checkpoint::{Checkpoint, Convention, LoadOptions};

use crate::named::RESULT;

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
    /// Opens the checkpoint for a command that will write to `out`. All its files are inputs, except that a folder may
    /// hold what the same command wrote earlier: `y`, or if the command `writes_layer`, a packed copy of the layer.
    pub fn open(&self, out: &Path, writes_layer: bool) -> Result<Checkpoint> {
        let checkpoint = Checkpoint::open(&self.weights).in_file(&self.weights)?;
        let is_earlier_output = |path: &Path| match writes_layer {
            true => self.format != Some(Convention::Packed) && checkpoint.is_packed_copy(path, &self.layer),
            false => self.layer != RESULT && checkpoint.tensors_in(path) == [RESULT],
        };
        checkpoint.paths().filter(|path| !is_earlier_output(path)).for_each(files::protect);
        files::check_outputs([out])?;
        Ok(checkpoint)
    }

    /// `columns` is K, for a buffer that does not record it.
    pub fn options(&self, columns: Option<usize>) -> LoadOptions {
        LoadOptions { convention: self.format, columns, packing: None }
    }
}
