//! What the command line can ask to run, and the text of `--pass-pipeline`.

use warploom_dialect::Diagnostic;
use warploom_passes::driver::manager::PassManager;
use warploom_passes::driver::pipeline;
use warploom_passes::driver::registry::{OptionInfo, Pass, PassInfo};

/// The default pipeline goes by this name, as if it were one pass.
const DEFAULT_PIPELINE: &str = "warploom-compile";
/// The default pipeline without its placement, whose output is the form to edit by hand.
const UP_TO_PLACEMENT: &str = "warploom-schedule";
/// The ops that a pipeline may nest under. Every pass sees the whole module, so nesting changes nothing.
const ANCHORS: [&str; 3] = ["builtin.module", "tt.func", "any"];

#[derive(Debug, PartialEq)]
pub enum Step {
    Pass(Pass),
    DefaultPipeline(pipeline::Options),
    UpToPlacement(pipeline::Options),
}

/// A step as `--help` lists it.
pub struct Listing {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub help: &'static str,
    pub options: &'static [OptionInfo],
}

pub fn listings() -> impl Iterator<Item = Listing> {
    let pipelines = [
        (DEFAULT_PIPELINE, "Runs every pass that `warploom compile` runs before it writes PTX"),
        (UP_TO_PLACEMENT, "Runs the same passes, but stops before buffers and barriers are placed"),
    ];
    let pipelines =
        pipelines.map(|(name, help)| Listing { name, aliases: &[], help, options: pipeline::Options::INFO });
    let listing = |&&PassInfo { name, aliases, help, options, .. }| Listing { name, aliases, help, options };
    Pass::ALL.iter().map(listing).chain(pipelines)
}

impl Step {
    pub fn new(name: &str, options: &str) -> Result<Self, String> {
        let step = match PassInfo::find(name) {
            Some(info) => info.with_options(options).map(Self::Pass),
            None if name == DEFAULT_PIPELINE => pipeline::Options::parse(options).map(Self::DefaultPipeline),
            None if name == UP_TO_PLACEMENT => pipeline::Options::parse(options).map(Self::UpToPlacement),
            None => return Err(format!("unknown pass '{name}'; --help lists the passes")),
        };
        step.map_err(|cause| format!("{name}: {cause}"))
    }

    pub fn run(&self, manager: &mut PassManager<'_>) -> Result<(), Diagnostic> {
        match self {
            Self::Pass(pass) => manager.run(&[*pass]),
            Self::DefaultPipeline(options) => pipeline::run_in(manager, options),
            Self::UpToPlacement(options) => manager.run(&pipeline::passes(manager.ir, options)?),
        }
    }
}

/// Reads `builtin.module(first, tt.func(second{name=value}))`.
pub fn parse_pipeline(text: &str) -> Result<Vec<Step>, String> {
    let (mut steps, mut depth, mut rest) = (Vec::new(), 0usize, text.trim());
    while !rest.is_empty() {
        let (name, tail) = rest.split_at(rest.find(['(', ')', '{', ',']).unwrap_or(rest.len()));
        let name = name.trim();
        if let Some(inside) = tail.strip_prefix('(') {
            if !ANCHORS.contains(&name) {
                return Err(format!("passes cannot nest under '{name}'; use {}", ANCHORS.join(", ")));
            }
            (depth, rest) = (depth + 1, inside);
            continue;
        }
        let (options, tail) = match tail.strip_prefix('{') {
            Some(inside) => inside.split_once('}').ok_or(format!("the options of '{name}' have no closing '}}'"))?,
            None => ("", tail),
        };
        if !(name.is_empty() && options.is_empty()) {
            steps.push(Step::new(name, options)?);
        }
        rest = tail.trim_start();
        while let Some(outside) = rest.strip_prefix(')') {
            (depth, rest) = (depth.checked_sub(1).ok_or("a ')' closes nothing")?, outside.trim_start());
        }
        if !rest.is_empty() {
            rest = rest.strip_prefix(',').ok_or(format!("expected ',' before '{rest}'"))?;
        }
    }
    if depth == 0 { Ok(steps) } else { Err("a '(' is never closed".into()) }
}
