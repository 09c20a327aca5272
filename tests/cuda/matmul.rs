//! Dense products. Their inputs are small integers, so every order of summing gives the same result.

use std::error::Error;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use warploom::cuda::cudarc::driver::{CudaSlice, CudaStream, result};
use warploom::cuda::{Activation, Candidate, CublasUse, DType, ErrorKind, Library, Matmul, Matrix, Tiling};

use crate::{Turn, raw, turn};

pub fn numbers(count: usize, seed: u64) -> Vec<f32> {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..count).map(|_| rng.i8(-3..4).into()).collect()
}

pub fn f32s(rows: usize, columns: usize) -> Matrix {
    Matrix::new(DType::F32, rows, columns)
}

/// `a` is `[m, k]` and `w` is `[n, k]`.
pub fn product(a: &[f32], w: &[f32], k: usize) -> Vec<f32> {
    let dot = |x: &[f32], y: &[f32]| x.iter().zip(y).map(|(x, y)| x * y).sum();
    a.chunks(k).flat_map(|row| w.chunks(k).map(move |column| dot(row, column))).collect()
}

pub fn layer(m: usize, n: usize, k: usize) -> Matmul {
    let bf16s = |rows, columns| Matrix::new(DType::BF16, rows, columns);
    Matmul::new(bf16s(m, k), bf16s(n, k).transposed(), f32s(m, n))
}

impl Turn {
    pub fn bf16s(&self, values: &[f32]) -> CudaSlice<u16> {
        self.stream.clone_htod(&Vec::from_iter(values.iter().map(|value| (value.to_bits() >> 16) as u16))).unwrap()
    }

    #[track_caller]
    fn check_layer(&self, library: &Library, m: usize, n: usize, k: usize) {
        let (a, w, mut y) = (numbers(m * k, 1), numbers(n * k, 2), self.stream.alloc_zeros::<f32>(m * n).unwrap());
        library.mm(&self.stream, &layer(m, n, k), &self.bf16s(&a), &self.bf16s(&w), &mut y).unwrap();
        assert_eq!(self.stream.clone_dtoh(&y).unwrap(), product(&a, &w, k));
    }
}

#[test]
fn one_library_takes_any_size() {
    let Some(gpu) = turn("one_library_takes_any_size") else { return };
    let library = gpu.builder().build().unwrap();
    for (m, n, k) in [(70, 72, 136), (1, 72, 136), (5, 7, 9)] {
        gpu.check_layer(&library, m, n, k);
    }
}

#[test]
fn a_prepared_range_gets_the_choices_and_results_of_single_calls() {
    let Some(gpu) = turn("a_prepared_range_gets_the_choices_and_results_of_single_calls") else { return };
    let [prepared, plain] = [(); 2].map(|()| gpu.builder().build().unwrap());
    prepared.prepare_all((0..=20).map(|m| layer(m, 24, 64))).unwrap();
    for m in [0, 1, 8, 9, 20] {
        let choice = |library: &Library| library.prepare(&layer(m, 24, 64)).unwrap().to_string();
        assert_eq!(choice(&prepared), choice(&plain));
    }
    [1, 8, 9, 20].into_iter().for_each(|m| gpu.check_layer(&prepared, m, 24, 64));
    let mismatched = Matmul::new(f32s(4, 8), f32s(9, 4), f32s(4, 4));
    assert_eq!(prepared.prepare_all([layer(4, 24, 64), mismatched]).unwrap_err().kind(), ErrorKind::Shape);
}

#[test]
fn calls_for_one_problem_follow_their_buffers() {
    let Some(gpu) = turn("calls_for_one_problem_follow_their_buffers") else { return };
    let (library, (m, n, k)) = (gpu.builder().build().unwrap(), (16, 24, 64));
    let (inputs, w) = ([1, 2].map(|seed| numbers(m * k, 1000 * seed)), numbers(n * k, 3));
    let (on_gpu, weights) = (inputs.each_ref().map(|a| gpu.bf16s(a)), gpu.bf16s(&w));
    let mut outputs = [(); 2].map(|()| gpu.stream.alloc_zeros::<f32>(m * n).unwrap());
    for (from, to) in [(0, 0), (0, 0), (1, 0), (0, 1), (1, 1)] {
        library.mm(&gpu.stream, &layer(m, n, k), &on_gpu[from], &weights, &mut outputs[to]).unwrap();
        assert_eq!(gpu.stream.clone_dtoh(&outputs[to]).unwrap(), product(&inputs[from], &w, k));
    }
}

#[test]
fn a_split_sum_is_the_same_in_the_librarys_workspace_and_in_the_callers() {
    let Some(gpu) = turn("a_split_sum_is_the_same_in_the_librarys_workspace_and_in_the_callers") else { return };
    let (library, (m, n, k)) = (gpu.builder().build().unwrap(), (9, 72, 8192));
    let choice = library.prepare(&layer(m, n, k)).unwrap();
    assert!(choice.to_string().contains("/k"), "{choice}");
    // The second call finds the counters as the first left them.
    (0..2).for_each(|_| gpu.check_layer(&library, m, n, k));

    let (a, w) = (numbers(m * k, 1), numbers(n * k, 2));
    let (inputs, y) = ([&a, &w].map(|values| gpu.bf16s(values)), gpu.stream.alloc_zeros::<f32>(m * n).unwrap());
    let workspace = gpu.stream.clone_htod(&vec![0xff_u8; choice.workspace_bytes() as usize]).unwrap();
    let (inputs, outputs) = (inputs.each_ref().map(|slice| raw(slice, &gpu.stream)), [raw(&y, &gpu.stream)]);
    let stream = gpu.stream.cu_stream() as usize;
    unsafe { library.run_raw(stream, &layer(m, n, k), &inputs, &outputs, Some(raw(&workspace, &gpu.stream))) }.unwrap();
    assert_eq!(gpu.stream.clone_dtoh(&y).unwrap(), product(&a, &w, k));
}

#[test]
fn a_bias_is_added_unless_beta_is_zero() {
    let Some(gpu) = turn("a_bias_is_added_unless_beta_is_zero") else { return };
    let (library, (m, n, k)) = (gpu.builder().build().unwrap(), (8, 16, 32));
    let (a, w, mut y) = (numbers(m * k, 1), numbers(n * k, 2), gpu.stream.alloc_zeros::<f32>(m * n).unwrap());
    for (beta, bias, added) in [(3.0, 2.0, 6.0), (0.0, f32::NAN, 0.0)] {
        let problem = layer(m, n, k).bias(f32s(1, n)).alpha(-2.0).beta(beta).activation(Activation::Relu);
        let bias = gpu.stream.clone_htod(&vec![bias; n]).unwrap();
        library.addmm(&gpu.stream, &problem, &gpu.bf16s(&a), &gpu.bf16s(&w), &bias, &mut y).unwrap();
        let expected = Vec::from_iter(product(&a, &w, k).iter().map(|sum| (added - 2.0 * sum).max(0.0)));
        assert_eq!(gpu.stream.clone_dtoh(&y).unwrap(), expected);
    }
}

#[test]
fn a_batch_runs_on_raw_addresses() {
    let Some(gpu) = turn("a_batch_runs_on_raw_addresses") else { return };
    let (library, (batch, m, n, k)) = (gpu.builder().build().unwrap(), (2, 4, 8, 16));
    let problem = Matmul::new(f32s(m, k).batched(batch), f32s(n, k).transposed(), f32s(m, n).batched(batch));
    let (a, w) = (numbers(batch * m * k, 1), numbers(n * k, 2));
    let buffers = [&a, &w, &vec![0.0; batch * m * n]].map(|values| gpu.stream.clone_htod(values).unwrap());
    let raw = buffers.each_ref().map(|buffer| raw(buffer, &gpu.stream));
    unsafe { library.run_raw(0, &problem, &raw[..2], &raw[2..], None) }.unwrap();
    assert_eq!(gpu.stream.clone_dtoh(&buffers[2]).unwrap(), product(&a, &w, k));
}

#[test]
fn mistakes_are_named() {
    let Some(gpu) = turn("mistakes_are_named") else { return };
    let library = gpu.builder().build().unwrap();
    let (x, mut y) = (gpu.bf16s(&[0.0; 72]), gpu.stream.alloc_zeros::<f32>(64).unwrap());
    let mut refuses = |problem: Matmul, start: usize, kind, text| {
        let error = library.mm(&gpu.stream, &problem, &x.slice(start..), &x, &mut y).unwrap_err();
        assert!(error.kind() == kind && error.to_string().contains(text), "{error:?}");
    };
    refuses(Matmul::new(f32s(2, 3), f32s(4, 5), f32s(2, 5)), 0, ErrorKind::Shape, "`a` is [2, 3] and `b` is [4, 5]");
    refuses(layer(1 << 40, 8, 8), 0, ErrorKind::Shape, "no size may be above");
    refuses(
        Matmul::new(f32s(4, 4), f32s(4, 4), f32s(4, 4)),
        0,
        ErrorKind::Type,
        "`a` is f32, but its buffer has elements of 2",
    );
    refuses(layer(9, 8, 8), 0, ErrorKind::Argument, "`y` needs 288 bytes, but its buffer has 256");
    refuses(layer(8, 8, 8), 1, ErrorKind::Argument, "`a` must start at a multiple of 16 bytes");
    refuses(layer(8, 8, 8).bias(f32s(1, 8)), 0, ErrorKind::Argument, "takes 3 inputs and 1 outputs");
    let illegal = library.tune_with(&layer(8, 8, 8), &[Tiling::new([64, 64, 64], 3, 2)]).unwrap_err();
    assert!(illegal.to_string().contains("64x64x64/w3"), "{illegal}");
}

/// Very fast, and right only if K is 0.
pub struct Zeros;

impl Candidate for Zeros {
    fn accepts(&self, _: &Matmul) -> bool {
        true
    }

    unsafe fn enqueue(
        &self,
        stream: &CudaStream,
        problem: &Matmul,
        at: &[u64],
    ) -> Result<(), Box<dyn Error + Send + Sync>> {
        Ok(unsafe { result::memset_d8_async(at[at.len() - 1], 0, problem.y().bytes() as usize, stream.cu_stream()) }?)
    }
}

#[test]
fn tuning_checks_the_callers_candidate_and_cublas() {
    let Some(gpu) = turn("tuning_checks_the_callers_candidate_and_cublas") else { return };
    let warnings = Arc::new(Mutex::new(Vec::new()));
    let heard = warnings.clone();
    let library = (gpu.builder().autotune(true).compile_budget(Duration::ZERO))
        .cublas(CublasUse::Candidate)
        .candidate("zeros", Zeros)
        .on_progress(move |progress| heard.lock().unwrap().extend(progress.is_warning().then(|| progress.to_string())))
        .build()
        .unwrap();
    gpu.check_layer(&library, 16, 24, 64);
    assert!(library.prepare(&layer(15, 24, 64)).unwrap().is_tuned());
    let warnings = warnings.lock().unwrap();
    assert!(matches!(&warnings[..], [only] if only.starts_with("zeros was passed over")), "{warnings:?}");
}
