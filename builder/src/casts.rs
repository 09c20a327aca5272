//! Conversions between element types.

use warploom_dialect::ops::{FpToFp, Rounding};
use warploom_dialect::{self as dialect, Opcode, Type};

use crate::editor::Editor;
use crate::element::Kind;
use crate::{Builder, Comparison, Element, Result, Value};

/// Which integers of a conversion have a sign.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Signs {
    Signed,
    FromUnsigned,
    ToUnsigned,
}

impl Editor {
    pub fn cast(&mut self, value: dialect::Value, to: Type, signs: Signs) -> Result<dialect::Value> {
        let (kind, from) = (self.kind(value)?, value.element(&self.ir));
        if from == to {
            return Ok(value);
        }
        let (from_bits, to_bits) = (self.bits(value), to.element_bits(&self.ir));
        let (from_float, to_float) = (kind == Kind::Float, to.as_float(&self.ir).is_some());
        let (from_fp8, to_fp8) = (from_float && from_bits == 8, to_float && to_bits == 8);
        let from_unsigned = kind == Kind::Bool || signs == Signs::FromUnsigned;
        // These pairs have no op of their own. `F32` holds exactly what the result can tell apart.
        let is_indirect = if from_float && to_float { from_bits == to_bits } else { from_fp8 || to_fp8 };
        if is_indirect {
            let wide = self.cast(value, Type::F32, signs)?;
            return self.cast(wide, to, signs);
        }
        if to == Type::I1 {
            let zero = self.make(|b| b.constant(from, 0))?;
            return self.compare(Comparison::Ne, value, zero);
        }
        let opcode = match (from_float, to_float) {
            (false, false) if to_bits < from_bits => Opcode::TruncI,
            (false, false) if from_unsigned => Opcode::ExtUI,
            (false, false) => Opcode::ExtSI,
            (false, true) if from_unsigned => Opcode::UIToFP,
            (false, true) => Opcode::SIToFP,
            (true, false) if signs == Signs::ToUnsigned => Opcode::FPToUI,
            (true, false) => Opcode::FPToSI,
            (true, true) if from_fp8 => return self.convert_float(value, to, None),
            (true, true) if to_fp8 => return self.convert_float(value, to, Some(Rounding::NearestEven)),
            (true, true) if to_bits > from_bits => Opcode::ExtF,
            (true, true) => Opcode::TruncF,
        };
        self.make(|b| b.cast(opcode, value, to))
    }

    fn convert_float(&mut self, value: dialect::Value, to: Type, rounding: Option<Rounding>) -> Result<dialect::Value> {
        let ty = value.ty(&self.ir).with_element(&mut self.ir, to);
        self.make(|b| {
            let op = FpToFp::build(b, ty, value);
            op.set_rounding(b.ir, rounding);
            op.out(b.ir)
        })
    }

    /// The same bits as `to`, or the same addresses as pointers to it.
    pub fn bitcast(&mut self, value: dialect::Value, to: Type) -> Result<dialect::Value> {
        let element = if self.is_pointer(value) { self.ir.pointer_type(to) } else { to };
        if element == value.element(&self.ir) {
            return Ok(value);
        }
        self.make(|b| b.cast(Opcode::Bitcast, value, element))
    }
}

impl<'m> Builder<'m> {
    /// Each element as another type, as [`Value::to`] converts it.
    #[track_caller]
    pub fn cast(&self, value: Value<'m>, to: Element) -> Result<Value<'m>> {
        self.try_make(|editor| editor.cast(value.raw, to.ty(), Signs::Signed))
    }
}

/// Conversions.
impl Value<'_> {
    /// Each element as another type. Floats round to nearest, and toward zero on their way to an integer, which must be
    /// able to hold them. The 8-bit floats saturate, and integers wrap. A number is true unless it is zero.
    #[track_caller]
    pub fn to(self, element: impl Into<Element>) -> Self {
        self.convert(element.into(), Signs::Signed)
    }

    /// Like [`to`](Self::to), with these integers read as unsigned.
    #[track_caller]
    pub fn unsigned_to(self, element: impl Into<Element>) -> Self {
        self.convert(element.into(), Signs::FromUnsigned)
    }

    /// Like [`to`](Self::to), from floats to unsigned integers.
    #[track_caller]
    pub fn to_unsigned(self, element: impl Into<Element>) -> Self {
        self.convert(element.into(), Signs::ToUnsigned)
    }

    #[track_caller]
    fn convert(self, element: Element, signs: Signs) -> Self {
        self.builder.make(|editor| editor.cast(self.raw, element.ty(), signs))
    }

    /// Each float as a narrower one, rounded toward zero.
    #[track_caller]
    pub fn narrow_toward_zero(self, element: impl Into<Element>) -> Self {
        let element = element.into();
        self.builder.make(|editor| {
            let narrows = element.ty().element_bits(&editor.ir) < editor.bits(self.raw);
            editor.ensure(narrows, || format!("{element:?} is not narrower than {}", editor.type_of(self.raw)))?;
            editor.convert_float(self.raw, element.ty(), Some(Rounding::TowardZero))
        })
    }

    /// The same bits as another type of the same width, or the same addresses as pointers to another type.
    #[track_caller]
    pub fn bitcast(self, element: impl Into<Element>) -> Self {
        let element = element.into();
        self.builder.make(|editor| editor.bitcast(self.raw, element.ty()))
    }

    /// The address of each pointer, as an `I64`.
    #[track_caller]
    pub fn address(self) -> Self {
        self.builder.make(|editor| editor.make(|b| b.cast(Opcode::PtrToInt, self.raw, Type::I64)))
    }

    /// Each `I64` as a pointer to global memory.
    #[track_caller]
    pub fn to_pointer(self, pointee: impl Into<Element>) -> Self {
        let pointee = pointee.into();
        self.builder.make(|editor| {
            let pointer = editor.ir.pointer_type(pointee.ty());
            editor.make(|b| b.cast(Opcode::IntToPtr, self.raw, pointer))
        })
    }
}
