//! Low-bit weights on the host: their formats, their packed form, and the files that they come from.
//!
//! Every source gives [`Parts`] and a way to fill in codes, and [`Weights::assemble`] packs those. The buffers of a
//! [`Weights`] are what kernels read, byte for byte, and what a packed file holds.

mod arrangement;
pub mod checkpoint;
mod combine;
mod format;
mod packed_file;
mod quantize;
mod split;
mod strips;

use std::fmt::Display;

use rayon::prelude::*;

pub use arrangement::{Arrangement, Packing, Propagation, TOKEN_UNIT, UNIT};
pub use format::{Code, Format, Group, ScaleType, Scaling, Zeros};
pub use quantize::Floats;
pub(crate) use split::gcd;
use strips::Unpacker;
pub use strips::{Strip, spread};

/// Kernels index rows, columns and units with 32 bits.
const MAX_EXTENT: usize = 1 << 24;

/// Why weights could not be made, read or used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn new(cause: impl Display) -> Self {
        Self(cause.to_string())
    }

    pub(crate) fn in_tensor(name: &str, cause: impl Display) -> Self {
        Self(format!("tensor \"{name}\": {cause}"))
    }
}

impl From<Error> for crate::Error {
    fn from(error: Error) -> Self {
        Self::Data(error.0)
    }
}

/// A stack of matrices of N rows, the output features, and K columns.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub matrices: usize,
    pub rows: usize,
    pub columns: usize,
}

impl Shape {
    pub fn matrix(rows: usize, columns: usize) -> Self {
        Self { matrices: 1, rows, columns }
    }

    /// The rows of all the matrices.
    pub fn all_rows(self) -> usize {
        self.matrices * self.rows
    }

    pub fn check(self) -> Result<()> {
        let Self { matrices, rows, columns } = self;
        if [matrices, rows, columns, matrices.saturating_mul(rows)].iter().all(|size| (1..=MAX_EXTENT).contains(size)) {
            return Ok(());
        }
        Err(Error::new(format!(
            "weights have from 1 to {MAX_EXTENT} rows and columns, and these are [{matrices}, {rows}, {columns}]"
        )))
    }
}

/// All that a kernel needs to know of weights, short of their contents.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WeightType {
    pub format: Format,
    pub shape: Shape,
    pub packing: Packing,
    /// The stored columns, if they are not the activations' own but sorted by group. See [`Buffers::order`].
    pub reordered: Option<usize>,
    /// No scale and no weight is beyond 2^`peak`, the tensor scale aside. Kernels use it to keep weights within the range
    /// of a 16-bit operand. It moves in steps of 8, so that most layers share their kernels.
    pub peak: i32,
}

impl WeightType {
    /// The type of weights whose scales are not known, and are taken to be of an ordinary size.
    pub fn new(format: Format, shape: Shape, packing: Packing) -> Self {
        Self { format, shape, packing, reordered: None, peak: 15 }
    }

    pub fn stored_columns(&self) -> usize {
        self.reordered.unwrap_or(self.shape.columns)
    }

    /// Whole units, and whole 16 bytes.
    pub fn padded_columns(&self) -> usize {
        self.stored_columns().next_multiple_of(UNIT.max(128 / self.format.code.bits() as usize))
    }

    pub fn padded_rows(&self) -> usize {
        self.shape.rows.next_multiple_of(UNIT)
    }

    pub fn groups(&self) -> usize {
        self.format.groups(self.stored_columns())
    }

    pub fn code_bytes(&self) -> usize {
        self.shape.matrices * self.padded_rows() * self.padded_columns() * self.format.code.bits() as usize / 8
    }

    /// The shape of the scales, and of the zeros.
    pub fn scale_shape(&self) -> [usize; 3] {
        [self.shape.matrices, self.groups(), self.padded_rows()]
    }

    /// Where a row's scale for a group is in that shape.
    fn scale_index(&self, row: usize, group: usize) -> usize {
        (row / self.shape.rows * self.groups() + group) * self.padded_rows() + row % self.shape.rows
    }
}

/// Packed weights as kernels read them. Padding is zero, and what a format does not have is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Buffers {
    /// 32-bit words. Each strip of [`UNIT`] rows is contiguous, in the order that [`Arrangement`] gives.
    pub codes: Vec<u8>,
    /// [matrices, groups, padded rows], so that a tile's scales are neighbours.
    pub scales: Vec<u8>,
    pub zeros: Vec<u8>,
    /// An `f32` for each matrix.
    pub tensor_scales: Vec<u8>,
    /// An `i32` for each stored column: the column of the activations that it multiplies, or -1 for none.
    pub order: Vec<u8>,
    /// `f32`, [matrices, rows].
    pub bias: Vec<u8>,
}

impl Buffers {
    pub fn named(&self) -> [(&'static str, &[u8]); 6] {
        let Self { codes, scales, zeros, tensor_scales, order, bias } = self;
        [
            ("codes", codes),
            ("scales", scales),
            ("zeros", zeros),
            ("tensor_scales", tensor_scales),
            ("order", order),
            ("bias", bias),
        ]
    }
}

/// Everything but the codes, in plain form.
#[derive(Clone, Debug, PartialEq)]
pub struct Parts {
    pub format: Format,
    pub shape: Shape,
    /// [matrices, rows, groups]. Values are rounded to the format's type.
    pub scales: Vec<f32>,
    pub zeros: Vec<f32>,
    pub tensor_scales: Vec<f32>,
    pub order: Vec<i32>,
    pub bias: Vec<f32>,
}

impl Parts {
    pub fn new(format: Format, shape: Shape) -> Self {
        let none = Vec::new;
        Self { format, shape, scales: none(), zeros: none(), tensor_scales: none(), order: Vec::new(), bias: none() }
    }

    fn check(&self, ty: &WeightType) -> Result<()> {
        let (rows, format) = (self.shape.all_rows(), &self.format);
        let expected = [
            ("scales", self.scales.len(), rows * ty.groups()),
            ("zeros", self.zeros.len(), if format.zeros() == Zeros::None { 0 } else { rows * ty.groups() }),
            ("tensor scales", self.tensor_scales.len(), usize::from(format.has_tensor_scale()) * self.shape.matrices),
            ("biases", self.bias.len(), if self.bias.is_empty() { 0 } else { rows }),
        ];
        if let Some((what, found, wanted)) = expected.into_iter().find(|(_, found, wanted)| found != wanted) {
            let columns = self.shape.columns;
            return Err(Error::new(format!("{rows} rows of {columns} in {format} need {wanted} {what}, not {found}")));
        }
        let is_code = |zero: &&f32| zero.fract() == 0.0 && (0.0..(1 << format.code.bits()) as f32).contains(*zero);
        match self.zeros.iter().find(|zero| format.zeros() == Zeros::Quantized && !is_code(zero)) {
            Some(zero) => Err(Error::new(format!("the quantized zero {zero} is not a code of {}", format.code))),
            None => check_order(&self.order, self.shape.columns).map_err(Error::new),
        }
    }

    fn peak(&self) -> i32 {
        let size = |number: Option<&f32>| number.filter(|it| it.is_finite()).map_or(0.0, |it| f64::from(it.abs()));
        let value = f64::from(self.format.code.magnitude().max(1.0));
        // Group by group: the largest zeros come with the smallest scales.
        let of_group = |index: usize| {
            let (scale, zero) = (size(self.scales.get(index)), size(self.zeros.get(index)));
            match self.format.zeros() {
                Zeros::None | Zeros::Quantized => value * scale,
                Zeros::Original => (value + zero) * scale,
                Zeros::Rescale => value * scale + zero,
            }
        };
        let bound = (0..self.scales.len()).map(of_group).reduce(f64::max).unwrap_or(value);
        if bound == 0.0 { -1 } else { bound.log2().ceil() as i32 | 7 }
    }
}

/// An order is empty, or names each column once.
fn check_order(order: &[i32], columns: usize) -> std::result::Result<(), String> {
    let mut named: Vec<i32> = order.iter().copied().filter(|&column| column != -1).collect();
    named.sort_unstable();
    match order.is_empty() || order.len() <= MAX_EXTENT && named.into_iter().eq(0..columns as i32) {
        true => Ok(()),
        false => Err(format!("the order of the columns must name each of the {columns} once")),
    }
}

fn words<T>(bytes: &[u8], read: fn([u8; 4]) -> T) -> Vec<T> {
    bytes.as_chunks().0.iter().map(|&word| read(word)).collect()
}

/// A quantized layer, or a stack of them, packed for kernels.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Weights {
    ty: WeightType,
    buffers: Buffers,
}

impl Weights {
    /// Packs the codes that `fill` gives, which must fit the format's bits.
    pub fn assemble(parts: &Parts, packing: Packing, fill: impl Fn(&mut Strip<'_>) + Sync) -> Result<Self> {
        Self::around_codes(parts, packing, |ty| strips::pack(ty, &parts.order, fill))
    }

    /// Packs `parts`, and takes the packed codes from `codes`.
    fn around_codes(parts: &Parts, packing: Packing, codes: impl FnOnce(&WeightType) -> Vec<u8>) -> Result<Self> {
        parts.format.check()?;
        parts.shape.check()?;
        let reordered = (!parts.order.is_empty()).then_some(parts.order.len());
        let ty =
            WeightType { format: parts.format.clone(), shape: parts.shape, packing, reordered, peak: parts.peak() };
        parts.check(&ty)?;

        let floats = |values: &[f32]| values.iter().flat_map(|value| value.to_le_bytes()).collect();
        let mut buffers = Buffers {
            codes: codes(&ty),
            tensor_scales: floats(&parts.tensor_scales),
            order: parts.order.iter().flat_map(|column| column.to_le_bytes()).collect(),
            bias: floats(&parts.bias),
            ..Buffers::default()
        };
        if let Some(scaling) = ty.format.scaling {
            buffers.scales = by_group(&ty, &parts.scales, scaling.ty.bytes(), |scale| scaling.ty.encode(scale));
            buffers.zeros = match scaling.zeros {
                Zeros::None => Vec::new(),
                Zeros::Quantized => by_group(&ty, &parts.zeros, 1, |zero| zero as u32),
                _ => by_group(&ty, &parts.zeros, scaling.ty.bytes(), |zero| scaling.ty.encode(zero)),
            };
        }
        Ok(Self { ty, buffers })
    }

    /// Packs rows of codes that each start on a byte, with the first code in the lowest bits. Rows in 8-bit and in
    /// little-endian 32-bit words are both like that.
    pub fn from_rows(parts: &Parts, packing: Packing, rows: &[u8]) -> Result<Self> {
        parts.format.check()?;
        parts.shape.check()?;
        let (bits, count) = (parts.format.code.bits() as usize, parts.shape.all_rows());
        let (pitch, needed) = (rows.len() / count, (parts.shape.columns * bits).div_ceil(8));
        if pitch * count != rows.len() || pitch != needed && pitch != needed.next_multiple_of(4) {
            let (columns, found) = (parts.shape.columns, rows.len());
            let cause = format!("{count} rows of {columns} codes of {bits} bits take {} bytes", count * needed);
            return Err(Error::new(format!("{cause}, not {found}")));
        }
        Self::assemble(parts, packing, |strip| {
            let first = strip.matrix * parts.shape.rows;
            strip.each_row().for_each(|(row, codes)| spread(&rows[(first + row) * pitch..], bits, codes));
        })
    }

    pub fn ty(&self) -> &WeightType {
        &self.ty
    }

    pub fn buffers(&self) -> &Buffers {
        &self.buffers
    }

    pub fn parts(&self) -> Parts {
        let (ty, buffers) = (&self.ty, &self.buffers);
        let mut parts = Parts {
            tensor_scales: words(&buffers.tensor_scales, f32::from_le_bytes),
            order: words(&buffers.order, i32::from_le_bytes),
            bias: self.bias(),
            ..Parts::new(ty.format.clone(), ty.shape)
        };
        if let Some(scaling) = ty.format.scaling {
            let by_row = |bytes: &[u8], size: usize, decode: &dyn Fn(&[u8]) -> f32| {
                let places = (0..ty.shape.all_rows()).flat_map(|row| (0..ty.groups()).map(move |group| (row, group)));
                places.map(|(row, group)| decode(&bytes[ty.scale_index(row, group) * size..][..size])).collect()
            };
            parts.scales = by_row(&buffers.scales, scaling.ty.bytes(), &|scale| scaling.ty.decode(scale));
            parts.zeros = match scaling.zeros {
                Zeros::None => Vec::new(),
                Zeros::Quantized => by_row(&buffers.zeros, 1, &|zero| zero[0].into()),
                _ => by_row(&buffers.zeros, scaling.ty.bytes(), &|zero| scaling.ty.decode(zero)),
            };
        }
        parts
    }

    /// The codes, [matrices, rows, columns], one in each byte.
    pub fn codes(&self) -> Vec<u8> {
        self.map_codes(|_, _, code| code)
    }

    /// The weights, [matrices, rows, columns]. Each is rounded once.
    pub fn dequantize(&self) -> Vec<f32> {
        let (parts, values, groups) = (self.parts(), self.ty.format.code.values(), self.ty.groups());
        let (group, zeros) = (self.ty.format.group().unwrap_or(usize::MAX), self.ty.format.zeros());
        self.map_codes(|row, stored, code| {
            let at = |values: &[f32], index: usize, absent: f64| values.get(index).map_or(absent, |&v| v.into());
            let (value, index) = (f64::from(values[usize::from(code)]), row * groups + stored / group);
            let (scale, zero) = (at(&parts.scales, index, 1.0), at(&parts.zeros, index, 0.0));
            let weight = if zeros == Zeros::Rescale { value * scale - zero } else { (value - zero) * scale };
            (weight * at(&parts.tensor_scales, row / parts.shape.rows, 1.0)) as f32
        })
    }

    /// What `map` makes of each row, stored column and code, at the column of the activations that it multiplies.
    fn map_codes<T: Clone + Default + Send>(&self, map: impl Fn(usize, usize, u8) -> T + Sync) -> Vec<T> {
        let (unpacker, shape) = (Unpacker::new(&self.ty, &self.buffers.codes), self.ty.shape);
        let order = words(&self.buffers.order, i32::from_le_bytes);
        let mut all = vec![T::default(); shape.all_rows() * shape.columns];
        all.par_chunks_mut(shape.columns).enumerate().for_each(|(row, out)| {
            for (stored, code) in unpacker.row(row / shape.rows, row % shape.rows).enumerate() {
                if let Ok(column) = order.get(stored).map_or(Ok(stored), |&column| usize::try_from(column)) {
                    out[column] = map(row, stored, code);
                }
            }
        });
        all
    }

    /// [matrices, rows], or nothing.
    pub fn bias(&self) -> Vec<f32> {
        words(&self.buffers.bias, f32::from_le_bytes)
    }

    /// Sets or removes the bias, [matrices, rows].
    pub fn with_bias(mut self, bias: &[f32]) -> Result<Self> {
        let rows = self.ty.shape.all_rows();
        if !bias.is_empty() && bias.len() != rows {
            return Err(Error::new(format!("{rows} rows need {rows} biases, not {}", bias.len())));
        }
        self.buffers.bias = bias.iter().flat_map(|value| value.to_le_bytes()).collect();
        Ok(self)
    }
}

/// Turns [matrices, rows, groups] into [matrices, groups, padded rows] of `size` bytes.
fn by_group(ty: &WeightType, values: &[f32], size: usize, encode: impl Fn(f32) -> u32 + Sync) -> Vec<u8> {
    let ([matrices, groups, padded], rows) = (ty.scale_shape(), ty.shape.rows);
    let mut bytes = vec![0; matrices * groups * padded * size];
    bytes.par_chunks_mut(padded * size).enumerate().for_each(|(index, out)| {
        let column = values[index / groups * rows * groups + index % groups..].iter().step_by(groups).take(rows);
        for (&value, out) in column.zip(out.chunks_exact_mut(size)) {
            out.copy_from_slice(&encode(value).to_le_bytes()[..size]);
        }
    });
    bytes
}
