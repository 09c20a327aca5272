//! Making one layer of several: joined along N, as Q, K and V are, or stacked, as experts are.

use super::strips::{self, Unpacker};
use super::{Code, Error, Format, Parts, Result, ScaleType, Shape, UNIT, WeightType, Weights, Zeros};

/// One matrix of one of the layers. The result's rows are those of its pieces, one piece after another.
#[derive(Clone, Copy)]
struct Piece {
    layer: usize,
    matrix: usize,
}

impl Weights {
    /// The output features of `layers`, one layer after another. Stacks are joined matrix by matrix.
    pub fn join(layers: &[&Self]) -> Result<Self> {
        let first = common_shape(layers, "joined", "matrices and K", |shape| [shape.matrices, shape.columns])?;
        let shape = Shape { rows: layers.iter().map(|layer| layer.ty.shape.rows).sum(), ..first };
        let of_matrix = |matrix| (0..layers.len()).map(move |layer| Piece { layer, matrix });
        combine(layers, shape, &Vec::from_iter((0..shape.matrices).flat_map(of_matrix)))
    }

    /// The matrices of `layers`, one layer after another.
    pub fn stack(layers: &[&Self]) -> Result<Self> {
        let first = common_shape(layers, "stacked", "N and K", |shape| [shape.rows, shape.columns])?;
        let of_layer = |layer: usize| (0..layers[layer].ty.shape.matrices).map(move |matrix| Piece { layer, matrix });
        let pieces = Vec::from_iter((0..layers.len()).flat_map(of_layer));
        combine(layers, Shape { matrices: pieces.len(), ..first }, &pieces)
    }
}

/// The first layer's shape, if all have the same `sizes` and the same order of columns.
fn common_shape(layers: &[&Weights], verb: &str, names: &str, sizes: fn(Shape) -> [usize; 2]) -> Result<Shape> {
    let first = layers.first().ok_or_else(|| Error::new(format!("there are no layers to be {verb}")))?;
    for (index, layer) in layers.iter().enumerate() {
        let (wanted, found) = (sizes(first.ty.shape), sizes(layer.ty.shape));
        if found != wanted {
            return Err(Error::new(format!(
                "layers that are {verb} must agree in {names}, but layer 0 has {wanted:?} and layer {index} has {found:?}"
            )));
        }
        // One sorted copy of the activations serves the whole result.
        if layer.buffers.order != first.buffers.order {
            return Err(Error::new(format!(
                "layers 0 and {index} cannot be {verb}, because act-order has sorted their columns differently"
            )));
        }
    }
    Ok(first.ty.shape)
}

fn combine(layers: &[&Weights], shape: Shape, pieces: &[Piece]) -> Result<Weights> {
    shape.check()?;
    let mut sources: Vec<Parts> = layers.iter().map(|layer| layer.parts()).collect();
    give_zeros_to_all(&mut sources);
    if !can_share_scales(&sources, shape) {
        sources.iter_mut().for_each(widen_scales);
    }
    if let Some(index) = sources.iter().position(|source| source.format != sources[0].format) {
        let (first, other) = (&layers[0].ty.format, &layers[index].ty.format);
        return Err(Error::new(format!("layer 0 is {first}, but layer {index} is {other}; they need one format")));
    }
    if sources.iter().any(|source| !source.bias.is_empty()) {
        sources.iter_mut().for_each(|source| source.bias.resize(source.shape.all_rows(), 0.0));
    }

    let gather = |field: fn(&Parts) -> &[f32]| -> Vec<f32> {
        let of_piece = |piece: &Piece| of_matrix(field(&sources[piece.layer]), layers[piece.layer], piece.matrix);
        pieces.iter().flat_map(of_piece).copied().collect()
    };
    let pieces_in_matrix = pieces.len() / shape.matrices;
    let parts = Parts {
        scales: gather(|source| &source.scales),
        zeros: gather(|source| &source.zeros),
        bias: gather(|source| &source.bias),
        tensor_scales: gather(|source| &source.tensor_scales).into_iter().step_by(pieces_in_matrix).collect(),
        order: sources[0].order.clone(),
        ..Parts::new(sources[0].format.clone(), shape)
    };
    Weights::around_codes(&parts, layers[0].ty.packing, |ty| combined_codes(layers, pieces, ty, &parts.order))
}

/// One matrix's share of something that `layer` has for each of its matrices.
fn of_matrix<'a, T>(values: &'a [T], layer: &Weights, matrix: usize) -> &'a [T] {
    let size = values.len() / layer.ty.shape.matrices;
    &values[matrix * size..][..size]
}

/// Loading turns a layer whose zeros all happen to be in the middle into signed codes. Beside a layer that has kept its
/// zeros, it needs them back.
fn give_zeros_to_all(sources: &mut [Parts]) {
    let with_zeros = sources.iter().find(|source| source.format.zeros() == Zeros::Quantized);
    // A signed bit is -1 or +1, which no zero gives.
    let Some(bits @ 2..) = with_zeros.map(|source| source.format.code.bits()) else { return };
    for source in sources {
        let Format { code, scaling: Some(scaling) } = &mut source.format else { continue };
        if *code == Code::Signed(bits) && scaling.zeros == Zeros::None {
            (*code, scaling.zeros) = (Code::Unsigned(bits), Zeros::Quantized);
            source.zeros = vec![(1 << (bits - 1)) as f32; source.scales.len()];
        }
    }
}

/// Whether the scales have one type, and each matrix of the result can have one tensor scale, or none.
fn can_share_scales(sources: &[Parts], shape: Shape) -> bool {
    let kind = |source: &Parts| source.format.scaling.map(|scaling| (scaling.ty, scaling.has_tensor_scale));
    let is_joined = shape.rows > sources[0].shape.rows;
    let agrees = |source: &Parts| {
        kind(source) == kind(&sources[0]) && (!is_joined || source.tensor_scales == sources[0].tensor_scales)
    };
    sources.iter().all(agrees)
}

/// Makes the scales f32, which holds those of any type, and multiplies any tensor scale into them.
fn widen_scales(parts: &mut Parts) {
    let Some(scaling) = &mut parts.format.scaling else { return };
    (scaling.ty, scaling.has_tensor_scale) = (ScaleType::F32, false);
    let (tensor_scales, size) = (std::mem::take(&mut parts.tensor_scales), parts.scales.len() / parts.shape.matrices);
    let multiply = |values: &mut [f32]| {
        for (matrix, tensor_scale) in values.chunks_mut(size).zip(&tensor_scales) {
            matrix.iter_mut().for_each(|value| *value *= tensor_scale);
        }
    };
    multiply(&mut parts.scales);
    // Only these zeros are subtracted after the scale has been applied.
    if scaling.zeros == Zeros::Rescale {
        multiply(&mut parts.zeros);
    }
}

fn combined_codes(layers: &[&Weights], pieces: &[Piece], ty: &WeightType, order: &[i32]) -> Vec<u8> {
    // Strips are contiguous, so a piece that fills its strips, or is a whole matrix of the result, is copied as it is.
    let keeps_its_bytes = |layer: &&Weights| {
        let rows = layer.ty.shape.rows;
        let is_alike = layer.ty.packing == ty.packing && layer.ty.format.code == ty.format.code;
        is_alike && (rows.is_multiple_of(UNIT) || rows == ty.shape.rows)
    };
    if layers.iter().all(keeps_its_bytes) {
        let bytes = |piece: &Piece| of_matrix(&layers[piece.layer].buffers.codes, layers[piece.layer], piece.matrix);
        return Vec::from_iter(pieces.iter().map(bytes)).concat();
    }

    let unpackers: Vec<_> = layers.iter().map(|layer| Unpacker::new(&layer.ty, &layer.buffers.codes)).collect();
    let rows_of = |&piece: &Piece| (0..layers[piece.layer].ty.shape.rows).map(move |row| (piece, row));
    let (origins, columns) = (Vec::from_iter(pieces.iter().flat_map(rows_of)), layers[0].column_order());
    strips::pack(ty, order, |strip| {
        let first = strip.matrix * ty.shape.rows;
        for (row, codes) in strip.each_row() {
            let (piece, row) = origins[first + row];
            // Narrower signed codes are offset binary already, and these are two's complement.
            let was_int8 = layers[piece.layer].ty.format.code == Code::Signed(8);
            let flip = if was_int8 && ty.format.code == Code::Unsigned(8) { 0x80 } else { 0 };
            for (code, &column) in unpackers[piece.layer].row(piece.matrix, row).zip(&columns) {
                if let Ok(column) = usize::try_from(column) {
                    codes[column] = code ^ flip;
                }
            }
        }
    })
}
