//! Warps with different roles: the consumers come first in the thread block, and the producer behind them.
//!
//! PTX manual, "setmaxnreg".

use warploom_dialect::budget::Budget;
use warploom_dialect::layout::WARP_SIZE;
use warploom_dialect::ops::{ResidentBlocks, Specialize};

use super::{Lowerer, Result};
use crate::ptx::{BinaryOp, Comparison, Expr, Inst, ScopeKind, Special, Team, Ty};

impl Lowerer<'_> {
    pub(super) fn specialize(&mut self, op: Specialize) -> Result {
        let ir = self.ir;
        let budget = self.budget.ok_or_else(|| self.unsupported(*op, ""))?;
        let (warp, producer) = (self.warp_number(), self.f.word(self.num_warps));
        let consumes = self.f.compare(Comparison::Lt, Ty::U32, warp, producer);
        let idles = self.f.compare(Comparison::Gt, Ty::U32, warp, producer);
        let (consumers, end) = (self.f.label(), self.f.label());
        self.f.emit_if(consumes, Inst::Branch(consumers));

        let trades = budget.consumer > budget.launch;
        if trades {
            // Registers move between whole warpgroups, so three warps are there only to give theirs away.
            self.f.emit(Inst::ShrinkRegisters(Budget::PRODUCER));
            self.f.emit_if(idles, Inst::Branch(end));
        }
        self.role(1, Team::Warp, |this| this.block(op.producer(ir).entry(ir)).map(drop))?;
        self.f.emit(Inst::Branch(end));

        self.f.emit(Inst::Label(consumers));
        if trades {
            self.f.emit(Inst::GrowRegisters(budget.consumer));
        }
        self.role(self.num_warps, Team::Threads(self.num_warps * WARP_SIZE), |this| {
            this.fill_pair_tables(*op)?;
            this.block(op.consumers(ir).entry(ir)).map(drop)
        })?;
        self.f.emit(Inst::Label(end));
        Ok(())
    }

    pub(super) fn role_barrier(&mut self) {
        if self.ir.num_ctas() > 1 {
            return self.cluster_barrier();
        }
        let consumers = self.ir.num_warps().unwrap_or(self.num_warps);
        self.f.emit(Inst::Barrier(Team::Roles((consumers + 1) * WARP_SIZE)));
    }

    pub(super) fn resident_blocks(&mut self, op: ResidentBlocks) {
        let multiprocessors = self.f.intern(Expr::Special(Special::Multiprocessors));
        let blocks = self.f.mul_const(multiprocessors, self.budget.map_or(1, |budget| budget.blocks).into());
        self.define(op.out(self.ir), [blocks]);
    }

    /// Lowers `code` as if its warps were the whole thread block.
    fn role(&mut self, warps: u32, team: Team, code: impl FnOnce(&mut Self) -> Result) -> Result {
        let outside = (self.thread, self.num_warps, self.f.team);
        let thread = self.f.logic_const(BinaryOp::And, self.thread, (warps * WARP_SIZE - 1).into());
        (self.thread, self.num_warps, self.f.team) = (thread, warps, team);
        // That of a scalar counts the warps.
        self.layouts.clear();
        self.f.open_scope(ScopeKind::Other);
        code(self)?;
        self.f.close_scope();
        (self.thread, self.num_warps, self.f.team) = outside;
        Ok(())
    }
}
