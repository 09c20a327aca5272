//! How a matrix, or a batch of them, lies in memory.

use std::fmt;

use crate::{Access, DType, Error, Footprint, Operand, Repeat, alignment_of};

/// The widest access, and the unit of TMA.
pub const VECTOR_BYTES: u32 = 16;

/// Leaves room for a tile's indices to run past the end without overflowing an `i32`.
pub const MAX_SIZE: u32 = i32::MAX as u32 - 4095;

/// A tensor map's strides are below this many bytes.
const DESCRIPTOR_STRIDE_LIMIT: u64 = 1 << 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Order {
    RowMajor,
    ColumnMajor,
}

/// A *line* is a row of a row-major matrix, or a column of a column-major one. Strides count elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Matrix {
    pub dtype: DType,
    /// With 1, every product of a batch uses the same matrix.
    pub batches: u32,
    pub rows: u32,
    pub columns: u32,
    pub order: Order,
    /// From one line to the next.
    pub leading: u64,
    pub batch_stride: u64,
    /// The address is a multiple of this many bytes: a power of two, of which more than 16 is no use.
    pub alignment: u32,
}

impl Matrix {
    /// Row-major with no gaps, at an aligned address.
    pub fn new(dtype: DType, rows: u32, columns: u32) -> Self {
        let (order, leading) = (Order::RowMajor, columns.into());
        Self { dtype, batches: 1, rows, columns, order, leading, batch_stride: 0, alignment: VECTOR_BYTES }
    }

    /// The same memory, with rows and columns exchanged.
    pub fn transposed(self) -> Self {
        let order = if self.is_row_major() { Order::ColumnMajor } else { Order::RowMajor };
        Self { rows: self.columns, columns: self.rows, order, ..self }
    }

    /// `batches` of these, one after another.
    pub fn batched(self, batches: u32) -> Self {
        Self { batches, batch_stride: self.leading.saturating_mul(self.lines().into()), ..self }
    }

    pub fn is_row_major(&self) -> bool {
        self.order == Order::RowMajor
    }

    pub fn lines(&self) -> u32 {
        if self.is_row_major() { self.rows } else { self.columns }
    }

    pub fn line_length(&self) -> u32 {
        if self.is_row_major() { self.columns } else { self.rows }
    }

    pub fn is_empty(&self) -> bool {
        self.batches == 0 || self.rows == 0 || self.columns == 0
    }

    /// The elements in one widest access.
    pub fn vector(&self) -> u32 {
        VECTOR_BYTES / self.dtype.bytes()
    }

    /// From the first element to the end of the last.
    pub fn bytes(&self) -> u64 {
        if self.is_empty() {
            return 0;
        }
        let span = |count: u32, stride: u64| u128::from(count - 1) * u128::from(stride);
        let elements =
            span(self.batches, self.batch_stride) + span(self.lines(), self.leading) + u128::from(self.line_length());
        u64::try_from(elements * u128::from(self.dtype.bytes())).unwrap_or(u64::MAX)
    }

    /// In elements.
    pub fn offset(&self, batch: u32, row: u32, column: u32) -> u64 {
        let (line, within) = if self.is_row_major() { (row, column) } else { (column, row) };
        let start = if self.batches > 1 { u64::from(batch) * self.batch_stride } else { 0 };
        start + u64::from(line) * self.leading + u64::from(within)
    }

    /// Every line starts at a multiple of this many bytes, up to 16.
    pub fn line_alignment(&self) -> u32 {
        let strides = self.leading | if self.batches > 1 { self.batch_stride } else { 0 };
        (alignment_of(strides, self.vector()) * self.dtype.bytes()).min(self.alignment)
    }

    /// Whether lines also end at a multiple of 16 bytes.
    pub fn is_whole_vectors(&self) -> bool {
        self.line_alignment() == VECTOR_BYTES && self.line_length().is_multiple_of(self.vector())
    }

    /// Whether a tensor map can describe it.
    pub fn has_descriptor(&self) -> bool {
        let strides = 1..DESCRIPTOR_STRIDE_LIMIT / u64::from(self.dtype.bytes());
        !self.is_empty()
            && self.line_alignment() == VECTOR_BYTES
            && self.leading >= self.line_length().into()
            && strides.contains(&self.leading)
            && (self.batches == 1 || strides.contains(&self.batch_stride))
    }

    pub fn operand(&self, name: &'static str, access: Access) -> Operand {
        let bytes_of = |elements: u64| elements.saturating_mul(self.dtype.bytes().into());
        let repeats = [(self.lines(), self.leading), (self.batches, self.batch_stride)]
            .map(|(count, stride)| Repeat { count, stride: bytes_of(stride) });
        let footprint = Footprint::Lines { line_bytes: bytes_of(self.line_length().into()), repeats };
        Operand { footprint, ..Operand::new(name, self.dtype, self.bytes(), self.alignment.min(VECTOR_BYTES), access) }
    }

    /// Whether two matrices at one address have each element in the same place.
    pub fn coincides_with(&self, other: &Self) -> bool {
        // A dimension of size 1 has no stride that matters.
        let geometry = |matrix: &Self| {
            let Self { dtype, batches, rows, columns, .. } = *matrix;
            let strides = [matrix.offset(1, 0, 0), matrix.offset(0, 1, 0), matrix.offset(0, 0, 1)];
            let sizes = [batches, rows, columns];
            (dtype, sizes, [0, 1, 2].map(|dim| if sizes[dim] > 1 { strides[dim] } else { 0 }))
        };
        geometry(self) == geometry(other)
    }

    pub fn validate(&self, name: &str) -> Result<(), Error> {
        if self.batches.max(self.rows).max(self.columns) > MAX_SIZE {
            return Err(Error::sizes(&[name], format!("`{name}` is {self}, but no size may be above {MAX_SIZE}")));
        }
        if self.bytes().max(self.leading).max(self.batch_stride) > i64::MAX as u64 {
            return Err(Error::Shape(format!("the strides of `{name}` reach beyond any address")));
        }
        let (alignment, dtype) = (self.alignment, self.dtype);
        if !alignment.is_power_of_two() || alignment < dtype.bytes() {
            let needed = dtype.bytes();
            return Err(Error::Shape(format!(
                "`{name}` is aligned to {alignment} bytes, but {dtype} needs a power of two that is at least {needed}"
            )));
        }
        Ok(())
    }

    /// Inputs may repeat elements, and an output may not.
    pub fn validate_output(&self, name: &str) -> Result<(), Error> {
        self.validate(name)?;
        let mut dimensions = [(self.leading, self.lines()), (self.batch_stride, self.batches)];
        dimensions.sort_unstable();
        let mut span = u64::from(self.line_length());
        for (stride, count) in dimensions.into_iter().filter(|&(_, count)| count > 1 && !self.is_empty()) {
            if stride < span {
                return Err(Error::Shape(format!(
                    "elements of `{name}` overlap: it has a stride of {stride}, which must be at least {span}"
                )));
            }
            span += stride * u64::from(count - 1);
        }
        Ok(())
    }

    /// A program for each tile of `shape`. A count that no launch can have stays one.
    pub fn grid_of_tiles(&self, [rows, columns]: [u32; 2]) -> [u32; 3] {
        [self.batches.saturating_mul(self.rows.div_ceil(rows)).saturating_mul(self.columns.div_ceil(columns)), 1, 1]
    }

    /// Along which dimensions it varies when it is broadcast.
    pub fn spread(&self) -> &'static str {
        match (self.rows == 1, self.columns == 1) {
            (true, true) => "scalar",
            (true, false) => "row",
            (false, true) => "column",
            (false, false) => "full",
        }
    }

    /// What speed depends on, apart from the sizes.
    pub fn class(&self) -> String {
        let (order, ragged) =
            (if self.is_row_major() { 'r' } else { 'c' }, if self.is_whole_vectors() { "" } else { "~" });
        format!("{}{order}{}{ragged}", self.dtype, self.line_alignment())
    }
}

/// The shape, as messages give it.
impl fmt::Display for Matrix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.batches {
            1 => write!(f, "[{}, {}]", self.rows, self.columns),
            batches => write!(f, "[{batches}, {}, {}]", self.rows, self.columns),
        }
    }
}
