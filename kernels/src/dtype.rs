//! The types of elements in memory.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use warploom_dialect::ops::Rounding;
use warploom_dialect::{FloatKind, Type, number};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DType {
    E4M3,
    E5M2,
    F16,
    BF16,
    F32,
    F64,
    I8,
    U8,
    I16,
    I32,
    I64,
}

impl DType {
    pub const ALL: [Self; 11] = {
        use DType::*;
        [E4M3, E5M2, F16, BF16, F32, F64, I8, U8, I16, I32, I64]
    };

    pub fn name(self) -> &'static str {
        match self {
            Self::E4M3 => "e4m3",
            Self::E5M2 => "e5m2",
            Self::F16 => "f16",
            Self::BF16 => "bf16",
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::I8 => "i8",
            Self::U8 => "u8",
            Self::I16 => "i16",
            Self::I32 => "i32",
            Self::I64 => "i64",
        }
    }

    pub fn bytes(self) -> u32 {
        match self {
            Self::E4M3 | Self::E5M2 | Self::I8 | Self::U8 => 1,
            Self::F16 | Self::BF16 | Self::I16 => 2,
            Self::F32 | Self::I32 => 4,
            Self::F64 | Self::I64 => 8,
        }
    }

    pub fn float_kind(self) -> Option<FloatKind> {
        match self {
            Self::E4M3 => Some(FloatKind::F8E4M3FN),
            Self::E5M2 => Some(FloatKind::F8E5M2),
            Self::F16 => Some(FloatKind::F16),
            Self::BF16 => Some(FloatKind::BF16),
            Self::F32 => Some(FloatKind::F32),
            Self::F64 => Some(FloatKind::F64),
            Self::I8 | Self::U8 | Self::I16 | Self::I32 | Self::I64 => None,
        }
    }

    pub fn is_float(self) -> bool {
        self.float_kind().is_some()
    }

    pub fn is_fp8(self) -> bool {
        matches!(self, Self::E4M3 | Self::E5M2)
    }

    /// The least and the greatest value of an integer type.
    pub fn int_range(self) -> Option<(i64, i64)> {
        let greatest = i64::MAX >> (64 - 8 * self.bytes());
        (!self.is_float()).then_some(if self == Self::U8 { (0, 255) } else { (-greatest - 1, greatest) })
    }

    /// The IR's integers have no sign, so `U8` and `I8` are one type there.
    pub fn ir(self) -> Type {
        match self {
            Self::E4M3 => Type::F8E4M3FN,
            Self::E5M2 => Type::F8E5M2,
            Self::F16 => Type::F16,
            Self::BF16 => Type::BF16,
            Self::F32 => Type::F32,
            Self::F64 => Type::F64,
            Self::I8 | Self::U8 => Type::I8,
            Self::I16 => Type::I16,
            Self::I32 => Type::I32,
            Self::I64 => Type::I64,
        }
    }

    /// The bits of the nearest value. Integers and 8-bit floats saturate.
    pub fn encode(self, value: f64) -> u64 {
        match (self.float_kind(), self.int_range()) {
            (Some(kind), _) => number::encode(kind, value, Rounding::NearestEven),
            (None, range) => {
                let (least, greatest) = range.unwrap_or_default();
                (value.round_ties_even() as i64).clamp(least, greatest) as u64 & u64::MAX >> (64 - 8 * self.bytes())
            }
        }
    }

    /// The value of the element at the start of `bytes`.
    pub fn read(self, bytes: &[u8]) -> f64 {
        let bits = bytes[..self.bytes() as usize].iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
        let unused = 64 - 8 * self.bytes();
        match self.float_kind() {
            Some(kind) => number::decode(kind, bits),
            None if self == Self::U8 => bits as f64,
            None => ((bits << unused) as i64 >> unused) as f64,
        }
    }

    /// Writes the nearest value at the start of `bytes`.
    pub fn write(self, bytes: &mut [u8], value: f64) {
        let width = self.bytes() as usize;
        bytes[..width].copy_from_slice(&self.encode(value).to_le_bytes()[..width]);
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known = || Self::ALL.map(Self::name).join(", ");
        let found = Self::ALL.into_iter().find(|dtype| dtype.name() == text);
        found.ok_or_else(|| format!("unknown type '{text}'; the types are {}", known()))
    }
}
