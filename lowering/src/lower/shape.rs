//! Ops that make tensors or rearrange their elements within each thread.

use std::rc::Rc;

use warploom_dialect::layout::{Bases, Layout, apply};
use warploom_dialect::ops::{Broadcast, Constant, Join, MakeRange, Split, Trans};
use warploom_dialect::{Op, Value};

use super::{Lowerer, Result};
use crate::ptx::Reg;

/// `regs`, which are in layout `from`, in the order of `to`. `source` maps an index of `to` to one of `from`, linearly.
pub(super) fn rearranged(regs: &[Reg], from: &Layout, to: &Layout, source: impl Fn(u32) -> u32) -> Rc<[Reg]> {
    let bases: Bases = to.register.iter().map(|&basis| from.register_of(source(basis)) as u32).collect();
    (0..to.registers() as u32).map(|register| regs[apply(&bases, register) as usize]).collect()
}

impl Lowerer<'_> {
    pub(super) fn constant(&mut self, op: Constant) -> Result {
        let ir = self.ir;
        let (bits, _) = op.value(ir).splat_bits(ir).ok_or_else(|| self.unsupported(*op, " with unequal elements"))?;
        self.fill(op.out(ir), bits);
        Ok(())
    }

    pub(super) fn fill(&mut self, value: Value, bits: u64) {
        let (reg, count) = (self.f.constant(self.class(value), bits), self.layout(value).registers());
        self.define(value, vec![reg; count]);
    }

    pub(super) fn make_range(&mut self, op: MakeRange) {
        let (out, start) = (op.out(self.ir), op.start(self.ir) as u32);
        let layout = self.layout(out);
        let thread = self.cluster_thread();
        let first = self.f.linear_map(thread, &layout.cluster_thread());
        let element = |register| self.f.add_const(first, start.wrapping_add(layout.element(register)).into());
        let regs: Rc<[Reg]> = (0..layout.registers()).map(element).collect();
        self.define(out, regs);
    }

    pub(super) fn splat(&mut self, op: Op) {
        let out = op.result(self.ir);
        let regs = vec![self.scalar(op.operand(self.ir, 0)); self.layout(out).registers()];
        self.define(out, regs);
    }

    /// Where a reshape may reorder, the layouts need not correspond, and any one-to-one reading will do.
    pub(super) fn reshape(&mut self, op: Op) -> Result {
        let (src, out) = (op.operand(self.ir, 0), op.result(self.ir));
        let (from, to) = (self.layout(src), self.layout(out));
        if from.same_threads(&to) {
            self.rearrange(src, out, &from, |index| index);
        } else if from.cluster_copy_bits() == to.cluster_copy_bits() {
            self.define(out, self.regs(src));
        } else {
            return Err(self.unsupported(op, " between layouts with different copies"));
        }
        Ok(())
    }

    pub(super) fn broadcast(&mut self, op: Broadcast) {
        let (src, out) = (op.src(self.ir), op.out(self.ir));
        let (from, to) = (self.layout(src), self.layout(out));
        self.rearrange(src, out, &from, |index| from.space.index(&to.space.coordinates(index)));
    }

    pub(super) fn transpose(&mut self, op: Trans) {
        let src = op.src(self.ir);
        let from = self.layout(src).transposed(&op.order(self.ir));
        self.rearrange(src, op.out(self.ir), &from, |index| index);
    }

    pub(super) fn join(&mut self, op: Join) {
        let ir = self.ir;
        let (lhs, rhs) = (self.regs(op.lhs(ir)), self.regs(op.rhs(ir)));
        let (from, to) = (self.layout(op.lhs(ir)), self.layout(op.out(ir)));
        let pick = |index: u32| [&lhs, &rhs][index as usize & 1][from.register_of(index >> 1)];
        let regs: Rc<[Reg]> = (0..to.registers()).map(|register| pick(to.element(register))).collect();
        self.define(op.out(ir), regs);
    }

    pub(super) fn split(&mut self, op: Split) {
        let ir = self.ir;
        let (regs, from) = (self.regs(op.src(ir)), self.layout(op.src(ir)));
        for (side, out) in (0..).zip([op.lhs(ir), op.rhs(ir)]) {
            let to = self.layout(out);
            let half = (0..to.registers()).map(|register| regs[from.register_of(to.element(register) << 1 | side)]);
            self.define(out, half.collect::<Rc<[Reg]>>());
        }
    }

    /// Defines `out` by the registers of `src`, read as being in layout `from`.
    pub(super) fn rearrange(&mut self, src: Value, out: Value, from: &Layout, source: impl Fn(u32) -> u32) {
        let to = self.layout(out);
        self.define(out, rearranged(&self.regs(src), from, &to, source));
    }
}
