//! Storing a tile of which only the first rows, or the first columns, are its own. The rest belong to its neighbour.
//!
//! A tensor map clips a box at the tensor's edge. So the output is described as overlapping *windows* that are each as wide as
//! a tile, and a tile goes into the window that ends where it does:
//!
//! ```text
//! columns      0        8       16       24       32
//! windows      [0 ............. 16)                     a tile that is 16 wide, from column 0
//!                       [8 ............. 24)
//!                                [16 ............ 32)   one from 16; or one from 24, which starts 8 into the window
//! ```

use super::{BoundMatrix, Tile, Tiling};
use crate::dsl::{Descriptor, Params, Tiles, Value};
use crate::{DType, Matrix, Parameters};

/// The side of the output along which tiles are narrowed, and their size along it.
#[derive(Clone, Copy, Debug)]
pub struct Narrowing {
    along_rows: bool,
    size: u32,
}

impl Narrowing {
    pub fn of(tiling: &Tiling) -> Option<Self> {
        tiling.narrowed.then(|| Self { along_rows: tiling.swapped, size: tiling.dot_shape()[1] })
    }

    fn is_along_lines(self, matrix: &Matrix) -> bool {
        self.along_rows != matrix.is_row_major()
    }

    /// The elements from one window to the next.
    fn window_step(self, matrix: &Matrix) -> u32 {
        if self.is_along_lines(matrix) { matrix.vector() } else { 1 }
    }

    fn has_windows(self, matrix: &Matrix) -> bool {
        matrix.has_descriptor() && matrix.is_whole_vectors() && self.size.is_multiple_of(self.window_step(matrix))
    }

    /// What [`Self::writer`] needs beside the parameters of `matrix`.
    pub fn declare(self, matrix: &Matrix, parameters: &mut Parameters) {
        if self.has_windows(matrix) {
            let (whole, step) = (if self.along_rows { matrix.rows } else { matrix.columns }, self.window_step(matrix));
            let window = self.size.min(whole);
            parameters.size("window", window, step);
            parameters.size("windows", (whole - window) / step + 1, 1);
        }
    }

    /// `matrix` without what lies past the tile `at`.
    pub fn clip<'k>(self, mut matrix: BoundMatrix<'k>, at: Tile<'k>) -> BoundMatrix<'k> {
        match self.along_rows {
            true => matrix.rows = matrix.rows.min(at.row + self.size),
            false => matrix.columns = matrix.columns.min(at.column + self.size),
        }
        matrix
    }

    /// The fastest way to store tiles that are padded to `shape`. Call it outside all loops.
    pub fn writer<'k>(self, matrix: BoundMatrix<'k>, shape: [u32; 2]) -> impl Fn(Tile<'k>, Value<'k>) + use<'k> {
        let descriptor = self.has_windows(&matrix.layout).then(|| self.windows(matrix, shape));
        move |at, values| {
            let clipped = self.clip(matrix, at);
            let Some(descriptor) = &descriptor else { return clipped.store(at, values) };
            let (first, end) = if self.along_rows { (at.row, clipped.rows) } else { (at.column, clipped.columns) };
            let window_start = end - at.row.builder().param("window");
            let inside = if self.along_rows {
                Tile { row: first - window_start, ..at }
            } else {
                Tile { column: first - window_start, ..at }
            };
            let mut indices = matrix.indices(inside);
            indices.insert(indices.len() - 2, window_start.div_rem(self.window_step(&matrix.layout)).0);
            descriptor.store(&indices, values.transposed_if(!matrix.layout.is_row_major()));
        }
    }

    fn windows<'k>(self, mut matrix: BoundMatrix<'k>, shape: [u32; 2]) -> Descriptor<'k> {
        let (k, mut used) = (matrix.base.builder(), shape);
        *if self.along_rows { &mut matrix.rows } else { &mut matrix.columns } = k.param("window");
        used[usize::from(!self.along_rows)] = self.size;
        let stride = if self.is_along_lines(&matrix.layout) {
            k.constant(matrix.layout.vector()).to(DType::I64)
        } else {
            matrix.leading
        };
        matrix.descriptor(shape, used, Some((k.param("windows"), stride)))
    }
}
