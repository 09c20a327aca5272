//! The loop along K.

use std::ops::Range;

use warploom_builder::internal::set_hint;
use warploom_dialect::ops::Dot;

use super::Tiling;
use crate::DType;
use crate::dsl::{self, DotOptions, Tiles, Value};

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
    fn read(&self, step: Value<'k>) -> Value<'k>;

    /// What this step's products are multiplied by: a scalar, or a `[rows, 1]` column with a factor for each row.
    fn scale(&self, _step: Value<'k>) -> Option<Value<'k>> {
        None
    }
}

impl<'k, F: Fn(Value<'k>) -> Value<'k>> Reader<'k> for F {
    fn read(&self, step: Value<'k>) -> Value<'k> {
        self(step)
    }
}

/// A reader made of a function for [`Reader::read`] and one for [`Reader::scale`].
pub struct Scaled<R, S>(pub R, pub S);

impl<'k, R: Fn(Value<'k>) -> Value<'k>, S: Fn(Value<'k>) -> Option<Value<'k>>> Reader<'k> for Scaled<R, S> {
    fn read(&self, step: Value<'k>) -> Value<'k> {
        self.0(step)
    }

    fn scale(&self, step: Value<'k>) -> Option<Value<'k>> {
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
        steps: Range<Value<'k>>,
        a: &dyn Reader<'k>,
        bs: [&dyn Reader<'k>; N],
    ) -> [Value<'k>; N] {
        let sums = self.run_pairs(steps, &[a], &bs, &[self.tiling; N]);
        std::array::from_fn(|index| sums[index])
    }

    /// The sums of each of `of_a` times each of `of_b`, whose tiles are those of `parts`.
    pub fn run_pairs<'k>(
        &self,
        steps: Range<Value<'k>>,
        of_a: &[&dyn Reader<'k>],
        of_b: &[&dyn Reader<'k>],
        parts: &[Tiling],
    ) -> Vec<Value<'k>> {
        let k = steps.end.builder();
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
        (left, left_scale): (Value<'k>, Option<Value<'k>>),
        (right, right_scale): (Value<'k>, Option<Value<'k>>),
        sum: Value<'k>,
    ) -> Value<'k> {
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
        let zeros = sum.builder().zeros(&sum.shape(), if left.dtype().is_float() { self.sums } else { DType::I32 });
        self.dot(left, right, zeros, UNLIMITED_TERMS).to(self.sums).fma(scale, sum)
    }

    fn dot<'k>(&self, left: Value<'k>, right: Value<'k>, sum: Value<'k>, imprecise_terms: u32) -> Value<'k> {
        let precision = match self.precision {
            _ if left.dtype() != DType::F32 => dsl::Precision::Ieee,
            Precision::Exact => dsl::Precision::Ieee,
            Precision::Tf32 => dsl::Precision::Tf32,
            Precision::Tf32x3 => dsl::Precision::Tf32x3,
            Precision::Bf16x3 => dsl::Precision::Bf16x3,
            Precision::Bf16x6 => dsl::Precision::Bf16x6,
        };
        let imprecise_terms = if left.dtype().is_fp8() { imprecise_terms } else { 0 };
        let options = DotOptions::default().precision(precision).imprecise_terms(imprecise_terms);
        let sum = left.dot_with(right.transposed(), sum, options);
        if self.tiling.narrowed {
            // Nothing depends on the columns past these.
            set_hint(sum, Dot::USED_COLUMNS_HINT, self.tiling.dot_shape()[1]);
        }
        sum
    }
}
