//! Handing a tensor's elements to the threads of another layout.

use warploom_dialect::layout::{Exchange, apply};
use warploom_dialect::ops::ConvertLayout;

use super::shared::{Buffer, Movement};
use super::{Lowerer, Result};
use crate::ptx::Inst;

impl Lowerer<'_> {
    pub(super) fn convert_layout(&mut self, op: ConvertLayout) -> Result {
        let (src, out) = (op.src(self.ir), op.out(self.ir));
        let (from, to) = (self.layout(src), self.layout(out));
        if from.same_threads(&to) {
            self.rearrange(src, out, &from, |index| index);
            return Ok(());
        }

        let (bits, element_bytes) = (self.bits(src), src.ty(self.ir).element_bytes(self.ir));
        let Exchange { rounds, shared, store, load } =
            Exchange::plan(&from, &to, element_bytes, self.f.target.has_stmatrix());
        let buffer = Buffer { base: self.allocation(*op)?, layout: shared, element_bytes };
        let (stored, mut loaded) = (self.regs(src), vec![self.thread; to.registers()]);
        for number in 0..1 << rounds.len() {
            let round = (apply(&rounds, u32::MAX), apply(&rounds, number));
            if number > 0 {
                self.f.emit(Inst::Barrier);
            }
            self.store_shared(&buffer, &Movement { layout: &from, transfer: &store, bits, round }, &stored);
            self.f.emit(Inst::Barrier);
            self.load_shared(&buffer, &Movement { layout: &to, transfer: &load, bits, round }, &mut loaded);
        }
        self.define(out, loaded);
        Ok(())
    }
}
