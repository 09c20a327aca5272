//! A norm as a graph compiler writes it: one short loop reduces a row, and another reads it again and stores. In half the
//! kernels the buffers overlap, so that both arms of the compiler's range check run.

use super::{Element, Generator, Value};

/// Every buffer holds whole numbers up to this magnitude, before and after any store.
const BOUND: u64 = 7;

/// What the accesses of one kernel have in common.
#[derive(Clone, Copy)]
struct Row {
    element: Element,
    /// The elements of one trip.
    block: u32,
    length: u32,
    /// The arena that most buffers are views of, if they overlap.
    shared_arena: Option<usize>,
}

impl Generator {
    pub(super) fn two_passes(&mut self) {
        let element = self.pick(&[Element::I8, Element::I32, Element::BF16, Element::F32]);
        let (block, trips) = (self.threads * self.pick(&[1, 2, 4]), self.rng.u32(2..=4));
        let length = trips * block - if self.rng.bool() { 0 } else { self.rng.u32(..block) };
        let shared_arena = self.rng.bool().then(|| self.new_arena(Some((element, BOUND))));
        let row = Row { element, block, length, shared_arena };
        let buffers = [(); 4].map(|()| self.row_buffer(row));
        let [source, copy, table, result] = &buffers;

        let zeros = self.constant(&[block], Element::I32, 0.0);
        let sums = self.pass_over(row, &[zeros], |g, columns, sums| {
            let values = g.load_columns(row, source, columns);
            if g.one_in(3) {
                g.store_columns(row, copy, columns, &values);
            }
            vec![g.binary("addi", &sums[0], &values)]
        });
        let total = self.reduce_with("addi", &sums[0], 0);
        if self.one_in(3) {
            let (target, total) = (self.pick(&buffers), self.whole(&total, element, BOUND));
            self.store_through(&target, &total);
        }

        self.pass_over(row, &[], |g, columns, _| {
            let mut values = g.spread(&total, &[block]);
            for _ in 0..g.rng.u32(1..=3) {
                let buffer = g.pick(&[source, source, copy, result]);
                let mut term = g.load_columns(row, buffer, columns);
                if g.one_in(6) {
                    let indices = g.indices(&term, length);
                    term = g.load_columns(row, table, &indices);
                }
                values = g.binary("addi", &values, &term);
            }
            g.store_columns(row, result, columns, &values);
            Vec::new()
        });
    }

    /// A pointer to this program's row of a buffer.
    fn row_buffer(&mut self, row: Row) -> Value {
        let shared = row.shared_arena.filter(|_| !self.one_in(4));
        let arena = shared.unwrap_or_else(|| self.new_arena(Some((row.element, BOUND))));
        self.view_of(arena, row.element, row.length, true).0
    }

    /// A loop with constant bounds. `body` gets the columns of a trip, and the carried values.
    fn pass_over(
        &mut self,
        row: Row,
        inits: &[Value],
        body: impl FnOnce(&mut Self, &Value, &[Value]) -> Vec<Value>,
    ) -> Vec<Value> {
        let range = [0, row.length, row.block].map(|number| self.int(number));
        self.for_range(range.each_ref(), inits, "", |g, start, carried| {
            let (start, within) = (g.spread(start, &[row.block]), g.range(row.block));
            let columns = g.binary("addi", &start, &within);
            body(g, &columns, carried)
        })
    }

    /// The elements at `columns` as `i32`s, or now and then their left neighbours, whose offsets start below zero.
    fn load_columns(&mut self, row: Row, buffer: &Value, columns: &Value) -> Value {
        let (mut columns, mut mask) = (columns.clone(), self.is_in_row(row, columns));
        if self.one_in(12) {
            let first = self.constant_like(&columns, 0);
            let has_neighbour = self.compare("sgt", &columns, &first);
            (columns, mask) = (self.binary_with("subi", &columns, 1), self.binary("andi", &mask, &has_neighbour));
        }
        let pointers = self.offset(buffer, &columns);
        let loaded = self.load_masked(&pointers, Some(mask), 0).within(Some(BOUND));
        self.whole(&loaded, Element::I32, BOUND)
    }

    fn store_columns(&mut self, row: Row, buffer: &Value, columns: &Value, values: &Value) {
        let (pointers, mask) = (self.offset(buffer, columns), self.is_in_row(row, columns));
        let values = self.whole(values, row.element, BOUND);
        self.line(format_args!("tt.store {pointers}, {values}, {mask} : {}", pointers.ty));
    }

    fn is_in_row(&mut self, row: Row, columns: &Value) -> Value {
        let length = self.constant_like(columns, row.length);
        self.compare("slt", columns, &length)
    }
}
