//! Tensors in global memory that are accessed in blocks, by TMA where the GPU has it.

use warploom_dialect::ops::{
    DescriptorGather, DescriptorLoad, DescriptorReduce, DescriptorReduceKind, DescriptorScatter, DescriptorStore,
    MakeDescriptor,
};
use warploom_dialect::{self as dialect, Dims, Signedness, Type, TypeKind};

use crate::casts::Signs;
use crate::editor::Editor;
use crate::element::Kind;
use crate::handles::raw;
use crate::literals::term;
use crate::{Atomic, Result, Value};

/// A tensor in global memory, and the shape of the blocks in which it is accessed. [`Value::descriptor`] makes one.
///
/// Loads give zero outside the tensor, and stores leave that part out. Indices are `I32` scalars, and count elements.
#[derive(Clone, Copy, Debug)]
pub struct Descriptor<'m> {
    pub(crate) handle: Value<'m>,
    base: Value<'m>,
}

impl<'m> Value<'m> {
    /// The tensor that starts at this pointer. `sizes` are `I32`s. `strides` count elements, and leave out the last,
    /// which is 1.
    ///
    /// The address and the strides must be multiples of 16 bytes, and no size may be zero. A launch plan encodes the
    /// descriptor on the host if it is made outside all loops, from parameters and constants alone.
    #[track_caller]
    pub fn descriptor(self, sizes: &[Self], strides: &[Self], block: &[u32]) -> Descriptor<'m> {
        let handle = self.builder.make(|editor| editor.descriptor(self.raw, &raw(sizes), &raw(strides), block));
        Descriptor { handle, base: self }
    }
}

impl Editor {
    fn descriptor(
        &mut self,
        base: dialect::Value,
        sizes: &[dialect::Value],
        strides: &[dialect::Value],
        block: &[u32],
    ) -> Result<dialect::Value> {
        let (rank, size_count, stride_count) = (block.len(), sizes.len(), strides.len());
        self.ensure(size_count == rank && stride_count + 1 == rank, || {
            format!(
                "a block of rank {rank} needs as many sizes and one stride fewer, not {size_count} and {stride_count}"
            )
        })?;
        self.check_count(1 + 2 * rank)?;
        let (mut wide_strides, last_stride) = (Vec::new(), self.typed(term(1), Type::I64)?);
        for &stride in strides {
            let is_integer = self.kind(stride)? == Kind::Int;
            self.ensure(is_integer, || format!("a stride must be an integer, not {}", self.type_of(stride)))?;
            wide_strides.push(self.cast(stride, Type::I64, Signs::Signed)?);
        }
        wide_strides.push(last_stride);
        // A descriptor's type spells out the sign of its integers.
        let pointee = self.pointee(base)?;
        let element = match pointee.as_int(&self.ir) {
            Some(bits) => self.ir.intern_type(TypeKind::Int { bits, signedness: Signedness::Signed }),
            None => pointee,
        };
        let block = self.shaped(block, element);
        let ty = self.ir.intern_type(TypeKind::TensorDesc(block));
        self.make(|b| MakeDescriptor::build(b, ty, base, sizes, &wide_strides).result(b.ir))
    }

    fn block_shape(&self, descriptor: Descriptor<'_>) -> Dims {
        match *descriptor.handle.raw.ty(&self.ir).kind(&self.ir) {
            TypeKind::TensorDesc(block) => block.shape(&self.ir).into(),
            _ => Dims::new(),
        }
    }

    fn indices(&self, indices: &[Value<'_>]) -> Result<Vec<dialect::Value>> {
        self.check_count(2 + indices.len())?;
        Ok(raw(indices))
    }
}

impl<'m> Descriptor<'m> {
    /// The shape of its blocks.
    pub fn block_shape(&self) -> Vec<u32> {
        self.handle.builder.lock().block_shape(*self).to_vec()
    }

    /// The block that starts at `indices`. Leading dimensions of size 1 are dropped, down to a matrix.
    #[track_caller]
    pub fn load(&self, indices: &[Value<'m>]) -> Value<'m> {
        self.handle.builder.make(|editor| {
            let (block, indices) = (editor.block_shape(*self), editor.indices(indices)?);
            let dropped = block.iter().take(block.len().saturating_sub(2)).take_while(|&&size| size == 1).count();
            let ty = editor.shaped(&block[dropped..], editor.pointee(self.base.raw)?);
            editor.make(|b| DescriptorLoad::build(b, ty, self.handle.raw, &indices).result(b.ir))
        })
    }

    /// Writes the block that starts at `indices`. `block` may leave out leading dimensions of size 1.
    #[track_caller]
    pub fn store(&self, indices: &[Value<'m>], block: Value<'m>) {
        self.handle.builder.effect(|editor| {
            let indices = editor.indices(indices)?;
            editor.insert(|b| *DescriptorStore::build(b, self.handle.raw, block.raw, &indices)).map(drop)
        });
    }

    /// Combines `block` atomically with the block that starts at `indices`.
    #[track_caller]
    pub fn atomic(&self, operation: Atomic, indices: &[Value<'m>], block: Value<'m>) {
        self.handle.builder.effect(|editor| {
            let kind = match operation {
                Atomic::Add => DescriptorReduceKind::Add,
                Atomic::Min => DescriptorReduceKind::Min,
                Atomic::Max => DescriptorReduceKind::Max,
                Atomic::And => DescriptorReduceKind::And,
                Atomic::Or => DescriptorReduceKind::Or,
                Atomic::Xor => DescriptorReduceKind::Xor,
                _ => return Err(editor.error(format!("a descriptor has no atomic {operation:?}; use pointers"))),
            };
            let indices = editor.indices(indices)?;
            editor.insert(|b| *DescriptorReduce::build(b, self.handle.raw, block.raw, &indices, kind)).map(drop)
        });
    }

    /// The blocks that start at `column` in each of a vector of `rows`, as a matrix. A block must be one row.
    #[track_caller]
    pub fn gather(&self, rows: Value<'m>, column: Value<'m>) -> Value<'m> {
        self.handle.builder.make(|editor| {
            let mut shape = editor.shape(rows.raw);
            shape.extend(editor.block_shape(*self).last().copied());
            let ty = editor.shaped(&shape, editor.pointee(self.base.raw)?);
            editor.make(|b| DescriptorGather::build(b, ty, self.handle.raw, rows.raw, column.raw).result(b.ir))
        })
    }

    /// Writes a matrix to where [`gather`](Self::gather) would read it.
    #[track_caller]
    pub fn scatter(&self, rows: Value<'m>, column: Value<'m>, matrix: Value<'m>) {
        self.handle.builder.effect(|editor| {
            editor.insert(|b| *DescriptorScatter::build(b, self.handle.raw, rows.raw, column.raw, matrix.raw)).map(drop)
        });
    }
}
