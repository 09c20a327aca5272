//! `y = a x b + 2 * y`, with one buffer as the bias and the output.

use warploom_kernels::dense::Matmul;
use warploom_kernels::{DType, Device, Matrix, Operation};
use warploom_runtime::{Executor, Origin, Settings, Span};

use crate::gpu_for;

const M: u32 = 184;
const N: u32 = 72;
const K: u32 = 16;

/// A matrix of small whole numbers, which every type here holds and adds exactly.
fn encoded(dtype: DType, [rows, columns]: [u32; 2], value: impl Fn(u32, u32) -> i32) -> Vec<u8> {
    let mut bytes = vec![0; (rows * columns * dtype.bytes()) as usize];
    for (element, index) in bytes.chunks_mut(dtype.bytes() as usize).zip(0..) {
        dtype.write(element, value(index / columns, index % columns).into());
    }
    bytes
}

#[test]
#[allow(unsafe_code)]
fn every_candidate_can_add_to_its_output() {
    let Some((gpu, _alone)) = gpu_for("every_candidate_can_add_to_its_output") else { return };
    let executor = Executor::new(gpu.context(), Settings { cache: None, ..Settings::default() }).unwrap();
    let matrix = |rows, columns| Matrix::new(DType::F16, rows, columns);
    let plain = Matmul::new(matrix(M, K), matrix(K, N), matrix(M, N));
    let problem = Matmul { bias: Some(plain.y), beta: 2.0, in_place: true, ..plain };

    let value = |row: u32, column: u32| ((3 * row + 5 * column) % 7).cast_signed() - 3;
    let product = |row, column| (0..K).map(|k| value(row, k) * value(k, column)).sum::<i32>();
    let expected = encoded(DType::F16, [M, N], |row, column| product(row, column) + 2 * value(row, column));
    // The candidates for a few SMs have the large tiles that a real GPU gets for large problems.
    for config in problem.candidates(&Device { sms: 4, ..*executor.device() }) {
        let [a, b, y] = [[M, K], [K, N], [M, N]].map(|shape| gpu.upload(&encoded(DType::F16, shape, value)).unwrap());
        let plan = executor.plan_with(&problem, &config, Origin::CostModel).unwrap();
        unsafe { plan.enqueue(gpu.stream(), &[&a, &b, &y, &y].map(Span::from), None) }.unwrap();
        let mut found = vec![0; y.size()];
        y.read(0, &mut found).unwrap();
        assert!(found == expected, "{config} is wrong");
    }
}
