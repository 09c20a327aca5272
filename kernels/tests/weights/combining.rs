//! Joining and stacking. The result must have the values of its parts, side by side.

use warploom_kernels::weights::{Code, Format, Group, Packing, ScaleType, Shape, Weights, Zeros};

use crate::{Packed, assert_refused, quantize, random_floats};

const COLUMNS: usize = 160;

/// Layers with different seeds have different ranges, and so different tensor scales.
fn layer(format: &Format, matrices: usize, rows: usize, seed: u8) -> Weights {
    let floats = random_floats(matrices * rows * COLUMNS + usize::from(seed));
    let floats: Vec<f32> = floats[seed.into()..].iter().map(|value| value * f32::from(seed + 1)).collect();
    quantize(format, Shape { matrices, rows, columns: COLUMNS }, &floats).unwrap()
}

fn integers(code: Code, ty: ScaleType, zeros: Zeros) -> Format {
    Format::scaled(code, Group::Of(32), ty, zeros)
}

fn formats() -> [Format; 6] {
    let uint4 = integers(Code::Unsigned(4), ScaleType::F16, Zeros::Quantized);
    let uint1 = integers(Code::Unsigned(1), ScaleType::F32, Zeros::Rescale);
    let int8 = Format::scaled(Code::Signed(8), Group::Channel, ScaleType::BF16, Zeros::None);
    [uint4, uint1, int8, Format::mxfp4(), Format::nf4(), Format::ternary()]
}

fn values_of(layers: &[&Weights]) -> Vec<f32> {
    layers.iter().flat_map(|layer| layer.dequantize()).collect()
}

#[test]
fn joined_layers_have_the_rows_of_each() {
    for format in formats() {
        for rows in [[128, 64, 64], [70, 5, 64], [64, 64, 3]] {
            let [q, k, v] = [0, 1, 2].map(|index| layer(&format, 1, rows[index], index as u8));
            let joined = Weights::join(&[&q, &k, &v]).unwrap();
            assert_eq!((&joined.ty().format, joined.ty().shape.rows), (&format, rows.iter().sum()));
            assert_eq!(joined.dequantize(), values_of(&[&q, &k, &v]), "{format} {rows:?}");
            assert_eq!(joined.rows(rows[0]..rows[0] + rows[1]).unwrap(), k);
        }
    }
}

#[test]
fn stacked_layers_have_the_matrices_of_each() {
    for format in formats().into_iter().chain([Format::nvfp4()]) {
        let (one, two) = (layer(&format, 1, 70, 0), layer(&format, 2, 70, 200));
        let in_rows = one.repacked(Packing::ROWS).unwrap();
        for layers in [[&one, &two], [&two, &in_rows]] {
            let stack = Weights::stack(&layers).unwrap();
            assert_eq!((&stack.ty().format, stack.ty().shape.matrices), (&format, 3));
            assert_eq!(stack.dequantize(), values_of(&layers), "{format}");
            assert_eq!(stack.ty().peak, one.ty().peak.max(two.ty().peak));
        }
    }
}

#[test]
fn stacks_are_joined_matrix_by_matrix() {
    for rows in [64, 10] {
        let [gate, up] = [0, 1].map(|seed| layer(&Format::mxfp4(), 3, rows, seed));
        let joined = Weights::join(&[&gate, &up]).unwrap();
        assert_eq!((joined.rows(0..rows).unwrap(), joined.rows(rows..2 * rows).unwrap()), (gate, up));
    }
}

#[test]
fn a_missing_bias_is_zeros() {
    let (q, k) = (layer(&Format::nf4(), 1, 2, 0).with_bias(&[1.0, 2.0]).unwrap(), layer(&Format::nf4(), 1, 2, 1));
    assert_eq!(Weights::join(&[&q, &k, &q]).unwrap().bias(), [1.0, 2.0, 0.0, 0.0, 1.0, 2.0]);
    assert_eq!(Weights::stack(&[&k, &q]).unwrap().bias(), [0.0, 0.0, 1.0, 2.0]);
    assert!(Weights::join(&[&k, &k]).unwrap().bias().is_empty());
}

#[test]
fn tensor_scales_that_differ_go_into_the_scales() {
    let [gate, up] = [0, 5].map(|seed| layer(&Format::nvfp4(), 1, 64, seed));
    let (alike, unlike) = (Weights::join(&[&gate, &gate]).unwrap(), Weights::join(&[&gate, &up]).unwrap());
    assert_eq!(alike.ty().format, Format::nvfp4());
    assert_eq!(alike.dequantize(), values_of(&[&gate, &gate]));

    let experts = Weights::stack(&[&alike, &unlike]).unwrap();
    assert_eq!(experts.ty().format, Format::scaled(Code::E2M1, Group::Of(16), ScaleType::F32, Zeros::None));
    for (found, wanted) in experts.dequantize().into_iter().zip(values_of(&[&gate, &gate, &gate, &up])) {
        assert!((found - wanted).abs() <= 2.0 * f32::EPSILON * wanted.abs(), "{found} is not {wanted}");
    }
}

#[test]
fn symmetric_layers_go_with_those_that_have_zeros() {
    for bits in [2, 4, 8] {
        let signed = layer(&integers(Code::Signed(bits), ScaleType::BF16, Zeros::None), 1, 64, 0);
        let unsigned = layer(&integers(Code::Unsigned(bits), ScaleType::F16, Zeros::Quantized), 1, 64, 1);
        for layers in [[&signed, &unsigned], [&unsigned, &signed]] {
            assert_eq!(Weights::join(&layers).unwrap().dequantize(), values_of(&layers));
            assert_eq!(Weights::stack(&layers).unwrap().dequantize(), values_of(&layers));
        }
    }
}

#[test]
fn act_order_layers_are_joined_if_they_share_their_order() {
    let fixture = Packed::named("gptq_act_order");
    let sorted = fixture.model().load("l").unwrap();
    let (rows, columns) = (sorted.ty().shape.rows, sorted.ty().shape.columns);
    let [top, bottom] = [0..5, 5..rows].map(|rows| sorted.rows(rows).unwrap());
    fixture.assert_is(Weights::join(&[&top, &bottom]));

    let plain = quantize(&sorted.ty().format, Shape::matrix(rows, columns), &fixture.expected).unwrap();
    assert_refused(Weights::join(&[&sorted, &plain]), "act-order has sorted their columns differently");
}

#[test]
fn layers_that_do_not_go_together_are_refused() {
    let (first, taller) = (layer(&Format::nf4(), 1, 4, 0), layer(&Format::nf4(), 1, 6, 0));
    assert_refused(Weights::join(&[]), "no layers to be joined");
    assert_refused(Weights::stack(&[&first, &first, &taller]), "layer 0 has [4, 160] and layer 2 has [6, 160]");
    assert_refused(Weights::join(&[&first, &first.columns(0..64).unwrap()]), "agree in matrices and K");
    assert_refused(Weights::join(&[&first, &layer(&Format::mxfp4(), 1, 4, 0)]), "but layer 1 is e2m1 with e8m0 scales");
}
