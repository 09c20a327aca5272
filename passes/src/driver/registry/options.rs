//! Pass options in MLIR's spelling: `num-warps=4 target="cuda:90"`.

use std::fmt::{self, Display};
use std::str::FromStr;

/// One option of a pass.
#[derive(Debug)]
pub struct OptionInfo {
    /// The name in Rust. The command line has dashes for its underscores.
    pub field: &'static str,
    pub default: &'static str,
}

impl OptionInfo {
    pub(super) fn name(&self) -> String {
        self.field.replace('_', "-")
    }
}

impl Display for OptionInfo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.name(), self.default)
    }
}

/// The text of each option of one pass.
pub struct OptionList<'a> {
    values: Vec<(&'static OptionInfo, &'a str)>,
}

impl<'a> OptionList<'a> {
    /// A name with no value means `true`, and of two values for one name the later holds.
    pub fn parse(text: &'a str, known: &'static [OptionInfo]) -> Result<Self, String> {
        let mut values: Vec<_> = known.iter().map(|option| (option, option.default)).collect();
        for item in text.split_whitespace() {
            let (name, value) = item.split_once('=').unwrap_or((item, "true"));
            let Some(slot) = values.iter_mut().find(|(option, _)| option.name() == name) else {
                let names = known.iter().map(OptionInfo::name).collect::<Vec<_>>().join(", ");
                let choices =
                    if known.is_empty() { "it takes none".into() } else { format!("the options are {names}") };
                return Err(format!("unknown option '{name}'; {choices}"));
            };
            slot.1 = value.trim_matches(['"', '\'']);
        }
        Ok(Self { values })
    }

    pub fn get<T: FromStr<Err: Display>>(&self, field: &str) -> Result<T, String> {
        let found = self.values.iter().find(|(option, _)| option.field == field);
        let (option, text) = found.ok_or_else(|| format!("the pass declares no option '{field}'"))?;
        text.parse().map_err(|cause| format!("bad value '{text}' for '{}': {cause}", option.name()))
    }
}

/// A compute capability times ten. Unlike a `Target`, it need not be a GPU that PTX can be written for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capability(pub u32);

impl Display for Capability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cuda:{}", self.0)
    }
}

impl FromStr for Capability {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = text.strip_prefix("cuda:").and_then(|number| number.parse().ok());
        number.map(Self).ok_or("write `cuda:` and a compute capability, such as cuda:90")
    }
}
