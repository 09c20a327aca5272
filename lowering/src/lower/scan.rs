//! Scans, one index bit at a time from the lowest, whichever threads the bit tells apart.
//!
//! Before each step, every element holds its prefix within its run of the axis, and each run has a total. The step
//! joins neighbouring runs: the later one's prefixes take in the earlier one's total. Over steps between threads that
//! is collected once for each run, as a carry, and only then added to the elements.

use warploom_dialect::Op;
use warploom_dialect::layout::Level;
use warploom_dialect::ops::Scan;

use super::reduce::{Tuples, bits_of};
use super::{Lowerer, Result};
use crate::ptx::{BinaryOp, Reg, Regs};

/// For each run, the total of what precedes it in other threads.
struct Carry {
    values: Tuples,
    /// False in the threads that nothing precedes.
    exists: Reg,
}

impl Lowerer<'_> {
    pub(super) fn scan(&mut self, op: Scan) -> Result {
        let (ir, reverse) = (self.ir, op.reverse(self.ir));
        let (mut prefixes, mut totals) = (self.tuples(op.srcs(ir)), self.tuples(op.srcs(ir)));
        let (mut carry, mut has_exchanged) = (None, false);
        for bit in bits_of(prefixes.layout.space.mask(op.axis(ir) as usize)) {
            let layout = totals.layout.collapsed(bit);
            let (earlier_half, later_half) = if reverse { (bit, 0) } else { (0, bit) };
            let halves = |both: &Tuples| {
                let half =
                    |side| (0..layout.registers()).map(|at| both.at(layout.element(at) | side).clone()).collect();
                (half(earlier_half), half(later_half))
            };

            let (earlier, later): (Vec<Regs>, Vec<Regs>);
            if let Some(position) = totals.layout.cluster_thread().iter().position(|&basis| basis == bit) {
                let thread = self.cluster_thread();
                let is_set = self.f.any_set(thread, 1 << position);
                let is_later = if reverse { self.f.not(is_set) } else { is_set };
                let passed_on = if totals.layout.mask(Level::Lane) & bit != 0 {
                    let theirs = self.swap_between_lanes(&totals, bit);
                    earlier = self.select_all(is_later, &theirs, &totals.items);
                    later = self.select_all(is_later, &totals.items, &theirs);
                    theirs
                } else {
                    if std::mem::replace(&mut has_exchanged, true) {
                        self.f.barrier();
                    }
                    (earlier, later) = halves(&self.gather_from_warps(*op, &totals, bit)?);
                    earlier.clone()
                };
                let passed_on = Tuples { layout: layout.clone(), items: passed_on };
                carry = Some(self.extend_carry(*op, carry, passed_on, is_later)?);
            } else {
                self.add_carry(*op, carry.take(), &mut prefixes)?;
                (earlier, later) = halves(&totals);
                for (register, prefix) in prefixes.items.iter_mut().enumerate() {
                    let index = prefixes.layout.element(register);
                    if index & bit == later_half {
                        *prefix = self.combine(*op, &earlier[layout.register_of(index)], prefix)?;
                    }
                }
            }
            let joined = earlier.iter().zip(&later).map(|(earlier, later)| self.combine(*op, earlier, later));
            totals = Tuples { items: joined.collect::<Result<_>>()?, layout };
        }
        self.add_carry(*op, carry, &mut prefixes)?;
        op.outs(ir).iter().enumerate().for_each(|(operand, &out)| self.define(out, prefixes.column(operand)));
        Ok(())
    }

    /// Puts `preceding` in front of the carry, in the threads where `is_later` holds.
    fn extend_carry(&mut self, op: Op, carry: Option<Carry>, preceding: Tuples, is_later: Reg) -> Result<Carry> {
        let Some(Carry { values, exists }) = carry else { return Ok(Carry { values: preceding, exists: is_later }) };
        let both = preceding.items.iter().zip(&values.items).map(|(first, second)| self.combine(op, first, second));
        let both: Vec<Regs> = both.collect::<Result<_>>()?;
        let extended = self.select_all(is_later, &both, &values.items);
        let items = self.select_all(exists, &extended, &preceding.items);
        Ok(Carry { values: Tuples { items, ..preceding }, exists: self.f.logic(BinaryOp::Or, exists, is_later) })
    }

    fn add_carry(&mut self, op: Op, carry: Option<Carry>, prefixes: &mut Tuples) -> Result {
        let Some(Carry { values, exists }) = carry else { return Ok(()) };
        let add =
            |(register, prefix): (usize, &Regs)| self.combine(op, values.at(prefixes.layout.element(register)), prefix);
        let added: Vec<Regs> = prefixes.items.iter().enumerate().map(add).collect::<Result<_>>()?;
        prefixes.items = self.select_all(exists, &added, &prefixes.items);
        Ok(())
    }

    fn select_all(&mut self, condition: Reg, if_true: &[Regs], if_false: &[Regs]) -> Vec<Regs> {
        let mut select =
            |(a, b): (&Regs, &Regs)| a.iter().zip(b).map(|(&a, &b)| self.f.select(condition, a, b)).collect();
        if_true.iter().zip(if_false).map(&mut select).collect()
    }
}
