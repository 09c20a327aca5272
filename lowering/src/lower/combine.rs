//! Running the region of a reduction or a scan.
//!
//! The region is scalar code, but each thread runs it on values of its own. A region that only computes runs in every
//! thread, and the results that are not needed are dropped. One that asserts, prints, loops or touches memory is
//! branched around instead, so that it never sees a combination that is no part of a result.

use warploom_dialect::layout::Layout;
use warploom_dialect::{Ir, Op, Opcode, Traits};
use warploom_passes::analysis::monoid::Monoid;

use super::{Lowerer, Result};
use crate::ptx::{Reg, Regs};

#[derive(Clone, Copy)]
pub(super) struct Combiner {
    pub op: Op,
    /// Whether running it on a combination that is dropped could be noticed.
    pub has_effects: bool,
    pub monoid: Option<Monoid>,
}

impl Combiner {
    pub fn of(ir: &Ir, op: Op) -> Self {
        let mut has_effects = false;
        op.walk(ir, &mut |inner| {
            // On arbitrary values, a loop might never end.
            let is_loop = matches!(inner.opcode(ir), Opcode::For | Opcode::While);
            has_effects |= is_loop || inner.own_effects(ir).intersects(Traits::EFFECTS);
        });
        Self { op, has_effects, monoid: Monoid::of(ir, op) }
    }
}

impl Lowerer<'_> {
    /// Combines two tuples, in the threads where `is_needed` holds. In the others the result means nothing.
    ///
    /// Threads that hold copies in `holders` have the same tuples. One of them prints and stores for all.
    pub(super) fn combine(
        &mut self,
        combiner: Combiner,
        [first, second]: [&Regs; 2],
        holders: &Layout,
        is_needed: Reg,
    ) -> Result<Regs> {
        if self.f.as_const(is_needed) == Some(0) {
            return Ok(second.clone());
        }
        if !combiner.has_effects {
            return self.run_region(combiner.op, first, second);
        }
        let is_first_copy = self.is_first_in_cluster(holders);
        let outer_leader = self.region_leader.replace(is_first_copy);
        let variables: Regs = second.iter().map(|&reg| self.f.copy(reg)).collect();
        let outcome = self.only_where(is_needed, |this| {
            let results = this.run_region(combiner.op, first, second)?;
            this.f.assign(&variables, &results);
            if this.f.scope_meets_other_threads() {
                return Err(this.unsupported(combiner.op, " whose region has effects, and also needs other threads,"));
            }
            Ok(())
        });
        self.region_leader = outer_leader;
        outcome.map(|()| variables.iter().map(|&reg| self.f.current(reg)).collect())
    }

    /// Runs the region of `op` in all threads that get here, with `first` and then `second` as its arguments.
    pub(super) fn run_region(&mut self, op: Op, first: &[Reg], second: &[Reg]) -> Result<Regs> {
        let body = op.regions(self.ir)[0].entry(self.ir);
        body.args(self.ir).iter().zip(first.iter().chain(second)).for_each(|(&arg, &reg)| self.define(arg, [reg]));
        Ok(self.block(body)?.iter().map(|&result| self.scalar(result)).collect())
    }
}
