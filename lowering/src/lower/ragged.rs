//! Wide accesses under a mask that may end inside a run, such as `offsets < n` for an odd `n`.
//!
//! The runs that the mask has whole move at once. A thread in which it ends inside a run branches to narrow accesses too.

use warploom_dialect::layout::Bases;
use warploom_dialect::ops::{Load, Store};
use warploom_dialect::{Op, Value};
use warploom_passes::analysis::access;

use super::Lowerer;
use super::global::Runs;
use crate::ptx::{BinaryOp, Reg, Regs};

impl Lowerer<'_> {
    /// The register bases of runs that are worth a branch, if the load or the store has any.
    pub(super) fn ragged_run(&mut self, op: Op) -> Option<Bases> {
        let layout = self.layout(op.operand(self.ir, 0));
        access::ragged_vector(self.ir, &self.axis, op, &layout)
    }

    pub(super) fn load_ragged(&mut self, op: Load, wide: &Bases, narrow: &Bases) -> Vec<Reg> {
        let (bits, always) = (self.bits(op.out(self.ir)), self.f.boolean(true));
        let whole = self.read_runs(op, Runs::Ragged(wide), always);
        let variables: Regs = self.f.pack_elements(&whole, bits).iter().map(|&word| self.f.copy(word)).collect();
        let is_cut = self.cuts_a_run(op.ptr(self.ir), op.mask(self.ir), wide);
        self.only_where(is_cut, |this| {
            let elements = this.read_runs(op, Runs::Uniform(narrow), always);
            let words = this.f.pack_elements(&elements, bits);
            this.f.assign(&variables, &words);
        });
        let words: Regs = variables.iter().map(|&variable| self.f.current(variable)).collect();
        self.f.unpack_elements(&words, bits, whole.len()).into_vec()
    }

    pub(super) fn store_ragged(&mut self, op: Store, wide: &Bases, narrow: &Bases) {
        let is_cut = self.cuts_a_run(op.ptr(self.ir), op.mask(self.ir), wide);
        // The narrow stores take the same words apart, so that no more than those stay in registers for the branch.
        let (value, is_whole) = (op.value(self.ir), self.f.not(is_cut));
        let (elements, words) = (self.regs(value), self.packed(value));
        words.iter().for_each(|&word| self.f.place(word));
        self.write_runs(op, Runs::Ragged(wide), is_whole);
        self.only_where(is_cut, |this| {
            let always = this.f.boolean(true);
            this.define_packed(value, &words);
            this.write_runs(op, Runs::Uniform(narrow), always);
            this.define(value, elements);
        });
    }

    /// Whether the mask has the first element of one of this thread's runs, but not the last.
    fn cuts_a_run(&mut self, ptr: Value, mask: Option<Value>, run: &Bases) -> Reg {
        let mut cuts_any = self.f.boolean(false);
        for group in self.layout(ptr).groups(run) {
            let (first, last) = (self.enabled(mask, group[0]), self.enabled(mask, group[group.len() - 1]));
            let lacks_last = self.f.not(last);
            let cuts = self.f.and(first, lacks_last);
            cuts_any = self.f.logic(BinaryOp::Or, cuts_any, cuts);
        }
        cuts_any
    }
}
