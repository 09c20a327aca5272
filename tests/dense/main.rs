//! Dense matmul against float64, in the interpreter and in the simulator.

mod choice;
mod reference;
mod refusals;
mod sweep;

use warploom_kernels::DType::{self, *};
use warploom_kernels::dense::{Config, Matmul};
use warploom_kernels::gemm::{Accumulation, Activation, Precision, Tiling};
use warploom_kernels::{Matrix, Operation};

use reference::{check, device, interpret, simulate};

const TARGETS: [u32; 5] = [80, 89, 90, 100, 120];

/// With B stored as `[N, K]`.
fn product([m, n, k]: [u32; 3], input: DType, output: DType) -> Matmul {
    Matmul::new(Matrix::new(input, m, k), Matrix::new(input, n, k).transposed(), Matrix::new(output, m, n))
}

fn floats(rows: u32, columns: u32) -> Option<Matrix> {
    Some(Matrix::new(F32, rows, columns))
}

#[test]
fn every_type_is_right_on_every_target() {
    for target in TARGETS {
        for (input, output) in [(F16, F16), (BF16, F32), (E4M3, BF16), (I8, I32), (F32, F32), (F64, F64)] {
            check(&product([35, 24, 144], input, output), target);
        }
    }
}

#[test]
fn f32_modes_keep_their_accuracy() {
    for (precision, target) in
        [(Precision::Tf32, 90), (Precision::Tf32x3, 80), (Precision::Bf16x3, 100), (Precision::Bf16x6, 90)]
    {
        check(&Matmul { precision, ..product([20, 16, 40], F32, F32) }, target);
    }
}

#[test]
fn odd_sizes_are_right_on_every_target() {
    for target in TARGETS {
        let problem = Matmul::new(Matrix::new(BF16, 19, 77), Matrix::new(BF16, 77, 13), Matrix::new(BF16, 19, 13));
        check(&Matmul { bias: floats(1, 13), activation: Activation::Silu, ..problem }, target);
    }
}

#[test]
fn block_scales_are_right_on_every_target() {
    for target in TARGETS {
        let problem = Matmul { a_scale: floats(20, 2), b_scale: floats(2, 2), ..product([20, 136, 160], E4M3, BF16) };
        check(&problem, target);
    }
}

#[test]
fn scales_take_every_form() {
    for a_scale in [None, floats(1, 1), floats(5, 1), floats(5, 2), floats(1, 2)] {
        for b_scale in [None, floats(1, 1), floats(1, 130), floats(2, 2), floats(1, 2), floats(2, 130)] {
            interpret(&Matmul { a_scale, b_scale, alpha: 0.5, ..product([5, 130, 144], E4M3, F32) });
        }
    }
    interpret(&Matmul { a_scale: floats(5, 2), b_scale: floats(1, 9), ..product([5, 9, 144], I8, F16) });
}

#[test]
fn a_tile_may_span_blocks_of_scales() {
    let problem = Matmul { b_scale: floats(2, 3), ..product([16, 264, 144], E5M2, F32) };
    simulate(&problem, &Tiling { swapped: true, ..Tiling::new([16, 256, 128], 8, 3) }.into(), 90);
}

#[test]
fn narrowed_tiles_are_right_in_every_order() {
    let narrowed = |tile, warps| Tiling { narrowed: true, ..Tiling::new(tile, warps, 3) };
    let tilings = [
        narrowed([64, 48, 64], 4),
        Tiling { swapped: true, ..narrowed([80, 64, 64], 4) },
        Tiling { ctas: 2, ..narrowed([128, 144, 64], 4) },
        Tiling { ctas: 2, swapped: true, ..narrowed([48, 128, 64], 4) },
        Tiling { splits: 2, persistent: false, swapped: true, ..narrowed([48, 64, 64], 4) },
    ];
    for (index, mut tiling) in tilings.into_iter().cycle().take(10).enumerate() {
        let lying = |bit: usize, rows: u32, columns: u32| match index >> bit & 1 {
            0 => Matrix::new(BF16, rows, columns),
            _ => Matrix::new(BF16, columns, rows).transposed(),
        };
        let problem = Matmul::new(lying(0, 200, 80), lying(1, 80, 216), lying(2, 200, 216));
        // Tiles start at a cache line of an operand.
        match tiling.swapped {
            true if !problem.a.is_row_major() => tiling.tile_m = 192,
            false if problem.b.is_row_major() => tiling.tile_n = 192,
            _ => {}
        }
        simulate(&Matmul { bias: floats(1, 216), ..problem }, &tiling.into(), 90);
    }
    // A tile that is wider than the result, a result that TMA cannot store, a batch, and integers.
    simulate(&product([70, 40, 64], F16, F16), &tilings[0].into(), 90);
    simulate(&product([70, 101, 64], F16, F16), &tilings[0].into(), 90);
    let Matmul { a, b, y, .. } = product([90, 64, 128], I8, I32);
    simulate(&Matmul::new(a.batched(2), b.batched(2), y.batched(2)), &tilings[1].into(), 90);
    simulate(&product([90, 64, 64], F16, F16), &Tiling { swapped: true, ..narrowed([40, 64, 64], 4) }.into(), 90);
}

#[test]
fn the_bias_broadcasts_and_each_activation_applies() {
    let activations = [Activation::Relu, Activation::Gelu, Activation::GeluTanh, Activation::Silu];
    for (bias, activation) in [floats(1, 1), floats(7, 1), floats(1, 10), floats(7, 10)].into_iter().zip(activations) {
        check(&Matmul { bias, activation, alpha: -0.75, beta: 2.0, ..product([7, 10, 24], F16, F32) }, 90);
        interpret(&Matmul { bias, activation, alpha: -0.75, beta: 2.0, ..product([7, 10, 24], F64, F64) });
    }
}

#[test]
fn with_beta_zero_the_bias_is_no_operand() {
    let problem = Matmul { bias: floats(3, 8), beta: 0.0, ..product([3, 8, 8], F32, F32) };
    let names: Vec<_> = problem.operands().into_iter().map(|operand| operand.name).collect();
    assert_eq!(names, ["a", "b", "y"]);
    interpret(&problem);
}

#[test]
fn narrow_outputs_round_and_saturate() {
    check(&product([9, 16, 32], I8, I8), 90);
    check(&Matmul { alpha: 0.002, ..product([9, 16, 32], I8, I8) }, 80);
    check(&Matmul { alpha: 300.0, ..product([9, 16, 32], F16, E4M3) }, 90);
    check(&Matmul { alpha: 1e9, ..product([9, 16, 32], F32, I32) }, 89);
    // Above 2^24, so f32 would not do.
    let bias = Some(Matrix::new(I32, 1, 16));
    check(&Matmul { alpha: 1001.0, beta: -3.0, bias, ..product([9, 16, 64], I8, I32) }, 90);
}

#[test]
fn operands_lie_in_any_order_with_gaps() {
    for orders in 0..8 {
        let lying = |bit: u32, rows: u32, columns: u32| match orders >> bit & 1 {
            0 => Matrix { leading: 48, ..Matrix::new(F16, rows, columns) },
            _ => Matrix { leading: 48, ..Matrix::new(F16, columns, rows) }.transposed(),
        };
        check(&Matmul::new(lying(0, 24, 37), lying(1, 37, 21), lying(2, 24, 21)), [90, 80, 100][orders as usize % 3]);
    }
}

#[test]
fn awkward_operands_are_right_with_and_without_a_copy() {
    let a = Matrix { alignment: 1, leading: 83, ..Matrix::new(E4M3, 20, 70) };
    let problem = Matmul::new(a, Matrix::new(E5M2, 70, 32), Matrix::new(F32, 20, 32));
    for (repack, target) in [([false, false], 90), ([true, true], 90), ([false, true], 89), ([true, false], 100)] {
        simulate(&problem, &Config { tiling: Tiling::new([64, 32, 64], 4, 3), repack }, target);
    }
}

#[test]
fn batches_have_their_own_operands_or_share_one() {
    let Matmul { a, b, y, .. } = product([10, 16, 72], BF16, BF16);
    let bias = floats(1, 16).map(|bias| bias.batched(3));
    let problem = Matmul { bias, ..Matmul::new(a.batched(3), b.batched(3), y.batched(3)) };
    check(&problem, 90);
    check(&Matmul { b, ..problem }, 80);
    check(&Matmul { a: Matrix { batch_stride: 0, ..problem.a }, ..problem }, 100);
    simulate(
        &problem,
        &Config { tiling: Tiling { splits: 2, ..Tiling::new([64, 16, 32], 4, 3) }, repack: [true; 2] },
        90,
    );
}

#[test]
fn empty_problems_launch_nothing_and_no_k_leaves_the_bias() {
    for sizes in [[0, 8, 8], [8, 0, 8], [0, 0, 0]] {
        let problem = product(sizes, BF16, BF16);
        assert_eq!(problem.launches(&problem.pick(&device(90)).unwrap(), &device(90)), []);
    }
    for target in [80, 90, 100] {
        check(&Matmul { bias: floats(1, 8), ..product([5, 8, 0], BF16, BF16) }, target);
    }
}

#[test]
fn each_way_of_cutting_a_product_is_right() {
    let problem = Matmul { bias: floats(1, 136), ..product([200, 136, 80], BF16, BF16) };
    let base = Tiling { band: 3, ..Tiling::new([64, 64, 32], 4, 3) };
    for tiling in [
        base,
        Tiling { persistent: false, band: 1, ..base },
        Tiling { tile_m: 128, ctas: 2, ..base },
        Tiling { tile_n: 256, ctas: 4, swapped: true, ..base },
        // The last part is empty.
        Tiling { splits: 4, ..base },
        Tiling { splits: 4, persistent: false, ..base },
        Tiling { splits: 2, persistent: false, ..Tiling::new([128, 128, 64], 8, 3) },
        Tiling::new([128, 256, 64], 8, 4),
        Tiling { ctas: 2, ..Tiling::new([256, 96, 64], 8, 4) },
        Tiling { swapped: true, ..Tiling::new([48, 64, 64], 4, 3) },
    ] {
        simulate(&problem, &tiling.into(), 90);
    }
    simulate(&product([130, 264, 80], I8, I32), &Tiling::new([128, 256, 128], 8, 4).into(), 90);
    let thin = Matmul { accumulation: Accumulation::Fast, a_scale: floats(3, 1), ..product([3, 72, 400], E4M3, F16) };
    for (target, tile_m) in [(90, 8), (100, 16)] {
        simulate(&thin, &Tiling { swapped: true, splits: 3, ..Tiling::new([tile_m, 64, 128], 4, 4) }.into(), target);
    }
}

#[test]
fn an_invariant_row_has_the_same_bits_for_every_m() {
    for input in [BF16, E4M3] {
        let rows = |m| check(&Matmul { batch_invariant: true, ..product([m, 16, 1056], input, F32) }, 90);
        assert_eq!(rows(2), rows(70)[..2 * 16 * 4]);
    }
}
