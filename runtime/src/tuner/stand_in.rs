//! Inputs for a tuner: a short random pattern from the host, repeated on the device.

use twox_hash::XxHash3_128;
use warploom_kernels::{Access, Contents, Operand};

use crate::{Buffer, Error, Gpu};

/// A prime, so that the rows of a matrix all differ.
pub const PATTERN_ELEMENTS: usize = 65_537;
/// As between two large allocations.
const COPY_ALIGNMENT: u64 = 1024;

/// Generators that start from neighbouring seeds are correlated. Factors from them would have sums far from zero, in which
/// tensor cores lose more bits than on real data.
pub fn generator(seed: u64) -> fastrand::Rng {
    fastrand::Rng::with_seed(XxHash3_128::oneshot(&seed.to_le_bytes()) as u64)
}

/// What an input repeats. An output has nothing.
pub fn pattern(operand: &Operand, seed: u64) -> Vec<u8> {
    let (mut rng, width) = (generator(seed), operand.dtype.bytes() as usize);
    let mut bytes = vec![0; PATTERN_ELEMENTS.min((operand.bytes as usize).div_ceil(width)) * width];
    match &operand.access {
        Access::Write => bytes.clear(),
        Access::Read(Contents::Exact(exact)) => bytes.clone_from(exact),
        Access::Read(Contents::Bits) => rng.fill(&mut bytes),
        Access::Read(Contents::Uniform { low, high }) => {
            bytes.chunks_mut(width).for_each(|element| operand.dtype.write(element, low + (high - low) * rng.f64()));
        }
    }
    bytes
}

/// Several copies of one operand.
pub struct StandIn<'gpu> {
    buffer: Buffer<'gpu>,
    pitch: u64,
}

impl<'gpu> StandIn<'gpu> {
    pub fn new(gpu: &'gpu Gpu, bytes: u64, copies: usize, pattern: &[u8]) -> Result<Self, Error> {
        let pitch = bytes.next_multiple_of(COPY_ALIGNMENT);
        let buffer = gpu.allocate_for(pitch.saturating_mul(copies as u64), "the tuner's stand-ins")?;
        let first = &pattern[..pattern.len().min(bytes as usize)];
        if !first.is_empty() {
            buffer.write(0, first)?;
            repeat(&buffer, first.len(), bytes as usize)?;
            repeat(&buffer, pitch as usize, buffer.size())?;
        }
        Ok(Self { buffer, pitch })
    }

    pub fn address(&self, copy: usize) -> u64 {
        self.buffer.address() + copy as u64 * self.pitch
    }
}

/// Repeats the first `filled` bytes up to `end`, by doubling them.
fn repeat(buffer: &Buffer<'_>, mut filled: usize, end: usize) -> Result<(), Error> {
    while filled < end {
        buffer.copy_start_to(filled, filled.min(end - filled))?;
        filled *= 2;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sum of n independent products has a deviation of sqrt(n) / 12.
    #[test]
    fn neighbouring_seeds_are_independent() {
        for seed in 0..4 {
            let [mut a, mut b] = [seed, seed + 1].map(generator);
            let sum: f64 = (0..14_400).map(|_| (a.f64() - 0.5) * (b.f64() - 0.5)).sum();
            assert!(sum.abs() < 4.0 * 10.0, "{sum} for {seed}");
        }
    }
}
