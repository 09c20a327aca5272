//! Comparisons. Those of integers are decided by known bits where they can be, and shared among the elements of a run.

use std::ops::RangeInclusive;

use super::{Class, Comparison, Expr, Function, Reg, Ty};

impl Function {
    pub fn compare(&mut self, comparison: Comparison, ty: Ty, a: Reg, b: Reg) -> Reg {
        if !ty.is_integral() {
            return self.intern(Expr::Compare(comparison, ty, a, b));
        }
        if let Some(answer) = decide(comparison, self.bounds(ty, a), self.bounds(ty, b)) {
            return self.boolean(answer);
        }
        if let Some([a, b]) = self.offsets_in_one_run(a, b) {
            return self.compare(comparison, ty, a, b);
        }
        // A signed extension keeps both the signed and the unsigned order.
        if ty.class() == Class::B64
            && let Some((a, b)) = self.narrowed(a).zip(self.narrowed(b))
        {
            return self.compare(comparison, Class::B32.int(ty.is_signed()), a, b);
        }
        let (a, b) = match comparison {
            Comparison::Lt | Comparison::Ge => self.starts_of_runs(a, b),
            Comparison::Gt | Comparison::Le => {
                let (b, a) = self.starts_of_runs(b, a);
                (a, b)
            }
            _ => (a, b),
        };
        self.intern(Expr::Compare(comparison, ty, a, b))
    }

    /// The offsets of `a` and `b` from the start of a run that has both. They are in the same order, since nothing wraps there.
    fn offsets_in_one_run(&mut self, a: Reg, b: Reg) -> Option<[Reg; 2]> {
        if self.split_constant(a).0 != self.split_constant(b).0 {
            return None;
        }
        let class = self.class(a);
        let [(a_start, a_offset), (b_start, b_offset)] = [a, b].map(|reg| self.split_run(reg, class.bits()));
        (a_start == b_start).then(|| [a_offset, b_offset].map(|offset| self.constant(class, offset)))
    }

    /// Operands for which `small < large` has the same answer, without the offsets that cannot change it.
    ///
    /// A run is below a multiple of its length as a whole or not at all. So is it above a number one less than a multiple.
    fn starts_of_runs(&mut self, small: Reg, large: Reg) -> (Reg, Reg) {
        match self.as_const(small) {
            Some(bits) => (small, self.split_run(large, bits.trailing_ones()).0),
            None => (self.split_run(small, self.trailing_zeros(large)).0, large),
        }
    }

    /// The numbers that `reg` may be, read as `ty`.
    fn bounds(&self, ty: Ty, reg: Reg) -> RangeInclusive<i128> {
        let class = ty.class();
        let number = |bits: u64| if ty.is_signed() { class.sign_extend(bits).into() } else { i128::from(bits) };
        if let Some(bits) = self.as_const(reg) {
            return number(bits)..=number(bits);
        }
        if ty.is_signed() && !self.is_non_negative(reg) {
            let greatest = class.ones() >> 1;
            return number(greatest + 1)..=number(greatest);
        }
        let (_, least) = self.split_without_carry(reg);
        number(least)..=number(self.possible_bits(reg))
    }
}

/// The answer of `comparison` for every pair of numbers from `a` and `b`, if that is the same.
fn decide(comparison: Comparison, a: RangeInclusive<i128>, b: RangeInclusive<i128>) -> Option<bool> {
    let is_less = |small: &RangeInclusive<i128>, large: &RangeInclusive<i128>| match () {
        _ if small.end() < large.start() => Some(true),
        _ if small.start() >= large.end() => Some(false),
        _ => None,
    };
    let differs = || match (is_less(&a, &b), is_less(&b, &a)) {
        (Some(true), _) | (_, Some(true)) => Some(true),
        (Some(false), Some(false)) => Some(false),
        _ => None,
    };
    match comparison {
        Comparison::Lt => is_less(&a, &b),
        Comparison::Ge => is_less(&a, &b).map(|answer| !answer),
        Comparison::Gt => is_less(&b, &a),
        Comparison::Le => is_less(&b, &a).map(|answer| !answer),
        Comparison::Eq => differs().map(|answer| !answer),
        _ => differs(),
    }
}
