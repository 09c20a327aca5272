//! What the configuration beside a checkpoint says of its quantization.

use std::path::Path;
use std::{fs, io};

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

    /// The size of a GPTQ or AWQ group, unless single layers have their own.
    pub fn group_size(&self) -> Option<usize> {
        size(&self.0["group_size"])
    }

    /// The rows and columns of a block of fp8 weights.
    pub fn block(&self) -> Option<[usize; 2]> {
        let blocks = self.schemes().map(|scheme| &scheme["block_structure"]).chain([&self.0["weight_block_size"]]);
        blocks.filter_map(|block| Some([size(&block[0])?, size(&block[1])?])).next()
    }

    /// The values of a setting among the weight schemes of compressed-tensors.
    pub fn scheme_sizes(&self, key: &str) -> Vec<usize> {
        self.schemes().filter_map(|scheme| size(&scheme[key])).collect()
    }

    fn schemes(&self) -> impl Iterator<Item = &Value> {
        self.0["config_groups"]
            .as_object()
            .into_iter()
            .flat_map(|groups| groups.values())
            .map(|group| &group["weights"])
    }
}

pub fn size(value: &Value) -> Option<usize> {
    value.as_u64().and_then(|size| usize::try_from(size).ok()).filter(|&size| size > 0)
}

fn read_json(folder: &Path, name: &str) -> Result<Value> {
    let broken = |cause: &dyn std::fmt::Display| Error::new(format!("cannot read the {name} beside it: {cause}"));
    match fs::read(folder.join(name)) {
        Ok(bytes) => serde_json::from_slice(&bytes).map_err(|cause| broken(&cause)),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Value::Null),
        Err(cause) => Err(broken(&cause)),
    }
}
