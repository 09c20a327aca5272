//! Kernels of rows. Their buffers are aligned, but only a check at run time can tell whether their rows are.

use super::fill::Fill;
use super::{Element, Generator};

impl Generator {
    /// Each thread has enough of the first tile for wide accesses.
    pub(super) fn row_program(&mut self) {
        let count = self.threads * self.pick(&[8, 16]);
        let (rows, element) = (self.pick(&[1, 2, 4, 16]), self.element());
        let stored = if element == Element::I1 { Element::I8 } else { element };
        let tile = self.input(&[rows, count / rows], stored, Fill::whole(7));
        self.offer(vec![tile]);
        let statements = self.rng.u32(1..=4);
        self.statements(statements);
        self.store_unused(0);
    }

    /// The distance between rows of `length` elements. One that fails the check may still have a lesser divisor.
    pub(super) fn row_stride(&mut self, length: u32) -> u32 {
        let excess = if self.has_aligned_rows { 0 } else { self.pick(&[0, 1, 2, 4, 8]) };
        length.next_multiple_of(16) + excess
    }
}
