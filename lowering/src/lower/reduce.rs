//! Reductions: within each thread, then among the lanes of each warp, then through one exchange between warps.

use std::rc::Rc;

use warploom_dialect::layout::{Exchange, Layout, Level};
use warploom_dialect::ops::Reduce;
use warploom_dialect::{Op, Value};
use warploom_passes::analysis::buffers::reduction_across_warps;

use super::combine::Combiner;
use super::shape::rearranged;
use super::{Lowerer, Result};
use crate::ptx::{Reg, Regs, ShuffleMode};

/// After the exchange a thread combines this many warps' tuples for each result by itself, and lanes share the rest.
const WARPS_FOR_A_THREAD: usize = 4;
/// With no more tuples than this in all, a round of shuffles would take longer than combining them in each thread.
const FEW_TUPLES: usize = 8;

/// The operands of a reduction or a scan side by side: for each register of `layout`, one value of each.
#[derive(Clone)]
pub(super) struct Tuples {
    pub layout: Layout,
    pub items: Vec<Regs>,
}

impl Tuples {
    fn of_columns(columns: &[Rc<[Reg]>], layout: Layout) -> Self {
        let items = (0..layout.registers()).map(|register| columns.iter().map(|regs| regs[register]).collect());
        Self { items: items.collect(), layout }
    }

    /// The tuple that a thread holds for `index`.
    pub fn at(&self, index: u32) -> &Regs {
        &self.items[self.layout.register_of(index)]
    }

    /// The tuples in which the index bits of `bits`, which tell registers apart, are as in `value`.
    pub fn part(&self, bits: u32, value: u32) -> Self {
        let layout = self.layout.collapsed(bits);
        let items = (0..layout.registers()).map(|register| self.at(layout.element(register) | value).clone());
        Self { items: items.collect(), layout }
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
        let (within_warps, across_warps) = reduction_across_warps(&partial.layout, axis);

        let combiner = Combiner::of(ir, *op);
        partial = self.narrow_extremes(op, combiner, axis).unwrap_or(partial);
        partial = self.fold_registers(combiner, partial, axis)?;
        // Left to their first use, these could come after a wait, and would hold all their terms in registers until then.
        partial.items.iter().flatten().for_each(|&reg| self.f.place(reg));
        let gathered = partial.layout.collapsed(within_warps).gathered(across_warps);
        let results = gathered.collapsed(axis);
        partial = self.fold_warp(combiner, partial, axis, across_warps != 0)?;
        let mut lanes_may_differ = false;
        if across_warps != 0 {
            let layout = if combiner.has_effects { gathered } else { shared_among_lanes(gathered, across_warps) };
            // Each lane puts its own tuple first, and any other region may round differently in the two orders.
            lanes_may_differ = combiner.monoid.is_none() && layout.mask(Level::Lane) & axis != 0;
            let exchanged = self.exchange_tuples(*op, &partial, layout)?;
            partial = self.fold_registers(combiner, exchanged, axis)?;
            partial = self.fold_warp(combiner, partial, axis, false)?;
        }
        if lanes_may_differ || partial.layout.lane != results.lane {
            partial = self.collect_from_lanes(&partial, results);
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
        Tuples::of_columns(&columns, layout)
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
        if_true.iter().zip(if_false).map(|(a, b)| self.select_tuple(condition, a, b)).collect()
    }

    pub(super) fn select_tuple(&mut self, condition: Reg, if_true: &Regs, if_false: &Regs) -> Regs {
        if_true.iter().zip(if_false).map(|(&a, &b)| self.f.select(condition, a, b)).collect()
    }

    /// The tuples of the lane that differs from this one in the index bit `bit`.
    pub(super) fn swap_between_lanes(&mut self, tuples: &Tuples, bit: u32) -> Vec<Regs> {
        let lane = self.f.word(1 << tuples.layout.lane.iter().take_while(|&&basis| basis != bit).count());
        let mut swap =
            |item: &Regs| item.iter().map(|&reg| self.f.shuffle(ShuffleMode::Butterfly, reg, lane)).collect();
        tuples.items.iter().map(&mut swap).collect()
    }

    /// `tuples` in `layout`, by way of the scratch space of `op`.
    pub(super) fn exchange_tuples(&mut self, op: Op, tuples: &Tuples, layout: Layout) -> Result<Tuples> {
        let operands = op.operands(self.ir);
        let columns: Vec<Vec<Reg>> = (0..operands.len()).map(|operand| tuples.column(operand)).collect();
        let tensors: Vec<_> =
            columns.iter().zip(operands).map(|(regs, &value)| (&regs[..], self.bits(value))).collect();
        let columns = self.exchange_all(op, &tensors, (&tuples.layout, &layout), Exchange::plan_gathering)?;
        Ok(Tuples::of_columns(&columns, layout))
    }
}

/// `gathered` has the index bits of `across_warps` in its first registers. Moves some to lanes that would hold copies.
fn shared_among_lanes(mut gathered: Layout, across_warps: u32) -> Layout {
    if gathered.registers() <= FEW_TUPLES {
        return gathered;
    }
    let kept = WARPS_FOR_A_THREAD.ilog2() as usize;
    let surplus = (across_warps.count_ones() as usize).saturating_sub(kept);
    for lane in gathered.lane.iter_mut().filter(|basis| **basis == 0).take(surplus) {
        *lane = gathered.register.remove(kept);
    }
    gathered
}
