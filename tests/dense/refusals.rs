//! Problems and configurations that are errors.

use warploom_kernels::DType::*;
use warploom_kernels::dense::Matmul;
use warploom_kernels::gemm::Tiling;
use warploom_kernels::{Error, Matrix, Operation};

use crate::reference::device;
use crate::{floats, product};

#[track_caller]
fn says(outcome: Result<(), Error>, phrase: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(message.contains(phrase), "{phrase:?} is not in: {message}");
}

#[test]
fn a_bad_problem_names_its_cause() {
    let good = product([4, 300, 200], F16, F16);
    let Matmul { a, b, y, .. } = good;
    for (problem, phrase) in [
        (Matmul { b: Matrix::new(F16, 201, 300), ..good }, "`a` is [4, 200] and `b` is [201, 300]"),
        (Matmul { y: Matrix::new(F16, 300, 4), ..good }, "has 4 rows and 300 columns"),
        (Matmul { a: a.batched(2), y: y.batched(3), ..good }, "`a` is [2, 4, 200] and `y` is [3, 4, 300]"),
        (Matmul { b: Matrix { dtype: BF16, ..b }, ..good }, "`a` is f16 and `b` is bf16"),
        (product([4; 3], I32, I32), "are i32, which cannot be multiplied"),
        (product([4; 3], I8, I64), "`y` cannot be i64"),
        (Matmul { bias: floats(1, 4), ..good }, "`bias` is [1, 4], which does not broadcast"),
        (Matmul { a_scale: floats(4, 3), ..good }, "or [4, 2] for blocks"),
        (Matmul { b_scale: floats(3, 2), ..good }, "or [2, 3] for blocks"),
        (Matmul { a_scale: Some(Matrix::new(I8, 1, 1)), ..good }, "`a_scale` is i8"),
        (Matmul { y: Matrix { leading: 299, ..y }, ..good }, "stride of 299, which must be at least 300"),
        (Matmul { y: Matrix { batch_stride: 900, ..y.batched(2) }, ..good }, "must be at least 1200"),
        (Matmul { a: Matrix { alignment: 1, ..a }, ..good }, "`a` is aligned to 1 bytes"),
        (Matmul { a: Matrix { leading: u64::MAX / 2, ..a }, ..good }, "strides of `a`"),
        (product([u32::MAX, 1, 1], F16, F16), "no size may be above"),
    ] {
        says(problem.validate(), phrase);
    }
    says(good.operands()[0].check(0, 1599), "`a` needs 1600 bytes, but its buffer has 1599");
    says(good.operands()[2].check(8, 2400), "`y` must start at a multiple of 16 bytes");
}

#[test]
fn a_bad_configuration_names_its_cause() {
    let (plain, good) = (product([512; 3], E4M3, F16), Tiling::new([128, 128, 128], 8, 3));
    for (problem, tiling, target, phrase) in [
        (plain, Tiling { tile_n: 112, ..good }, 90, "tile_n must be a power of two"),
        (plain, Tiling { warps: 0, ..good }, 90, "warps must be"),
        (plain, Tiling { splits: 0, ..good }, 90, "splits must be from 1"),
        (plain, Tiling { ctas: 2, ..good }, 80, "ctas must be"),
        (plain, Tiling { ctas: 4, ..good }, 90, "needs 64 rows"),
        (plain, Tiling { stages: 8, ..good }, 90, "shared memory"),
        (plain, Tiling { tile_n: 256, ..good }, 90, "registers"),
        (Matmul { a_scale: floats(512, 4), ..plain }, Tiling { tile_k: 256, stages: 2, ..good }, 90, "block of scales"),
        (Matmul { batch_invariant: true, ..plain }, Tiling { splits: 2, ..good }, 90, "independent of M"),
    ] {
        problem.check(&good.into(), &device(target)).unwrap();
        says(problem.check(&tiling.into(), &device(target)), phrase);
    }
}
