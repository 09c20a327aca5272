//! Which program computes which tile, where only the GPU knows the groups.
//!
//! The tiles of all groups are numbered through, and program `p` of `n` takes tiles `p`, `p + n`, and so on. Each program
//! walks over `ends` once, in scalars alone, so that a producer warp can do the same on its own, ahead of the others.

use super::Grouped;
use crate::dsl::{Axis, Builder, Carried, Params, Value};
use crate::gemm::{Tiling, banded};

/// The ends that are loaded at once: one for each bit of a word.
const BATCH: u32 = 32;
/// With fewer rows than this in the mean group, many are empty.
const SPARSE_ROWS: u32 = 4;

/// A tile. It starts within its group, and may reach past the end of that.
#[derive(Clone, Copy)]
pub struct Place<'k> {
    pub group: Value<'k>,
    /// The group's rows.
    pub start: Value<'k>,
    pub end: Value<'k>,
    pub row: Value<'k>,
    /// Counted in tiles.
    pub column: Value<'k>,
}

/// How a program gets from one group to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Walk {
    /// To each in turn. One that is empty still takes some 65 ns, since its load waits for the one before.
    Every,
    /// Only to those with rows, which it finds by loading many ends at once.
    Occupied,
}

impl Walk {
    pub fn of(problem: &Grouped) -> Self {
        let is_sparse = problem.groups() >= BATCH && problem.rows / problem.groups() < SPARSE_ROWS;
        if is_sparse { Self::Occupied } else { Self::Every }
    }

    /// Runs `body` for each tile of this program, and gives the last end.
    pub fn for_each<'k>(self, k: Builder<'k>, tiling: &Tiling, body: impl FnOnce(Place<'k>)) -> Value<'k> {
        let [ends, groups, rows, columns] = ["ends", "groups", "rows", "tile_columns"].map(|name| k.param(name));
        let programs = k.program_count(Axis::X);
        // `next` is this program's next tile, counted from the group's first.
        let visit = |group: Value<'k>, [start, next]: [Value<'k>; 2]| {
            // Whatever `ends` holds, groups follow each other and lie within the rows.
            let end = (ends + group).load().max(start).min(rows);
            let height = (end - start).div_ceil(tiling.tile_m);
            let tiles = height * columns;
            let next = k.for_range(next, tiles, programs, next, |index, _| {
                let [row, column] = banded(index, [height, columns], k.constant(tiling.band));
                body(Place { group, start, end, row: start + row * tiling.tile_m, column });
                index + programs
            });
            [end, next - tiles]
        };
        let origin = [k.constant(0), k.program_index(Axis::X)];
        let [last_end, _] = match self {
            Self::Every => k.for_range(0, groups, 1, origin, visit),
            Self::Occupied => k.for_range(0, groups, BATCH, origin, |first, reached @ [start, _]| {
                for_each_bit(rises(first, start), reached, |bit, reached| visit(first + bit, reached))
            }),
        };
        last_end
    }
}

/// A bit for each of the ends from group `first` on that is above the one before it, which for that group is `start`.
fn rises<'k>(first: Value<'k>, start: Value<'k>) -> Value<'k> {
    let k = first.builder();
    let (mut bits, mut before) = (k.constant(0), start);
    for bit in 0..BATCH {
        // Past the last group its end is read again, and so does not rise.
        let end = (k.param("ends") + (first + bit).min(k.param("groups") - 1)).load();
        (bits, before) = (bits | before.lt(end).select(k.constant(1 << bit), 0), end);
    }
    bits
}

/// A loop over the places of the bits that are set, from the lowest.
fn for_each_bit<'k, C: Carried<'k>>(bits: Value<'k>, initial: C, body: impl FnOnce(Value<'k>, C) -> C) -> C {
    let step =
        |_, (left, carried): (Value<'k>, C)| (left & (left - 1), body(left.libdevice("__nv_ffs", &[]) - 1, carried));
    bits.builder().for_range(0, bits.count_ones(), 1, (bits, initial), step).1
}
