//! A persistent matmul whose two loops are merged by hand: the first step of a tile finds it, and the last stores it.

use super::dot::Tiles;
use super::fill::Fill;
use super::{Element, Generator, Value};

impl Generator {
    pub(super) fn merged_loop(&mut self) {
        let ty = self.dot_type();
        let Tiles { m, n, k, .. } = self.tiles(ty.min_k(), self.uses_fma(ty));
        // One narrow `wgmma` whose result only a select reads has been lost in ptxas.
        let [m, n] = if self.one_in(3) && !self.uses_fma(ty) { [64, 16] } else { [m, n] };
        let (steps, tiles_each, across) = (self.rng.u32(1..=3), self.rng.u32(1..=3), self.rng.u32(1..=2));
        let down = (tiles_each * self.program.count).div_ceil(across);
        let fills = ty.bounds(k * steps).map(Fill::whole);
        let b_is_transposed = self.rng.bool();
        let a = self.array(ty.operands[0], &[m, k], &[down, steps], fills[0]);
        let b = match b_is_transposed {
            true => self.array(ty.operands[1], &[n, k], &[across, steps], fills[1]),
            false => self.array(ty.operands[1], &[k, n], &[steps, across], fills[1]),
        };
        let output = self.pick(&[ty.accumulator, Element::F16]);
        let c = self.array(output, &[m, n], &[down, across], Fill::whole(3));

        let (zero, zeros) = (self.int(0), self.constant(&[m, n], ty.accumulator, 0.0));
        let [last, programs] = [steps - 1, self.program.count].map(|number| self.number(Element::I32, number.into()));
        let tile_before_first = self.binary("subi", &self.program.index.clone(), &programs);
        let inits = [self.int(-1), tile_before_first, zero.clone(), zero.clone(), zeros.clone()];
        self.repeat(tiles_each * steps, &inits, |g, _, carried| {
            let (wraps, next) = (g.compare("eq", &carried[0], &last), g.binary_with("addi", &carried[0], 1));
            let step = g.select(&wraps, &zero, &next);
            let is_first = g.compare("eq", &step, &zero);
            // The tile's number, its first row and its first column.
            let place = g.branch(&is_first, &carried[1..4], |g, is_first| {
                if !is_first {
                    return carried[1..4].to_vec();
                }
                let tile = g.binary("addi", &carried[1], &programs);
                let (i, j) = (g.binary_with("divsi", &tile, across), g.binary_with("remsi", &tile, across));
                vec![tile, g.binary_with("muli", &i, m), g.binary_with("muli", &j, n)]
            });
            let (row, column, depth) = (&place[1], &place[2], &g.binary_with("muli", &step, k));
            let left = g.load_at(&a, &[row.clone(), depth.clone()]);
            let right = if b_is_transposed {
                let stored = g.load_at(&b, &[column.clone(), depth.clone()]);
                g.transpose(&stored)
            } else {
                g.load_at(&b, &[depth.clone(), column.clone()])
            };
            let sum = g.dot(ty, &left, &right, &carried[4]);
            let is_last = g.compare("eq", &step, &last);
            let next_sum = g.flush_if(&is_last, &sum, &zeros, |g| {
                let converted = g.cast(&sum, output);
                g.store_tile(&c, &place[1..], &converted);
            });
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
