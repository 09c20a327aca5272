//! The ways in which programs share out the tiles of a matmul.

use super::product::Product;
use super::sequences::Sequence;
use super::{Generator, Value};

impl Generator {
    pub(super) fn tiled_matmul(&mut self) {
        let ty = self.dot_type();
        let tiles = self.product_tiles(ty);
        let is_persistent = self.one_in(3);
        let group_count = self.pick(if is_persistent { &[1, 2, 3] } else { &[1, 1, 1, 2, 3] });
        let splits = if !is_persistent && group_count == 1 && self.one_in(8) { 2 } else { 1 };
        let accumulates = splits > 1 || self.one_in(16);
        let product = &self.product(ty, tiles, group_count, accumulates);
        if is_persistent { self.persistent_tiles(product) } else { self.one_tile_each(product, splits) }
    }

    /// Each tile has `splits` programs, which take turns along K.
    fn one_tile_each(&mut self, product: &Product, splits: u32) {
        let [down, across] = product.tile_counts;
        let [i, j, layer] = self.program_in([down, across, product.groups.count * splits]);
        let zero = self.int(0);
        let (group, first) = match splits {
            1 => (layer, zero),
            _ => (zero, self.binary_with("muli", &layer, product.tiles.k)),
        };
        let (rows, corner) = (self.sequence(&product.groups, &group), self.corner(product, &i, &j));
        let work = |g: &mut Self| {
            let operands = g.operands(product, &group, &rows);
            g.maybe_count();
            g.whole_tile(product, &operands, &corner, &first, splits);
        };
        if product.groups.has_empty || self.one_in(6) {
            self.only_if_before(&corner[0], &rows.length, work);
        } else {
            work(self);
        }
    }

    /// Each program takes every n-th tile of each group.
    fn persistent_tiles(&mut self, product: &Product) {
        let count = self.pick(&[1, 2, 2, 3, 5]);
        let (program, programs) = self.program_among(count);
        let [zero, one] = [0, 1].map(|number| self.int(number));
        let visit = |g: &mut Self, group: &Value| {
            let rows = g.sequence(&product.groups, group);
            let (total, attributes) = (g.tiles_of(product, &rows), g.pick(&["", " {tt.flatten}"]));
            // An empty group may have views, as long as no tile is loaded from them.
            let early = (!g.one_in(4)).then(|| g.operands(product, group, &rows));
            g.for_range([&program, &total, &programs], &[], attributes, |g, number, _| {
                let operands = early.unwrap_or_else(|| g.operands(product, group, &rows));
                let corner = g.numbered_corner(product, number);
                g.whole_tile(product, &operands, &corner, &zero, 1);
                Vec::new()
            });
            Vec::new()
        };
        if product.groups.count == 1 {
            visit(self, &zero);
        } else {
            let count = self.size(product.groups.count);
            self.for_range([&zero, &count, &one], &[], "", |g, group, _| visit(g, group));
        }
    }

    /// How many tiles of the result a group has.
    pub(super) fn tiles_of(&mut self, product: &Product, rows: &Sequence) -> Value {
        let down = self.tile_count(&rows.length, product.tiles.m);
        let across = self.tile_count(&product.columns, product.tiles.n);
        self.binary("muli", &down, &across)
    }
}
