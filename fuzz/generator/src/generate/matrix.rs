//! Matrices in global memory as library kernels lay them out: in planes, in packed sequences, and with any row stride.
//!
//! A [`Matrix`] is a buffer, and a [`View`] is the part of it that one program, or one trip of a loop, works on.
//! `strip` reaches the tiles of a view.

use super::fill::Fill;
use super::value::pointer_to;
use super::{Element, Generator, Input, Value};

/// Strides and offsets are multiples of this many elements, for which Triton gives an argument its hint.
pub const GRANULE: u32 = 16;

/// What a kernel does about the lanes of a tile that lie past the limit `n` of an axis.
#[derive(Clone, Copy, PartialEq)]
pub enum Edge {
    /// Nothing, as there is memory for them.
    Unchecked,
    /// `mask = i < n`
    Masked,
    /// `i % n`
    Wrapped,
    /// `where(i < n, i, 0)`. Triton's tutorial then promises that the indices are consecutive, which is false past the
    /// limit. So the promise is only for lanes that reach no result.
    Redirected { is_promised: bool },
    /// `min(i, n - 1)`
    Clamped,
    /// `table[i]`, masked. The table is a permutation, so stores may use it too.
    Gathered,
    /// `table[i / size] * size + i % size`, masked.
    Paged { size: u32 },
    /// `table[first / tile] * tile + arange(tile)`, masked. One scalar is loaded for a whole tile.
    Sparse,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    Pointers,
    BlockPointer,
    /// Each view makes a descriptor.
    OwnDescriptor,
    /// One descriptor covers the whole matrix, so a tile runs on past the limits of its view.
    SharedDescriptor,
}

#[derive(Clone, Copy)]
pub struct Axis {
    pub tile: u32,
    /// No view ends past this.
    pub extent: u32,
    /// No tile ends past this.
    pub reach: u32,
    pub edge: Edge,
}

impl Axis {
    /// For tiles that start at multiples of their size.
    pub fn tiled(tile: u32, extent: u32, edge: Edge) -> Self {
        Self { tile, extent, reach: extent.next_multiple_of(tile), edge }
    }

    /// How many positions an entry of its table stands for, if it has one.
    fn table_unit(self) -> Option<u32> {
        match self.edge {
            Edge::Gathered => Some(1),
            Edge::Paged { size } => Some(size),
            Edge::Sparse => Some(self.tile),
            _ => None,
        }
    }

    /// The positions that have memory. The buffer ends there, so that an access past a mask is out of bounds.
    fn room(self) -> u32 {
        match self.edge {
            Edge::Unchecked => self.reach,
            _ => self.extent.next_multiple_of(self.table_unit().unwrap_or(1)),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Layout {
    pub axes: [Axis; 2],
    /// The axis whose stride is 1.
    pub fastest: usize,
    /// Heads, batches or experts.
    pub planes: u32,
    /// Anything but pointers masks both axes, whatever their edges.
    pub access: Access,
}

#[derive(Clone)]
pub struct Matrix {
    pub layout: Layout,
    pub base: Value,
    pub strides: [Value; 2],
    plane_stride: Value,
    /// The rows or the pages of an axis that is looked up.
    pub tables: [Option<Value>; 2],
    /// Every tile starts this much earlier along the slow axis, so the first has negative indices. They have memory.
    pub margin: u32,
    pub bound: Option<u64>,
    shared_descriptor: Option<Value>,
}

/// Where a view lies in its matrix.
#[derive(Clone)]
pub struct Place {
    pub plane: Option<Value>,
    /// The first row.
    pub start: Option<Value>,
    /// How far the view goes along each axis, from its start. Each is at least 1.
    pub limits: [Value; 2],
}

#[derive(Clone)]
pub struct View {
    pub matrix: Matrix,
    /// A pointer or a descriptor.
    pub base: Value,
    /// Its plane and its start are left out where the base has moved there.
    pub place: Place,
}

impl Layout {
    /// The axes in the order of a descriptor's dimensions.
    pub fn slowest_first(&self) -> [usize; 2] {
        [1 - self.fastest, self.fastest]
    }

    pub fn tile(&self) -> [u32; 2] {
        self.axes.map(|axis| axis.tile)
    }

    pub fn has_descriptor(&self) -> bool {
        matches!(self.access, Access::OwnDescriptor | Access::SharedDescriptor)
    }

    /// Of a descriptor. One that is shared has a first dimension for the planes, if there are several.
    pub fn block(&self) -> Vec<u32> {
        let plane = (self.access == Access::SharedDescriptor && self.planes > 1).then_some(1);
        plane.into_iter().chain(self.slowest_first().map(|axis| self.axes[axis].tile)).collect()
    }

    /// Drops what the access cannot express.
    fn settled(mut self, element: Element) -> Self {
        if self.has_descriptor() && self.axes[self.fastest].tile as usize * element.bytes() < 16 {
            self.access = Access::Pointers;
        }
        if self.access != Access::Pointers {
            self.axes.iter_mut().for_each(|axis| axis.edge = Edge::Masked);
        }
        self
    }
}

impl Generator {
    /// The access that most matrices of a kernel have.
    pub(super) fn usual_access(&mut self) -> Access {
        match self.rng.u32(..16) {
            0..=2 => Access::OwnDescriptor,
            3 | 4 => Access::SharedDescriptor,
            5 => Access::BlockPointer,
            _ => Access::Pointers,
        }
    }

    pub(super) fn access_like(&mut self, usual: Access) -> Access {
        if self.one_in(8) { self.usual_access() } else { usual }
    }

    /// A new argument with these numbers.
    pub(super) fn table(&mut self, entries: &[u32]) -> Value {
        let bytes = entries.iter().flat_map(|entry| entry.to_le_bytes()).collect();
        self.param(Input::buffer(Element::I32, bytes), pointer_to(Element::I32), true)
    }

    pub(super) fn entry(&mut self, table: &Value, index: &Value) -> Value {
        let pointer = self.offset(table, index);
        self.load_through(&pointer, &[])
    }

    pub(super) fn size(&mut self, size: u32) -> Value {
        self.number(Element::I32, size.into())
    }

    /// A matrix to load from. Its rows may run backwards, or all be the same one.
    pub(super) fn source_matrix(&mut self, element: Element, layout: Layout, fill: Fill) -> Matrix {
        let layout = layout.settled(element);
        let direction = if !layout.has_descriptor() && self.one_in(12) { self.pick(&[-1, 0]) } else { 1 };
        let slow = layout.axes[1 - layout.fastest];
        let may_start_early = slow.table_unit().is_none() && slow.edge != Edge::Redirected { is_promised: true };
        let margin = if may_start_early && self.one_in(16) { self.pick(&[1, 16, 70]) } else { 0 };
        self.matrix(element, layout, fill, direction, margin)
    }

    /// A matrix to store to. Its rows may run backwards.
    pub(super) fn result_matrix(&mut self, element: Element, layout: Layout) -> Matrix {
        let layout = layout.settled(element);
        let direction = if !layout.has_descriptor() && self.one_in(16) { -1 } else { 1 };
        self.matrix(element, layout, Fill::whole(3), direction, 0)
    }

    /// `direction` is the sign of the slow axis's stride.
    fn matrix(&mut self, element: Element, layout: Layout, fill: Fill, direction: i64, margin: u32) -> Matrix {
        let [rows, columns] = layout.slowest_first().map(|axis| layout.axes[axis].room());
        let width = columns.next_multiple_of(GRANULE) + self.pick(&[0, 0, GRANULE]);
        // Heads lie side by side in a row, and batches one after another.
        let (pitch, plane_stride) = match self.one_in(3) {
            true => (width * layout.planes, width),
            false => (width, width * (margin + rows) + self.pick(&[0, GRANULE])),
        };
        let count = (layout.planes - 1) * plane_stride + (margin + rows - 1) * pitch + columns;
        let mut base = self.buffer(element, count, fill, true);
        let skipped_rows = if direction < 0 { rows - 1 } else { margin };
        if skipped_rows > 0 {
            let skipped = self.size(skipped_rows * pitch);
            base = self.offset(&base, &skipped);
        }
        let mut strides = [self.number(Element::I32, direction * i64::from(pitch)), self.int(1)];
        strides.rotate_left(1 - layout.fastest);
        let (plane_stride, tables) = (self.size(plane_stride), layout.axes.map(|axis| self.table_for(axis)));
        let bound = fill.bound();
        let mut matrix = Matrix { layout, base, strides, plane_stride, tables, margin, bound, shared_descriptor: None };
        if layout.access == Access::SharedDescriptor {
            let extents = layout.axes.map(|axis| self.size(axis.extent));
            matrix.shared_descriptor = Some(self.describe(&matrix, &matrix.base, &extents));
        }
        matrix
    }

    fn table_for(&mut self, axis: Axis) -> Option<Value> {
        let unit = axis.table_unit()?;
        let mut entries: Vec<u32> = (0..axis.room() / unit).collect();
        self.rng.shuffle(&mut entries);
        entries.resize(entries.len().max(axis.reach.div_ceil(unit) as usize), 0);
        Some(self.table(&entries))
    }

    fn describe(&mut self, matrix: &Matrix, base: &Value, limits: &[Value; 2]) -> Value {
        let (order, block) = (matrix.layout.slowest_first(), matrix.layout.block());
        let [mut extents, mut strides] =
            [limits, &matrix.strides].map(|all| order.map(|axis| all[axis].clone()).to_vec());
        if block.len() == 3 {
            extents.insert(0, self.size(matrix.layout.planes));
            strides.insert(0, matrix.plane_stride.clone());
        }
        let strides: Vec<Value> = strides.iter().map(|stride| self.widened(stride)).collect();
        self.descriptor(base, &extents, &strides, &block)
    }

    pub(super) fn widened(&mut self, x: &Value) -> Value {
        self.convert("extsi", x, Element::I64)
    }

    pub(super) fn view_at(&mut self, matrix: &Matrix, mut place: Place) -> View {
        if let Some(descriptor) = &matrix.shared_descriptor {
            return View { matrix: matrix.clone(), base: descriptor.clone(), place };
        }
        let mut base = matrix.base.clone();
        if let Some(plane) = place.plane.take() {
            base = self.moved(&base, &plane, &matrix.plane_stride);
        }
        // With pointers, the start may go into the row indices instead. It must if those are looked up.
        let keeps_start = matrix.tables[0].is_some() || matrix.layout.access == Access::Pointers && self.one_in(3);
        if let Some(start) = place.start.take_if(|_| !keeps_start) {
            base = self.moved(&base, &start, &matrix.strides[0]);
        }
        if self.hides_roots {
            base = self.untraceable(&base);
        }
        if matrix.layout.access == Access::OwnDescriptor {
            base = self.describe(matrix, &base, &place.limits);
        }
        View { matrix: matrix.clone(), base, place }
    }

    /// The same address as if it were loaded from a list of matrices, which cannot be traced to a parameter.
    fn untraceable(&mut self, pointer: &Value) -> Value {
        let address = self.op(&[], Element::I64, format_args!("tt.ptr_to_int {pointer} : {} ->", pointer.ty));
        let zero = self.param(Input::scalar(Element::I64, vec![0; 8]), "i64".into(), true);
        let address = self.binary("addi", &address, &zero);
        let hint = format!("{{tt.divisibility = dense<{GRANULE}> : tensor<1xi32>}}");
        self.op_like(pointer, format_args!("tt.int_to_ptr {address} {hint} : i64 ->"))
    }

    /// `pointer + index * stride`, in 32 or in 64 bits.
    fn moved(&mut self, pointer: &Value, index: &Value, stride: &Value) -> Value {
        let is_wide = self.one_in(3);
        let [index, stride] = [index, stride].map(|x| if is_wide { self.widened(x) } else { x.clone() });
        let distance = self.binary("muli", &index, &stride);
        self.offset(pointer, &distance)
    }
}
