//! The copy engine's loads and stores.
//!
//! PTX manual, "cp.async.bulk.tensor".

use warploom_dialect::layout::{Bases, IndexSpace, NvmmaShared, apply};
use warploom_dialect::ops::{TmaLoad, TmaStore, TmaStoreWait};
use warploom_dialect::{Op, Type, Value};
use warploom_passes::tma::{block_of, buffer_encoding};

use super::{Lowerer, Result};
use crate::ptx::{Address, Bulk, Regs};

impl Lowerer<'_> {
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
    pub(super) fn block_layout(&self, op: Op, descriptor: Value) -> Result<(Type, NvmmaShared)> {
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
