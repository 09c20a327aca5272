//! What the configuration beside a checkpoint says of its quantization.

use std::borrow::Cow;
use std::path::Path;
use std::{fs, io};

use regex_lite::{Captures, Regex};
use serde_json::Value;

use crate::weights::{Error, Result};

/// `quantization_config` of `config.json`, or else `quantize_config.json`. Null if there is neither.
pub struct Config(Value);

impl Config {
    pub fn read(folder: &Path) -> Result<Self> {
        let model = read_json(folder, "config.json")?;
        let nested = [&model["quantization_config"], &model["text_config"]["quantization_config"]];
        match nested.into_iter().find(|config| config.is_object()) {
            Some(config) => Ok(Self(config.clone())),
            None => read_json(folder, "quantize_config.json").map(Self),
        }
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.0[key].as_str().map(str::to_lowercase)
    }

    pub fn flag(&self, key: &str) -> bool {
        self.0[key] == true
    }

    /// The values of a setting, for GPTQ and AWQ or among the weight schemes of compressed-tensors.
    pub fn sizes(&self, key: &str) -> Vec<usize> {
        self.schemes().chain([&self.0]).filter_map(|settings| size(&settings[key])).collect()
    }

    /// Whether it gives values for a setting, and every layer must have one of them.
    pub fn prescribes(&self, key: &str) -> bool {
        let has_exceptions = |name| self.0[name].as_object().is_some_and(|layers| !layers.is_empty());
        !self.sizes(key).is_empty() && !["dynamic", "extra_config"].into_iter().any(has_exceptions)
    }

    /// Whether every layer of compressed-tensors has zeros.
    pub fn is_asymmetric(&self) -> bool {
        self.schemes().next().is_some() && self.schemes().all(|scheme| scheme["symmetric"] == false)
    }

    /// Whether compressed-tensors rotates what goes into `layer`, or comes out of it, as the model runs.
    pub fn transforms(&self, layer: &str) -> bool {
        let names_it = |names: &Value| {
            let listed = names.as_array().map_or(std::slice::from_ref(names), Vec::as_slice);
            listed.iter().filter_map(Value::as_str).any(|name| match name.strip_prefix("re:") {
                Some(pattern) => Regex::new(&format!("^(?:{pattern})")).map_or(true, |it| it.is_match(layer)),
                None => name == layer || name == "Linear",
            })
        };
        let groups = groups_of(&self.0["transform_config"]);
        groups.filter_map(|group| group["apply"].as_array()).flatten().any(|transform| {
            matches!(transform["location"].as_str(), Some("input" | "output"))
                && names_it(&transform["targets"])
                && !names_it(&transform["ignore"])
        })
    }

    /// The rows and columns of a block of fp8 weights.
    pub fn block(&self) -> Option<[usize; 2]> {
        let blocks = self.schemes().map(|scheme| &scheme["block_structure"]).chain([&self.0["weight_block_size"]]);
        blocks.filter_map(|block| Some([size(&block[0])?, size(&block[1])?])).next()
    }

    fn schemes(&self) -> impl Iterator<Item = &Value> {
        groups_of(&self.0).map(|group| &group["weights"])
    }
}

fn groups_of(config: &Value) -> impl Iterator<Item = &Value> {
    config["config_groups"].as_object().into_iter().flat_map(|groups| groups.values())
}

pub fn size(value: &Value) -> Option<usize> {
    value.as_u64().and_then(|size| usize::try_from(size).ok()).filter(|&size| size > 0)
}

fn read_json(folder: &Path, name: &str) -> Result<Value> {
    let broken = |cause: &dyn std::fmt::Display| Error::new(format!("cannot read the {name} beside it: {cause}"));
    match fs::read_to_string(folder.join(name)) {
        Ok(text) => serde_json::from_str(&without_infinities(&text)).map_err(|cause| broken(&cause)),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Value::Null),
        Err(cause) => Err(broken(&cause)),
    }
}

/// Python writes numbers that JSON does not have. They become null, outside strings.
fn without_infinities(text: &str) -> Cow<'_, str> {
    let string_or_number = Regex::new(r#"("(?:\\.|[^"\\])*")|-?Infinity|NaN"#).expect("the pattern is valid");
    string_or_number.replace_all(text, |found: &Captures<'_>| found.get(1).map_or("null", |it| it.as_str()).to_owned())
}
