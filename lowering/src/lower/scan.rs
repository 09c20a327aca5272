//! Scans, from the lowest bits of the index to the highest, whichever threads those tell apart.
//!
//! Before each step, every element has its prefix within its run of the axis, and each run has a total. The step joins
//! neighbouring runs: two that are in different lanes, or all those whose totals one thread holds. What precedes a run is
//! collected in a carry, which is added to the run's elements at the end.
//!
//! Warps meet only once. At the first step between them each thread gets the totals of all, and joins those by itself.

use warploom_dialect::layout::{Bases, Layout, Level, apply};
use warploom_dialect::ops::Scan;

use super::combine::Combiner;
use super::reduce::{Tuples, bits_of, thread_bits};
use super::{Lowerer, Result};
use crate::ptx::{BinaryOp, Comparison, Reg, Regs, Ty};

/// What stays the same throughout one scan.
struct Scanner {
    combiner: Combiner,
    reverse: bool,
    /// The layout of the operands and the results.
    holders: Layout,
}

/// For each run that lies within one thread, the total of what precedes it.
struct Carry {
    values: Tuples,
    /// For each value, false in the threads where nothing precedes.
    exists: Vec<Reg>,
}

/// What a step makes of the totals of its runs.
struct Joined {
    /// For each run, the total of those before it in the step. That of the first run means nothing.
    preceding: Tuples,
    totals: Tuples,
}

impl Lowerer<'_> {
    pub(super) fn scan(&mut self, op: Scan) -> Result {
        let (ir, elements) = (self.ir, self.tuples(op.srcs(self.ir)));
        let holders = elements.layout.clone();
        let axis = holders.space.mask(op.axis(ir) as usize);
        let across_warps = axis & (holders.mask(Level::Warp) | holders.mask(Level::Block));
        let own_bits = lowest_in_registers(&holders, axis);
        let scanner = &Scanner { combiner: Combiner::of(ir, *op), reverse: op.reverse(ir), holders };

        let mut prefixes = self.scan_registers(scanner, elements, own_bits, None)?;
        let mut totals = prefixes.part(own_bits, scanner.last_run(own_bits));
        // A run of one element is its own carry, so that a thread holds one value for it and not two. A region with effects
        // is spared that, since it would see more sums that are no prefix, and might find them to overflow.
        let is_own_carry = own_bits == 0 && !scanner.combiner.has_effects;
        let mut carry =
            Carry { exists: vec![self.f.boolean(is_own_carry); totals.items.len()], values: totals.clone() };
        let (mut bits_left, mut gathered) = (axis & !own_bits, 0);
        while let Some(bit) = bits_of(bits_left).next() {
            if bit & across_warps != 0 && gathered == 0 {
                gathered = across_warps;
                // Left to their first use, the carries would hold all their terms in registers across the barrier.
                carry.values.items.iter().flatten().for_each(|&reg| self.f.place(reg));
                totals = self.exchange_tuples(*op, &totals, totals.layout.gathered(gathered))?;
            }
            let is_between_lanes = totals.layout.mask(Level::Lane) & bit != 0;
            let bits = if is_between_lanes { bit } else { lowest_in_registers(&totals.layout, bits_left) };
            let later_bits = bits_left & !bits;
            let joined = match is_between_lanes {
                true => self.join_lanes(scanner, &totals, bit, later_bits)?,
                false => self.join_registers(scanner, totals, bits, later_bits)?,
            };
            let preceding = self.own_part(joined.preceding, &scanner.holders, gathered & bits_left);
            self.extend_carry(scanner, &mut carry, &preceding, bits)?;
            (totals, bits_left) = (joined.totals, later_bits);
        }
        if is_own_carry {
            prefixes = carry.values;
        } else {
            self.add_carry(scanner, &carry, &mut prefixes)?;
        }
        op.outs(ir).iter().enumerate().for_each(|(operand, &out)| self.define(out, prefixes.column(operand)));
        Ok(())
    }

    /// Running totals along the index bits of `bits`, which all tell registers apart.
    ///
    /// With `later_bits`, the last is right only where another run follows along those.
    fn scan_registers(
        &mut self,
        scanner: &Scanner,
        mut tuples: Tuples,
        bits: u32,
        later_bits: Option<u32>,
    ) -> Result<Tuples> {
        let (layout, runs, always) = (&tuples.layout, scanner.runs_in_order(bits), self.f.boolean(true));
        let outer = layout.collapsed(bits);
        for start in (0..outer.registers()).map(|register| outer.element(register)) {
            for pair in runs.windows(2) {
                let is_needed = match later_bits.filter(|_| pair[1] == scanner.last_run(bits)) {
                    Some(later_bits) => self.is_not_in_run(layout, start, later_bits, scanner.last_run(later_bits)),
                    None => always,
                };
                let [earlier, later] = [pair[0], pair[1]].map(|run| layout.register_of(start | run));
                let both = [&tuples.items[earlier], &tuples.items[later]];
                tuples.items[later] = self.combine(scanner.combiner, both, layout, is_needed)?;
            }
        }
        Ok(tuples)
    }

    fn join_registers(&mut self, scanner: &Scanner, totals: Tuples, bits: u32, later_bits: u32) -> Result<Joined> {
        let running = self.scan_registers(scanner, totals, bits, Some(later_bits))?;
        let (layout, runs, mut preceding) = (&running.layout, scanner.runs_in_order(bits), running.clone());
        for start in (0..layout.registers()).map(|register| layout.element(register)).filter(|index| index & bits == 0)
        {
            for pair in runs.windows(2) {
                preceding.items[layout.register_of(start | pair[1])] = running.at(start | pair[0]).clone();
            }
        }
        Ok(Joined { preceding, totals: running.part(bits, scanner.last_run(bits)) })
    }

    fn join_lanes(&mut self, scanner: &Scanner, totals: &Tuples, bit: u32, later_bits: u32) -> Result<Joined> {
        let (layout, theirs) = (totals.layout.collapsed(bit), self.swap_between_lanes(totals, bit));
        let is_later = match scanner.combiner.monoid {
            // It commutes, so each lane may put its own total first.
            Some(_) => self.f.boolean(false),
            None => self.is_not_in_run(&totals.layout, 0, bit, scanner.first_run(bit)),
        };
        let [earlier, later] = self.in_order(is_later, &totals.items, &theirs);
        let mut items = Vec::new();
        for (register, pair) in earlier.iter().zip(&later).enumerate() {
            let index = layout.element(register);
            let is_followed = self.is_not_in_run(&layout, index, later_bits, scanner.last_run(later_bits));
            // Without effects, a total that nothing needs does no harm, and is not worth a test.
            let is_needed = if scanner.combiner.has_effects { is_followed } else { self.f.boolean(later_bits != 0) };
            items.push(self.combine(scanner.combiner, pair.into(), &layout, is_needed)?);
        }
        Ok(Joined { preceding: Tuples { layout: layout.clone(), items: theirs }, totals: Tuples { layout, items } })
    }

    /// Whether the thread's element at `index` of `layout` differs from `run` in the index bits of `bits`.
    fn is_not_in_run(&mut self, layout: &Layout, index: u32, bits: u32, run: u32) -> Reg {
        let in_threads = thread_bits(layout, bits);
        let differs_in_registers = (index ^ run) & bits & layout.mask(Level::Register) != 0;
        if differs_in_registers || in_threads == 0 {
            return self.f.boolean(differs_in_registers);
        }
        let thread = self.cluster_thread();
        let (own, other) = (self.f.logic_const(BinaryOp::And, thread, in_threads), thread_bits(layout, run));
        let other = self.f.word(other as u32);
        self.f.compare(Comparison::Ne, Ty::U32, own, other)
    }

    /// Of the tuples that were gathered along the index bits of `mask`, those that belong to this thread in `holders`.
    fn own_part(&mut self, mut tuples: Tuples, holders: &Layout, mask: u32) -> Tuples {
        for bit in bits_of(mask) {
            let is_set = self.holds_bit(holders, bit);
            let (upper, lower) = (tuples.part(bit, bit), tuples.part(bit, 0));
            tuples = Tuples { items: self.select_all(is_set, &upper.items, &lower.items), layout: lower.layout };
        }
        tuples
    }

    /// Puts `preceding` before the carries of all runs but the first of the step along `bits`.
    fn extend_carry(&mut self, scanner: &Scanner, carry: &mut Carry, preceding: &Tuples, bits: u32) -> Result {
        let Scanner { combiner, holders, .. } = scanner;
        for (register, (value, exists)) in carry.values.items.iter_mut().zip(&mut carry.exists).enumerate() {
            let index = carry.values.layout.element(register);
            let (preceding, is_later) =
                (preceding.at(index), self.is_not_in_run(holders, index, bits, scanner.first_run(bits)));
            let has_both = self.f.and(*exists, is_later);
            let both = self.combine(*combiner, [preceding, value], holders, has_both)?;
            let extended = self.select_tuple(is_later, &both, value);
            *value = self.select_tuple(*exists, &extended, preceding);
            *exists = self.f.logic(BinaryOp::Or, *exists, is_later);
            // An identity stands for a missing carry, which spares all later selects.
            if let Some(monoid) = combiner.monoid {
                let identity = self.f.constant(self.f.class(value[0]), monoid.identity);
                value[0] = self.f.select(*exists, value[0], identity);
                *exists = self.f.boolean(true);
            }
        }
        Ok(())
    }

    fn add_carry(&mut self, scanner: &Scanner, carry: &Carry, prefixes: &mut Tuples) -> Result {
        for (register, prefix) in prefixes.items.iter_mut().enumerate() {
            let run = carry.values.layout.register_of(scanner.holders.element(register));
            let (value, exists): (&Regs, Reg) = (&carry.values.items[run], carry.exists[run]);
            let added = self.combine(scanner.combiner, [value, prefix], &scanner.holders, exists)?;
            *prefix = self.select_tuple(exists, &added, prefix);
        }
        Ok(())
    }
}

impl Scanner {
    /// The values of the index bits of `bits`, in the order in which the scan meets them.
    fn runs_in_order(&self, bits: u32) -> Vec<u32> {
        let steps: Bases = bits_of(bits).collect();
        (0..1 << steps.len()).map(|number| apply(&steps, number) ^ self.first_run(bits)).collect()
    }

    fn first_run(&self, bits: u32) -> u32 {
        if self.reverse { bits } else { 0 }
    }

    fn last_run(&self, bits: u32) -> u32 {
        bits ^ self.first_run(bits)
    }
}

/// The lowest of `bits`, up to the first that does not tell registers apart.
fn lowest_in_registers(layout: &Layout, bits: u32) -> u32 {
    bits_of(bits).take_while(|bit| bit & layout.mask(Level::Register) != 0).sum()
}
