//! Matrix products.

use warploom_dialect::ops::{Dot, DotScaled, Flag, InputPrecision, ScaledFormat as Format};
use warploom_dialect::{self as dialect, Type};

use crate::editor::Editor;
use crate::element::Kind;
use crate::literals::{Term, term};
use crate::memory::mirrors;
use crate::{Builder, Operand, Result, Value};

mirrors! {
    /// How a dot may round `F32` operands. It means nothing for other types.
    Precision = InputPrecision {
        /// Not at all, which keeps the dot off the tensor cores.
        Ieee = Ieee,
        /// To 10 bits of mantissa.
        Tf32 = Tf32,
        /// To the sum of two such numbers, which takes three products.
        Tf32x3 = Tf32x3,
        /// To the sum of two `BF16`s, which takes three products.
        Bf16x3 = Bf16x3,
        /// To the sum of three `BF16`s, which takes six products.
        Bf16x6 = Bf16x6,
    }
    /// The format of an operand of a scaled dot.
    ScaledFormat = Format {
        /// 4-bit floats, two to each `I8`, the first in its low half.
        E2M1 = E2M1,
        /// 8-bit floats with 3 bits of mantissa.
        E4M3 = E4M3,
        /// 8-bit floats with 2 bits of mantissa.
        E5M2 = E5M2,
        /// `BF16`s.
        BF16 = Bf16,
        /// `F16`s.
        F16 = Fp16,
    }
}

/// The accuracy that [`Value::dot_with`] may give up for speed. By default it gives up none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[must_use]
pub struct DotOptions {
    precision: InputPrecision,
    imprecise_terms: u32,
}

impl DotOptions {
    /// How `F32` operands may be rounded.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision: precision.inner(), ..self }
    }

    /// How many products of 8-bit floats the tensor cores may sum in less than `F32`.
    pub fn imprecise_terms(self, imprecise_terms: u32) -> Self {
        Self { imprecise_terms, ..self }
    }
}

/// An operand of a dot in a microscaling format. [`Value::scaled`] makes one.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Scaled<'m> {
    codes: Value<'m>,
    format: ScaledFormat,
    scales: Option<Value<'m>>,
}

impl<'m> Scaled<'m> {
    /// The matrix product with `rhs`, added to `sum`. A number for `sum` makes it a matrix of `F32`s.
    #[track_caller]
    pub fn dot(self, rhs: Self, sum: impl Into<Operand<'m>>) -> Value<'m> {
        let (lhs, sum) = (self, term(sum));
        lhs.codes.builder.make(|editor| {
            let sum = editor.accumulator(lhs.codes.raw, rhs.codes.raw, sum, Type::F32)?;
            let [(a, a_scale, a_format), (b_codes, b_scale, b_format)] =
                [lhs, rhs].map(|side| (side.codes.raw, side.scales.map(|scales| scales.raw), side.format.inner()));
            editor.make(|b| {
                DotScaled::build(b, sum.ty(b.ir), a, b_codes, sum, a_scale, b_scale, a_format, b_format, false)
                    .out(b.ir)
            })
        })
    }
}

impl Editor {
    /// `sum` itself, or a number as a tensor of `element` in the shape of the product.
    fn accumulator(
        &mut self,
        lhs: dialect::Value,
        rhs: dialect::Value,
        sum: Term,
        element: Type,
    ) -> Result<dialect::Value> {
        let mut shape = self.shape(lhs);
        shape.pop();
        shape.extend(rhs.shape(&self.ir).last().copied());
        let ty = self.shaped(&shape, element);
        self.typed(sum, ty)
    }

    fn dot(
        &mut self,
        lhs: dialect::Value,
        rhs: dialect::Value,
        sum: Term,
        options: DotOptions,
    ) -> Result<dialect::Value> {
        let element = match self.kind(lhs)? {
            Kind::Bool | Kind::Int => Type::I32,
            Kind::Float if self.bits(lhs) == 64 => Type::F64,
            Kind::Float => Type::F32,
        };
        let sum = self.accumulator(lhs, rhs, sum, element)?;
        self.make(|b| {
            let dot = Dot::build(b, sum.ty(b.ir), lhs, rhs, sum);
            dot.set_precision(b.ir, options.precision);
            dot.set_max_imprecise_acc(b.ir, options.imprecise_terms);
            if options.imprecise_terms > 0 {
                b.ir.set_attr(*dot, Dot::SHORT_SUMS_HINT, Flag(true));
            }
            dot.out(b.ir)
        })
    }
}

/// Matrix products.
impl<'m> Value<'m> {
    /// The matrix product with `rhs`, added to `sum`, whose type the result has. Tensors of rank 3 are batches of matrices.
    ///
    /// A number for `sum` makes it a matrix of `F32`s, or of `I32`s or `F64`s if the operands are integers or `F64`s.
    /// `F32` operands keep their precision, and so stay off the tensor cores.
    #[track_caller]
    pub fn dot(self, rhs: Self, sum: impl Into<Operand<'m>>) -> Self {
        self.dot_with(rhs, sum, DotOptions::default())
    }

    /// Like [`dot`](Self::dot), with less accuracy.
    #[track_caller]
    pub fn dot_with(self, rhs: Self, sum: impl Into<Operand<'m>>, options: DotOptions) -> Self {
        let sum = term(sum);
        self.builder.make(|editor| editor.dot(self.raw, rhs.raw, sum, options))
    }

    /// This matrix as an operand of a [scaled dot](Scaled::dot). `scales` has an `I8` for each 32 elements along K, which
    /// stands for 2 to the power of that byte less 127. Its shape is `[M, K / 32]` or `[N, K / 32]`.
    pub fn scaled(self, format: ScaledFormat, scales: Option<Self>) -> Scaled<'m> {
        Scaled { codes: self, format, scales }
    }
}

impl<'m> Builder<'m> {
    /// The matrix product of `lhs` and `rhs`, added to `sum`, as [`Value::dot`] computes it.
    #[track_caller]
    pub fn dot(&self, lhs: Value<'m>, rhs: Value<'m>, sum: Value<'m>) -> Result<Value<'m>> {
        self.try_make(|editor| editor.dot(lhs.raw, rhs.raw, term(sum), DotOptions::default()))
    }
}
