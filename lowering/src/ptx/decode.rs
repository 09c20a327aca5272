//! Small integers as floats and as bytes, several in one instruction. docs/decoding.md has the forms.
//!
//! A field that is put in the mantissa of a power of two, at the place that counts in ones, makes that power plus the
//! field. Subtracting the power leaves the field as a float, exactly. In f16, for the low nibbles of both halves:
//!
//! ```text
//! (word & 0x000f_000f) ^ 0x6400_6400        1024 + a, 1024 + b
//! (word & 0x00f0_00f0) ^ 0x5400_5400          64 + c,   64 + d        the next two, with no shift
//! ```

use std::ops::RangeInclusive;

use smallvec::SmallVec;
use warploom_dialect::FloatKind;
use warploom_dialect::number::{Format, decode, encode};
use warploom_dialect::ops::Rounding;

use super::field::{Field, Small};
use super::{BinaryOp, Class, Expr, Function, Reg, Regs, Round, TernaryOp, Ty};

/// Two integers in one word, each too large by its bias.
struct Biased {
    word: Reg,
    biases: [f64; 2],
}

fn kind_of(ty: Ty) -> FloatKind {
    match ty {
        Ty::F16 => FloatKind::F16,
        Ty::BF16 => FloatKind::BF16,
        _ => FloatKind::F32,
    }
}

fn exactly(ty: Ty, value: f64) -> Option<u32> {
    let bits = encode(kind_of(ty), value, Rounding::NearestEven);
    (decode(kind_of(ty), bits) == value).then_some(bits as u32)
}

fn both_exactly(ty: Ty, [low, high]: [f64; 2]) -> Option<u32> {
    Some(exactly(ty, low)? | exactly(ty, high)? << 16)
}

/// The shift that brings `offset` down to `room` or less. Fields that lie side by side share it where they can.
fn shared_shift(offset: u32, width: u32, room: u32) -> u32 {
    let span = (room / width + 1) * width;
    if offset % span <= room { offset / span * span } else { offset }
}

/// What a field at `place` in a mantissa is combined with, and the bias of the number that results.
fn magic(ty: Ty, small: &Small, place: u32) -> (u32, f64) {
    let power = f64::from(1 << (Format::of(kind_of(ty)).fraction_bits - place + small.shift));
    let bits = encode(kind_of(ty), power, Rounding::NearestEven) as u32;
    (bits | small.flips << place, power - f64::from(small.addend))
}

impl Function {
    /// `integer` as an f32, if that takes no conversion instruction. Those run at an eighth of the rate of others.
    pub fn small_to_f32(&mut self, integer: Reg, signed: bool) -> Option<Reg> {
        let small = self.small(integer)?.wrapped(self.class(integer).bits(), signed)?;
        let Field { offset, width, .. } = small.field;
        let moved = shared_shift(offset, width, Format::of(FloatKind::F32).fraction_bits - width - small.shift);
        let (word, (magic, bias)) = (self.word_of(small.field, moved), magic(Ty::F32, &small, offset - moved));
        let biased = self.and_xor(word, small.field.mask() << (offset - moved), magic);
        let bias = self.word(exactly(Ty::F32, bias)?);
        let whole = self.binary(BinaryOp::Sub, Ty::F32, biased, bias);
        let Some((zero, _)) = small.minus else { return Some(whole) };
        let zero = self.small_to_f32(zero, false)?;
        Some(self.binary(BinaryOp::Sub, Ty::F32, whole, zero))
    }

    /// Two 16-bit floats as a word, if both are small integers, or small integers less a zero point.
    pub(super) fn decode_pair(&mut self, halves: [Reg; 2]) -> Option<Reg> {
        let [low, high] = halves.map(|half| self.as_difference(half));
        let ((ty, low, low_zero), (high_ty, high, high_zero)) = (low?, high?);
        if ty != high_ty || ty == Ty::BF16 && !self.target.has_bf16() {
            return None;
        }
        let mut zeros = [low_zero, high_zero];
        for (zero, small) in zeros.iter_mut().zip([low, high]) {
            if let Some((integer, _)) = small.minus {
                let single = self.convert(Ty::F32, self.class(integer).int(false), Round::Nearest, integer);
                let converted = self.convert(ty, Ty::F32, Round::Nearest, single);
                zero.replace(converted).is_none().then_some(())?;
            }
        }
        let Biased { word, biases } = self.biased(ty, [low, high])?;
        let bias = match zeros {
            [None, None] => self.word(both_exactly(ty, biases)?),
            [Some(low), Some(high)] => match self.bias_with_zeros(ty, biases, [low, high]) {
                Some(bias) => bias,
                None => {
                    let (bias, zeros) = (self.word(both_exactly(ty, biases)?), self.pack(low, high));
                    let whole = self.subtract_pairs(ty, word, bias);
                    return Some(self.subtract_pairs(ty, whole, zeros));
                }
            },
            _ => return None,
        };
        Some(self.subtract_pairs(ty, word, bias))
    }

    /// A 16-bit float as a small integer, and what is subtracted from that.
    fn as_difference(&mut self, float: Reg) -> Option<(Ty, Small, Option<Reg>)> {
        let (converted, zero) = match self.expr(float)? {
            Expr::Binary(BinaryOp::Sub, Ty::F16 | Ty::BF16, a, b) => (a, Some(b)),
            Expr::Binary(BinaryOp::Add, Ty::F16 | Ty::BF16, a, b) => {
                (a, Some(self.constant(Class::B16, self.as_const(b)? ^ 0x8000)))
            }
            Expr::Ternary(TernaryOp::Fma, Ty::BF16, [b, minus_one, a]) if self.as_const(minus_one) == Some(0xbf80) => {
                (a, Some(b))
            }
            _ => (float, None),
        };
        let (ty, small) = self.as_converted(converted)?;
        let is_same_type = match self.expr(float)? {
            Expr::Binary(_, own, ..) | Expr::Ternary(_, own, _) => own == ty,
            _ => true,
        };
        is_same_type.then_some((ty, small, zero))
    }

    fn as_converted(&mut self, float: Reg) -> Option<(Ty, Small)> {
        let Expr::Convert { to: ty @ (Ty::F16 | Ty::BF16), mut from, mut src, .. } = self.expr(float)? else {
            return None;
        };
        if let (Ty::F32, Some(Expr::Convert { to: Ty::F32, from: inner, src: integer, .. })) = (from, self.expr(src)) {
            (from, src) = (inner, integer);
        }
        let small = from.is_integral().then(|| self.small(src))??;
        Some((ty, small.wrapped(from.class().bits(), from.is_signed())?))
    }

    /// The sums of the biases and the zeros, if they are sure to be exact. One subtraction then rounds as two would.
    fn bias_with_zeros(&mut self, ty: Ty, biases: [f64; 2], zeros: [Reg; 2]) -> Option<Reg> {
        if let [Some(low), Some(high)] = zeros.map(|zero| self.as_const(zero).map(|bits| decode(kind_of(ty), bits))) {
            let sums = [biases[0] + low, biases[1] + high];
            let is_exact = sums[0] - biases[0] == low && sums[1] - biases[1] == high;
            return both_exactly(ty, sums).filter(|_| is_exact).map(|bits| self.word(bits));
        }
        let whole_limit = f64::from(2 << Format::of(kind_of(ty)).fraction_bits);
        let fits = |bias: f64, range: RangeInclusive<i32>| {
            [range.start(), range.end()].iter().all(|&&zero| (bias + f64::from(zero)).abs() <= whole_limit)
        };
        for (bias, zero) in biases.into_iter().zip(zeros) {
            self.as_converted(zero).filter(|(own, small)| *own == ty && fits(bias, small.range()))?;
        }
        let (zeros, negated) = (self.pack(zeros[0], zeros[1]), self.word(both_exactly(ty, biases.map(|bias| -bias))?));
        Some(self.subtract_pairs(ty, zeros, negated))
    }

    fn subtract_pairs(&mut self, ty: Ty, a: Reg, b: Reg) -> Reg {
        if ty == Ty::F16 {
            return self.binary(BinaryOp::Sub, Ty::F16x2, a, b);
        }
        if self.target.has_bf16_arithmetic() {
            return self.binary(BinaryOp::Sub, Ty::BF16x2, a, b);
        }
        let minus_one = self.word(0xbf80_bf80);
        self.ternary(TernaryOp::Fma, Ty::BF16x2, [b, minus_one, a])
    }

    fn biased(&mut self, ty: Ty, smalls: [Small; 2]) -> Option<Biased> {
        let (fields, mantissa) = (smalls.map(|small| small.field), Format::of(kind_of(ty)).fraction_bits);
        if fields.iter().any(|field| field.width > mantissa) {
            return self.biased_bytes(smalls);
        }
        let rooms = smalls.map(|small| mantissa - small.field.width);
        let (word, places) = self.side_by_side(fields, rooms);
        let [low, high] = [0, 1].map(|half| magic(ty, &smalls[half], places[half]));
        let mask = fields[0].mask() << places[0] | fields[1].mask() << (16 + places[1]);
        both_exactly(ty, [low.1, high.1])?;
        Some(Biased { word: self.and_xor(word, mask, low.0 | high.0 << 16), biases: [low.1, high.1] })
    }

    /// Whole bytes as bf16: 128 plus the low seven bits, less 128 or, without the top bit, 256.
    fn biased_bytes(&mut self, smalls: [Small; 2]) -> Option<Biased> {
        smalls.iter().all(|small| small.field.width == 8).then_some(())?;
        let (word, _) = self.side_by_side(smalls.map(|small| small.field), [0, 0]);
        let flips = smalls[0].flips | smalls[1].flips << 16;
        let rest = self.and_xor(word, 0x007f_007f, 0x4300_4300 ^ flips & 0x007f_007f);
        let top = self.and_xor(word, 0x0080_0080, 0x4380_4380 ^ flips & 0x0080_0080);
        let biases = smalls.map(|small| f64::from(-128 - small.addend));
        Some(Biased { word: self.subtract_pairs(Ty::BF16, rest, top), biases })
    }

    /// A word with one field in each half, and their places there, which are at most `rooms`.
    fn side_by_side(&mut self, [low, high]: [Field; 2], rooms: [u32; 2]) -> (Reg, [u32; 2]) {
        if low.word == high.word {
            let in_every_byte = self.as_picked_byte(low.word).is_some() && high.offset + high.width <= 8;
            let upper = if in_every_byte { Some(high.offset) } else { high.offset.checked_sub(16) };
            if let Some(upper) = upper {
                let least = low.offset.min(upper);
                let shifts = [shared_shift(least, low.width, rooms[0]), least];
                let fits = |&moved: &u32| low.offset - moved <= rooms[0] && upper - moved <= rooms[1];
                if let Some(moved) = shifts.into_iter().find(fits) {
                    return (self.word_of(low, moved), [low.offset - moved, upper - moved]);
                }
            }
        }
        let places = [(low, rooms[0]), (high, rooms[1])].map(|(field, room)| {
            field.offset % 8 - shared_shift(field.offset % 8, field.width, room.min(8 - field.width))
        });
        let (low, high) = (self.byte_with(low, places[0]), self.byte_with(high, places[1]));
        (self.join_bytes(&[low, low, high, high]), places)
    }

    /// Four small integers as the bytes of a word, unless they are whole bytes already.
    pub(super) fn decode_bytes(&mut self, bytes: &[Reg]) -> Option<Reg> {
        let mut smalls = SmallVec::<[Small; 4]>::new();
        for &byte in bytes {
            smalls.push(self.small(byte).filter(|small| small.field.width < 8)?.wrapped(8, true)?);
        }
        let each =
            |part: fn(&Small) -> u32| smalls.iter().rev().fold(0u32, |word, it| (word << 8).wrapping_add(part(it)));
        let placed: Regs = smalls.iter().map(|small| self.byte_with(small.field, small.shift)).collect();
        let word = self.join_bytes(&placed);
        let word = self.and_xor(word, each(|it| it.field.mask() << it.shift), each(|it| it.flips << it.shift));
        if smalls.iter().all(|small| small.addend == 0 && small.minus.is_none()) {
            return Some(word);
        }
        // With 128 added, no byte of the sum is negative, so none borrows from the next.
        let mut raised = self.word(each(|small| (0x80 + small.addend) as u32));
        if smalls.iter().any(|small| small.minus.is_some()) {
            let none = self.word(0);
            let mut zeros = Regs::from_elem(none, 4);
            for (zero, small) in zeros.iter_mut().zip(&smalls) {
                *zero = small.minus.map_or(none, |(zero, _)| self.resize(zero, Class::B32, false));
            }
            let zeros = self.join_bytes(&zeros);
            raised = self.binary(BinaryOp::Sub, Ty::S32, raised, zeros);
        }
        let sum = self.add(word, raised);
        Some(self.logic_const(BinaryOp::Xor, sum, 0x8080_8080))
    }

    /// A byte that has `field` at `place`. Its other bits mean nothing.
    pub(super) fn byte_with(&mut self, field: Field, place: u32) -> Reg {
        let amount = place as i32 - (field.offset % 8) as i32;
        if let Some((word, index)) = self.as_picked_byte(field.word).filter(|_| field.offset + field.width <= 8) {
            let moved = self.shift(word, amount);
            return self.pick_byte(moved, index);
        }
        let word = self.word_of(field, 0);
        let moved = self.shift(word, amount);
        self.byte(moved, field.offset / 8)
    }

    /// The word that holds `field`, shifted down by `moved`.
    fn word_of(&mut self, field: Field, moved: u32) -> Reg {
        let word = self.resize(field.word, Class::B32, false);
        self.shift(word, -(moved as i32))
    }

    /// `(word & mask) ^ flips`. The assembler makes two instructions of that if it is written as two.
    pub fn and_xor(&mut self, word: Reg, mask: u32, flips: u32) -> Reg {
        let [mask, flips] = [mask, flips].map(|bits| self.word(bits));
        self.and_xor_by(word, mask, flips)
    }

    pub(super) fn and_xor_by(&mut self, word: Reg, mask: Reg, flips: Reg) -> Reg {
        if [mask, flips].iter().any(|&operand| self.as_const(operand) == Some(0)) || self.as_const(word).is_some() {
            let masked = self.and(word, mask);
            return self.logic(BinaryOp::Xor, masked, flips);
        }
        self.ternary(TernaryOp::AndXor, Ty::B32, [word, mask, flips])
    }
}
