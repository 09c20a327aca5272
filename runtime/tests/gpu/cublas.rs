//! Products as cuBLAS is told of them, against our own kernels.

use std::io::Write;
use std::sync::Arc;

use warploom_kernels::dense::Matmul;
use warploom_kernels::{DType, Matrix, Operation};
use warploom_runtime::tuner::Rig;
use warploom_runtime::{Cublas, CublasUse, Executor, Gpu, Origin, Runnable, Settings};

use crate::gpu_for;

pub fn cublas_for(gpu: &Gpu, test: &str) -> Option<Arc<Cublas>> {
    Cublas::load(gpu).inspect_err(|reason| _ = writeln!(std::io::stderr(), "skipped {test}: {reason}")).ok()
}

#[test]
fn orders_strides_and_batches_reach_cublas() {
    let Some((gpu, _alone)) = gpu_for("orders_strides_and_batches_reach_cublas") else { return };
    let Some(cublas) = cublas_for(&gpu, "orders_strides_and_batches_reach_cublas") else { return };
    let settings = Settings { cache: None, cublas: CublasUse::Never, ..Settings::default() };
    let executor = Executor::new(gpu.context(), settings).unwrap();
    let rows = |rows, columns| Matrix { leading: 40, ..Matrix::new(DType::F16, rows, columns) };
    let columns = |count, length| rows(length, count).transposed();
    for problem in [
        Matmul::new(rows(8, 32), rows(32, 16), rows(8, 16)),
        Matmul { alpha: -0.5, ..Matmul::new(columns(8, 32).batched(2), rows(32, 16), columns(8, 16).batched(2)) },
    ] {
        let work = cublas.prepare(problem.as_gemm().unwrap()).unwrap();
        let theirs = [executor.plan_external(&problem, Cublas::NAME, work, Origin::Tuning)];
        let rig = Rig::for_tuning(&executor, problem.operands(), &theirs).unwrap();
        let ours = rig.run(&executor.plan(&problem).unwrap()).unwrap();
        assert!(rig.agree(&ours, &rig.run(&theirs[0]).unwrap()).unwrap(), "{problem:?}");
    }
}

#[test]
fn cublas_is_not_offered_what_it_would_do_differently() {
    let matrix = Matrix::new(DType::F32, 8, 8);
    let plain = Matmul::new(matrix, matrix, matrix);
    let unread_bias = Matmul { bias: Some(matrix), beta: 0.0, ..plain };
    assert!(plain.as_gemm().is_some() && unread_bias.as_gemm().is_some());
    for problem in [
        Matmul { bias: Some(matrix), ..plain },
        Matmul { batch_invariant: true, ..plain },
        Matmul { a: Matrix { leading: 0, ..matrix }, ..plain },
    ] {
        assert_eq!(problem.as_gemm(), None, "{problem:?}");
    }
}
