//! The packed file: a layer's buffers as safetensors, described by JSON in the metadata. `docs/weights.md` specifies it.

use std::collections::HashMap;

use safetensors::Dtype;
use safetensors::tensor::TensorView;
use serde::{Deserialize, Serialize};

use super::checkpoint::{Layer, tensor_name};
use super::{
    Buffers, Code, Error, Format, Group, Packing, Propagation, Result, ScaleType, Scaling, Shape, WeightType, Weights,
    Zeros,
};

const VERSION: u32 = 1;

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
    tensor_name(layer, "warploom")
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

    pub(super) fn from_file(layer: &Layer<'_>) -> Result<Self> {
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

        let (mut buffers, chosen) = (Buffers::default(), layer.chosen(ty.shape.matrices)?);
        for ((name, dtype, shape), buffer) in tensors(&ty, layer.has("bias")).into_iter().zip(buffers_mut(&mut buffers))
        {
            if !shape.contains(&0) {
                let whole = layer.tensor(name)?.of_type(&[dtype])?.of_shape(&shape)?;
                // The matrices share their order.
                *buffer = if name == "order" { whole } else { whole.matrices(&chosen, shape[0]) }.bytes.to_vec();
            }
        }
        ty.shape.matrices = chosen.len();
        let mut weights = Self { ty, buffers };
        let parts = weights.parts();
        parts.check(&weights.ty).map_err(|cause| Error::in_tensor(&layer.name("zeros"), cause))?;
        weights.ty.peak = parts.peak();
        Ok(weights)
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
