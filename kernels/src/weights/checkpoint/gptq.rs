//! GPTQ and AWQ: `qweight`, `qzeros` and `scales`, all with K as their first dimension.

use safetensors::Dtype;

use super::integers::{Affine, apply_group_index, by_row, column_of_words};
use super::{Convention, Layer, group_size};
use crate::weights::strips::field;
use crate::weights::{Error, Result, Shape, Weights, spread};

const WORDS: &[Dtype] = &[Dtype::I32, Dtype::U32];
/// The nibble of an AWQ word that holds each of its eight rows.
const AWQ_NIBBLES: [usize; 8] = [0, 4, 1, 5, 2, 6, 3, 7];

pub fn is_version_2(layer: &Layer<'_>) -> Result<bool> {
    let config = layer.config()?;
    match config.text("checkpoint_format").or_else(|| config.text("format")).as_deref() {
        Some("gptq_v2") => Ok(true),
        Some(other @ ("marlin" | "bitblas")) => Err(Error::new(format!(
            "config.json says that the weights were repacked for {other}; use the GPTQ original"
        ))),
        _ => Ok(false),
    }
}

pub fn load(layer: &Layer<'_>, convention: Convention) -> Result<Weights> {
    let is_version_2 = convention == Convention::GptqV2 || is_version_2(layer)?;
    let (codes, zeros) = (layer.tensor("qweight")?.of_type(WORDS)?, layer.tensor("qzeros")?.of_type(WORDS)?);
    let (scales, index) = (layer.tensor("scales")?, layer.find("g_idx").filter(|index| !index.bytes.is_empty()));
    let ([words, rows], [groups, _], [_, zero_words]) = (codes.sizes()?, scales.sizes()?, zeros.sizes()?);
    scales.of_shape(&[groups, rows])?;
    zeros.of_shape(&[groups, zero_words])?;

    let length = index.map(|index| index.sizes().map(|[columns]| columns)).transpose()?;
    let widths = || [4, 8, 2, 3, 5, 6, 7].into_iter().filter(|bits| (rows * bits).div_ceil(32) == zero_words);
    let fitting = widths().find(|bits| length.is_some_and(|columns| (columns * bits).div_ceil(32) == words));
    let bits = fitting.or_else(|| widths().next()).ok_or_else(|| {
        zeros.error(format!("{zero_words} words do not hold the zeros of {rows} rows in 2 to 8 bits"))
    })?;
    let config = layer.config()?;
    if config.prescribes("bits") && !config.sizes("bits").contains(&bits) {
        return Err(
            zeros.error(format!("it has zeros of {bits} bits, and config.json says {:?}", config.sizes("bits")))
        );
    }
    if index.is_none() && groups > 1 && config.flag("desc_act") && !config.flag("static_groups") {
        return Err(Error::in_tensor(
            &layer.name("g_idx"),
            "it is missing, and config.json says desc_act, which needs it",
        ));
    }
    let shape = Shape::matrix(rows, length.filter(|_| fitting.is_some()).unwrap_or(words * 32 / bits));
    shape.check().map_err(|cause| codes.error(cause))?;

    // Version 1 stores one less, so a zero of 0 is a field of all ones.
    let zero = |group: usize, row: usize| {
        let stored = field(&zeros.bytes[group * zero_words * 4..], bits, row);
        ((u32::from(stored) + u32::from(!is_version_2)) % (1 << bits)) as f32
    };
    let (ty, values) = scales.scales()?;
    let by_rows = by_row(rows, groups, |group, row| values[group * rows + row]);
    let affine = Affine { bits, shape, scales: (ty, by_rows), zeros: by_row(rows, groups, zero) };
    let group = if index.is_some() { 1 } else { group_size(scales, groups, shape.columns, config)? };
    let (mut parts, flip) = affine.into_parts(group);
    index.map_or(Ok(()), |index| apply_group_index(&mut parts, index))?;

    Weights::assemble(&parts, layer.packing, |strip| {
        let mut column = Vec::new();
        for (row, out) in strip.each_row() {
            column_of_words(codes.bytes, rows, row, &mut column);
            spread(&column, bits, out);
            out.iter_mut().for_each(|code| *code ^= flip);
        }
    })
}

pub fn load_awq(layer: &Layer<'_>) -> Result<Weights> {
    let config = layer.config()?;
    if let Some(version) = config.text("version").filter(|version| version.contains("gemv") || version == "marlin") {
        return Err(Error::new(format!("config.json says AWQ's version {version}, and only its gemm version is read")));
    }
    let (codes, scales) = (layer.tensor("qweight")?.of_type(WORDS)?, layer.tensor("scales")?);
    let ([columns, words], [groups, _]) = (codes.sizes()?, scales.sizes()?);
    let shape = Shape::matrix(words * 8, columns);
    shape.check().map_err(|cause| codes.error(cause))?;
    let (ty, values) = scales.of_shape(&[groups, shape.rows])?.scales()?;
    let zeros = layer.tensor("qzeros")?.of_type(WORDS)?.of_shape(&[groups, words])?;

    let nibble =
        |bytes: &[u8], line: usize, row: usize| field(&bytes[(line * words + row / 8) * 4..], 4, AWQ_NIBBLES[row % 8]);
    let affine = Affine {
        bits: 4,
        shape,
        scales: (ty, by_row(shape.rows, groups, |group, row| values[group * shape.rows + row])),
        zeros: by_row(shape.rows, groups, |group, row| nibble(zeros.bytes, group, row).into()),
    };
    let (parts, _) = affine.into_parts(group_size(scales, groups, columns, config)?);
    Weights::assemble(&parts, layer.packing, |strip| {
        for column in 0..columns {
            let rows = strip.rows.clone();
            strip.column(column).zip(rows).for_each(|(code, row)| *code = nibble(codes.bytes, column, row));
        }
    })
}
