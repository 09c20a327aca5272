//! The tilings that are worth trying.

use std::ops::RangeInclusive;

use super::{Resources, Schedule, Tiling, Unit, Workload};
use crate::Device;

/// Tuning compiles and times this many.
const MAX_CANDIDATES: usize = 20;
/// Of those, this many differ from a better one only in their bands.
const BAND_VARIANTS: usize = 2;
/// The model may be wrong, so a tiling counts as this much slower for each twin of it that is on the list.
const TWIN_PENALTY: f64 = 0.1;
/// What the model takes to be this much slower than the best is not timed.
const HOPELESS: f64 = 1.75;

/// An M above this gains nothing from being the dot's right side, unless that is narrowed.
const MAX_SWAPPED_M: u32 = 256;
const SPLITS: [u32; 10] = [2, 3, 4, 5, 6, 7, 8, 12, 16, 32];
/// A part of K must be long enough to fill the pipeline.
const MIN_SPLIT_STEPS: u32 = 4;

/// A slot is let go one step late, so a producer needs three to be ahead at all.
const WGMMA_STAGES: RangeInclusive<u32> = 3..=16;

/// The choices for one unit.
struct Menu {
    /// A thread block's rows, columns and warps.
    blocks: &'static [[u32; 3]],
    step_bytes: &'static [u32],
    /// `None` for the [deepest rings](deepest_rings).
    stages: Option<&'static [u32]>,
    ctas: &'static [u32],
}

const LARGE_FIRST: &[[u32; 3]] = &[
    [128, 256, 8],
    [256, 128, 8],
    [128, 128, 8],
    [128, 128, 4],
    [64, 256, 4],
    [128, 64, 8],
    [64, 128, 4],
    [64, 64, 4],
    [128, 32, 8],
    [64, 32, 4],
    [128, 16, 8],
    [64, 16, 4],
    [128, 8, 8],
    [64, 8, 4],
    [128, 192, 8],
    [128, 160, 8],
    [256, 96, 8],
    [128, 96, 8],
    [64, 192, 4],
    [64, 96, 4],
    [128, 48, 8],
    [64, 48, 4],
];

/// A thread block's rows, the columns that it is narrowed from at most, and its warps.
const NARROWED: &[[u32; 3]] = &[[128, 256, 8], [256, 128, 8], [64, 256, 4]];

const IN_REGISTERS: &[[u32; 3]] = &[
    [128, 256, 8],
    [256, 128, 8],
    [128, 128, 8],
    [128, 128, 4],
    [128, 64, 4],
    [64, 128, 4],
    [64, 64, 4],
    [32, 128, 4],
    [32, 64, 4],
    [64, 32, 4],
    [32, 32, 4],
    [16, 128, 4],
    [16, 64, 4],
    [64, 16, 4],
];

fn menu(unit: Unit) -> Menu {
    match unit {
        Unit::Wgmma => Menu { blocks: LARGE_FIRST, step_bytes: &[128, 256], stages: None, ctas: &[1, 2, 4] },
        Unit::Tcgen05 => Menu { blocks: LARGE_FIRST, step_bytes: &[128, 256], stages: Some(&[3, 4, 6, 8]), ctas: &[1] },
        Unit::MmaSync => {
            Menu { blocks: IN_REGISTERS, step_bytes: &[64, 128, 256], stages: Some(&[3, 4, 5]), ctas: &[1] }
        }
        Unit::Fma => Menu { blocks: IN_REGISTERS, step_bytes: &[64, 128], stages: Some(&[2, 3, 4]), ctas: &[1] },
    }
}

/// Every tiling on the menu that fits the device, each with the band that suits it.
pub fn tilings(workload: &Workload, device: &Device) -> Vec<Tiling> {
    let unit = workload.unit(device.target);
    let menu = menu(unit);
    // FMA widens narrow operands first.
    let element_bytes = if unit == Unit::Fma { workload.sum_bytes() } else { workload.dtype.bytes() };
    let mut depths =
        Vec::from_iter(menu.step_bytes.iter().map(|bytes| (bytes / element_bytes).max(32 / workload.dtype.bytes())));
    depths.dedup();
    let mut found = Vec::new();
    for shape in shapes(&menu, workload, device) {
        for &tile_k in &depths {
            let blocks_of = |tiling: &Tiling| {
                tiling.check(workload, device).ok().map(|()| Resources::of(tiling, workload, device).blocks_per_sm())
            };
            let rings = match menu.stages {
                Some(stages) => stages
                    .iter()
                    .map(|&stages| Tiling { tile_k, stages, ..shape })
                    .filter(|it| blocks_of(it).is_some())
                    .collect(),
                None => deepest_rings(Tiling { tile_k, ..shape }, WGMMA_STAGES, blocks_of),
            };
            for whole in rings {
                let split = splits(whole, &SPLITS, workload, whole.resident_programs(workload, device));
                let legal = split.filter(|tiling| tiling.check(workload, device).is_ok());
                found.extend([whole].into_iter().chain(legal).map(|tiling| with_band(tiling, workload, device)));
            }
        }
    }
    found
}

/// `shape` with the deepest ring that leaves an SM room for one thread block, for two, and so on. `blocks_of` gives that number,
/// or `None` for a tiling that does not fit.
pub fn deepest_rings(
    shape: Tiling,
    stages: RangeInclusive<u32>,
    blocks_of: impl Fn(&Tiling) -> Option<u32>,
) -> Vec<Tiling> {
    let with_blocks = |stages| Some(Tiling { stages, ..shape }).and_then(|tiling| Some((tiling, blocks_of(&tiling)?)));
    let mut rings: Vec<(Tiling, u32)> = stages.map_while(with_blocks).collect();
    rings.reverse();
    rings.dedup_by_key(|&mut (_, blocks)| blocks);
    rings.into_iter().map(|(tiling, _)| tiling).collect()
}

fn shapes(menu: &Menu, workload: &Workload, device: &Device) -> Vec<Tiling> {
    let may_swap = workload.unit(device.target).is_asynchronous() && workload.m <= MAX_SWAPPED_M;
    let is_copied_whole = workload.through_registers == [false; 2] && !workload.is_split_precision();
    let persistent = workload.has_producer(device.target);
    let mut shapes = Vec::new();
    for &[rows, columns, warps] in menu.blocks {
        for &ctas in menu.ctas.iter().filter(|&&ctas| ctas == 1 || is_copied_whole) {
            for swapped in [false, true].into_iter().filter(|&swapped| may_swap || !swapped) {
                let [tile_m, tile_n] = if swapped { [columns, rows * ctas] } else { [rows * ctas, columns] };
                let tiling = Tiling { ctas, swapped, persistent, ..Tiling::new([tile_m, tile_n, 1], warps, 1) };
                shapes.extend(suits(&tiling, workload, device).then_some(tiling));
            }
        }
    }
    shapes.extend(narrowed_shapes(workload, device));
    shapes
}

/// For each number of tiles along a side, the narrowest that cover it.
fn narrowed_shapes(workload: &Workload, device: &Device) -> Vec<Tiling> {
    let mut shapes = Vec::new();
    for (swapped, ctas) in [false, true].into_iter().flat_map(|swapped| [(swapped, 1), (swapped, 2)]) {
        let (side, size) = if swapped { (0, workload.m) } else { (1, workload.n) };
        let Some(step) = workload.narrowing_steps[side] else { continue };
        for &[rows, most, warps] in NARROWED {
            let is_narrowest =
                |&columns: &u32| columns == step || size.div_ceil(columns - step) > size.div_ceil(columns);
            for columns in
                (step..most).step_by(step as usize).filter(|columns| !columns.is_power_of_two()).filter(is_narrowest)
            {
                let [tile_m, tile_n] = if swapped { [columns, rows * ctas] } else { [rows * ctas, columns] };
                let tiling = Tiling { ctas, swapped, narrowed: true, ..Tiling::new([tile_m, tile_n, 1], warps, 1) };
                shapes.extend(suits(&tiling, workload, device).then_some(tiling));
            }
        }
    }
    shapes
}

fn suits(tiling: &Tiling, workload: &Workload, device: &Device) -> bool {
    // A tile of which half lies outside the matrix loses to a smaller one, if there is one.
    let least = match workload.unit(device.target) {
        Unit::Wgmma => [64, 8],
        Unit::Tcgen05 => [64, 16],
        Unit::MmaSync | Unit::Fma => [32, 64],
    };
    let (tile, sizes) = (tiling.dot_shape(), tiling.oriented([workload.m, workload.n]));
    let is_used = (0..2).all(|side| tile[side] <= least[side] || tile[side] / 2 < sizes[side]);
    // Large clusters leave SMs idle, which only a single wave can afford.
    let is_one_wave =
        Schedule::new(workload, tiling).items() * u64::from(tiling.ctas) <= tiling.usable_sms(device).into();
    is_used && (tiling.ctas <= 2 || is_one_wave)
}

/// `whole` with K cut into each of `counts` parts, where that gives work to idle ones of the `resident` programs. Such a
/// tiling is one whose parts can be added up in the same launch.
pub fn splits(whole: Tiling, counts: &[u32], workload: &Workload, resident: u32) -> impl Iterator<Item = Tiling> {
    let schedule = Schedule::new(workload, &whole);
    let helps = move |&splits: &u32| {
        whole.ctas == 1
            && schedule.items() * u64::from(splits) <= 4 * u64::from(resident)
            && schedule.steps_per_item() >= splits * MIN_SPLIT_STEPS
    };
    counts.iter().copied().filter(helps).map(move |splits| Tiling { splits, persistent: false, ..whole })
}

/// The tiles that run together read the least if they make a square.
fn with_band(tiling: Tiling, workload: &Workload, device: &Device) -> Tiling {
    let [a_bits, b_bits] = workload.bits.map(f64::from);
    let aspect = f64::from(tiling.tile_n) * b_bits / (f64::from(tiling.tile_m) * a_bits);
    let side = (f64::from(tiling.resident_programs(workload, device)) * aspect).sqrt();
    let (band, rows) = (1 << side.log2().round() as u32, workload.m.div_ceil(tiling.tile_m));
    // A low second band would read all of B again for little work.
    Tiling { band: if 4 * rows <= 5 * band { rows.next_power_of_two() } else { band }, ..tiling }
}

/// A short list that starts with the cheapest, and is varied wherever a tuner cuts it off. `tiling` finds the tiling in
/// a configuration.
pub fn best_tilings<C: Copy>(
    mut costed: Vec<(f64, C)>,
    workload: &Workload,
    tiling: impl Fn(&mut C) -> &mut Tiling,
) -> Vec<C> {
    costed.sort_by(|a, b| a.0.total_cmp(&b.0));
    let limit = costed.first().map_or(0.0, |&(cost, _)| cost * HOPELESS);
    let hopeful = costed.into_iter().take_while(|&(cost, _)| cost <= limit);
    let mut rest: Vec<(f64, C, f64)> = hopeful.map(|(cost, config)| (cost, config, 0.0)).collect();
    let weighted = |&(cost, _, twins): &(f64, C, f64)| cost * (1.0 + TWIN_PENALTY * twins);
    let mut best = Vec::new();
    while best.len() < MAX_CANDIDATES - BAND_VARIANTS
        && let Some(next) = (0..rest.len()).min_by(|&a, &b| weighted(&rest[a]).total_cmp(&weighted(&rest[b])))
    {
        let (_, mut config, _) = rest.remove(next);
        for (_, other, twins) in &mut rest {
            *twins += likeness(tiling(&mut config), tiling(other));
        }
        best.push(config);
    }
    if let Some(mut first) = best.first().copied() {
        let Tiling { band, tile_m, .. } = *tiling(&mut first);
        let others = [band / 2, band * 2]
            .into_iter()
            .filter(|&other| other > 0 && other.min(band) < workload.m.div_ceil(tile_m));
        for other in others {
            tiling(&mut first).band = other;
            best.insert(best.len().div_ceil(2), first);
        }
    }
    best
}

/// 1 for the same tiling, and less for each difference.
fn likeness(a: &Tiling, b: &Tiling) -> f64 {
    let differences = [
        (a.block_shape() != b.block_shape(), 0.25),
        (a.narrowed != b.narrowed, 0.5),
        (a.ctas != b.ctas, 0.25),
        (a.splits != b.splits, 0.25),
        (a.swapped != b.swapped, 0.5),
        (a.tile_k != b.tile_k, 0.5),
        (a.warps != b.warps, 0.75),
        (a.stages != b.stages, 0.75),
    ];
    differences.into_iter().filter(|&(differs, _)| differs).map(|(_, factor)| factor).product()
}
