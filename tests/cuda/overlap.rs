//! Calls whose buffers lie in one allocation.

use std::time::Duration;

use warploom::cuda::cudarc::driver::{CudaSlice, DevicePtr};
use warploom::cuda::lists::{self, Tensor};
use warploom::cuda::{Error, ErrorKind, GroupedMatmul, Library, Linear, Matmul, Matrix, Problem, RawBuffer, Tiling};

use crate::matmul::{Zeros, f32s, layer, numbers, product};
use crate::{Turn, linear, raw, turn};

/// Floats on the GPU, and what they were at first.
struct Arena<'a> {
    gpu: &'a Turn,
    memory: CudaSlice<f32>,
    initial: Vec<f32>,
}

impl<'a> Arena<'a> {
    fn new(gpu: &'a Turn, count: usize) -> Self {
        let initial = numbers(count, 7);
        Self { gpu, memory: gpu.stream.clone_htod(&initial).unwrap(), initial }
    }

    /// All from the element `start` on.
    fn at(&self, start: usize) -> RawBuffer {
        let address = self.memory.device_ptr(&self.gpu.stream).0;
        RawBuffer::new(address + 4 * start as u64, 4 * (self.initial.len() - start) as u64)
    }

    fn contents(&self) -> Vec<f32> {
        self.gpu.stream.clone_dtoh(&self.memory).unwrap()
    }
}

fn run(library: &Library, problem: &impl Problem, inputs: &[RawBuffer], y: RawBuffer) -> Result<(), Error> {
    unsafe { library.run_raw(0, problem, inputs, &[y], None) }
}

#[track_caller]
fn assert_overlap(outcome: Result<(), Error>, written: &str, other: &str) {
    let error = outcome.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Argument);
    assert!(error.to_string().starts_with(&format!("`{written}` overlaps `{other}`")), "{error}");
}

/// `c = a x w' - 2 * c`, on a workspace of the size that `prepare` gives if `has_workspace`.
#[track_caller]
fn check_in_place(gpu: &Turn, library: &Library, [m, n, k]: [usize; 3], has_workspace: bool) {
    let (problem, c) = (layer(m, n, k).bias(f32s(m, n)).beta(-2.0), Arena::new(gpu, m * n));
    let (a, w) = (numbers(m * k, 1), numbers(n * k, 2));
    let factors = [&a, &w].map(|values| gpu.bf16s(values));
    let inputs = [raw(&factors[0], &gpu.stream), raw(&factors[1], &gpu.stream), c.at(0)];
    let bytes = library.prepare(&problem).unwrap().workspace_bytes();
    let scratch = gpu.stream.alloc_zeros::<u8>(1 + bytes as usize).unwrap();
    let workspace = has_workspace.then(|| raw(&scratch, &gpu.stream));
    unsafe { library.run_raw(0, &problem, &inputs, &[c.at(0)], workspace) }.unwrap();
    let expected = Vec::from_iter(product(&a, &w, k).iter().zip(&c.initial).map(|(sum, old)| sum - 2.0 * old));
    assert_eq!(c.contents(), expected);
}

#[test]
fn the_bias_may_be_the_output() {
    let Some(gpu) = turn("the_bias_may_be_the_output") else { return };
    let library = gpu.builder().build().unwrap();
    // The last splits K, which a caller's workspace makes two launches.
    for sizes in [[200, 136, 32], [1, 24, 64], [9, 72, 4096]] {
        [false, true].into_iter().for_each(|has_workspace| check_in_place(&gpu, &library, sizes, has_workspace));
    }
}

#[test]
fn tuning_does_not_add_to_an_output_twice() {
    let Some(gpu) = turn("tuning_does_not_add_to_an_output_twice") else { return };
    let library =
        gpu.builder().autotune(true).compile_budget(Duration::ZERO).candidate("zeros", Zeros).build().unwrap();
    let problem = layer(16, 24, 128).bias(f32s(16, 24)).beta(-2.0);
    library.tune_with(&problem, &[Tiling::new([64, 64, 64], 4, 2).split_k(2)]).unwrap();
    check_in_place(&gpu, &library, [16, 24, 128], true);
}

#[test]
fn column_slices_of_one_allocation_are_apart() {
    let Some(gpu) = turn("column_slices_of_one_allocation_are_apart") else { return };
    let (library, (m, n, k)) = (gpu.builder().build().unwrap(), (20, 12, 8));
    let (arena, w) = (Arena::new(&gpu, m * (k + n)), Arena::new(&gpu, n * k));
    let problem = Matmul::new(f32s(m, k).leading(k + n), f32s(n, k).transposed(), f32s(m, n).leading(k + n));
    run(&library, &problem, &[arena.at(0), w.at(0)], arena.at(k)).unwrap();
    let row = |old: &[f32]| [&old[..k], &product(&old[..k], &w.initial, k)].concat();
    assert_eq!(arena.contents(), Vec::from_iter(arena.initial.chunks(k + n).flat_map(row)));
    assert_overlap(run(&library, &problem, &[arena.at(0), w.at(0)], arena.at(k - 4)), "y", "a");
}

#[test]
fn any_other_overlap_is_refused() {
    let Some(gpu) = turn("any_other_overlap_is_refused") else { return };
    let (library, arena) = (gpu.builder().build().unwrap(), Arena::new(&gpu, 1 << 16));
    let (square, y, far) = (f32s(8, 8), arena.at(0), arena.at(1024));
    let plain = Matmul::new(square, square, square);
    let refuses =
        |problem: Matmul, inputs: &[RawBuffer], other| assert_overlap(run(&library, &problem, inputs, y), "y", other);
    refuses(plain, &[y, far], "a");
    refuses(plain, &[far, arena.at(60)], "b");
    refuses(plain.a_scale(f32s(8, 1)), &[far, far, y], "a_scale");
    refuses(plain.bias(square), &[y, far, y], "a");
    refuses(plain.bias(square), &[far, far, arena.at(8)], "bias");
    let other_shapes: [Matrix; 3] = [f32s(1, 8), square.transposed(), square.leading(12)];
    other_shapes.into_iter().for_each(|bias| refuses(plain.bias(bias), &[far, far, y], "bias"));

    let weights = linear::layer();
    let linear = Linear::new(f32s(1, 64), &weights.ty(), f32s(1, 2));
    let inputs = Vec::from_iter([y].into_iter().chain(weights.buffers().map(|_| far)));
    assert_overlap(run(&library, &linear, &inputs, arena.at(60)), "y", "x");

    let grouped = GroupedMatmul::new(square, square.batched(2), square);
    assert_overlap(run(&library, &grouped, &[far, far, arena.at(63)], y), "y", "ends");

    let split = layer(9, 72, 32768);
    assert!(library.prepare(&split).unwrap().workspace_bytes() > 0, "the cost model no longer splits this K");
    let [a, w] = [9, 72].map(|rows| gpu.stream.alloc_zeros::<u16>(rows * 32768).unwrap());
    let inputs = [&a, &w].map(|slice| raw(slice, &gpu.stream));
    assert_overlap(unsafe { library.run_raw(0, &split, &inputs, &[far], Some(y)) }, "workspace", "y");
    assert_eq!(arena.contents(), arena.initial);
}

#[test]
fn the_output_of_lists_may_lie_between_their_tensors() {
    let Some(gpu) = turn("the_output_of_lists_may_lie_between_their_tensors") else { return };
    let (library, arena) = (gpu.builder().build().unwrap(), Arena::new(&gpu, 48));
    let tensors =
        |matrix: Matrix, starts: [usize; 2]| starts.map(|start| unsafe { Tensor::raw(matrix, arena.at(start)) });
    let (x, w) = (tensors(f32s(1, 4), [0, 40]), tensors(f32s(1, 4).transposed(), [4, 44]));
    let call = lists::grouped_matmul(&x, &w, &[]).unwrap();
    assert_overlap(unsafe { library.run_lists_raw(0, &call, arena.at(44)) }, "y", "w[1]");
    unsafe { library.run_lists_raw(0, &call, arena.at(8)) }.unwrap();
    let sums = [0, 40].map(|start| product(&arena.initial[start..][..4], &arena.initial[start + 4..][..4], 4)[0]);
    assert_eq!(arena.contents()[8..10], sums);
}
