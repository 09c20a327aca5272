//! Constants, arithmetic, comparisons and casts.

use warploom_dialect::ops::{CmpF, FloatPredicate, FpToFp, IntPredicate, Rounding};
use warploom_dialect::{Opcode, Type, number};

use super::{Builder, Result, Value};

/// The type of a scalar, or of each element of a tensor. Integers are signed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names are the IR's")]
pub enum Element {
    /// What a comparison gives. As a number it is 0 or 1.
    Bool,
    I8,
    I16,
    I32,
    I64,
    /// `f8E4M3FN`.
    F8E4M3,
    F8E5M2,
    F16,
    BF16,
    F32,
    F64,
}

impl Element {
    const TYPES: [(Self, Type); 11] = [
        (Self::Bool, Type::I1),
        (Self::I8, Type::I8),
        (Self::I16, Type::I16),
        (Self::I32, Type::I32),
        (Self::I64, Type::I64),
        (Self::F8E4M3, Type::F8E4M3FN),
        (Self::F8E5M2, Type::F8E5M2),
        (Self::F16, Type::F16),
        (Self::BF16, Type::BF16),
        (Self::F32, Type::F32),
        (Self::F64, Type::F64),
    ];

    pub(super) fn ty(self) -> Type {
        Self::TYPES.iter().find(|(element, _)| *element == self).expect("every element has a type").1
    }

    pub(super) fn of(ty: Type) -> Option<Self> {
        Self::TYPES.iter().find(|(_, known)| *known == ty).map(|(element, _)| *element)
    }
}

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
}

/// A function of one number. Integers have only `Neg` and `Abs`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the names are C's")]
pub enum Unary {
    Neg,
    Abs,
    Floor,
    Ceil,
    /// Correctly rounded.
    Sqrt,
    Exp,
    Log,
    Sin,
    Cos,
    Tanh,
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
}

/// Which ops serve an element type.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Bool,
    Int,
    Float,
}

impl Binary {
    fn opcode(self, kind: Kind) -> Option<Opcode> {
        use Opcode::*;
        let (unsigned, signed, float) = match self {
            Self::Add => (None, AddI, Some(AddF)),
            Self::Sub => (None, SubI, Some(SubF)),
            Self::Mul => (None, MulI, Some(MulF)),
            Self::Div => (None, DivSI, Some(DivF)),
            Self::Rem => (None, RemSI, Some(RemF)),
            Self::Min => (Some(AndI), MinSI, Some(MinNumF)),
            Self::Max => (Some(OrI), MaxSI, Some(MaxNumF)),
            Self::And => (Some(AndI), AndI, None),
            Self::Or => (Some(OrI), OrI, None),
            Self::Xor => (Some(XorI), XorI, None),
            Self::Shl => (None, ShlI, None),
            Self::Shr => (None, ShrSI, None),
        };
        match kind {
            Kind::Bool => unsigned,
            Kind::Int => Some(signed),
            Kind::Float => float,
        }
    }
}

impl<'m> Builder<'m> {
    /// An integer constant. `value` must fit the type, as a signed or an unsigned number.
    pub fn int(&mut self, element: Element, value: i64) -> Result<Value<'m>> {
        let bits = element.ty().as_int(self.ir).ok_or_else(|| self.error(format!("{element:?} is not an integer")))?;
        let fits = (-1i128 << (bits - 1)..1 << bits).contains(&value.into());
        self.ensure(fits, || format!("{value} does not fit in {element:?}"))?;
        self.make(|b| b.int(element.ty(), value))
    }

    /// A float constant: the number of that type that is nearest to `value`.
    pub fn float(&mut self, element: Element, value: f64) -> Result<Value<'m>> {
        let kind = element.ty().as_float(self.ir).ok_or_else(|| self.error(format!("{element:?} is not a float")))?;
        self.make(|b| b.constant(element.ty(), number::encode(kind, value, Rounding::NearestEven)))
    }

    /// `lhs` and `rhs`, combined element by element.
    pub fn binary(&mut self, operation: Binary, lhs: Value<'m>, rhs: Value<'m>) -> Result<Value<'m>> {
        let opcode = self.opcode_of(operation, lhs)?;
        let [lhs, rhs] = self.alike(lhs, rhs)?;
        self.make(|b| b.binary(opcode, lhs.0, rhs.0))
    }

    /// A function of each element.
    pub fn unary(&mut self, function: Unary, value: Value<'m>) -> Result<Value<'m>> {
        let ty = value.0.ty(self.ir);
        let opcode = match (function, self.kind(value)?) {
            (Unary::Neg, Kind::Int) => {
                let zero = self.make(|b| b.int(ty, 0))?;
                return self.binary(Binary::Sub, zero, value);
            }
            (Unary::Abs, Kind::Int) => Opcode::AbsI,
            (_, Kind::Bool | Kind::Int) => return Err(self.undefined(function, value)),
            (Unary::Neg, _) => Opcode::NegF,
            (Unary::Abs, _) => Opcode::AbsF,
            (Unary::Floor, _) => Opcode::Floor,
            (Unary::Ceil, _) => Opcode::Ceil,
            (Unary::Sqrt, _) if value.0.element(self.ir) == Type::F32 => Opcode::PreciseSqrt,
            (Unary::Sqrt, _) => Opcode::Sqrt,
            (Unary::Exp, _) => Opcode::Exp,
            (Unary::Log, _) => Opcode::Log,
            (Unary::Sin, _) => Opcode::Sin,
            (Unary::Cos, _) => Opcode::Cos,
            (Unary::Tanh, _) => Opcode::Tanh,
        };
        self.make(|b| b.simple(opcode, ty, &[value.0]))
    }

    /// A `Bool` for each pair of elements.
    pub fn compare(&mut self, comparison: Comparison, lhs: Value<'m>, rhs: Value<'m>) -> Result<Value<'m>> {
        use {FloatPredicate as F, IntPredicate as I};
        let (unsigned, signed, float) = match comparison {
            Comparison::Eq => (I::Eq, I::Eq, F::Oeq),
            Comparison::Ne => (I::Ne, I::Ne, F::Une),
            Comparison::Lt => (I::Ult, I::Slt, F::Olt),
            Comparison::Le => (I::Ule, I::Sle, F::Ole),
            Comparison::Gt => (I::Ugt, I::Sgt, F::Ogt),
            Comparison::Ge => (I::Uge, I::Sge, F::Oge),
        };
        let kind = self.kind(lhs)?;
        let [lhs, rhs] = self.alike(lhs, rhs)?.map(|value| value.0);
        self.make(|b| match kind {
            Kind::Bool => b.compare(unsigned, lhs, rhs),
            Kind::Int => b.compare(signed, lhs, rhs),
            Kind::Float => {
                let ty = lhs.ty(b.ir).with_element(b.ir, Type::I1);
                CmpF::build(b, ty, lhs, rhs, float).out(b.ir)
            }
        })
    }

    /// `if_true` where `condition` holds, and `if_false` elsewhere.
    pub fn select(&mut self, condition: Value<'m>, if_true: Value<'m>, if_false: Value<'m>) -> Result<Value<'m>> {
        let [condition, if_true, if_false] = self.in_one_shape([condition, if_true, if_false])?;
        self.make(|b| b.select(condition.0, if_true.0, if_false.0))
    }

    /// Each element as another type. Floats round to nearest, and toward zero on their way to an integer, which must be
    /// able to hold them. The 8-bit floats saturate. A number is true unless it is zero.
    pub fn cast(&mut self, value: Value<'m>, to: Element) -> Result<Value<'m>> {
        let (kind, from, ty) = (self.kind(value)?, value.0.element(self.ir), to.ty());
        let (from_bits, to_bits) = (from.element_bits(self.ir), ty.element_bits(self.ir));
        let (from_fp8, to_float) = (kind == Kind::Float && from_bits == 8, ty.as_float(self.ir).is_some());
        // These pairs have no op of their own. `F32` holds exactly what the result can tell apart.
        let is_indirect = match kind {
            Kind::Float => {
                if to_float {
                    from_bits == to_bits
                } else {
                    from_fp8
                }
            }
            _ => to_float && to_bits == 8,
        };
        let opcode = match kind {
            _ if from == ty => return Ok(value),
            _ if is_indirect => return self.cast(value, Element::F32).and_then(|wide| self.cast(wide, to)),
            _ if to == Element::Bool => {
                let zero = self.make(|b| b.constant(from, 0))?;
                return self.compare(Comparison::Ne, value, zero);
            }
            Kind::Bool => {
                if to_float {
                    Opcode::UIToFP
                } else {
                    Opcode::ExtUI
                }
            }
            Kind::Int if to_float => Opcode::SIToFP,
            Kind::Int => {
                if to_bits > from_bits {
                    Opcode::ExtSI
                } else {
                    Opcode::TruncI
                }
            }
            Kind::Float if !to_float => Opcode::FPToSI,
            Kind::Float if from_fp8 || to_bits == 8 => Opcode::FpToFp,
            Kind::Float => {
                if to_bits > from_bits {
                    Opcode::ExtF
                } else {
                    Opcode::TruncF
                }
            }
        };
        self.make(|b| {
            let result = b.cast(opcode, value.0, ty);
            if let Some(narrowing) = result.defining_op::<FpToFp>(b.ir).filter(|_| !from_fp8) {
                narrowing.set_rounding(b.ir, Some(Rounding::NearestEven));
            }
            result
        })
    }

    pub(super) fn opcode_of(&self, operation: Binary, operand: Value<'m>) -> Result<Opcode> {
        operation.opcode(self.kind(operand)?).ok_or_else(|| self.undefined(operation, operand))
    }

    fn kind(&self, value: Value<'m>) -> Result<Kind> {
        let element = value.0.element(self.ir);
        match element.as_int(self.ir) {
            Some(1) => Ok(Kind::Bool),
            Some(_) => Ok(Kind::Int),
            None if element.as_float(self.ir).is_some() => Ok(Kind::Float),
            None => {
                let hint = if element.pointee(self.ir).is_some() { "; `offset` moves a pointer" } else { "" };
                Err(self.error(format!("expected numbers, but found {}{hint}", self.type_of(value))))
            }
        }
    }

    fn undefined(&self, operation: impl std::fmt::Debug, operand: Value<'m>) -> crate::Error {
        self.error(format!("there is no {operation:?} of {}; `cast` it first", self.type_of(operand)))
    }

    /// Two operands of one element type, in one shape.
    fn alike(&mut self, lhs: Value<'m>, rhs: Value<'m>) -> Result<[Value<'m>; 2]> {
        self.ensure(lhs.0.element(self.ir) == rhs.0.element(self.ir), || {
            format!("the operands are {} and {}; `cast` one of them", self.type_of(lhs), self.type_of(rhs))
        })?;
        self.in_one_shape([lhs, rhs])
    }
}
