//! GPTQ and AWQ: `qweight`, `qzeros` and `scales`, all with K as their first dimension.

use safetensors::Dtype;

use super::integers::{Affine, SCALE_TYPES, apply_group_index, by_row, column_of_words};
use super::{Layer, Settings, Sizes, Tensor, gptq_variant, gptq_zeros, group_size};
use crate::weights::strips::field;
use crate::weights::{Error, Result, Shape, Weights, spread};

const WORDS: &[Dtype] = &[Dtype::I32, Dtype::U32];
/// The nibble of an AWQ word that holds each of its eight rows.
const AWQ_NIBBLES: [usize; 8] = [0, 4, 1, 5, 2, 6, 3, 7];

pub fn load(layer: &Layer<'_>) -> Result<Weights> {
    let config = layer.config();
    let stated = gptq_variant::stated(config)?;
    let (codes, zeros) = (layer.tensor("qweight")?.of_type(WORDS)?, layer.tensor("qzeros")?.of_type(WORDS)?);
    let (scales, index) =
        (layer.tensor("scales")?.of_type(SCALE_TYPES)?, layer.find("g_idx")?.filter(|index| !index.bytes.is_empty()));
    let ([_, rows], [groups, _], [_, zero_words]) = (codes.sizes()?, scales.sizes()?, zeros.sizes()?);
    scales.of_shape(&[groups, rows])?;
    zeros.of_shape(&[groups, zero_words])?;

    let (bits, columns) = bits_and_columns(config, codes, zeros, index)?;
    if index.is_none()
        && groups > 1
        && config.flag("desc_act")? == Some(true)
        && config.flag("static_groups")? != Some(true)
    {
        let why = format!("it is missing, and {config} says desc_act, which needs it");
        return Err(Error::in_tensor(&layer.name("g_idx"), why));
    }
    let shape = Shape::matrix(rows, columns);
    shape.check().map_err(|cause| codes.error(cause))?;

    let fields = gptq_zeros::read(layer, stated, zeros, bits, [groups, rows])?;
    let (ty, values) = scales.scales()?;
    let by_rows = by_row(rows, groups, |group, row| values[group * rows + row]);
    let affine = Affine { bits, shape, scales: (ty, by_rows), zeros: fields };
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

/// The bits of a code, and K.
fn bits_and_columns(
    config: Settings<'_>,
    codes: Tensor<'_>,
    zeros: Tensor<'_>,
    index: Option<Tensor<'_>>,
) -> Result<(usize, usize)> {
    let ([words, rows], [_, zero_words]) = (codes.sizes()?, zeros.sizes()?);
    let mut widths: Vec<usize> = (2..=8).filter(|bits| (rows * bits).div_ceil(32) == zero_words).collect();
    let Some(&widest) = widths.last() else {
        return Err(zeros.error(format!("{zero_words} words do not hold the zeros of {rows} rows in 2 to 8 bits")));
    };
    let Sizes { stated, fitting } = config.sizes("bits", |bits| widths.contains(&bits))?;
    match (stated.is_empty(), fitting.is_empty()) {
        (true, _) => {}
        (false, true) => {
            return Err(zeros.error(format!("it has zeros of {widest} bits, and {config} says {stated:?}")));
        }
        (false, false) => widths = fitting,
    }
    let columns = index.map(Tensor::sizes).transpose()?.map(|[columns]| columns);
    if let Some((index, columns)) = index.zip(columns) {
        widths.retain(|bits| (columns * bits).div_ceil(32) == words);
        if widths.is_empty() {
            let (shape, held, other) = (codes.shape, words * 32 / widest, index.name);
            return Err(codes.error(format!(
                "its shape {shape:?} holds {held} columns of {widest} bits, and \"{other}\" has {columns}"
            )));
        }
    }
    // With few rows the zeros fit several widths. Packers fill whole words, so a width that does is the one.
    let fills_words = widths.iter().find(|&&bits| rows * bits == zero_words * 32);
    match (&widths[..], fills_words) {
        (&[bits], _) | (_, Some(&bits)) => Ok((bits, columns.unwrap_or(words * 32 / bits))),
        _ => {
            Err(zeros.error(format!("its zeros may have any of {widths:?} bits; put its config.json beside the file")))
        }
    }
}

/// The other kernels of AWQ have their own order of the codes.
pub fn check_awq_version(config: Settings<'_>) -> Result<()> {
    let has_gemm_order = |version: &String| ["gemm", "exllama", "ipex"].contains(&version.as_str());
    let version = config.text("version")?.filter(|version| !has_gemm_order(version));
    match version.or(config.text("backend")?.filter(|backend| backend == "llm-awq")) {
        Some(version) => {
            Err(Error::new(format!("{config} says AWQ's version {version}, and only its gemm version is read")))
        }
        None => Ok(()),
    }
}

pub fn load_awq(layer: &Layer<'_>) -> Result<Weights> {
    let config = layer.config();
    check_awq_version(config)?;
    gptq_variant::stated(config)?;
    let Sizes { stated, fitting } = config.sizes("bits", |bits| bits == 4)?;
    if !stated.is_empty() && fitting.is_empty() {
        return Err(Error::new(format!("{config} says {stated:?} bits, and AWQ is read only in 4")));
    }
    let (codes, scales) = (layer.tensor("qweight")?.of_type(WORDS)?, layer.tensor("scales")?.of_type(SCALE_TYPES)?);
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
