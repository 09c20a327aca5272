//! Reductions, one index bit at a time: within each thread, then by shuffles, then through shared memory.

use warploom_dialect::layout::{Layout, Level};
use warploom_dialect::ops::Reduce;
use warploom_dialect::{Op, Value};
use warploom_passes::analysis::buffers::reduction_across_warps;

use super::combine::Combiner;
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

/// The bits of a thread's number in its cluster that stand for the index bits of `mask`.
pub(super) fn thread_bits(layout: &Layout, mask: u32) -> u64 {
    let bases = layout.cluster_thread();
    bases.iter().enumerate().filter(|&(_, basis)| basis & mask != 0).map(|(position, _)| 1 << position).sum()
}

impl Lowerer<'_> {
    pub(super) fn reduce(&mut self, op: Reduce) -> Result {
        let ir = self.ir;
        let mut partial = self.tuples(op.srcs(ir));
        let axis = partial.layout.space.mask(op.axis(ir) as usize);
        let (_, across_warps) = reduction_across_warps(&partial.layout, axis);

        let combiner = Combiner::of(ir, *op);
        partial = self.fold_registers(combiner, partial, axis)?;
        // Left to their first use, these could come after a wait, and would hold all their terms in registers until then.
        partial.items.iter().flatten().for_each(|&reg| self.f.place(reg));
        for bit in bits_of(axis & partial.layout.mask(Level::Lane)) {
            partial = self.fold_lanes(combiner, partial, bit)?;
        }
        if across_warps != 0 {
            let gathered = self.gather_from_warps(*op, &partial, across_warps)?;
            partial = self.fold_registers(combiner, gathered, axis)?;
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

    /// Combines what each thread holds along the index bits of `mask`, as a tree.
    fn fold_registers(&mut self, combiner: Combiner, mut tuples: Tuples, mask: u32) -> Result<Tuples> {
        let always = self.f.boolean(true);
        for bit in bits_of(mask & tuples.layout.mask(Level::Register)) {
            let layout = tuples.layout.collapsed(bit);
            let fold = |register| {
                let at = layout.element(register);
                self.combine(combiner, [tuples.at(at), tuples.at(at | bit)], &layout, always)
            };
            tuples = Tuples { items: (0..layout.registers()).map(fold).collect::<Result<_>>()?, layout };
        }
        Ok(tuples)
    }

    /// Combines the tuples of each two lanes that differ in the index bit `bit`. Both get the result.
    fn fold_lanes(&mut self, combiner: Combiner, tuples: Tuples, bit: u32) -> Result<Tuples> {
        let (layout, always) = (tuples.layout.collapsed(bit), self.f.boolean(true));
        let theirs = self.swap_between_lanes(&tuples, bit);
        // Each lane may put its own tuple first, unless an effect could tell the two orders apart.
        let is_second = if combiner.has_effects { self.holds_bit(&tuples.layout, bit) } else { self.f.boolean(false) };
        let [first, second] = self.in_order(is_second, &tuples.items, &theirs);
        let items = first.iter().zip(&second).map(|pair| self.combine(combiner, pair.into(), &layout, always));
        Ok(Tuples { items: items.collect::<Result<_>>()?, layout })
    }

    /// Whether the index bit `bit`, which tells threads apart in `layout`, is set in this thread's elements.
    pub(super) fn holds_bit(&mut self, layout: &Layout, bit: u32) -> Reg {
        let thread = self.cluster_thread();
        self.f.any_set(thread, thread_bits(layout, bit))
    }

    /// A thread's `own` tuples and then `theirs`, or the other way round where `is_second` holds.
    pub(super) fn in_order(&mut self, is_second: Reg, own: &[Regs], theirs: &[Regs]) -> [Vec<Regs>; 2] {
        [self.select_all(is_second, theirs, own), self.select_all(is_second, own, theirs)]
    }

    pub(super) fn select_all(&mut self, condition: Reg, if_true: &[Regs], if_false: &[Regs]) -> Vec<Regs> {
        let mut select =
            |(a, b): (&Regs, &Regs)| a.iter().zip(b).map(|(&a, &b)| self.f.select(condition, a, b)).collect();
        if_true.iter().zip(if_false).map(&mut select).collect()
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
