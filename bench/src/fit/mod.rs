//! Fits the constants of the cost model to measured candidates.
//!
//! What matters is the pick. So the fit weighs how much slower than the best the likely picks are, and the order of the
//! candidates that are close to the best, above the absolute times.

mod least_squares;
mod measurements;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use warploom_harness::failure::{Failure, InFile, Result};
use warploom_harness::files;
use warploom_kernels::gemm::{CostModel, Machine};

use measurements::Product;

/// Constants that come from a data sheet.
const GIVEN: [&str; 2] = ["tensor_flops", "f64_flops"];
/// A candidate that is predicted this much slower than another is `e` times less likely to be picked.
const PICK_SPREAD: f64 = 0.01;
/// The error of a candidate that is this much slower than the best counts half as much.
const CLOSE: f64 = 0.1;
const PICK_WEIGHT: f64 = 3.0;
const ABSOLUTE_WEIGHT: f64 = 0.3;
/// Keeps the constants that no measurement depends on where they are, and the others plausible.
const CHANGE_WEIGHT: f64 = 0.03;

/// Adds `reports` to the file of `measurements`, fits, and writes the file of `constants`.
pub fn run(reports: &[PathBuf], measurements: &Path, constants: &Path) -> Result<()> {
    let mut text = fs::read_to_string(measurements).in_file(measurements)?;
    for report in reports {
        text += &measurements::lines_of(&files::read_text(report)?).in_file(report)?;
    }
    let products = measurements::parse(&text).in_file(measurements)?;
    files::write(measurements, text.as_bytes())?;

    let start: BTreeMap<String, f64> =
        serde_json::from_str(&fs::read_to_string(constants).in_file(constants)?).in_file(constants)?;
    let changed = |logarithms: &[f64]| -> BTreeMap<&str, f64> {
        let scaled = start.iter().zip(logarithms).map(|((name, value), change)| {
            (name.as_str(), if GIVEN.contains(&name.as_str()) { *value } else { value * change.exp() })
        });
        scaled.collect()
    };
    let machine =
        |logarithms: &[f64]| serde_json::to_value(changed(logarithms)).and_then(serde_json::from_value::<Machine>);
    let unchanged = vec![0.0; start.len()];
    print_picks("before", &products, &machine(&unchanged).in_file(constants)?)?;

    let best = least_squares::minimize(unchanged, |logarithms| {
        let machine = machine(logarithms).expect("the same names made a machine before");
        let changes = logarithms.iter().map(|change| CHANGE_WEIGHT * change);
        products.iter().flat_map(|product| residuals(product, &machine)).chain(changes).collect()
    });
    print_picks("after", &products, &machine(&best).map_err(Failure::new)?)?;
    let round = |(name, value): (&str, f64)| (name.to_owned(), format!("{value:.3e}").parse().unwrap_or(value));
    let rounded: BTreeMap<String, f64> = changed(&best).into_iter().map(round).collect();
    files::write(constants, (serde_json::to_string_pretty(&rounded).map_err(Failure::new)? + "\n").as_bytes())
}

fn least(values: &[f64]) -> f64 {
    values.iter().copied().fold(f64::INFINITY, f64::min)
}

fn weighted_mean(values: &[f64], weights: &[f64]) -> f64 {
    values.iter().zip(weights).map(|(value, weight)| value * weight).sum::<f64>() / weights.iter().sum::<f64>()
}

fn residuals(product: &Product, hopper: &Machine) -> Vec<f64> {
    let (predicted, measured) = ((product.predict)(&CostModel::with(&product.device, hopper)), &product.microseconds);
    let (best, best_predicted) = (least(measured), least(&predicted));
    let losses: Vec<f64> = measured.iter().map(|time| (time / best).ln()).collect();
    let errors: Vec<f64> =
        predicted.iter().zip(measured).map(|(predicted, measured)| (predicted / measured).ln()).collect();
    let weights: Vec<f64> = losses.iter().map(|loss| CLOSE / (CLOSE + loss)).collect();
    let chances: Vec<f64> = predicted.iter().map(|time| (best_predicted / time).powf(PICK_SPREAD.recip())).collect();

    let bias = weighted_mean(&errors, &weights);
    let of_order = errors.iter().zip(&weights).map(|(error, weight)| weight * (error - bias));
    of_order.chain([ABSOLUTE_WEIGHT * bias, PICK_WEIGHT * weighted_mean(&losses, &chances)]).collect()
}

/// For each kind of product, how much longer the model's pick takes than the best candidate.
fn print_picks(when: &str, products: &[Product], hopper: &Machine) -> Result<()> {
    let mut by_kind = BTreeMap::<&str, Vec<(f64, String)>>::new();
    for product in products {
        let predicted = (product.predict)(&CostModel::with(&product.device, hopper));
        let pick = predicted.iter().position(|&time| time == least(&predicted)).unwrap_or_default();
        let loss = 100.0 * (product.microseconds[pick] / least(&product.microseconds) - 1.0);
        by_kind.entry(&product.kind).or_default().push((loss, format!("{} as {}", product.shape, product.names[pick])));
    }
    by_kind.into_iter().try_for_each(|(kind, mut losses)| {
        losses.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (count, mean) = (losses.len(), losses.iter().map(|(loss, _)| loss).sum::<f64>() / losses.len() as f64);
        let worst = Vec::from_iter(losses.iter().take(3).map(|(loss, product)| format!("{loss:.1}% for {product}")));
        files::print(format_args!("{when}: {count} of {kind} lose {mean:.1}%; {}\n", worst.join(", ")))
    })
}
