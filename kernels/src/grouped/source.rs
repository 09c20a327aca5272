//! Where one group's part of an input is: in a stack, or where the table of a list says.

use super::{Grouped, list};
use crate::dsl::{Builder, Params, Value};
use crate::gemm::{BoundMatrix, Lines};
use crate::{DType, Matrix};

/// An input whose columns run along K. Those that belong to the weights are transposed to be so.
#[derive(Clone, Copy)]
pub struct Source<'k> {
    pub matrix: BoundMatrix<'k>,
    layout: Matrix,
    /// Its part of the table.
    entries: Option<Value<'k>>,
}

/// The input `name`, with its columns along K.
pub fn along_k(name: &str, matrix: Matrix) -> Matrix {
    if name.starts_with('x') { matrix } else { matrix.transposed() }
}

impl<'k> Source<'k> {
    pub fn bind(problem: &Grouped, k: Builder<'k>, name: &'static str) -> Option<Self> {
        let (slot, (_, matrix)) = problem.matrices().enumerate().find(|(_, (own, _))| *own == name)?;
        let layout = along_k(name, matrix);
        let part = |table: Value<'k>| table + k.param("matrices") * (slot as u32 * list::ENTRY);
        Some(Self { matrix: layout.bind(k, name), layout, entries: k.optional_param("table").map(part) })
    }

    /// An offset, which is negative if the list has no such tensor, and the strides of its rows and its columns.
    fn entry(&self, index: Value<'k>) -> Option<[Value<'k>; 3]> {
        self.entries.map(|entries| [0, 1, 2].map(|field| (entries + (index * list::ENTRY + field)).load()))
    }

    /// Some elements of the factor `index`, with the order and the alignment of its lines known to the compiler.
    pub fn tile(&self, index: Value<'k>, rows: Lines<'k>, columns: Lines<'k>) -> Value<'k> {
        let Some([offset, row_stride, column_stride]) = self.entry(index) else {
            return self.matrix.gather(index, rows, columns);
        };
        let (mut matrix, elements) = (self.matrix, self.layout.line_alignment() / self.layout.dtype.bytes());
        matrix.base += offset.multiple_of(elements);
        matrix.leading = if self.layout.is_row_major() { row_stride } else { column_stride }.multiple_of(elements);
        matrix.gather(index.builder().constant(0), rows, columns)
    }

    /// Likewise for scales and such. In a list they may have any strides, and one that is absent reads as zero.
    pub fn values(&self, index: Value<'k>, rows: Lines<'k>, columns: Lines<'k>) -> Value<'k> {
        let Some([offset, row_stride, column_stride]) = self.entry(index) else {
            return self.matrix.gather(index, rows, columns);
        };
        let (k, mut matrix, exists) = (index.builder(), self.matrix, offset.ge(0));
        (matrix.base, matrix.leading) = (matrix.base + offset, k.full(&[], DType::I64, 1));
        let mask = Some(rows.mask.map_or(exists, |mask| mask & exists));
        let rows = Lines { indices: rows.indices * row_stride, mask };
        matrix.gather(k.constant(0), rows, Lines { indices: columns.indices * column_stride, ..columns })
    }
}
