use warploom_kernels::weights::{Code, Format, Group, Packing, Parts, ScaleType, Shape, Weights, Zeros};

use crate::{assert_refused, quantize, random_floats};

#[test]
fn codes_have_their_published_values() {
    let signed = |half: [f32; 8]| [half, half.map(|value| -value)].concat();
    assert_eq!(Code::E2M1.values(), signed([0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0]));
    assert_eq!(Code::BitBlasFp4.values(), signed([0.0, 1.0 / 64.0, 1.0 / 32.0, 0.0625, 0.125, 0.25, 0.5, 1.0]));
    assert_eq!(Code::Signed(1).values(), [-1.0, 1.0]);
    assert_eq!(Code::Signed(2).values(), [-2.0, -1.0, 0.0, 1.0]);
    assert_eq!(Code::Ternary.values(), [-1.0, 0.0, 1.0, 0.0]);
    assert_eq!([0, 15].map(|code| Code::Signed(4).value(code)), [-8.0, 7.0]);
    assert_eq!([0, 127, 128, 255].map(|code| Code::Signed(8).value(code)), [0.0, 127.0, -128.0, -1.0]);
    assert_eq!([0, 1, 8, 0x7e].map(|code| Code::E4M3.value(code)), [0.0, 1.0 / 512.0, 1.0 / 64.0, 448.0]);
    assert_eq!([0x7b, 0xfc].map(|code| Code::E5M2.value(code)), [57344.0, f32::NEG_INFINITY]);
    assert!(Code::E4M3.value(0x7f).is_nan());
}

#[test]
fn each_zero_mode_follows_its_formula() {
    for (zeros, expected) in
        [(Zeros::Original, [-1.0, 6.0]), (Zeros::Rescale, [-2.5, 4.5]), (Zeros::Quantized, [-1.0, 6.0])]
    {
        let format = Format::scaled(Code::Unsigned(4), Group::Channel, ScaleType::F16, zeros);
        let parts = Parts { scales: vec![0.5], zeros: vec![3.0], ..Parts::new(format, Shape::matrix(1, 2)) };
        assert_eq!(Weights::from_rows(&parts, Packing::default(), &[0xf1]).unwrap().dequantize(), expected);
    }
}

#[test]
fn a_weight_takes_the_nearest_code() {
    for code in Code::named().chain([Code::table(&[3.0, -0.25, 0.125, 0.13])]) {
        let (values, top) = (code.values(), code.range().1);
        let weights: Vec<f32> = random_floats(300).iter().map(|weight| weight.powi(3) * 10.0 * top).collect();
        let quantized = quantize(&Format::unscaled(code.clone()), Shape::matrix(1, 300), &weights).unwrap();
        for (weight, found) in weights.iter().zip(quantized.dequantize()) {
            let least = values.iter().map(|value| (value - weight).abs()).fold(f32::MAX, f32::min);
            assert_eq!((found - weight).abs(), least, "{code} gives {found} for {weight}");
        }
    }
    let ties = quantize(&Format::unscaled(Code::E2M1), Shape::matrix(1, 5), &[0.25, 0.75, 2.5, -3.5, -5.0]).unwrap();
    assert_eq!(ties.dequantize(), [0.0, 1.0, 2.0, -4.0, -4.0]);
}

#[test]
fn scales_cover_their_groups() {
    let affine = |zeros| Format::scaled(Code::Unsigned(4), Group::Of(24), ScaleType::F16, zeros);
    let int8 = Format::scaled(Code::Signed(8), Group::Channel, ScaleType::F32, Zeros::None);
    // Half the widest step, for weights from -0.5 to 0.5.
    let bounds = [
        (affine(Zeros::Original), 1.0 / 30.0),
        (affine(Zeros::Rescale), 1.0 / 30.0),
        (affine(Zeros::Quantized), 1.0 / 30.0),
        (int8, 0.25 / 127.0),
        (Format::mxfp4(), 0.125),
        (Format::mxfp8(), 1.0 / 64.0),
        (Format::nvfp4(), 0.5 / 6.0),
        (Format::nf4(), 0.076),
        (Format::ternary(), 0.25),
    ];
    let mut weights = random_floats(2 * 3 * 100);
    weights[..100].fill(0.0);
    weights[100..200].fill(0.375);
    for (format, bound) in bounds {
        let found = quantize(&format, Shape { matrices: 2, rows: 3, columns: 100 }, &weights).unwrap().dequantize();
        assert!(found.iter().zip(&weights).all(|(a, b)| (a - b).abs() <= bound * 1.03), "{format}");
    }
}

#[test]
fn what_cannot_be_quantized_is_refused() {
    let (shape, int4) =
        (Shape::matrix(2, 1), |group, zeros| Format::scaled(Code::Signed(4), group, ScaleType::F16, zeros));
    assert_refused(quantize(&Format::nf4(), shape, &[0.0, f32::NAN]), "row 1 has a weight that is not finite");
    assert_refused(quantize(&Format::nf4(), shape, &[0.0]), "2 weights, not 1");
    assert_refused(quantize(&Format::nf4(), Shape::matrix(0, 4), &[]), "from 1 to");
    assert_refused(quantize(&int4(Group::Channel, Zeros::None), shape, &[1e9, 0.0]), "use f32 scales");
    assert_refused(quantize(&int4(Group::Of(0), Zeros::None), shape, &[0.0; 2]), "at least one weight");
    assert_refused(quantize(&int4(Group::Channel, Zeros::Quantized), shape, &[0.0; 2]), "need unsigned codes");
    assert_refused(quantize(&Format::unscaled(Code::Unsigned(3)), shape, &[0.0; 2]), "not 3");
    assert_refused(quantize(&Format::unscaled(Code::table(&[0.0; 5])), shape, &[0.0; 2]), "not 5");
}
