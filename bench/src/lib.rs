//! Internal to Warploom: the suites of `warploom bench`.
//!
//! Each suite prints its rows as they come, and returns them for `--json`.

mod chart;
mod compile;
mod corpus;
mod dense;
pub mod fit;
mod grouped;
mod host;
mod library;
mod linear;
pub mod matmul;
mod mm;
mod report;

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use serde::{Deserialize, Serialize};
use warploom::Target;
use warploom_harness::device::{DEFAULT_TARGET, target_of};
use warploom_harness::failure::{Failure, InFile, Result, note};
use warploom_harness::files;
use warploom_runtime::tuner::Rig;
use warploom_runtime::{Error, Gpu};

use crate::matmul::{Shape, Tile};
use crate::report::Report;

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
    Rig::rotations(input_bytes as u64)
}

#[derive(clap::Args)]
pub struct Command {
    /// [default: compile, and with a GPU dense and mm]
    suite: Option<Suite>,
    /// Also write the results to this file
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
    /// Also draw the results of mm in this SVG file
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Run nothing, and draw the chart from what --json wrote earlier
    #[arg(long, value_name = "FILE", requires = "chart", conflicts_with_all = ["suite", "json"])]
    from: Option<PathBuf>,
    /// For compile, dense and corpus: the architecture to compile for [default: the GPU's, and sm_90 for compile]
    #[arg(long, value_name = "sm_NN")]
    target: Option<Target>,
    /// A tiling to time in place of the usual five; may be repeated
    #[arg(long, value_name = "BMxBNxBK:WARPS:STAGES")]
    tile: Vec<Tile>,
    /// A shape to time in place of the usual ones; may be repeated
    #[arg(long, value_name = "MxNxK")]
    shape: Vec<Shape>,
    /// For the library's suites: time this many shapes too, drawn from the layers of real models
    #[arg(long, value_name = "N", default_value_t = 0)]
    draw: usize,
    /// Fixes what --draw draws
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// For mm and models: the types to time in place of the usual ones
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',')]
    types: Vec<mm::Type>,
    /// For linear and pack: the formats to time in place of all
    #[arg(long = "format", value_name = "FORMAT", value_delimiter = ',')]
    formats: Vec<linear::Kind>,
    /// For the library's suites: leave out this many rows, to go on from a run that was cut short
    #[arg(long, value_name = "N", default_value_t = 0)]
    start: usize,
    /// For dense: a prebuilt kernel with the same arguments, and the block of C that a program covers or `persistent`; may be repeated
    #[arg(long, value_name = "BMxBN=K.ptx")]
    variant: Vec<dense::Variant>,
    #[command(flatten)]
    corpus: corpus::Flags,
    #[command(flatten)]
    grouped: grouped::Flags,
    #[command(flatten)]
    library: library::Flags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Suite {
    /// The compiler's time on the bundled kernels; needs no GPU
    Compile,
    /// A pointer-style bf16 matmul on large shapes
    Dense,
    /// The corpus kernels at sizes that fill the GPU; runs only when named, in a checkout
    Corpus,
    /// The library's dense products, tuned, beside cuBLAS
    Mm,
    /// The same on twenty layers of real models, to judge the untuned pick; runs only when named
    Models,
    /// The library's products with low-bit weights, tuned; runs only when named
    Linear,
    /// The library's grouped products, tuned; runs only when named
    Grouped,
    /// Quantizing and repacking a layer; needs no GPU, and runs only when named
    Pack,
    /// The library's time on the CPU: a first call, tuning, and a warm call; runs only when named
    Host,
}

#[derive(Serialize)]
struct Table<Figures> {
    #[serde(skip_serializing_if = "Option::is_none")]
    gpu: Option<String>,
    target: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    device: Option<DeviceFacts>,
    rows: Vec<Row<Figures>>,
}

/// What the cost model knew of the GPU.
#[derive(Serialize)]
struct DeviceFacts {
    sms: u32,
    l2_bytes: u64,
    memory_gigabytes_per_second: u32,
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
        let device = gpu.and_then(|gpu| gpu.device(None).ok()).map(|device| DeviceFacts {
            sms: device.sms,
            l2_bytes: device.l2_bytes,
            memory_gigabytes_per_second: device.memory_rate,
        });
        Self { gpu: gpu.map(|gpu| gpu.name().to_owned()), target: target.to_string(), device, rows: Vec::new() }
    }

    /// Prints a row and keeps it.
    fn add(&mut self, shape: Option<Shape>, kernel: String, result: Result<Figures>) -> Result<()> {
        let shape = shape.map(|shape| shape.to_string());
        let outcome = result.map_or_else(|failure| Outcome::Failed { failure: failure.to_string() }, Outcome::Measured);
        let label = shape.iter().chain([&kernel]).map(|cell| format!("{cell:18} ")).collect::<String>();
        match &outcome {
            Outcome::Measured(figures) => files::print(format_args!("{label}{figures}\n"))?,
            Outcome::Failed { failure } => files::print(format_args!("{label} {failure}\n"))?,
        }
        self.rows.push(Row { shape, kernel, outcome });
        Ok(())
    }

    /// Keeps the rows so far, in case a later candidate ends the process.
    fn checkpoint(&self, report: &Report, name: &str) -> Result<()>
    where
        Figures: Serialize,
    {
        report.set(name, self)?;
        report.checkpoint()
    }

    /// The rows that did not fail, each with its kernel.
    fn measured(&self) -> impl Iterator<Item = (&str, &Figures)> {
        self.rows.iter().filter_map(|row| match &row.outcome {
            Outcome::Measured(figures) => Some((row.kernel.as_str(), figures)),
            Outcome::Failed { .. } => None,
        })
    }
}

impl Command {
    pub fn run(mut self) -> Result<()> {
        self.shape.extend(mm::shapes::draw(self.draw, self.seed));
        if let (Some(from), Some(chart)) = (&self.from, &self.chart) {
            return redraw(from, chart);
        }
        if self.chart.is_some() && !self.includes(Suite::Mm) {
            return Err(Failure::new("--chart draws the results of mm, so it needs that suite"));
        }
        files::check_outputs(self.json.iter().chain(&self.chart).map(PathBuf::as_path))?;
        let report = Report::new(self.json.as_deref());
        self.run_compiler_suites(&report)?;
        self.run_library_suites(&report)?;
        report.write()?;
        if let (Some(path), Some(table)) = (&self.chart, report.table("mm")) {
            files::write(path, chart::draw(&chart::Results::deserialize(table).map_err(Failure::new)?).as_bytes())?;
        }
        match report.failures() {
            0 => Ok(()),
            count => Err(Failure::new(format_args!("{count} of the rows above failed"))),
        }
    }

    fn run_compiler_suites(&self, report: &Report) -> Result<()> {
        let tiles = if self.tile.is_empty() && self.variant.is_empty() { &TILES[..] } else { &self.tile };
        if self.includes(Suite::Dense) {
            self.shape
                .iter()
                .try_for_each(|shape| shape.check_for_bundled())
                .map_err(|why| Failure::at("--shape", why))?;
        }
        if self.includes(Suite::Compile) {
            report.set("compile", &compile::run(self.target.unwrap_or(DEFAULT_TARGET), tiles)?)?;
        }
        if let Some(gpu) = self.gpu_for(Suite::Dense)? {
            let target = self.target.map_or_else(|| target_of(&gpu), Ok)?;
            report.set("dense", &dense::run(&gpu, target, self.shapes_or(&dense::SHAPES), tiles, &self.variant)?)?;
        }
        if let Some(gpu) = self.gpu_for(Suite::Corpus)? {
            let target = self.target.map_or_else(|| target_of(&gpu), Ok)?;
            report.set("corpus", &corpus::run(&gpu, target, &self.corpus)?)?;
        }
        Ok(())
    }

    fn run_library_suites(&self, report: &Report) -> Result<()> {
        for (suite, name) in [(Suite::Mm, "mm"), (Suite::Models, "models")] {
            let Some(gpu) = self.gpu_for(suite)? else { continue };
            let (session, mut table) =
                (library::Session::new(&gpu, &self.library, report)?, Table::new(Some(&gpu), target_of(&gpu)?));
            let cases = mm::cases(suite == Suite::Models, &self.types, &self.shape);
            mm::run(&session, cases.get(self.start..).unwrap_or_default(), &mut table, &mut |table| {
                table.checkpoint(report, name)
            })?;
        }
        if let Some(gpu) = self.gpu_for(Suite::Linear)? {
            let (session, mut table) =
                (library::Session::new(&gpu, &self.library, report)?, Table::new(Some(&gpu), target_of(&gpu)?));
            let cases = linear::cases(&self.formats, &self.shape);
            linear::run(&session, cases.get(self.start..).unwrap_or_default(), &mut table, &mut |table| {
                table.checkpoint(report, "linear")
            })?;
        }
        if let Some(gpu) = self.gpu_for(Suite::Grouped)? {
            let (session, mut table) =
                (library::Session::new(&gpu, &self.library, report)?, Table::new(Some(&gpu), target_of(&gpu)?));
            let cases = self.grouped.cases(&self.shape);
            grouped::run(&session, cases.get(self.start..).unwrap_or_default(), &mut table, &mut |table| {
                table.checkpoint(report, "grouped")
            })?;
        }
        if self.includes(Suite::Pack) {
            let mut table = Table::new(None, DEFAULT_TARGET);
            linear::run_packing(&self.formats, &self.shape, &mut table)?;
            report.set("pack", &table)?;
        }
        if let Some(gpu) = self.gpu_for(Suite::Host)? {
            let mut table = Table::new(Some(&gpu), target_of(&gpu)?);
            host::run(&gpu, self.shapes_or(&host::SHAPES), &mut table)?;
            report.set("host", &table)?;
        }
        Ok(())
    }

    fn shapes_or<'a>(&'a self, usual: &'a [Shape]) -> &'a [Shape] {
        if self.shape.is_empty() { usual } else { &self.shape }
    }

    fn includes(&self, suite: Suite) -> bool {
        self.suite.map_or(matches!(suite, Suite::Compile | Suite::Dense | Suite::Mm), |chosen| chosen == suite)
    }

    /// The GPU, if `suite` is to run. Without one, a suite that was not asked for by name is skipped.
    fn gpu_for(&self, suite: Suite) -> Result<Option<Gpu>> {
        match self.includes(suite).then(Gpu::open).transpose() {
            Err(reason @ Error::Unavailable(_)) if self.suite.is_none() => {
                let name = suite.to_possible_value().unwrap_or_default();
                note(format_args!("skipped {}, as {reason}", name.get_name()));
                Ok(None)
            }
            opened => opened.map_err(Failure::new),
        }
    }
}

fn redraw(from: &Path, chart: &Path) -> Result<()> {
    let report: serde_json::Value = serde_json::from_str(&files::read_text(from)?).in_file(from)?;
    if report["version"].as_u64().is_some_and(|version| version > report::VERSION.into()) {
        return Err("a later Warploom wrote this report; upgrade to draw it").in_file(from);
    }
    let table = report.get("mm").ok_or("it has no results of mm; `bench mm --json FILE` writes them").in_file(from)?;
    files::write(chart, chart::draw(&chart::Results::deserialize(table).in_file(from)?).as_bytes())
}
