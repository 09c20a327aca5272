//! `warploom bench`. Each suite prints its rows as they come, and returns them for `--json`.

mod compile;
pub mod corpus;
mod dense;

use std::path::PathBuf;

use serde::Serialize;
use warploom::Target;
use warploom_runtime::{Error, Gpu};
use warploom_tools::failure::{Failure, Result, note};
use warploom_tools::files;

use crate::device::{DEFAULT_TARGET, target_of};
use crate::matmul::{Shape, Tile};

/// The tilings that Triton's figures are the best of.
const TILES: [Tile; 5] = [
    Tile::new(Shape::new(128, 256, 64), 8, 3),
    Tile::new(Shape::new(128, 256, 64), 8, 4),
    Tile::new(Shape::new(128, 128, 64), 4, 4),
    Tile::new(Shape::new(64, 128, 64), 4, 5),
    Tile::new(Shape::new(64, 64, 128), 4, 5),
];

/// How many sets of inputs the launches rotate through: together more than any L2 cache holds.
fn rotations(input_bytes: usize) -> usize {
    150_000_000_usize.div_ceil(input_bytes.max(1)).clamp(2, 64)
}

#[derive(clap::Args)]
pub struct Command {
    /// [default: every suite that can run here]
    suite: Option<Suite>,
    /// Also write the results to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// The architecture to compile for [default: the GPU's for dense, sm_90 for compile]
    #[arg(long, value_name = "sm_NN")]
    target: Option<Target>,
    /// A tiling to time in place of the usual five; may be repeated
    #[arg(long, value_name = "BMxBNxBK:WARPS:STAGES")]
    tile: Vec<Tile>,
    /// For dense: a shape to time in place of the usual four; may be repeated
    #[arg(long, value_name = "MxNxK")]
    shape: Vec<Shape>,
    /// For dense: a prebuilt kernel with the same arguments, and the block of C that a program covers; may be repeated
    #[arg(long, value_name = "BMxBN=K.ptx")]
    variant: Vec<dense::Variant>,
    #[command(flatten)]
    corpus: corpus::Flags,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Suite {
    /// The compiler's time on the bundled kernels; needs no GPU
    Compile,
    /// A pointer-style bf16 matmul on large shapes
    Dense,
    /// The corpus kernels at sizes that fill the GPU; runs only when named, in a checkout
    Corpus,
}

#[derive(Serialize)]
struct Report {
    warploom: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    compile: Option<Table<compile::Figures>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dense: Option<Table<dense::Figures>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    corpus: Option<Table<corpus::Figures>>,
}

#[derive(Serialize)]
struct Table<Figures> {
    #[serde(skip_serializing_if = "Option::is_none")]
    gpu: Option<String>,
    target: String,
    rows: Vec<Row<Figures>>,
}

#[derive(Serialize)]
struct Row<Figures> {
    #[serde(skip_serializing_if = "Option::is_none")]
    shape: Option<String>,
    kernel: String,
    #[serde(flatten)]
    outcome: Outcome<Figures>,
}

/// A row that fails does not stop the others.
#[derive(Serialize)]
#[serde(untagged)]
enum Outcome<Figures> {
    Measured(Figures),
    Failed { failure: String },
}

impl<Figures: std::fmt::Display> Table<Figures> {
    fn new(gpu: Option<&Gpu>, target: Target) -> Self {
        Self { gpu: gpu.map(|gpu| gpu.name().to_owned()), target: target.to_string(), rows: Vec::new() }
    }

    /// Prints a row and keeps it.
    fn add(&mut self, shape: Option<Shape>, kernel: String, result: Result<Figures>) -> Result<()> {
        let shape = shape.map(|shape| shape.to_string());
        let outcome = result.map_or_else(|failure| Outcome::Failed { failure: failure.to_string() }, Outcome::Measured);
        let label = shape.iter().chain([&kernel]).map(|cell| format!("{cell:22}")).collect::<String>();
        match &outcome {
            Outcome::Measured(figures) => files::print(format_args!("{label}{figures}\n"))?,
            Outcome::Failed { failure } => files::print(format_args!("{label} {failure}\n"))?,
        }
        self.rows.push(Row { shape, kernel, outcome });
        Ok(())
    }

    fn failures(&self) -> usize {
        self.rows.iter().filter(|row| matches!(row.outcome, Outcome::Failed { .. })).count()
    }
}

impl Command {
    pub fn run(self) -> Result<()> {
        let tiles = if self.tile.is_empty() && self.variant.is_empty() { &TILES[..] } else { &self.tile };
        let mut report = Report { warploom: env!("CARGO_PKG_VERSION"), compile: None, dense: None, corpus: None };
        if self.includes(Suite::Compile) {
            report.compile = Some(compile::run(self.target.unwrap_or(DEFAULT_TARGET), tiles)?);
        }
        if let Some(gpu) = self.gpu_for(Suite::Dense)? {
            let target = self.target.map_or_else(|| target_of(&gpu), Ok)?;
            let shapes = if self.shape.is_empty() { &dense::SHAPES[..] } else { &self.shape };
            report.dense = Some(dense::run(&gpu, target, shapes, tiles, &self.variant)?);
        }
        if let Some(gpu) = self.gpu_for(Suite::Corpus)? {
            let target = self.target.map_or_else(|| target_of(&gpu), Ok)?;
            report.corpus = Some(corpus::run(&gpu, target, &self.corpus)?);
        }
        if let Some(path) = &self.json {
            files::write(path, (serde_json::to_string_pretty(&report).map_err(Failure::new)? + "\n").as_bytes())?;
        }
        let Report { compile, dense, corpus, .. } = report;
        let failures = [compile.map(|t| t.failures()), dense.map(|t| t.failures()), corpus.map(|t| t.failures())];
        match failures.into_iter().flatten().sum::<usize>() {
            0 => Ok(()),
            count => Err(Failure::new(format_args!("{count} of the rows above failed"))),
        }
    }

    fn includes(&self, suite: Suite) -> bool {
        self.suite.map_or(suite != Suite::Corpus, |chosen| chosen == suite)
    }

    /// The GPU, if `suite` is to run. Without one, a suite that was not asked for by name is skipped.
    fn gpu_for(&self, suite: Suite) -> Result<Option<Gpu>> {
        match self.includes(suite).then(Gpu::open).transpose() {
            Err(reason @ Error::Unavailable(_)) if self.suite.is_none() => {
                note(format_args!("skipped the suites that need a GPU, as {reason}"));
                Ok(None)
            }
            opened => opened.map_err(Failure::new),
        }
    }
}
