//! The JSON files beside a checkpoint, as Python and editors write them.

use std::borrow::Cow;
use std::path::Path;
use std::{fs, io};

use regex_lite::{Captures, Regex};
use serde_json::Value;

use crate::weights::{Error, Result};

/// Null if there is no such file.
pub fn read(folder: &Path, name: &str) -> Result<Value> {
    let broken = |cause: &dyn std::fmt::Display| Error::new(format!("cannot read the {name} beside it: {cause}"));
    let text = match fs::read_to_string(folder.join(name)) {
        Ok(text) => text,
        // A link that leads nowhere, as in a download that was cut short, stands for a file that should be there.
        Err(cause) if cause.kind() == io::ErrorKind::NotFound && !folder.join(name).is_symlink() => {
            return Ok(Value::Null);
        }
        Err(cause) => return Err(broken(&cause)),
    };
    let text = text.trim_start_matches('\u{feff}');
    serde_json::from_str(text).or_else(|_| serde_json::from_str(&without_infinities(text))).map_err(|it| broken(&it))
}

/// A whole number above 0, which Python may have written as a float.
pub fn size(value: &Value) -> Option<usize> {
    value.as_f64().filter(|size| *size >= 1.0 && size.fract() == 0.0).map(|size| size as usize)
}

/// The elements of a list, or a single value in its place.
pub fn listed(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

/// Nothing if `value` is not an object.
pub fn entries(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value))
}

/// Whether a setting is null, false or empty, which is how libraries write a feature that is not in use.
pub fn is_off(value: &Value) -> bool {
    match value {
        Value::Null | Value::Bool(false) => true,
        Value::String(text) => text.is_empty(),
        Value::Array(list) => list.is_empty(),
        Value::Object(table) => table.is_empty(),
        _ => false,
    }
}

/// Python writes numbers that JSON does not have. They become null, outside strings.
fn without_infinities(text: &str) -> Cow<'_, str> {
    let string_or_number = Regex::new(r#"("(?:\\.|[^"\\])*")|-?Infinity|NaN"#).expect("the pattern is valid");
    string_or_number.replace_all(text, |found: &Captures<'_>| found.get(1).map_or("null", |it| it.as_str()).to_owned())
}
