//! Which of a configuration's rules for single layers concern one layer.

use regex_lite::Regex;
use serde_json::Value;

use super::config::Config;
use super::json::{entries, listed};

/// A table of settings, and the file that has it.
#[derive(Clone, Copy)]
pub struct Rule<'a> {
    pub file: &'static str,
    pub table: &'a Value,
}

/// Libraries take the first rule that matches, but tools that save a configuration sort its keys. So the order is not
/// trusted: every rule that matches is kept, and the layer's tensors must single out one value.
#[derive(Default)]
pub struct Rules<'a> {
    /// Those that hold for the layer, or may.
    pub applying: Vec<Rule<'a>>,
    /// Whether one of them is sure to name it, so that the model's general settings do not hold.
    pub is_named: bool,
    others: Vec<&'a Value>,
}

pub struct Scope<'a> {
    /// GPTQModel's `dynamic`, auto-round's `extra_config` and ModelOpt's `quantized_layers`.
    pub exceptions: Rules<'a>,
    /// The `config_groups` of compressed-tensors that quantize weights.
    pub schemes: Rules<'a>,
    /// Whether compressed-tensors rotates what goes into the layer, or comes out of it, as the model runs.
    pub is_transformed: bool,
}

/// Whether a name or a pattern covers the layer, from the least to the most specific.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Match {
    No,
    /// It is a class of modules, which a checkpoint does not record.
    Class,
    /// It may, as with a pattern that has a feature which is not supported here, such as a lookahead.
    Unknown,
    Pattern,
    Name,
}

impl<'a> Scope<'a> {
    pub fn of(config: &'a Config, layer: &str) -> Self {
        let (mut exceptions, mut schemes, mut is_transformed) = (Vec::new(), Vec::new(), false);
        for &(file, ref settings) in &config.files {
            let rule = |table| Rule { file, table };
            // `-:` marks layers that are not quantized, and those have no settings.
            for (pattern, table) in entries(&settings["dynamic"]).filter(|entry| !entry.0.starts_with("-:")) {
                exceptions.push((match_start(pattern.strip_prefix("+:").unwrap_or(pattern), layer), rule(table)));
            }
            for (name, table) in entries(&settings["extra_config"]).chain(entries(&settings["quantized_layers"])) {
                exceptions.push((match_anywhere(name, layer), rule(table)));
            }
            for (_, group) in entries(&settings["config_groups"]).filter(|entry| entry.1["weights"].is_object()) {
                let targets = &group["targets"];
                schemes
                    .push((if targets.is_null() { Match::Class } else { match_targets(targets, layer) }, rule(group)));
            }
            let transforms = entries(&settings["transform_config"]["config_groups"]);
            is_transformed |= transforms.flat_map(|(_, group)| listed(&group["apply"])).any(|it| acts_on(it, layer));
        }
        // auto-round also lists the layers that it left in 16 bits or more.
        exceptions.retain(|(_, rule)| rule.table["bits"].as_u64().is_none_or(|bits| bits < 16));
        Self { exceptions: Rules::of(exceptions), schemes: Rules::of(schemes), is_transformed }
    }
}

impl<'a> Rules<'a> {
    /// A name comes before a pattern, and a pattern before a class.
    fn of(matches: Vec<(Match, Rule<'a>)>) -> Self {
        let best = matches.iter().map(|entry| entry.0).max().unwrap_or(Match::No);
        let least = match best {
            Match::Name => Match::Name,
            Match::Pattern => Match::Unknown,
            _ => Match::Class,
        };
        let mut rules = Self { is_named: best >= Match::Pattern, ..Self::default() };
        for (found, rule) in matches {
            if found >= least { rules.applying.push(rule) } else { rules.others.push(rule.table) }
        }
        rules
    }

    /// The rules for other names, if none has this layer's.
    pub fn fallback(&self) -> impl Iterator<Item = &'a Value> {
        self.others.iter().copied().filter(|_| !self.is_named)
    }
}

/// Transforms of the weights are part of the stored values, and those of attention do not touch a linear layer.
fn acts_on(transform: &Value, layer: &str) -> bool {
    let is_elsewhere =
        matches!(transform["location"].as_str(), Some("weight_input" | "weight_output" | "k_cache" | "q_attn"));
    let is_ignored = match_targets(&transform["ignore"], layer) >= Match::Pattern;
    !is_elsewhere && !is_ignored && match_targets(&transform["targets"], layer) != Match::No
}

/// compressed-tensors lists names, patterns after `re:`, and classes such as `Linear`.
fn match_targets(targets: &Value, layer: &str) -> Match {
    let of_target = |target: &str| match target.strip_prefix("re:") {
        Some(pattern) => match_start(pattern, layer),
        None if target == layer => Match::Name,
        None if target.starts_with(char::is_uppercase) && !target.contains('.') => Match::Class,
        None => Match::No,
    };
    listed(targets).iter().filter_map(Value::as_str).map(of_target).max().unwrap_or(Match::No)
}

/// As Python's `re.search`. A model may list thousands of plain names, so those are not compiled.
fn match_anywhere(pattern: &str, layer: &str) -> Match {
    let is_plain = pattern.chars().all(|letter| letter.is_alphanumeric() || "._-".contains(letter));
    match is_plain {
        true if pattern == layer => Match::Name,
        true if format!(".{layer}.").contains(&format!(".{pattern}.")) => Match::Pattern,
        // `mlp.gate` may or may not be meant to cover `mlp.gate_proj`.
        true if layer.contains(pattern) => Match::Unknown,
        true => Match::No,
        false => match_regex(pattern, layer),
    }
}

/// As Python's `re.match`.
fn match_start(pattern: &str, layer: &str) -> Match {
    match_regex(&format!("^(?:{pattern})"), layer)
}

fn match_regex(pattern: &str, layer: &str) -> Match {
    match Regex::new(pattern).map(|regex| regex.is_match(layer)) {
        Ok(true) => Match::Pattern,
        Ok(false) => Match::No,
        Err(_) => Match::Unknown,
    }
}
