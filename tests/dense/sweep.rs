//! Random problems in random candidates. `WARPLOOM_DENSE_CASES=FIRST..END` runs other seeds.

use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use warploom_kernels::DType::{self, *};
use warploom_kernels::dense::Matmul;
use warploom_kernels::gemm::{Accumulation, Activation, Precision};
use warploom_kernels::{Device, Matrix, Operation};
use warploom_runtime::{Error, Executor, Gpu, Origin, Plan, Settings};

use crate::reference::{check_with, device, simulate};

fn one_of<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}

fn matrix(rng: &mut Rng, dtype: DType, [batches, rows, columns]: [u32; 3]) -> Matrix {
    let mut matrix =
        if rng.bool() { Matrix::new(dtype, rows, columns) } else { Matrix::new(dtype, columns, rows).transposed() };
    matrix.leading = (matrix.leading + one_of(rng, &[0, 0, 1])).next_multiple_of(one_of(rng, &[1, 16, 16]));
    matrix.alignment = one_of(rng, &[dtype.bytes(), 16, 16, 16, 16]);
    matrix.batched(batches)
}

fn problem(rng: &mut Rng, size: u32) -> Matmul {
    let [m, n, k] = [one_of(rng, &[size, size, 12]), size, 2 * size]
        .map(|most| rng.u32(1..most).next_multiple_of(one_of(rng, &[1, 16])));
    let (input, batches) = (one_of(rng, &[F16, BF16, E4M3, E5M2, I8, F32, F64]), one_of(rng, &[1, 1, 1, 2]));
    let output = one_of(rng, &[input, F32, BF16]);
    let optional = |rng: &mut Rng, rows: &[u32], columns: &[u32]| {
        let sizes = [one_of(rng, &[1, batches]), one_of(rng, rows), one_of(rng, columns)];
        (rng.u32(..3) == 0).then(|| matrix(rng, F32, sizes))
    };
    let activations = [Activation::None, Activation::None, Activation::Relu, Activation::Gelu, Activation::Silu];
    let is_float = output.is_float();
    Matmul {
        a: matrix(rng, input, [batches, m, k]),
        b: matrix(rng, input, [batches, k, n]),
        y: matrix(rng, output, [batches, m, n]),
        a_scale: optional(rng, &[1, m], &[1, k.div_ceil(128)]),
        b_scale: optional(rng, &[1, k.div_ceil(128)], &[1, n, n.div_ceil(128)]),
        bias: optional(rng, &[1, m], &[1, n]).filter(|_| is_float),
        alpha: one_of(rng, &[1.0, 0.01]),
        beta: one_of(rng, &[1.0, -0.5]),
        activation: if is_float { one_of(rng, &activations) } else { Activation::None },
        precision: one_of(
            rng,
            &[Precision::Exact, Precision::Tf32, Precision::Tf32x3, Precision::Bf16x3, Precision::Bf16x6],
        ),
        accumulation: one_of(rng, &[Accumulation::Exact, Accumulation::Fast]),
        batch_invariant: rng.u32(..8) == 0,
        in_place: false,
    }
}

/// Tries every seed, even after one has failed.
fn sweep(default: &str, case: impl Fn(&mut Rng)) {
    let cases = std::env::var("WARPLOOM_DENSE_CASES").unwrap_or(default.into());
    let (first, end) = cases.split_once("..").unwrap();
    let fails = |&seed: &u64| catch_unwind(AssertUnwindSafe(|| case(&mut Rng::with_seed(seed)))).is_err();
    let failed: Vec<u64> = (first.parse().unwrap()..end.parse().unwrap()).filter(fails).collect();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}

#[test]
fn random_problems_are_right_in_the_simulator() {
    sweep("0..6", |rng| {
        let (problem, target) = (problem(rng, 150), one_of(rng, &[75, 80, 86, 89, 90, 90, 90, 90, 100, 100, 120]));
        simulate(&problem, &one_of(rng, &problem.candidates(&device(target))), target);
    });
}

fn run(gpu: &Gpu, plan: &Plan, buffers: &mut [Vec<u8>]) -> Result<(), Error> {
    let copies = buffers.iter().map(|bytes| gpu.upload(bytes)).collect::<Result<Vec<_>, _>>()?;
    plan.run(gpu, &copies)?;
    copies.iter().zip(buffers).try_for_each(|(copy, bytes)| copy.read(0, bytes))
}

#[test]
fn random_problems_are_right_on_the_gpu() {
    // Straight to the stream: the test harness swallows what `eprintln!` writes.
    let say = |reason: &_| _ = writeln!(std::io::stderr(), "skipped the dense sweep on the GPU: {reason}");
    let Ok(gpu) = Gpu::open().inspect_err(say) else { return };
    let executor = Executor::new(gpu.context(), Settings { cache: None, ..Settings::default() }).unwrap();
    sweep("0..40", |rng| {
        // The candidates for a few SMs have the large tiles that a real GPU gets for large problems.
        let (problem, few) = (problem(rng, 300), Device { sms: 4, ..*executor.device() });
        let config = one_of(rng, &problem.candidates(&few));
        check_with(&problem, &config.to_string(), |buffers| {
            let plan = executor.plan_with(&problem, &config, Origin::CostModel);
            plan.and_then(|plan| run(&gpu, &plan, buffers)).map_err(|error| error.to_string())
        });
    });
}
