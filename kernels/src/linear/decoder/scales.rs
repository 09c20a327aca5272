//! Fetching the scales, or the zeros, of a tile.

use super::Place;
use crate::DType;
use crate::dsl::{Descriptor, Params, Value};
use crate::weights::{ScaleType, gcd};

pub fn dtype(ty: ScaleType) -> DType {
    match ty {
        ScaleType::F16 => DType::F16,
        ScaleType::BF16 => DType::BF16,
        ScaleType::F32 => DType::F32,
        ScaleType::E4M3 => DType::E4M3,
        ScaleType::E8M0 => DType::U8,
    }
}

/// E8M0 bytes times `gain`, as f32.
pub fn power_of_two(bytes: Value<'_>, gain: f64) -> Value<'_> {
    // The byte is the exponent. One more than it carries into the mantissa only for 255, which makes that a NaN.
    let bits = (bytes.unsigned_to(DType::I32) * (1 << 23 | 1 << 14) + (1 << 14)) & 0x7fc0_0000;
    // Byte 0 is the subnormal 2^-127.
    bits.max(1 << 22).bitcast(DType::F32) * gain
}

/// E8M0 bytes times 2^`exponent`, as bf16. With an exponent above 0 none is subnormal, and one that overflows is NaN.
pub fn raised_power_of_two(bytes: Value<'_>, exponent: i32) -> Value<'_> {
    (bytes.unsigned_to(DType::I32) * (1 << 7) + (exponent << 7)).min(0x7fc0).to(DType::I16).bitcast(DType::BF16)
}

/// A tile `width` wide has one value for each run of this many columns, which never straddles two groups.
pub fn run_length(group: Option<usize>, width: u32) -> u32 {
    gcd(group.unwrap_or(0), width as usize) as u32
}

/// A `[matrices, groups, rows]` buffer.
pub struct GroupValues<'k> {
    base: Value<'k>,
    groups: Value<'k>,
    rows: Value<'k>,
    pitch: Value<'k>,
    /// `None` if a row is one group.
    group: Option<u32>,
    shape: [u32; 2],
    run: u32,
    /// If the runs of a tile are in one group, or are whole groups.
    descriptor: Option<Descriptor<'k>>,
}

impl<'k> GroupValues<'k> {
    pub fn new(base: Value<'k>, owner: &'static str, group: Option<usize>, shape @ [height, width]: [u32; 2]) -> Self {
        let [matrices, groups, rows, pitch] =
            ["matrices", "groups", "rows", "scales_pitch"].map(|name| base.builder().param((owner, name)));
        let run = run_length(group, width);
        // No row is as long as a group that does not fit.
        let group = group.and_then(|group| i32::try_from(group).ok()).map(i32::cast_unsigned);
        let is_regular = run == width || group == Some(run);
        let descriptor =
            is_regular.then(|| base.descriptor(&[matrices, groups, rows], &[pitch, rows], &[1, width / run, height]));
        Self { base, groups, rows, pitch, group, shape, run, descriptor }
    }

    /// `[rows, runs]`, with zero past the end.
    pub fn load(&self, at: Place<'k>) -> Value<'k> {
        let (k, width) = (self.base.builder(), self.shape[1]);
        let group_of = |column: Value<'k>| match self.group {
            Some(group) => column.div_rem(group).0,
            None => k.zeros(&column.shape(), DType::I32),
        };
        let loaded = match &self.descriptor {
            Some(descriptor) => descriptor.load(&[at.matrix, group_of(at.step * width), at.row]),
            None => self.gather(at.matrix, group_of(at.step * width + k.arange(width / self.run) * self.run), at.row),
        };
        loaded.transposed()
    }

    /// The `[1, rows]` values of the first group.
    pub fn first(&self, matrix: Value<'k>, row: Value<'k>) -> Value<'k> {
        self.gather(matrix, self.base.builder().zeros(&[1], DType::I32), row)
    }

    fn gather(&self, matrix: Value<'k>, groups: Value<'k>, row: Value<'k>) -> Value<'k> {
        let (groups, rows) = (groups.column(), (row + row.builder().arange(self.shape[0])).row());
        let pointers = self.base + matrix.to(DType::I64) * self.pitch + groups.to(DType::I64) * self.rows + rows;
        pointers.load_if(groups.lt(self.groups) & rows.lt(self.rows))
    }

    /// The value of each weight of the tile. Arithmetic on it is still done once for each value that a thread has, and
    /// by that thread; on the small tensor it would be shared out, and exchanged behind a barrier.
    pub fn spread(&self, at: Place<'k>) -> Value<'k> {
        let (values, [height, width]) = (self.load(at), self.shape);
        match width / self.run {
            1 => values.broadcast(&self.shape),
            runs => values.expand_dims(2).broadcast(&[height, runs, self.run]).reshape(&self.shape),
        }
    }
}
