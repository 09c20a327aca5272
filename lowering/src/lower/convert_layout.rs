//! Handing a tensor's elements to the threads of another layout.

use std::rc::Rc;

use warploom_dialect::Op;
use warploom_dialect::layout::{Conversion, Exchange, Layout, apply};
use warploom_dialect::ops::ConvertLayout;

use super::shape::rearranged;
use super::shared::{Buffer, Movement};
use super::{Lowerer, Result};
use crate::ptx::Reg;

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
        if from.block != to.block {
            return self.exchange_in_cluster(op, regs, bits, (from, to));
        }
        let element_bytes = bits.div_ceil(8);
        let Exchange { rounds, shared, store, load } =
            Exchange::plan(from, to, element_bytes, self.f.target.has_stmatrix());
        let buffer = Buffer { base: self.allocation(op)?, layout: shared, element_bytes };
        let mut loaded = vec![self.thread; to.registers()];
        for number in 0..1 << rounds.len() {
            let round = (apply(&rounds, u32::MAX), apply(&rounds, number));
            if number > 0 {
                self.f.barrier();
            }
            self.store_shared(&buffer, &Movement { layout: from, transfer: &store, bits, round }, regs);
            self.f.barrier();
            self.load_shared(&buffer, &Movement { layout: to, transfer: &load, bits, round }, &mut loaded);
        }
        Ok(loaded.into())
    }
}
