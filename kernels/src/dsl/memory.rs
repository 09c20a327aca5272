//! Loads and stores, through pointers and through descriptors.

use warploom_dialect::{Builder, Dims, Signedness, Type, TypeKind, Value, ops};

use super::shape::broadcast_together;
use super::{Promote, Val, shaped};
use crate::DType;

impl<'k> Val<'k> {
    pub fn load(self) -> Self {
        self.load_parts(None, None)
    }

    /// Gives zero where `mask` is false.
    pub fn load_if(self, mask: Self) -> Self {
        let [pointer, mask] = broadcast_together([self, mask]);
        pointer.load_parts(Some(mask), Some(self.kernel.zeros(&pointer.shape(), self.dtype())))
    }

    fn load_parts(self, mask: Option<Self>, other: Option<Self>) -> Self {
        let (shape, element) = (self.shape(), self.dtype().ir());
        self.kernel.emit(|b| {
            let ty = shaped(b.ir, &shape, element);
            ops::Load::build(b, ty, self.value, mask.map(|val| val.value), other.map(|val| val.value)).result(b.ir)
        })
    }

    pub fn store(self, stored: Self) {
        let [pointer, stored] = broadcast_together([self, stored]);
        self.kernel.build(|b| ops::Store::build(b, pointer.value, stored.value, None));
    }

    pub fn store_if(self, mask: Self, stored: Self) {
        let [pointer, mask, stored] = broadcast_together([self, mask, stored]);
        self.kernel.build(|b| ops::Store::build(b, pointer.value, stored.value, Some(mask.value)));
    }

    /// Adds floats atomically, in no order with other accesses.
    pub fn add_if(self, mask: Self, addend: Self) {
        let [pointer, mask, addend] = broadcast_together([self, mask, addend]).map(|val| val.value);
        let (kind, semantic, scope) = (ops::RmwKind::FAdd, ops::MemSemantic::Relaxed, ops::MemScope::Gpu);
        self.kernel
            .build(|b| ops::AtomicRmw::build(b, addend.ty(b.ir), pointer, addend, Some(mask), kind, semantic, scope));
    }

    /// Adds 1 to one `i32`, and gives what it was. The program then sees all that those who counted before it had stored.
    pub fn count(self) -> Self {
        self.add_integer(1, ops::MemSemantic::AcqRel)
    }

    /// Subtracts from one `i32` atomically, in no order with other accesses.
    pub fn count_down(self, amount: u32) {
        self.add_integer(amount.wrapping_neg(), ops::MemSemantic::Relaxed);
    }

    fn add_integer(self, addend: u32, semantic: ops::MemSemantic) -> Self {
        let (addend, kind, scope) = (self.kernel.int(addend).value, ops::RmwKind::Add, ops::MemScope::Gpu);
        let add =
            |b: &mut Builder<'_>| ops::AtomicRmw::build(b, Type::I32, self.value, addend, None, kind, semantic, scope);
        self.kernel.emit(|b| add(b).result(b.ir))
    }

    /// A tensor that starts at this pointer and is accessed in blocks. `strides` leaves out the last, which is 1.
    ///
    /// The address and the strides are multiples of 16 bytes, and no size is zero. Make it outside all loops, and from
    /// parameters and constants alone, so that the launcher can encode it.
    pub fn descriptor(self, sizes: &[Self], strides: &[Self], block: &[u32]) -> Descriptor<'k> {
        let dtype = self.dtype();
        let sizes: Vec<Value> = sizes.iter().map(|size| size.value).collect();
        let strides = strides.iter().map(|stride| stride.to(DType::I64)).chain([1.beside(self)]);
        let strides: Vec<Value> = strides.map(|stride| stride.value).collect();
        let handle = self.kernel.emit(|b| {
            let signed = TypeKind::Int { bits: 8 * dtype.bytes(), signedness: Signedness::Signed };
            let element: Type = if dtype.is_float() { dtype.ir() } else { b.ir.intern_type(signed) };
            let block = shaped(b.ir, block, element);
            let ty = b.ir.intern_type(TypeKind::TensorDesc(block));
            ops::MakeDescriptor::build(b, ty, self.value, &sizes, &strides).result(b.ir)
        });
        Descriptor { handle, dtype, block: block.to_vec() }
    }
}

/// Loads give zero outside the tensor, and stores leave that part out.
#[derive(Clone)]
pub struct Descriptor<'k> {
    handle: Val<'k>,
    dtype: DType,
    block: Vec<u32>,
}

impl<'k> Descriptor<'k> {
    /// Says that nothing depends on what a load gives past the first rows and columns, and that a store is out of bounds there.
    pub fn with_used_shape(self, used: [u32; 2]) -> Self {
        if !self.block.ends_with(&used) {
            self.handle.set_hint(ops::MakeDescriptor::USED_SHAPE_HINT, Dims::from_slice(&used));
        }
        self
    }

    /// The block that starts at `indices`, without any leading ones before its last two dimensions.
    pub fn load(&self, indices: &[Val<'k>]) -> Val<'k> {
        let indices: Vec<Value> = indices.iter().map(|index| index.value).collect();
        let leading = self.block.iter().take(self.block.len().saturating_sub(2)).take_while(|&&size| size == 1).count();
        self.handle.kernel.emit(|b| {
            let ty = shaped(b.ir, &self.block[leading..], self.dtype.ir());
            ops::DescriptorLoad::build(b, ty, self.handle.value, &indices).result(b.ir)
        })
    }

    /// `block` may leave out leading dimensions of size 1.
    pub fn store(&self, indices: &[Val<'k>], block: Val<'k>) {
        let indices: Vec<Value> = indices.iter().map(|index| index.value).collect();
        self.handle.kernel.build(|b| ops::DescriptorStore::build(b, self.handle.value, block.value, &indices));
    }
}
