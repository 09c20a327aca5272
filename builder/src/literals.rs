//! Constants, and the Rust numbers that stand for them in expressions.

use std::marker::PhantomData;

use warploom_dialect::ops::{Constant, MakeRange, Rounding};
use warploom_dialect::{self as dialect, AttrKind, Type, number};

use crate::editor::Editor;
use crate::element::Kind;
use crate::handles::Brand;
use crate::{Builder, Element, Result, Value};

/// A [`Value`], or a Rust number. Both convert into it, so there is no need to name this type.
///
/// A number takes the type of the value beside it, and an integer must fit that type. Beside integers, a float is an `F32`.
#[derive(Clone, Copy, Debug)]
pub struct Operand<'m>(pub(crate) Term, Brand<'m>);

#[derive(Clone, Copy, Debug)]
pub enum Term {
    Value(dialect::Value),
    /// With the type that it has where there is no value beside it.
    Int(i64, Type),
    Float(f64),
}

pub fn term<'m>(operand: impl Into<Operand<'m>>) -> Term {
    operand.into().0
}

macro_rules! operands {
    ($($ty:ty: |$given:ident| $term:expr;)*) => {$(
        impl<'m> From<$ty> for Operand<'m> {
            fn from($given: $ty) -> Self {
                Self($term, PhantomData)
            }
        }
    )*};
}

operands! {
    Value<'m>: |value| Term::Value(value.raw);
    bool: |flag| Term::Int(flag.into(), Type::I1);
    i32: |number| Term::Int(number.into(), Type::I32);
    u32: |number| Term::Int(number.into(), Type::I32);
    i64: |number| Term::Int(number, Type::I64);
    f32: |number| Term::Float(number.into());
    f64: |number| Term::Float(number);
}

impl Editor {
    /// The bits of a number as an element of `ty`. An integer must fit, as a signed or an unsigned number.
    fn encode(&self, number: Term, ty: Type) -> Result<u64> {
        let element = ty.element(&self.ir);
        let name = || Element::of(element).map_or_else(|| element.display(&self.ir), |known| format!("{known:?}"));
        match (number, element.as_int(&self.ir), element.as_float(&self.ir)) {
            (Term::Int(value, _), Some(bits), _) => {
                let fits = (-1i128 << (bits - 1)..1 << bits).contains(&value.into());
                self.ensure(fits, || format!("{value} does not fit in {}", name()))?;
                Ok(value.cast_unsigned() & u64::MAX >> (64 - bits))
            }
            (Term::Int(value, _), _, Some(kind)) => Ok(number::encode(kind, value as f64, Rounding::NearestEven)),
            (Term::Float(value), _, Some(kind)) => Ok(number::encode(kind, value, Rounding::NearestEven)),
            (Term::Value(_), ..) => Err(self.error("expected a Rust number, but found a value of the kernel")),
            (Term::Float(_), ..) => Err(self.error(format!("{} is not a float", name()))),
            (Term::Int(..), ..) => Err(self.error(format!("{} is not an integer", name()))),
        }
    }

    /// A number as a constant of type `ty`. A value stays as it is.
    pub fn typed(&mut self, term: Term, ty: Type) -> Result<dialect::Value> {
        if let Term::Value(value) = term {
            return Ok(value);
        }
        let bits = self.encode(term, ty)?;
        self.make(|b| b.constant(ty, bits))
    }

    /// A number as a scalar of its own type.
    pub fn alone(&mut self, term: Term) -> Result<dialect::Value> {
        self.typed(term, if let Term::Int(_, ty) = term { ty } else { Type::F32 })
    }

    /// A number in the type and the shape of `other`. Beside pointers it is an offset.
    pub fn beside(&mut self, term: Term, other: dialect::Value) -> Result<dialect::Value> {
        match term {
            Term::Value(value) => Ok(value),
            _ if self.is_pointer(other) => self.typed(term, Type::I64),
            Term::Float(_) if self.kind(other)? != Kind::Float => self.alone(term),
            Term::Int(..) if self.kind(other)? == Kind::Bool => self.alone(term),
            _ => self.typed(term, other.ty(&self.ir)),
        }
    }

    /// Refuses an integer that would read as a negative one beside `other`, as 200 would beside an `I8`.
    pub fn check_signed(&self, term: Term, other: dialect::Value) -> Result<()> {
        let (Term::Int(value, _), Some(bits @ 2..64)) = (term, other.element(&self.ir).as_int(&self.ir)) else {
            return Ok(());
        };
        self.ensure(value < 1 << (bits - 1), || format!("{value} does not fit in a signed integer of {bits} bits"))
    }

    fn range(&mut self, start: i32, end: i32) -> Result<dialect::Value> {
        self.ensure(start < end, || format!("the range from {start} to {end} is empty"))?;
        let ty = self.shaped(&[end.abs_diff(start)], Type::I32);
        self.make(|b| MakeRange::build(b, ty, start, end).out(b.ir))
    }
}

/// Constants.
impl<'m> Builder<'m> {
    /// A scalar. An `i32` or a `u32` gives an `I32`, an `i64` an `I64`, a `bool` a `Bool`, and a float an `F32`.
    #[track_caller]
    pub fn constant(&self, number: impl Into<Operand<'m>>) -> Value<'m> {
        let number = term(number);
        self.make(|editor| editor.alone(number))
    }

    /// A tensor of equal elements, or a scalar if `shape` is empty.
    #[track_caller]
    pub fn full(&self, shape: &[u32], element: impl Into<Element>, fill: impl Into<Operand<'m>>) -> Value<'m> {
        let (element, fill) = (element.into(), term(fill));
        if let Term::Value(value) = fill {
            return self.value(value).to(element).broadcast(shape);
        }
        self.make(|editor| {
            let ty = editor.shaped(shape, element.ty());
            editor.typed(fill, ty)
        })
    }

    /// A tensor of zeros, or a scalar if `shape` is empty.
    #[track_caller]
    pub fn zeros(&self, shape: &[u32], element: impl Into<Element>) -> Value<'m> {
        self.full(shape, element, 0)
    }

    /// The vector of the `I32`s from 0 up to `count`, which is left out.
    #[track_caller]
    pub fn arange(&self, count: u32) -> Value<'m> {
        self.make(|editor| editor.range(0, count.try_into().unwrap_or(i32::MAX)))
    }

    /// A vector of the given numbers, such as a table for [`gather`](Value::gather).
    #[track_caller]
    pub fn table<T: Into<Operand<'m>>>(
        &self,
        element: impl Into<Element>,
        numbers: impl IntoIterator<Item = T>,
    ) -> Value<'m> {
        let (element, numbers): (_, Vec<_>) = (element.into().ty(), numbers.into_iter().map(term).collect());
        self.make(|editor| {
            let elements = numbers.iter().map(|&number| editor.encode(number, element)).collect::<Result<_>>()?;
            let ty = editor.shaped(&[numbers.len().try_into().unwrap_or(u32::MAX)], element);
            let value = editor.ir.intern_attr(AttrKind::Dense { elements, ty });
            editor.make(|b| Constant::build(b, ty, value).result(b.ir))
        })
    }

    /// An integer scalar. `value` must fit the type, as a signed or an unsigned number.
    #[track_caller]
    pub fn int(&self, element: Element, value: i64) -> Result<Value<'m>> {
        self.try_make(|editor| {
            editor.ensure(element.ty().as_int(&editor.ir).is_some(), || format!("{element:?} is not an integer"))?;
            editor.typed(term(value), element.ty())
        })
    }

    /// A float scalar: the number of that type that is nearest to `value`.
    #[track_caller]
    pub fn float(&self, element: Element, value: f64) -> Result<Value<'m>> {
        self.try_make(|editor| editor.typed(term(value), element.ty()))
    }

    /// The vector of the `I32`s from `start` up to `end`, which is left out.
    #[track_caller]
    pub fn range(&self, start: i32, end: i32) -> Result<Value<'m>> {
        self.try_make(|editor| editor.range(start, end))
    }
}
