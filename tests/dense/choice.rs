//! Candidates and keys.

use warploom_dialect::{PrintOptions, Target, print};
use warploom_harness::cpu;
use warploom_kernels::DType::*;
use warploom_kernels::dense::{Config, Matmul};
use warploom_kernels::gemm::{Activation, Precision, Tiling};
use warploom_kernels::{Device, Matrix, Operation};

use crate::{floats, product};

fn hopper() -> Device {
    Device::nominal("sm_90".parse().unwrap())
}

#[test]
fn every_problem_has_a_short_list_of_legal_candidates() {
    for device in Target::ALL.map(Device::nominal) {
        for sizes in [[1, 1, 1], [16, 8192, 8192], [4097, 4099, 4101]] {
            for (dtype, precision) in [F16, E4M3, I8, F32, F64]
                .map(|dtype| (dtype, Precision::Exact))
                .into_iter()
                .chain([(F32, Precision::Bf16x6)])
            {
                let problem = Matmul { precision, batch_invariant: sizes[0] != 16, ..product(sizes, dtype, F32) };
                let candidates = problem.candidates(&device);
                assert!((1..=20).contains(&candidates.len()), "{} on {}", problem.tuning_key(), device.target);
                candidates.iter().for_each(|config| problem.check(config, &device).unwrap());
            }
        }
    }
}

#[test]
fn the_choice_for_a_large_product_fits_its_target() {
    for device in Target::ALL.map(Device::nominal) {
        let problem = product([4096; 3], BF16, BF16);
        let program = problem.programs(&problem.pick(&device).unwrap(), &device).remove(0);
        assert!(cpu::compile(&program, device.target).unwrap().launch.shared <= device.target.shared_memory);
    }
}

#[test]
fn both_parts_of_a_tile_run_on_into_the_next_step() {
    let config = Tiling::new([128, 192, 64], 8, 4).into();
    let program = product([4096; 3], BF16, BF16).programs(&config, &hopper()).remove(0);
    let kernel = cpu::compile(&program, hopper().target).unwrap();
    let waits: Vec<_> =
        kernel.ptx.lines().filter_map(|line| line.split("wgmma.wait_group.sync.aligned ").nth(1)).collect();
    assert_eq!((waits, kernel.launch.tensor_maps.len()), (vec!["2;", "0;", "0;"], 5));
}

#[test]
fn a_narrowed_tile_is_one_instruction_and_fetches_only_its_own_rows() {
    let config = Tiling { narrowed: true, swapped: true, ..Tiling::new([200, 128, 64], 8, 5) }.into();
    let program = product([777, 3584, 9728], BF16, BF16).programs(&config, &hopper()).remove(0);
    let kernel = cpu::compile(&program, hopper().target).unwrap();
    assert_eq!([".m64n200k16.", "wgmma.mma_async"].map(|text| kernel.ptx.matches(text).count()), [4, 4]);
    assert!(kernel.launch.tensor_maps.iter().any(|map| map.box_shape[..] == [200, 64]));
    assert!(kernel.launch.shared > 5 * (200 + 128) * 128 && kernel.ptx.contains(&(200 * 128).to_string()));
}

#[test]
fn a_split_candidate_keeps_its_producer_and_is_one_launch() {
    let mut seen = 0;
    for sizes in [[256, 4096, 14336], [1500, 3584, 14336], [16, 1024, 8192], [384, 640, 5120]] {
        let problem = product(sizes, BF16, BF16);
        for config in problem.candidates(&hopper()).into_iter().filter(|config| config.tiling.splits > 1) {
            let kernel = cpu::compile(&problem.programs(&config, &hopper())[0], hopper().target).unwrap();
            assert!(kernel.launch.num_warps > config.tiling.warps, "{config}");
            assert_eq!(problem.launches(&config, &hopper()).iter().filter(|it| !it.only_without_counters).count(), 1);
            seen += 1;
        }
    }
    assert!(seen > 10);
}

#[test]
fn the_choice_follows_the_shape() {
    let pick = |problem: Matmul| (problem, problem.pick(&hopper()).unwrap());
    let [rows, columns] = pick(product([8192; 3], BF16, BF16)).1.tiling.block_shape();
    assert_eq!(rows * columns, 128 * 256);
    assert!(pick(product([64, 64, 65_536], BF16, BF16)).1.tiling.splits > 1);
    let (thin, config) = pick(product([16, 8192, 8192], BF16, BF16));
    assert!(config.tiling.swapped && thin.launches(&config, &hopper())[0].grid[0] * config.tiling.ctas >= 64);
    let n_contiguous = Matmul { b: Matrix::new(E4M3, 8192, 8192), ..product([8192; 3], E4M3, BF16) };
    assert_eq!(pick(n_contiguous).1.repack, [false, true]);
}

#[test]
fn problems_with_one_code_key_have_the_same_programs() {
    let with_bias = |[m, n, k]: [u32; 3], bias| Matmul { bias, ..product([m, n, k], F16, F16) };
    let base = with_bias([40, 64, 256], floats(1, 64));
    let same =
        [with_bias([1, 64, 256], floats(1, 64)), with_bias([9999, 24, 8], floats(1, 24)), Matmul { beta: 3.0, ..base }];
    let different = [
        with_bias([40, 64, 256], floats(40, 64)),
        with_bias([40, 64, 255], floats(1, 64)),
        Matmul { b: Matrix::new(F16, 256, 64), ..base },
        Matmul { a: Matrix { leading: 0, ..base.a }, ..base },
        Matmul { a_scale: floats(40, 2), ..base },
        Matmul { activation: Activation::Relu, ..base },
        Matmul { beta: 0.0, ..base },
    ];
    let tiling = Tiling::new([64; 3], 4, 3);
    for config in [tiling.into(), Config { tiling: Tiling { splits: 2, ..tiling }, repack: [true; 2] }] {
        let code = |problem: &Matmul| {
            let programs = problem.programs(&config, &hopper());
            programs.iter().map(|program| print(&program.ir, &PrintOptions::default())).collect::<String>()
        };
        same.iter().for_each(|other| assert_eq!((other.code_key(), code(other)), (base.code_key(), code(&base))));
    }
    different.iter().for_each(|other| assert_ne!(other.code_key(), base.code_key()));
}

#[test]
fn nearby_m_share_a_tuning_key() {
    let key = |m| product([m, 512, 512], BF16, BF16).tuning_key();
    assert_eq!([key(1), key(100), key(1000)], [key(8), key(128), key(1024)]);
    assert!(key(128) != key(129) && key(1024) != key(1025));
}
