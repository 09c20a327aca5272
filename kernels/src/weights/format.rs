//! A weight format as data: what a code means, and how scales and zeros apply to it.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use warploom_dialect::FloatKind;
use warploom_dialect::number::{decode, decode_e2m1, decode_e8m0, encode};
use warploom_dialect::ops::Rounding;

use super::{Error, Result};

/// The quantiles of a normal distribution that QLoRA's format uses.
#[allow(clippy::excessive_precision, reason = "these are the published digits")]
const NF4: [f32; 16] = [
    -1.0,
    -0.6961928009986877,
    -0.5250730514526367,
    -0.39491748809814453,
    -0.28444138169288635,
    -0.18477343022823334,
    -0.09105003625154495,
    0.0,
    0.07958029955625534,
    0.16093020141124725,
    0.24611230194568634,
    0.33791524171829224,
    0.44070982933044434,
    0.5626170039176941,
    0.7229568362236023,
    1.0,
];

/// What the bits of one weight stand for, before any zero or scale.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Code {
    /// The code itself, in this many bits.
    Unsigned(u32),
    /// One bit is -1 or +1, two and four bits are offset binary, and eight are two's complement.
    Signed(u32),
    E2M1,
    E4M3,
    E5M2,
    Nf4,
    /// A sign and three bits of exponent: 0, then 1/64 to 1.
    BitBlasFp4,
    /// -1, 0, +1 and 0, in two bits.
    Ternary,
    /// The bits of an `f32` for each code.
    Table(Arc<[u32]>),
}

impl Code {
    const NAMED: [(&str, Code); 14] = [
        ("uint1", Code::Unsigned(1)),
        ("uint2", Code::Unsigned(2)),
        ("uint4", Code::Unsigned(4)),
        ("uint8", Code::Unsigned(8)),
        ("int1", Code::Signed(1)),
        ("int2", Code::Signed(2)),
        ("int4", Code::Signed(4)),
        ("int8", Code::Signed(8)),
        ("e2m1", Code::E2M1),
        ("e4m3", Code::E4M3),
        ("e5m2", Code::E5M2),
        ("nf4", Code::Nf4),
        ("bitblas-fp4", Code::BitBlasFp4),
        ("ternary", Code::Ternary),
    ];

    /// Every code but the tables.
    pub fn named() -> impl Iterator<Item = Code> {
        Self::NAMED.into_iter().map(|(_, code)| code)
    }

    pub fn table(values: &[f32]) -> Code {
        Code::Table(values.iter().map(|value| value.to_bits()).collect())
    }

    pub fn bits(&self) -> u32 {
        match self {
            Code::Unsigned(bits) | Code::Signed(bits) => *bits,
            Code::Ternary => 2,
            Code::E2M1 | Code::Nf4 | Code::BitBlasFp4 => 4,
            Code::E4M3 | Code::E5M2 => 8,
            Code::Table(entries) => entries.len().trailing_zeros(),
        }
    }

    pub fn value(&self, code: u8) -> f32 {
        match self {
            Code::Unsigned(_) => code.into(),
            Code::Signed(1) => 2.0 * f32::from(code) - 1.0,
            Code::Signed(8) => (code as i8).into(),
            Code::Signed(bits) => f32::from(code) - (1 << (bits - 1)) as f32,
            Code::E2M1 => decode_e2m1(code) as f32,
            Code::E4M3 => decode(FloatKind::F8E4M3FN, code.into()) as f32,
            Code::E5M2 => decode(FloatKind::F8E5M2, code.into()) as f32,
            Code::Nf4 => NF4[usize::from(code)],
            Code::BitBlasFp4 if code & 7 == 0 => 0.0,
            Code::BitBlasFp4 => f32::from(1u8 << (code & 7)) / if code < 8 { 128.0 } else { -128.0 },
            Code::Ternary => [-1.0, 0.0, 1.0, 0.0][usize::from(code)],
            Code::Table(entries) => f32::from_bits(entries[usize::from(code)]),
        }
    }

    /// The value of each code.
    pub fn values(&self) -> Vec<f32> {
        (0..1u32 << self.bits()).map(|code| self.value(code as u8)).collect()
    }

    /// The lowest and the highest finite value.
    pub fn range(&self) -> (f32, f32) {
        let finite = self.values().into_iter().filter(|value| value.is_finite());
        finite.fold((f32::MAX, f32::MIN), |(low, high), value| (low.min(value), high.max(value)))
    }

    /// The largest finite magnitude.
    pub fn magnitude(&self) -> f32 {
        let (low, high) = self.range();
        high.max(-low)
    }

    fn check(&self) -> Result<()> {
        match self {
            Code::Table(entries) if ![2, 4, 16, 256].contains(&entries.len()) => {
                Err(Error::new(format!("a table has 2, 4, 16 or 256 entries, not {}; repeat some", entries.len())))
            }
            Code::Table(_) if !self.values().iter().all(|value| value.is_finite()) => {
                Err(Error::new("every entry of a table must be finite"))
            }
            _ if ![1, 2, 4, 8].contains(&self.bits()) => {
                Err(Error::new(format!("a code has 1, 2, 4 or 8 bits, not {}", self.bits())))
            }
            _ => Ok(()),
        }
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match Self::NAMED.iter().find(|(_, code)| code == self) {
            Some((name, _)) => f.write_str(name),
            None => write!(f, "table{}", self.bits()),
        }
    }
}

impl FromStr for Code {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let unknown = || format!("unknown code '{text}'; the codes are {}", Self::NAMED.map(|row| row.0).join(", "));
        Self::NAMED.into_iter().find(|(name, _)| *name == text).map(|row| row.1).ok_or_else(|| Error::new(unknown()))
    }
}

/// How a scale is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ScaleType {
    F16,
    BF16,
    F32,
    /// A power of two, as in the MX formats.
    E8M0,
    E4M3,
}

impl ScaleType {
    pub fn float(self) -> Option<FloatKind> {
        match self {
            ScaleType::F16 => Some(FloatKind::F16),
            ScaleType::BF16 => Some(FloatKind::BF16),
            ScaleType::F32 => Some(FloatKind::F32),
            ScaleType::E4M3 => Some(FloatKind::F8E4M3FN),
            ScaleType::E8M0 => None,
        }
    }

    pub fn bytes(self) -> usize {
        self.float().map_or(1, |kind| kind.bits() as usize / 8)
    }

    pub fn decode(self, bytes: &[u8]) -> f32 {
        let bits = bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
        self.float().map_or_else(|| decode_e8m0(bits as u8), |kind| decode(kind, bits)) as f32
    }

    /// The nearest scale, or for E8M0 the next one up, so that nothing is clipped.
    pub fn encode(self, value: f32) -> u32 {
        match self.float() {
            Some(kind) => encode(kind, value.into(), Rounding::NearestEven) as u32,
            None if value.is_nan() => 255,
            None if f64::from(value) <= decode_e8m0(0) => 0,
            None => value.to_bits().div_ceil(1 << 23).min(254),
        }
    }

    pub fn round(self, value: f32) -> f32 {
        self.decode(&self.encode(value).to_le_bytes()[..self.bytes()])
    }
}

/// Which weights share a scale and a zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Group {
    /// This many neighbours along K. The last group of a row may be shorter.
    Of(usize),
    /// A whole row: one output channel.
    Channel,
}

/// How a group's zero `z` and scale `s` apply to a code's value `v`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Zeros {
    /// `v * s`
    None,
    /// `(v - z) * s`, with `z` in the scale's type.
    Original,
    /// `v * s - z`, with `z` in the scale's type.
    Rescale,
    /// `(v - z) * s`, with `z` a code. It is stored in a byte.
    Quantized,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scaling {
    pub group: Group,
    pub ty: ScaleType,
    pub zeros: Zeros,
    /// Whether each matrix has an `f32` that multiplies all its weights, as in NVFP4.
    pub has_tensor_scale: bool,
}

impl Scaling {
    /// The bytes of one zero.
    pub fn zero_bytes(self) -> usize {
        match self.zeros {
            Zeros::None => 0,
            Zeros::Quantized => 1,
            Zeros::Original | Zeros::Rescale => self.ty.bytes(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Format {
    pub code: Code,
    pub scaling: Option<Scaling>,
}

impl Format {
    pub fn unscaled(code: Code) -> Self {
        Self { code, scaling: None }
    }

    pub fn scaled(code: Code, group: Group, ty: ScaleType, zeros: Zeros) -> Self {
        Self { code, scaling: Some(Scaling { group, ty, zeros, has_tensor_scale: false }) }
    }

    pub fn mxfp4() -> Self {
        Self::scaled(Code::E2M1, Group::Of(32), ScaleType::E8M0, Zeros::None)
    }

    pub fn mxfp8() -> Self {
        Self::scaled(Code::E4M3, Group::Of(32), ScaleType::E8M0, Zeros::None)
    }

    pub fn nvfp4() -> Self {
        let scaling = Scaling { group: Group::Of(16), ty: ScaleType::E4M3, zeros: Zeros::None, has_tensor_scale: true };
        Self { code: Code::E2M1, scaling: Some(scaling) }
    }

    pub fn nf4() -> Self {
        Self::scaled(Code::Nf4, Group::Of(64), ScaleType::F32, Zeros::None)
    }

    /// TQ2_0_g128.
    pub fn ternary() -> Self {
        Self::scaled(Code::Ternary, Group::Of(128), ScaleType::F16, Zeros::None)
    }

    pub fn zeros(&self) -> Zeros {
        self.scaling.map_or(Zeros::None, |scaling| scaling.zeros)
    }

    pub fn has_tensor_scale(&self) -> bool {
        self.scaling.is_some_and(|scaling| scaling.has_tensor_scale)
    }

    /// The size of a group, unless a row has one scale or none.
    pub fn group(&self) -> Option<usize> {
        match self.scaling?.group {
            Group::Of(size) => Some(size),
            Group::Channel => None,
        }
    }

    /// The scales in a row of this length.
    pub fn groups(&self, columns: usize) -> usize {
        self.group().map_or(usize::from(self.scaling.is_some()), |size| columns.div_ceil(size))
    }

    pub fn check(&self) -> Result<()> {
        self.code.check()?;
        let Some(scaling) = self.scaling else { return Ok(()) };
        let refusal = match scaling.zeros {
            _ if scaling.group == Group::Of(0) => "a group has at least one weight",
            Zeros::Quantized if !matches!(self.code, Code::Unsigned(_)) => {
                "quantized zeros need unsigned codes; other codes take original or rescale zeros"
            }
            Zeros::Original | Zeros::Rescale if scaling.ty.bytes() == 1 => {
                "original and rescale zeros are stored like the scales, which must then be f16, bf16 or f32"
            }
            _ => return Ok(()),
        };
        Err(Error::new(refusal))
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lower = |value: &dyn fmt::Debug| format!("{value:?}").to_lowercase();
        let Some(scaling) = self.scaling else { return write!(f, "{} with no scales", self.code) };
        write!(f, "{} with {} scales ", self.code, lower(&scaling.ty))?;
        match scaling.group {
            Group::Of(size) => write!(f, "by {size}")?,
            Group::Channel => f.write_str("by channel")?,
        }
        if scaling.zeros != Zeros::None {
            write!(f, " and {} zeros", lower(&scaling.zeros))?;
        }
        f.write_str(if scaling.has_tensor_scale { " and a tensor scale" } else { "" })
    }
}
