//! How the programs of a launch share out their work.

use super::{Element, Generator, Value};

const AXES: [&str; 3] = ["x", "y", "z"];

impl Generator {
    /// Makes the grid a box of these sizes, and returns the program's coordinates in it. The sizes go to the grid's axes
    /// in any order, and two of them or all may share an axis.
    pub(super) fn program_in<const N: usize>(&mut self, sizes: [u32; N]) -> [Value; N] {
        let mut order: Vec<usize> = (0..N).collect();
        if self.one_in(3) {
            self.rng.shuffle(&mut order);
        }
        let (mut coordinates, mut axis) = (std::array::from_fn(|_| self.program.index.clone()), 0);
        let (mut rest, mut grid) = (self.program.index.clone(), [1; 3]);
        for (position, &dimension) in order.iter().enumerate() {
            grid[axis] *= sizes[dimension];
            let is_last = position + 1 == N;
            if is_last || axis < 2 && !self.one_in(3) {
                coordinates[dimension] = rest.clone();
                if !is_last {
                    axis += 1;
                    rest = self.op(&[], Element::I32, format_args!("tt.get_program_id {} :", AXES[axis]));
                }
            } else {
                let size = self.size(sizes[dimension]);
                (coordinates[dimension], rest) = self.split_index(&rest, &size);
            }
        }
        self.grid = grid;
        coordinates
    }

    /// Spreads the programs over two axes at times, and computes each one's number from its coordinates.
    pub(super) fn number_through_axes(&mut self) {
        let count = self.program.count;
        let width = self.pick(&Vec::from_iter((1..=count).filter(|&width| count.is_multiple_of(width))));
        if self.one_in(2) {
            return;
        }
        let [column, row] = self.program_in([width, count / width]);
        let first_of_row = self.binary_with("muli", &row, width);
        self.program.index = self.binary("addi", &first_of_row, &column);
        self.slot = self.program.clone();
    }

    /// Makes the grid a row of programs. Returns this one's number, and how many there are.
    pub(super) fn program_among(&mut self, count: u32) -> (Value, Value) {
        self.grid = [count, 1, 1];
        let count =
            if self.rng.bool() { self.size(count) } else { self.op(&[], Element::I32, "tt.get_num_programs x :") };
        (self.program.index.clone(), count)
    }

    /// The remainder and the quotient.
    pub(super) fn split_index(&mut self, index: &Value, size: &Value) -> (Value, Value) {
        (self.binary("remsi", index, size), self.binary("divsi", index, size))
    }

    /// `cdiv(length, tile)`
    pub(super) fn tile_count(&mut self, length: &Value, tile: u32) -> Value {
        let padded = self.binary_with("addi", length, tile - 1);
        self.binary_with("divsi", &padded, tile)
    }

    /// Runs the `rest` of the kernel only if `first < limit`: after an early return, or in a conditional.
    pub(super) fn only_if_before(&mut self, first: &Value, limit: &Value, rest: impl FnOnce(&mut Self)) {
        if self.depth > 0 || self.one_in(3) {
            let has_work = self.compare("slt", first, limit);
            return self.when(&has_work, rest);
        }
        let (is_idle, label) = (self.compare("sge", first, limit), self.names);
        self.line(format_args!("cf.cond_br {is_idle}, ^idle{label}, ^busy{label}"));
        self.line(format_args!("^idle{label}:"));
        self.line("tt.return");
        self.line(format_args!("^busy{label}:"));
        rest(self);
    }
}
