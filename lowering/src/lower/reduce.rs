//! Reductions, one index bit at a time: within each thread, then by shuffles, then through shared memory.

use warploom_dialect::layout::{Layout, Level};
use warploom_dialect::ops::Reduce;
use warploom_dialect::{Op, Value};
use warploom_passes::analysis::buffers::reduction_across_warps;

use super::shape::rearranged;
use super::{Lowerer, Result};
use crate::ptx::{Reg, Regs, ShuffleMode};

/// The operands of a reduction or a scan side by side: for each register of `layout`, one value of each.
pub(super) struct Tuples {
    pub layout: Layout,
    pub items: Vec<Regs>,
}

impl Tuples {
    /// The tuple that a thread holds for `index`.
    pub fn at(&self, index: u32) -> &Regs {
        &self.items[self.layout.register_of(index)]
    }

    /// One operand's registers.
    pub fn column(&self, operand: usize) -> Vec<Reg> {
        self.items.iter().map(|item| item[operand]).collect()
    }
}

/// The set bits of `mask`, from the lowest.
pub(super) fn bits_of(mask: u32) -> impl Iterator<Item = u32> {
    (0..32).map(|bit| 1 << bit).filter(move |bit| mask & bit != 0)
}

impl Lowerer<'_> {
    pub(super) fn reduce(&mut self, op: Reduce) -> Result {
        let ir = self.ir;
        let mut partial = self.tuples(op.srcs(ir));
        let axis = partial.layout.space.mask(op.axis(ir) as usize);
        let (_, across_warps) = reduction_across_warps(&partial.layout, axis);

        partial = self.fold_registers(*op, partial, axis)?;
        for bit in bits_of(axis & partial.layout.mask(Level::Lane)) {
            let theirs = self.swap_between_lanes(&partial, bit);
            let combined = partial.items.iter().zip(&theirs).map(|(own, theirs)| self.combine(*op, own, theirs));
            partial = Tuples { items: combined.collect::<Result<_>>()?, layout: partial.layout.collapsed(bit) };
        }
        if across_warps != 0 {
            let gathered = self.gather_from_warps(*op, &partial, across_warps)?;
            partial = self.fold_registers(*op, gathered, axis)?;
        }

        let expanded = partial.layout.space.clone();
        for (operand, &out) in op.outs(ir).iter().enumerate() {
            let to = self.layout(out);
            let with_axis = |index: u32| {
                let mut coordinates = to.space.coordinates(index);
                coordinates.insert(op.axis(ir) as usize, 0);
                expanded.index(&coordinates)
            };
            self.define(out, rearranged(&partial.column(operand), &partial.layout, &to, with_axis));
        }
        Ok(())
    }

    pub(super) fn tuples(&mut self, operands: &[Value]) -> Tuples {
        let layout = Layout::clone(&self.layout(operands[0]));
        let columns: Vec<_> = operands.iter().map(|&operand| self.regs(operand)).collect();
        let items = (0..layout.registers()).map(|register| columns.iter().map(|regs| regs[register]).collect());
        Tuples { items: items.collect(), layout }
    }

    /// Runs the region of `op` on two tuples.
    pub(super) fn combine(&mut self, op: Op, first: &[Reg], second: &[Reg]) -> Result<Regs> {
        let body = op.regions(self.ir)[0].entry(self.ir);
        body.args(self.ir).iter().zip(first.iter().chain(second)).for_each(|(&arg, &reg)| self.define(arg, [reg]));
        Ok(self.block(body)?.iter().map(|&result| self.scalar(result)).collect())
    }

    /// Combines what each thread holds along the index bits of `mask`, as a tree.
    pub(super) fn fold_registers(&mut self, op: Op, mut tuples: Tuples, mask: u32) -> Result<Tuples> {
        for bit in bits_of(mask & tuples.layout.mask(Level::Register)) {
            let layout = tuples.layout.collapsed(bit);
            let pair = |register| layout.element(register);
            let items =
                (0..layout.registers()).map(pair).map(|at| self.combine(op, tuples.at(at), tuples.at(at | bit)));
            tuples = Tuples { items: items.collect::<Result<_>>()?, layout };
        }
        Ok(tuples)
    }

    /// The tuples of the lane that differs from this one in the index bit `bit`.
    pub(super) fn swap_between_lanes(&mut self, tuples: &Tuples, bit: u32) -> Vec<Regs> {
        let lane = self.f.word(1 << tuples.layout.lane.iter().take_while(|&&basis| basis != bit).count());
        let mut swap =
            |item: &Regs| item.iter().map(|&reg| self.f.shuffle(ShuffleMode::Butterfly, reg, lane)).collect();
        tuples.items.iter().map(&mut swap).collect()
    }

    /// Gives each thread the tuples of the warps that differ from its own in the index bits of `mask`.
    pub(super) fn gather_from_warps(&mut self, op: Op, tuples: &Tuples, mask: u32) -> Result<Tuples> {
        let layout = tuples.layout.gathered(mask);
        let mut items = vec![Regs::new(); layout.registers()];
        for (index, &operand) in op.operands(self.ir).iter().enumerate() {
            if index > 0 {
                self.f.barrier();
            }
            let column = self.exchange(op, &tuples.column(index), self.bits(operand), &tuples.layout, &layout)?;
            items.iter_mut().zip(column.iter()).for_each(|(item, &reg)| item.push(reg));
        }
        Ok(Tuples { layout, items })
    }
}
