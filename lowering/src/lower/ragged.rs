//! Wide accesses under a mask that may end inside a run, such as `offsets < n` for an odd `n`.
//!
//! The runs that the mask has whole move at once. A thread in which it ends inside a run branches to narrow accesses for
//! that run. Its whole warp, and at the next barrier its thread block, waits for it, so that branch is kept short.

use std::collections::BTreeMap;

use warploom_dialect::layout::Bases;
use warploom_dialect::ops::{Load, Store};
use warploom_dialect::{Op, Value};
use warploom_passes::analysis::access;

use super::Lowerer;
use super::global::Runs;
use crate::ptx::{BinaryOp, Reg, Regs};

/// A thread's runs that are at one position in their rows. A bound on the columns cuts them all, so they share a branch.
struct Column {
    registers: Vec<usize>,
    /// Whether the mask has the first element of one of the runs, but not its last.
    is_cut: Reg,
}

impl Column {
    fn of(&self, elements: &[Reg]) -> Regs {
        self.registers.iter().map(|&register| elements[register]).collect()
    }
}

impl Lowerer<'_> {
    /// The register bases of runs that are worth a branch, if the load or the store has any.
    pub(super) fn ragged_run(&mut self, op: Op) -> Option<Bases> {
        let layout = self.layout(op.operand(self.ir, 0));
        let run = access::ragged_vector(self.ir, &self.axis, op, &layout)?;
        self.allows_ragged_vectors.get_or_insert_with(|| access::allows_ragged_vectors(self.ir)).then_some(run)
    }

    pub(super) fn load_ragged(&mut self, op: Load, wide: &Bases, narrow: &Bases) -> Vec<Reg> {
        let (bits, always) = (self.bits(op.out(self.ir)), self.f.boolean(true));
        let mut loaded = self.read_runs(op, Runs::Ragged(wide), always);
        let columns = self.columns_of_runs(op.ptr(self.ir), op.mask(self.ir), wide);
        let mut variables: Vec<Regs> = Vec::new();
        for column in &columns {
            let words = self.f.pack_elements(&column.of(&loaded), bits);
            variables.push(words.iter().map(|&word| self.f.copy(word)).collect());
        }
        for (column, variables) in columns.iter().zip(&variables) {
            self.only_where(column.is_cut, |this| {
                let elements = this.read_runs(op, Runs::Among(narrow, &column.registers), always);
                let words = this.f.pack_elements(&column.of(&elements), bits);
                this.f.assign(variables, &words);
            });
        }
        for (Column { registers, .. }, variables) in columns.iter().zip(&variables) {
            let words: Regs = variables.iter().map(|&variable| self.f.current(variable)).collect();
            let elements = self.f.unpack_elements(&words, bits, registers.len());
            registers.iter().zip(elements).for_each(|(&register, element)| loaded[register] = element);
        }
        loaded
    }

    pub(super) fn store_ragged(&mut self, op: Store, wide: &Bases, narrow: &Bases) {
        let (value, always) = (op.value(self.ir), self.f.boolean(true));
        let (elements, words) = (self.regs(value), self.packed(value));
        words.iter().for_each(|&word| self.f.place(word));
        self.write_runs(op, Runs::Ragged(wide), always);
        // The narrow stores take the same words apart, so that no more than those stay in registers for the branches.
        self.define_packed(value, &words);
        for column in self.columns_of_runs(op.ptr(self.ir), op.mask(self.ir), wide) {
            self.only_where(column.is_cut, |this| this.write_runs(op, Runs::Among(narrow, &column.registers), always));
        }
        self.define(value, elements);
    }

    fn columns_of_runs(&mut self, ptr: Value, mask: Option<Value>, run: &Bases) -> Vec<Column> {
        let (layout, never) = (self.layout(ptr), self.f.boolean(false));
        let along_row = layout.space.mask(layout.space.dim_of(run[0]).expect("a run is along a dimension"));
        let mut columns = BTreeMap::new();
        for group in layout.groups(run) {
            let (first, last) = (self.enabled(mask, group[0]), self.enabled(mask, group[group.len() - 1]));
            let lacks_last = self.f.not(last);
            let is_cut = self.f.and(first, lacks_last);
            let position = layout.element(group[0]) & along_row;
            let column = columns.entry(position).or_insert(Column { registers: Vec::new(), is_cut: never });
            column.registers.extend(group);
            column.is_cut = self.f.logic(BinaryOp::Or, column.is_cut, is_cut);
        }
        columns.into_values().collect()
    }
}
