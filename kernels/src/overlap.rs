//! Whether two buffers of a call share a byte.
//!
//! The library's kernels are compiled on the promise that nothing they write is reached through another operand, and
//! [`Operand::check_apart`] keeps that promise. Buffers may interleave, as the column slices of one allocation do, so the
//! question is about elements and not about ranges of addresses.

use std::cmp::Reverse;

use crate::{Error, Operand};

/// The search gives up after this many steps, which take about a millisecond. Views of one tensor take a handful.
const MAX_STEPS: u32 = 1 << 16;

/// Which of an operand's bytes are its elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Footprint {
    /// All of them.
    Whole,
    /// Lines of `line_bytes`, which repeat within a matrix and from one matrix to the next.
    Lines { line_bytes: u64, repeats: [Repeat; 2] },
    /// It stands for a list of tensors, each of which is checked by itself.
    Listed,
}

/// Something occurs `count` times, each `stride` bytes after the last.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Repeat {
    pub count: u32,
    pub stride: u64,
}

impl Operand {
    /// Whether this operand can be written at `address` by a call that has `other` at `other_address`.
    pub fn check_apart(&self, address: u64, other: &Operand, other_address: u64) -> Result<(), Error> {
        let ends_before =
            address.saturating_add(self.bytes) <= other_address || other_address.saturating_add(other.bytes) <= address;
        let is_empty = self.bytes == 0 || other.bytes == 0;
        let is_in_place = other.may_be_output && other_address == address;
        if ends_before || is_empty || is_in_place {
            return Ok(());
        }
        let (Some(own), Some(others)) = (self.lines(), other.lines()) else { return Ok(()) };
        match share_a_byte(address, own, other_address, others) {
            Some(false) => Ok(()),
            answer => {
                let (written, other) = (self.name.to_string(), other.name.to_string());
                Err(Error::Overlap { written, other, is_certain: answer.is_some() })
            }
        }
    }

    fn lines(&self) -> Option<Lines> {
        match self.footprint {
            Footprint::Whole => Some((self.bytes, [Repeat { count: 1, stride: 0 }; 2])),
            Footprint::Lines { line_bytes, repeats } => Some((line_bytes, repeats)),
            Footprint::Listed => None,
        }
    }
}

/// The bytes of one line, and how it repeats.
type Lines = (u64, [Repeat; 2]);

/// `stride * index`, for any index from 0 to `last`.
#[derive(Clone, Copy)]
struct Term {
    stride: i128,
    last: i128,
}

/// `None` if that takes too long to find out.
///
/// A line of the first buffer starts at `first + sum(stride * index)`. Counting the second buffer's lines from its last
/// one, they start at `last_of_second - sum(stride * index)`. Two lines meet if each starts before the other ends, which
/// bounds the total of both sums from both sides.
fn share_a_byte(first: u64, (first_bytes, own): Lines, second: u64, (second_bytes, others): Lines) -> Option<bool> {
    let term = |repeat: Repeat| Term { stride: repeat.stride.into(), last: i128::from(repeat.count) - 1 };
    let last_of_second = i128::from(second) + reach(&others.map(term));
    let distance = last_of_second - i128::from(first);
    let (low, high) = (distance - i128::from(first_bytes) + 1, distance + i128::from(second_bytes) - 1);

    let mut terms = [own[0], own[1], others[0], others[1]].map(term);
    terms.sort_unstable_by_key(|term| Reverse(term.stride));
    // Two terms with one stride take the same values as one with both ranges. That is what makes views quick to decide.
    for index in 1..terms.len() {
        if terms[index].stride == terms[index - 1].stride {
            terms[index].last += std::mem::take(&mut terms[index - 1].last);
        }
    }
    can_sum_to(&terms, low, high, &mut { MAX_STEPS })
}

/// The largest sum of the terms.
fn reach(terms: &[Term]) -> i128 {
    terms.iter().map(|term| term.stride * term.last).sum()
}

/// Whether some sum of `terms`, which have falling strides, is from `low` to `high`.
fn can_sum_to(terms: &[Term], low: i128, high: i128, steps_left: &mut u32) -> Option<bool> {
    let [Term { stride, last }, ref rest @ ..] = *terms else { return Some(low <= 0 && 0 <= high) };
    if stride == 0 || last == 0 {
        return can_sum_to(rest, low, high, steps_left);
    }
    // Every sum is a multiple of the strides' common divisor.
    let divisor = rest.iter().filter(|term| term.last > 0).fold(stride, |divisor, term| gcd(divisor, term.stride));
    if high.div_euclid(divisor) * divisor < low {
        return Some(false);
    }
    // Only these indices leave a remainder that the other terms can reach.
    let (first_index, last_index) = ((low - reach(rest) + stride - 1).div_euclid(stride), high.div_euclid(stride));
    for index in first_index.max(0)..=last_index.min(last) {
        *steps_left = steps_left.checked_sub(1)?;
        if can_sum_to(rest, low - index * stride, high - index * stride, steps_left)? {
            return Some(true);
        }
    }
    Some(false)
}

fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a } else { gcd(b, a % b) }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::{Access, DType, Matrix};

    fn check(y: Matrix, y_address: u64, a: Matrix, a_address: u64) -> Result<(), Error> {
        y.operand("y", Access::Write).check_apart(y_address, &a.operand("a", Access::Write), a_address)
    }

    fn addresses(matrix: Matrix, start: u64) -> HashSet<u64> {
        let (mut all, width) = (HashSet::new(), u64::from(matrix.dtype.bytes()));
        for batch in 0..matrix.batches {
            for row in 0..matrix.rows {
                for column in 0..matrix.columns {
                    let first = start + matrix.offset(batch, row, column) * width;
                    all.extend(first..first + width);
                }
            }
        }
        all
    }

    #[test]
    fn the_answer_is_that_of_listing_every_byte() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut interleaved = 0;
        for _ in 0..10_000 {
            let [(y, y_address), (a, a_address)] = [(); 2].map(|()| {
                let plain = Matrix::new([DType::I8, DType::F16][rng.usize(..2)], rng.u32(..5), rng.u32(..4));
                let (batches, leading, batch_stride) = (rng.u32(1..4), rng.u64(..20), rng.u64(..60));
                let matrix = Matrix { batches, leading, batch_stride, ..plain };
                (if rng.bool() { matrix } else { matrix.transposed() }, rng.u64(..60))
            });
            let are_apart = addresses(y, y_address).is_disjoint(&addresses(a, a_address));
            assert_eq!(
                check(y, y_address, a, a_address).is_ok(),
                are_apart,
                "{y:?} at {y_address}, {a:?} at {a_address}"
            );
            interleaved += u32::from(are_apart && y_address < a_address && a_address < y_address + y.bytes());
        }
        assert!(interleaved > 100);
    }

    #[test]
    fn views_of_a_huge_tensor_are_decided() {
        let columns = |count, leading| Matrix { leading, ..Matrix::new(DType::I8, 1 << 24, count) }.batched(1 << 10);
        assert_eq!(check(columns(64, 256), 0, columns(192, 256), 64), Ok(()));
        assert_eq!(check(columns(64, 512), 0, columns(192, 256), 64), Ok(()));
        let overlap = Error::Overlap { written: "y".into(), other: "a".into(), is_certain: true };
        assert_eq!(check(columns(64, 256), 0, columns(193, 256), 64), Err(overlap));
    }

    /// The two meet only after 2^20 lines.
    #[test]
    fn a_long_search_ends_in_a_refusal() {
        let column = |leading| Matrix { leading, ..Matrix::new(DType::I8, 1 << 21, 1) };
        let refusal = check(column(1 << 22), 1 << 20, column((1 << 22) + 1), 0).unwrap_err().to_string();
        assert!(refusal.starts_with("`y` may overlap `a`"), "{refusal}");
    }
}
