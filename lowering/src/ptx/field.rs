//! Seeing through shifts, masks and extensions: which few bits of which word an integer is made of.

use std::ops::RangeInclusive;

use super::{BinaryOp, Class, Expr, Function, Reg, Round, TernaryOp, Ty};

/// The widest field, and the largest magnitude of a small integer. Every 16-bit float holds those exactly.
const FIELD_BITS: u32 = 8;
const LIMIT: i32 = 1 << FIELD_BITS;
/// How many instructions are looked through.
const DEPTH: u32 = 12;

/// `width` bits of `word`, from `offset` up.
#[derive(Clone, Copy, Debug)]
pub struct Field {
    pub word: Reg,
    pub offset: u32,
    pub width: u32,
}

/// The integer `((field ^ flips) << shift) + addend - minus`. A signed field has its top bit flipped and subtracted.
#[derive(Clone, Copy, Debug)]
pub struct Small {
    pub field: Field,
    pub flips: u32,
    pub shift: u32,
    pub addend: i32,
    /// A register that holds a number from 0 to this bound.
    pub minus: Option<(Reg, i32)>,
}

/// A register whose bits `low..high` are bits of `word`, from `offset` up. Copies of the last of them follow as far as
/// `top`, and all the rest are zero.
#[derive(Clone, Copy, Debug)]
struct Window {
    word: Reg,
    offset: u32,
    low: u32,
    high: u32,
    top: u32,
}

impl Field {
    pub fn mask(&self) -> u32 {
        (1 << self.width) - 1
    }
}

impl Small {
    pub fn range(&self) -> RangeInclusive<i32> {
        self.addend - self.minus.map_or(0, |(_, most)| most)..=self.addend + (self.field.mask() << self.shift) as i32
    }

    /// The value that its low `bits` stand for, unless some values wrap and others do not.
    pub fn wrapped(self, bits: u32, signed: bool) -> Option<Self> {
        let (size, range) = (1i64 << bits.min(32), self.range());
        let least = if signed { -size / 2 } else { 0 };
        let turns = (i64::from(*range.start()) - least).div_euclid(size) * size;
        let fits = (i64::from(*range.end()) - turns < (least + size).min(i64::from(LIMIT) + 1))
            && i64::from(*range.start()) - turns >= -i64::from(LIMIT);
        fits.then(|| Self { addend: self.addend - turns as i32, ..self })
    }
}

impl Window {
    /// Only the bits `from..to`.
    fn masked(self, from: u32, to: u32) -> Option<Self> {
        let (low, high) = (self.low.max(from), self.high.min(to));
        (low < high).then(|| Self { offset: self.offset + low - self.low, low, high, top: self.top.min(to), ..self })
    }

    fn shifted_left(self, amount: u32, bits: u32) -> Option<Self> {
        Self { low: self.low + amount, high: self.high + amount, top: self.top + amount, ..self }.masked(0, bits)
    }

    /// The bits `from..to`, moved to the bottom.
    fn taken(self, from: u32, to: u32) -> Option<Self> {
        let kept = self.masked(from, to)?;
        Some(Self { low: kept.low - from, high: kept.high - from, top: kept.top - from, ..kept })
    }

    fn extended(self, from: u32, to: u32, signed: bool) -> Self {
        Self { top: if signed && self.top == from { to } else { self.top }, ..self }
    }
}

impl Function {
    /// `reg` as a small integer, modulo the size of its register.
    pub fn small(&mut self, reg: Reg) -> Option<Small> {
        self.small_within(reg, DEPTH)
    }

    fn small_within(&mut self, reg: Reg, depth: u32) -> Option<Small> {
        let class = Some(self.class(reg)).filter(|class| matches!(class, Class::B16 | Class::B32))?;
        if self.as_const(reg).is_some() {
            return None;
        }
        let computed = depth.checked_sub(1).and_then(|depth| self.small_sum(reg, depth));
        computed.or_else(|| {
            let Window { word, offset, low, high, top } = self.window(reg, DEPTH);
            let signed = top > high;
            let sign = if signed { 1 << (high - low - 1) } else { 0 };
            let field = Field { word, offset, width: high - low };
            let is_small = high <= FIELD_BITS && (!signed || top == class.bits());
            is_small.then(|| Small { field, flips: sign, shift: low, addend: -((sign << low) as i32), minus: None })
        })
    }

    /// The forms that are more than a field.
    fn small_sum(&mut self, reg: Reg, depth: u32) -> Option<Small> {
        let expr = self.expr(reg)?;
        if let Some((src, bits, signed)) = self.as_extension(expr) {
            return self.small_within(src, depth)?.wrapped(bits, signed);
        }
        let (op, a, b) = match expr {
            Expr::Binary(op, ty, a, b) if ty.is_integral() => (op, a, b),
            Expr::Ternary(TernaryOp::AndXor, _, [word, mask, flips]) => (BinaryOp::Xor, self.and(word, mask), flips),
            _ => return None,
        };
        let constant = self.as_const(b).map(|bits| self.class(b).sign_extend(bits)).filter(|c| c.abs() <= LIMIT.into());
        match (op, constant) {
            (BinaryOp::Add, Some(constant)) => {
                self.small_within(a, depth).map(|small| Small { addend: small.addend + constant as i32, ..small })
            }
            (BinaryOp::Xor, Some(constant @ 0..)) => {
                let small = self.small_within(a, depth).filter(|small| small.addend == 0 && small.minus.is_none())?;
                let flips = (constant as u32 >> small.shift) & small.field.mask();
                (flips << small.shift == constant as u32).then_some(Small { flips: small.flips ^ flips, ..small })
            }
            (BinaryOp::Sub, None) => {
                let small = self.small_within(a, depth).filter(|small| small.minus.is_none())?;
                let zero = self.small_within(b, depth)?.range();
                (*zero.start() >= 0 && *zero.end() < LIMIT).then_some(Small { minus: Some((b, *zero.end())), ..small })
            }
            _ => None,
        }
    }

    /// What `expr` extends, how many low bits of it, and whether with their sign.
    fn as_extension(&self, expr: Expr) -> Option<(Reg, u32, bool)> {
        match expr {
            Expr::Convert { to, from, src, .. } if to.is_integral() && from.is_integral() => {
                Some((src, to.class().bits().min(from.class().bits()), from.is_signed()))
            }
            Expr::Binary(BinaryOp::And, _, src, mask) if self.as_const(mask) == Some(0xff) => Some((src, 8, false)),
            Expr::Ternary(TernaryOp::Permute, _, [src, _, selector]) if self.as_const(selector) == Some(0x8880) => {
                Some((src, 8, true))
            }
            _ => None,
        }
    }

    fn window(&mut self, reg: Reg, depth: u32) -> Window {
        let high = (u64::BITS - self.possible_bits(reg).leading_zeros()).max(1);
        let inner = depth.checked_sub(1).and_then(|depth| self.window_into_operand(reg, depth));
        inner.unwrap_or(Window { word: reg, offset: 0, low: 0, high, top: high })
    }

    fn window_into_operand(&mut self, reg: Reg, depth: u32) -> Option<Window> {
        let bits = self.class(reg).bits();
        match self.expr(reg)? {
            Expr::Binary(op, ty, a, b) if ty.is_integral() => match (op, self.as_const(b)) {
                (BinaryOp::And, Some(mask))
                    if (mask >> mask.trailing_zeros().min(63)).wrapping_add(1).is_power_of_two() =>
                {
                    self.window(a, depth).masked(mask.trailing_zeros(), u64::BITS - mask.leading_zeros())
                }
                (BinaryOp::Shl, Some(amount @ ..32)) => self.window(a, depth).shifted_left(amount as u32, bits),
                (BinaryOp::MulLow, Some(factor)) if factor.is_power_of_two() => {
                    self.window(a, depth).shifted_left(factor.ilog2(), bits)
                }
                (BinaryOp::Shr, constant) => {
                    // Shifts by a range differ by constants, and share the part that depends on the thread.
                    let (a, amount) = match (constant, self.split_without_carry(b)) {
                        (Some(amount), _) => (a, amount),
                        (None, (shared, amount @ 1..)) => (self.binary(op, ty, a, shared), amount),
                        _ => return None,
                    };
                    let amount = u32::try_from(amount).ok().filter(|&amount| amount < bits)?;
                    Some(self.window(a, depth).taken(amount, bits)?.extended(bits - amount, bits, ty.is_signed()))
                }
                _ => None,
            },
            Expr::Ternary(TernaryOp::Permute, _, [word, rest, selector]) if self.as_const(rest) == Some(0) => {
                let selector = self.as_const(selector)? as u32;
                let index = selector & 3;
                let signed = selector == 0x8880 + 0x1111 * index;
                let byte = (signed || selector == 0x4440 + index).then(|| self.window(word, depth))?;
                Some(byte.taken(8 * index, 8 * index + 8)?.extended(8, bits, signed))
            }
            Expr::Half { class: Class::B16, whole, high } => {
                let from = 16 * u32::from(high);
                self.window(whole, depth).taken(from, from + 16)
            }
            Expr::Convert { to, from: from @ (Ty::U16 | Ty::S16 | Ty::U32 | Ty::S32), round: Round::Exact, src }
                if to.is_integral() =>
            {
                let kept = bits.min(from.class().bits());
                Some(self.window(src, depth).taken(0, kept)?.extended(kept, bits, from.is_signed()))
            }
            _ => None,
        }
    }
}
