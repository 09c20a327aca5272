//! A whole matmul, cut into tiles: its matrices, one step along K, and the epilogue. `tiled` and `merged` put them in loops.

use super::dot::{DotType, Tiles};
use super::fill::Fill;
use super::matrix::{Access, Axis, Edge, GRANULE, Layout, Matrix, Place, View};
use super::sequences::{Sequence, Sequences};
use super::strip::Strip;
use super::{Element, Generator, Value};

/// The bound on a scale of either operand.
const MAX_SCALE: u32 = 2;
/// Few thread blocks with tiles of so many elements are resident, and each is slow to simulate.
const LARGE_TILE: u32 = 128 * 128;

/// The rows of A and C come in groups. Each group is multiplied by a plane of B.
pub struct Product {
    pub ty: DotType,
    pub tiles: Tiles,
    pub groups: Sequences,
    /// The tiles of the longest group along M, and the tiles along N.
    pub tile_counts: [u32; 2],
    /// The sizes along N and K.
    pub columns: Value,
    pub depth: Value,
    matrices: [Matrix; 3],
    /// The limits of C, if it is wider than the operands. The lanes past their edges then reach the result.
    wider_result: Option<[Value; 2]>,
    /// The plane of B for each group, unless that has the group's own number.
    experts: Option<Value>,
    /// For each step, a scale for each row of A, and one for each column of B. With how many a step has.
    scales: Option<[(Value, u32); 2]>,
    /// Whether tiles are added to C by atomics.
    accumulates: bool,
}

/// The views of one group.
pub struct Operands {
    views: [View; 3],
}

impl Generator {
    /// Half of those that seek a producer have tiles as large as tuned ones. Small tiles often do better without.
    pub(super) fn product_tiles(&mut self, ty: DotType) -> Tiles {
        let mut tiles = self.tiles(ty.min_k(), self.uses_fma(ty));
        if self.seeks_producer && ty.operands[0].bits() <= 16 && self.rng.bool() {
            // Each thread holds 64 or 128 sums.
            let sums = self.threads * self.pick(&[64, 64, 128]);
            tiles.m = if self.threads > 128 { 128 } else { self.pick(&[64, 128]) };
            (tiles.n, tiles.k) = (sums / tiles.m, self.pick(&[32, 64, 64]));
        }
        tiles
    }

    /// With `accumulates`, several programs may each do a part of one tile's steps.
    pub(super) fn product(&mut self, ty: DotType, tiles: Tiles, group_count: u32, accumulates: bool) -> Product {
        let Tiles { m, n, k, .. } = tiles;
        let tile_counts = match group_count {
            1 if m * n >= LARGE_TILE => self.pick(&[[1, 1], [2, 1], [2, 2], [3, 2], [5, 1]]),
            1 => self.pick(&[[1, 1], [2, 1], [1, 2], [2, 2], [3, 2], [3, 3], [5, 2], [4, 3]]),
            _ => self.pick(&[[1, 1], [2, 1], [1, 2], [2, 2]]),
        };
        let steps = self.pick(&[1, 2, 3, 4, 4, 5, 6]);
        // Only a single group may have its rows side by side in memory, since groups start anywhere.
        let a_fastest = usize::from(group_count > 1 || !self.one_in(5));
        let b_fastest = self.rng.usize(..2);
        let row_granule = if a_fastest == 0 { GRANULE } else { self.pick(&[1, GRANULE]) };
        let [column_granule, depth_granule] = [(); 2].map(|()| if self.spoils_one_in(4) { 1 } else { GRANULE });
        let longest = self.length(m, tile_counts[0], row_granule);
        let (columns, depth) = (self.length(n, tile_counts[1], column_granule), self.length(k, steps, depth_granule));
        let groups = self.sequences(group_count, longest);
        let is_wider = groups.is_single() && self.one_in(3);

        let usual = self.usual_access();
        let row_edge =
            self.edge_of_tiles(a_fastest == 0, !is_wider && group_count == 1 && longest.is_multiple_of(GRANULE));
        let column_edge = self.edge_of_tiles(b_fastest == 1, !is_wider && columns.is_multiple_of(GRANULE));
        let usual_depth_edge = self.pick(&[Edge::Masked, Edge::Masked, Edge::Unchecked]);
        let [a_depth, b_depth] = [a_fastest == 1, b_fastest == 0].map(|is_fastest| {
            let edge = if self.one_in(8) { self.edge_of_tiles(is_fastest, false) } else { usual_depth_edge };
            Axis::tiled(k, depth, edge)
        });
        let rows = groups.axis(m, tile_counts[0] * m - longest, row_edge);
        let has_scales = self.one_in(5);
        let fills = ty.bounds(k * steps * if has_scales { MAX_SCALE * MAX_SCALE } else { 1 }).map(Fill::whole);
        let a = Layout { axes: [rows, a_depth], fastest: a_fastest, planes: 1, access: self.access_like(usual) };
        let b_axes = [b_depth, Axis::tiled(n, columns, column_edge)];
        let b = Layout { axes: b_axes, fastest: b_fastest, planes: group_count, access: self.access_like(usual) };
        let [a, b] = [(0, a), (1, b)].map(|(side, layout)| self.source_matrix(ty.operands[side], layout, fills[side]));

        let scatters = row_edge == Edge::Gathered && self.rng.bool();
        let mut axes = [
            Axis { edge: if scatters { Edge::Gathered } else { Edge::Masked }, ..rows },
            Axis::tiled(n, columns, Edge::Masked),
        ];
        if is_wider {
            axes = axes.map(|axis| self.widened_axis(axis));
        }
        let access = match self.access_like(usual) {
            _ if accumulates => Access::Pointers,
            // A tile must not run on into the next group.
            Access::SharedDescriptor if group_count > 1 => Access::OwnDescriptor,
            access => access,
        };
        let exact = if ty.accumulator.is_float() { Element::F32 } else { Element::I32 };
        let output = if accumulates { exact } else { self.pick(&[ty.accumulator, Element::F16, Element::BF16]) };
        let c = self.result_matrix(output, Layout { axes, fastest: 1, planes: 1, access });

        let experts: Vec<u32> = (0..group_count).map(|_| self.rng.u32(..group_count)).collect();
        let scales = has_scales.then(|| {
            let counts = [tile_counts[0] * m, tile_counts[1] * n];
            counts.map(|count| (self.buffer(exact, count * steps, Fill::whole(MAX_SCALE.into()), true), count))
        });
        Product {
            ty,
            tiles,
            groups,
            tile_counts,
            columns: self.size(columns),
            depth: self.size(depth),
            matrices: [a, b, c],
            wider_result: is_wider.then(|| axes.map(|axis| self.size(axis.extent))),
            experts: (group_count > 1 && self.rng.bool()).then(|| self.table(&experts)),
            scales,
            accumulates,
        }
    }

    /// The edge of an operand. It `may_promise` if the store drops the lanes past its limit, 16 at a time.
    fn edge_of_tiles(&mut self, is_fastest: bool, may_promise: bool) -> Edge {
        // No copy can follow indices that may jump from one element to the next.
        let needs_runs = is_fastest && self.seeks_producer;
        match self.edge_of_rows() {
            Edge::Redirected { .. } if may_promise && (needs_runs || self.rng.bool()) => {
                Edge::Redirected { is_promised: true }
            }
            Edge::Redirected { .. } | Edge::Gathered | Edge::Paged { .. } | Edge::Clamped if needs_runs => {
                Edge::Wrapped
            }
            Edge::Masked if self.one_in(3) => Edge::Wrapped,
            edge => edge,
        }
    }

    /// The axis of a result that has whole tiles, or at least some more of the last one.
    fn widened_axis(&mut self, axis: Axis) -> Axis {
        match self.rng.u32(..3) {
            0 => Axis { extent: axis.reach, edge: Edge::Unchecked, ..axis },
            1 => Axis { extent: (axis.extent + GRANULE).min(axis.reach), ..axis },
            _ => axis,
        }
    }

    pub(super) fn operands(&mut self, product: &Product, group: &Value, rows: &Sequence) -> Operands {
        let Product { matrices, columns, depth, .. } = product;
        let plane = (product.groups.count > 1).then(|| match &product.experts {
            Some(table) => self.entry(table, group),
            None => group.clone(),
        });
        let result_limits = product.wider_result.clone().unwrap_or([rows.length.clone(), columns.clone()]);
        let places = [
            Place { plane: None, start: rows.start.clone(), limits: [rows.length.clone(), depth.clone()] },
            Place { plane, start: None, limits: [depth.clone(), columns.clone()] },
            Place { plane: None, start: rows.start.clone(), limits: result_limits },
        ];
        let views = std::array::from_fn(|index| self.view_at(&matrices[index], places[index].clone()));
        Operands { views }
    }

    /// The first row and the first column of the tile at these coordinates.
    pub(super) fn corner(&mut self, product: &Product, i: &Value, j: &Value) -> [Value; 2] {
        [self.binary_with("muli", i, product.tiles.m), self.binary_with("muli", j, product.tiles.n)]
    }

    pub(super) fn numbered_corner(&mut self, product: &Product, number: &Value) -> [Value; 2] {
        let across = self.tile_count(&product.columns, product.tiles.n);
        let (j, i) = self.split_index(number, &across);
        self.corner(product, &i, &j)
    }

    /// The tiles of A and B that give the tile at `corner`, from `first` on along K.
    pub(super) fn strips(&mut self, operands: &Operands, corner: &[Value], first: &Value) -> [Strip; 2] {
        [self.strip(&operands.views[0], 1, [&corner[0], first]), self.strip(&operands.views[1], 0, [first, &corner[1]])]
    }

    /// Sums every `stride`-th step of a tile, from the one at `first` on, and stores the sum.
    pub(super) fn whole_tile(
        &mut self,
        product: &Product,
        operands: &Operands,
        corner: &[Value],
        first: &Value,
        stride: u32,
    ) {
        let Tiles { m, n, k, .. } = product.tiles;
        let mut inits = vec![self.constant(&[m, n], product.ty.accumulator, 0.0)];
        let mut strips = self.strips(operands, corner, first);
        let last = (stride == 1 && self.one_in(12)).then(|| {
            let before_end = self.binary_with("subi", &product.depth, 1);
            self.binary_with("andi", &before_end, -f64::from(k))
        });
        if last.is_none() {
            strips.iter_mut().for_each(|strip| self.maybe_carry(strip, stride * k, &mut inits));
        }
        let results = self.for_tiles(first, &product.depth, stride * k, &inits, |g, position, carried| {
            // With a `last` position, the steps are taken backwards.
            let position = last.map_or(position.clone(), |last| g.binary("subi", &last, position));
            let tiles = strips.each_ref().map(|strip| g.load_from(strip, &position, carried));
            carried[0] = g.step(product, &tiles, corner, &position, &carried[0]);
        });
        self.epilogue(product, operands, corner, &results[0]);
    }

    /// Adds the product of the `tiles` at `position` along K to `sum`.
    pub(super) fn step(
        &mut self,
        product: &Product,
        [a, b]: &[Value; 2],
        corner: &[Value],
        position: &Value,
        sum: &Value,
    ) -> Value {
        let Some(scales) = &product.scales else { return self.dot(product.ty, a, b, sum) };
        let (step, zeros) = (self.binary_with("divsi", position, product.tiles.k), self.constant_like(sum, 0));
        let mut scaled = self.dot(product.ty, a, b, &zeros);
        for (axis, (base, count)) in scales.iter().enumerate() {
            let skipped = self.binary_with("muli", &step, *count);
            let first = self.binary("addi", &skipped, &corner[axis]);
            let is_one_for_all = axis == 1 && self.rng.bool();
            let indices = if is_one_for_all {
                first
            } else if self.rng.bool() {
                let blocks = self.blocks_of(&corner[axis], sum.shape[axis]);
                self.with_scalar("addi", &blocks, &skipped)
            } else {
                self.run_from(&first, sum.shape[axis])
            };
            let loaded = self.entry(base, &indices).within(Some(MAX_SCALE.into()));
            let factors = self.cast(&loaded, sum.element);
            let factors = if is_one_for_all {
                self.spread(&factors, &sum.shape)
            } else {
                self.repeated_along(&factors, axis, &sum.shape)
            };
            scaled = self.arithmetic("mul", &scaled, &factors);
        }
        self.arithmetic("add", sum, &scaled)
    }

    /// For each of `count` rows or columns from `first` on, the number of the block that shares its scale.
    fn blocks_of(&mut self, first: &Value, count: u32) -> Value {
        let (mut indices, block_size) =
            (self.run_from(first, count), self.pick(&[count / 2, count, count, 3 * count / 2]));
        if self.one_in(3) {
            indices = self.binary_with("remsi", &indices, 2 * count - 1);
        }
        let block_size = self.size(block_size);
        self.with_scalar("divsi", &indices, &block_size)
    }

    pub(super) fn epilogue(&mut self, product: &Product, operands: &Operands, corner: &[Value], sum: &Value) {
        let (c, origin) = (&operands.views[2], [&corner[0], &corner[1]]);
        if product.accumulates {
            let ((pointers, mask), addend) = (self.pointers_and_mask(c, origin), self.cast(sum, c.base.element));
            return self.accumulate(&pointers, &addend, mask);
        }
        let is_promised =
            |matrix: &Matrix| matrix.layout.axes.iter().any(|axis| axis.edge == Edge::Redirected { is_promised: true });
        let mut tile = sum.clone();
        if !product.matrices.iter().any(is_promised) && self.one_in(6) {
            // Every lane now reaches the elements that are stored, also those that the store masks off.
            let axis = self.rng.usize(..2);
            let totals = self.sum(sum, axis);
            let totals = self.cast(&totals, sum.element);
            let shifts = self.repeated_along(&totals, 1 - axis, &sum.shape);
            tile = self.arithmetic("sub", sum, &shifts);
        }
        self.store_one(c, origin, &tile);
        self.maybe_count();
    }
}
