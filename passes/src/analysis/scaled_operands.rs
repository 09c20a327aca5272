//! The two sides of a scaled dot, each with its data, scale and format.

use warploom_dialect::ops::{DotScaled, ScaledFormat};
use warploom_dialect::{Ir, Value};

/// One of the two matrices that a dot multiplies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    A = 0,
    B = 1,
}

impl Side {
    /// The dimension that is summed over.
    pub fn k_dim(self, rank: usize) -> usize {
        rank - 1 - self as usize
    }

    /// The dimension that the result keeps: M or N.
    pub fn outer_dim(self, rank: usize) -> usize {
        rank - 2 + self as usize
    }
}

/// One side of a scaled dot.
#[derive(Clone, Copy, Debug)]
pub struct ScaledOperand {
    pub side: Side,
    pub data: Value,
    pub scale: Option<Value>,
    pub format: ScaledFormat,
    /// Whether the two fp4 codes of a byte are neighbours along K, rather than along M or N.
    pub packed_along_k: bool,
}

impl ScaledOperand {
    pub fn both(ir: &Ir, dot: DotScaled) -> [Self; 2] {
        [
            (Side::A, dot.a(ir), dot.a_scale(ir), dot.a_format(ir), dot.a_k_pack(ir)),
            (Side::B, dot.b(ir), dot.b_scale(ir), dot.b_format(ir), dot.b_k_pack(ir)),
        ]
        .map(|(side, data, scale, format, k_pack)| Self {
            side,
            data,
            scale,
            format,
            packed_along_k: k_pack.unwrap_or(true),
        })
    }

    pub fn is_fp4(self) -> bool {
        self.format == ScaledFormat::E2M1
    }
}
