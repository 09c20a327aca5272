//! The configurations of a product with low-bit weights: which are legal, and which are likely to be fast.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Linear;
use super::decoder::{Decoder, ScalesAt};
use crate::Device;
use crate::gemm::{self, CostModel, Tiling, Unit, Workload};
use crate::weights::{Propagation, UNIT};

const SIDE: u32 = UNIT as u32;
/// With fewer tokens, writing all the weights out costs more than the product.
const MIN_TOKENS_AHEAD: u32 = 512;
/// Whoever quantizes is short of memory.
const MAX_BYTES_AHEAD: u64 = 1 << 29;
/// Beside tensor cores it seldom wins, and its many tilings would crowd the others out.
const MAX_CANDIDATES_AHEAD: usize = 2;
/// There it must also win by more than the cost model's error to be worth its workspace.
const MARGIN_AHEAD: f64 = 1.05;

/// Where the weights are decoded and scaled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Decoding {
    InLoop,
    /// In the loop, but with the scales on each step's sums.
    ScaledSums,
    /// In the loop, by a table in shared memory.
    SharedTable,
    /// By a kernel of its own, into the workspace.
    Ahead,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Config {
    pub tiling: Tiling,
    pub decoding: Decoding,
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let suffix = match self.decoding {
            Decoding::InLoop => "",
            Decoding::ScaledSums => "/scaled-sums",
            Decoding::SharedTable => "/shared-table",
            Decoding::Ahead => "/ahead",
        };
        write!(f, "{}{suffix}", self.tiling)
    }
}

/// `None` if the problem cannot be decoded so.
pub fn decoder(problem: &Linear, decoding: Decoding) -> Option<Decoder<'_>> {
    let plain = problem.decoder();
    match decoding {
        Decoding::InLoop => Some(plain),
        Decoding::ScaledSums => plain.scaling_steps().filter(|_| plain.scales_at == ScalesAt::Weights),
        Decoding::SharedTable => plain.sharing_table(),
        Decoding::Ahead => Some(plain).filter(|_| plain.scales_at != ScalesAt::Steps && plain.operand.bytes() > 1),
    }
}

pub fn workload(problem: &Linear, config: &Config) -> Workload {
    let (decoder, staging) = (decoder(problem, config.decoding).unwrap_or(problem.decoder()), problem.staging());
    let columns = (problem.weights.stored_columns() as u32).next_multiple_of(config.tiling.tile_k.max(1));
    let sizes = [problem.y.rows.max(1), problem.y.columns, columns * staging.parts()];
    let dense = Workload::new(sizes, decoder.operand, problem.y.dtype);
    match config.decoding {
        Decoding::Ahead => dense,
        _ => decoder.workload(dense),
    }
}

pub fn check(problem: &Linear, config: &Config, device: &Device) -> Result<(), String> {
    let decoder =
        decoder(problem, config.decoding).ok_or("these weights and activations cannot be decoded that way")?;
    let (tiling, workload) = (&config.tiling, workload(problem, config));
    if problem.x_layout != Propagation::None && tiling.tile_k < SIDE {
        return Err(format!("arranged activations need a tile_k of at least {SIDE}"));
    }
    match config.decoding {
        Decoding::Ahead => tiling.check(&workload, device),
        _ => decoder.check(&workload, tiling, device),
    }
}

fn expanded_bytes(workload: &Workload) -> u64 {
    u64::from(workload.n) * u64::from(workload.k) * u64::from(workload.dtype.bytes())
}

pub fn microseconds(problem: &Linear, config: &Config, model: &CostModel) -> f64 {
    let (workload, staging) = (workload(problem, config), problem.staging());
    let staged = if staging.is_needed() { model.copy(staging.copy().bytes()) } else { 0.0 };
    let moved = expanded_bytes(&workload) + problem.weights.code_bytes() as u64;
    staged
        + match decoder(problem, config.decoding).filter(|_| config.decoding != Decoding::Ahead) {
            Some(decoder) => decoder.microseconds(&workload, &config.tiling, model),
            None => model.copy(moved / 2) + model.product(&workload, &config.tiling, None),
        }
}

pub fn candidates(problem: &Linear, device: &Device) -> Vec<Config> {
    let model = CostModel::new(device);
    let with = |decoding| move |tiling| Config { tiling, decoding };
    let typical = |decoding| workload(problem, &with(decoding)(Tiling::new([SIDE; 3], 4, 1)));
    let mut costed = Vec::new();
    for decoding in [Decoding::InLoop, Decoding::ScaledSums, Decoding::SharedTable, Decoding::Ahead] {
        let (Some(decoder), typical) = (decoder(problem, decoding), typical(decoding)) else { continue };
        let is_fma = typical.unit(device.target) == Unit::Fma;
        let tilings = match decoding {
            Decoding::Ahead if typical.m < MIN_TOKENS_AHEAD || expanded_bytes(&typical) > MAX_BYTES_AHEAD => continue,
            Decoding::ScaledSums | Decoding::SharedTable if is_fma => continue,
            Decoding::Ahead => gemm::tilings(&typical, device),
            _ if is_fma && problem.x_layout == Propagation::None => gemm::tilings(&typical, device),
            _ => decoder.tilings(&typical, device),
        };
        let legal = tilings.into_iter().map(with(decoding)).filter(|config| check(problem, config, device).is_ok());
        let mut own: Vec<(f64, Config)> =
            legal.map(|config| (microseconds(problem, &config, &model), config)).collect();
        if decoding == Decoding::Ahead && !is_fma {
            own.sort_by(|a, b| a.0.total_cmp(&b.0));
            own.truncate(MAX_CANDIDATES_AHEAD);
            own.iter_mut().for_each(|(cost, _)| *cost *= MARGIN_AHEAD);
        }
        costed.extend(own);
    }
    gemm::best_tilings(costed, &typical(Decoding::InLoop), |config| &mut config.tiling)
}
