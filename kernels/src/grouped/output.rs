//! Storing tiles that a group's end may cut short, and clearing rows.

use warploom_dialect::Target;

use super::walk::Place;
use super::{Grouped, Scatter};
use crate::dsl::{Axis, Builder, Descriptor, Params, Tiles, Value};
use crate::gemm::{BoundMatrix, Lines, saturate};
use crate::{Argument, DType, Parameters};

/// TMA is not worth its tensor map for tiles of fewer rows.
const MIN_COPIED_ROWS: u32 = 64;
/// The elements of a row that are cleared at once.
const CLEARED_RUN: u32 = 2048;

/// `y` is passed twice. The compiler keeps accesses through one parameter in order, which TMA cannot do, and
/// the rows that are cleared are never those of a tile.
pub fn declare(problem: &Grouped, address: Argument, parameters: &mut Parameters) {
    problem.y.declare("y", address, parameters);
    parameters.pointer("y_cleared", problem.y.dtype, problem.y.line_alignment(), address);
}

pub struct Output<'k> {
    y: BoundMatrix<'k>,
    scatter: Option<Scatter>,
    shape: [u32; 2],
    clipped: Option<Descriptor<'k>>,
}

impl<'k> Output<'k> {
    /// Call it outside all loops.
    pub fn bind(problem: &Grouped, k: Builder<'k>, shape: [u32; 2], target: Target) -> Self {
        let (y, scatter) = (problem.y.bind(k, "y"), problem.scatter);
        let can_copy = target.has_tma() && problem.y.has_descriptor() && problem.y.is_whole_vectors();
        let clipped = (can_copy && scatter.is_none() && shape[0] >= MIN_COPIED_ROWS).then(|| clipped(y, shape));
        Self { y, scatter, shape, clipped }
    }

    /// Rounds and stores a tile of results. `rows` are those of the tile that its group has.
    pub fn store(&self, at: Place<'k>, rows: Lines<'k>, values: Value<'k>) {
        let (k, [height, width]) = (at.row.builder(), self.shape);
        let (values, column) = (saturate(values, self.y.base.dtype()), at.column * width);
        if let Some(descriptor) = &self.clipped {
            let count = (at.end - at.row).min(height);
            return descriptor.store(&[at.row + count, k.constant(height) - count, column], values);
        }
        let columns = Lines::run(column, width, self.y.columns);
        match self.scatter {
            None => self.y.scatter(k.constant(0), rows, columns, values),
            Some(Scatter::Store) => {
                self.y.scatter(k.constant(0), looked_up("scatter", rows, self.y.rows), columns, values)
            }
            Some(Scatter::Sum) => self.y.add(k.constant(0), looked_up("scatter", rows, self.y.rows), columns, values),
        }
    }

    /// Stores zeros as the results from `start` on.
    pub fn clear_from(&self, start: Value<'k>) {
        let k = start.builder();
        let rows = k.param("rows");
        match self.scatter {
            None => clear(self.y, start, rows, |row| row),
            Some(Scatter::Store) => clear(self.y, start, rows, |row| (k.param("scatter") + row).load()),
            Some(Scatter::Sum) => {}
        }
    }
}

/// A view of `y` through which TMA stores any number of a tile's first rows.
///
/// It clips only at the ends of a tensor. So element `[i, j]` of the view is row `i + j - height`, for `j` below `height`:
/// a tile at `[row + count, height - count]` starts at `row`, and only `count` of its rows are inside.
fn clipped(y: BoundMatrix<'_>, [height, width]: [u32; 2]) -> Descriptor<'_> {
    let (base, sizes) =
        (y.base + y.leading * -i64::from(height), [y.rows + 1, y.base.builder().constant(height), y.columns]);
    base.descriptor(&sizes, &[y.leading; 2], &[1, height, width])
}

/// The rows that the vector `name` has at `rows`. One that is not below `limit` does not exist.
pub fn looked_up<'k>(name: &'static str, rows: Lines<'k>, limit: Value<'k>) -> Lines<'k> {
    let exists = rows.mask.expect("a tile's rows end with its group");
    let indices = (limit.builder().param(name) + rows.indices).load_if(exists);
    Lines { indices, mask: Some(exists & indices.unsigned_lt(limit)) }
}

/// All programs together clear the rows that `place` gives for `start..end`, where `y` has them.
pub fn clear<'k>(y: BoundMatrix<'k>, start: Value<'k>, end: Value<'k>, place: impl FnOnce(Value<'k>) -> Value<'k>) {
    let k = start.builder();
    // In 64 bits, since a large grid could take the counter past the last `i32`.
    let [start, end, first, step] =
        [start, end, k.program_index(Axis::X), k.program_count(Axis::X)].map(|val| val.to(DType::I64));
    k.for_range(start + first, end, step, (), |index, ()| {
        let row = place(index.to(DType::I32));
        let (line, exists) = (k.param("y_cleared") + row.to(DType::I64) * y.leading, row.unsigned_lt(y.rows));
        k.for_range(0, y.columns, CLEARED_RUN, (), |column, ()| {
            let columns = column + k.arange(CLEARED_RUN);
            (line + columns).store_if(exists & columns.lt(y.columns), k.zeros(&[CLEARED_RUN], line.dtype()));
        });
    });
}
