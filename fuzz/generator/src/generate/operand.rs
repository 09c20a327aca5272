//! The tiles that a loop over K feeds to its dots.

use super::fill::Fill;
use super::memory::Array;
use super::{Element, Generator, Value};

/// What stands between the load and the dot.
#[derive(Clone, Copy, PartialEq)]
pub enum Preparation {
    None,
    /// An op that makes the operand pass through registers.
    Negate,
    /// A cast from this type.
    Convert(Element),
    /// Two numbers from each byte, interleaved along the last axis with `tt.join`.
    Nibbles,
    /// Eight numbers from each word along K, by a broadcast and shifts.
    Words,
}

pub struct Stream {
    array: Array,
    element: Element,
    /// The axis of the array that the loop moves along, and the tile's length on it.
    axis: usize,
    step: u32,
    origin: Vec<Value>,
    /// Whether the array holds the transpose of the operand.
    is_transposed: bool,
    preparation: Preparation,
    source: Source,
    /// How many tiles there are, if each iteration stores its tile over the next one.
    overwrites: Option<u32>,
}

enum Source {
    /// The address is worked out in each iteration.
    Computed,
    /// The address is the loop's carried value with this index.
    Carried(usize),
    /// One tile, loaded before the loop.
    Invariant(Value),
    /// The tile's position along K is loaded from this table, as in a block-sparse kernel.
    Indirect { table: Value, count: u32 },
    /// The tile was loaded one iteration early, into the carried value with this index.
    Delayed(usize),
}

/// What the streams of one loop share.
pub struct Loop {
    pub trips: u32,
    pub inits: Vec<Value>,
}

impl Loop {
    pub fn carry(&mut self, init: Value) -> usize {
        self.inits.push(init);
        self.inits.len() - 1
    }
}

impl Generator {
    /// Loops of no trips, of one, and of fewer than the stages are as likely as longer ones.
    pub(super) fn k_loop(&mut self) -> Loop {
        Loop { trips: self.pick(&[0, 1, 1, 2, 2, 3, 3, 4, 5, 6]), inits: Vec::new() }
    }

    /// Tiles of `shape`, one for each iteration along `axis`, which is one of the last two.
    pub(super) fn stream(
        &mut self,
        k_loop: &mut Loop,
        shape: &[u32],
        mut axis: usize,
        element: Element,
        fill: Fill,
        preparation: Preparation,
    ) -> Stream {
        let (mut tile, last, is_transposed) = (shape.to_vec(), shape.len() - 1, self.one_in(3));
        if is_transposed {
            tile.swap(last - 1, last);
            axis = 2 * last - 1 - axis;
        }
        let (stored, fill) = match preparation {
            Preparation::None | Preparation::Negate => (element, fill),
            Preparation::Convert(from) => (from, fill),
            Preparation::Nibbles => {
                tile[last] /= 2;
                (Element::I8, Fill::Any)
            }
            Preparation::Words => {
                tile[axis] /= 8;
                (Element::I32, Fill::Any)
            }
        };
        // A loop of one trip is part of the loop around it, whose stores its loads may then run ahead of.
        let joins_outer_loop = k_loop.trips == 1 && !self.loops.is_empty();
        let arena = if joins_outer_loop { None } else { self.operand_arena(&tile, stored, fill) };
        let (mut tiles, origin) = match arena {
            Some(_) => (vec![1; tile.len()], vec![self.int(0); tile.len()]),
            None => self.slot_tiles(&tile, 2 * last - 1 - axis),
        };
        tiles[axis] = k_loop.trips.max(1);
        let (array, step) = (self.array_in(arena, stored, &tile, &tiles, fill), tile[axis]);
        let overwrites = (arena.is_some() && self.spoils_one_in(6)).then_some(tiles[axis]);
        let source = Source::Computed;
        let mut stream = Stream { array, element, axis, step, origin, is_transposed, preparation, source, overwrites };
        // Loaded before its own loop, the tile would be a load of the outer loop that feeds a dot.
        let may_load_early = arena.is_none() || self.loops.is_empty();
        stream.source = match self.rng.u32(..20) {
            choice @ 0..=2 if may_load_early => {
                let first = self.int(0);
                let tile = self.fetch(&stream, &first, &mut []);
                if choice == 0 { Source::Delayed(k_loop.carry(tile)) } else { Source::Invariant(tile) }
            }
            3 if !self.seeks_producer => {
                Source::Indirect { table: self.buffer(Element::I32, tiles[axis], Fill::Any, true), count: tiles[axis] }
            }
            4..=12 if !stream.array.is_descriptor() || self.one_in(8) => {
                Source::Carried(k_loop.carry(self.address(&stream.array, &stream.origin)))
            }
            _ => Source::Computed,
        };
        stream
    }

    /// The tile of this iteration. What the stream carries is moved on in `carried`.
    pub(super) fn fetch(&mut self, stream: &Stream, iteration: &Value, carried: &mut [Value]) -> Value {
        let Stream { array, axis, element, .. } = stream;
        let mut origin = stream.origin.clone();
        let position = match &stream.source {
            Source::Indirect { table, count } => {
                let pointer = self.offset(table, iteration);
                let entry = self.load_through(&pointer, &[]);
                self.indices(&entry, *count)
            }
            _ => iteration.clone(),
        };
        origin[*axis] = self.binary_with("muli", &position, stream.step);
        let address = match &stream.source {
            Source::Invariant(tile) => return tile.clone(),
            Source::Computed | Source::Indirect { .. } | Source::Delayed(_) => self.address(array, &origin),
            &Source::Carried(index) => {
                let next = self.advance(array, &carried[index], *axis);
                std::mem::replace(&mut carried[index], next)
            }
        };
        let loaded = self.load_tile(array, &address, &origin);
        if let Some(count) = stream.overwrites {
            let following = self.binary_with("addi", &position, 1);
            let following = self.indices(&following, count);
            origin[*axis] = self.binary_with("muli", &following, stream.step);
            self.store_tile(array, &origin, &loaded);
        }
        let tile = match stream.preparation {
            Preparation::None | Preparation::Convert(_) => loaded,
            Preparation::Negate => {
                let (x, bound) = (self.computable(&loaded), loaded.bound);
                let zero = self.constant_like(&x, 0);
                self.arithmetic("sub", &zero, &x).within(bound)
            }
            Preparation::Nibbles => {
                let high = self.binary_with("shrui", &loaded, 4);
                let pairs = self.join(&loaded, &high);
                self.merge_fields(&pairs, loaded.rank() - 1)
            }
            Preparation::Words => {
                let thin = self.expand(&loaded, axis + 1);
                let mut shape = thin.shape.clone();
                shape[axis + 1] = 8;
                let (words, positions) = (self.spread(&thin, &shape), self.positions(&shape, axis + 1));
                let shifts = self.binary_with("muli", &positions, 4);
                let fields = self.binary("shrui", &words, &shifts);
                self.merge_fields(&fields, *axis)
            }
        };
        let tile = self.cast(&tile, *element);
        let tile = if stream.is_transposed { self.transpose(&tile) } else { tile };
        match stream.source {
            Source::Delayed(index) => std::mem::replace(&mut carried[index], tile.clone()).within(tile.bound),
            _ => tile,
        }
    }

    /// Merges `axis` with the next, and makes each field a number from -2 to 2.
    fn merge_fields(&mut self, fields: &Value, axis: usize) -> Value {
        let mut shape = fields.shape.clone();
        let count = shape.remove(axis + 1);
        shape[axis] *= count;
        let merged = self.reshape(fields, &shape);
        let low = self.binary_with("andi", &merged, 3);
        match self.rng.u32(..3) {
            0 => self.binary_with("subi", &low, 2).within(Some(2)),
            1 => {
                let flipped = self.binary_with("xori", &low, 2);
                self.binary_with("subi", &flipped, 2).within(Some(2))
            }
            _ => {
                let (table, flat) = (self.input(&[4], low.element, Fill::whole(2)), self.reshape(&low, &[low.count()]));
                let text =
                    format_args!("tt.gather {table}[{flat}] {{axis = 0 : i32}} : ({}, {}) ->", table.ty, flat.ty);
                let found = self.op_like(&flat, text);
                self.reshape(&found, &shape).within(Some(2))
            }
        }
    }

    /// Runs `body` as a loop. One trip is sometimes written out with no loop.
    pub(super) fn run_loop(&mut self, k_loop: Loop, body: impl FnOnce(&mut Self, &Value, &mut [Value])) -> Vec<Value> {
        let Loop { trips, inits } = k_loop;
        let step = |g: &mut Self, iteration: &Value, carried: &[Value]| {
            let mut carried = carried.to_vec();
            body(g, iteration, &mut carried);
            carried
        };
        if trips == 1 && self.spoils_one_in(2) {
            let first = self.int(0);
            return step(self, &first, &inits);
        }
        self.repeat(trips, &inits, step)
    }
}
