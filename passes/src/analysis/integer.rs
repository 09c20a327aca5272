//! What integer ops give for known operands.

use warploom_dialect::Opcode;
use warploom_dialect::ops::IntPredicate;

/// An integer of 1 to 64 bits. Its methods are inlined, since launchers in other crates call them at each launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Int {
    signed: i64,
    width: u32,
}

impl Int {
    /// The low `width` bits of `bits`.
    #[inline]
    pub fn new(bits: u64, width: u32) -> Self {
        let width = width.clamp(1, 64);
        Self { signed: (bits << (64 - width)) as i64 >> (64 - width), width }
    }

    #[inline]
    pub fn signed(self) -> i64 {
        self.signed
    }

    #[inline]
    pub fn unsigned(self) -> u64 {
        self.signed as u64 & u64::MAX >> (64 - self.width)
    }

    /// `None` if `opcode` is no binary integer op, or its result is undefined.
    #[inline]
    pub fn binary(self, opcode: Opcode, rhs: Self) -> Option<Self> {
        let (a, b) = (i128::from(self.signed), i128::from(rhs.signed));
        let (x, y) = (i128::from(self.unsigned()), i128::from(rhs.unsigned()));
        let shift = || (y < self.width.into()).then_some(y);
        let exact = match opcode {
            Opcode::AddI => a + b,
            Opcode::SubI => a - b,
            Opcode::MulI => a * b,
            Opcode::MulHiUI => ((x as u128 * y as u128) >> self.width) as i128,
            Opcode::DivSI => a.checked_div(b)?,
            Opcode::DivUI => x.checked_div(y)?,
            Opcode::RemSI => a.checked_rem(b)?,
            Opcode::RemUI => x.checked_rem(y)?,
            Opcode::FloorDivSI => (a * b.signum()).checked_div_euclid(b.abs())?,
            Opcode::CeilDivSI => -(-a * b.signum()).checked_div_euclid(b.abs())?,
            Opcode::CeilDivUI => (x + y - 1).checked_div(y)?,
            Opcode::AndI => a & b,
            Opcode::OrI => a | b,
            Opcode::XorI => a ^ b,
            Opcode::ShlI => a << shift()?,
            Opcode::ShrSI => a >> shift()?,
            Opcode::ShrUI => x >> shift()?,
            Opcode::MinSI => a.min(b),
            Opcode::MaxSI => a.max(b),
            Opcode::MinUI => x.min(y),
            Opcode::MaxUI => x.max(y),
            _ => return None,
        };
        Some(Self::new(exact as u64, self.width))
    }

    /// `None` if `opcode` is no unary op from integers to integers.
    pub fn unary(self, opcode: Opcode, width: u32) -> Option<Self> {
        let bits = match opcode {
            Opcode::ExtSI | Opcode::TruncI | Opcode::IndexCast => self.signed as u64,
            Opcode::ExtUI => self.unsigned(),
            Opcode::AbsI => self.signed.unsigned_abs(),
            _ => return None,
        };
        Some(Self::new(bits, width))
    }

    #[inline]
    pub fn compare(self, predicate: IntPredicate, rhs: Self) -> bool {
        let (signed, unsigned) = (self.signed.cmp(&rhs.signed), self.unsigned().cmp(&rhs.unsigned()));
        match predicate {
            IntPredicate::Eq => signed.is_eq(),
            IntPredicate::Ne => signed.is_ne(),
            IntPredicate::Slt => signed.is_lt(),
            IntPredicate::Sle => signed.is_le(),
            IntPredicate::Sgt => signed.is_gt(),
            IntPredicate::Sge => signed.is_ge(),
            IntPredicate::Ult => unsigned.is_lt(),
            IntPredicate::Ule => unsigned.is_le(),
            IntPredicate::Ugt => unsigned.is_gt(),
            IntPredicate::Uge => unsigned.is_ge(),
        }
    }
}
