//! mbarriers: counters in shared memory that asynchronous work arrives at and that threads wait on.

use warploom_dialect::layout::WARP_SIZE;
use warploom_dialect::ops::{BarrierExpect, CopiesArrive, InitBarrier, InvalBarrier, Release, WaitBarrier};
use warploom_dialect::{Op, Type, Value};

use super::{Lowerer, Result};
use crate::ptx::{Address, BinaryOp, Bulk, Class, Expr, Inst, Reg, Team};

impl Lowerer<'_> {
    pub(super) fn warp_number(&mut self) -> Reg {
        let warp = self.f.shift(self.thread, -(WARP_SIZE.ilog2() as i32));
        if self.num_warps == 1 { self.f.word(0) } else { self.f.intern(Expr::Uniform(warp)) }
    }

    /// True throughout the block's first warp.
    pub(super) fn is_first_warp(&mut self) -> Reg {
        let warp = self.warp_number();
        self.f.none_set(warp, u32::MAX.into())
    }

    /// True in the one thread that issues what the whole block issues once. Choosing it by `elect` tells the assembler
    /// that it is alone.
    pub(super) fn is_leader(&mut self) -> Reg {
        let (is_first_warp, is_elected) = (self.is_first_warp(), self.f.intern(Expr::Elect));
        self.f.and(is_first_warp, is_elected)
    }

    /// Emits `inst` in the leader, if `predicate` holds.
    pub(super) fn lead(&mut self, predicate: Option<Value>, inst: Bulk) {
        let (is_leader, wanted) = (self.is_leader(), self.enabled(predicate, 0));
        let issues = self.f.and(is_leader, wanted);
        self.f.emit_if(issues, Inst::Bulk(inst));
    }

    pub(super) fn mbarrier(&mut self, op: Op, memdesc: Value) -> Result<Address> {
        if !self.f.target.has_tma() {
            return Err(self.unsupported(op, ""));
        }
        if memdesc.element(self.ir) != Type::I64 {
            return Err(self.unsupported_type(op, memdesc));
        }
        Ok(self.f.address(self.scalar(memdesc)))
    }

    pub(super) fn init_barrier(&mut self, op: InitBarrier) -> Result {
        let barrier = self.mbarrier(*op, op.barrier(self.ir))?;
        self.lead(None, Bulk::InitBarrier { barrier, count: op.count(self.ir) });
        Ok(())
    }

    pub(super) fn inval_barrier(&mut self, op: InvalBarrier) -> Result {
        let barrier = self.mbarrier(*op, op.barrier(self.ir))?;
        self.lead(None, Bulk::InvalBarrier { barrier });
        Ok(())
    }

    pub(super) fn barrier_expect(&mut self, op: BarrierExpect) -> Result {
        let barrier = self.mbarrier(*op, op.barrier(self.ir))?;
        self.lead(Some(op.predicate(self.ir)), Bulk::ArriveExpecting { barrier, bytes: op.bytes(self.ir) });
        Ok(())
    }

    pub(super) fn copies_arrive(&mut self, op: CopiesArrive) -> Result {
        let barrier = self.mbarrier(*op, op.barrier(self.ir))?;
        self.f.emit(Inst::Bulk(Bulk::CopiesArrive { barrier }));
        Ok(())
    }

    /// Lane `i` of each warp arrives in thread block `i`.
    pub(super) fn release(&mut self, op: Release) -> Result {
        let ir = self.ir;
        let (mut barrier, is_remote) = (self.mbarrier(*op, op.barrier(ir))?, op.cluster(ir).0 && ir.num_ctas() > 1);
        if op.each_thread(ir).0 && !is_remote {
            self.f.emit_if(self.scalar(op.predicate(ir)), Inst::Bulk(Bulk::Arrive { barrier, is_remote }));
            return Ok(());
        }
        let blocks = if is_remote { ir.num_ctas() } else { 1 };
        if is_remote {
            let rank = self.f.logic_const(BinaryOp::And, self.thread, (blocks - 1).into());
            barrier.base = self.f.intern(Expr::InBlock { address: barrier.base, rank });
        }
        let has_a_block = self.f.none_set(self.thread, (WARP_SIZE - blocks).into());
        let arrives = self.f.and(has_a_block, self.scalar(op.predicate(ir)));
        self.f.emit(Inst::Barrier(Team::Warp));
        self.f.emit_if(arrives, Inst::Bulk(Bulk::Arrive { barrier, is_remote }));
        Ok(())
    }

    pub(super) fn wait_barrier(&mut self, op: WaitBarrier) -> Result {
        let (barrier, parity) = (self.mbarrier(*op, op.barrier(self.ir))?, self.scalar(op.phase(self.ir)));
        let (waits, done) = (self.enabled(op.predicate(self.ir), 0), self.f.variable(Class::Pred));
        let attempt = Inst::Bulk(Bulk::TryWait { done, barrier, parity });
        let (again, end) = (self.f.label(), self.f.label());
        self.f.place_inputs(&attempt);
        self.f.emit_unless(waits, Inst::Branch(end));
        self.f.emit(Inst::Label(again));
        self.f.emit(attempt);
        self.f.emit_unless(done, Inst::Branch(again));
        self.f.emit(Inst::Label(end));
        Ok(())
    }
}
