//! Rust's operators on values, with literals and with the promotion of the narrower operand.

use std::cmp::Ordering;
use std::ops;

use warploom_dialect as dialect;

use crate::casts::Signs;
use crate::editor::Editor;
use crate::element::Kind;
use crate::literals::{Term, term};
use crate::{Binary, Comparison, Operand, Result, Value};

impl Editor {
    /// Two operands in one element type: a float before an integer, and else the wider. Two floats of one width, such as
    /// `F16` and `BF16`, are left for the op to refuse.
    pub fn promote(&mut self, lhs: Term, rhs: Term, signs: Signs) -> Result<[dialect::Value; 2]> {
        let (lhs, rhs) = match (lhs, rhs) {
            (Term::Value(lhs), _) => (lhs, self.beside(rhs, lhs)?),
            (_, Term::Value(rhs)) => (self.beside(lhs, rhs)?, rhs),
            _ => (self.alone(lhs)?, self.alone(rhs)?),
        };
        let (lhs_type, rhs_type) = (lhs.element(&self.ir), rhs.element(&self.ir));
        if lhs_type == rhs_type {
            return Ok([lhs, rhs]);
        }
        Ok(match (self.kind(lhs)?, self.bits(lhs)).cmp(&(self.kind(rhs)?, self.bits(rhs))) {
            Ordering::Less => [self.cast(lhs, rhs_type, signs)?, rhs],
            Ordering::Equal => [lhs, rhs],
            Ordering::Greater => [lhs, self.cast(rhs, lhs_type, signs)?],
        })
    }

    /// `lhs` and `rhs` combined as an operator does it.
    fn operate(&mut self, operation: Binary, lhs: Term, rhs: Term) -> Result<dialect::Value> {
        use Binary::*;
        match (operation, lhs, rhs) {
            (Add, Term::Value(pointers), offset) | (Add, offset, Term::Value(pointers))
                if self.is_pointer(pointers) =>
            {
                let offset = self.beside(offset, pointers)?;
                return self.offset(pointers, offset);
            }
            (Sub, Term::Value(pointers), offset) if self.is_pointer(pointers) => {
                let offset = self.beside(offset, pointers)?;
                // The least number of a narrow type has no negative in that type.
                let offset = self.widened_offset(offset)?;
                let back = self.unary(crate::Unary::Neg, offset)?;
                return self.offset(pointers, back);
            }
            (_, Term::Value(value), number) | (_, number, Term::Value(value)) if operation.is_signed() => {
                self.check_signed(number, value)?;
            }
            _ => {}
        }
        let is_unsigned =
            matches!(operation, UnsignedDiv | UnsignedRem | UnsignedMin | UnsignedMax | UnsignedShr | UnsignedMulHigh);
        let [lhs, rhs] = self.promote(lhs, rhs, if is_unsigned { Signs::FromUnsigned } else { Signs::Signed })?;
        self.binary(operation, lhs, rhs)
    }

    fn widened_offset(&mut self, offset: dialect::Value) -> Result<dialect::Value> {
        self.ensure(self.kind(offset)? == Kind::Int, || {
            format!("a pointer moves by integers, not by {}", self.type_of(offset))
        })?;
        self.cast(offset, dialect::Type::I64, Signs::Signed)
    }
}

/// Arithmetic and comparisons. Operands are broadcast to one shape. The narrower is converted to the type of the wider,
/// and an integer to that of a float.
impl<'m> Value<'m> {
    /// This and `other`, combined element by element. The common operations have operators or methods of their own.
    #[track_caller]
    pub fn binary(self, operation: Binary, other: impl Into<Operand<'m>>) -> Self {
        let other = term(other);
        self.builder.make(|editor| editor.operate(operation, term(self), other))
    }

    /// A `Bool` for each pair of elements. The common comparisons have methods of their own.
    #[track_caller]
    pub fn compare(self, comparison: Comparison, other: impl Into<Operand<'m>>) -> Self {
        let other = term(other);
        self.builder.make(|editor| {
            if comparison.is_signed() {
                editor.check_signed(other, self.raw)?;
            }
            let is_signed = comparison.is_signed() || matches!(comparison, Comparison::Eq | Comparison::Ne);
            let signs = if is_signed { Signs::Signed } else { Signs::FromUnsigned };
            let [lhs, rhs] = editor.promote(term(self), other, signs)?;
            editor.compare(comparison, lhs, rhs)
        })
    }

    /// `if_true` where this `Bool` holds, and `if_false` elsewhere.
    #[track_caller]
    pub fn select(self, if_true: impl Into<Operand<'m>>, if_false: impl Into<Operand<'m>>) -> Self {
        let (if_true, if_false) = (term(if_true), term(if_false));
        self.builder.make(|editor| {
            let [if_true, if_false] = editor.promote(if_true, if_false, Signs::Signed)?;
            let [if_true, if_false] = editor.alike(if_true, if_false)?;
            editor.select([self.raw, if_true, if_false])
        })
    }

    /// The quotient, rounded up, of integers that are not negative.
    #[track_caller]
    pub fn div_ceil(self, divisor: impl Into<Operand<'m>>) -> Self {
        let divisor = self.beside(divisor);
        (self + (divisor - 1)).binary(Binary::UnsignedDiv, divisor)
    }

    /// The quotient and the remainder of integers that are not negative.
    #[track_caller]
    pub fn div_rem(self, divisor: impl Into<Operand<'m>>) -> (Self, Self) {
        let divisor = self.beside(divisor);
        let quotient = self.binary(Binary::UnsignedDiv, divisor);
        (quotient, self - quotient * divisor)
    }

    /// A number in the type and the shape of this value.
    #[track_caller]
    pub(crate) fn beside(self, operand: impl Into<Operand<'m>>) -> Self {
        let operand = term(operand);
        self.builder.make(|editor| editor.beside(operand, self.raw))
    }
}

/// Each row is a method, the general method that it calls, and that one's first argument.
macro_rules! shorthands {
    ($($(#[$doc:meta])* $method:ident = $general:ident($which:expr);)*) => {
        impl<'m> Value<'m> {$(
            $(#[$doc])*
            #[track_caller]
            pub fn $method(self, other: impl Into<Operand<'m>>) -> Self {
                self.$general($which, other)
            }
        )*}
    };
}

shorthands! {
    /// The lesser of each pair. Of a number and a NaN, it is the number.
    min = binary(Binary::Min);
    /// The greater of each pair. Of a number and a NaN, it is the number.
    max = binary(Binary::Max);
    /// The lesser of each pair, or NaN if either is.
    minimum = binary(Binary::Minimum);
    /// The greater of each pair, or NaN if either is.
    maximum = binary(Binary::Maximum);
    /// Shifts right, and shifts zeros in.
    unsigned_shr = binary(Binary::UnsignedShr);
    /// Where this is less than `other`.
    lt = compare(Comparison::Lt);
    /// Where this is at most `other`.
    le = compare(Comparison::Le);
    /// Where this is greater than `other`.
    gt = compare(Comparison::Gt);
    /// Where this is at least `other`.
    ge = compare(Comparison::Ge);
    /// Where the two are equal.
    equals = compare(Comparison::Eq);
    /// Where the two differ. A NaN differs from everything.
    differs = compare(Comparison::Ne);
    /// Where this is less than `other`, with both read as unsigned. It checks both bounds of an index at once.
    unsigned_lt = compare(Comparison::UnsignedLt);
}

macro_rules! operators {
    ($($trait:ident $method:ident, $assign_trait:ident $assign:ident: $operation:ident;)*) => {$(
        impl<'m, T: Into<Operand<'m>>> ops::$trait<T> for Value<'m> {
            type Output = Self;

            #[track_caller]
            fn $method(self, other: T) -> Self {
                self.binary(Binary::$operation, other)
            }
        }

        impl<'m, T: Into<Operand<'m>>> ops::$assign_trait<T> for Value<'m> {
            #[track_caller]
            fn $assign(&mut self, other: T) {
                *self = self.binary(Binary::$operation, other);
            }
        }

        // With only one integer and one float on the left, Rust infers the type of a literal there.
        operators!(@left i32: $trait $method $operation);
        operators!(@left f64: $trait $method $operation);
    )*};
    (@left $number:ty: $trait:ident $method:ident $operation:ident) => {
        impl<'m> ops::$trait<Value<'m>> for $number {
            type Output = Value<'m>;

            #[track_caller]
            fn $method(self, value: Value<'m>) -> Value<'m> {
                value.builder.make(|editor| editor.operate(Binary::$operation, term(self), term(value)))
            }
        }
    };
}

operators! {
    Add add, AddAssign add_assign: Add;
    Sub sub, SubAssign sub_assign: Sub;
    Mul mul, MulAssign mul_assign: Mul;
    Div div, DivAssign div_assign: Div;
    Rem rem, RemAssign rem_assign: Rem;
    BitAnd bitand, BitAndAssign bitand_assign: And;
    BitOr bitor, BitOrAssign bitor_assign: Or;
    BitXor bitxor, BitXorAssign bitxor_assign: Xor;
    Shl shl, ShlAssign shl_assign: Shl;
    Shr shr, ShrAssign shr_assign: Shr;
}

impl ops::Neg for Value<'_> {
    type Output = Self;

    #[track_caller]
    fn neg(self) -> Self {
        self.unary(crate::Unary::Neg)
    }
}

impl ops::Not for Value<'_> {
    type Output = Self;

    #[track_caller]
    fn not(self) -> Self {
        self.builder.make(|editor| {
            editor.ensure(editor.kind(self.raw)? != Kind::Float, || {
                format!("`!` needs integers or Bools, not {}", editor.type_of(self.raw))
            })?;
            let ones = editor.typed(term(-1), self.raw.ty(&editor.ir))?;
            editor.binary(Binary::Xor, self.raw, ones)
        })
    }
}
