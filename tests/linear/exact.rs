//! Every code of every format, with no error at all.

use warploom_kernels::linear::best_packing;
use warploom_kernels::weights::{Code, Format, Group, Packing, ScaleType, Zeros};
use warploom_kernels::{DType, Operation};

use crate::machine::{Machine, check_all, on_gpu};
use crate::reference::{Product, all_codes, rounded, value_of};

/// Row `m` of x picks column `5m % 64`, so the results are weights. Every place in a word and in a fragment is picked.
fn picking(format: Format, dtype: DType, rows: u32) -> Product {
    let mut product = Product::new(format, dtype, [16, rows, 64]);
    product.x = (0..16 * 64).map(|index| f64::from(index % 64 == index / 64 * 5 % 64)).collect();
    product
}

fn compare(product: &Product, machine: Machine<'_>, weight: impl Fn(usize, usize) -> f64) -> Result<(), String> {
    let rows = product.parts.shape.rows;
    for (index, found) in product.run(machine)?.into_iter().enumerate() {
        let (row, column) = (index % rows, index / rows * 5 % 64);
        // Zero times an infinity or a NaN anywhere in the row is NaN.
        let is_spoiled = (0..64).any(|other| other != column && !weight(row, other).is_finite());
        let expected = if is_spoiled { f64::NAN } else { weight(row, column) };
        if found != expected && !(found.is_nan() && expected.is_nan()) {
            return Err(format!("{}: w[{row}, {column}] is {found}, not {expected}", product.problem.tuning_key()));
        }
    }
    Ok(())
}

fn every_code(machine: Machine<'_>, dtypes: &[DType]) {
    let cases: Vec<(Code, DType)> =
        all_codes().iter().flat_map(|code| dtypes.iter().map(|&x| (code.clone(), x))).collect();
    check_all(&cases, |_, (code, dtype)| {
        let mut product = picking(Format::unscaled(code.clone()), *dtype, 32);
        product.problem.weights.packing = best_packing(&product.parts.format, *dtype);
        // The first 16 rows have each finite code in a column that is picked. Each of the others has a row to itself.
        let fields = 0..=u8::MAX >> (8 - code.bits());
        let (finite, special): (Vec<u8>, Vec<u8>) = fields.partition(|&field| value_of(code, field).is_finite());
        (0..256).for_each(|i| {
            product.codes[i / 16 * 64 + i % 16 * 5 % 64] =
                finite[(i + i / 16 * usize::from(finite.len() <= 16)) % finite.len()]
        });
        special.iter().enumerate().for_each(|(index, &field)| product.codes[(16 + index) * 64] = field);
        let is_table = matches!(code, Code::Nf4 | Code::Table(_));
        compare(&product, machine, |row, column| {
            let value = value_of(code, product.codes[row * 64 + column]);
            if is_table { rounded(product.problem.operand(), value) } else { value }
        })
    });
}

/// Every byte of a scale. One layer spans no more of them than its operand's type can hold at once.
fn every_scale(machine: Machine<'_>) {
    let mx = |dtype, first: u8, count: u8| (Format::mxfp4(), dtype, first..=first + (count - 1));
    let mut cases =
        vec![mx(DType::BF16, 0, 128), mx(DType::BF16, 128, 124), mx(DType::F16, 2, 24), mx(DType::F16, 200, 24)];
    cases.extend([
        mx(DType::BF16, 255, 1),
        (Format::nvfp4(), DType::F16, 0..=127),
        (Format::nvfp4(), DType::BF16, 0..=127),
    ]);
    check_all(&cases, |_, (format, dtype, bytes)| {
        let mut product = picking(format.clone(), *dtype, 64);
        let (ty, groups) = (format.scaling.unwrap().ty, format.groups(64));
        product.parts.tensor_scales.fill(0.25);
        product.parts.scales = bytes.clone().cycle().take(64 * groups).map(|byte| ty.decode(&[byte])).collect();
        compare(&product, machine, |row, column| {
            let byte = bytes.clone().cycle().nth(row * groups + column * groups / 64).unwrap();
            let scale = match ty {
                ScaleType::E8M0 if byte == 255 => f64::NAN,
                ScaleType::E8M0 => 2f64.powi(i32::from(byte) - 127),
                _ => value_of(&Code::E4M3, byte) / 4.0,
            };
            value_of(&Code::E2M1, product.codes[row * 64 + column]) * scale
        })
    });
}

fn every_zero(machine: Machine<'_>) {
    let cases: Vec<_> =
        [2, 4, 8].into_iter().flat_map(|bits| [DType::F16, DType::BF16, DType::I8].map(|x| (bits, x))).collect();
    check_all(&cases, |_, &(bits, dtype)| {
        let format = Format::scaled(Code::Unsigned(bits), Group::Of(64), ScaleType::F16, Zeros::Quantized);
        let mut product = picking(format, dtype, if bits == 8 { 256 } else { 16 });
        product.problem.weights.packing = Packing::fragments(8 * dtype.bytes());
        product.parts.scales.fill(0.5);
        product.parts.zeros.iter_mut().zip(0..).for_each(|(zero, row)| *zero = (row % (1 << bits)) as f32);
        compare(&product, machine, |row, column| {
            (f64::from(product.codes[row * 64 + column]) - (row % (1 << bits)) as f64) / 2.0
        })
    });
}

#[test]
fn every_code_decodes_exactly() {
    every_code(Machine::Simulator(90), &[DType::F16, DType::BF16, DType::I8]);
}

#[test]
fn every_scale_and_zero_applies_exactly() {
    every_scale(Machine::Simulator(90));
    every_zero(Machine::Simulator(90));
}

#[test]
fn codes_scales_and_zeros_are_exact_on_the_gpu() {
    on_gpu("codes_scales_and_zeros_are_exact_on_the_gpu", |gpu| {
        every_code(gpu, &[DType::F16, DType::BF16, DType::F32, DType::I8, DType::E4M3, DType::E5M2]);
        every_scale(gpu);
        every_zero(gpu);
    });
}
