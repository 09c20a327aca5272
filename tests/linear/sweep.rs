//! Every pair of values of two options that can go together is in some case.

use std::collections::HashSet;

use warploom_kernels::gemm::Tiling;
use warploom_kernels::linear::{Accumulator, Config, Decoding};
use warploom_kernels::weights::{Code, Format, Group, Packing, Propagation, ScaleType, Scaling, Zeros};
use warploom_kernels::{DType, Matrix, Operation};

use crate::machine::{Machine, check_all, on_gpu};
use crate::reference::{Product, all_codes, rounded};

const GROUPS: [Option<Group>; 6] =
    [None, Some(Group::Channel), Some(Group::Of(16)), Some(Group::Of(24)), Some(Group::Of(64)), Some(Group::Of(128))];
const SCALES: [ScaleType; 5] = [ScaleType::F16, ScaleType::BF16, ScaleType::F32, ScaleType::E8M0, ScaleType::E4M3];
const ZEROS: [Zeros; 4] = [Zeros::None, Zeros::Original, Zeros::Rescale, Zeros::Quantized];
const LAYOUTS: [Propagation; 3] = [Propagation::None, Propagation::InterWarp, Propagation::IntraWarp];
/// The second f32 is for the tensor cores.
const ACTIVATIONS: [DType; 7] = [DType::F16, DType::BF16, DType::I8, DType::E4M3, DType::E5M2, DType::F32, DType::F32];
const ACCUMULATORS: [Accumulator; 3] = [Accumulator::F32, Accumulator::F16, Accumulator::I32];
const OUTPUTS: [DType; 5] = [DType::F32, DType::F16, DType::BF16, DType::I32, DType::I8];
const SIZES: [[u32; 3]; 3] = [[1, 24, 192], [5, 67, 131], [18, 16, 144]];
const TARGETS: [u32; 6] = [90, 80, 89, 100, 120, 75];

/// An index into the values of each option, in the order in which [`product`] takes them.
type Choices = [usize; 15];
const COUNTS: Choices = [18, 6, 5, 4, 2, 4, 7, 3, 5, 2, 2, 3, 2, 2, 3];

/// `None` if the options do not go together.
fn product(choices: Choices, codes: &[Code], sizes: [u32; 3]) -> Option<Product> {
    let [code, group, ty, zeros, outer, packing, x, accumulator, y, bias, x_scale, x_layout, reordered, ..] = choices;
    let scaling = |group| Scaling { group, ty: SCALES[ty], zeros: ZEROS[zeros], has_tensor_scale: outer == 1 };
    let format = Format { code: codes[code].clone(), scaling: GROUPS[group].map(scaling) };
    format.check().ok().filter(|()| format.scaling.is_some() || ty + zeros + outer == 0)?;
    let (mut product, [m, n, k]) = (Product::new(format, ACTIVATIONS[x], sizes), sizes);
    let problem = &mut product.problem;
    problem.weights.packing =
        LAYOUTS.get(packing).map_or(Packing::fragments(8), |&propagation| Packing { propagation, operand_bits: 16 });
    (problem.splits_f32, problem.accumulator, problem.x_layout) =
        (x == 6, ACCUMULATORS[accumulator], LAYOUTS[x_layout]);
    problem.y.dtype = OUTPUTS[y];
    if problem.accumulator == Accumulator::F16 && ACTIVATIONS[x] == DType::I8 {
        // Or f16 sums of unscaled bytes would overflow.
        product.x.iter_mut().for_each(|x| *x = (*x / 32.0).round());
    }
    if bias == 1 {
        problem.bias = Some(Matrix::new(DType::F16, 1, n));
        product.bias = (0..n).map(|row| rounded(DType::F16, f64::from(row).sin() * 3.0)).collect();
    }
    if x_scale == 1 {
        problem.x_scale = Some(Matrix::new(DType::F32, m, 1));
        product.x_scale = (0..m).map(|row| f64::from(row + 3) / 64.0).collect();
    }
    if reordered == 1 {
        product.parts.order = (0..k as i32).collect();
        fastrand::Rng::with_seed(1).shuffle(&mut product.parts.order);
    }
    product.problem.validate().ok().map(|()| product)
}

fn pairs(choices: Choices) -> impl Iterator<Item = [usize; 4]> {
    (0..COUNTS.len()).flat_map(move |a| (0..a).map(move |b| [a, choices[a], b, choices[b]]))
}

/// Greedy: starts each case from a pair that is missing, and gives each other option the value that adds the most.
fn cases() -> Vec<Choices> {
    let codes = all_codes();
    let is_valid = |choices| product(choices, &codes, [1; 3]).is_some();
    // Any pair that is valid at all is so in one of these.
    let bases = [[0, 0], [1, 0], [0, 2], [1, 2]].map(|[group, x]| {
        std::array::from_fn(|i| {
            if i == 1 {
                group
            } else if i == 6 {
                x
            } else {
                0
            }
        })
    });
    let (mut covered, mut cases, mut rng) = (HashSet::new(), Vec::new(), fastrand::Rng::with_seed(6));
    let options = || (0..COUNTS.len()).flat_map(|option| (0..COUNTS[option]).map(move |value| (option, value)));
    for ((b, second), (a, first)) in options().flat_map(|b| options().filter(move |a| a.0 > b.0).map(move |a| (b, a))) {
        let seeded = |mut base: Choices| {
            (base[a], base[b]) = (first, second);
            is_valid(base).then_some(base)
        };
        let start = (!covered.contains(&[a, first, b, second])).then(|| bases.into_iter().find_map(seeded));
        let Some(mut choices) = start.flatten() else { continue };
        for option in (0..COUNTS.len()).filter(|option| ![a, b].contains(option)) {
            let with = |value| std::array::from_fn(|i| if i == option { value } else { choices[i] });
            let mut trials: Vec<Choices> = (0..COUNTS[option]).map(with).collect();
            rng.shuffle(&mut trials);
            let known = |trial: &Choices| {
                pairs(*trial).filter(|pair| (pair[0] == option || pair[2] == option) && covered.contains(pair)).count()
            };
            trials.sort_by_cached_key(known);
            choices = trials.into_iter().find(|&trial| is_valid(trial)).unwrap();
        }
        covered.extend(pairs(choices));
        cases.push(choices);
    }
    cases
}

fn sweep<'a>(machine: impl Fn(usize) -> Machine<'a> + Sync) {
    let (cases, codes) = (cases(), all_codes());
    assert!(cases.len() >= 18 * 6);
    check_all(&cases, |index, &choices| {
        let [.., split, size] = choices;
        product(choices, &codes, SIZES[size]).unwrap().check_with(machine(index), |candidates| {
            let mut config = candidates[index % candidates.len()];
            // The parts of a split are wider than the output, and a ring may have left no room for them.
            (config.tiling.splits, config.tiling.stages) = (1 + split as u32, config.tiling.stages.min(3));
            config
        })
    });
}

/// A third of the cases are compiled, or all of them if `WARPLOOM_SIMULATE_ALL` is set. The rest are interpreted.
#[test]
fn pairs_of_options_agree_with_the_reference() {
    let stride = if std::env::var_os("WARPLOOM_SIMULATE_ALL").is_some() { 1 } else { 3 };
    sweep(|index| {
        if index % stride == 0 {
            Machine::Simulator(TARGETS[index / stride % TARGETS.len()])
        } else {
            Machine::Interpreter
        }
    });
}

#[test]
fn pairs_of_options_agree_with_the_reference_on_the_gpu() {
    on_gpu("pairs_of_options_agree_with_the_reference_on_the_gpu", |gpu| sweep(|_| gpu));
}

/// The compiler makes such a kernel persistent, which puts its roles in a conditional.
#[test]
fn only_the_consumers_fill_a_shared_table() {
    let tiling = Tiling { swapped: true, persistent: false, ..Tiling::new([16, 64, 64], 4, 3) };
    let (product, decoding) =
        (Product::new(Format::unscaled(Code::Nf4), DType::F16, [5, 200, 192]), Decoding::SharedTable);
    product.check_with(Machine::Simulator(90), |_| Config { tiling, decoding }).unwrap();
    let device = Machine::Simulator(90).device();
    let program = product.problem.programs(&Config { tiling, decoding }, &device).remove(0);
    let ptx = warploom_harness::cpu::compile(&program, device.target).unwrap().ptx;
    assert!(ptx.contains("%nsmid"));
    assert_eq!(ptx.matches("st.shared.v4").count(), 32 * 1024 / (128 * 16));
}

#[test]
fn large_tiles_and_each_way_to_decode_are_right() {
    let int4 = Format::scaled(Code::Unsigned(4), Group::Of(128), ScaleType::BF16, Zeros::Quantized);
    let cases = [
        (int4.clone(), [256, 128, 64], 8, Decoding::InLoop, 90),
        (Format::mxfp4(), [128, 256, 64], 8, Decoding::InLoop, 90),
        (int4.clone(), [16, 128, 128], 4, Decoding::ScaledSums, 90),
        (int4.clone(), [16, 64, 256], 4, Decoding::InLoop, 90),
        (int4, [64, 128, 64], 4, Decoding::InLoop, 80),
        (Format::nf4(), [64, 64, 64], 4, Decoding::Ahead, 90),
        (Format::nf4(), [128, 256, 64], 8, Decoding::SharedTable, 90),
        (Format::nf4(), [16, 64, 128], 4, Decoding::SharedTable, 80),
    ];
    check_all(&cases, |_, (format, tile, warps, decoding, target)| {
        let tiling = Tiling { swapped: true, ..Tiling::new(*tile, *warps, 3) };
        let product = Product::new(format.clone(), DType::BF16, [20, 264, 320]);
        product.check_with(Machine::Simulator(*target), |_| Config { tiling, decoding: *decoding })
    });
}
