//! Handing a tensor's elements to the threads of another layout.

use std::rc::Rc;

use warploom_dialect::Op;
use warploom_dialect::layout::{Conversion, Exchange, Layout, apply};
use warploom_dialect::ops::ConvertLayout;
use warploom_passes::analysis::buffers::PART_ALIGNMENT;

use super::shape::rearranged;
use super::shared::{Buffer, Movement};
use super::{Lowerer, Result};
use crate::ptx::Reg;

/// One of the tensors that go through an op's scratch space together.
struct Part<'a> {
    regs: &'a [Reg],
    bits: u32,
    plan: Exchange,
    buffer: Buffer,
    loaded: Vec<Reg>,
}

impl Part<'_> {
    fn rounds(&self) -> u32 {
        1 << self.plan.rounds.len()
    }

    /// The index bits that tell rounds apart, and their values in this one.
    fn round(&self, number: u32) -> (u32, u32) {
        (apply(&self.plan.rounds, u32::MAX), apply(&self.plan.rounds, number))
    }
}

impl Lowerer<'_> {
    pub(super) fn convert_layout(&mut self, op: ConvertLayout) -> Result {
        let (src, out) = (op.src(self.ir), op.out(self.ir));
        let (from, to) = (self.layout(src), self.layout(out));
        let (regs, bits) = (self.regs(src), self.bits(src));
        let converted = match Conversion::choose(&from, &to, src.ty(self.ir).element_bytes(self.ir)) {
            Conversion::Renaming => rearranged(&regs, &from, &to, |index| index),
            Conversion::Shuffles(plan) => self.shuffled(&plan, &regs, bits, &from, &to),
            Conversion::Exchange => self.exchange(*op, &regs, bits, &from, &to)?,
        };
        self.define(out, converted);
        Ok(())
    }

    /// Gives every thread that holds an element the value that the first of them has for it.
    pub(super) fn broadcast_from_first_copy(
        &mut self,
        op: Op,
        regs: Vec<Reg>,
        bits: u32,
        layout: &Layout,
    ) -> Result<Vec<Reg>> {
        Ok(if layout.block.contains(&0) {
            self.exchange_in_cluster(op, &regs, bits, (layout, layout))?.to_vec()
        } else if layout.copy_bits() != 0 {
            self.exchange(op, &regs, bits, layout, layout)?.to_vec()
        } else {
            regs
        })
    }

    /// `regs` in layout `to`, by way of the scratch space of `op`. No thread may still be reading that.
    pub(super) fn exchange(
        &mut self,
        op: Op,
        regs: &[Reg],
        bits: u32,
        from: &Layout,
        to: &Layout,
    ) -> Result<Rc<[Reg]>> {
        Ok(self.exchange_all(op, &[(regs, bits)], (from, to), Exchange::plan)?.remove(0))
    }

    /// Like [`Self::exchange`], for several tensors with the bits of their elements. They share their barriers.
    pub(super) fn exchange_all(
        &mut self,
        op: Op,
        tensors: &[(&[Reg], u32)],
        (from, to): (&Layout, &Layout),
        plan: fn(&Layout, &Layout, u32, bool) -> Exchange,
    ) -> Result<Vec<Rc<[Reg]>>> {
        if from.block != to.block {
            return tensors.iter().map(|&(regs, bits)| self.exchange_in_cluster(op, regs, bits, (from, to))).collect();
        }
        let (mut base, mut parts) = (self.allocation(op)?, Vec::new());
        for &(regs, bits) in tensors {
            let element_bytes = bits.div_ceil(8);
            let plan = plan(from, to, element_bytes, self.f.target.has_stmatrix());
            let buffer = Buffer { base, layout: plan.shared.clone(), element_bytes };
            let bytes = Exchange::scratch_bytes(from, to, element_bytes).next_multiple_of(PART_ALIGNMENT);
            base = self.f.add_const(base, bytes.into());
            parts.push(Part { regs, bits, plan, buffer, loaded: vec![self.thread; to.registers()] });
        }
        for number in 0..parts.iter().map(Part::rounds).max().unwrap_or(0) {
            if number > 0 {
                self.f.barrier();
            }
            for part in parts.iter().filter(|part| number < part.rounds()) {
                let round = part.round(number);
                let movement = Movement { layout: from, transfer: &part.plan.store, bits: part.bits, round };
                self.store_shared(&part.buffer, &movement, part.regs);
            }
            self.f.barrier();
            for part in parts.iter_mut().filter(|part| number < part.rounds()) {
                let round = part.round(number);
                let movement = Movement { layout: to, transfer: &part.plan.load, bits: part.bits, round };
                self.load_shared(&part.buffer, &movement, &mut part.loaded);
            }
        }
        Ok(parts.into_iter().map(|part| part.loaded.into()).collect())
    }
}
