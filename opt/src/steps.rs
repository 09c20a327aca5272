//! What the command line can ask to run, and the text of `--pass-pipeline`.

use std::fmt::{self, Display};

use warploom_dialect::{Diagnostic, Ir, Strictness};
use warploom_passes::driver::pipeline;
use warploom_passes::driver::registry::{OptionInfo, OptionList, Pass, PassInfo};

use crate::Input;

/// The default pipeline goes by this name, as if it were one pass.
const DEFAULT_PIPELINE: &str = "warploom-compile";
/// The default pipeline without its placement, whose output is the form to edit by hand.
const UP_TO_PLACEMENT: &str = "warploom-schedule";
/// The ops that a pipeline may nest under. Every pass sees the whole module, so nesting changes nothing.
const ANCHORS: [&str; 3] = ["builtin.module", "tt.func", "any"];

/// A pass from outside Warploom.
pub struct CustomPass {
    pub name: &'static str,
    pub help: &'static str,
    pub options: &'static [OptionInfo],
    pub run: Box<RunPass>,
}

type RunPass = dyn Fn(&mut Ir, &OptionList<'_>, Input<'_>) -> Result<(), Diagnostic>;

/// A pass or a whole pipeline, with its options.
pub struct Step<'a> {
    pub name: &'static str,
    /// As the user gave them. They are known to be valid.
    pub options: String,
    pub action: Action<'a>,
}

pub enum Action<'a> {
    Pass(Pass),
    Compile(pipeline::Options),
    Schedule(pipeline::Options),
    Custom(&'a CustomPass),
}

/// A step as `--help` lists it.
pub struct Listing {
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub help: &'static str,
    pub options: &'static [OptionInfo],
}

pub fn listings(custom: &[CustomPass]) -> impl Iterator<Item = Listing> {
    let pipelines = [
        (DEFAULT_PIPELINE, "Runs every pass that `warploom compile` runs before it writes PTX"),
        (UP_TO_PLACEMENT, "Runs the same passes, but stops before buffers and barriers are placed"),
    ];
    let pipelines =
        pipelines.map(|(name, help)| Listing { name, aliases: &[], help, options: pipeline::Options::INFO });
    let listing = |&&PassInfo { name, aliases, help, options, .. }| Listing { name, aliases, help, options };
    let custom =
        custom.iter().map(|&CustomPass { name, help, options, .. }| Listing { name, aliases: &[], help, options });
    custom.chain(Pass::ALL.iter().map(listing)).chain(pipelines)
}

/// The name under which `--help` lists a step that may go by an alias.
pub fn main_name(name: &str, custom: &[CustomPass]) -> Result<&'static str, String> {
    let listing = listings(custom).find(|listing| listing.name == name || listing.aliases.contains(&name));
    listing.map(|listing| listing.name).ok_or_else(|| format!("unknown pass '{name}'; --help lists the passes"))
}

impl<'a> Step<'a> {
    pub fn new(name: &str, options: &str, custom: &'a [CustomPass]) -> Result<Self, String> {
        let name = main_name(name, custom)?;
        let action = match (PassInfo::find(name), custom.iter().find(|pass| pass.name == name)) {
            (Some(info), _) => info.with_options(options).map(Action::Pass),
            (_, Some(pass)) => OptionList::parse(options, pass.options).map(|_| Action::Custom(pass)),
            _ if name == DEFAULT_PIPELINE => pipeline::Options::parse(options).map(Action::Compile),
            _ => pipeline::Options::parse(options).map(Action::Schedule),
        };
        Ok(Self { name, options: options.into(), action: action.map_err(|cause| format!("{name}: {cause}"))? })
    }

    /// What the step asks of its input.
    pub fn strictness(&self) -> Strictness {
        match &self.action {
            Action::Pass(pass) => pass.strictness(),
            Action::Custom(_) => Strictness::OpaqueOps,
            Action::Compile(_) | Action::Schedule(_) => Strictness::Compilable,
        }
    }

    /// The passes that the step stands for on this module, if it is a pipeline.
    fn passes(&self, ir: &Ir) -> Option<Vec<Pass>> {
        match &self.action {
            Action::Compile(options) => Some([&pipeline::passes(ir, options).ok()?, pipeline::PLACEMENT].concat()),
            Action::Schedule(options) => pipeline::passes(ir, options).ok(),
            Action::Pass(_) | Action::Custom(_) => None,
        }
    }
}

/// As in a pipeline's text.
impl Display for Step<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Quotes mean nothing in an option, and a reproducer has the whole pipeline in quotes.
        let options = self.options.replace('"', "");
        match &self.action {
            Action::Pass(pass) => pass.fmt(f),
            _ if options.trim().is_empty() => f.write_str(self.name),
            _ => write!(f, "{}{{{}}}", self.name, options.split_whitespace().collect::<Vec<_>>().join(" ")),
        }
    }
}

/// The text that [`parse_pipeline`] reads as these steps.
pub fn spell(steps: impl IntoIterator<Item = impl Display>) -> String {
    format!("builtin.module({})", steps.into_iter().map(|step| step.to_string()).collect::<Vec<_>>().join(","))
}

/// What `--dump-pass-pipeline` prints. Which passes a pipeline has depends on its input, so only one that comes first is
/// spelled out.
pub fn dump(steps: &[Step<'_>], ir: &Ir) -> String {
    let mut lines: Vec<String> = steps.iter().map(Step::to_string).collect();
    if let Some(passes) = steps.first().and_then(|first| first.passes(ir)) {
        lines.splice(..1, passes.iter().map(Pass::to_string));
    }
    format!("Pass Manager with {} passes:\nbuiltin.module(\n  {}\n)", lines.len(), lines.join(",\n  "))
}

/// Reads `builtin.module(first, tt.func(second{name=value}))`.
pub fn parse_pipeline<'a>(text: &str, custom: &'a [CustomPass]) -> Result<Vec<Step<'a>>, String> {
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
            steps.push(Step::new(name, options, custom)?);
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
