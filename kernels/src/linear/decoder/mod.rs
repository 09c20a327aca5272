//! Packed weights as an operand of the main loop, for one matrix or a stack.
//!
//! ```text
//! let decoder = Decoder::new(&weight_type, operand, sums)?;     on the host: what is multiplied, and where scales go
//! decoder.declare(GATE, address, &mut parameters);
//! let bound = decoder.bind(k, GATE, [tile_n, tile_k]);          outside all loops
//! let [sums] = main_loop.run(steps, &x, [&bound.reader(matrix, first_row)]);
//! let sums = bound.finish(matrix, first_row, sums);             of the type `decoder.finished()`
//! ```
//!
//! `codes.rs` fetches a tile of codes, `values.rs` turns codes into numbers, and `scales.rs` fetches scales and zeros.

mod codes;
mod scales;
mod tilings;
mod values;

pub use codes::{permute_bits, tile_order};
pub use scales::power_of_two;
pub use values::{is_exact_in, of_fields};

use crate::dsl::{Builder, Params, Tiles, Value};
use crate::gemm::Reader;
use crate::weights::{Code, Format, Packing, ScaleType, UNIT, WeightType, Zeros};
use crate::{Access, Argument, Contents, DType, Operand, Parameters};
use codes::Codes;
use scales::GroupValues;

/// Products of two bytes, this many of them, cannot overflow an `i32`.
const MAX_INTEGER_TERMS: usize = (1 << 17) - 1;
/// The exponent that the largest weight is given as an f16.
const F16_PEAK: i32 = 15;

/// Where scales are applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ScalesAt {
    /// To each weight, in the operand's type.
    Weights,
    /// To the sum of each step's products, in f32. A step must lie within one group.
    Steps,
    /// To the finished sums, in f32: a row has one scale, or none.
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Decoder<'a> {
    pub weights: &'a WeightType,
    /// The type that is multiplied.
    pub operand: DType,
    /// The type of the main loop's sums.
    pub sums: DType,
    pub scales_at: ScalesAt,
    /// Whether codes are looked up in shared memory, two at a time.
    pub shares_table: bool,
}

impl<'a> Decoder<'a> {
    /// Whether tensor cores can multiply activations of `dtype` by the weights without a loss, scales aside.
    pub fn is_exact(format: &Format, dtype: DType) -> bool {
        format.group().is_none_or(|group| group.is_multiple_of(UNIT)) && is_exact_in(format, dtype)
    }

    /// For f16, bf16 or f32, or for an 8-bit type that [`is_exact`](Self::is_exact).
    pub fn new(weights: &'a WeightType, operand: DType) -> Self {
        let format = &weights.format;
        let scales_at = match format.group() {
            None if operand == DType::I8 && weights.stored_columns() > MAX_INTEGER_TERMS => ScalesAt::Steps,
            None if can_scale_sums(format, operand) => ScalesAt::End,
            _ if operand.bytes() == 1 => ScalesAt::Steps,
            _ => ScalesAt::Weights,
        };
        let sums = if operand == DType::I8 && scales_at == ScalesAt::End { DType::I32 } else { DType::F32 };
        Self { weights, operand, sums, scales_at, shares_table: false }
    }

    /// With sums in f16. Unscaled codes would overflow them, so every scale goes on the weights.
    pub fn with_f16_sums(weights: &'a WeightType) -> Self {
        Self { weights, operand: DType::F16, sums: DType::F16, scales_at: ScalesAt::Weights, shares_table: false }
    }

    /// With the scales on each step's sums, where the format allows. A narrow tile has far fewer sums than weights.
    pub fn scaling_steps(self) -> Option<Self> {
        let format = &self.weights.format;
        let fits = format.group().is_none_or(|group| group.is_multiple_of(UNIT));
        (fits && can_scale_sums(format, self.operand) && self.sums == DType::F32)
            .then_some(Self { scales_at: ScalesAt::Steps, ..self })
    }

    /// With a table in shared memory, where the format has one. That spares the integer pipe half of its work.
    pub fn sharing_table(self) -> Option<Self> {
        values::has_pair_table(&self.weights.format.code, self.operand).then_some(Self { shares_table: true, ..self })
    }

    pub fn allows_tile_k(&self, tile_k: u32) -> bool {
        let group = self.weights.format.group();
        self.scales_at != ScalesAt::Steps || group.is_none_or(|group| group.is_multiple_of(tile_k as usize))
    }

    /// The type of what [`BoundDecoder::finish`] gives.
    pub fn finished(&self) -> DType {
        if self.sums == DType::I32 && self.weights.format.scaling.is_none() { DType::I32 } else { DType::F32 }
    }

    fn scales_weights(&self) -> bool {
        self.scales_at == ScalesAt::Weights && self.weights.format.scaling.is_some()
    }

    /// Whether E2M1 codes are moved to their places in a 16-bit float, which makes them too small by a power of two.
    fn shifts_e2m1(&self) -> bool {
        let WeightType { format, packing, .. } = self.weights;
        format.code == Code::E2M1 && self.operand.bytes() == 2 && *packing == Packing::fragments(16)
    }

    /// Whether the scale also makes up for that power, which saves a multiplication. Only bf16 has the range.
    fn merges_e2m1(&self) -> bool {
        let is_plain = self.scales_weights() && self.weights.format.zeros() == Zeros::None;
        self.shifts_e2m1() && self.operand == DType::BF16 && is_plain && self.weights.peak < 32
    }

    /// The weights are multiplied as 2^shift times themselves, which keeps them in the range of the operand's type.
    fn shift(&self) -> i32 {
        let WeightType { format, peak, .. } = self.weights;
        match (self.operand, self.sums) {
            // The largest code is 6, so a scale is below 2^(peak - 2), and its product with 2^126 must be finite.
            _ if self.merges_e2m1() => (3 - peak).min(0),
            (DType::F16, DType::F32) if self.scales_weights() && has_scales_of(format, DType::F16) => {
                (F16_PEAK - peak).clamp(-126, 0)
            }
            (DType::F16, DType::F32) if self.scales_weights() => (F16_PEAK - peak).clamp(-126, 126),
            _ => 0,
        }
    }

    /// Whether each weight is worked out in f32 and rounded once, since the operand's type would spoil a part of it.
    fn widens(&self) -> bool {
        let format = &self.weights.format;
        // Sums in f16 allow no shift, so a scale may underflow where its weights do not.
        let is_unshifted = self.sums == DType::F16 && (!has_scales_of(format, DType::F16) || format.has_tensor_scale());
        let is_spoilt = is_unshifted || fills_range(format, self.operand) || spoils_zeros(format, self.operand);
        self.scales_weights() && is_spoilt
    }

    /// What its code depends on, beside its parameters.
    pub fn key(&self) -> String {
        let WeightType { format, packing, .. } = self.weights;
        let table = if let Code::Table(entries) = &format.code { format!("{entries:x?}") } else { String::new() };
        let Self { operand, sums, scales_at, .. } = self;
        let (layout, bits, shift) = (packing.propagation, packing.operand_bits, self.shift());
        let merged = if self.merges_e2m1() { "merged" } else { "" };
        format!("{format}{table},{layout:?}{bits},{operand},{sums},{scales_at:?}{shift:+}{merged}")
    }

    /// The name, the element type and the bytes of each buffer that it reads.
    fn buffers(&self) -> impl Iterator<Item = (&'static str, DType, usize)> {
        let WeightType { format, shape, .. } = self.weights;
        let count = self.weights.scale_shape().iter().product::<usize>();
        let scales = format.scaling.map_or(DType::U8, |scaling| scales::dtype(scaling.ty));
        let zeros = if format.zeros() == Zeros::Quantized { DType::U8 } else { scales };
        let buffers = [
            ("codes", DType::I32, self.weights.code_bytes()),
            ("scales", scales, count * scales.bytes() as usize),
            ("zeros", zeros, count * format.scaling.map_or(0, |scaling| scaling.zero_bytes())),
            ("tensor_scales", DType::F32, usize::from(format.has_tensor_scale()) * shape.matrices * 4),
        ];
        buffers.into_iter().filter(|&(_, _, bytes)| bytes > 0)
    }

    /// Those of `codes`, `scales`, `zeros` and `tensor_scales` that the format has. They are [`crate::weights::Buffers`].
    pub fn operands(&self) -> impl Iterator<Item = Operand> {
        let WeightType { format, peak, .. } = self.weights;
        // A stand-in must stay below the peak, as the real scales do.
        let top = match format.code {
            Code::E5M2 => 16,
            Code::Table(_) => format.code.magnitude().max(1.0).log2().ceil() as i32,
            _ => format.code.bits() as i32,
        };
        let exponent = (peak - top - 2).min(-4);
        let (scale, zero) = (f64::from(exponent).exp2(), f64::from((1 << format.code.bits()) - 1));
        self.buffers().map(move |(name, dtype, bytes)| {
            let uniform = |low: f64, high: f64| Contents::Uniform { low, high };
            let (dtype, contents) = match (name, &format.code) {
                ("codes", Code::E4M3) => (DType::E4M3, uniform(-2.0, 2.0)),
                ("codes", Code::E5M2) => (DType::E5M2, uniform(-2.0, 2.0)),
                ("codes", _) => (dtype, Contents::Bits),
                ("tensor_scales", _) => (dtype, Contents::SCALES),
                ("zeros", _) if dtype == DType::U8 => (dtype, uniform(0.0, zero)),
                _ if dtype == DType::U8 => {
                    (dtype, uniform((125 + exponent).max(0).into(), (127 + exponent).max(1).into()))
                }
                _ => (dtype, uniform(scale / 4.0, scale)),
            };
            Operand::new(name, dtype, bytes as u64, 16, Access::Read(contents))
        })
    }

    /// `address` gives that of one of the [`operands`](Self::operands) by its name.
    pub fn declare(&self, owner: &'static str, address: impl Fn(&str) -> Argument, parameters: &mut Parameters) {
        for (name, dtype, _) in self.buffers() {
            parameters.pointer((owner, name), dtype, 16, address(name));
        }
        let [matrices, groups, rows] = self.weights.scale_shape();
        parameters.size((owner, "rows"), rows as u32, UNIT as u32);
        codes::declare(self.weights, owner, parameters);
        if groups > 0 {
            parameters.size((owner, "matrices"), matrices as u32, 1);
            parameters.size((owner, "groups"), groups as u32, 1);
            parameters.stride((owner, "scales_pitch"), (groups * rows) as u64, UNIT as u32);
        }
    }

    /// For tiles of `[tile_n, tile_k]` weights. Call it outside all loops.
    pub fn bind<'k>(&self, k: Builder<'k>, owner: &'static str, shape: [u32; 2]) -> BoundDecoder<'a, 'k> {
        let group = self.weights.format.group();
        let values = |name| k.optional_param((owner, name)).map(|base| GroupValues::new(base, owner, group, shape));
        BoundDecoder {
            decoder: *self,
            codes: Codes::new(k, owner, self.weights, shape),
            scales: values("scales"),
            zeros: values("zeros"),
            tensor_scales: k.optional_param((owner, "tensor_scales")),
        }
    }
}

fn has_scales_of(format: &Format, dtype: DType) -> bool {
    format.scaling.is_some_and(|scaling| scales::dtype(scaling.ty) == dtype)
}

/// Whether the codes leave too little of the operand's range for a zero or a scale.
fn fills_range(format: &Format, operand: DType) -> bool {
    operand == DType::F16 && format.code.magnitude() > 1024.0
}

/// A zero that is rounded moves all the weights of its group the same way, and one that overflows ruins them.
fn spoils_zeros(format: &Format, operand: DType) -> bool {
    let is_float = matches!(format.zeros(), Zeros::Original | Zeros::Rescale);
    is_float && operand.bytes() == 2 && (!has_scales_of(format, operand) || fills_range(format, operand))
}

/// Whether a weight without its scale can be multiplied as `operand`.
fn can_scale_sums(format: &Format, operand: DType) -> bool {
    format.zeros() != Zeros::Rescale && !spoils_zeros(format, operand)
}

pub struct BoundDecoder<'a, 'k> {
    decoder: Decoder<'a>,
    codes: Codes<'k>,
    scales: Option<GroupValues<'k>>,
    zeros: Option<GroupValues<'k>>,
    tensor_scales: Option<Value<'k>>,
}

/// Which tile of the weights: `row` is a multiple of the tile's height.
#[derive(Clone, Copy)]
struct Place<'k> {
    matrix: Value<'k>,
    row: Value<'k>,
    step: Value<'k>,
}

impl<'a, 'k> BoundDecoder<'a, 'k> {
    /// Reads the rows of `matrix` from `row` on, which is a multiple of the tile's height.
    pub fn reader(&self, matrix: Value<'k>, row: Value<'k>) -> WeightReader<'_, 'a, 'k> {
        WeightReader { bound: self, matrix, row }
    }

    /// Applies what the loop has left out to its `[tile_m, tile_n]` sums.
    pub fn finish(&self, matrix: Value<'k>, row: Value<'k>, sums: Value<'k>) -> Value<'k> {
        let decoder = &self.decoder;
        let mut sums = sums.to(decoder.finished());
        if let Some(scales) = self.scales.as_ref().filter(|_| decoder.scales_at == ScalesAt::End) {
            sums *= self.scale_values(scales.first(matrix, row), 1.0);
        }
        if decoder.shift() != 0 {
            sums *= f64::from(-decoder.shift()).exp2();
        }
        let late = self.tensor_scales.filter(|_| decoder.sums != DType::F16);
        late.map_or(sums, |scales| sums * (scales + matrix).load())
    }

    /// Stored scales times `gain`, as f32.
    fn scale_values(&self, stored: Value<'k>, gain: f64) -> Value<'k> {
        let ty = self.decoder.weights.format.scaling.map(|scaling| scaling.ty);
        match ty {
            Some(ScaleType::E8M0) => scales::power_of_two(stored, gain),
            _ if gain == 1.0 => stored.to(DType::F32),
            _ => stored.to(DType::F32) * gain,
        }
    }

    /// Likewise as `dtype`, for each weight of the tile.
    fn factors(&self, values: &GroupValues<'k>, at: Place<'k>, exponent: i32, dtype: DType) -> Value<'k> {
        let (stored, early) = (values.spread(at), self.tensor_scales.filter(|_| self.decoder.sums == DType::F16));
        match (early, exponent) {
            (None, 0) if stored.dtype().is_float() => stored.to(dtype),
            (None, 1..) if dtype == DType::BF16 && !stored.dtype().is_float() => {
                scales::raised_power_of_two(stored, exponent)
            }
            (None, _) => self.scale_values(stored, f64::from(exponent).exp2()).to(dtype),
            (Some(scales), _) => (self.scale_values(stored, 1.0) * (scales + at.matrix).load()).to(dtype),
        }
    }

    fn weights(&self, at: Place<'k>) -> Value<'k> {
        let decoder = &self.decoder;
        let (format, operand, words) = (&decoder.weights.format, decoder.operand, self.codes.load(at));
        let zeros = |mode: Zeros| self.zeros.as_ref().filter(|_| format.zeros() == mode);
        let mut exponent = decoder.shift();
        let values = match self.codes.halves(words).filter(|_| decoder.shifts_e2m1()) {
            Some(halves) => {
                let (small, missing) = values::shifted_e2m1(halves, operand);
                exponent += if decoder.merges_e2m1() { missing } else { 0 };
                let small = self.codes.arrange_halves(small);
                if decoder.merges_e2m1() { small } else { small * f64::from(missing).exp2() }
            }
            None => {
                let fields = self.codes.fields(values::of_words(&format.code, words), at);
                let zeros = zeros(Zeros::Quantized).map(|zeros| zeros.spread(at));
                match decoder.shares_table {
                    true => values::of_pairs(&format.code, fields, operand),
                    false => values::of_fields(&format.code, fields, zeros, operand),
                }
            }
        };
        let dtype = if decoder.widens() { DType::F32 } else { operand };
        let values = if decoder.widens() { values.to(dtype) } else { values };
        let values = zeros(Zeros::Original).map_or(values, |zeros| values - zeros.spread(at).to(dtype));
        let Some(scales) = self.scales.as_ref().filter(|_| decoder.scales_weights()) else { return values };
        let factors = |stored| self.factors(stored, at, exponent, dtype);
        let scales = factors(scales);
        zeros(Zeros::Rescale).map_or_else(|| values * scales, |zeros| values.fma(scales, -factors(zeros))).to(operand)
    }
}

pub struct WeightReader<'b, 'a, 'k> {
    bound: &'b BoundDecoder<'a, 'k>,
    matrix: Value<'k>,
    row: Value<'k>,
}

impl<'k> Reader<'k> for WeightReader<'_, '_, 'k> {
    fn read(&self, step: Value<'k>) -> Value<'k> {
        self.bound.weights(Place { matrix: self.matrix, row: self.row, step })
    }

    fn scale(&self, step: Value<'k>) -> Option<Value<'k>> {
        let Self { bound, matrix, row } = *self;
        (bound.decoder.scales_at == ScalesAt::Steps).then(|| match &bound.scales {
            Some(scales) => bound.scale_values(scales.load(Place { matrix, row, step }), 1.0),
            None => step.builder().full(&[], DType::F32, 1.0),
        })
    }
}
