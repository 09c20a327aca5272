//! How a tensor lies in memory, as the library describes it.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use warploom::cuda::{DType, Matrix};

use crate::problem::dtype;

/// More alignment than this is no use to any kernel.
const VECTOR_BYTES: u64 = 16;

/// One dimension of a tensor. The stride counts elements.
#[derive(Clone, Copy, Debug)]
pub struct Dimension {
    pub size: usize,
    pub stride: usize,
}

impl Dimension {
    pub const SINGLE: Self = Self { size: 1, stride: 0 };

    fn has_no_gaps(self) -> bool {
        self.stride == 1 || self.size <= 1
    }

    /// One dimension that runs through all of these, if their elements are evenly spaced.
    pub fn merged(dimensions: &[Self]) -> Option<Self> {
        let mut longer = dimensions.iter().rev().filter(|dimension| dimension.size != 1);
        let innermost = longer.next().copied().unwrap_or(Self::SINGLE);
        longer.try_fold(innermost, |inner, outer| {
            let follows = inner.size.checked_mul(inner.stride) == Some(outer.stride);
            Some(Self { size: inner.size.checked_mul(outer.size)?, ..inner }).filter(|_| follows)
        })
    }
}

/// A matrix, or a batch of them. Strides count elements.
#[pyclass(frozen, from_py_object, module = "warploom._native")]
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    dtype: DType,
    #[pyo3(get)]
    batches: usize,
    #[pyo3(get)]
    pub rows: usize,
    #[pyo3(get)]
    columns: usize,
    #[pyo3(get)]
    batch_stride: usize,
    /// From one row to the next, or from one column to the next if it is column-major.
    #[pyo3(get)]
    leading: usize,
    #[pyo3(get)]
    column_major: bool,
    #[pyo3(get)]
    alignment: usize,
}

#[pymethods]
impl Layout {
    #[new]
    fn from_tensor(dtype_name: &str, shape: Vec<usize>, strides: Vec<usize>, address: u64) -> PyResult<Self> {
        let dtype = dtype(dtype_name)?;
        let dimensions = Vec::from_iter(shape.iter().zip(&strides).map(|(&size, &stride)| Dimension { size, stride }));
        Self::of(dtype, &dimensions, address).ok_or_else(|| {
            PyValueError::new_err(format!(
                "a tensor is {shape:?} with strides {strides:?}, but must be matrices with contiguous rows or columns"
            ))
        })
    }
}

impl Layout {
    /// None unless there are two or three dimensions, of which the last or the one before has no gaps.
    pub fn of(dtype: DType, dimensions: &[Dimension], address: u64) -> Option<Self> {
        let (batch, rows, columns) = match *dimensions {
            [rows, columns] => (Dimension::SINGLE, rows, columns),
            [batch, rows, columns] => (batch, rows, columns),
            _ => return None,
        };
        let column_major = !columns.has_no_gaps();
        let (lines, within_line) = if column_major { (columns, rows) } else { (rows, columns) };
        within_line.has_no_gaps().then_some(Self {
            dtype,
            batches: batch.size,
            rows: rows.size,
            columns: columns.size,
            batch_stride: batch.stride,
            // The stride over a size of 1 is arbitrary, and would only spoil the alignment.
            leading: if lines.size > 1 { lines.stride } else { within_line.size },
            column_major,
            alignment: 1 << (address | VECTOR_BYTES).trailing_zeros(),
        })
    }

    /// That of a tensor which is like this one, but has `rows` rows. Where this one has no gaps, neither has that.
    pub fn with_rows(self, rows: usize) -> Self {
        let (row_stride, column_stride) = match self.column_major {
            false => (self.leading, 1),
            true if self.leading == self.rows => (1, rows),
            true => (1, self.leading.max(rows)),
        };
        let (span, new_span) = match self.column_major {
            false => (self.rows.saturating_mul(row_stride), rows.saturating_mul(row_stride)),
            true => (self.columns.saturating_mul(self.leading), self.columns.saturating_mul(column_stride)),
        };
        let batch_stride = if self.batch_stride == span { new_span } else { self.batch_stride };
        let dimensions = [(self.batches, batch_stride), (rows, row_stride), (self.columns, column_stride)]
            .map(|(size, stride)| Dimension { size, stride });
        Self::of(self.dtype, &dimensions, self.alignment as u64).expect("one of the strides is 1")
    }

    /// For an input that has either one row for all, or one for each of the `from` rows of the result.
    pub fn following_rows(self, from: usize, to: usize) -> Self {
        if self.rows == from && from != 1 { self.with_rows(to) } else { self }
    }

    pub fn matrix(self) -> Matrix {
        let matrix = match self.column_major {
            true => Matrix::new(self.dtype, self.columns, self.rows).transposed(),
            false => Matrix::new(self.dtype, self.rows, self.columns),
        };
        let matrix = matrix.leading(self.leading).alignment(self.alignment);
        if self.batches == 1 { matrix } else { matrix.batched(self.batches).batch_stride(self.batch_stride) }
    }
}
