//! The short accumulator of `wgmma` on 8-bit floats.
//!
//! The manual leaves the precision open. This follows published measurements of an H100: Xie et al., "MMA-Sim" (2025),
//! and section 3.3.2 of the DeepSeek-V3 report.
//!
//! 1. The 32 products are exact. The exponent of each is the sum of its factors' exponents: it is not normalised.
//! 2. The products and the accumulator are aligned to the largest exponent among them, and each is cut off, towards zero,
//!    after 13 bits of fraction.
//! 3. They are added exactly.
//! 4. An f32 result is cut off after 13 bits of fraction too. An f16 result is rounded to nearest.

use super::matrix::{Element, Matrix};

const FRACTION_BITS: u32 = 13;
const EXPONENT_FIELD: u64 = 0x7ff << 52;
/// The bits of an f64 that an f32 result keeps.
const KEPT_BITS: u64 = u64::MAX << (52 - FRACTION_BITS);

/// Adds `a` times the transpose of `b` to `sums`. Each comes with the type of its elements.
pub fn accumulate((sums, result): (&mut Matrix, Element), a: (&Matrix, Element), b: (&Matrix, Element)) {
    let powers = |(matrix, element): (&Matrix, Element)| -> Vec<f64> {
        matrix.values.iter().map(|&value| leading_power(value, element)).collect()
    };
    let (a_powers, b_powers, depth) = (powers(a), powers(b), a.0.columns);
    let a_rows = a.0.values.chunks(depth).zip(a_powers.chunks(depth));
    for (sums, (a, a_powers)) in sums.values.chunks_mut(sums.columns).zip(a_rows) {
        let b_rows = b.0.values.chunks(depth).zip(b_powers.chunks(depth));
        for (sum, (b, b_powers)) in sums.iter_mut().zip(b_rows) {
            let largest = products(a_powers, b_powers).fold(leading_power(*sum, result), f64::max);
            let total = aligned_sum(*sum, products(a, b), largest);
            let is_cut_off = result.bits == 32 && total.is_finite();
            *sum = if is_cut_off { f64::from_bits(total.to_bits() & KEPT_BITS) } else { total };
        }
    }
}

fn products(a: &[f64], b: &[f64]) -> impl Iterator<Item = f64> + Clone {
    a.iter().zip(b).map(|(a, b)| a * b)
}

/// Two to the power of the value's exponent. Subnormals have the least exponent of their type, and zero has none.
fn leading_power(value: f64, element: Element) -> f64 {
    if value == 0.0 {
        return 0.0;
    }
    let least = element.format().map_or(0.0, |format| format.least_normal());
    f64::from_bits(value.to_bits() & EXPONENT_FIELD).max(least)
}

/// `largest` is the largest [`leading_power`] among the terms.
fn aligned_sum(addend: f64, products: impl Iterator<Item = f64> + Clone, largest: f64) -> f64 {
    let exact = products.clone().fold(addend, |sum, product| sum + product);
    if largest == 0.0 || !exact.is_finite() {
        return exact;
    }
    let steps_per_unit = f64::from(1 << FRACTION_BITS) / largest;
    let steps = |term: f64| (term * steps_per_unit) as i32;
    f64::from(steps(addend) + products.map(steps).sum::<i32>()) / steps_per_unit
}
