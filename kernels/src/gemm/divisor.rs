//! Division by a number that the host knows, as a multiplication.
//!
//! A GPU takes some 150 clocks to divide, and a tile's place is needed just when the tensor cores are waiting for it.

use crate::dsl::{Binary, Builder, Params, Value};
use crate::{DType, Parameters};

/// `m` and `s` such that `n / divisor` is `(n + (n * m >> 32)) >> s` for every `n` below 2^31.
fn reciprocal(divisor: u32) -> (u32, u32) {
    let shift = u64::from(divisor).next_power_of_two().ilog2();
    // The quotient has 33 bits, and the addition of `n` stands for the highest.
    ((1u128 << (32 + shift)).div_ceil(divisor.into()) as u32, shift)
}

#[derive(Clone, Copy)]
pub struct Divisor<'k> {
    pub value: Value<'k>,
    reciprocal: Option<[Value<'k>; 2]>,
}

impl<'k> From<Value<'k>> for Divisor<'k> {
    fn from(value: Value<'k>) -> Self {
        Self { value, reciprocal: None }
    }
}

impl<'k> Divisor<'k> {
    pub fn declare(name: &'static str, value: u32, parameters: &mut Parameters) {
        let (multiplier, shift) = reciprocal(value.max(1));
        parameters.size(name, value, 1);
        parameters.number((name, "multiplier"), DType::I32, multiplier.cast_signed().into());
        parameters.size((name, "shift"), shift, 1);
    }

    pub fn bind(k: Builder<'k>, name: &'static str) -> Self {
        Self { value: k.param(name), reciprocal: Some([k.param((name, "multiplier")), k.param((name, "shift"))]) }
    }

    /// This where `condition` holds, and else `other`.
    pub fn or(self, condition: Value<'k>, other: Self) -> Self {
        let either = |(own, other): ([Value<'k>; 2], [Value<'k>; 2])| {
            [0, 1].map(|part| condition.select(own[part], other[part]))
        };
        Self {
            value: condition.select(self.value, other.value),
            reciprocal: self.reciprocal.zip(other.reciprocal).map(either),
        }
    }

    /// The quotient and the remainder of a number that is not negative.
    pub fn divide(self, dividend: Value<'k>) -> (Value<'k>, Value<'k>) {
        let Some([multiplier, shift]) = self.reciprocal else { return dividend.div_rem(self.value) };
        let quotient = (dividend + dividend.binary(Binary::UnsignedMulHigh, multiplier)).unsigned_shr(shift);
        (quotient, dividend - quotient * self.value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_reciprocal_is_exact_next_to_every_kind_of_multiple() {
        let greatest = i32::MAX as u32;
        let near_powers = (1..31).flat_map(|bits| [(1 << bits) - 1, 1 << bits, (1 << bits) + 1]);
        for divisor in (1..2000).chain(near_powers).chain([greatest]) {
            let (multiplier, shift) = reciprocal(divisor);
            let last = greatest / divisor * divisor;
            for n in [0, divisor - 1, divisor, last - 1, last, greatest] {
                let high = ((u64::from(n) * u64::from(multiplier)) >> 32) as u32;
                assert_eq!((n + high) >> shift, n / divisor, "{n} / {divisor}");
            }
        }
    }
}
