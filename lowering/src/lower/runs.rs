//! Copies between a buffer and addresses that a region computes. They seldom run, so each is one small loop.

use warploom_dialect::layout::{Bases, IndexSpace, WARP_SIZE};
use warploom_dialect::ops::{LoadRuns, StoreRuns};
use warploom_dialect::{Op, Value};

use super::{Lowerer, Result};
use crate::ptx::{Address, BinaryOp, Comparison, CopyWidth, Function, GlobalHints, Inst, Reg, ScopeKind, Space, Ty};

const RUN_BYTES: u32 = 16;

/// What one thread moves in one trip.
struct Run {
    shared: Address,
    global: Address,
    mask: Reg,
    /// False in the threads that a small buffer has no run for.
    exists: Reg,
}

impl Lowerer<'_> {
    pub(super) fn load_runs(&mut self, op: LoadRuns) -> Result {
        if !self.f.target.has_tma() {
            return Err(self.unsupported(*op, ""));
        }
        self.for_each_run(*op, op.buffer(self.ir), RUN_BYTES, |f, run| {
            let (all, none) = (f.word(RUN_BYTES), f.word(0));
            let (valid, width) = (Some(f.select(run.mask, all, none)), CopyWidth::Sixteen { through_l1: false });
            f.emit_if(run.exists, Inst::CpAsync { dst: run.shared, src: run.global, width, valid });
        })?;
        [Inst::CpAsyncCommit, Inst::CpAsyncWait { pending: 0 }, Inst::FenceProxyAsync]
            .into_iter()
            .for_each(|inst| self.f.emit(inst));
        self.f.barrier();
        Ok(())
    }

    pub(super) fn store_runs(&mut self, op: StoreRuns) -> Result {
        let is_first_block = self.is_first_block(op.buffer(self.ir));
        let (bits, count) = if op.by_element(self.ir).0 { (self.bits(op.buffer(self.ir)), 1) } else { (32, 4) };
        self.for_each_run(*op, op.buffer(self.ir), bits / 8 * count, |f, run| {
            let (chunk, is_wanted) = (f.empty_chunk(bits, count as usize), f.and(run.exists, run.mask));
            let is_wanted = f.and(is_wanted, is_first_block);
            f.emit_if(is_wanted, Inst::Load { space: Space::Shared, chunk: chunk.clone(), address: run.shared });
            let space = Space::Global(GlobalHints::default());
            f.emit_if(is_wanted, Inst::Store { space, chunk, address: run.global });
        })
    }

    fn for_each_run(
        &mut self,
        op: Op,
        memdesc: Value,
        run_bytes: u32,
        copy: impl FnOnce(&mut Function, Run),
    ) -> Result {
        let ir = self.ir;
        let (buffer, space) = (self.buffer(op, memdesc)?, IndexSpace::new(memdesc.shape(ir)));
        let own = (0..space.bits()).map(|bit| 1 << bit).filter(|&step| buffer.byte_offset(step) != 0);
        let (within, steps): (Bases, Bases) = own.partition(|&step| step * buffer.element_bytes < run_bytes);
        let is_whole = within.iter().all(|&step| buffer.byte_offset(step) == step * buffer.element_bytes)
            && buffer.element_bytes << within.len() == run_bytes
            && steps.iter().all(|&step| buffer.byte_offset(step).is_multiple_of(run_bytes));
        if !is_whole {
            return Err(self.unsupported(op, " on a buffer that does not keep 16 bytes of a row together"));
        }
        let (threads, count) = (self.num_warps * WARP_SIZE, self.f.word(1 << steps.len()));
        let (rank, cut) = (self.rank(), self.cut_of_buffer(memdesc));
        let (zero, head) = (self.f.word(0), self.f.label());
        let counter = self.f.copy(zero);

        self.f.open_scope(ScopeKind::Other);
        self.f.emit(Inst::RolledLoop(head));
        let done = self.f.current(counter);
        let number = self.f.add(done, self.thread);
        let coordinates = [0, 1].map(|dim| {
            let along = |steps: &Bases| steps.iter().map(|&step| space.coordinate(step, dim)).collect::<Bases>();
            let [within, part] =
                [(number, &steps), (rank, &cut)].map(|(of, steps)| self.f.linear_map(of, &along(steps)));
            self.f.logic(BinaryOp::Or, within, part)
        });
        let &[ptr, mask] = &self.run_region(op, &coordinates, &[])?[..] else { unreachable!("the op was verified") };
        let offset = self.f.linear_map(number, &steps.iter().map(|&step| buffer.byte_offset(step)).collect::<Bases>());
        let (shared, global) = (self.f.add(buffer.base, offset), self.f.address(ptr));
        let exists = match 1 << steps.len() < threads {
            true => self.f.compare(Comparison::Lt, Ty::U32, number, count),
            false => self.f.boolean(true),
        };
        let shared = self.f.address(shared);
        copy(&mut self.f, Run { shared, global, mask, exists });

        let next = self.f.add_const(done, threads.into());
        let again = self.f.compare(Comparison::Lt, Ty::U32, next, count);
        self.f.place(again);
        self.f.assign(&[counter], &[next]);
        self.f.emit_if(again, Inst::Branch(head));
        self.f.close_scope();
        Ok(())
    }
}
