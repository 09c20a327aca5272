//! GPTQModel's version 1 zeros, written here as its releases write them.

use safetensors::Dtype;

use crate::{Model, assert_refused, f32_bytes};

const ROWS: usize = 64;

/// Zeros of every value, with 0 beside each other value and beside itself.
fn zeros(bits: usize) -> Vec<u32> {
    (0..ROWS as u32).map(|row| if row % 5 < 2 { 0 } else { row * 37 % (1 << bits) }).collect()
}

fn pack(fields: &[u32], bits: usize) -> Vec<u32> {
    let bit = |index: usize| fields[index / bits] >> (index % bits) & 1;
    (0..fields.len() * bits / 32).map(|word| (0..32).map(|at| bit(32 * word + at) << at).sum()).collect()
}

fn less_words(bits: usize, offsets: &[u32]) -> Vec<u32> {
    pack(&zeros(bits), bits)
        .iter()
        .zip(offsets.iter().cycle())
        .map(|(word, &offset)| word.wrapping_sub(offset))
        .collect()
}

fn less_fields(bits: usize) -> Vec<u32> {
    pack(&Vec::from_iter(zeros(bits).into_iter().map(|zero| zero.wrapping_sub(1) % (1 << bits))), bits)
}

/// All codes are 0 and all scales -1, so each weight is its row's zero.
fn model(bits: usize, stored: &[u32], settings: &str) -> Model {
    Model::of(&[
        ("l.qweight", Dtype::I32, &[bits, ROWS], &vec![0; 4 * bits * ROWS]),
        (
            "l.qzeros",
            Dtype::I32,
            &[1, stored.len()],
            &Vec::from_iter(stored.iter().flat_map(|word| word.to_le_bytes())),
        ),
        ("l.scales", Dtype::F32, &[1, ROWS], &f32_bytes(&[-1.0; ROWS])),
    ])
    .with_config(&format!(r#"{{"quant_method": "gptq", "bits": {bits}, {settings}}}"#))
}

fn written_by(version: &str) -> String {
    format!(r#""meta": {{"quantizer": ["optimum:1.24.0", "gptqmodel:{version}"]}}"#)
}

#[test]
fn each_writer_s_zeros_come_back() {
    let old_3_bits =
        [0b00100100100100100100100100100100, 0b10010010010010010010010010010010, 0b01001001001001001001001001001001];
    for (bits, stored, settings) in [
        (2, less_words(2, &[0x5555_5555]), written_by("2.2.0")),
        (4, less_words(4, &[0x1111_1111]), written_by("7.3.4")),
        (8, less_words(8, &[0x0101_0101]), r#""meta": {"quantizer": "gptqmodel:0.9.0"}"#.into()),
        (3, less_words(3, &old_3_bits), written_by("2.2.0-dev")),
        (3, less_fields(3), written_by("7.0.0")),
        (4, pack(&zeros(4), 4), written_by("2.2.0") + r#", "checkpoint_format": "gptq_v2""#),
        (2, less_fields(2), r#""meta": {"quantizer": ["optimum:1.24.0"]}"#.into()),
        (4, less_fields(4), r#""sym": false"#.into()),
    ] {
        let model = model(bits, &stored, &settings);
        for weights in [model.load("l"), model.load_as("gptq")] {
            let found = weights.unwrap().dequantize().into_iter().step_by(32).map(|weight| weight as u32);
            assert_eq!(Vec::from_iter(found), zeros(bits), "{bits} bits with {settings}");
        }
    }
}

#[test]
fn zeros_that_cannot_be_told_are_refused() {
    let load = |bits, settings: String| model(bits, &less_fields(bits), &settings).load_as("gptq");
    assert_refused(load(3, written_by("6.1.0-dev")), "either of two ways");
    assert_refused(load(3, written_by("2.2.0") + r#", "sym": true"#), "not the symmetric zeros");
    assert_refused(load(5, written_by("7.3.4")), "5 bits in planes");
    assert_refused(load(3, r#""format": "gptq_p""#.into()), "repacked for gptq_p");
}

#[test]
fn the_writer_is_never_passed_over() {
    let with_second = |bits, stored: &[u32], second: &str| {
        model(bits, stored, &written_by("2.2.0")).with_file("quantize_config.json", second)
    };
    let (stored, saved_again) = (less_words(4, &[0x1111_1111]), format!("{{{}}}", written_by("7.0.0")));
    assert_eq!(with_second(4, &stored, &saved_again).load("l").unwrap().dequantize()[32], zeros(4)[1] as f32);
    assert_refused(with_second(3, &less_fields(3), &saved_again).load_as("gptq"), "either of two ways");
    assert_refused(model(4, &stored, "cut").load_as("gptq"), "depends on their writer");
}
