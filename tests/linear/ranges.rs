//! Sizes, magnitudes and accuracy at their limits.

use warploom_dialect::Target;
use warploom_kernels::linear::{Accumulator, Linear};
use warploom_kernels::weights::{Code, Format, Group, Packing, Propagation, ScaleType, Shape, WeightType, Zeros};
use warploom_kernels::{DType, Device, Matrix, Operation};

use crate::machine::{Machine, check_all, on_gpu};
use crate::reference::Product;

fn int4(zeros: Zeros) -> Format {
    Format::scaled(Code::Unsigned(4), Group::Of(128), ScaleType::F16, zeros)
}

fn problem(format: Format, dtype: DType, [m, n, k]: [u32; 3]) -> Linear {
    let weights = WeightType::new(format, Shape::matrix(n as usize, k as usize), Packing::default());
    Linear::new(Matrix::new(dtype, m, k), weights, Matrix::new(dtype, m, n))
}

fn extreme_magnitudes(machine: Machine<'_>) {
    let fp8 = Format::scaled(Code::E4M3, Group::Of(32), ScaleType::F32, Zeros::None);
    let channel = Format::scaled(Code::Signed(8), Group::Channel, ScaleType::F16, Zeros::None);
    let cases = [
        (int4(Zeros::Quantized), 2f32.powi(-6)),
        (channel, 0.125),
        (fp8.clone(), 2f32.powi(-30)),
        (fp8, 2f32.powi(40)),
    ];
    check_all(&cases, |_, (format, factor)| {
        let mut product = Product::new(format.clone(), DType::F16, [3, 16, 256]);
        product.x.iter_mut().for_each(|x| *x = 65504f64.copysign(*x));
        let ty = format.scaling.unwrap().ty;
        product.parts.scales.iter_mut().for_each(|scale| *scale = ty.round(*scale * factor));
        product.check(machine)
    });
    // The largest code less its zero is beyond f16, and the weight is not.
    for group in [Group::Of(64), Group::Channel] {
        let mut product =
            Product::new(Format::scaled(Code::E5M2, group, ScaleType::F32, Zeros::Original), DType::F16, [3, 16, 128]);
        product.codes.iter_mut().step_by(3).for_each(|code| *code = 0x7b);
        product.parts.zeros.fill(-16384.0);
        product.parts.scales.fill(2f32.powi(-18));
        product.check(machine).unwrap();
    }
    parts_outside_f16(machine);
}

/// Scales and zeros that f16 cannot hold, of weights that it can.
fn parts_outside_f16(machine: Machine<'_>) {
    let product = |code, group, zeros, accumulator| {
        let mut product = Product::new(Format::scaled(code, group, ScaleType::F32, zeros), DType::F16, [3, 16, 128]);
        product.problem.accumulator = accumulator;
        product
    };
    let mut products = Vec::new();
    for (group, accumulator) in
        [(Group::Of(64), Accumulator::F32), (Group::Channel, Accumulator::F32), (Group::Of(64), Accumulator::F16)]
    {
        let mut narrow = product(Code::Unsigned(4), group, Zeros::Original, accumulator);
        (narrow.parts.zeros[0], narrow.parts.scales[0]) = (-1e12, 1e-12);
        products.push(narrow);
    }
    for (accumulator, first_scale) in [(Accumulator::F16, 1e-8), (Accumulator::F32, 1e-3)] {
        let mut small = product(Code::E5M2, Group::Of(32), Zeros::None, accumulator);
        small.codes.iter_mut().for_each(|code| *code = 0x74 | *code & 0x83);
        small.parts.scales.fill(1e-8);
        small.parts.scales[0] = first_scale;
        products.push(small);
    }
    let cases: Vec<_> = products.iter().flat_map(|product| [0, 1, 2].map(|rank| (product, rank))).collect();
    check_all(&cases, |_, (product, rank)| {
        product.check_with(machine, |candidates| candidates[rank % candidates.len()])
    });
}

fn f32_accuracy(machine: Machine<'_>, sizes: [u32; 3]) {
    let mut product = Product::new(Format::ternary(), DType::F32, sizes);
    let expected = product.expected();
    let [fma, tensor_cores] = [false, true].map(|splits_f32| {
        product.problem.splits_f32 = splits_f32;
        product.check(machine).unwrap();
        let errors =
            product.run(machine).unwrap().into_iter().zip(&expected).map(|(found, (exact, _))| (found - exact).abs());
        errors.fold(0.0, f64::max)
    });
    assert!(tensor_cores <= 4.0 * fma, "the errors are {tensor_cores} with tensor cores and {fma} with FMA");
}

#[test]
fn large_activations_and_far_scales_do_not_overflow_f16() {
    extreme_magnitudes(Machine::Simulator(90));
}

#[test]
fn zeros_of_another_type_are_not_rounded() {
    // In bf16 the zeros would be 128 and 64, and each weight 1 instead of 0.75.
    let cases = [
        (Group::Of(64), Zeros::Original, 128.5),
        (Group::Channel, Zeros::Original, 128.5),
        (Group::Of(64), Zeros::Rescale, 64.25),
    ];
    check_all(&cases, |_, &(group, zeros, zero)| {
        let format = Format::scaled(Code::Unsigned(8), group, ScaleType::F16, zeros);
        let mut product = Product::new(format, DType::BF16, [1, 1, 128]);
        (product.x, product.codes) = (vec![1.0; 128], vec![130; 128]);
        product.parts.scales.fill(0.5);
        product.parts.zeros.fill(zero);
        assert_eq!(product.run(Machine::Simulator(90))?, [96.0]);
        Ok(())
    });
}

#[test]
fn tensor_cores_keep_f32_accuracy() {
    f32_accuracy(Machine::Simulator(90), [5, 16, 384]);
}

#[test]
fn an_f32_that_is_split_keeps_its_extremes() {
    let mut product = Product::new(Format::unscaled(Code::Signed(1)), DType::F32, [3, 1, 1]);
    (product.problem.splits_f32, product.codes) = (true, vec![1]);
    product.x = vec![f32::MAX.into(), f64::NEG_INFINITY, (1.0 + f32::EPSILON).into()];
    assert_eq!(product.run(Machine::Simulator(90)).unwrap(), product.x);
}

#[test]
fn sizes_of_real_models_need_no_padding() {
    check_all(&[[2, 8, 2880], [1, 768, 64], [1, 2, 10944], [0, 8, 64]], |_, &sizes| {
        Product::new(int4(Zeros::Quantized), DType::F16, sizes).check(Machine::Simulator(90))
    });
}

#[test]
fn magnitudes_accuracy_and_every_candidate_are_right_on_the_gpu() {
    on_gpu("magnitudes_accuracy_and_every_candidate_are_right_on_the_gpu", |gpu| {
        extreme_magnitudes(gpu);
        f32_accuracy(gpu, [33, 100, 3072]);
        let sizes = [[1, 768, 2880], [17, 2880, 768], [3, 64, 10944], [520, 200, 320]];
        let cases: Vec<_> = sizes.into_iter().flat_map(|sizes| (0..8).map(move |rank| (sizes, rank))).collect();
        check_all(&cases, |_, &(sizes, rank)| {
            let format = [int4(Zeros::Quantized), Format::mxfp4(), Format::nf4()][rank % 3].clone();
            Product::new(format, DType::BF16, sizes).check_with(gpu, |candidates| candidates[rank % candidates.len()])
        });
    });
}

#[test]
fn every_target_has_a_candidate_for_every_m() {
    for (target, m) in Target::ALL.into_iter().flat_map(|target| [1, 100, 4096].map(|m| (target, m))) {
        for (format, dtype) in [(int4(Zeros::Original), DType::F16), (Format::ternary(), DType::F32)] {
            problem(format, dtype, [m, 2880, 10944]).pick(&Device::nominal(target)).unwrap();
        }
    }
}

#[test]
fn a_close_call_goes_to_the_kernel_with_no_workspace() {
    let (problem, device) = (
        problem(Format::nf4(), DType::BF16, [4096, 8192, 8192]),
        Device::nominal(Target::from_capability(90).unwrap()),
    );
    assert_eq!(problem.workspace_bytes(&problem.pick(&device).unwrap(), &device), 0);
}

#[test]
fn a_scale_for_each_weight_fits_the_smallest_shared_memory() {
    let format = Format::scaled(Code::E4M3, Group::Of(33), ScaleType::F32, Zeros::Original);
    let mut product = Product::new(format, DType::F16, [3, 64, 128]);
    product.problem.x_layout = Propagation::IntraWarp;
    check_all(&[75, 86], |_, &target| product.check(Machine::Simulator(target)));
}

#[test]
fn problems_that_cannot_be_are_refused() {
    let (plain, f32) =
        (problem(int4(Zeros::None), DType::BF16, [4, 8, 128]), problem(Format::nf4(), DType::F32, [4, 8, 128]));
    let refusals = [
        (Linear { x: Matrix::new(DType::BF16, 4, 64), ..plain.clone() }, "need one matrix of 128 columns"),
        (Linear { y: Matrix::new(DType::BF16, 4, 9), ..plain.clone() }, "is [4, 8]"),
        (Linear { bias: Some(Matrix::new(DType::F32, 1, 7)), ..plain.clone() }, "each of the 8 outputs"),
        (Linear { x: Matrix::new(DType::F64, 4, 128), ..plain.clone() }, "cannot be f64"),
        (Linear { accumulator: Accumulator::F16, ..plain.clone() }, "cannot be summed in f16"),
        (Linear { accumulator: Accumulator::I32, ..plain }, "needs i8 activations"),
        (Linear { splits_f32: true, ..f32 }, "use FMA"),
    ];
    for (problem, words) in refusals {
        let message = problem.validate().unwrap_err().to_string();
        assert!(message.contains(words), "{message}");
    }
}
