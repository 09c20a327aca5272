//! Which bits of a register are zero in every thread, and what follows from that.

use super::{BinaryOp, Class, Expr, Function, Reg, Special, TernaryOp, Ty};

/// The lowest `count` bits.
fn low_bits(count: u32) -> u64 {
    1u64.unbounded_shl(count).wrapping_sub(1)
}

/// The bits that are zero in every number from 0 to `greatest`.
pub fn zeros_above(greatest: u64) -> u64 {
    !low_bits(u64::BITS - greatest.leading_zeros())
}

impl Function {
    /// The bits that may be set in `reg`. As an unsigned number, it is no greater than this.
    pub fn possible_bits(&self, reg: Reg) -> u64 {
        !self.nodes[reg].zeros & self.class(reg).ones()
    }

    pub fn is_non_negative(&self, reg: Reg) -> bool {
        self.possible_bits(reg) <= self.class(reg).ones() >> 1
    }

    /// How many of the lowest bits of `reg` are zero.
    pub(super) fn trailing_zeros(&self, reg: Reg) -> u32 {
        self.nodes[reg].zeros.trailing_ones()
    }

    /// `a` as `start + offset`, where the constant `offset` only sets bits below bit `bits` that are zero in `start`.
    ///
    /// Both then lie between the same two multiples of `2^bits`, and never on different sides of the sign bit. The
    /// elements of a thread's run have one `start`, so they share whatever depends only on the higher bits.
    pub(super) fn split_run(&mut self, a: Reg, bits: u32) -> (Reg, u64) {
        let (Some(value), constant @ 1..) = self.split_constant(a) else { return (a, 0) };
        let below = low_bits(bits.min(self.class(a).bits() - 1));
        // What is left of the constant must not carry into the bits that the offset sets.
        let fills_only_zeros = constant & below & self.possible_bits(value) == 0;
        let free = if fills_only_zeros { below } else { below & low_bits(self.trailing_zeros(value)) };
        let offset = constant & free;
        (self.add_const(value, constant - offset), offset)
    }

    /// The word that `wide`, of 64 bits, is the signed extension of, if it is known to be one.
    pub(super) fn narrowed(&mut self, wide: Reg) -> Option<Reg> {
        if let Some(bits) = self.as_const(wide) {
            return i32::try_from(bits as i64).ok().map(|number| self.word(number as u32));
        }
        let (value, constant) = self.split_without_carry(wide);
        let word = match self.expr(value) {
            Some(Expr::Convert { to: Ty::S64, from: Ty::S32, src, .. }) => src,
            _ if self.possible_bits(value) <= i32::MAX as u64 => self.resize(value, Class::B32, false),
            _ => return None,
        };
        (constant <= i32::MAX as u64).then(|| self.add_const(word, constant))
    }

    pub(super) fn known_zeros(&self, expr: Expr) -> u64 {
        let zeros = |reg: Reg| self.nodes[reg].zeros;
        expr.class().ones()
            & match expr {
                Expr::Const(_, bits) => !bits,
                Expr::Uniform(src) => zeros(src),
                Expr::Special(Special::BlockX) => !low_bits(31),
                Expr::Special(Special::BlockY | Special::BlockZ) => !low_bits(16),
                Expr::Convert { to, from, src, .. } if to.is_integral() => match from {
                    Ty::U32 | Ty::U64 => !self.possible_bits(src),
                    Ty::S32 | Ty::S64 => from.class().sign_extend(zeros(src)) as u64,
                    _ => 0,
                },
                Expr::Select { if_true, if_false, .. } => zeros(if_true) & zeros(if_false),
                Expr::Ternary(TernaryOp::AndXor, _, [a, mask, flips]) => (zeros(a) | zeros(mask)) & zeros(flips),
                Expr::Binary(op, ty, a, b) | Expr::SlowPath { op, ty, a, b, .. } if ty.is_integral() => {
                    self.known_zeros_of_binary(op, ty, a, b)
                }
                _ => 0,
            }
    }

    fn known_zeros_of_binary(&self, op: BinaryOp, ty: Ty, a: Reg, b: Reg) -> u64 {
        use BinaryOp::*;
        let class = ty.class();
        let (a_bits, b_bits) = (self.possible_bits(a), self.possible_bits(b));
        // A result that wraps has no bit above its greatest value within the register.
        let at_most = |greatest: u128| u64::try_from(greatest).map_or(0, zeros_above);
        let product = || u128::from(a_bits) * u128::from(b_bits);
        let both_aligned = low_bits((a_bits | b_bits).trailing_zeros());
        match (op, self.as_const(b)) {
            (And, _) => !(a_bits & b_bits),
            (Or | Xor, _) => !(a_bits | b_bits),
            (Add, _) if a_bits & b_bits == 0 => !(a_bits | b_bits),
            (Add, _) => both_aligned | at_most(u128::from(a_bits) + u128::from(b_bits)),
            (Sub | Rem, _) => both_aligned,
            (MulLow, Some(factor)) if factor.is_power_of_two() => !(a_bits << factor.ilog2()),
            (MulLow, _) => low_bits(a_bits.trailing_zeros() + b_bits.trailing_zeros()) | at_most(product()),
            (MulHigh, _) if !ty.is_signed() => at_most(product() >> class.bits()),
            (Shl, Some(amount @ ..64)) => !(a_bits << amount),
            (Shr, Some(amount @ ..64)) if ty.is_signed() => !(class.sign_extend(a_bits) >> amount) as u64,
            (Shr, Some(amount @ ..64)) => !(a_bits >> amount),
            (Max, Some(0)) if ty.is_signed() => !(a_bits & class.ones() >> 1),
            (Min | Max, _) => !(a_bits | b_bits),
            _ => 0,
        }
    }
}
