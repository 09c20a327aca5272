//! A persistent matmul whose two loops are merged by hand: the first step of a tile finds it, and the last stores it.

use super::{Generator, Value};

impl Generator {
    pub(super) fn merged_loop(&mut self) {
        let ty = self.dot_type();
        let mut tiles = self.product_tiles(ty);
        // One narrow `wgmma` whose result only a select reads has been lost in ptxas.
        if self.one_in(4) && !self.uses_fma(ty) {
            (tiles.m, tiles.n) = (64, 16);
        }
        let (zeros, k) = (self.constant(&[tiles.m, tiles.n], ty.accumulator, 0.0), tiles.k);
        let (product, count) = (&self.product(ty, tiles, 1, false), self.pick(&[1, 2, 2, 3, 5]));
        let ((program, programs), [zero, one]) = (self.program_among(count), [0, 1].map(|number| self.int(number)));
        let rows = self.sequence(&product.groups, &zero);
        let (operands, total) = (&self.operands(product, &zero, &rows), self.tiles_of(product, &rows));

        let tile_before_first = self.binary("subi", &program, &programs);
        let last_tile = self.binary("subi", &total, &one);
        let ahead = self.binary("subi", &last_tile, &tile_before_first);
        let (own_tiles, steps) = (self.binary("divsi", &ahead, &programs), self.tile_count(&product.depth, k));
        let (trips, last) = (self.binary("muli", &own_tiles, &steps), self.binary("subi", &steps, &one));
        let inits = [self.int(-1), tile_before_first, zero.clone(), zero.clone(), zeros.clone()];
        self.for_range([&zero, &trips, &one], &inits, "", |g, _, carried| {
            let (wraps, next) = (g.compare("eq", &carried[0], &last), g.binary_with("addi", &carried[0], 1));
            let step = g.select(&wraps, &zero, &next);
            let is_first = g.compare("eq", &step, &zero);
            // The tile's number, its first row and its first column.
            let place = g.branch(&is_first, &carried[1..4], |g, is_first| {
                if !is_first {
                    return carried[1..4].to_vec();
                }
                let tile = g.binary("addi", &carried[1], &programs);
                let [row, column] = g.numbered_corner(product, &tile);
                vec![tile, row, column]
            });
            let (corner, position) = (&place[1..], g.binary_with("muli", &step, k));
            let tiles = g.strips(operands, corner, &position).map(|strip| g.load_from(&strip, &position, &mut []));
            let sum = g.step(product, &tiles, corner, &position, &carried[4]);
            let is_last = g.compare("eq", &step, &last);
            let next_sum = g.flush_if(&is_last, &sum, &zeros, |g| g.epilogue(product, operands, corner, &sum));
            [vec![step], place, vec![next_sum]].concat()
        });
    }

    /// Runs `store` and gives `zeros` if the condition holds, and otherwise gives `sum`.
    fn flush_if(&mut self, condition: &Value, sum: &Value, zeros: &Value, store: impl Fn(&mut Self)) -> Value {
        if self.rng.bool() {
            let arm = |g: &mut Self, flushes: bool| {
                flushes.then(|| store(g));
                vec![if flushes { zeros } else { sum }.clone()]
            };
            return self.branch(condition, std::slice::from_ref(sum), arm).remove(0);
        }
        // Triton's canonicaliser leaves this form.
        let next = self.select(condition, zeros, sum);
        self.when(condition, store);
        next
    }
}
