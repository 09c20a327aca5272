//! Constructors that simplify integer and address arithmetic.
//!
//! The elements that one thread holds differ by constants. Sums are kept as `value + constant`, so that those elements
//! share one `value` and the constant ends up in an instruction's address field.

use super::{Address, BinaryOp, Class, Comparison, Expr, Function, Reg, Round, TernaryOp, Ty, UnaryOp};

impl Function {
    pub fn constant(&mut self, class: Class, bits: u64) -> Reg {
        self.intern(Expr::Const(class, bits & class.ones()))
    }

    pub fn word(&mut self, bits: u32) -> Reg {
        self.constant(Class::B32, bits.into())
    }

    pub fn boolean(&mut self, value: bool) -> Reg {
        self.constant(Class::Pred, value.into())
    }

    pub fn unary(&mut self, op: UnaryOp, ty: Ty, src: Reg) -> Reg {
        self.intern(Expr::Unary(op, ty, src))
    }

    pub fn binary(&mut self, op: BinaryOp, ty: Ty, a: Reg, b: Reg) -> Reg {
        let (a, b) = if op.is_commutative() && self.as_const(a).is_some() { (b, a) } else { (a, b) };
        if !ty.is_integral() {
            return self.intern(Expr::Binary(op, ty, a, b));
        }
        self.fold_integers(op, ty, a, b).unwrap_or_else(|| self.binary_without_negation(op, ty, a, b))
    }

    pub fn ternary(&mut self, op: TernaryOp, ty: Ty, operands: [Reg; 3]) -> Reg {
        self.intern(Expr::Ternary(op, ty, operands))
    }

    pub fn add(&mut self, a: Reg, b: Reg) -> Reg {
        let class = self.class(a);
        let ((a, a_constant), (b, b_constant)) = (self.split_constant(a), self.split_constant(b));
        let constant = a_constant.wrapping_add(b_constant) & class.ones();
        let sum = match (a, b) {
            (Some(a), Some(b)) if let Some(whole) = self.minuend(a, b).or_else(|| self.minuend(b, a)) => {
                return self.add_const(whole, constant);
            }
            (Some(a), Some(b)) => self.intern(Expr::Binary(BinaryOp::Add, class.int(true), a, b)),
            (Some(value), None) | (None, Some(value)) => value,
            (None, None) => return self.constant(class, constant),
        };
        if constant == 0 {
            return sum;
        }
        let constant = self.constant(class, constant);
        self.intern(Expr::Binary(BinaryOp::Add, class.int(true), sum, constant))
    }

    /// `x`, if `difference` is `x - subtrahend`. Adding the two gives it again, as in `x / n * n + x % n`.
    fn minuend(&self, difference: Reg, subtrahend: Reg) -> Option<Reg> {
        let Expr::Binary(BinaryOp::Sub, ty, minuend, taken) = self.expr(difference)? else { return None };
        (ty.is_integral() && taken == subtrahend).then_some(minuend)
    }

    pub fn add_const(&mut self, a: Reg, constant: u64) -> Reg {
        let constant = self.constant(self.class(a), constant);
        self.add(a, constant)
    }

    pub fn mul_const(&mut self, a: Reg, factor: u64) -> Reg {
        let class = self.class(a);
        let factor = self.constant(class, factor);
        self.binary(BinaryOp::MulLow, class.int(true), a, factor)
    }

    /// `And`, `Or` or `Xor`, on predicates too.
    pub fn logic(&mut self, op: BinaryOp, a: Reg, b: Reg) -> Reg {
        self.binary(op, self.class(a).untyped(), a, b)
    }

    pub fn and(&mut self, a: Reg, b: Reg) -> Reg {
        self.logic(BinaryOp::And, a, b)
    }

    pub fn logic_const(&mut self, op: BinaryOp, a: Reg, bits: u64) -> Reg {
        let bits = self.constant(self.class(a), bits);
        self.logic(op, a, bits)
    }

    pub fn not(&mut self, a: Reg) -> Reg {
        let class = self.class(a);
        match self.expr(a) {
            Some(Expr::Const(_, bits)) => self.constant(class, !bits),
            Some(Expr::Unary(UnaryOp::Not, _, inner)) => inner,
            _ => self.unary(UnaryOp::Not, class.untyped(), a),
        }
    }

    /// Shifts left by `amount`, or right without sign if that is negative.
    pub fn shift(&mut self, a: Reg, amount: i32) -> Reg {
        let (class, distance) = (self.class(a), self.word(amount.unsigned_abs()));
        match amount >= 0 {
            true => self.binary(BinaryOp::Shl, class.untyped(), a, distance),
            false => self.binary(BinaryOp::Shr, class.int(false), a, distance),
        }
    }

    /// Whether any of `bits` is set in `a`.
    pub fn any_set(&mut self, a: Reg, bits: u64) -> Reg {
        self.test_bits(Comparison::Ne, a, bits)
    }

    pub fn none_set(&mut self, a: Reg, bits: u64) -> Reg {
        self.test_bits(Comparison::Eq, a, bits)
    }

    fn test_bits(&mut self, against_zero: Comparison, a: Reg, bits: u64) -> Reg {
        let (masked, zero) = (self.logic_const(BinaryOp::And, a, bits), self.constant(self.class(a), 0));
        self.compare(against_zero, self.class(a).int(false), masked, zero)
    }

    pub fn select(&mut self, condition: Reg, if_true: Reg, if_false: Reg) -> Reg {
        match (self.as_const(condition), self.class(if_true)) {
            (Some(0), _) => if_false,
            (Some(_), _) => if_true,
            _ if if_true == if_false => if_true,
            (_, Class::Pred) => {
                let otherwise = self.not(condition);
                let (first, second) = (self.and(condition, if_true), self.and(otherwise, if_false));
                self.logic(BinaryOp::Or, first, second)
            }
            (_, class) => self.intern(Expr::Select { condition, if_true, if_false, class }),
        }
    }

    pub fn convert(&mut self, to: Ty, from: Ty, round: Round, src: Reg) -> Reg {
        self.intern(Expr::Convert { to, from, round, src })
    }

    /// Extends or truncates an integer that fills its register.
    pub fn resize(&mut self, src: Reg, to: Class, signed: bool) -> Reg {
        let from = self.class(src);
        let extend = |bits: u64| if signed { from.sign_extend(bits) as u64 } else { bits };
        match self.expr(src) {
            _ if from == to => return src,
            Some(Expr::Const(_, bits)) => return self.constant(to, extend(bits)),
            Some(Expr::Convert { from: origin, src, round: Round::Exact, .. })
                if origin.is_integral() && origin.class() == to && to.bits() < from.bits() =>
            {
                return src;
            }
            _ => {}
        }
        let (value, constant) = self.split_without_carry(src);
        // With no sign to extend, the assembler knows the upper word too.
        let signed = signed && !(to == Class::B64 && from == Class::B32 && self.is_non_negative(value));
        let resized = self.convert(to.int(signed), from.int(signed), Round::Exact, value);
        self.add_const(resized, constant)
    }

    /// `pointer + index * size`, where `index` is signed and has 32 or 64 bits.
    pub fn offset_pointer(&mut self, pointer: Reg, index: Reg, size: u32) -> Reg {
        let (base, displacement) = self.split_constant(pointer);
        let (Some(base), Class::B32, None) = (base, self.class(index), self.as_const(index)) else {
            let index = self.resize(index, Class::B64, true);
            let bytes = self.mul_const(index, size.into());
            return self.add(pointer, bytes);
        };
        let ((index, constant), scale) = (self.split_without_carry(index), self.word(size));
        let sum = self.ternary(TernaryOp::MadWide, Ty::S32, [index, scale, base]);
        self.add_const(sum, displacement.wrapping_add(constant * u64::from(size)))
    }

    /// Like [`Self::offset_pointer`], for an index that many pointers share. It goes into the base that they share
    /// too, which leaves each of them one multiply-add away from a 32-bit register.
    pub fn offset_pointers_alike(&mut self, pointer: Reg, index: Reg, size: u32) -> Reg {
        let (sum, displacement) = self.split_constant(pointer);
        let Some(Expr::Ternary(TernaryOp::MadWide, ty, [own, scale, base])) = sum.and_then(|sum| self.expr(sum)) else {
            return self.offset_pointer(pointer, index, size);
        };
        let moved = self.offset_pointer(base, index, size);
        let (base, constant) = self.split_constant(moved);
        let sum = self.ternary(TernaryOp::MadWide, ty, [own, scale, base.unwrap_or(moved)]);
        self.add_const(sum, displacement.wrapping_add(base.map_or(0, |_| constant)))
    }

    /// Whether `regs` differ only by constants.
    pub fn are_alike(&self, regs: &[Reg]) -> bool {
        regs.iter().all(|&reg| self.split_constant(reg).0 == self.split_constant(regs[0]).0)
    }

    /// `pointer` as a base and as much of a constant as an instruction can hold.
    pub fn address(&mut self, pointer: Reg) -> Address {
        let (base, constant) = self.split_constant(pointer);
        match (base, i32::try_from(self.class(pointer).sign_extend(constant))) {
            (Some(base), Ok(offset)) => Address { base, offset },
            _ => Address { base: pointer, offset: 0 },
        }
    }

    /// The XOR of `bases[i]` over the set bits `i` of `input`. Bits that move by the same distance move together.
    pub fn linear_map(&mut self, input: Reg, bases: &[u32]) -> Reg {
        let mut moved_by = [0u32; 63];
        for (from, basis) in bases.iter().enumerate() {
            (0..32).filter(|to| basis >> to & 1 == 1).for_each(|to| moved_by[31 + to - from] |= 1 << from);
        }
        let mut image = self.word(0);
        for (slot, mask) in moved_by.into_iter().enumerate().filter(|&(_, mask)| mask != 0) {
            let bits = self.logic_const(BinaryOp::And, input, mask.into());
            let moved = self.shift(bits, slot as i32 - 31);
            image = self.logic(BinaryOp::Xor, image, moved);
        }
        image
    }

    /// `a` as `value + constant`.
    pub(super) fn split_constant(&self, a: Reg) -> (Option<Reg>, u64) {
        match self.expr(a) {
            Some(Expr::Const(_, bits)) => (None, bits),
            Some(Expr::Binary(BinaryOp::Add, ty, value, addend)) if ty.is_integral() => {
                self.as_const(addend).map_or((Some(a), 0), |bits| (Some(value), bits))
            }
            _ => (Some(a), 0),
        }
    }

    /// Like [`Self::split_constant`], where the sum cannot wrap or change sign, so that it commutes with extension.
    pub fn split_without_carry(&self, a: Reg) -> (Reg, u64) {
        match self.split_constant(a) {
            (Some(value), bits) if bits & !(self.nodes[value].zeros & self.class(a).ones() >> 1) == 0 => (value, bits),
            _ => (a, 0),
        }
    }

    /// `(fixed & varying) & varying` as `fixed & (varying & varying)`. A mask's rows differ in the part that a loop leaves
    /// fixed, so they then share the rest.
    fn regroup_masks(&mut self, inner: Reg, outer: Reg) -> Option<Reg> {
        let Expr::Binary(BinaryOp::And, Ty::Pred, a, b) = self.expr(inner)? else { return None };
        let varies = |reg: Reg| self.nodes[reg].varies;
        let (fixed, varying) = if varies(a) < varies(b) { (a, b) } else { (b, a) };
        (varies(fixed) < varies(varying).min(varies(outer))).then(|| {
            let shared = self.intern(Expr::Binary(BinaryOp::And, Ty::Pred, varying, outer));
            self.intern(Expr::Binary(BinaryOp::And, Ty::Pred, fixed, shared))
        })
    }

    fn fold_integers(&mut self, op: BinaryOp, ty: Ty, a: Reg, b: Reg) -> Option<Reg> {
        use BinaryOp::*;
        let class = ty.class();
        match op {
            Add => return Some(self.add(a, b)),
            Div | Rem => return Some(self.divide(op, ty, a, b)),
            _ => {}
        }
        if (op, ty) == (And, Ty::Pred)
            && let Some(regrouped) = self.regroup_masks(a, b)
        {
            return Some(regrouped);
        }
        let Some(constant) = self.as_const(b) else {
            return (a == b && matches!(op, And | Or | Min | Max)).then_some(a);
        };
        let in_range = constant < class.bits().into();
        if let Some(value) = self.as_const(a) {
            let result = match op {
                MulLow => Some(value.wrapping_mul(constant)),
                And => Some(value & constant),
                Or => Some(value | constant),
                Xor => Some(value ^ constant),
                Shl if in_range => Some(value << constant),
                Shr if in_range && ty.is_signed() => Some((class.sign_extend(value) >> constant) as u64),
                Shr if in_range => Some(value >> constant),
                _ => None,
            };
            if let Some(bits) = result {
                return Some(self.constant(class, bits));
            }
        }
        let possible = self.possible_bits(a);
        Some(match (op, constant) {
            (Or | Xor | Shl | Shr, 0) | (MulLow, 1) => a,
            (MulLow, 0) => b,
            (Sub, _) => self.add_const(a, constant.wrapping_neg()),
            (And, _) if possible & constant == 0 => self.constant(class, 0),
            (And, _) if possible & !constant == 0 => a,
            (Or, _) if constant == class.ones() => b,
            (Xor, _) if constant == class.ones() => self.not(a),
            (Shr, _) if ty.is_signed() && self.is_non_negative(a) => self.binary(Shr, class.int(false), a, b),
            (MulLow, _) if let (Some(value), addend @ 1..) = self.split_constant(a) => {
                let product = self.binary(MulLow, ty, value, b);
                self.add_const(product, addend.wrapping_mul(constant))
            }
            // `ptxas` makes three instructions of a wide product, even by a power of two.
            (MulLow, _) if class == Class::B64 && constant.is_power_of_two() => self.shift(a, constant.ilog2() as i32),
            _ => return None,
        })
    }
}
