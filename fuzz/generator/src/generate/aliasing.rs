//! Loads and stores through parameters that alias. They must take effect in program order.
//!
//! The compiler makes one exception, which is never drawn: a load that feeds a dot, or whose loop has its own
//! `num_stages`, may run ahead of that loop's stores through other parameters. So:
//!
//! - In a loop that may have dots, what a statement loads from an arena goes straight to a store.
//! - An arena that feeds a dot loop has one reader there, and is written in that loop only through the same parameter.
//! - A loop that both reads and writes arenas gets no `num_stages`.

use super::fill::Fill;
use super::memory::Array;
use super::{Element, Family, Generator, Value};

impl Generator {
    /// Like [`Self::one_in`], for a choice that only a kernel with aliased arguments has.
    pub(super) fn aliases_one_in(&mut self, count: u32) -> bool {
        self.family == Family::Aliased && self.one_in(count)
    }

    /// Whether later statements, which may be dots, can have what is loaded from an arena here.
    pub(super) fn may_use_aliased_loads(&self) -> bool {
        self.loops.is_empty() || self.forbids_dots
    }

    /// The arena that statements share. Its views have any types.
    fn common_arena(&mut self) -> usize {
        let old = self.arenas.iter().position(|arena| arena.contents.is_none());
        old.unwrap_or_else(|| self.new_arena(None))
    }

    pub(super) fn aliased_statement(&mut self, x: &Value) -> Vec<Value> {
        let (arena, x) = (self.common_arena(), self.storable(x));
        match self.rng.u32(..3) {
            0 => self.store_to_arena(arena, &x),
            1 => self.update_through_views(arena, &x, |g, old| {
                let wide = g.computable(old);
                let step = g.cast(&x, wide.element);
                let new = g.add_any(&wide, &step);
                let new = g.cast(&new, old.element);
                g.with_settled_bits(&new)
            }),
            _ => {
                let loaded = self.aliased_input(&x.shape, x.element);
                if self.may_use_aliased_loads() {
                    return vec![x, loaded];
                }
                self.store(&loaded);
            }
        }
        vec![x]
    }

    /// Loads a tile like `like` through one view, and stores `change` of it through another. Often they are the same bytes.
    pub(super) fn update_through_views(
        &mut self,
        arena: usize,
        like: &Value,
        change: impl FnOnce(&mut Self, &Value) -> Value,
    ) {
        let axis = self.rng.usize(..like.rank().max(1));
        let from = self.arena_pointers(arena, &like.shape, like.element, axis, false);
        let old = self.load_through(&from, &[]);
        let new = change(self, &old);
        let axis = if self.one_in(4) { axis + 1 } else { axis };
        let to = self.arena_pointers(arena, &like.shape, like.element, axis, true);
        self.store_through(&to, &new);
    }

    /// Pointers to a dense tile whose fastest axis is `axis`.
    fn arena_pointers(&mut self, arena: usize, shape: &[u32], element: Element, axis: usize, writes: bool) -> Value {
        let is_aligned = !self.one_in(4);
        let (base, span) = self.view_of(arena, element, shape.iter().product(), is_aligned);
        self.touch(&span, writes);
        self.dense_pointers(&base, shape, axis)
    }

    /// For an atomic on integers. No two are equal.
    pub(super) fn aliased_pointers(&mut self, shape: &[u32], element: Element) -> Value {
        let arena = self.common_arena();
        self.arena_pointers(arena, shape, element, 0, true)
    }

    pub(super) fn aliased_input(&mut self, shape: &[u32], element: Element) -> Value {
        let arena = self.common_arena();
        if shape.is_empty() {
            let pointer = self.arena_pointers(arena, shape, element, 0, false);
            return self.load_through(&pointer, &[]);
        }
        let (array, origin) = self.sliding_tile(arena, shape, element);
        self.load_at(&array, &origin)
    }

    pub(super) fn store_to_arena(&mut self, arena: usize, x: &Value) {
        let x = match self.arenas[arena].contents {
            Some((element, bound)) => self.whole(x, element, bound),
            None => self.with_settled_bits(x),
        };
        if x.rank() == 0 {
            let pointer = self.arena_pointers(arena, &[], x.element, 0, true);
            return self.store_through(&pointer, &x);
        }
        let (array, origin) = self.sliding_tile(arena, &x.shape, x.element);
        self.store_tile(&array, &origin, &x);
    }

    /// A view of another type would show the bits of a NaN and the sign of a zero, which are left open.
    fn with_settled_bits(&mut self, x: &Value) -> Value {
        if !x.element.is_float() {
            return x.clone();
        }
        let bits = self.bits_of(x);
        self.bitcast(&bits, x.element)
    }

    /// An array, and the origin of a tile of it. The tile stays put, or moves by less than its size from trip to trip, or
    /// by an amount that is loaded.
    fn sliding_tile(&mut self, arena: usize, tile: &[u32], element: Element) -> (Array, Vec<Value>) {
        let (axis, slides) = (self.rng.usize(..tile.len()), self.one_in(if self.loops.is_empty() { 4 } else { 2 }));
        let (mut tiles, mut origin) = (vec![1; tile.len()], vec![self.int(0); tile.len()]);
        tiles[axis] += u32::from(slides);
        let array = self.array_in(Some(arena), element, tile, &tiles, Fill::Any);
        if slides {
            // A descriptor's tile starts at a multiple of 16 bytes in its row.
            let granule = if array.is_descriptor() && axis == tile.len() - 1 { 16 / element.bytes() as u32 } else { 1 };
            let step = self.pick(&[1, 3, tile[axis] / 4, tile[axis] / 2, tile[axis]]).clamp(1, tile[axis]);
            let step = step.next_multiple_of(granule);
            let source =
                if self.one_in(4) { self.input(&[], Element::I32, Fill::Any) } else { self.slot.index.clone() };
            let position = self.indices(&source, tile[axis] / step + 1);
            origin[axis] = self.binary_with("muli", &position, step);
        }
        (array, origin)
    }

    /// An arena for an operand of the coming dot loop, or none. Often an earlier loop's epilogue has written to it.
    pub(super) fn operand_arena(&mut self, tile: &[u32], element: Element, fill: Fill) -> Option<usize> {
        let bound = fill.bound().filter(|&bound| bound > 0 && self.aliases_one_in(2))?;
        let suits = |&arena: &usize| {
            let holds_operands = self.arenas[arena].contents.is_some_and(|held| held.0 == element && held.1 <= bound);
            holds_operands && !self.streamed.contains(&arena)
        };
        let old = self.written_back.iter().copied().find(suits);
        let arena = old.unwrap_or_else(|| self.new_arena(Some((element, bound))));
        if self.one_in(3) {
            let first = self.input(tile, element, fill);
            self.store_to_arena(arena, &first);
        }
        self.streamed.push(arena);
        Some(arena)
    }

    /// After a dot loop, overwrites what it read with its products. A later loop, or the next outer trip, reads that.
    pub(super) fn write_back(&mut self, products: &[Value]) {
        for arena in std::mem::take(&mut self.streamed) {
            if !self.one_in(6) {
                let product = self.pick(products);
                self.store_to_arena(arena, &product);
                self.written_back.push(arena);
            }
        }
    }
}
