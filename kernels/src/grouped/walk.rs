//! Which program computes which tile, where only the GPU knows the groups.
//!
//! The tiles of all groups are numbered through, and program `p` of `n` takes tiles `p`, `p + n`, and so on. Each program
//! walks over `ends` once, in scalars alone, so that a producer warp can do the same on its own, ahead of the others.

use crate::dsl::{Kernel, Val};
use crate::gemm::{Tiling, banded};

/// A tile. It starts within its group, and may reach past the end of that.
#[derive(Clone, Copy)]
pub struct Place<'k> {
    pub group: Val<'k>,
    /// The group's rows.
    pub start: Val<'k>,
    pub end: Val<'k>,
    pub row: Val<'k>,
    /// Counted in tiles.
    pub column: Val<'k>,
}

/// Runs `body` for each tile of this program, and gives the last end.
pub fn for_each<'k>(k: &'k Kernel, tiling: &Tiling, body: impl FnOnce(Place<'k>)) -> Val<'k> {
    let [ends, groups, rows, columns] = ["ends", "groups", "rows", "tile_columns"].map(|name| k.param(name));
    let programs = k.num_programs(0);
    // `next` is this program's next tile, counted from the group's first.
    let [last_end, _] = k.for_range(0, groups, 1, [k.int(0), k.program_id(0)], |group, [start, next]| {
        // Whatever `ends` holds, groups follow each other and lie within the rows.
        let end = (ends + group).load().max(start).min(rows);
        let height = (end - start).div_ceil(tiling.tile_m);
        let tiles = height * columns;
        let next = k.for_range(next, tiles, programs, next, |index, _| {
            let [row, column] = banded(index, [height, columns], k.int(tiling.band));
            body(Place { group, start, end, row: start + row * tiling.tile_m, column });
            index + programs
        });
        [end, next - tiles]
    });
    last_end
}
