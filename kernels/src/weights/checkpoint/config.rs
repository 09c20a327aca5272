//! What the configuration beside a checkpoint says of its quantization.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::json::{self, size};
use super::scope::{Rules, Scope};
use crate::weights::{Error, Result};

/// The files of Transformers, of AutoGPTQ and GPTQModel, of auto-round, of AutoAWQ and of ModelOpt.
const FILES: [&str; 5] =
    ["config.json", "quantize_config.json", "quantization_config.json", "quant_config.json", "hf_quant_config.json"];
/// Other names of a setting, and the name that it is read under.
const SYNONYMS: [(&str, &str); 4] =
    [("w_bit", "bits"), ("wbits", "bits"), ("q_group_size", "group_size"), ("method", "quant_method")];

pub struct Config {
    /// The settings of each file that has some, under its name.
    pub files: Vec<(&'static str, Value)>,
    pub paths: Vec<PathBuf>,
    /// Why a file could not be read.
    pub broken: Option<Error>,
}

impl Config {
    pub fn read(folder: &Path) -> Self {
        let mut config = Self { files: Vec::new(), paths: FILES.map(|name| folder.join(name)).into(), broken: None };
        for name in FILES {
            match json::read(folder, name).and_then(|file| settings_in(name, &file)) {
                Ok(settings) => config.files.extend(settings.map(|settings| (name, settings))),
                Err(cause) => _ = config.broken.get_or_insert(cause),
            }
        }
        config
    }
}

/// The table of quantization settings. `config.json` has it among the model's, and the other files may be nothing else.
fn settings_in(name: &str, file: &Value) -> Result<Option<Value>> {
    let keys = ["quantization_config", "compression_config"];
    let mut places: Vec<&Value> = keys.into_iter().flat_map(|key| [&file[key], &file["text_config"][key]]).collect();
    if name != "config.json" || !file.is_object() {
        places.extend([&file["quantization"], file]);
    }
    let Some(found) = places.into_iter().find(|place| !json::is_off(place)) else { return Ok(None) };
    let no_table = || Error::new(format!("cannot read the {name} beside it: its settings are not a JSON object"));
    let mut settings = found.as_object().ok_or_else(no_table)?.clone();
    for (synonym, key) in SYNONYMS {
        if let Some(value) = settings.get(synonym).cloned() {
            settings.entry(key).or_insert(value);
        }
    }
    Ok(Some(settings.into()))
}

/// What the configuration allows a layer's bits or group size to be.
pub struct Sizes {
    /// Empty if it does not say. A `group_size` of -1, for whole rows, is there as such.
    pub stated: Vec<i64>,
    /// Those that fit the layer's tensors.
    pub fitting: Vec<usize>,
}

/// The configuration as one load sees it. It prints as the files that it comes from.
#[derive(Clone, Copy)]
pub struct Settings<'a> {
    pub config: &'a Config,
    pub scope: &'a Scope<'a>,
    /// A caller who names the format gets by without the settings that are in doubt.
    pub is_format_given: bool,
}

impl<'a> Settings<'a> {
    pub fn check_readable(self) -> Result<()> {
        match &self.config.broken {
            Some(cause) if !self.is_format_given => {
                Err(Error::new(format!("{cause}; mend it, or choose with --format")))
            }
            _ => Ok(()),
        }
    }

    /// The meaning that all statements share. `read` gives those of one file, each with its key.
    pub fn agreed<T: PartialEq, Statements: IntoIterator<Item = (&'static str, T)>>(
        self,
        read: impl Fn(&'a Value) -> Statements,
    ) -> Result<Option<T>> {
        self.check_readable()?;
        let mut statements = self.config.files.iter().flat_map(|(name, file)| {
            read(file).into_iter().map(move |(key, meaning)| (meaning, format!("{name} has {key} {}", file[key])))
        });
        let Some((meaning, first)) = statements.next() else { return Ok(None) };
        match statements.find(|(other, _)| *other != meaning) {
            None => Ok(Some(meaning)),
            Some(_) if self.is_format_given => Ok(None),
            Some((_, second)) => Err(Error::new(format!("{first}, but {second}; mend one, or choose with --format"))),
        }
    }

    pub fn get<T: PartialEq>(self, key: &'static str, read: impl Fn(&'a Value) -> Option<T>) -> Result<Option<T>> {
        self.agreed(|file| read(&file[key]).map(|meaning| (key, meaning)))
    }

    pub fn text(self, key: &'static str) -> Result<Option<String>> {
        self.get(key, |text| text.as_str().map(str::to_lowercase))
    }

    /// The values that a setting may have for this layer: its own where a rule gives one, and else the model's.
    fn values<T: PartialEq + Copy>(self, key: &'static str, read: impl Fn(&Value) -> Option<T>) -> Result<Vec<T>> {
        let (of_model, Scope { exceptions, schemes, .. }) = (self.get(key, &read)?, self.scope);
        let of_exceptions = exceptions.applying.iter().filter_map(|rule| read(&rule.table[key]).or(of_model));
        let of_schemes = schemes.applying.iter().filter_map(|rule| read(&rule.table["weights"][key]));
        Ok(of_exceptions.chain(of_model.filter(|_| !exceptions.is_named)).chain(of_schemes).collect())
    }

    /// Whether a setting may be true for this layer. `None` if it is not given.
    pub fn flag(self, key: &'static str) -> Result<Option<bool>> {
        Ok(self.values(key, Value::as_bool)?.into_iter().max())
    }

    /// A layer that no rule names may have been renamed since it was quantized. So if the model's own value does not
    /// fit it, those of the rules for other names are tried.
    pub fn sizes(self, key: &'static str, fits: impl Fn(usize) -> bool) -> Result<Sizes> {
        let number = |value: &Value| value.as_f64().map(|number| number as i64);
        let keep_fitting = |values: &[i64]| {
            let sizes = values.iter().filter_map(|&value| usize::try_from(value).ok());
            Vec::from_iter(sizes.filter(|&size| size > 0 && fits(size)).collect::<BTreeSet<_>>())
        };
        let stated = Vec::from_iter(BTreeSet::from_iter(self.values(key, number)?));
        let mut fitting = keep_fitting(&stated);
        if fitting.is_empty() && !stated.is_empty() {
            let of_exceptions = self.scope.exceptions.fallback().map(|table| &table[key]);
            let of_schemes = self.scope.schemes.fallback().map(|table| &table["weights"][key]);
            fitting = keep_fitting(&Vec::from_iter(of_exceptions.chain(of_schemes).filter_map(number)));
        }
        Ok(Sizes { stated, fitting })
    }

    /// Whether something holds in every scheme of compressed-tensors that a layer of `bits` may have.
    pub fn every_scheme(self, bits: usize, holds: impl Fn(&Value) -> bool) -> bool {
        let (mut schemes, has_bits) = (self.schemes(), |scheme: &&Value| scheme["num_bits"] == bits);
        if schemes.iter().any(has_bits) {
            schemes.retain(has_bits);
        }
        !schemes.is_empty() && schemes.into_iter().all(holds)
    }

    /// The rows and columns that a block of fp8 weights may have, and whether every such layer is in blocks.
    pub fn blocks(self) -> Result<(Vec<[usize; 2]>, bool)> {
        let block = |sizes: &Value| Some([size(&sizes[0])?, size(&sizes[1])?]);
        // auto-round has the block as its group size.
        let own = [self.values("weight_block_size", block)?, self.values("group_size", block)?].concat();
        let is_rule = !own.is_empty() || self.every_scheme(8, |scheme| block(&scheme["block_structure"]).is_some());
        let of_schemes = self.schemes().into_iter().filter_map(|scheme| block(&scheme["block_structure"]));
        Ok((Vec::from_iter(BTreeSet::from_iter(of_schemes.chain(own))), is_rule))
    }

    /// How compressed-tensors may have quantized the weights of this layer.
    fn schemes(self) -> Vec<&'a Value> {
        let rules: &Rules<'a> = &self.scope.schemes;
        let groups =
            rules.applying.iter().map(|rule| rule.table).chain(rules.fallback().filter(|_| rules.applying.is_empty()));
        groups.map(|group| &group["weights"]).collect()
    }
}

impl fmt::Display for Settings<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.config.files.iter().map(|file| file.0).collect::<Vec<_>>().join(" or "))
    }
}
