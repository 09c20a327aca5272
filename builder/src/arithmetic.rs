//! Operations on two numbers of one type, comparisons and selection.

use warploom_dialect::ops::{CmpF, FloatPredicate, IntPredicate};
use warploom_dialect::{self as dialect, Opcode, Type};

use crate::editor::Editor;
use crate::element::Kind;
use crate::{Builder, Result, Value};

/// An operation on two numbers of one type. Integers wrap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names are Rust's")]
pub enum Binary {
    Add,
    Sub,
    Mul,
    /// Of integers, it rounds toward zero.
    Div,
    /// It has the sign of the dividend.
    Rem,
    /// Of a number and a NaN, it is the number.
    Min,
    /// Of a number and a NaN, it is the number.
    Max,
    And,
    Or,
    Xor,
    Shl,
    /// It keeps the sign.
    Shr,
    /// Of a number and a NaN, it is NaN.
    Minimum,
    /// Of a number and a NaN, it is NaN.
    Maximum,
    /// The quotient of floats, correctly rounded. `Div` of `F32`s may be off by two units in the last place.
    PreciseDiv,
    UnsignedDiv,
    UnsignedRem,
    UnsignedMin,
    UnsignedMax,
    /// It shifts zeros in.
    UnsignedShr,
    /// The upper half of the full product.
    UnsignedMulHigh,
}

/// A comparison of two numbers of one type. With a NaN, only `Ne` holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names are Rust's")]
pub enum Comparison {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
    UnsignedLt,
    UnsignedLe,
    UnsignedGt,
    UnsignedGe,
}

impl Binary {
    fn opcode(self, kind: Kind) -> Option<Opcode> {
        use Opcode::*;
        let (for_bools, for_ints, for_floats) = match self {
            Self::Add => (None, Some(AddI), Some(AddF)),
            Self::Sub => (None, Some(SubI), Some(SubF)),
            Self::Mul => (None, Some(MulI), Some(MulF)),
            Self::Div => (None, Some(DivSI), Some(DivF)),
            Self::Rem => (None, Some(RemSI), Some(RemF)),
            Self::Min => (Some(AndI), Some(MinSI), Some(MinNumF)),
            Self::Max => (Some(OrI), Some(MaxSI), Some(MaxNumF)),
            Self::Minimum => (Some(AndI), Some(MinSI), Some(MinimumF)),
            Self::Maximum => (Some(OrI), Some(MaxSI), Some(MaximumF)),
            Self::And => (Some(AndI), Some(AndI), None),
            Self::Or => (Some(OrI), Some(OrI), None),
            Self::Xor => (Some(XorI), Some(XorI), None),
            Self::Shl => (None, Some(ShlI), None),
            Self::Shr => (None, Some(ShrSI), None),
            Self::PreciseDiv => (None, None, Some(PreciseDivF)),
            Self::UnsignedDiv => (None, Some(DivUI), None),
            Self::UnsignedRem => (None, Some(RemUI), None),
            Self::UnsignedMin => (None, Some(MinUI), None),
            Self::UnsignedMax => (None, Some(MaxUI), None),
            Self::UnsignedShr => (None, Some(ShrUI), None),
            Self::UnsignedMulHigh => (None, Some(MulHiUI), None),
        };
        match kind {
            Kind::Bool => for_bools,
            Kind::Int => for_ints,
            Kind::Float => for_floats,
        }
    }

    /// Whether the result depends on reading integers as signed.
    pub(crate) fn is_signed(self) -> bool {
        matches!(self, Self::Div | Self::Rem | Self::Min | Self::Max | Self::Minimum | Self::Maximum | Self::Shr)
    }

    /// Whether it is associative and commutative, but for rounding.
    pub(crate) fn allows_any_order(self) -> bool {
        use Binary::*;
        matches!(self, Add | Mul | Min | Max | Minimum | Maximum | UnsignedMin | UnsignedMax | And | Or | Xor)
    }
}

impl Comparison {
    /// Whether the result depends on reading integers as signed.
    pub(crate) fn is_signed(self) -> bool {
        matches!(self, Self::Lt | Self::Le | Self::Gt | Self::Ge)
    }
}

impl Editor {
    pub fn binary(&mut self, operation: Binary, lhs: dialect::Value, rhs: dialect::Value) -> Result<dialect::Value> {
        let opcode = operation.opcode(self.kind(lhs)?).ok_or_else(|| self.undefined(operation, lhs))?;
        let [lhs, rhs] = self.alike(lhs, rhs)?;
        self.make(|b| b.binary(opcode, lhs, rhs))
    }

    pub fn compare(&mut self, how: Comparison, lhs: dialect::Value, rhs: dialect::Value) -> Result<dialect::Value> {
        use {FloatPredicate as F, IntPredicate as I};
        let (for_bools, for_ints, for_floats) = match how {
            Comparison::Eq => (I::Eq, I::Eq, Some(F::Oeq)),
            Comparison::Ne => (I::Ne, I::Ne, Some(F::Une)),
            Comparison::Lt => (I::Ult, I::Slt, Some(F::Olt)),
            Comparison::Le => (I::Ule, I::Sle, Some(F::Ole)),
            Comparison::Gt => (I::Ugt, I::Sgt, Some(F::Ogt)),
            Comparison::Ge => (I::Uge, I::Sge, Some(F::Oge)),
            Comparison::UnsignedLt => (I::Ult, I::Ult, None),
            Comparison::UnsignedLe => (I::Ule, I::Ule, None),
            Comparison::UnsignedGt => (I::Ugt, I::Ugt, None),
            Comparison::UnsignedGe => (I::Uge, I::Uge, None),
        };
        let kind = self.kind(lhs)?;
        let [lhs, rhs] = self.alike(lhs, rhs)?;
        match kind {
            Kind::Bool => self.make(|b| b.compare(for_bools, lhs, rhs)),
            Kind::Int => self.make(|b| b.compare(for_ints, lhs, rhs)),
            Kind::Float => {
                let predicate = for_floats.ok_or_else(|| self.undefined(how, lhs))?;
                let ty = lhs.ty(&self.ir).with_element(&mut self.ir, Type::I1);
                self.make(|b| CmpF::build(b, ty, lhs, rhs, predicate).out(b.ir))
            }
        }
    }

    /// The operands are the condition, and the results where it is true and where it is false.
    pub fn select(&mut self, operands: [dialect::Value; 3]) -> Result<dialect::Value> {
        let [condition, if_true, if_false] = self.in_one_shape(operands)?;
        self.make(|b| b.select(condition, if_true, if_false))
    }

    /// Two operands of one element type, in one shape.
    pub fn alike(&mut self, lhs: dialect::Value, rhs: dialect::Value) -> Result<[dialect::Value; 2]> {
        self.check_same_element(lhs, rhs)?;
        self.in_one_shape([lhs, rhs])
    }

    pub fn check_same_element(&self, lhs: dialect::Value, rhs: dialect::Value) -> Result<()> {
        self.ensure(lhs.element(&self.ir) == rhs.element(&self.ir), || {
            let (lhs, rhs) = (self.type_of(lhs), self.type_of(rhs));
            format!("the operands are {lhs} and {rhs}; `cast` one of them, or use `to`")
        })
    }
}

/// Operations that are chosen at run time. They convert no operand, and return their error at once.
impl<'m> Builder<'m> {
    /// `lhs` and `rhs`, combined element by element.
    #[track_caller]
    pub fn binary(&self, operation: Binary, lhs: Value<'m>, rhs: Value<'m>) -> Result<Value<'m>> {
        self.try_make(|editor| editor.binary(operation, lhs.raw, rhs.raw))
    }

    /// A `Bool` for each pair of elements.
    #[track_caller]
    pub fn compare(&self, comparison: Comparison, lhs: Value<'m>, rhs: Value<'m>) -> Result<Value<'m>> {
        self.try_make(|editor| editor.compare(comparison, lhs.raw, rhs.raw))
    }

    /// `if_true` where `condition` holds, and `if_false` elsewhere.
    #[track_caller]
    pub fn select(&self, condition: Value<'m>, if_true: Value<'m>, if_false: Value<'m>) -> Result<Value<'m>> {
        self.try_make(|editor| editor.select([condition.raw, if_true.raw, if_false.raw]))
    }
}
