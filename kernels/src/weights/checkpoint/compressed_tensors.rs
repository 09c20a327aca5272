//! compressed-tensors: integers packed along K in offset binary, and the way to its other kinds of layer.

use safetensors::Dtype;
use serde_json::Value;

use super::integers::{Affine, SCALE_TYPES, apply_group_index, column_of_words};
use super::{Layer, Loaded, Sizes, Tensor, group_size, scaled_floats};
use crate::weights::strips::field;
use crate::weights::{Error, Result, Shape, Weights, spread};

pub fn load(layer: &Layer<'_>) -> Result<Loaded> {
    let packed = layer.find("weight_packed")?;
    packed.map_or(Ok(()), |packed| check_kind(layer, packed))?;
    match packed.map(|packed| packed.dtype) {
        Some(Dtype::U8) if layer.has("weight_global_scale") => scaled_floats::load_nvfp4(layer),
        Some(Dtype::U8) => scaled_floats::load_mxfp4(layer),
        None if layer.find("weight")?.is_some_and(|weight| weight.dtype == Dtype::I8) => {
            load_integers(layer, "weight").map(Into::into)
        }
        None if layer.has("weight") => scaled_floats::load_bytes(layer, "weight_scale").map(Into::into),
        _ => load_integers(layer, "weight_packed").map(Into::into),
    }
}

/// Floats are packed in bytes and integers in words, and nothing else in the tensors tells them apart.
fn check_kind(layer: &Layer<'_>, packed: Tensor<'_>) -> Result<()> {
    let (config, other_kind) = (layer.config(), if packed.dtype == Dtype::U8 { "int" } else { "float" });
    let is_other = |scheme: &Value| scheme["type"] == other_kind;
    let mut of_other_names = config.scope.schemes.fallback().map(|group| &group["weights"]);
    match config.every_scheme(4, is_other) && of_other_names.all(is_other) {
        true => {
            Err(packed.error(format!("{config} says {other_kind} codes, which are not read from {}", packed.dtype)))
        }
        false => Ok(()),
    }
}

fn load_integers(layer: &Layer<'_>, part: &str) -> Result<Weights> {
    let (codes, scales) = (layer.tensor(part)?, layer.tensor("weight_scale")?.of_type(SCALE_TYPES)?);
    let (config, [rows, width]) = (layer.config(), codes.sizes()?);
    // Bytes that are not packed are two's complement.
    let (columns, bits, to_offset) = match part {
        "weight" => (width, 8, 0x80),
        _ => packed_shape(layer, codes.of_type(&[Dtype::I32])?).map(|(columns, bits)| (columns, bits, 0))?,
    };
    let shape = Shape::matrix(rows, columns);
    shape.check().map_err(|cause| codes.error(cause))?;

    let (ty, mut values) = scales.scales()?;
    let groups = if values.len() == 1 || scales.shape == [rows] { 1 } else { scales.sizes::<2>()?[1] };
    match values.len() {
        1 => values = vec![values[0]; rows],
        _ => check_grid(scales, rows, groups)?,
    }
    let middle = (1 << (bits - 1)) as f32;
    let zeros = match layer.find("weight_zero_point")? {
        Some(zeros) => read_zeros(zeros, rows, groups, bits)?,
        None if config.every_scheme(bits, |scheme| scheme["symmetric"] == false) => {
            let why = format!("it is missing, and {config} says that the weights are not symmetric");
            return Err(Error::in_tensor(&layer.name("weight_zero_point"), why));
        }
        None => vec![middle; values.len()],
    };
    let index = layer.find("weight_g_idx")?;
    if index.is_none() && groups > 1 && !config.is_format_given && config.every_scheme(bits, scatters_groups) {
        let why = format!(
            "it is missing, and {config} says actorder by group; if this layer was never reordered, say so with --format"
        );
        return Err(Error::in_tensor(&layer.name("weight_g_idx"), why));
    }
    // A layer that was never reordered has no index, or the one that it started with, which is all -1.
    let index = index.filter(|index| index.bytes.iter().any(|&byte| byte != 0xff));
    let group = if index.is_some() { 1 } else { group_size(scales, groups, columns, config)? };
    let (mut parts, flip) = Affine { bits, shape, scales: (ty, values), zeros }.into_parts(group);
    index.map_or(Ok(()), |index| apply_group_index(&mut parts, index))?;

    let pitch = codes.bytes.len() / rows;
    Weights::assemble(&parts, layer.packing, |strip| {
        for (row, out) in strip.each_row() {
            spread(&codes.bytes[row * pitch..], bits, out);
            out.iter_mut().for_each(|code| *code ^= to_offset ^ flip);
        }
    })
}

/// `dynamic` and `true` are other words for `group`. With `weight` or `static`, groups stay in order.
fn scatters_groups(scheme: &Value) -> bool {
    let order = &scheme["actorder"];
    *order == true || order.as_str().is_some_and(|order| ["group", "dynamic"].contains(&&*order.to_lowercase()))
}

/// [rows, groups], or a vector if each row has one.
fn check_grid(tensor: Tensor<'_>, rows: usize, groups: usize) -> Result<()> {
    if groups == 1 && tensor.shape == [rows] { Ok(()) } else { tensor.of_shape(&[rows, groups]).map(drop) }
}

/// K, and the bits of a code.
fn packed_shape(layer: &Layer<'_>, codes: Tensor<'_>) -> Result<(usize, usize)> {
    let (stated, [rows, words]) = (layer.tensor("weight_shape")?, codes.sizes()?);
    let sizes = stated.of_shape(&[2])?.integers()?;
    let columns = usize::try_from(sizes[1]).ok().filter(|&columns| sizes[0] == rows as i64 && columns <= words * 32);
    let disagree = || stated.error(format!("it says {sizes:?}, which \"{}\" of {:?} is not", codes.name, codes.shape));
    let columns = columns.ok_or_else(disagree)?;
    let mut widths: Vec<usize> = (1..=8).filter(|bits| (columns * bits).div_ceil(32) == words).collect();
    let config = layer.config();
    let Sizes { stated: configured, fitting } = config.sizes("num_bits", |bits| widths.contains(&bits))?;
    if !configured.is_empty() {
        widths = fitting;
    }
    match widths[..] {
        [bits] => Ok((columns, bits)),
        [] if configured.is_empty() => Err(disagree()),
        [] => {
            Err(codes.error(format!("{words} words are not {columns} codes of {configured:?} bits, as {config} says")))
        }
        _ => {
            Err(codes.error(format!("its codes may have any of {widths:?} bits; put its config.json beside the file")))
        }
    }
}

/// In offset binary, [rows, groups]. They are stored either packed along N, or signed and one to an element.
fn read_zeros(zeros: Tensor<'_>, rows: usize, groups: usize, bits: usize) -> Result<Vec<f32>> {
    if zeros.dtype == Dtype::I32 && zeros.shape == [(rows * bits).div_ceil(32), groups] {
        let (mut values, mut column) = (vec![0.0; rows * groups], Vec::new());
        for group in 0..groups {
            column_of_words(zeros.bytes, groups, group, &mut column);
            (0..rows).for_each(|row| values[row * groups + group] = field(&column, bits, row).into());
        }
        return Ok(values);
    }
    let (signed, middle) = (zeros.integers()?, 1 << (bits - 1));
    if signed.len() != 1 {
        check_grid(zeros, rows, groups)?;
    }
    if let Some(zero) = signed.iter().find(|zero| !(-middle..middle).contains(*zero)) {
        return Err(zeros.error(format!("the zero {zero} does not fit in {bits} bits")));
    }
    Ok(signed.iter().cycle().take(rows * groups).map(|zero| (zero + middle) as f32).collect())
}
