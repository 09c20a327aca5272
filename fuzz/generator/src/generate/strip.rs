//! Loads and stores of the tiles of a [`View`], in the ways that library kernels spell them.

use super::matrix::{Access, Edge, View};
use super::value::list;
use super::{Generator, Value};

/// The tiles of a view along one axis. What does not change from one to the next is computed once, before their loop.
pub struct Strip {
    view: View,
    axis: usize,
    /// Of the first tile.
    origin: [Value; 2],
    /// The other axis, where the view has pointers.
    across: Option<Line>,
    /// The index of the pointers among the loop's carried values, and how far they go in a trip.
    carried: Option<(usize, Value)>,
}

/// One axis of a tile, as a row or a column.
#[derive(Clone)]
struct Line {
    offsets: Value,
    mask: Option<Value>,
}

impl Generator {
    pub(super) fn strip(&mut self, view: &View, axis: usize, origin: [&Value; 2]) -> Strip {
        let has_pointers = view.matrix.layout.access == Access::Pointers;
        let across = has_pointers.then(|| self.line_of(view, 1 - axis, origin[1 - axis]));
        Strip { view: view.clone(), axis, origin: origin.map(Value::clone), across, carried: None }
    }

    /// Often adds the strip's pointers to the `inits` of its loop, if they move evenly. Each trip goes `step` further.
    pub(super) fn maybe_carry(&mut self, strip: &mut Strip, step: u32, inits: &mut Vec<Value>) {
        let Strip { view, axis, origin, across: Some(across), .. } = strip else { return };
        if matches!(view.matrix.layout.axes[*axis].edge, Edge::Unchecked | Edge::Masked) && self.rng.bool() {
            let along = self.line_of(view, *axis, &origin[*axis]);
            let pointers = self.pointers_of(view, *axis, &along, across);
            let distance = self.binary_with("muli", &view.matrix.strides[*axis], step);
            strip.carried = Some((inits.len(), distance));
            inits.push(pointers);
        }
    }

    /// The tile at `position` along the strip. What the strip carries is moved on in `carried`.
    pub(super) fn load_from(&mut self, strip: &Strip, position: &Value, carried: &mut [Value]) -> Value {
        let Strip { view, axis, .. } = strip;
        let layout = &view.matrix.layout;
        let mut origin = strip.origin.clone();
        origin[*axis] = position.clone();
        let tile = match &strip.across {
            Some(across) => {
                let along = self.line_of(view, *axis, position);
                let pointers = match &strip.carried {
                    Some((index, distance)) => {
                        let next = self.offset(&carried[*index], distance);
                        std::mem::replace(&mut carried[*index], next)
                    }
                    None => self.pointers_of(view, *axis, &along, across),
                };
                let mask = self.mask_of(view, [&along, across]);
                let other = u32::from(self.one_in(80));
                self.load_masked(&pointers, mask, other)
            }
            None if layout.has_descriptor() => {
                let indices = self.descriptor_indices(view, &origin);
                let block = self.load_block(&view.base, &indices, &layout.block());
                let stored = self.reshape(&block, &block.shape[block.rank() - 2..]);
                self.transposed_if(layout.fastest == 0, &stored)
            }
            None => {
                let pointer = self.block_pointer_of(view, &origin);
                self.load_checked(&pointer, &layout.tile(), &[0, 1])
            }
        };
        tile.within(view.matrix.bound)
    }

    pub(super) fn load_one(&mut self, view: &View, origin: [&Value; 2]) -> Value {
        let strip = self.strip(view, 1, origin);
        self.load_from(&strip, origin[1], &mut [])
    }

    pub(super) fn store_one(&mut self, view: &View, origin: [&Value; 2], tile: &Value) {
        let (layout, tile) = (&view.matrix.layout, self.cast(tile, view.base.element));
        if layout.has_descriptor() {
            let stored = self.transposed_if(layout.fastest == 0, &tile);
            let block = self.reshape(&stored, &layout.block());
            let indices = self.descriptor_indices(view, &origin.map(Value::clone));
            return self.store_block(&view.base, &indices, &block);
        }
        if layout.access == Access::BlockPointer {
            let pointer = self.block_pointer_of(view, &origin.map(Value::clone));
            return self.line(format_args!(
                "tt.store {pointer}, {tile} {{boundaryCheck = array<i32: 0, 1>}} : {}",
                pointer.ty
            ));
        }
        let (pointers, mask) = self.pointers_and_mask(view, origin);
        self.line(format_args!("tt.store {} : {}", list([&pointers, &tile].into_iter().chain(&mask)), pointers.ty));
    }

    /// For a view that has pointers.
    pub(super) fn pointers_and_mask(&mut self, view: &View, origin: [&Value; 2]) -> (Value, Option<Value>) {
        let [rows, columns] = [0, 1].map(|axis| self.line_of(view, axis, origin[axis]));
        (self.pointers_of(view, 0, &rows, &columns), self.mask_of(view, [&rows, &columns]))
    }

    fn transposed_if(&mut self, is_transposed: bool, x: &Value) -> Value {
        if is_transposed { self.transpose(x) } else { x.clone() }
    }

    /// `first + arange(count)`
    pub(super) fn run_from(&mut self, first: &Value, count: u32) -> Value {
        let range = self.range(count);
        self.with_scalar("addi", &range, first)
    }

    /// An op of the `arith` dialect on a tensor and a scalar.
    pub(super) fn with_scalar(&mut self, name: &str, x: &Value, scalar: &Value) -> Value {
        let repeated = self.spread(scalar, &x.shape);
        self.binary(name, x, &repeated)
    }

    /// Whether each position of a run is before `limit`, in one of the usual spellings. The result has this `rank`.
    pub(super) fn is_before(&mut self, first: &Value, count: u32, limit: &Value, axis: usize, rank: usize) -> Value {
        let (predicate, positions, limit) = match self.rng.u32(..24) {
            0..=5 => ("slt", self.range(count), self.binary("subi", limit, first)),
            6 => ("sle", self.run_from(first, count), self.binary_with("subi", limit, 1)),
            _ => ("slt", self.run_from(first, count), limit.clone()),
        };
        let compares_vectors = self.rng.bool();
        let positions = if compares_vectors { positions } else { self.along(&positions, axis, rank) };
        let limit = self.spread(&limit, &positions.shape);
        let mask = match predicate {
            "slt" if self.one_in(6) => self.compare("sgt", &limit, &positions),
            _ => self.compare(predicate, &positions, &limit),
        };
        if compares_vectors { self.along(&mask, axis, rank) } else { mask }
    }

    /// Where a tile starts along `axis`, counted from the start of the view.
    fn first_index(&mut self, view: &View, axis: usize, origin: &Value) -> Value {
        match view.matrix.margin {
            margin if margin > 0 && axis != view.matrix.layout.fastest => self.binary_with("subi", origin, margin),
            _ => origin.clone(),
        }
    }

    /// Adds the start of the view, where its base has not moved there.
    fn with_start(&mut self, view: &View, axis: usize, indices: Value) -> Value {
        match &view.place.start {
            Some(start) if axis == 0 => self.with_scalar("addi", &indices, start),
            _ => indices,
        }
    }

    fn line_of(&mut self, view: &View, axis: usize, origin: &Value) -> Line {
        let (own, limit) = (view.matrix.layout.axes[axis], &view.place.limits[axis]);
        let first = self.first_index(view, axis, origin);
        let positions = self.run_from(&first, own.tile);
        let inside = match own.edge {
            Edge::Wrapped => self.with_scalar("remsi", &positions, limit),
            Edge::Redirected { is_promised } => {
                let (is_inside, zeros) =
                    (self.is_before(&first, own.tile, limit, 0, 1), self.constant_like(&positions, 0));
                let promise = format!("dense<{}> : tensor<1xi32>", own.tile);
                let hints = format!(" {{tt.contiguity = {promise}, tt.divisibility = {promise}}}");
                let hints = if is_promised { &hints } else { "" };
                self.op_like(
                    &positions,
                    format_args!("arith.select {is_inside}, {positions}, {zeros}{hints} : {},", is_inside.ty),
                )
            }
            Edge::Clamped => {
                let last = self.binary_with("subi", limit, 1);
                self.with_scalar("minsi", &positions, &last)
            }
            _ => positions,
        };
        let mut indices = match &view.matrix.tables[axis] {
            None => self.with_start(view, axis, inside),
            Some(table) if own.edge == Edge::Sparse => {
                let first = self.with_start(view, axis, first.clone());
                let slot = self.binary_with("divsi", &first, own.tile);
                let block = self.entry(table, &slot);
                let start = self.binary_with("muli", &block, own.tile);
                self.run_from(&start, own.tile)
            }
            Some(table) => {
                let positions = self.with_start(view, axis, inside);
                let is_inside = self.rng.bool().then(|| self.is_before(&first, own.tile, limit, 0, 1));
                self.looked_up(table, own.edge, &positions, is_inside)
            }
        };
        let mut stride = view.matrix.strides[axis].clone();
        if self.one_in(8) {
            (indices, stride) = (self.widened(&indices), self.widened(&stride));
        }
        let indices = self.along(&indices, axis, 2);
        let is_masked = own.edge == Edge::Masked || view.matrix.tables[axis].is_some();
        let mask = is_masked.then(|| self.is_before(&first, own.tile, limit, axis, 2));
        Line { offsets: self.with_scalar("muli", &indices, &stride), mask }
    }

    fn looked_up(&mut self, table: &Value, edge: Edge, positions: &Value, mask: Option<Value>) -> Value {
        let load = |g: &mut Self, indices: &Value| {
            let pointers = g.offset(table, indices);
            g.load_masked(&pointers, mask, 0)
        };
        let Edge::Paged { size } = edge else { return load(self, positions) };
        let (slots, within) = (self.binary_with("divsi", positions, size), self.binary_with("remsi", positions, size));
        let pages = load(self, &slots);
        let starts = self.binary_with("muli", &pages, size);
        self.binary("addi", &starts, &within)
    }

    /// `along` is the line of `axis`, and `across` the other.
    fn pointers_of(&mut self, view: &View, axis: usize, along: &Line, across: &Line) -> Value {
        let tile = view.matrix.layout.tile();
        let [rows, columns] = if axis == 0 { [along, across] } else { [across, along] }.map(|line| &line.offsets);
        if rows.element == columns.element && self.rng.bool() {
            let [rows, columns] = [rows, columns].map(|offsets| self.spread(offsets, &tile));
            let offsets = self.binary("addi", &rows, &columns);
            return self.offset(&view.base, &offsets);
        }
        let starts = self.offset(&view.base, rows);
        let starts = self.spread(&starts, &tile);
        self.offset(&starts, columns)
    }

    fn mask_of(&mut self, view: &View, lines: [&Line; 2]) -> Option<Value> {
        let masks = lines.into_iter().filter_map(|line| line.mask.as_ref());
        let masks: Vec<Value> = masks.map(|mask| self.spread(mask, &view.matrix.layout.tile())).collect();
        masks.into_iter().reduce(|a, b| self.binary("andi", &a, &b))
    }

    fn descriptor_indices(&mut self, view: &View, origin: &[Value; 2]) -> Vec<Value> {
        let layout = &view.matrix.layout;
        let plane = (layout.block().len() == 3).then(|| view.place.plane.clone().unwrap_or_else(|| self.int(0)));
        let index = |axis: usize| {
            let first = self.first_index(view, axis, &origin[axis]);
            self.with_start(view, axis, first)
        };
        plane.into_iter().chain(layout.slowest_first().map(index)).collect()
    }

    fn block_pointer_of(&mut self, view: &View, origin: &[Value; 2]) -> Value {
        let layout = &view.matrix.layout;
        let origin = [0, 1].map(|axis| self.first_index(view, axis, &origin[axis]));
        let [extents, strides] =
            [&view.place.limits, &view.matrix.strides].map(|all| all.each_ref().map(|x| self.widened(x)));
        self.block_pointer(
            &view.base,
            &extents,
            &strides,
            &origin,
            &layout.tile(),
            &[layout.fastest, 1 - layout.fastest],
        )
    }
}
