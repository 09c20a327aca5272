use std::fmt;

use warploom_kernels::weights as inner;

/// What the bits of one weight stand for, before any zero or scale. Below, `c` is those bits as an unsigned number.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Code {
    /// `c`, in 1, 2, 4 or 8 bits.
    Unsigned(u32),
    /// `2c - 1` in 1 bit, `c - 2` in 2, `c - 8` in 4, and two's complement in 8.
    Signed(u32),
    /// The standard 4-bit float: 0, 0.5, 1, 1.5, 2, 3, 4 and 6, with a sign.
    E2M1,
    /// The 8-bit float with no infinities.
    E4M3,
    /// The 8-bit float with a wider range.
    E5M2,
    /// QLoRA's table of 16 values.
    Nf4,
    /// BitBLAS's 4-bit float: 0, and the powers of two from 1/64 to 1, with a sign.
    BitBlasFp4,
    /// -1, 0, +1 and 0, in 2 bits.
    Ternary,
    /// A finite value for each of 2, 4, 16 or 256 codes.
    Table(Vec<f32>),
}

/// How a scale is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ScaleType {
    /// IEEE half precision.
    F16,
    /// bfloat16.
    BF16,
    /// Single precision.
    F32,
    /// A power of two in one byte.
    E8M0,
    /// An 8-bit float.
    E4M3,
}

/// How a group's zero `z` and scale `s` apply to a code's value `v`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Zeros {
    /// `v * s`
    None,
    /// `(v - z) * s`, with `z` in the scale's type.
    Original,
    /// `v * s - z`, with `z` in the scale's type.
    Rescale,
    /// `(v - z) * s`, with `z` a code. The codes must be unsigned.
    Quantized,
}

/// How far an operand is stored in the order in which tensor cores read it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Propagation {
    /// Row by row.
    None,
    /// Tile by tile, and row by row inside each.
    InterWarp,
    /// Tile by tile, and thread by thread inside each.
    IntraWarp,
}

impl Propagation {
    pub(super) fn inner(self) -> inner::Propagation {
        match self {
            Self::None => inner::Propagation::None,
            Self::InterWarp => inner::Propagation::InterWarp,
            Self::IntraWarp => inner::Propagation::IntraWarp,
        }
    }
}

/// A code, and any scales and zeros. It is checked when weights are made in it, and displays as a description.
///
/// ```
/// use warploom::cuda::{Code, ScaleType, WeightFormat, Zeros};
///
/// let gptq = WeightFormat::grouped(Code::Unsigned(4), 128, ScaleType::F16, Zeros::Quantized);
/// assert_eq!((gptq.bits(), gptq.group()), (4, Some(128)));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct WeightFormat(pub(super) inner::Format);

impl WeightFormat {
    /// Codes alone.
    pub fn unscaled(code: Code) -> Self {
        Self(inner::Format::unscaled(match code {
            Code::Unsigned(bits) => inner::Code::Unsigned(bits),
            Code::Signed(bits) => inner::Code::Signed(bits),
            Code::E2M1 => inner::Code::E2M1,
            Code::E4M3 => inner::Code::E4M3,
            Code::E5M2 => inner::Code::E5M2,
            Code::Nf4 => inner::Code::Nf4,
            Code::BitBlasFp4 => inner::Code::BitBlasFp4,
            Code::Ternary => inner::Code::Ternary,
            Code::Table(values) => inner::Code::table(&values),
        }))
    }

    /// With a scale and a zero for each `group` neighbours along K. The last group of a row may be shorter.
    pub fn grouped(code: Code, group: usize, scales: ScaleType, zeros: Zeros) -> Self {
        Self::scaled(code, inner::Group::Of(group), scales, zeros)
    }

    /// With a scale and a zero for each output feature.
    pub fn per_channel(code: Code, scales: ScaleType, zeros: Zeros) -> Self {
        Self::scaled(code, inner::Group::Channel, scales, zeros)
    }

    fn scaled(code: Code, group: inner::Group, scales: ScaleType, zeros: Zeros) -> Self {
        let scales = match scales {
            ScaleType::F16 => inner::ScaleType::F16,
            ScaleType::BF16 => inner::ScaleType::BF16,
            ScaleType::F32 => inner::ScaleType::F32,
            ScaleType::E8M0 => inner::ScaleType::E8M0,
            ScaleType::E4M3 => inner::ScaleType::E4M3,
        };
        let zeros = match zeros {
            Zeros::None => inner::Zeros::None,
            Zeros::Original => inner::Zeros::Original,
            Zeros::Rescale => inner::Zeros::Rescale,
            Zeros::Quantized => inner::Zeros::Quantized,
        };
        Self(inner::Format::scaled(Self::unscaled(code).0.code, group, scales, zeros))
    }

    /// E2M1 with an E8M0 scale for each 32.
    pub fn mxfp4() -> Self {
        Self(inner::Format::mxfp4())
    }

    /// E4M3 with an E8M0 scale for each 32.
    pub fn mxfp8() -> Self {
        Self(inner::Format::mxfp8())
    }

    /// E2M1 with an E4M3 scale for each 16, and an `f32` scale for the whole matrix.
    pub fn nvfp4() -> Self {
        Self(inner::Format::nvfp4())
    }

    /// NF4 with an `f32` scale for each 64.
    pub fn nf4() -> Self {
        Self(inner::Format::nf4())
    }

    /// TQ2_0_g128: ternary with an f16 scale for each 128.
    pub fn ternary() -> Self {
        Self(inner::Format::ternary())
    }

    /// The bits of one code.
    pub fn bits(&self) -> u32 {
        self.0.code.bits()
    }

    /// The size of a group, unless a row has one scale or none.
    pub fn group(&self) -> Option<usize> {
        self.0.group()
    }
}

impl fmt::Display for WeightFormat {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
