//! The reductions and scans whose region is one commutative op with an identity.

use warploom_dialect::number;
use warploom_dialect::ops::Rounding;
use warploom_dialect::{Ir, Op, Opcode, Type};

use super::values::combiner;

/// Such a region can be applied in any order, to whole tensors, and to padding.
#[derive(Clone, Copy, Debug)]
pub struct Monoid {
    pub opcode: Opcode,
    pub element: Type,
    /// The bits of the element that leaves every other as it is.
    pub identity: u64,
}

impl Monoid {
    /// `op` is a reduction or a scan.
    pub fn of(ir: &Ir, op: Op) -> Option<Self> {
        use Opcode::*;
        let (opcode, element) = (combiner(ir, op)?, op.operand(ir, 0).element(ir));
        let ones = u64::MAX.checked_shr(64u32.checked_sub(element.element_bits(ir))?)?;
        let float = |value: f64| {
            // Some 8-bit floats have no infinity, or no negative zero.
            let kind = element.as_float(ir).filter(|_| element.element_bits(ir) > 8)?;
            Some(number::encode(kind, value, Rounding::NearestEven))
        };
        let identity = match opcode {
            AddI | OrI | XorI | MaxUI => 0,
            MulI => 1,
            AndI | MinUI => ones,
            MinSI => ones >> 1,
            MaxSI => (ones >> 1) + 1,
            AddF => float(-0.0)?,
            MulF => float(1.0)?,
            MinNumF | MaxNumF => float(f64::NAN)?,
            MinimumF => float(f64::INFINITY)?,
            MaximumF => float(f64::NEG_INFINITY)?,
            _ => return None,
        };
        Some(Self { opcode, element, identity })
    }

    /// Whether taking in an element twice gives the same as taking it in once.
    pub fn is_idempotent(self) -> bool {
        !matches!(self.opcode, Opcode::AddI | Opcode::MulI | Opcode::XorI | Opcode::AddF | Opcode::MulF)
    }
}
