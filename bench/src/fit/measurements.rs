//! The file of measurements. A line has a GPU, a product, and the microseconds of each of its candidates:
//!
//! ```text
//! SMS L2_BYTES MEMORY_GB_PER_S SUITE KERNEL MxNxK GROUPS NAME=MICROSECONDS ...
//! ```

use std::fmt::Write;

use clap::ValueEnum;
use serde_json::{Value, json};
use warploom_kernels::gemm::CostModel;
use warploom_kernels::{Device, Operation};

use crate::matmul::Shape;
use crate::{grouped, linear, mm};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
type Predictor = Box<dyn Fn(&CostModel) -> Vec<f64>>;

pub struct Product {
    pub device: Device,
    /// The suite and its kernel.
    pub kind: String,
    pub shape: Shape,
    /// These three go by candidate.
    pub names: Vec<String>,
    pub microseconds: Vec<f64>,
    pub predict: Predictor,
}

/// The lines for a report of `warploom bench --json`.
pub fn lines_of(report: &str) -> Result<String> {
    let (report, mut lines): (Value, _) = (serde_json::from_str(report)?, String::new());
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    for (key, suite) in [("mm", "mm"), ("models", "mm"), ("linear", "linear"), ("grouped", "grouped")] {
        let [sms, l2, rate] =
            ["sms", "l2_bytes", "memory_gigabytes_per_second"].map(|name| &report[key]["device"][name]);
        for row in list(&report[key]["rows"]).iter().filter(|row| row["candidates"].is_array()) {
            let (kernel, shape, groups) = (text(&row["kernel"]), text(&row["shape"]), list(&row["ends"]).len().max(1));
            write!(lines, "{sms} {l2} {rate} {suite} {kernel} {shape} {groups}")?;
            for candidate in list(&row["candidates"]) {
                if let Some(microseconds) = candidate["microseconds"].as_f64() {
                    write!(lines, " {}={microseconds:.2}", text(&candidate["name"]))?;
                }
            }
            lines.push('\n');
        }
    }
    Ok(lines)
}

pub fn parse(text: &str) -> Result<Vec<Product>> {
    let lines = text.lines().zip(1..).filter(|(line, _)| !line.starts_with('#'));
    lines.map(|(line, number)| product(line).map_err(|error| format!("line {number}: {error}").into())).collect()
}

fn product(line: &str) -> Result<Product> {
    let words: Vec<&str> = line.split_whitespace().collect();
    let [sms, l2, rate, suite, kernel, shape, groups, ref timed @ ..] = words[..] else {
        return Err("it is too short".into());
    };
    let device =
        Device { target: "sm_90".parse()?, sms: sms.parse()?, l2_bytes: l2.parse()?, memory_rate: rate.parse()? };
    let (mut names, mut microseconds) = (Vec::new(), Vec::new());
    for candidate in timed {
        let (name, time) = candidate.split_once('=').ok_or("a candidate has no time")?;
        names.push(name.to_owned());
        microseconds.push(time.parse()?);
    }
    let shape: Shape = shape.parse()?;
    let predict = match suite {
        "mm" => predictor(mm::Type::from_str(kernel, false)?.problem(shape), &names)?,
        "linear" => predictor(linear::Kind::from_str(kernel, false)?.problem(shape, None), &names)?,
        "grouped" => predictor(
            grouped::problem((grouped::Kind::from_str(kernel, false)?, groups.parse()?, shape), None),
            &names,
        )?,
        _ => return Err(format!("there is no suite {suite}").into()),
    };
    Ok(Product { device, kind: format!("{suite} {kernel}"), shape, names, microseconds, predict })
}

fn predictor<O: Operation + 'static>(problem: O, names: &[String]) -> Result<Predictor> {
    let configs: Vec<O::Config> =
        names.iter().map(|name| Ok(serde_json::from_value(config(name)?)?)).collect::<Result<_>>()?;
    Ok(Box::new(move |model| {
        configs.iter().filter_map(|config| problem.predicted_microseconds(config, model)).collect()
    }))
}

/// A configuration of any operation, from its name.
fn config(name: &str) -> Result<Value> {
    let parts: Vec<&str> = name.split('/').collect();
    let tile: Shape = parts[0].parse()?;
    let count = |letter: char| parts.iter().find_map(|part| part.strip_prefix(letter)?.parse().ok()).unwrap_or(1u32);
    let has = |word: &str| parts.contains(&word);
    let decodings = [("scaled-sums", "ScaledSums"), ("shared-table", "SharedTable"), ("ahead", "Ahead")];
    Ok(json!({
        "tiling": {
            "tile_m": tile.m, "tile_n": tile.n, "tile_k": tile.k,
            "warps": count('w'), "stages": count('s'), "ctas": count('c'), "splits": count('k'), "band": count('b'),
            "swapped": has("swapped"), "narrowed": has("narrowed"), "persistent": !has("once"),
        },
        "repack": [has("copy-a"), has("copy-b")],
        "decoding": decodings.into_iter().find(|(word, _)| has(word)).map_or("InLoop", |(_, variant)| variant),
    }))
}
