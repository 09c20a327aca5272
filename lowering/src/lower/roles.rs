//! Warps with different roles: the consumers come first in the thread block, and the producer after them.
//!
//! PTX manual, "setmaxnreg".

use warploom_dialect::layout::{GROUP_WARPS, WARP_SIZE};
use warploom_dialect::ops::{PassTurn, ResidentBlocks, Specialize, TakeTurn};
use warploom_dialect::{Block, Op, Opcode, Type, Value};
use warploom_passes::analysis::slice;

use super::{Lowerer, Result};
use crate::ptx::{BinaryOp, Comparison, Expr, Inst, Reg, ScopeKind, Special, Team, Ty};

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
            self.f.emit(Inst::ShrinkRegisters(budget.producer));
        }
        let warps = op.producer_warps(ir);
        if trades && warps == 1 {
            // Registers move between whole warpgroups, so three warps are there only to give theirs away.
            self.f.emit_if(idles, Inst::Branch(end));
        }
        self.role(warps, if warps == 1 { Team::Warp } else { Team::Producer(warps * WARP_SIZE) }, |this| {
            this.block_with_own_scalars(op, op.producer(ir).entry(ir))
        })?;
        if op.copies(ir).0 {
            // A thread's copies and arrivals must not outlive it.
            self.f.emit(Inst::CpAsyncCommit);
            self.f.emit(Inst::CpAsyncWait { pending: 0 });
        }
        self.f.emit(Inst::Branch(end));

        self.f.emit(Inst::Label(consumers));
        if trades {
            self.f.emit(Inst::GrowRegisters(budget.consumer));
        }
        self.role(self.num_warps, Team::Threads(self.num_warps * WARP_SIZE), |this| {
            this.fill_pair_tables(*op)?;
            this.block_with_own_scalars(op, op.consumers(ir).entry(ir))
        })?;
        self.f.emit(Inst::Label(end));
        Ok(())
    }

    /// Lowers the `body` of a role with copies of its own of the quotients that were computed for both, if they trade registers.
    ///
    /// `ptxas` keeps such a number in one register throughout, which must be among the producer's few and clear of the
    /// consumers' accumulators. It spills where there is none.
    fn block_with_own_scalars(&mut self, roles: Specialize, body: Block) -> Result {
        let ir = self.ir;
        let trades = self.budget.is_some_and(|budget| budget.consumer > budget.launch);
        // Other integers are in uniform registers, which the roles do not trade.
        let needs_a_division = |value: Value| {
            let sources = slice::sources(ir, [].into_iter(), [value].into_iter());
            sources
                .iter()
                .filter_map(|source| source.op(ir))
                .any(|op| matches!(op.opcode(ir), Opcode::DivUI | Opcode::RemUI))
        };
        let is_shared = |value: &Value| trades && value.ty(ir) == Type::I32 && !roles.defines_inside(ir, *value);
        let users = body.ops(ir).flat_map(|op| op.descendants(ir).into_iter().chain([op]));
        let mut shared: Vec<Value> = users.flat_map(|user| user.operands(ir)).copied().filter(is_shared).collect();
        shared.sort_unstable();
        shared.dedup();
        shared.retain(|&value| needs_a_division(value));

        // `ptxas` would undo a plain copy. It cannot know that this is zero, nor that it is the same in both roles.
        let multiprocessors = self.f.intern(Expr::Special(Special::Multiprocessors));
        let zero = self.f.shift(multiprocessors, if body == roles.producer(ir).entry(ir) { -30 } else { -31 });
        let originals: Vec<Reg> = shared.iter().map(|&value| self.scalar(value)).collect();
        for (&value, &original) in shared.iter().zip(&originals) {
            if self.f.as_const(original).is_none() {
                let copy = self.f.add(original, zero);
                self.f.place(copy);
                self.define(value, [copy]);
            }
        }
        self.block(body)?;
        shared.into_iter().zip(originals).for_each(|(value, original)| self.define(value, [original]));
        Ok(())
    }

    pub(super) fn role_barrier(&mut self, op: Op) {
        if self.ir.num_ctas() > 1 {
            return self.cluster_barrier();
        }
        let consumers = self.ir.num_warps().unwrap_or(self.num_warps);
        let producer = op
            .ancestors(self.ir)
            .find_map(|outer| outer.view::<Specialize>(self.ir))
            .map_or(1, |roles| roles.producer_warps(self.ir));
        self.f.emit(Inst::Barrier(Team::Roles((consumers + producer) * WARP_SIZE)));
    }

    /// Each warpgroup has a barrier, at which it waits and the other one arrives.
    pub(super) fn take_turn(&mut self, op: TakeTurn) {
        let is_first = self.is_first_warpgroup();
        self.f.emit_if(is_first, Inst::Turn { warpgroup: 0, waits: true });
        if !op.only_first(self.ir).0 {
            self.f.emit_unless(is_first, Inst::Turn { warpgroup: 1, waits: true });
        }
    }

    pub(super) fn pass_turn(&mut self, op: PassTurn) {
        let is_first = self.is_first_warpgroup();
        self.f.emit_unless(is_first, Inst::Turn { warpgroup: 0, waits: false });
        if !op.only_second(self.ir).0 {
            self.f.emit_if(is_first, Inst::Turn { warpgroup: 1, waits: false });
        }
    }

    fn is_first_warpgroup(&mut self) -> Reg {
        let warp = self.warp_number();
        self.f.none_set(warp, GROUP_WARPS.into())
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
        // Layouts count the warps.
        self.layouts.clear();
        self.f.open_scope(ScopeKind::Other);
        code(self)?;
        self.f.close_scope();
        (self.thread, self.num_warps, self.f.team) = outside;
        Ok(())
    }
}
