//! Operations on single elements, and the dot.

use std::cmp::Ordering;
use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Neg, Not, Rem, Shl, Shr, Sub};

use warploom_dialect::ops::{self, FloatPredicate, InputPrecision, IntPredicate, Rounding};
use warploom_dialect::{Opcode, Type};

use super::Val;
use super::shape::broadcast_together;
use crate::DType;

/// What can stand beside a value in an expression: another value, or a literal.
pub trait Promote<'k> {
    fn beside(self, other: Val<'k>) -> Val<'k>;
}

impl<'k> Promote<'k> for Val<'k> {
    fn beside(self, _: Val<'k>) -> Val<'k> {
        self
    }
}

impl<'k> Promote<'k> for f64 {
    fn beside(self, other: Val<'k>) -> Val<'k> {
        other.kernel.full(&other.shape(), other.dtype(), self)
    }
}

impl<'k> Promote<'k> for i64 {
    fn beside(self, other: Val<'k>) -> Val<'k> {
        if other.is_float() {
            return (self as f64).beside(other);
        }
        let is_pointer = other.is_pointer();
        other.kernel.emit(|b| b.int(if is_pointer { Type::I64 } else { other.value.ty(b.ir) }, self))
    }
}

impl<'k> Promote<'k> for i32 {
    fn beside(self, other: Val<'k>) -> Val<'k> {
        i64::from(self).beside(other)
    }
}

impl<'k> Promote<'k> for u32 {
    fn beside(self, other: Val<'k>) -> Val<'k> {
        i64::from(self).beside(other)
    }
}

impl<'k> Val<'k> {
    fn is_float(self) -> bool {
        self.element().as_float(&self.kernel.ir.borrow()).is_some()
    }

    fn is_pointer(self) -> bool {
        self.element().pointee(&self.kernel.ir.borrow()).is_some()
    }

    fn bits(self) -> u32 {
        self.element().element_bits(&self.kernel.ir.borrow())
    }

    /// Both in one type and shape.
    fn unify(self, other: impl Promote<'k>) -> [Self; 2] {
        let other = other.beside(self);
        broadcast_together(match (self.is_float(), self.bits()).cmp(&(other.is_float(), other.bits())) {
            Ordering::Less => [self.to(other.dtype()), other],
            Ordering::Equal => [self, other],
            Ordering::Greater => [self, other.to(self.dtype())],
        })
    }

    /// Any op whose result has the type of both operands, such as `Opcode::ShrUI` or `Opcode::MulHiUI`.
    pub fn binary(self, opcode: Opcode, other: impl Promote<'k>) -> Self {
        self.by_kind(opcode, opcode, other)
    }

    fn by_kind(self, for_ints: Opcode, for_floats: Opcode, other: impl Promote<'k>) -> Self {
        let [lhs, rhs] = self.unify(other);
        let opcode = if lhs.is_float() { for_floats } else { for_ints };
        self.kernel.emit(|b| b.binary(opcode, lhs.value, rhs.value))
    }

    /// Any op whose result has its operand's type, such as `Opcode::Exp2` or `Opcode::Erf`.
    pub fn unary(self, opcode: Opcode) -> Self {
        self.kernel.emit(|b| b.simple(opcode, self.value.ty(b.ir), &[self.value]))
    }

    /// A NaN on either side gives NaN.
    pub fn min(self, other: impl Promote<'k>) -> Self {
        self.by_kind(Opcode::MinSI, Opcode::MinimumF, other)
    }

    /// A NaN on either side gives NaN.
    pub fn max(self, other: impl Promote<'k>) -> Self {
        self.by_kind(Opcode::MaxSI, Opcode::MaximumF, other)
    }

    /// For a dividend that is not negative.
    pub fn div_ceil(self, divisor: impl Promote<'k>) -> Self {
        let divisor = divisor.beside(self);
        (self + (divisor - 1)).binary(Opcode::DivUI, divisor)
    }

    /// The quotient and the remainder of numbers that are not negative.
    pub fn div_rem(self, divisor: impl Promote<'k>) -> (Self, Self) {
        let divisor = divisor.beside(self);
        let quotient = self.binary(Opcode::DivUI, divisor);
        (quotient, self - quotient * divisor)
    }

    /// `self * factor + addend`, rounded once.
    pub fn fma(self, factor: impl Promote<'k>, addend: impl Promote<'k>) -> Self {
        let operands = broadcast_together([self, factor.beside(self), addend.beside(self)]).map(|val| val.value);
        self.kernel.emit(|b| b.simple(Opcode::Fma, operands[0].ty(b.ir), &operands))
    }

    /// A function of libdevice, such as `__nv_rintf`, whose result has its first argument's type.
    pub fn libdevice(self, symbol: &str, others: &[Self]) -> Self {
        let args: Vec<_> = [self].iter().chain(others).map(|val| val.broadcast(&self.shape()).value).collect();
        self.kernel.emit(|b| {
            let (ty, empty, symbol) = (self.value.ty(b.ir), b.ir.symbol(""), b.ir.symbol(symbol));
            ops::ExternElementwise::build(b, ty, &args, empty, empty, symbol, true).result(b.ir)
        })
    }

    fn compare(self, for_ints: IntPredicate, for_floats: FloatPredicate, other: impl Promote<'k>) -> Self {
        let [lhs, rhs] = self.unify(other);
        if !lhs.is_float() {
            return self.kernel.emit(|b| b.compare(for_ints, lhs.value, rhs.value));
        }
        self.kernel.emit(|b| {
            let ty = lhs.value.ty(b.ir).with_element(b.ir, Type::I1);
            ops::CmpF::build(b, ty, lhs.value, rhs.value, for_floats).result(b.ir)
        })
    }

    /// `if_true` where this boolean holds, and else `if_false`.
    pub fn select(self, if_true: Self, if_false: impl Promote<'k>) -> Self {
        let [if_true, if_false] = if_true.unify(if_false);
        let [condition, if_true, if_false] = broadcast_together([self, if_true, if_false]);
        self.kernel.emit(|b| b.select(condition.value, if_true.value, if_false.value))
    }

    fn cast(self, opcode: Opcode, dtype: DType) -> Self {
        self.kernel.emit(|b| b.cast(opcode, self.value, dtype.ir()))
    }

    /// Floats round to nearest, and toward zero if they become integers. Integers wrap. `true` is 1.
    pub fn to(self, dtype: DType) -> Self {
        self.convert(dtype, self.bits() > 1)
    }

    /// Like [`to`](Self::to), reading an integer as unsigned.
    pub fn unsigned_to(self, dtype: DType) -> Self {
        self.convert(dtype, false)
    }

    fn convert(self, dtype: DType, is_signed: bool) -> Self {
        let (from, to) = (self.bits(), 8 * dtype.bytes());
        match (self.is_float(), dtype.is_float()) {
            _ if self.element() == dtype.ir() => self,
            (false, false) if to < from => self.cast(Opcode::TruncI, dtype),
            (false, false) => self.cast(if is_signed { Opcode::ExtSI } else { Opcode::ExtUI }, dtype),
            (false, true) if to > 8 => self.cast(if is_signed { Opcode::SIToFP } else { Opcode::UIToFP }, dtype),
            (true, false) if from > 8 => {
                self.cast(if dtype == DType::U8 { Opcode::FPToUI } else { Opcode::FPToSI }, dtype)
            }
            (true, true) if from != to && from.min(to) > 8 => {
                self.cast(if to > from { Opcode::ExtF } else { Opcode::TruncF }, dtype)
            }
            (true, true) if from != to => self.kernel.emit(|b| {
                let ty = self.value.ty(b.ir).with_element(b.ir, dtype.ir());
                let op = ops::FpToFp::build(b, ty, self.value);
                op.set_rounding(b.ir, (to < from).then_some(Rounding::NearestEven));
                op.result(b.ir)
            }),
            _ => self.convert(DType::F32, is_signed).to(dtype),
        }
    }

    /// The same bits as another type of the same width, or the same address as a pointer to another type.
    pub fn bitcast(self, dtype: DType) -> Self {
        let is_pointer = self.is_pointer();
        self.kernel.emit(|b| {
            let element = if is_pointer { b.ir.pointer_type(dtype.ir()) } else { dtype.ir() };
            if element == self.value.element(b.ir) { self.value } else { b.cast(Opcode::Bitcast, self.value, element) }
        })
    }

    /// `self * rhs + acc`. Tensor cores may sum `imprecise_terms` products of 8-bit floats in less than f32.
    pub fn dot(self, rhs: Self, acc: Self, precision: InputPrecision, imprecise_terms: u32) -> Self {
        self.kernel.emit(|b| {
            let dot = ops::Dot::build(b, acc.value.ty(b.ir), self.value, rhs.value, acc.value);
            dot.set_precision(b.ir, precision);
            dot.set_max_imprecise_acc(b.ir, imprecise_terms);
            if imprecise_terms > 0 {
                b.ir.set_attr(*dot, ops::Dot::SHORT_SUMS_HINT, ops::Flag(true));
            }
            dot.result(b.ir)
        })
    }

    /// Says of the result of a [`dot`](Self::dot) that nothing depends on its columns from `columns` on.
    pub fn with_used_columns(self, columns: u32) -> Self {
        self.set_hint(ops::Dot::USED_COLUMNS_HINT, columns);
        self
    }
}

macro_rules! comparisons {
    ($($method:ident: $for_ints:ident, $for_floats:ident;)*) => {
        impl<'k> Val<'k> {
            $(pub fn $method(self, other: impl Promote<'k>) -> Self {
                self.compare(IntPredicate::$for_ints, FloatPredicate::$for_floats, other)
            })*
        }
    };
}

comparisons! {
    lt: Slt, Olt;
    le: Sle, Ole;
    gt: Sgt, Ogt;
    ge: Sge, Oge;
    equals: Eq, Oeq;
    differs: Ne, Une;
    unsigned_lt: Ult, Olt;
}

macro_rules! operators {
    ($($trait:ident $method:ident: $for_ints:ident, $for_floats:ident;)*) => {$(
        impl<'k, T: Promote<'k>> $trait<T> for Val<'k> {
            type Output = Self;

            fn $method(self, other: T) -> Self {
                self.by_kind(Opcode::$for_ints, Opcode::$for_floats, other)
            }
        }
    )*};
}

operators! {
    Sub sub: SubI, SubF;
    Mul mul: MulI, MulF;
    Div div: DivSI, DivF;
    Rem rem: RemSI, RemF;
    BitAnd bitand: AndI, AndI;
    BitOr bitor: OrI, OrI;
    BitXor bitxor: XorI, XorI;
    Shl shl: ShlI, ShlI;
    Shr shr: ShrSI, ShrSI;
}

impl<'k, T: Promote<'k>> Add<T> for Val<'k> {
    type Output = Self;

    /// A pointer moves by elements.
    fn add(self, other: T) -> Self {
        if !self.is_pointer() {
            return self.by_kind(Opcode::AddI, Opcode::AddF, other);
        }
        let operands = broadcast_together([self, other.beside(self)]).map(|val| val.value);
        self.kernel.emit(|b| b.simple(Opcode::AddPtr, operands[0].ty(b.ir), &operands))
    }
}

impl Neg for Val<'_> {
    type Output = Self;

    fn neg(self) -> Self {
        if self.is_float() { self.unary(Opcode::NegF) } else { 0.beside(self).binary(Opcode::SubI, self) }
    }
}

impl Not for Val<'_> {
    type Output = Self;

    fn not(self) -> Self {
        self.binary(Opcode::XorI, -1)
    }
}
