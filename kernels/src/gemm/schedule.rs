//! Which program computes which tile, and in what order.

use std::ops::Range;

use super::{Tile, Tiling, Workload};
use crate::dsl::{Kernel, Val};
use crate::{Device, Parameters};

/// The row and the column of tile number `index`.
///
/// Tiles that run at the same time should share their operands in L2. So they go down the columns of a band of `band`
/// rows, and every other band runs backwards, to start with the columns that the last one ended with.
pub fn banded<'k>(index: Val<'k>, [rows, columns]: [Val<'k>; 2], band: Val<'k>) -> [Val<'k>; 2] {
    let (number, within) = index.div_rem(band * columns);
    let top = number * band;
    let (column, row) = within.div_rem((rows - top).min(band));
    [top + row, (number & 1).equals(0).select(column, columns - 1 - column)]
}

/// One tile, or with split-K one part of its sum.
pub struct Item<'k> {
    pub at: Tile<'k>,
    pub split: Val<'k>,
    pub steps: Range<Val<'k>>,
}

/// The items of a problem whose sizes the host knows. Program `p` of `n` takes items `p`, `p + n`, and so on.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    tiling: Tiling,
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
        parameters.size("items", self.items() as u32, 1);
        parameters.size("tile_rows", self.tiles[0], 1);
        parameters.size("tile_columns", self.tiles[1], 1);
        parameters.size("band", self.band(), 1);
        parameters.size("steps", self.steps, 1);
        if self.batches > 1 {
            parameters.size("batches", self.batches, 1);
        }
    }

    /// Runs `body` for each item of this program.
    pub fn for_each<'k>(&self, k: &'k Kernel, body: impl FnOnce(Item<'k>)) {
        let Tiling { tile_m, tile_n, splits, persistent, .. } = self.tiling;
        let run = |index: Val<'k>| {
            let (tiles, steps) = ([k.param("tile_rows"), k.param("tile_columns")], k.param("steps"));
            let has_planes = self.batches > 1 || splits > 1;
            let (plane, index) = if has_planes { index.div_rem(tiles[0] * tiles[1]) } else { (k.int(0), index) };
            let (batch, split) = if splits > 1 { plane.div_rem(splits) } else { (plane, k.int(0)) };
            let [row, column] = banded(index, tiles, k.param("band"));
            let share = steps.div_ceil(splits);
            let steps = if splits > 1 { split * share..((split + 1) * share).min(steps) } else { k.int(0)..steps };
            body(Item { at: Tile { batch, row: row * tile_m, column: column * tile_n }, split, steps });
        };
        if persistent {
            k.for_range(k.program_id(0), k.param("items"), k.num_programs(0), (), |index, ()| run(index));
        } else {
            run(k.program_id(0));
        }
    }
}
