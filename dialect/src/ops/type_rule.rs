//! What an op's declaration can say about the types of its operands and results.

use crate::{Ir, MemorySpace, Type, TypeKind};

/// A group of operands or results: the groups of operands are numbered first.
pub(crate) type Slot = usize;

/// A rule for each value of a group. A plural name admits a scalar or a tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TypeRule {
    I1,
    I32,
    I64,
    Token,
    /// An integer or an `index`.
    Int,
    /// A number or a pointer.
    Scalar,
    Pointer,
    BlockPointer,
    Descriptor,
    Tensor,
    Buffer,
    SharedBuffer,
    TensorBuffer,
    Bools,
    Ints,
    IntsOrIndex,
    Floats,
    Numbers,
    Pointers,
    /// Pointers, or a block pointer.
    Addresses,
    /// Numbers or pointers.
    Data,
    /// The types of another group, one by one.
    Same(Slot),
    /// A scalar where the other is one, else a tensor of its shape and encoding.
    ShapedLike(Slot),
    /// A tensor with the other's element type.
    TensorOf(Slot),
    ElementOf(Slot),
    BoolsLike(Slot),
    /// What loading through the other gives.
    PointeeOf(Slot),
}

impl TypeRule {
    /// The group that the rule compares with.
    pub fn other(self) -> Option<Slot> {
        use TypeRule::*;
        match self {
            Same(slot) | ShapedLike(slot) | TensorOf(slot) | ElementOf(slot) | BoolsLike(slot) | PointeeOf(slot) => {
                Some(slot)
            }
            _ => None,
        }
    }

    /// The type that the rule names outright.
    pub fn exact(self) -> Option<Type> {
        match self {
            Self::I1 => Some(Type::I1),
            Self::I32 => Some(Type::I32),
            Self::I64 => Some(Type::I64),
            Self::Token => Some(Type::TOKEN),
            _ => None,
        }
    }

    /// The one type that obeys the rule, given the other group's.
    pub fn derive(self, ir: &mut Ir, other: Type) -> Option<Type> {
        match self {
            Self::Same(_) => Some(other),
            Self::ElementOf(_) => Some(other.element(ir)),
            Self::BoolsLike(_) => Some(other.with_element(ir, Type::I1)),
            Self::PointeeOf(_) => Some(other.with_element(ir, other.element(ir).pointee(ir)?)),
            _ => None,
        }
    }

    /// Whether `ty` obeys the rule. A rule that names no group ignores `other`.
    pub fn admits(self, ir: &Ir, ty: Type, other: Type) -> bool {
        use TypeRule::*;
        let kind = ty.kind(ir);
        let element = if let TypeKind::Tensor(tensor) = kind { tensor.element } else { ty };
        let is_int = || element.as_int(ir).is_some();
        let is_float = || element.as_float(ir).is_some();
        let is_pointer = || element.pointee(ir).is_some_and(|pointee| !pointee.is_tensor(ir));
        let is_in = |space| matches!(kind, TypeKind::MemDesc(buffer) if buffer.space == space);
        let is_shaped_like = || match (kind, other.kind(ir)) {
            (TypeKind::Tensor(a), TypeKind::Tensor(b)) => a.shape == b.shape && a.encoding == b.encoding,
            (TypeKind::Tensor(_), _) | (_, TypeKind::Tensor(_)) => false,
            _ => true,
        };
        match self {
            I1 | I32 | I64 | Token => self.exact() == Some(ty),
            Int => element == ty && is_int() || *kind == TypeKind::Index,
            IntsOrIndex => is_int() || *kind == TypeKind::Index,
            Scalar => element == ty && (is_int() || is_float() || is_pointer()),
            Pointer => element == ty && is_pointer(),
            BlockPointer => ty.pointee(ir).is_some_and(|pointee| pointee.is_tensor(ir)),
            Descriptor => matches!(kind, TypeKind::TensorDesc(_)),
            Tensor => element != ty,
            Buffer => matches!(kind, TypeKind::MemDesc(_)),
            SharedBuffer => is_in(MemorySpace::Shared),
            TensorBuffer => is_in(MemorySpace::Tensor),
            Bools => element == Type::I1,
            Ints => is_int(),
            Floats => is_float(),
            Numbers => is_int() || is_float(),
            Pointers => is_pointer(),
            Addresses => element.pointee(ir).is_some(),
            Data => is_int() || is_float() || is_pointer(),
            Same(_) => ty == other,
            ShapedLike(_) => is_shaped_like(),
            TensorOf(_) => element != ty && element == other.element(ir),
            ElementOf(_) => ty == other.element(ir),
            BoolsLike(_) => element == Type::I1 && is_shaped_like(),
            PointeeOf(_) if other.is_tensor(ir) => other.element(ir).pointee(ir) == Some(element) && is_shaped_like(),
            PointeeOf(_) => other.pointee(ir) == Some(ty),
        }
    }

    /// Completes "must ...". A rule that names a group is followed by that group.
    pub fn demand(self) -> &'static str {
        use TypeRule::*;
        match self {
            I1 => "be an i1",
            I32 => "be an i32",
            I64 => "be an i64",
            Token => "be an async token",
            Int => "be an integer",
            Scalar => "be a number or a pointer",
            Pointer => "be a pointer",
            BlockPointer => "be a pointer to a tensor",
            Descriptor => "be a tensor descriptor",
            Tensor => "be a tensor",
            Buffer => "be a memdesc",
            SharedBuffer => "be a memdesc in shared memory",
            TensorBuffer => "be a memdesc in tensor memory",
            Bools => "be an i1 or a tensor of them",
            Ints | IntsOrIndex => "be an integer or a tensor of them",
            Floats => "be a float or a tensor of them",
            Numbers => "be a number or a tensor of them",
            Pointers | Addresses => "be a pointer or a tensor of them",
            Data => "be a number, a pointer or a tensor of them",
            Same(_) => "have the same type as",
            ShapedLike(_) => "have the same shape and encoding as",
            TensorOf(_) => "be a tensor with the same element type as",
            ElementOf(_) => "have the element type of",
            BoolsLike(_) => "be i1 in the shape and encoding of",
            PointeeOf(_) => "have the pointee type, shape and encoding of",
        }
    }
}
