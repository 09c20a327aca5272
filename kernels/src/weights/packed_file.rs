//! The packed file: a layer's buffers as safetensors, described by JSON in the metadata. `docs/weights.md` specifies it.
//!
//! The state dict of a PyTorch layer holds the same buffers as bytes, and the JSON as one more tensor.

use std::collections::HashMap;
use std::ops::Range;

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde::{Deserialize, Serialize};

use super::checkpoint::{Layer, tensor_name};
use super::{
    Buffers, Code, Error, Format, Group, Packing, Propagation, Result, ScaleType, Scaling, Shape, WeightType, Weights,
    Zeros,
};

const VERSION: u32 = 1;
/// What follows a layer's name in the key of its description.
pub(super) const KEY: &str = "warploom";
/// The tensors that the state dict of every PyTorch layer has: its first buffer, and its type.
pub(super) const STATE_PARTS: [&str; 2] = ["packed_0", "_extra_state"];

#[derive(Serialize, Deserialize)]
struct Description {
    version: u32,
    shape: [usize; 3],
    code: String,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    table: Vec<f32>,
    scales: Option<Scales>,
    layout: Propagation,
    operand_bits: u32,
}

#[derive(Serialize, Deserialize)]
struct Scales {
    /// Null for one scale in each row.
    group: Option<usize>,
    #[serde(rename = "type")]
    ty: ScaleType,
    zeros: Zeros,
    tensor_scale: bool,
}

impl Description {
    fn of(ty: &WeightType) -> Self {
        let WeightType { format, shape, packing, .. } = ty;
        let is_table = matches!(format.code, Code::Table(_));
        let scales = |Scaling { ty, zeros, has_tensor_scale, .. }| Scales {
            group: format.group(),
            ty,
            zeros,
            tensor_scale: has_tensor_scale,
        };
        Self {
            version: VERSION,
            shape: [shape.matrices, shape.rows, shape.columns],
            code: if is_table { "table".into() } else { format.code.to_string() },
            table: if is_table { format.code.values() } else { Vec::new() },
            scales: format.scaling.map(scales),
            layout: packing.propagation,
            operand_bits: packing.operand_bits,
        }
    }
}

/// A file's description, with which of the optional tensors it has. Not every file of version 1 says that.
#[derive(Serialize, Deserialize)]
struct Contents {
    #[serde(flatten)]
    description: Description,
    order: Option<bool>,
    bias: Option<bool>,
}

/// What a file leaves to its tensors, for a host that keeps the type apart from them.
#[derive(Serialize, Deserialize)]
struct WholeType {
    #[serde(flatten)]
    description: Description,
    stored_columns: Option<usize>,
    peak: i16,
    bias: bool,
}

impl WeightType {
    pub fn to_json(&self, has_bias: bool) -> String {
        let (description, peak) = (Description::of(self), self.peak as i16);
        let whole = WholeType { description, stored_columns: self.reordered, peak, bias: has_bias };
        serde_json::to_string(&whole).expect("numbers and strings always serialise")
    }

    /// The type, and whether it has a bias.
    pub fn from_json(text: &str) -> Result<(Self, bool)> {
        let ty = describe(text)?;
        let WholeType { stored_columns, peak, bias, .. } = serde_json::from_str(text).map_err(Error::new)?;
        if let Some(count) = stored_columns.filter(|count| !(ty.shape.columns..=super::MAX_EXTENT).contains(count)) {
            return Err(Error::new(format!("{} columns cannot be stored as {count}", ty.shape.columns)));
        }
        Ok((Self { reordered: stored_columns, peak: peak.into(), ..ty }, bias))
    }
}

/// The key of a layer's description in the metadata.
pub(super) fn key(layer: &str) -> String {
    tensor_name(layer, KEY)
}

pub(super) fn is_state(layer: &Layer<'_>) -> bool {
    STATE_PARTS.into_iter().all(|part| layer.has(part))
}

/// The name, type and shape of each buffer that a type has, in the order of [`buffers_mut`]. Absent ones are empty.
fn tensors(ty: &WeightType, has_bias: bool) -> [(&'static str, Dtype, Vec<usize>); 6] {
    let dtype = match ty.format.scaling.map(|scaling| scaling.ty) {
        Some(ScaleType::F16) => Dtype::F16,
        Some(ScaleType::BF16) => Dtype::BF16,
        Some(ScaleType::F32) => Dtype::F32,
        Some(ScaleType::E4M3) => Dtype::F8_E4M3,
        Some(ScaleType::E8M0) | None => Dtype::U8,
    };
    let (Shape { matrices, rows, .. }, zeros) = (ty.shape, ty.format.zeros());
    let only_if = |present: bool, shape: &[usize]| if present { shape.to_vec() } else { vec![0] };
    let words = ty.padded_columns() * ty.format.code.bits() as usize / 32;
    [
        ("codes", Dtype::I32, vec![matrices, ty.padded_rows(), words]),
        ("scales", dtype, ty.scale_shape().to_vec()),
        (
            "zeros",
            if zeros == Zeros::Quantized { Dtype::U8 } else { dtype },
            only_if(zeros != Zeros::None, &ty.scale_shape()),
        ),
        ("tensor_scale", Dtype::F32, only_if(ty.format.has_tensor_scale(), &[matrices])),
        ("order", Dtype::I32, vec![ty.reordered.unwrap_or(0)]),
        ("bias", Dtype::F32, only_if(has_bias, &[matrices, rows])),
    ]
}

fn buffers_mut(buffers: &mut Buffers) -> [&mut Vec<u8>; 6] {
    let Buffers { codes, scales, zeros, tensor_scales, order, bias } = buffers;
    [codes, scales, zeros, tensor_scales, order, bias]
}

impl Weights {
    /// The bytes of a packed file that holds these weights as `layer`.
    pub fn to_file(&self, layer: &str) -> Result<Vec<u8>> {
        let Buffers { codes, scales, zeros, tensor_scales, order, bias } = &self.buffers;
        let description = Description::of(&self.ty);
        let contents = Contents { description, order: Some(!order.is_empty()), bias: Some(!bias.is_empty()) };
        let metadata = HashMap::from([(key(layer), serde_json::to_string(&contents).map_err(Error::new)?)]);

        let buffers =
            tensors(&self.ty, !bias.is_empty()).into_iter().zip([codes, scales, zeros, tensor_scales, order, bias]);
        let mut views = Vec::new();
        for ((name, dtype, shape), bytes) in buffers.filter(|(_, bytes)| !bytes.is_empty()) {
            views.push((tensor_name(layer, name), TensorView::new(dtype, shape, bytes).map_err(Error::new)?));
        }
        safetensors::serialize(views, Some(metadata)).map_err(Error::new)
    }

    /// Takes back those of the [buffers](Buffers::named) of a layer that are not empty.
    pub fn from_buffers(ty: &WeightType, has_bias: bool, stored: &[&[u8]]) -> Result<Self> {
        Self::of_matrices(ty.clone(), has_bias, stored, 0..ty.shape.matrices)
    }

    /// Checks the buffers of a whole stack, and copies the `chosen` matrices.
    fn of_matrices(mut ty: WeightType, has_bias: bool, stored: &[&[u8]], chosen: Range<usize>) -> Result<Self> {
        let mut buffers = Buffers::default();
        let all = tensors(&ty, has_bias).into_iter().zip(buffers_mut(&mut buffers));
        let present: Vec<_> = all.filter(|((_, _, shape), _)| !shape.contains(&0)).collect();
        if present.len() != stored.len() {
            return Err(Error::new(format!("these weights have {} buffers, not {}", present.len(), stored.len())));
        }
        for (((name, dtype, shape), buffer), &bytes) in present.into_iter().zip(stored) {
            let wanted = shape.iter().product::<usize>() * dtype.bitsize() / 8;
            if bytes.len() != wanted {
                return Err(Error::new(format!("the buffer of {name} has {} bytes, not {wanted}", bytes.len())));
            }
            // The matrices share their order.
            let size = wanted / shape[0];
            *buffer = if name == "order" { bytes } else { &bytes[chosen.start * size..chosen.end * size] }.to_vec();
        }
        ty.shape.matrices = chosen.len();
        let mut weights = Self { ty, buffers };
        let parts = weights.parts();
        parts.check(&weights.ty)?;
        weights.ty.peak = parts.peak();
        Ok(weights)
    }

    /// Reads a packed file, or the state dict of a PyTorch layer.
    pub(super) fn from_packed(layer: &Layer<'_>) -> Result<Self> {
        if is_state(layer) { Self::from_state(layer) } else { Self::from_file(layer) }
    }

    fn from_state(layer: &Layer<'_>) -> Result<Self> {
        let state = layer.tensor(STATE_PARTS[1])?.of_type(&[Dtype::U8])?;
        let (ty, has_bias) =
            WeightType::from_json(&String::from_utf8_lossy(state.bytes)).map_err(|it| state.error(it))?;
        let mut stored = Vec::new();
        while let Some(buffer) = layer.find(&format!("packed_{}", stored.len()))? {
            stored.push(buffer.of_type(&[Dtype::U8])?.bytes);
        }
        let chosen = layer.chosen(ty.shape.matrices)?;
        Self::of_matrices(ty, has_bias, &stored, chosen).map_err(|cause| state.error(cause))
    }

    fn from_file(layer: &Layer<'_>) -> Result<Self> {
        let key = key(layer.prefix);
        let invalid = |cause: &dyn std::fmt::Display| Error::new(format!("the metadata \"{key}\": {cause}"));
        let text =
            layer.metadata(&key).next().ok_or_else(|| invalid(&"it is missing, so this is not a packed layer"))?;
        let mut ty = describe(text).map_err(|cause| invalid(&cause))?;
        let Contents { order, bias, .. } = serde_json::from_str(text).map_err(|cause| invalid(&cause))?;
        for (part, stated) in [("order", order), ("bias", bias)] {
            let is_there = layer.find(part)?.is_some_and(|tensor| !tensor.bytes.is_empty());
            if stated == Some(!is_there) {
                let [found, said] = if is_there { ["there", "none"] } else { ["missing", "one"] };
                let why =
                    format!("it is {found}, and the metadata \"{key}\" says that the layer has {said}; pack it again");
                return Err(Error::in_tensor(&layer.name(part), why));
            }
        }
        if let Some(order) = layer.find("order")? {
            let columns = super::words(order.of_type(&[Dtype::I32])?.bytes, i32::from_le_bytes);
            super::check_order(&columns, ty.shape.columns).map_err(|cause| order.error(cause))?;
            ty.reordered = (!columns.is_empty()).then_some(columns.len());
        }

        let (mut stored, has_bias) = (Vec::new(), layer.has("bias"));
        for (name, dtype, shape) in tensors(&ty, has_bias) {
            if !shape.contains(&0) {
                stored.push(layer.tensor(name)?.of_type(&[dtype])?.of_shape(&shape)?.bytes);
            }
        }
        let chosen = layer.chosen(ty.shape.matrices)?;
        // All but the values of the zeros has been checked above.
        Self::of_matrices(ty, has_bias, &stored, chosen).map_err(|cause| Error::in_tensor(&layer.name("zeros"), cause))
    }
}

fn describe(text: &str) -> Result<WeightType> {
    let json: serde_json::Value = serde_json::from_str(text).map_err(Error::new)?;
    if let Some(version) = json["version"].as_u64().filter(|&version| version != u64::from(VERSION)) {
        return Err(Error::new(format!(
            "the file has version {version}, and this Warploom reads {VERSION}; upgrade it"
        )));
    }
    let Description { shape: [matrices, rows, columns], code, table, scales, layout, operand_bits, .. } =
        serde_json::from_value(json).map_err(Error::new)?;
    let scaling = |Scales { group, ty, zeros, tensor_scale }| Scaling {
        group: group.map_or(Group::Channel, Group::Of),
        ty,
        zeros,
        has_tensor_scale: tensor_scale,
    };
    let code = if code == "table" { Code::table(&table) } else { code.parse()? };
    let (format, shape) = (Format { code, scaling: scales.map(scaling) }, Shape { matrices, rows, columns });
    format.check()?;
    shape.check()?;
    if ![8, 16].contains(&operand_bits) {
        return Err(Error::new(format!("operand_bits is 8 or 16, not {operand_bits}")));
    }
    Ok(WeightType::new(format, shape, Packing { propagation: layout, operand_bits }))
}
