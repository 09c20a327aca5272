//! Interned types.

use cranelift_entity::EntityRef;
use smallvec::SmallVec;

use crate::intern::{Interner, entity};
use crate::layout::Encoding;
use crate::{Attr, Ir};

entity!(
    /// An interned [`TypeKind`]: two types are equal when their indices are.
    Type,
    "type"
);

/// One number for each dimension of a tensor: a shape, an order or a tiling.
pub type Dims = SmallVec<[u32; 4]>;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum TypeKind {
    Int {
        bits: u32,
        signedness: Signedness,
    },
    Index,
    Float(FloatKind),
    /// `!tt.ptr`. A pointer to a tensor is a block pointer.
    Pointer {
        pointee: Type,
        address_space: u32,
    },
    Tensor(TensorType),
    /// `!tt.tensordesc`, with the tensor type of one block.
    TensorDesc(Type),
    MemDesc(MemDescType),
    AsyncToken,
    /// A type of an unregistered dialect. The attribute is an [`AttrKind::Opaque`](crate::AttrKind) with its spelling.
    Opaque(Attr),
    Function {
        inputs: Vec<Type>,
        results: Vec<Type>,
    },
}

/// Only the blocks of tensor descriptors have signed or unsigned integers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Signedness {
    Signless,
    Signed,
    Unsigned,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FloatKind {
    F8E4M3FN,
    F8E5M2,
    F8E4M3FNUZ,
    F8E5M2FNUZ,
    F8E4M3B11FNUZ,
    F16,
    BF16,
    F32,
    F64,
}

impl FloatKind {
    pub fn bits(self) -> u32 {
        match self {
            Self::F16 | Self::BF16 => 16,
            Self::F32 => 32,
            Self::F64 => 64,
            _ => 8,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct TensorType {
    pub shape: Dims,
    pub element: Type,
    /// Which thread holds which element. TTIR has none.
    pub encoding: Option<Encoding>,
}

impl TensorType {
    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn element_count(&self) -> u64 {
        self.shape.iter().map(|&size| u64::from(size)).product()
    }
}

/// `!ttg.memdesc`: a view of shared or tensor memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct MemDescType {
    pub shape: Dims,
    pub element: Type,
    pub encoding: Encoding,
    pub space: MemorySpace,
    pub mutable: bool,
    /// The shape of the allocation that this is a view of.
    pub alloc_shape: Dims,
}

impl MemDescType {
    /// A whole, immutable allocation in shared memory.
    pub fn shared(shape: Dims, element: Type, encoding: Encoding) -> Self {
        Self { alloc_shape: shape.clone(), shape, element, encoding, space: MemorySpace::Shared, mutable: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MemorySpace {
    Shared,
    Tensor,
}

const fn signless(bits: u32) -> TypeKind {
    TypeKind::Int { bits, signedness: Signedness::Signless }
}

/// Gives common types the same index in every module, so that they can be constants and patterns.
macro_rules! predefined {
    ($($index:literal $name:ident = $kind:expr;)*) => {
        impl Type {
            $(pub const $name: Type = Type($index);)*

            pub(crate) fn table() -> Interner<Type, TypeKind> {
                Interner::starting_with([$($kind),*])
            }
        }
    };
}

predefined! {
    0 I1 = signless(1);
    1 I8 = signless(8);
    2 I16 = signless(16);
    3 I32 = signless(32);
    4 I64 = signless(64);
    5 F8E4M3FN = TypeKind::Float(FloatKind::F8E4M3FN);
    6 F8E5M2 = TypeKind::Float(FloatKind::F8E5M2);
    7 F16 = TypeKind::Float(FloatKind::F16);
    8 BF16 = TypeKind::Float(FloatKind::BF16);
    9 F32 = TypeKind::Float(FloatKind::F32);
    10 F64 = TypeKind::Float(FloatKind::F64);
    11 TOKEN = TypeKind::AsyncToken;
}

impl Type {
    pub fn kind(self, ir: &Ir) -> &TypeKind {
        &ir.types[self]
    }

    pub fn as_tensor(self, ir: &Ir) -> Option<&TensorType> {
        match self.kind(ir) {
            TypeKind::Tensor(tensor) => Some(tensor),
            _ => None,
        }
    }

    pub fn as_memdesc(self, ir: &Ir) -> Option<&MemDescType> {
        match self.kind(ir) {
            TypeKind::MemDesc(memdesc) => Some(memdesc),
            _ => None,
        }
    }

    pub fn as_float(self, ir: &Ir) -> Option<FloatKind> {
        match *self.kind(ir) {
            TypeKind::Float(kind) => Some(kind),
            _ => None,
        }
    }

    /// The width, if this is an integer type.
    pub fn as_int(self, ir: &Ir) -> Option<u32> {
        match *self.kind(ir) {
            TypeKind::Int { bits, .. } => Some(bits),
            _ => None,
        }
    }

    /// What this points to, if it is a pointer.
    pub fn pointee(self, ir: &Ir) -> Option<Type> {
        match *self.kind(ir) {
            TypeKind::Pointer { pointee, .. } => Some(pointee),
            _ => None,
        }
    }

    pub fn is_tensor(self, ir: &Ir) -> bool {
        self.as_tensor(ir).is_some()
    }

    /// The element type of a tensor or memdesc. Any other type is its own element.
    pub fn element(self, ir: &Ir) -> Type {
        match self.kind(ir) {
            TypeKind::Tensor(tensor) => tensor.element,
            TypeKind::MemDesc(memdesc) => memdesc.element,
            _ => self,
        }
    }

    /// The shape of a tensor or memdesc. Any other type has rank 0.
    pub fn shape(self, ir: &Ir) -> &[u32] {
        match self.kind(ir) {
            TypeKind::Tensor(tensor) => &tensor.shape,
            TypeKind::MemDesc(memdesc) => &memdesc.shape,
            _ => &[],
        }
    }

    pub fn encoding(self, ir: &Ir) -> Option<Encoding> {
        match self.kind(ir) {
            TypeKind::Tensor(tensor) => tensor.encoding,
            TypeKind::MemDesc(memdesc) => Some(memdesc.encoding),
            _ => None,
        }
    }

    /// The width of one element: 64 for an address, 0 for a type that holds no data.
    pub fn element_bits(self, ir: &Ir) -> u32 {
        match *self.element(ir).kind(ir) {
            TypeKind::Int { bits, .. } => bits,
            TypeKind::Float(kind) => kind.bits(),
            TypeKind::Index | TypeKind::Pointer { .. } | TypeKind::TensorDesc(_) => 64,
            _ => 0,
        }
    }

    /// The bytes that one element takes in memory.
    pub fn element_bytes(self, ir: &Ir) -> u32 {
        self.element_bits(ir).div_ceil(8)
    }

    /// The bytes that all elements take in memory.
    pub fn bytes(self, ir: &Ir) -> u64 {
        self.shape(ir).iter().fold(self.element_bytes(ir).into(), |bytes, &size| bytes * u64::from(size))
    }

    /// A tensor of the same shape and encoding, or a scalar, with another element type.
    pub fn with_element(self, ir: &mut Ir, element: Type) -> Type {
        match self.as_tensor(ir) {
            Some(tensor) => ir.tensor_type(tensor.shape.clone(), element, tensor.encoding),
            None => element,
        }
    }

    /// The same tensor in another encoding. Any other type is returned as it is.
    pub fn with_encoding(self, ir: &mut Ir, encoding: Encoding) -> Type {
        match self.as_tensor(ir) {
            Some(tensor) if tensor.encoding != Some(encoding) => {
                ir.tensor_type(tensor.shape.clone(), tensor.element, Some(encoding))
            }
            _ => self,
        }
    }
}

impl Ir {
    pub fn intern_type(&mut self, kind: TypeKind) -> Type {
        let ty = self.types.intern(kind);
        if self.layouts.len() <= ty.index() {
            self.layouts.resize_with(ty.index() + 1, Default::default);
        }
        ty
    }

    pub fn int_type(&mut self, bits: u32) -> Type {
        self.intern_type(signless(bits))
    }

    /// A pointer to global memory.
    pub fn pointer_type(&mut self, pointee: Type) -> Type {
        self.intern_type(TypeKind::Pointer { pointee, address_space: 1 })
    }

    pub fn tensor_type(&mut self, shape: Dims, element: Type, encoding: Option<Encoding>) -> Type {
        self.intern_type(TypeKind::Tensor(TensorType { shape, element, encoding }))
    }

    pub fn memdesc_type(&mut self, memdesc: MemDescType) -> Type {
        self.intern_type(TypeKind::MemDesc(memdesc))
    }
}
