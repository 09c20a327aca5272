//! The types of elements.

use warploom_dialect::{Type, Value};

use crate::Result;
use crate::editor::Editor;

/// The type of a scalar, or of each element of a tensor. Integers are signed, but to the methods that say `unsigned`.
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

    pub(crate) fn ty(self) -> Type {
        Self::TYPES.iter().find(|(element, _)| *element == self).expect("every element has a type").1
    }

    pub(crate) fn of(ty: Type) -> Option<Self> {
        Self::TYPES.iter().find(|(_, known)| *known == ty).map(|(element, _)| *element)
    }
}

/// Which ops serve an element type.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Bool,
    Int,
    Float,
}

impl Editor {
    pub fn kind(&self, value: Value) -> Result<Kind> {
        let element = value.element(&self.ir);
        match element.as_int(&self.ir) {
            Some(1) => Ok(Kind::Bool),
            Some(_) => Ok(Kind::Int),
            None if element.as_float(&self.ir).is_some() => Ok(Kind::Float),
            None => {
                let hint = if self.is_pointer(value) { "; `offset` moves a pointer, and so does `+`" } else { "" };
                Err(self.error(format!("expected numbers, but found {}{hint}", self.type_of(value))))
            }
        }
    }

    pub fn bits(&self, value: Value) -> u32 {
        value.ty(&self.ir).element_bits(&self.ir)
    }

    pub fn is_pointer(&self, value: Value) -> bool {
        value.element(&self.ir).pointee(&self.ir).is_some()
    }

    /// The element type that `pointers` point to.
    pub fn pointee(&self, pointers: Value) -> Result<Type> {
        let pointee = pointers.element(&self.ir).pointee(&self.ir);
        pointee.ok_or_else(|| self.error(format!("expected pointers, but found {}", self.type_of(pointers))))
    }

    pub fn undefined(&self, operation: impl std::fmt::Debug, operand: Value) -> crate::Error {
        self.error(format!("there is no {operation:?} of {}; `cast` it first, or use `to`", self.type_of(operand)))
    }
}
