//! Gathers and histograms: the ops whose data says which element to touch. Both keep a table in their scratch space.
//! A lookup has its table in registers, or in shared memory from the kernel's start.

use warploom_dialect::Op;
use warploom_dialect::layout::{Bases, IndexSpace, Layout, SharedLayout, Transfer, WARP_SIZE};
use warploom_dialect::ops::{Gather, GatherShared, Histogram, Lookup, MemScope, MemSemantic};

use super::integer::resize;
use super::shared::{Buffer, Movement};
use super::{Lowerer, Result};
use crate::ptx::{Atomic, AtomicOp, BinaryOp, Class, Comparison, Inst, PAIR_PITCH, Reg, Regs, Space, Ty};

const VECTOR_BYTES: u32 = 16;

impl Lowerer<'_> {
    pub(super) fn gather(&mut self, op: Gather) -> Result {
        let src = op.src(self.ir);
        let from = self.layout(src);
        let table = self.table(*op, &from, &self.regs(src), self.bits(src))?;
        self.gather_from(*op, &table, op.axis(self.ir) as usize)
    }

    pub(super) fn gather_shared(&mut self, op: GatherShared) -> Result {
        let table = self.buffer(*op, op.src(self.ir))?;
        let index_bits = IndexSpace::new(op.src(self.ir).shape(self.ir)).bits();
        if (0..index_bits).any(|bit| table.layout.offset(1 << bit) != 1 << bit) {
            return Err(self.unsupported(*op, " from a buffer that is not in row-major order"));
        }
        self.gather_from(*op, &table, op.axis(self.ir) as usize)
    }

    /// `table` has the source of `op` in row-major order. An index that is out of range wraps, so that it never reads
    /// outside the table.
    fn gather_from(&mut self, op: Op, table: &Buffer, axis: usize) -> Result {
        let ir = self.ir;
        let (indices, out) = (op.operand(ir, 1), op.result(ir));
        let (from, to, bits) = (IndexSpace::new(op.operand(ir, 0).shape(ir)), self.layout(out), self.bits(out));
        if self.layout(indices) != to {
            return Err(self.unsupported(op, " with indices and result in different layouts"));
        }

        let line_of = |index: u32| from.index(&to.space.coordinates(index)) & !from.mask(axis);
        let lines: Bases = to.thread().iter().map(|&basis| line_of(basis)).collect();
        let (addresses, stride) = (self.addresses(table, &lines), table.element_bytes << from.shift(axis));
        let (index_bits, mut gathered) = (self.bits(indices), Vec::new());
        for (register, &index) in self.regs(indices).iter().enumerate() {
            let index = resize(&mut self.f, index, index_bits, 32, true);
            let index = self.f.logic_const(BinaryOp::And, index, (from.shape()[axis] - 1).into());
            let mut address = addresses.of(&mut self.f, line_of(to.element(register)));
            let offset = self.f.mul_const(index, stride.into());
            address.base = self.f.add(address.base, offset);
            let chunk = self.f.empty_chunk(bits, 1);
            gathered.extend(self.f.unpack_chunk(&chunk, bits, 1));
            self.f.emit(Inst::Load { space: Space::Shared, chunk, address });
        }
        self.define(out, gathered);
        Ok(())
    }

    pub(super) fn lookup(&mut self, op: Lookup) {
        let (indices, out) = (self.regs(op.indices(self.ir)), op.out(self.ir));
        let entries: Vec<Reg> = op.entries(self.ir).iter().map(|&entry| self.scalar(entry)).collect();
        let found = match op.table_owner(self.ir).and_then(|owner| self.pair_tables.get(&owner)) {
            Some(&table) => {
                let bank = self.f.linear_map(self.thread, &[4, 8, 16, 32, 64]);
                let column = self.f.add(table, bank);
                self.f.look_up_pairs(&entries, column, &indices)
            }
            None => self.f.look_up(&entries, self.bits(out), &indices),
        };
        self.define(out, found);
    }

    /// Writes the tables that the lookups in `scope` keep in shared memory. All threads of the team must get here.
    pub(super) fn fill_pair_tables(&mut self, scope: Op) -> Result {
        let ir = self.ir;
        for lookup in scope.find_all::<Lookup>(ir).into_iter().filter(|&op| op.table_owner(ir) == Some(op)) {
            let entries = lookup.shared_entries(ir).unwrap_or_default();
            let table = self.allocation(*lookup)?;
            self.fill_pair_table(table, &entries);
            self.f.barrier();
            // What is made from a variable cannot be placed before it, and so not before the barrier.
            let filled = self.f.copy(table);
            self.pair_tables.insert(*lookup, filled);
        }
        Ok(())
    }

    /// Each thread writes one vector in each round, and a round is some whole rows.
    fn fill_pair_table(&mut self, table: Reg, entries: &[u64]) {
        let (f, round_bytes) = (&mut self.f, self.num_warps * WARP_SIZE * VECTOR_BYTES);
        let entries: Vec<Reg> = entries.iter().map(|&bits| f.constant(Class::B16, bits)).collect();
        let offset = f.mul_const(self.thread, VECTOR_BYTES.into());
        let (first, first_row) = (f.add(table, offset), f.shift(offset, -(PAIR_PITCH.ilog2() as i32)));
        for done in (0..Lookup::SHARED_BYTES).step_by(round_bytes as usize) {
            let row = f.add_const(first_row, (done / PAIR_PITCH).into());
            let codes = [row, f.shift(row, -4)];
            let pair = f.look_up(&entries, 16, &codes);
            let (chunk, place) = (f.pack_chunk(&pair.repeat(4), 16), f.add_const(first, done.into()));
            let address = f.address(place);
            f.emit(Inst::Store { space: Space::Shared, chunk, address });
        }
    }

    pub(super) fn histogram(&mut self, op: Histogram) -> Result {
        let ir = self.ir;
        let (src, out) = (op.src(ir), op.out(ir));
        let (from, to) = (self.layout(src), self.layout(out));
        let mut counts = vec![self.f.word(0); to.registers()];
        let table = self.table(*op, &to, &counts, 32)?;

        let (is_first_copy, one, bits) = (self.is_first_copy(&from), self.f.word(1), self.bits(src));
        let width = bits.max(32);
        for (register, &value) in self.regs(src).iter().enumerate() {
            let value = resize(&mut self.f, value, bits, width, false);
            let bins = self.f.constant(self.f.class(value), to.space.shape()[0].into());
            let has_bin = self.f.compare(Comparison::Lt, self.f.class(value).int(false), value, bins);
            let enabled = self.enabled(op.mask(ir), register);
            let counted = [enabled, is_first_copy].into_iter().fold(has_bin, |all, one| self.f.and(all, one));

            let bin = resize(&mut self.f, value, width, 32, false);
            let offset = self.f.mul_const(bin, table.element_bytes.into());
            let counter = self.f.add(table.base, offset);
            let increment = Atomic {
                op: AtomicOp::Add,
                ty: Ty::U32,
                semantic: MemSemantic::Relaxed,
                scope: MemScope::Cta,
                is_shared: true,
                old: Regs::new(),
                address: self.f.address(counter),
                expected: None,
                values: Regs::from_slice(&[one]),
            };
            self.f.emit_if(counted, Inst::Atomic(Box::new(increment)));
        }
        self.f.barrier();

        let transfer = Transfer::plan(&to, &table.layout, table.element_bytes, false);
        self.load_shared(&table, &Movement { layout: &to, transfer: &transfer, bits: 32, round: (0, 0) }, &mut counts);
        let bits = self.bits(out);
        let counts: Vec<Reg> = counts.into_iter().map(|count| resize(&mut self.f, count, 32, bits, false)).collect();
        self.define(out, counts);
        Ok(())
    }

    /// Puts a tensor in the scratch space of `op`, in row-major order, for every thread to see.
    fn table(&mut self, op: Op, layout: &Layout, regs: &[Reg], bits: u32) -> Result<Buffer> {
        let steps: Bases = (0..layout.space.bits()).map(|bit| 1 << bit).collect();
        let row_major = SharedLayout::from_elements(layout.space.bits(), &steps);
        let table = Buffer { base: self.allocation(op)?, layout: row_major, element_bytes: bits.div_ceil(8) };
        let transfer = Transfer::plan(layout, &table.layout, table.element_bytes, self.f.target.has_stmatrix());
        self.store_shared(&table, &Movement { layout, transfer: &transfer, bits, round: (0, 0) }, regs);
        self.f.barrier();
        Ok(table)
    }
}
