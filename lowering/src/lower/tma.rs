//! TMA's loads and stores.
//!
//! PTX manual, "cp.async.bulk.tensor".

use warploom_dialect::layout::{Bases, IndexSpace};
use warploom_dialect::ops::{TmaLoad, TmaStore, TmaStoreWait};
use warploom_dialect::{Op, Value};
use warploom_passes::schedule::tma::boxes::Boxes;

use super::{Lowerer, Result};
use crate::ptx::{Address, Bulk, Class, Inst, Reg, Regs};

impl Lowerer<'_> {
    pub(super) fn tma_load(&mut self, op: TmaLoad) -> Result {
        let ir = self.ir;
        let (map, barrier) = (self.scalar(op.desc(ir)), self.mbarrier(*op, op.barrier(ir))?);
        let everyone = self.f.constant(Class::B16, (1 << ir.num_ctas()) - 1);
        let multicast = op.multicast(ir).0.then_some(everyone);
        for (coordinates, dst) in self.boxes(*op, op.desc(ir), op.indices(ir), op.dst(ir))? {
            self.lead(Some(op.predicate(ir)), Bulk::Load { dst, map, coordinates, barrier, multicast });
        }
        Ok(())
    }

    pub(super) fn tma_store(&mut self, op: TmaStore) -> Result {
        let ir = self.ir;
        let (map, is_leader) = (self.scalar(op.desc(ir)), self.is_leader());
        let is_first_block = self.is_first_block(op.src(ir));
        let issues = self.f.and(is_leader, is_first_block);
        for (coordinates, src) in self.boxes(*op, op.desc(ir), op.indices(ir), op.src(ir))? {
            self.f.emit_if(issues, Inst::Bulk(Bulk::Store { map, coordinates, src }));
        }
        self.lead(None, Bulk::Commit);
        Ok(())
    }

    pub(super) fn tma_store_wait(&mut self, op: TmaStoreWait) -> Result {
        if !self.f.target.has_tma() {
            return Err(self.unsupported(*op, ""));
        }
        let pending = op.pending(self.ir);
        self.lead(
            None,
            if op.written(self.ir).0 { Bulk::WaitForWrites { pending } } else { Bulk::WaitForReads { pending } },
        );
        Ok(())
    }

    /// The coordinates and the place in `memdesc` of each box that this thread block moves.
    fn boxes(&mut self, op: Op, descriptor: Value, indices: &[Value], memdesc: Value) -> Result<Vec<(Regs, Address)>> {
        let ir = self.ir;
        let ((block, format), buffer) = (self.block_format(op, descriptor)?, self.buffer(op, memdesc)?);
        let Some(Boxes { corners, ranks, .. }) = Boxes::of(ir, op).filter(|boxes| boxes.format == format) else {
            return Err(self.unsupported(op, " with a buffer that is not laid out for its descriptor"));
        };
        let (space, rank) = (IndexSpace::new(block.shape(ir)), self.rank());
        let indices = self.coordinates(descriptor, indices);
        let mut moved = |start: Reg, by: &dyn Fn(u32) -> u32| {
            let share = self.f.linear_map(rank, &ranks.iter().map(|&step| by(step)).collect::<Bases>());
            self.f.add(start, share)
        };
        let start = moved(buffer.base, &|step| buffer.byte_offset(step));
        let origin: Regs =
            (0..space.rank()).map(|dim| moved(indices[dim], &|step| space.coordinate(step, dim))).collect();
        let place = |corner: u32| {
            let coordinate = |dim: usize| self.f.add_const(origin[dim], space.coordinate(corner, dim).into());
            let coordinates = (0..space.rank()).rev().map(coordinate).collect();
            let start = self.f.add_const(start, buffer.byte_offset(corner).into());
            (coordinates, self.f.address(start))
        };
        Ok(corners.into_iter().map(place).collect())
    }
}
