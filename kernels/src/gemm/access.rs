//! Reading and writing parts of a [`Matrix`] in a kernel.

use warploom_builder::internal::set_descriptor_hint;
use warploom_dialect::Dims;
use warploom_dialect::ops::MakeDescriptor;

use crate::dsl::{Atomic, Axis, Builder, Descriptor, Ordering, Params, Tiles, Value};
use crate::matrix::VECTOR_BYTES;
use crate::{Argument, DType, Matrix, Parameters};

/// Where a tile starts. Along its lines, TMA needs that to be a multiple of 16 bytes.
#[derive(Clone, Copy)]
pub struct Tile<'k> {
    /// Ignored by a matrix that has one batch.
    pub batch: Value<'k>,
    pub row: Value<'k>,
    pub column: Value<'k>,
}

/// Some rows or some columns.
#[derive(Clone, Copy)]
pub struct Lines<'k> {
    /// A vector, or a scalar that stands for all.
    pub indices: Value<'k>,
    /// Which of them exist, if not all.
    pub mask: Option<Value<'k>>,
}

impl<'k> Lines<'k> {
    /// `count` neighbours, of which those below `end` exist.
    pub fn run(first: Value<'k>, count: u32, end: Value<'k>) -> Self {
        let indices = first + first.builder().arange(count);
        Self { indices, mask: Some(indices.lt(end)) }
    }

    pub fn single(index: Value<'k>) -> Self {
        Self { indices: index, mask: None }
    }

    /// Vectors become columns if `axis` is 1, and rows if it is 0.
    fn expanded(self, axis: usize) -> Self {
        let expand = |val: Value<'k>| if val.shape().is_empty() { val } else { val.expand_dims(axis) };
        Self { indices: expand(self.indices), mask: self.mask.map(expand) }
    }
}

impl Matrix {
    pub fn declare(&self, name: &'static str, address: Argument, parameters: &mut Parameters) {
        let limit = |is_along_lines: bool| if is_along_lines { self.vector() } else { 1 };
        parameters.pointer(name, self.dtype, self.alignment.min(VECTOR_BYTES), address);
        parameters.size((name, "rows"), self.rows, limit(!self.is_row_major()));
        parameters.size((name, "columns"), self.columns, limit(self.is_row_major()));
        // The name says whether there can be a descriptor and which way the lines run, so the key does too.
        parameters.stride((name, self.stride_name()), self.leading, self.vector());
        if self.batches > 1 {
            parameters.size((name, "batches"), self.batches, 1);
            parameters.stride((name, "batch_stride"), self.batch_stride, self.vector());
        }
    }

    fn stride_name(&self) -> &'static str {
        match (self.is_row_major(), self.has_descriptor()) {
            (true, true) => "row_pitch",
            (true, false) => "row_stride",
            (false, true) => "column_pitch",
            (false, false) => "column_stride",
        }
    }

    pub fn bind<'k>(&self, k: Builder<'k>, name: &'static str) -> BoundMatrix<'k> {
        BoundMatrix {
            base: k.param(name),
            rows: k.param((name, "rows")),
            columns: k.param((name, "columns")),
            leading: k.param((name, self.stride_name())),
            batches: k.optional_param((name, "batches")).zip(k.optional_param((name, "batch_stride"))),
            layout: *self,
        }
    }
}

/// A matrix whose address and sizes are parameters.
#[derive(Clone, Copy)]
pub struct BoundMatrix<'k> {
    pub base: Value<'k>,
    pub rows: Value<'k>,
    pub columns: Value<'k>,
    pub leading: Value<'k>,
    /// Their number and their stride.
    batches: Option<(Value<'k>, Value<'k>)>,
    pub(super) layout: Matrix,
}

impl<'k> BoundMatrix<'k> {
    /// Pointers to the elements where the rows cross the columns, and which of them exist.
    fn pointers(&self, batch: Value<'k>, rows: Lines<'k>, columns: Lines<'k>) -> (Value<'k>, Option<Value<'k>>) {
        let (rows, columns) = (rows.expanded(1), columns.expanded(0));
        let (lines, within) = if self.layout.is_row_major() { (rows, columns) } else { (columns, rows) };
        let base = self.batches.map_or(self.base, |(_, stride)| self.base + batch.to(DType::I64) * stride);
        let mask = [rows.mask, columns.mask].into_iter().flatten().reduce(|rows, columns| rows & columns);
        (base + lines.indices.to(DType::I64) * self.leading + within.indices, mask)
    }

    /// Any rows by any columns, with zero where they do not exist. Beside a vector, a scalar is a dimension of 1.
    pub fn gather(&self, batch: Value<'k>, rows: Lines<'k>, columns: Lines<'k>) -> Value<'k> {
        match self.pointers(batch, rows, columns) {
            (pointers, Some(mask)) => pointers.load_if(mask),
            (pointers, None) => pointers.load(),
        }
    }

    pub fn scatter(&self, batch: Value<'k>, rows: Lines<'k>, columns: Lines<'k>, values: Value<'k>) {
        match self.pointers(batch, rows, columns) {
            (pointers, Some(mask)) => pointers.store_if(mask, values),
            (pointers, None) => pointers.store(values),
        }
    }

    /// Like [`scatter`](Self::scatter), but adds the values atomically.
    pub fn add(&self, batch: Value<'k>, rows: Lines<'k>, columns: Lines<'k>, values: Value<'k>) {
        let (pointers, mask) = self.pointers(batch, rows, columns);
        let mask = mask.unwrap_or_else(|| batch.equals(batch));
        pointers.access().mask(mask).ordering(Ordering::Relaxed).atomic(Atomic::Add, values);
    }

    /// A tile of `shape`, through pointers.
    pub fn load(&self, at: Tile<'k>, [rows, columns]: [u32; 2]) -> Value<'k> {
        self.gather(at.batch, Lines::run(at.row, rows, self.rows), Lines::run(at.column, columns, self.columns))
    }

    pub fn store(&self, at: Tile<'k>, values: Value<'k>) {
        let shape = values.shape();
        let (rows, columns) = (Lines::run(at.row, shape[0], self.rows), Lines::run(at.column, shape[1], self.columns));
        self.scatter(at.batch, rows, columns, values);
    }

    /// Like [`load`](Self::load), but a matrix of one row or one column gives only that, to be broadcast. Whatever
    /// calls this must have [`Matrix::spread`] in its key.
    pub fn load_spread(&self, at: Tile<'k>, [rows, columns]: [u32; 2]) -> Value<'k> {
        let lines = |size: u32, first: Value<'k>, count: u32, end: Value<'k>| match size {
            1 => Lines::single(first.builder().constant(0)),
            _ => Lines::run(first, count, end),
        };
        let rows = lines(self.layout.rows, at.row, rows, self.rows);
        self.gather(at.batch, rows, lines(self.layout.columns, at.column, columns, self.columns))
    }

    /// This program's tile, in a launch on [`Matrix::grid_of_tiles`].
    pub fn tile_of_program(&self, [rows, columns]: [u32; 2]) -> Tile<'k> {
        let k = self.base.builder();
        let (rest, column) = k.program_index(Axis::X).div_rem(self.columns.div_ceil(columns));
        let (batch, row) =
            if self.batches.is_some() { rest.div_rem(self.rows.div_ceil(rows)) } else { (k.constant(0), rest) };
        Tile { batch, row: row * rows, column: column * columns }
    }

    /// The fastest way to load tiles of `shape`. Call it outside all loops.
    pub fn reader(self, shape: [u32; 2]) -> TileAccess<'k> {
        self.partial_reader(shape, shape)
    }

    /// The same, where what a tile has past its first `used` rows and columns does not matter.
    pub fn partial_reader(self, shape: [u32; 2], used: [u32; 2]) -> TileAccess<'k> {
        let descriptor = self.layout.has_descriptor().then(|| self.descriptor(shape, used, None));
        TileAccess { matrix: self, shape, descriptor }
    }

    /// The fastest way to store tiles of `shape`. Call it outside all loops.
    pub fn writer(self, shape: [u32; 2]) -> TileAccess<'k> {
        let by_descriptor = self.layout.has_descriptor() && self.layout.is_whole_vectors();
        TileAccess { matrix: self, shape, descriptor: by_descriptor.then(|| self.descriptor(shape, shape, None)) }
    }

    /// `inner` is the size and the stride of one more dimension, between the batches and the lines.
    pub(super) fn descriptor(
        &self,
        shape: [u32; 2],
        mut used: [u32; 2],
        inner: Option<(Value<'k>, Value<'k>)>,
    ) -> Descriptor<'k> {
        let (mut sizes, mut block, mut strides) = (vec![self.rows, self.columns], shape.to_vec(), vec![self.leading]);
        if !self.layout.is_row_major() {
            sizes.reverse();
            block.reverse();
            used.reverse();
        }
        for (size, stride) in inner.into_iter().chain(self.batches) {
            sizes.insert(0, size);
            block.insert(0, 1);
            strides.insert(0, stride);
        }
        let descriptor = self.base.descriptor(&sizes, &strides, &block);
        if !block.ends_with(&used) {
            // Nothing depends on what a load gives past these rows and columns, and a store is out of bounds there.
            set_descriptor_hint(descriptor, MakeDescriptor::USED_SHAPE_HINT, Dims::from_slice(&used));
        }
        descriptor
    }

    /// Where a tile is for such a descriptor.
    pub(super) fn indices(&self, Tile { batch, row, column }: Tile<'k>) -> Vec<Value<'k>> {
        let place = if self.layout.is_row_major() { [row, column] } else { [column, row] };
        self.batches.map(|_| batch).into_iter().chain(place).collect()
    }
}

/// Loads or stores tiles of one shape: through a descriptor if the alignment allows, and else through pointers.
#[derive(Clone)]
pub struct TileAccess<'k> {
    pub matrix: BoundMatrix<'k>,
    shape: [u32; 2],
    descriptor: Option<Descriptor<'k>>,
}

impl<'k> TileAccess<'k> {
    /// Zero outside the matrix.
    pub fn load(&self, at: Tile<'k>) -> Value<'k> {
        match &self.descriptor {
            Some(descriptor) => {
                descriptor.load(&self.matrix.indices(at)).transposed_if(!self.matrix.layout.is_row_major())
            }
            None => self.matrix.load(at, self.shape),
        }
    }

    pub fn store(&self, at: Tile<'k>, values: Value<'k>) {
        match &self.descriptor {
            Some(descriptor) => {
                descriptor.store(&self.matrix.indices(at), values.transposed_if(!self.matrix.layout.is_row_major()));
            }
            None => self.matrix.store(at, values),
        }
    }

    /// A [`Reader`](super::Reader) of the rows from `row` on, for a matrix whose columns are K.
    pub fn along_k(&self, batch: Value<'k>, row: Value<'k>) -> impl Fn(Value<'k>) -> Value<'k> {
        move |step| self.load(Tile { batch, row, column: step * self.shape[1] })
    }
}
