//! The configurations of a grouped product: which are legal, and which are likely to be fast.
//!
//! The cost model sees it as a batch of dense products, each as high as a typical group.

use super::{Gating, Grouped, source};
use crate::gemm::{self, Accumulation, CostModel, Schedule, Tiling, Unit, Workload};
use crate::linear::{Config, Decoding};
use crate::{Device, Matrix};

/// The sizes of typical groups, as parts of the mean.
const SHARES: [f64; 6] = [0.55, 0.73, 0.91, 1.09, 1.27, 1.45];
/// The columns of the narrowest tile that suits a gate and an up part on every unit.
const GATED_COLUMNS: u32 = 128;

/// With groups of `share` times the mean.
fn workload(problem: &Grouped, decoding: Decoding, share: f64, device: &Device) -> Workload {
    let (operand, target) = (problem.operand(), device.target);
    let batches = problem.groups().min(problem.rows).max(1);
    let m = (share * f64::from(problem.rows) / f64::from(batches)).ceil().max(1.0) as u32;
    let n = if problem.swiglu.is_some() { (2 * problem.width()).max(GATED_COLUMNS) } else { problem.width() };
    let dense = Workload { batches, ..Workload::new([m, n, problem.x.columns], operand, problem.y.dtype) };

    let unit = dense.unit(target);
    let is_awkward = |name: &str, matrix: Matrix| {
        let matrix = source::along_k(name, matrix);
        let is_cut =
            name == "w" && problem.gating() == Some(Gating::Halves) && !problem.width().is_multiple_of(matrix.vector());
        // Rows that an index or a table finds need no registers, but TMA cannot fetch them either.
        let is_scattered = target.has_tma() && (problem.listed || name == "x" && problem.gathers);
        let is_crosswise = !matrix.is_row_major() && (is_cut || operand.bytes() != 2 && unit != Unit::Fma);
        is_scattered || is_crosswise || !matrix.has_descriptor()
    };
    let [x_converted, w_converted] = problem.is_converted();
    let through_registers = [
        x_converted || is_awkward("x", problem.x),
        w_converted || problem.w.matrix().is_some_and(|w| is_awkward("w", w)),
    ];
    let dense = Workload { through_registers, ..dense };
    let dense = problem.decoder(decoding).map_or(dense, |decoder| decoder.workload(dense));
    let is_exact_fp8 = operand.is_fp8() && problem.accumulation == Accumulation::Exact && target.has_wgmma();
    Workload { promotes: dense.promotes || is_exact_fp8 || problem.scaled_depth().is_some(), ..dense }
}

fn largest(problem: &Grouped, decoding: Decoding, device: &Device) -> Workload {
    workload(problem, decoding, SHARES[SHARES.len() - 1], device)
}

pub fn check(problem: &Grouped, config: &Config, device: &Device) -> Result<(), String> {
    let (tiling, workload) = (&config.tiling, largest(problem, config.decoding, device));
    match problem.decoder(config.decoding) {
        Some(decoder) => decoder.check(&workload, tiling, device)?,
        None if config.decoding == Decoding::InLoop => tiling.check(&workload, device)?,
        None => return Err("these weights and activations cannot be decoded that way".into()),
    }
    if tiling.splits > 1 || !tiling.persistent {
        return Err("a grouped product is persistent, and does not split K".into());
    }
    if let Some(depth) = problem.scaled_depth().filter(|&depth| tiling.tile_k > depth) {
        return Err(format!("tile_k must be at most {depth}, to stay within a block of scales"));
    }
    if problem.swiglu.is_some() && tiling.tile_n < 32 {
        return Err("tile_n must be at least 32, for the gate and the up part together".into());
    }
    if Schedule::new(&Workload { batches: 1, m: problem.rows, ..workload }, tiling).items() > Schedule::MAX_ITEMS {
        return Err(format!("one group could make more than {} tiles; use larger ones", Schedule::MAX_ITEMS));
    }
    Ok(())
}

pub fn resident_programs(problem: &Grouped, config: &Config, device: &Device) -> u32 {
    let workload = largest(problem, config.decoding, device);
    match problem.decoder(config.decoding) {
        Some(decoder) => device.sms * decoder.blocks_per_sm(&workload, &config.tiling, device),
        None => config.tiling.resident_programs(&workload, device),
    }
}

/// The workloads that a time is the mean of.
fn samples(problem: &Grouped, decoding: Decoding, device: &Device) -> [Workload; SHARES.len()] {
    SHARES.map(|share| workload(problem, decoding, share, device))
}

fn mean_microseconds(problem: &Grouped, samples: &[Workload], config: &Config, model: &CostModel) -> f64 {
    let decoder = problem.decoder(config.decoding);
    let time = |workload: &Workload| match decoder {
        Some(decoder) => decoder.microseconds(workload, &config.tiling, model),
        None => model.product(workload, &config.tiling, None),
    };
    samples.iter().map(time).sum::<f64>() / samples.len() as f64
}

pub fn microseconds(problem: &Grouped, config: &Config, model: &CostModel) -> f64 {
    mean_microseconds(problem, &samples(problem, config.decoding, &model.device), config, model)
}

pub fn candidates(problem: &Grouped, device: &Device) -> Vec<Config> {
    let model = CostModel::new(device);
    let mut costed: Vec<(f64, Config)> = Vec::new();
    for decoding in [Decoding::InLoop, Decoding::ScaledSums] {
        let (samples, decoder) = (samples(problem, decoding, device), problem.decoder(decoding));
        let workload = &samples[SHARES.len() - 1];
        let unit = workload.unit(device.target);
        let tilings = match decoder {
            Some(decoder) if unit != Unit::Fma => decoder.tilings(workload, device),
            _ if decoding == Decoding::InLoop => gemm::tilings(workload, device),
            _ => continue,
        };
        let deepest = problem.scaled_depth().unwrap_or(u32::MAX);
        for tiling in tilings.into_iter().filter(|tiling| tiling.splits == 1) {
            // Each of two products must still give every warp its 16 rows.
            let is_thin = tiling.swapped && tiling.block_shape()[0] < 16 * tiling.warps * problem.products();
            let (tile_n, tile_k) = (tiling.tile_n << u32::from(is_thin), tiling.tile_k.min(deepest));
            let config = Config { tiling: Tiling { tile_n, tile_k, persistent: true, ..tiling }, decoding };
            if check(problem, &config, device).is_ok() && costed.iter().all(|(_, other)| *other != config) {
                costed.push((mean_microseconds(problem, &samples, &config, &model), config));
            }
        }
    }
    gemm::best_tilings(costed, &largest(problem, Decoding::InLoop, device), |config| &mut config.tiling)
}
