//! Which program computes which tile, and in what order.

use std::ops::Range;

use super::{Divisor, Tile, Tiling, Workload};
use crate::dsl::{Axis, Builder, Params, Value};
use crate::{Device, Parameters};

/// The row and the column of tile number `index`.
///
/// Tiles that run at the same time should share their operands in L2. So they go down the columns of a band of `band`
/// rows, and every other band runs backwards, to start with the columns that the last one ended with.
pub fn banded<'k>(index: Value<'k>, [rows, columns]: [Value<'k>; 2], band: Value<'k>) -> [Value<'k>; 2] {
    in_bands(index, columns, band, (band * columns).into(), |top| (rows - top).min(band).into())
}

/// `area` is the tiles in a whole band, and `height` gives the rows of the band that starts at a row.
fn in_bands<'k>(
    index: Value<'k>,
    columns: Value<'k>,
    band: Value<'k>,
    area: Divisor<'k>,
    height: impl Fn(Value<'k>) -> Divisor<'k>,
) -> [Value<'k>; 2] {
    let (number, within) = area.divide(index);
    let top = number * band;
    let (column, row) = height(top).divide(within);
    [top + row, (number & 1).equals(0).select(column, columns - 1 - column)]
}

/// One tile, or with split-K one part of its sum.
pub struct Item<'k> {
    pub at: Tile<'k>,
    /// The number of the tile among those of all batches.
    pub tile: Value<'k>,
    pub split: Value<'k>,
    pub steps: Range<Value<'k>>,
}

/// The items of a problem whose sizes the host knows. Program `p` of `n` takes items `p`, `p + n`, and so on.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    pub tiling: Tiling,
    batches: u32,
    tiles: [u32; 2],
    steps: u32,
}

impl Schedule {
    /// Leaves room for the loop's counter to pass the end.
    pub const MAX_ITEMS: u64 = 1 << 30;

    pub fn new(workload: &Workload, tiling: &Tiling) -> Self {
        let tiles = [workload.m.div_ceil(tiling.tile_m), workload.n.div_ceil(tiling.tile_n)];
        Self { tiling: *tiling, batches: workload.batches, tiles, steps: workload.k.div_ceil(tiling.tile_k) }
    }

    /// Along M and along N.
    pub fn tiles(&self) -> [u32; 2] {
        self.tiles
    }

    pub fn items(&self) -> u64 {
        let counts = [self.batches, self.tiling.splits, self.tiles[0], self.tiles[1]];
        counts.into_iter().fold(1, |items, count| items.saturating_mul(count.into()))
    }

    pub fn steps_per_item(&self) -> u32 {
        self.steps.div_ceil(self.tiling.splits)
    }

    /// In tiles.
    pub fn band(&self) -> u32 {
        self.tiling.band.min(self.tiles[0]).max(1)
    }

    /// Persistent programs are as few as finish in the same number of rounds, which leaves them more bandwidth each.
    pub fn grid(&self, workload: &Workload, device: &Device) -> [u32; 3] {
        let items = self.items().max(1);
        let rounds = items.div_ceil(self.tiling.resident_programs(workload, device).into());
        [if self.tiling.persistent { items.div_ceil(rounds) } else { items } as u32, 1, 1]
    }

    pub fn declare(&self, parameters: &mut Parameters) {
        let ([rows, columns], band) = (self.tiles, self.band());
        parameters.size("items", self.items() as u32, 1);
        parameters.size("tile_rows", rows, 1);
        parameters.size("tile_columns", columns, 1);
        parameters.size("steps", self.steps, 1);
        Divisor::declare("band", band, parameters);
        Divisor::declare("last_band", rows % band, parameters);
        Divisor::declare("band_tiles", band.saturating_mul(columns), parameters);
        if self.has_planes() {
            Divisor::declare("plane_tiles", rows.saturating_mul(columns), parameters);
        }
    }

    /// Whether each tile is visited for several batches or splits.
    fn has_planes(&self) -> bool {
        self.batches > 1 || self.tiling.splits > 1
    }

    /// Runs `body` for each item of this program.
    pub fn for_each<'k>(&self, k: Builder<'k>, body: impl FnOnce(Item<'k>)) {
        let Tiling { tile_m, tile_n, splits, persistent, .. } = self.tiling;
        let run = |index: Value<'k>| {
            let [rows, columns, steps] = ["tile_rows", "tile_columns", "steps"].map(|name| k.param(name));
            let [band, last_band, area] = ["band", "last_band", "band_tiles"].map(|name| Divisor::bind(k, name));
            let (plane, index) =
                if self.has_planes() { Divisor::bind(k, "plane_tiles").divide(index) } else { (k.constant(0), index) };
            let (batch, split) = if splits > 1 { plane.div_rem(splits) } else { (plane, k.constant(0)) };
            let height = |top: Value<'k>| band.or((rows - top).ge(band.value), last_band);
            let [row, column] = in_bands(index, columns, band.value, area, height);
            let share = steps.div_ceil(splits);
            let steps = if splits > 1 { split * share..((split + 1) * share).min(steps) } else { k.constant(0)..steps };
            let at = Tile { batch, row: row * tile_m, column: column * tile_n };
            body(Item { at, tile: batch * rows * columns + index, split, steps });
        };
        if persistent {
            k.for_range(k.program_index(Axis::X), k.param("items"), k.program_count(Axis::X), (), |index, ()| {
                run(index)
            });
        } else {
            run(k.program_index(Axis::X));
        }
    }
}
