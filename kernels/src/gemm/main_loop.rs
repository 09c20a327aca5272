//! The loop along K.

use std::ops::Range;

use warploom_dialect::ops::InputPrecision;

use super::Tiling;
use crate::DType;
use crate::dsl::Val;

/// How many products of 8-bit floats tensor cores add up before [`Accumulation::Exact`] moves the sum to f32.
pub const PROMOTION_TERMS: u32 = 128;

/// More products than any step has.
const UNLIMITED_TERMS: u32 = 1 << 30;

/// How f32 operands are multiplied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Precision {
    /// Plain FMA.
    #[default]
    Exact,
    Tf32,
    Tf32x3,
    Bf16x3,
    Bf16x6,
}

/// How products of 8-bit floats are added up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Accumulation {
    #[default]
    Exact,
    /// All in the tensor cores, which on Hopper keep some 14 bits.
    Fast,
}

/// One operand of one output tile. Both operands have K along their columns, so B is read as its transpose.
pub trait Reader<'k> {
    /// `[tile_m or tile_n, tile_k]` elements in the type that is multiplied, for the K from `step * tile_k` on. Past
    /// the end of K, one operand must be zero and the other finite.
    fn read(&self, step: Val<'k>) -> Val<'k>;

    /// What this step's products are multiplied by: a scalar, or a `[rows, 1]` column with a factor for each row.
    fn scale(&self, _step: Val<'k>) -> Option<Val<'k>> {
        None
    }
}

impl<'k, F: Fn(Val<'k>) -> Val<'k>> Reader<'k> for F {
    fn read(&self, step: Val<'k>) -> Val<'k> {
        self(step)
    }
}

/// A reader made of a function for [`Reader::read`] and one for [`Reader::scale`].
pub struct Scaled<R, S>(pub R, pub S);

impl<'k, R: Fn(Val<'k>) -> Val<'k>, S: Fn(Val<'k>) -> Option<Val<'k>>> Reader<'k> for Scaled<R, S> {
    fn read(&self, step: Val<'k>) -> Val<'k> {
        self.0(step)
    }

    fn scale(&self, step: Val<'k>) -> Option<Val<'k>> {
        self.1(step)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct MainLoop {
    pub tiling: Tiling,
    /// The type of the result. It is f32 if a reader has scales.
    pub sums: DType,
    pub precision: Precision,
    pub accumulation: Accumulation,
}

impl MainLoop {
    /// The `[tile_m, tile_n]` sums of `a` times each of `bs`. A gated activation has two, which share the loads of `a`.
    pub fn run<'k, const N: usize>(
        &self,
        steps: Range<Val<'k>>,
        a: &dyn Reader<'k>,
        bs: [&dyn Reader<'k>; N],
    ) -> [Val<'k>; N] {
        let sums = self.run_pairs(steps, &[a], &bs, &[self.tiling; N]);
        std::array::from_fn(|index| sums[index])
    }

    /// The sums of each of `of_a` times each of `of_b`, whose tiles are those of `parts`.
    pub fn run_pairs<'k>(
        &self,
        steps: Range<Val<'k>>,
        of_a: &[&dyn Reader<'k>],
        of_b: &[&dyn Reader<'k>],
        parts: &[Tiling],
    ) -> Vec<Val<'k>> {
        let k = steps.end.kernel;
        let zeros: Vec<_> = parts.iter().map(|part| k.zeros(&part.dot_shape(), self.sums)).collect();
        let sums = k.for_range(steps.start, steps.end, 1, zeros, |step, sums| {
            let read = |reader: &&dyn Reader<'k>| (reader.read(step), reader.scale(step));
            let (of_a, of_b): (Vec<_>, Vec<_>) = (of_a.iter().map(read).collect(), of_b.iter().map(read).collect());
            let pairs = of_a.iter().flat_map(|&a| of_b.iter().map(move |&b| self.tiling.oriented([a, b])));
            pairs.zip(sums).map(|([left, right], sum)| self.step(left, right, sum)).collect()
        });
        sums.into_iter().map(|sum| sum.transposed_if(self.tiling.swapped)).collect()
    }

    fn step<'k>(
        &self,
        (left, left_scale): (Val<'k>, Option<Val<'k>>),
        (right, right_scale): (Val<'k>, Option<Val<'k>>),
        sum: Val<'k>,
    ) -> Val<'k> {
        let right_scale = right_scale.map(|scale| scale.transposed_if(!scale.shape().is_empty()));
        let scale = [left_scale, right_scale].into_iter().flatten().map(|scale| scale.to(self.sums));
        let Some(scale) = scale.reduce(|left, right| left * right) else {
            let is_exact = self.accumulation == Accumulation::Exact;
            return self.dot(
                left,
                right,
                sum,
                if is_exact { PROMOTION_TERMS.min(self.tiling.tile_k) } else { UNLIMITED_TERMS },
            );
        };
        let zeros = sum.kernel.zeros(&sum.shape(), if left.dtype().is_float() { self.sums } else { DType::I32 });
        self.dot(left, right, zeros, UNLIMITED_TERMS).to(self.sums).fma(scale, sum)
    }

    fn dot<'k>(&self, left: Val<'k>, right: Val<'k>, sum: Val<'k>, imprecise_terms: u32) -> Val<'k> {
        let precision = match self.precision {
            _ if left.dtype() != DType::F32 => InputPrecision::Ieee,
            Precision::Exact => InputPrecision::Ieee,
            Precision::Tf32 => InputPrecision::Tf32,
            Precision::Tf32x3 => InputPrecision::Tf32x3,
            Precision::Bf16x3 => InputPrecision::Bf16x3,
            Precision::Bf16x6 => InputPrecision::Bf16x6,
        };
        let sum = left.dot(right.transposed(), sum, precision, if left.dtype().is_fp8() { imprecise_terms } else { 0 });
        if self.tiling.narrowed { sum.with_used_columns(self.tiling.dot_shape()[1]) } else { sum }
    }
}
