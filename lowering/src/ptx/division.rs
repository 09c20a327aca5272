//! Integer division and remainder.
//!
//! `ptxas` spends about twenty instructions on a `div`, even by a constant. So a constant divisor becomes a shift or a
//! multiplication by its reciprocal, and the elements of a run share their quotient. Every form is exact for all
//! dividends, negative ones included.

use super::known_bits::zeros_above;
use super::{BinaryOp, Class, Comparison, Expr, Function, Reg, Ty};

/// A division as `(dividend * multiplier) >> (bits + shift)`, where registers have `bits`.
#[derive(Clone, Copy, Debug)]
struct Reciprocal {
    /// May need one bit more than a register has.
    multiplier: u128,
    shift: u32,
}

impl Reciprocal {
    /// The smallest that is exact for dividends up to `greatest`. The divisor is below `2^(bits - 1)`.
    ///
    /// The multiplier is `2^(bits + shift) / divisor` rounded up, which is too large by `excess / divisor`. The product is
    /// then too large by less than `1 / divisor` while `excess * dividend < 2^(bits + shift)`, and that cannot carry it
    /// past a whole number.
    fn of(divisor: u64, greatest: u64, bits: u32) -> Self {
        let divisor = u128::from(divisor);
        let with_shift = |shift: u32| {
            let scale = 1u128 << (bits + shift);
            let multiplier = scale.div_ceil(divisor);
            let excess = multiplier * divisor - scale;
            (excess * u128::from(greatest) < scale).then_some(Self { multiplier, shift })
        };
        (0..bits).find_map(with_shift).expect("the excess is less than the divisor, and so than 2^(bits - 1)")
    }
}

impl Function {
    /// `Div` or `Rem`, which round towards zero.
    pub(super) fn divide(&mut self, op: BinaryOp, ty: Ty, a: Reg, b: Reg) -> Reg {
        let class = ty.class();
        let signed = ty.is_signed() && !(self.is_non_negative(a) && self.is_non_negative(b));
        if class == Class::B16 && self.as_const(b).is_some() {
            let words = [a, b].map(|operand| self.resize(operand, Class::B32, signed));
            return self.divide_words(op, signed, words, class);
        }
        // The least word divided by -1 is no word, so one of the two must not be negative.
        let (a_has_no_sign, b_has_no_sign) = (self.is_non_negative(a), self.is_non_negative(b));
        let words_agree = if signed { a_has_no_sign || b_has_no_sign } else { a_has_no_sign && b_has_no_sign };
        if class == Class::B64
            && words_agree
            && let Some((a, b)) = self.narrowed(a).zip(self.narrowed(b))
        {
            return self.divide_words(op, true, [a, b], class);
        }

        let ty = class.int(signed);
        let (start, offset) = self.split_run(a, self.trailing_zeros(b));
        // A negative multiple of the divisor does not have the quotient of the numbers after it: by 8, -8 gives -1, and
        // -7 to -1 give 0. So those share the quotient of the second number of the run.
        let may_be_negative = signed && !self.is_non_negative(start);
        let second = if may_be_negative && offset != 0 { self.least_offset(start, offset) } else { 0 };
        let dividend = self.add_const(start, second);
        if op == BinaryOp::Div {
            return self.quotient(ty, dividend, b);
        }
        let remainder = match self.as_const(b) {
            Some(divisor) if divisor.is_power_of_two() && !signed => {
                self.logic_const(BinaryOp::And, start, divisor - 1)
            }
            None | Some(0) if second == 0 => self.by_instruction(op, ty, start, b),
            _ => {
                let quotient = self.quotient(ty, dividend, b);
                let whole = self.binary(BinaryOp::MulLow, class.int(true), quotient, b);
                self.binary(BinaryOp::Sub, class.int(true), start, whole)
            }
        };
        if let Some(divisor @ 1..) = self.as_const(b).filter(|_| !signed) {
            self.assume_zeros(remainder, zeros_above(divisor - 1) & class.ones());
        }
        self.add_const(remainder, offset)
    }

    /// In 64 bits the instruction is a call of some eighty others. Indices nearly always fit a word, and then skip it.
    fn by_instruction(&mut self, op: BinaryOp, ty: Ty, a: Reg, b: Reg) -> Reg {
        if ty.class() != Class::B64 {
            return self.intern(Expr::Binary(op, ty, a, b));
        }
        let ([a_low, b_low], [a_high, b_high]) = [false, true].map(|high| [a, b].map(|it| self.half(it, high))).into();
        let upper_bits = self.logic(BinaryOp::Or, a_high, b_high);
        let is_needed = self.any_set(upper_bits, u64::MAX);
        let word = self.by_shared_reciprocal(op, a_low, b_low);
        let shortcut = self.resize(word, Class::B64, false);
        self.intern(Expr::SlowPath { op, ty, a, b, is_needed, shortcut })
    }

    /// Divides words without a sign. All dividends share the reciprocal of `b`, which `ptxas` would compute anew after
    /// each branch.
    fn by_shared_reciprocal(&mut self, op: BinaryOp, a: Reg, b: Reg) -> Reg {
        // This is at most 1 below `2^32 / b`, so the estimate is the quotient or one less.
        let greatest = self.word(u32::MAX);
        let reciprocal = self.intern(Expr::Binary(BinaryOp::Div, Ty::U32, greatest, b));
        let estimate = self.binary(BinaryOp::MulHigh, Ty::U32, a, reciprocal);
        let whole = self.binary(BinaryOp::MulLow, Ty::S32, estimate, b);
        let rest = self.binary(BinaryOp::Sub, Ty::S32, a, whole);
        let is_one_less = self.compare(Comparison::Ge, Ty::U32, rest, b);
        let (corrected, uncorrected) = match op {
            BinaryOp::Div => (self.add_const(estimate, 1), estimate),
            _ => (self.binary(BinaryOp::Sub, Ty::S32, rest, b), rest),
        };
        self.select(is_one_less, corrected, uncorrected)
    }

    fn divide_words(&mut self, op: BinaryOp, signed: bool, [a, b]: [Reg; 2], result: Class) -> Reg {
        let word = self.divide(op, Class::B32.int(signed), a, b);
        self.resize(word, result, signed)
    }

    /// The lowest bit that is known to be zero in `start`. Those of `offset` are.
    fn least_offset(&self, start: Reg, offset: u64) -> u64 {
        1 << (!self.possible_bits(start) | offset).trailing_zeros()
    }

    fn quotient(&mut self, ty: Ty, a: Reg, b: Reg) -> Reg {
        let class = ty.class();
        let Some(divisor @ 1..) = self.as_const(b) else { return self.by_instruction(BinaryOp::Div, ty, a, b) };
        if !ty.is_signed() {
            return self.unsigned_quotient(a, divisor);
        }
        let divisor = class.sign_extend(divisor);
        let quotient = self.signed_quotient(a, divisor.unsigned_abs());
        if divisor < 0 { self.negate(quotient) } else { quotient }
    }

    fn unsigned_quotient(&mut self, a: Reg, divisor: u64) -> Reg {
        let (class, greatest) = (self.class(a), self.possible_bits(a));
        if divisor > greatest {
            return self.constant(class, 0);
        }
        if divisor.is_power_of_two() {
            return self.shift(a, -(divisor.ilog2() as i32));
        }
        if divisor > class.ones() >> 1 {
            let [divisor, one, zero] = [divisor, 1, 0].map(|bits| self.constant(class, bits));
            let fits_once = self.compare(Comparison::Ge, class.int(false), a, divisor);
            return self.select(fits_once, one, zero);
        }
        let Reciprocal { multiplier, shift } = Reciprocal::of(divisor, greatest, class.bits());
        let high = self.high_product(a, multiplier, false);
        if multiplier <= class.ones().into() {
            return self.shift(high, -(shift as i32));
        }
        // The multiplier's top bit adds `a` to the product. That sum may not fit, so half of it is computed.
        let difference = self.binary(BinaryOp::Sub, class.int(true), a, high);
        let half_difference = self.shift(difference, -1);
        let half_sum = self.add(half_difference, high);
        self.shift(half_sum, 1 - shift as i32)
    }

    /// `divisor` is from 1 to the magnitude of the least integer.
    fn signed_quotient(&mut self, a: Reg, divisor: u64) -> Reg {
        let class = self.class(a);
        if divisor == 1 || self.is_non_negative(a) {
            return self.unsigned_quotient(a, divisor);
        }
        if divisor.is_power_of_two() {
            // A shift rounds down, so a negative dividend first gets `divisor - 1` more.
            let bits = divisor.ilog2();
            let sign = self.shift_with_sign(a, class.bits() - 1);
            let bias = self.shift(sign, bits as i32 - class.bits() as i32);
            let rounded = if self.trailing_zeros(a) >= bits { a } else { self.add(a, bias) };
            return self.shift_with_sign(rounded, bits);
        }
        // The least integer is one further from zero, but a negative dividend can bear an error of a whole `1 / divisor`.
        let greatest = class.ones() >> 1;
        let Reciprocal { multiplier, shift } = Reciprocal::of(divisor, greatest, class.bits());
        let mut high = self.high_product(a, multiplier, true);
        // Read as signed, a multiplier with its top bit set is `2^bits` too small.
        if multiplier > greatest.into() {
            // With its constant left in `a`, this sum is part of the multiplication.
            high = self.intern(Expr::Binary(BinaryOp::Add, class.int(true), high, a));
        }
        // The product is a little too far from zero and is rounded down, so a negative quotient is one too small.
        let rounded_down = self.shift_with_sign(high, shift);
        let is_negative = self.shift(a, 1 - class.bits() as i32);
        self.add(rounded_down, is_negative)
    }

    /// The upper half of the product of `a` and as many bits of `multiplier` as a register has.
    fn high_product(&mut self, a: Reg, multiplier: u128, signed: bool) -> Reg {
        let class = self.class(a);
        let multiplier = self.constant(class, multiplier as u64);
        self.binary(BinaryOp::MulHigh, class.int(signed), a, multiplier)
    }

    fn shift_with_sign(&mut self, a: Reg, amount: u32) -> Reg {
        let distance = self.word(amount);
        self.binary(BinaryOp::Shr, self.class(a).int(true), a, distance)
    }
}
