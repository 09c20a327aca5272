//! Grouped products against a float64 reference, with poisoned outputs: in the simulator, and on the GPU if there is one.

mod cases;
#[path = "../linear/machine.rs"]
mod machine;
mod reference;
mod refusals;

use warploom_dialect::Target;
use warploom_harness::cpu;
use warploom_kernels::DType::*;
use warploom_kernels::gemm::Tiling;
use warploom_kernels::grouped::{Gating, Grouped, Scatter, Stack, Swiglu};
use warploom_kernels::linear::{Config, Decoding};
use warploom_kernels::weights::{Format, Packing, Shape, WeightType, Zeros};
use warploom_kernels::{Device, Matrix, Operation};

use cases::{gated, int4, packed, product};
use machine::{Machine, check_all, on_gpu};
use reference::Case;

fn on_every_target(cases: &[Case]) {
    let runs: Vec<_> = cases.iter().flat_map(|case| [80, 90, 100].map(|target| (case, target))).collect();
    check_all(&runs, |_, &(case, target)| case.check(Machine::Simulator(target)));
}

#[test]
fn stacks_are_right_on_every_target() {
    on_every_target(&cases::engine());
}

#[test]
fn the_ten_operators_are_right_on_every_target() {
    on_every_target(&cases::operators());
}

#[test]
fn blocks_of_any_stated_size_are_right() {
    check_all(&cases::stated_blocks(), |index, case| case.check(Machine::Simulator([90, 80, 100][index % 3])));
    // A step of 128 spans two blocks of 96, and a tile of 32 columns lies within one.
    let deep = Config { tiling: Tiling::new([16, 32, 128], 2, 2), decoding: Decoding::InLoop };
    let cases = cases::stated_blocks();
    check_all(&[0, 3, 4], |_, &case| cases[case].check_with(Machine::Interpreter, &deep));
}

#[test]
fn every_shape_and_option_is_right() {
    check_all(&cases::variants(), |index, case| case.check(Machine::Simulator([90, 80, 100][index % 3])));
    check_all(&cases::engine()[..2], |_, case| case.check(Machine::Interpreter));
}

/// Groups that end inside a tile, on its edge, and in either half of a cluster's.
fn tall() -> Vec<Case> {
    let (ends, sizes) = ([3, 3, 131, 290], [4, 293, 128, 72]);
    let (bf16, halves) = (product(sizes, BF16, BF16, BF16), Swiglu::new(Gating::Halves));
    let low_bit = |format: Format| packed(&format, sizes, BF16, &ends).map(|it| Grouped { y: bf16.y, ..it });
    vec![
        Case::new(bf16.clone(), &ends),
        Case::new(gated(bf16.clone(), halves), &ends),
        low_bit(Format::mxfp4()).map(|it| gated(it, Swiglu::new(Gating::Interleaved))),
        low_bit(int4(Zeros::None)).map(|it| gated(it, halves)),
    ]
}

#[test]
fn tma_stops_at_the_end_of_a_group() {
    let (cases, base) = (tall(), Tiling { band: 2, ..Tiling::new([64, 128, 64], 4, 3) });
    let swapped = Tiling { swapped: true, ..base };
    let runs = [
        (0, Tiling { tile_n: 64, ..base }, 90),
        (0, Tiling { tile_m: 128, ctas: 2, ..base }, 90),
        (0, Tiling { ctas: 2, ..swapped }, 90),
        (1, Tiling { tile_m: 128, warps: 8, ..base }, 90),
        (1, Tiling { tile_m: 128, ..base }, 100),
        (2, swapped, 90),
        (3, swapped, 90),
    ];
    check_all(&runs, |_, &(case, tiling, target)| {
        cases[case].check_with(Machine::Simulator(target), &Config { tiling, decoding: Decoding::InLoop })
    });
}

#[test]
fn large_products_keep_their_producer_and_tma() {
    let device = Device::nominal(Target::from_capability(90).unwrap());
    let mut problems = Vec::new();
    for sizes @ [groups, _, n, k] in [[8, 16384, 28672, 4096], [32, 256, 4096, 7168], [256, 8, 1536, 2048]] {
        let (bf16, shape) = (
            product(sizes, BF16, BF16, BF16),
            Shape { matrices: groups as usize, rows: n as usize, columns: k as usize },
        );
        let w = Stack::Packed(WeightType::new(Format::mxfp4(), shape, Packing::default()));
        problems.extend([gated(bf16.clone(), Swiglu::new(Gating::Halves)), Grouped { w, ..bf16.clone() }, bf16]);
    }
    check_all(&problems, |_, problem| {
        let config = problem.pick(&device).unwrap();
        let kernel = cpu::compile(&problem.programs(&config, &device)[0], device.target).unwrap();
        assert!(kernel.launch.num_warps > config.tiling.warps, "{config} has no producer");
        // Threads store the thin tiles of decoding.
        let stores_by_tma = kernel.ptx.contains("global.shared::cta.bulk_group");
        assert_eq!(stores_by_tma, config.tiling.tile_m >= 64, "{config}");
        assert_eq!(problem.launches(&config, &device).len(), 1);
        Ok(())
    });
}

#[test]
fn gathered_rows_and_lists_get_a_producer() {
    let device = Device::nominal(Target::from_capability(90).unwrap());
    let mut problems = Vec::new();
    for sizes in [[8, 16384, 28672, 4096], [32, 4096, 4096, 7168]] {
        for plain in [product(sizes, BF16, BF16, BF16), product(sizes, E4M3, E4M3, BF16)] {
            let gathered = Grouped { gathers: true, ..plain.clone() };
            let routed = Grouped { scatter: Some(Scatter::Sum), row_weights: Some(F32), ..gathered.clone() };
            let routed = Grouped { y: Matrix { dtype: F32, ..routed.y }, ..routed };
            problems.extend([gated(gathered, Swiglu::new(Gating::Halves)), routed, Grouped { listed: true, ..plain }]);
        }
    }
    check_all(&problems, |_, problem| {
        let config = problem.pick(&device).unwrap();
        let kernel = cpu::compile(&problem.programs(&config, &device)[0], device.target).unwrap();
        assert!(kernel.launch.num_warps > config.tiling.warps, "{config} has no producer");
        Ok(())
    });
}

fn all_on_gpu(test: &str, cases: &[Case]) {
    on_gpu(test, |gpu| check_all(cases, |_, case| case.check(gpu)));
}

#[test]
fn stacks_are_right_on_the_gpu() {
    all_on_gpu("stacks_are_right_on_the_gpu", &cases::engine());
}

#[test]
fn the_ten_operators_are_right_on_the_gpu() {
    all_on_gpu("the_ten_operators_are_right_on_the_gpu", &cases::operators());
}

#[test]
fn blocks_of_any_stated_size_are_right_on_the_gpu() {
    all_on_gpu("blocks_of_any_stated_size_are_right_on_the_gpu", &cases::stated_blocks());
}

#[test]
fn every_shape_and_option_is_right_on_the_gpu() {
    all_on_gpu("every_shape_and_option_is_right_on_the_gpu", &cases::variants());
}

#[test]
fn the_best_candidates_stop_at_the_end_of_a_group_on_the_gpu() {
    on_gpu("the_best_candidates_stop_at_the_end_of_a_group_on_the_gpu", |gpu| {
        let cases = tall();
        let configs = |case: &'_ Case| case.problem.candidates(&gpu.device()).into_iter().take(6);
        let runs: Vec<_> = cases.iter().flat_map(|case| configs(case).map(move |config| (case, config))).collect();
        check_all(&runs, |_, (case, config)| case.check_with(gpu, config));
    });
}
