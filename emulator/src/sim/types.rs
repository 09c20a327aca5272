//! PTX's fundamental types and state spaces.

use super::float::{self, Format};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    Pred,
    Bits(u32),
    Unsigned(u32),
    Signed(u32),
    Float(Format),
    /// Two floats in one register, the first in the low half.
    Pair(Format),
}

pub const B16: Type = Type::Bits(16);
pub const B32: Type = Type::Bits(32);
pub const B64: Type = Type::Bits(64);
pub const F32: Type = Type::Float(float::F32);

impl Type {
    /// The type that a modifier, without its dot, names.
    pub fn named(name: &str) -> Option<Self> {
        if name == "pred" {
            return Some(Self::Pred);
        }
        if let Some(format) = Format::named(name) {
            return Some(Self::Float(format));
        }
        if let Some(element) = name.strip_suffix("x2") {
            return Format::named(element).filter(|format| format.width() <= 32).map(Self::Pair);
        }
        let (class, bits) = name.split_at_checked(1)?;
        let bits = bits.parse().ok().filter(|bits| matches!(bits, 8 | 16 | 32 | 64))?;
        match class {
            "b" => Some(Self::Bits(bits)),
            "u" => Some(Self::Unsigned(bits)),
            "s" => Some(Self::Signed(bits)),
            _ => None,
        }
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Pred => 1,
            Self::Bits(bits) | Self::Unsigned(bits) | Self::Signed(bits) => bits,
            Self::Float(format) => format.width(),
            Self::Pair(format) => 2 * format.width(),
        }
    }

    pub fn bytes(self) -> usize {
        self.bits().div_ceil(8) as usize
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Self::Signed(_))
    }

    /// The format of a float, or of both halves of a pair.
    pub fn format(self) -> Option<Format> {
        match self {
            Self::Float(format) | Self::Pair(format) => Some(format),
            _ => None,
        }
    }

    /// The low bits of `value`, extended to 64 as this type's signedness says.
    #[inline]
    pub fn extend(self, value: u64) -> u64 {
        if self.is_signed() { sign_extend(value, self.bits()) as u64 } else { value & low_bits(self.bits()) }
    }

    /// The number that the low bits of `value` stand for.
    #[inline]
    pub fn integer(self, value: u64) -> i128 {
        if self.is_signed() { i128::from(self.extend(value) as i64) } else { i128::from(self.extend(value)) }
    }

    /// The nearest number that this integer type holds.
    pub fn saturate(self, value: i128) -> u64 {
        let bits = self.bits();
        let least = if self.is_signed() { -1 << (bits - 1) } else { 0 };
        value.clamp(least, least + (1 << bits) - 1) as u64
    }
}

/// A mask of the `count` lowest bits, for `count` up to 64.
#[inline]
pub fn low_bits(count: u32) -> u64 {
    u64::MAX.checked_shr(64 - count).unwrap_or(0)
}

#[inline]
pub fn sign_extend(value: u64, bits: u32) -> i64 {
    (value << (64 - bits)) as i64 >> (64 - bits)
}

/// `count` bits of `value`, from bit `first` up.
#[inline]
pub fn field(value: u64, first: u32, count: u32) -> u64 {
    value >> first & low_bits(count)
}

/// The value of up to eight little-endian bytes.
#[inline]
pub fn from_bytes(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    Generic,
    Global,
    /// The shared memory of the executing block.
    Shared,
    /// The shared memory of any block in the cluster.
    SharedCluster,
    Local,
    Param,
}
