//! The contents of buffers.

use fastrand::Rng;
use warploom_dialect::number::{Format, encode};
use warploom_dialect::ops::Rounding;

use super::Element;

#[derive(Clone, Copy)]
pub enum Fill {
    /// Any bit pattern, with weight on the edges of the type.
    Any,
    /// Multiples of `unit`, up to `bound` of them either way. With `specials`, a few are infinite or NaN.
    Multiples { bound: u64, unit: f64, specials: bool },
    /// Magnitudes from 1/8 to 2 that use every bit of their type. No product of two is subnormal.
    Reals { is_signed: bool },
    /// Scales that span a factor of 4, from the E8M0 byte `lowest` up. With `nans`, a few are NaN.
    Scales { lowest: u8, nans: bool },
}

impl Fill {
    pub fn whole(bound: u64) -> Self {
        Self::Multiples { bound, unit: 1.0, specials: false }
    }

    pub fn bound(self) -> Option<u64> {
        match self {
            Self::Multiples { bound, unit: 1.0, specials: false } => Some(bound),
            _ => None,
        }
    }

    pub fn bytes(self, rng: &mut Rng, element: Element, count: usize) -> Vec<u8> {
        let mut bytes = Vec::with_capacity(count * element.bytes());
        for _ in 0..count {
            // One special value spoils a whole row of a product, so a buffer gets about three.
            let is_special = rng.usize(..count) < 3;
            bytes.extend_from_slice(&self.draw(rng, element, is_special).to_le_bytes()[..element.bytes()]);
        }
        bytes
    }

    fn draw(self, rng: &mut Rng, element: Element, is_special: bool) -> u64 {
        let code = |number: f64| match element {
            Element::Int(_) => number as i64 as u64,
            Element::Float(kind) => encode(kind, number, Rounding::NearestEven),
        };
        match self {
            Self::Any if rng.bool() => rng.u64(..),
            Self::Any if rng.bool() => code(f64::from(rng.i32(-64..64)) / 4.0),
            Self::Any => edge(rng, element),
            Self::Multiples { specials: true, .. } if is_special => match element {
                Element::E4M3 => code(f64::NAN),
                Element::E5M2 => [0x7c, 0xfc, 0x7f][rng.usize(..3)],
                _ => code([f64::INFINITY, f64::NEG_INFINITY, f64::NAN][rng.usize(..3)]),
            },
            Self::Multiples { bound, unit, .. } => code(rng.i64(-(bound as i64)..=bound as i64) as f64 * unit),
            Self::Reals { is_signed } => {
                let sign = if is_signed && rng.bool() { -1.0 } else { 1.0 };
                code(sign * (0.125 + 1.875 * rng.f64()))
            }
            Self::Scales { nans: true, .. } if is_special => 255,
            Self::Scales { lowest, .. } if element.is_float() => {
                code(f64::from(rng.u8(1..=4)) * (f64::from(lowest) - 127.0).exp2())
            }
            Self::Scales { lowest, .. } => (lowest + rng.u8(..3)).into(),
        }
    }
}

/// Zeros, extremes, subnormals, infinities and NaN.
fn edge(rng: &mut Rng, element: Element) -> u64 {
    let sign = 1 << (element.bits() - 1);
    let magnitude = match element {
        Element::Int(_) => [0, 1, sign - 1][rng.usize(..3)],
        Element::Float(kind) => {
            let format = Format::of(kind);
            let (normal, largest) = (1 << format.fraction_bits, format.max_finite());
            [0, 1, rng.u64(1..normal), normal, largest, largest + 1, format.nan()][rng.usize(..7)]
        }
    };
    if rng.bool() { magnitude | sign } else { magnitude }
}
