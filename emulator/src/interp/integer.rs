//! Arithmetic on one integer of any width.

use warploom_dialect::ops::IntPredicate;
use warploom_dialect::{Ir, Value};

/// An integer type. Its values are held zero-extended.
#[derive(Clone, Copy)]
pub struct Int {
    pub bits: u32,
}

impl Int {
    /// The integer that is as wide as the elements of `value`.
    pub fn of(ir: &Ir, value: Value) -> Self {
        Self { bits: value.ty(ir).element_bits(ir).clamp(1, 64) }
    }

    pub fn wrap(self, value: u64) -> u64 {
        value & u64::MAX >> (64 - self.bits)
    }

    pub fn signed(self, value: u64) -> i64 {
        ((value << (64 - self.bits)) as i64) >> (64 - self.bits)
    }

    pub fn signed_max(self, a: u64, b: u64) -> u64 {
        if self.signed(a) > self.signed(b) { a } else { b }
    }

    pub fn signed_min(self, a: u64, b: u64) -> u64 {
        if self.signed(a) < self.signed(b) { a } else { b }
    }

    /// A signed quotient or remainder. Dividing by zero gives all ones, and overflow wraps.
    pub fn divide(self, a: u64, b: u64, divide: impl Fn(i128, i128) -> i128) -> u64 {
        if b == 0 { u64::MAX } else { divide(self.signed(a).into(), self.signed(b).into()) as u64 }
    }

    /// Rounds toward zero and saturates. NaN gives 0.
    pub fn signed_from(self, value: f64) -> u64 {
        let largest = i64::MAX >> (64 - self.bits);
        self.wrap((value as i64).clamp(!largest, largest) as u64)
    }

    /// Rounds toward zero and saturates. NaN gives 0.
    pub fn unsigned_from(self, value: f64) -> u64 {
        (value as u64).min(self.wrap(u64::MAX))
    }

    pub fn high_product(self, a: i128, b: i128) -> u64 {
        self.wrap((a.wrapping_mul(b) >> self.bits) as u64)
    }

    pub fn compare(self, predicate: IntPredicate, a: u64, b: u64) -> bool {
        match predicate {
            IntPredicate::Eq => a == b,
            IntPredicate::Ne => a != b,
            IntPredicate::Slt => self.signed(a) < self.signed(b),
            IntPredicate::Sle => self.signed(a) <= self.signed(b),
            IntPredicate::Sgt => self.signed(a) > self.signed(b),
            IntPredicate::Sge => self.signed(a) >= self.signed(b),
            IntPredicate::Ult => a < b,
            IntPredicate::Ule => a <= b,
            IntPredicate::Ugt => a > b,
            IntPredicate::Uge => a >= b,
        }
    }
}

pub fn floor_div(a: i128, b: i128) -> i128 {
    (a * b.signum()).div_euclid(b.abs())
}
