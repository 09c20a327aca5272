//! Scans, one index bit at a time from the lowest, whichever threads the bit tells apart.
//!
//! Before each step, every element holds its prefix within its run of the axis, and each run has a total. The step
//! joins neighbouring runs: the later one's prefixes take in the earlier one's total. Over steps between threads that
//! is collected once for each run, as a carry, and only then added to the elements.

use warploom_dialect::layout::{Layout, Level};
use warploom_dialect::ops::Scan;

use super::combine::Combiner;
use super::reduce::{Tuples, bits_of, thread_bits};
use super::{Lowerer, Result};
use crate::ptx::{BinaryOp, Comparison, Reg, Regs, Ty};

/// For each run, the total of what precedes it in other threads.
struct Carry {
    values: Tuples,
    /// False in the threads that nothing precedes.
    exists: Reg,
}

impl Lowerer<'_> {
    pub(super) fn scan(&mut self, op: Scan) -> Result {
        let (ir, reverse, combiner) = (self.ir, op.reverse(self.ir), Combiner::of(self.ir, *op));
        let (mut prefixes, mut totals) = (self.tuples(op.srcs(ir)), self.tuples(op.srcs(ir)));
        let (holders, always) = (prefixes.layout.clone(), self.f.boolean(true));
        let (mut carry, mut has_exchanged) = (None, false);
        let mut bits_left = holders.space.mask(op.axis(ir) as usize);
        for bit in bits_of(bits_left) {
            bits_left ^= bit;
            let layout = totals.layout.collapsed(bit);
            let (earlier_half, later_half) = if reverse { (bit, 0) } else { (0, bit) };
            let halves = |both: &Tuples| {
                let half =
                    |side| (0..layout.registers()).map(|at| both.at(layout.element(at) | side).clone()).collect();
                [half(earlier_half), half(later_half)]
            };

            let (earlier, later): (Vec<Regs>, Vec<Regs>);
            if thread_bits(&totals.layout, bit) != 0 {
                let is_set = self.holds_bit(&totals.layout, bit);
                let is_later = if reverse { self.f.not(is_set) } else { is_set };
                let passed_on = if totals.layout.mask(Level::Lane) & bit != 0 {
                    let theirs = self.swap_between_lanes(&totals, bit);
                    [earlier, later] = self.in_order(is_later, &totals.items, &theirs);
                    theirs
                } else {
                    if std::mem::replace(&mut has_exchanged, true) {
                        self.f.barrier();
                    }
                    [earlier, later] = halves(&self.gather_from_warps(*op, &totals, bit)?);
                    earlier.clone()
                };
                let passed_on = Tuples { layout: layout.clone(), items: passed_on };
                carry = Some(self.extend_carry(combiner, carry, passed_on, is_later, &holders)?);
            } else {
                self.add_carry(combiner, carry.take(), &mut prefixes)?;
                [earlier, later] = halves(&totals);
                for (register, prefix) in prefixes.items.iter_mut().enumerate() {
                    let index = holders.element(register);
                    if index & bit == later_half {
                        *prefix =
                            self.combine(combiner, [&earlier[layout.register_of(index)], prefix], &holders, always)?;
                    }
                }
            }

            let mut joined = Vec::new();
            for (register, pair) in earlier.iter().zip(&later).enumerate() {
                // A total only goes into the runs that follow it, so that of the last run is not needed.
                let is_followed = self.is_followed(&layout, register, bits_left, reverse);
                joined.push(self.combine(combiner, pair.into(), &layout, is_followed)?);
            }
            totals = Tuples { items: joined, layout };
        }
        self.add_carry(combiner, carry, &mut prefixes)?;
        op.outs(ir).iter().enumerate().for_each(|(operand, &out)| self.define(out, prefixes.column(operand)));
        Ok(())
    }

    /// Whether another run comes after the one in `register`, where the index bits of `run_bits` number the runs.
    fn is_followed(&mut self, layout: &Layout, register: usize, run_bits: u32, reverse: bool) -> Reg {
        let in_registers = run_bits & layout.mask(Level::Register);
        if layout.element(register) & in_registers != if reverse { 0 } else { in_registers } {
            return self.f.boolean(true);
        }
        let (thread, in_threads) = (self.cluster_thread(), thread_bits(layout, run_bits));
        let own_run = self.f.logic_const(BinaryOp::And, thread, in_threads);
        let last_run = self.f.word(if reverse { 0 } else { in_threads as u32 });
        self.f.compare(Comparison::Ne, Ty::U32, own_run, last_run)
    }

    /// Puts `preceding` before the carry, in the threads where `is_later` holds.
    fn extend_carry(
        &mut self,
        combiner: Combiner,
        carry: Option<Carry>,
        preceding: Tuples,
        is_later: Reg,
        holders: &Layout,
    ) -> Result<Carry> {
        let Some(Carry { values, exists }) = carry else { return Ok(Carry { values: preceding, exists: is_later }) };
        let has_both = self.f.and(exists, is_later);
        let pairs = preceding.items.iter().zip(&values.items);
        let both: Vec<Regs> =
            pairs.map(|pair| self.combine(combiner, pair.into(), holders, has_both)).collect::<Result<_>>()?;
        let extended = self.select_all(is_later, &both, &values.items);
        let items = self.select_all(exists, &extended, &preceding.items);
        Ok(Carry { values: Tuples { items, ..preceding }, exists: self.f.logic(BinaryOp::Or, exists, is_later) })
    }

    fn add_carry(&mut self, combiner: Combiner, carry: Option<Carry>, prefixes: &mut Tuples) -> Result {
        let Some(Carry { values, exists }) = carry else { return Ok(()) };
        let layout = &prefixes.layout;
        let add = |(register, prefix): (usize, &Regs)| {
            self.combine(combiner, [values.at(layout.element(register)), prefix], layout, exists)
        };
        let added: Vec<Regs> = prefixes.items.iter().enumerate().map(add).collect::<Result<_>>()?;
        prefixes.items = self.select_all(exists, &added, &prefixes.items);
        Ok(())
    }
}
