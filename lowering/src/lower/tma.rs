//! Tensor descriptors as the copy engine's tensor maps, and the copies through them.
//!
//! PTX manual, "tensormap.replace" and "cp.async.bulk.tensor".

use warploom_dialect::layout::{Bases, IndexSpace, NvmmaShared, apply};
use warploom_dialect::ops::{MakeDescriptor, Padding, TmaLoad, TmaStore, TmaStoreWait};
use warploom_dialect::{Op, Type, Value};
use warploom_passes::analysis::buffers::TENSOR_MAP_BYTES;
use warploom_passes::tma::{block_of, buffer_encoding};

use super::{Lowerer, Result};
use crate::ptx::{Address, Bulk, Class, Expr, Inst, Reg, Regs, Space, Special, TensorMapField, TernaryOp, Ty};

impl Lowerer<'_> {
    /// The first warp fills in a map in shared memory, and copies it to the block's part of the global scratch memory.
    pub(super) fn make_descriptor(&mut self, op: MakeDescriptor) -> Result {
        let (scratch, is_first_warp) = (self.allocation(*op)?, self.is_first_warp());
        let (word_offset, zero) = (self.f.shift(self.thread, 2), self.f.word(0));
        let word = self.f.add(scratch, word_offset);
        let (chunk, address) = (self.f.pack_chunk(&[zero], 32), self.f.address(word));
        self.f.emit_if(is_first_warp, Inst::Store { space: Space::Shared, chunk, address });
        self.f.emit(Inst::WarpBarrier);

        let map = self.f.address(scratch);
        for (field, dim, value) in self.tensor_map_fields(op)? {
            self.lead(None, Bulk::Replace { map, field, dim, value });
        }
        self.f.emit(Inst::Barrier);

        let published = self.tensor_map_address(op);
        self.f.emit_if(is_first_warp, Inst::Bulk(Bulk::Publish { dst: published, src: map }));
        self.f.emit_if(is_first_warp, Inst::Bulk(Bulk::Acquire { map: published }));
        // The assembler does not order a later copy behind the fence unless a bulk group ends between them.
        self.f.emit_if(is_first_warp, Inst::Bulk(Bulk::Commit));
        self.f.emit_if(is_first_warp, Inst::Bulk(Bulk::WaitForReads { pending: 0 }));
        self.define(op.out(self.ir), [published]);
        Ok(())
    }

    fn tensor_map_fields(&mut self, op: MakeDescriptor) -> Result<Vec<(TensorMapField, Option<u32>, Reg)>> {
        use TensorMapField::*;
        let ir = self.ir;
        let (block, nvmma) = self.block_layout(*op, op.out(ir))?;
        let (rank, bytes) = (block.shape(ir).len(), block.element_bytes(ir));
        let element_type = match (block.element(ir), bytes) {
            (Type::F16, _) => 6,
            (Type::F32, _) => 7,
            (Type::F64, _) => 9,
            (Type::BF16, _) => 10,
            (_, 8) => 4,
            _ => bytes.ilog2(),
        };
        let swizzle = (nvmma.swizzle_bytes / 16).max(1).ilog2();
        let fills_with_nan = op.padding(ir) == Padding::Nan;
        let constants = [
            (Rank, rank as u32 - 1),
            (ElementType, element_type),
            (Interleave, 0),
            (Swizzle, swizzle),
            (Fill, fills_with_nan.into()),
        ];

        let mut fields = vec![(Address, None, self.scalar(op.base(ir)))];
        fields.extend(constants.map(|(field, value)| (field, None, self.f.word(value))));
        let box_shape = nvmma.box_shape(block.shape(ir));
        for (position, dim) in (0u32..).zip((0..rank).rev()) {
            fields.push((BoxDim, Some(position), self.f.word(box_shape[dim])));
            fields.push((GlobalDim, Some(position), self.scalar(op.shape(ir)[dim])));
            fields.push((ElementStride, Some(position), self.f.word(1)));
            if let Some(outer) = position.checked_sub(1) {
                fields.push((
                    GlobalStride,
                    Some(outer),
                    self.f.mul_const(self.scalar(op.strides(ir)[dim]), bytes.into()),
                ));
            }
        }
        Ok(fields)
    }

    /// Thread blocks take their parts of the scratch memory with x counting fastest.
    fn tensor_map_address(&mut self, op: MakeDescriptor) -> Reg {
        use Special::*;
        let [x, y, z, width, height] =
            [BlockX, BlockY, BlockZ, BlocksX, BlocksY].map(|id| self.f.intern(Expr::Special(id)));
        let row = self.f.ternary(TernaryOp::MadLow, Ty::U32, [z, height, y]);
        let x = self.f.resize(x, Class::B64, false);
        let block = self.f.ternary(TernaryOp::MadWide, Ty::U32, [row, width, x]);

        let params = op.ancestors(self.ir).find_map(|op| op.view::<warploom_dialect::ops::Func>(self.ir));
        let first_extra = params.and_then(|kernel| kernel.entry(self.ir)).map_or(0, |body| body.args(self.ir).len());
        let scratch = self.f.intern(Expr::Param(Class::B64, first_extra as u32));
        let own = self.f.offset_pointer(scratch, block, self.descriptors.len() as u32 * TENSOR_MAP_BYTES);
        let position = self.descriptors.iter().take_while(|&&other| other != op).count();
        self.f.add_const(own, position as u64 * u64::from(TENSOR_MAP_BYTES))
    }

    pub(super) fn tma_load(&mut self, op: TmaLoad) -> Result {
        let ir = self.ir;
        let (map, barrier) = (self.scalar(op.desc(ir)), self.mbarrier(*op, op.barrier(ir))?);
        for (coordinates, dst) in self.boxes(*op, op.desc(ir), op.indices(ir), op.dst(ir))? {
            self.lead(Some(op.predicate(ir)), Bulk::Load { dst, map, coordinates, barrier });
        }
        Ok(())
    }

    pub(super) fn tma_store(&mut self, op: TmaStore) -> Result {
        let ir = self.ir;
        let map = self.scalar(op.desc(ir));
        for (coordinates, src) in self.boxes(*op, op.desc(ir), op.indices(ir), op.src(ir))? {
            self.lead(None, Bulk::Store { map, coordinates, src });
        }
        self.lead(None, Bulk::Commit);
        Ok(())
    }

    pub(super) fn tma_store_wait(&mut self, op: TmaStoreWait) -> Result {
        if !self.f.target.has_tma() {
            return Err(self.unsupported(*op, ""));
        }
        self.lead(None, Bulk::WaitForReads { pending: op.pending(self.ir) });
        Ok(())
    }

    /// The type of a descriptor's blocks, and their layout in shared memory.
    fn block_layout(&self, op: Op, descriptor: Value) -> Result<(Type, NvmmaShared)> {
        let block = block_of(self.ir, descriptor);
        let layout = block.and_then(|block| Some((block, buffer_encoding(self.ir, block)?)));
        layout.ok_or_else(|| self.unsupported(op, " with a block that the copy engine cannot move"))
    }

    /// The coordinates and the place in `memdesc` of each box of the block at `indices`.
    fn boxes(&mut self, op: Op, descriptor: Value, indices: &[Value], memdesc: Value) -> Result<Vec<(Regs, Address)>> {
        let ir = self.ir;
        let ((block, nvmma), buffer) = (self.block_layout(op, descriptor)?, self.buffer(op, memdesc)?);
        let space = IndexSpace::new(block.shape(ir));
        if nvmma.layout(space.shape()) != buffer.layout
            || indices.len() != space.rank()
            || block.element_bytes(ir) != buffer.element_bytes
        {
            return Err(self.unsupported(op, " with a buffer that is not laid out for its descriptor"));
        }
        let box_shape = nvmma.box_shape(space.shape());
        let steps: Bases =
            (0..space.rank()).flat_map(|dim| space.steps(dim).skip(box_shape[dim].ilog2() as usize)).collect();
        let place = |number: u32| {
            let corner = apply(&steps, number);
            let coordinate = |dim: usize| {
                let origin = self.scalar(indices[dim]);
                self.f.add_const(origin, space.coordinate(corner, dim).into())
            };
            let coordinates = (0..space.rank()).rev().map(coordinate).collect();
            let start = self.f.add_const(buffer.base, buffer.byte_offset(corner).into());
            (coordinates, self.f.address(start))
        };
        Ok((0..1 << steps.len()).map(place).collect())
    }
}
