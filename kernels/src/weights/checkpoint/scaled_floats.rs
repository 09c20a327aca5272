//! Layers of 4- and 8-bit floats, row by row with the first code in the low nibble: MXFP4, MXFP8, NVFP4 and fp8.

use safetensors::Dtype;

use super::{Layer, Loaded, Tensor, group_size, stack_shape};
use crate::block_size;
use crate::weights::{Code, Format, Group, Parts, Result, Shape, Weights, Zeros};

const POWERS_OF_TWO: &[Dtype] = &[Dtype::U8, Dtype::F8_E8M0];
const DEFAULT_BLOCK: [usize; 2] = [128, 128];

/// gpt-oss has `blocks` [..., K/32, 16] and `scales`; compressed-tensors has `weight_packed` and `weight_scale`.
pub fn load_mxfp4(layer: &Layer<'_>) -> Result<Loaded> {
    if layer.has("weight_packed") && !layer.has("blocks") {
        let codes = layer.tensor("weight_packed")?;
        let scales = layer.tensor("weight_scale")?.of_type(POWERS_OF_TWO)?;
        return grouped(layer, Parts::new(Format::mxfp4(), nibble_shape(codes)?), codes, scales);
    }
    let blocks = layer.tensor("blocks")?.of_type(&[Dtype::U8])?;
    let (shape, outer) = (stack_shape(blocks, 1)?, &blocks.shape[..blocks.shape.len() - 1]);
    blocks.of_shape(&[outer, &[16]].concat())?;
    let scales = layer.tensor("scales")?.of_type(POWERS_OF_TWO)?.of_shape(outer)?;
    of_stack(layer, Parts::new(Format::mxfp4(), Shape { columns: shape.columns * 32, ..shape }), blocks, scales)
}

pub fn load_mxfp8(layer: &Layer<'_>) -> Result<Loaded> {
    let (codes, scales) = (layer.tensor("weight")?, layer.tensor("weight_scale")?.of_type(POWERS_OF_TWO)?);
    let format = Format { code: byte_code(codes)?, ..Format::mxfp8() };
    grouped(layer, Parts::new(format, stack_shape(codes, 0)?), codes, scales)
}

/// compressed-tensors divides by its global scale, and ModelOpt multiplies by its second one.
pub fn load_nvfp4(layer: &Layer<'_>) -> Result<Loaded> {
    let divides = layer.has("weight_packed");
    let [codes, outer] = if divides { ["weight_packed", "weight_global_scale"] } else { ["weight", "weight_scale_2"] };
    let (codes, outer) = (layer.tensor(codes)?, layer.tensor(outer)?);
    let mut parts = Parts::new(Format::nvfp4(), nibble_shape(codes)?);
    parts.tensor_scales =
        outer.floats()?.into_iter().map(|scale| if divides { scale.recip() } else { scale }).collect();
    if parts.tensor_scales.len() != parts.shape.matrices {
        outer.of_shape(&[parts.shape.matrices])?;
    }
    grouped(layer, parts, codes, layer.tensor("weight_scale")?.of_type(&[Dtype::F8_E4M3])?)
}

/// fp8 with one scale, or one for each row, group or block. Weights are multiplied by it, whatever its name.
pub fn load_bytes(layer: &Layer<'_>, scale_part: &str) -> Result<Weights> {
    let (codes, scales) = (layer.tensor("weight")?, layer.tensor(scale_part)?);
    let (code, [rows, columns], (ty, values)) = (byte_code(codes)?, codes.sizes()?, scales.scales()?);
    let [down, across] = match scales.shape {
        _ if values.len() == 1 => [1, 1],
        [length] if *length == rows => [rows, 1],
        _ => scales.sizes()?,
    };
    let [height, width] = block_of(layer, scale_part, scales, [down, across], [rows, columns])?;
    let format = Format::scaled(code, if across == 1 { Group::Channel } else { Group::Of(width) }, ty, Zeros::None);
    let by_row = (0..rows).flat_map(|row| &values[row / height * across..][..across]).copied().collect();
    let parts = Parts { scales: by_row, ..Parts::new(format, Shape::matrix(rows, columns)) };
    Weights::from_rows(&parts, layer.packing, codes.bytes).map_err(|cause| codes.error(cause))
}

/// The rows and columns that share each of `counts` scales, in a matrix of `extents`.
fn block_of(
    layer: &Layer<'_>,
    scale_part: &str,
    scales: Tensor<'_>,
    counts: [usize; 2],
    extents: [usize; 2],
) -> Result<[usize; 2]> {
    let (config, [down, across], [rows, columns]) = (layer.config(), counts, extents);
    let (mut blocks, is_rule) = config.blocks()?;
    // Only DeepSeek's format, which has `weight_scale_inv`, defines a block.
    let (has_default, is_stated) = (scale_part == "weight_scale_inv", !blocks.is_empty());
    if !is_stated {
        blocks.push(DEFAULT_BLOCK);
    }
    let grid = |[height, width]: [usize; 2]| [rows.div_ceil(height), columns.div_ceil(width)];
    let fitting: Vec<_> = blocks.iter().copied().filter(|block| grid(*block) == counts).collect();
    let (is_by_row, is_mx) = (down == rows, POWERS_OF_TWO.contains(&scales.dtype));
    let is_mxfp8 = is_mx && is_by_row && across == columns.div_ceil(32);
    let needs_no_blocks = match has_default {
        true => is_mx && is_by_row || scales.shape.len() < 2,
        false => is_by_row || counts == [1, 1],
    };
    let found = format!("its shape is {:?}", scales.shape);
    let why = match fitting[..] {
        [block] if is_stated || has_default => return Ok(block),
        [_, _, ..] => {
            format!("{found}, which is ambiguous: {config} has rules for this layer with blocks of {fitting:?}")
        }
        // MXFP8 layers are found among those in blocks, and no block has their shape.
        [] if is_mxfp8 && is_rule => return Ok([1, 32]),
        _ if needs_no_blocks && !is_rule => return Ok([rows / down, group_size(scales, across, columns, config)?]),
        [_] => match [0, 1].map(|axis| block_size::evident(counts[axis], extents[axis])) {
            [Ok(height), Ok(width)] => return Ok([height, width]),
            [Err(doubt), _] | [_, Err(doubt)] => format!("{found}, and {doubt}; put its config.json beside the file"),
        },
        [] => {
            let ([height, width], wanted) = (blocks[0], grid(blocks[0]));
            format!("{found}, and [{rows}, {columns}] in blocks of {height} by {width} needs {wanted:?}")
        }
    };
    Err(scales.error(why))
}

fn byte_code(codes: Tensor<'_>) -> Result<Code> {
    let is_e4m3 = codes.of_type(&[Dtype::F8_E4M3, Dtype::F8_E5M2])?.dtype == Dtype::F8_E4M3;
    Ok(if is_e4m3 { Code::E4M3 } else { Code::E5M2 })
}

fn nibble_shape(codes: Tensor<'_>) -> Result<Shape> {
    let shape = stack_shape(codes.of_type(&[Dtype::U8])?, 0)?;
    Ok(Shape { columns: 2 * shape.columns, ..shape })
}

/// Completes `parts` with scales that are shaped like the codes, but for their last dimension.
fn grouped(layer: &Layer<'_>, parts: Parts, codes: Tensor<'_>, scales: Tensor<'_>) -> Result<Loaded> {
    let shape = [&codes.shape[..codes.shape.len() - 1], &[parts.format.groups(parts.shape.columns)]].concat();
    of_stack(layer, parts, codes, scales.of_shape(&shape)?)
}

/// Reads the codes and scales of the chosen matrices alone. `parts` has the shape and the tensor scales of them all.
fn of_stack(layer: &Layer<'_>, mut parts: Parts, codes: Tensor<'_>, scales: Tensor<'_>) -> Result<Loaded> {
    let (matrices, chosen) = (parts.shape.matrices, layer.chosen(parts.shape.matrices)?);
    parts.shape.matrices = chosen.len();
    parts.scales = scales.matrices(&chosen, matrices).scales()?.1;
    parts.tensor_scales = parts.tensor_scales.get(chosen.clone()).unwrap_or_default().to_vec();
    let weights = Weights::from_rows(&parts, layer.packing, codes.matrices(&chosen, matrices).bytes);
    Ok(Loaded { weights: weights.map_err(|cause| codes.error(cause))?, matrices })
}
