//! Loops of dots, in the shapes that compilers get wrong.

use super::dot::{DotType, Tiles};
use super::fill::Fill;
use super::operand::{Loop, Preparation, Stream};
use super::{Element, Generator, Value};

/// What all the dots of one loop share.
struct Problem {
    ty: DotType,
    tiles: Tiles,
    fills: [Fill; 2],
    /// Whether A is subnormal. Then B is large, and only zero may be added to their product.
    is_tiny: bool,
    /// Bounds on the operands of a dot that has a product as one of them.
    chain_bounds: [u64; 2],
}

/// How an iteration updates the accumulator.
enum Update {
    Plain,
    TwoDots(Box<[Stream; 2]>),
    /// Its rows are first multiplied by signs, as attention rescales them.
    Rescaled,
    /// The dot starts from zero, and is added afterwards.
    AddedAfter,
    /// The dot starts from zero, and is added to a tile of this arena, which is read and written through two parameters.
    InMemory(usize),
    /// The dot is skipped in one iteration.
    Conditional,
    /// Every second iteration stores it and starts again, as a flattened persistent loop does.
    Flushed,
    /// It changes places with the carried value of this index.
    Swapped(usize),
    /// The product is operand `side` of a second dot, which accumulates.
    Chained {
        other: Box<Stream>,
        side: usize,
    },
}

/// What else an iteration computes, into a second carried value.
enum Companion {
    /// Operand `side` goes into another dot too.
    SharedOperand {
        other: Box<Stream>,
        side: usize,
    },
    /// A times its own transpose.
    Gram,
    RowSumsOfA,
    /// The largest value that the accumulator had, read before the dot or after it.
    Peak {
        before: bool,
    },
}

impl Generator {
    pub(super) fn matmul(&mut self) -> Vec<Value> {
        let (ty, mut k_loop) = (self.dot_type(), self.k_loop());
        let tiles = self.tiles(ty.min_k(), self.uses_fma(ty));
        // Twice the depth leaves room for a second dot, and a little more for the first value of the accumulator.
        let (fills, is_tiny) = self.fills(ty, 2 * tiles.k * k_loop.trips + 8);
        let chain_bounds = ty.bounds(tiles.m.max(tiles.n) * k_loop.trips + 8);
        let problem = &Problem { ty, tiles, fills, is_tiny, chain_bounds };

        let streams = [0, 1].map(|side| self.operand_stream(problem, &mut k_loop, side));
        let (update, shape) = self.update(problem, &mut k_loop);
        let sum = self.carry_accumulator(problem, &mut k_loop, &shape);
        let companion = self.companion(problem, &mut k_loop, &shape);
        let results = self.run_loop(k_loop, |g, iteration, carried| {
            let operands = streams.each_ref().map(|stream| g.fetch(stream, iteration, carried));
            let old = carried[sum].clone();
            carried[sum] = g.apply_update(problem, &update, &operands, &old, iteration, carried);
            let sums = [old, carried[sum].clone()];
            if let Some((companion, index)) = &companion {
                let own = carried[*index].clone();
                carried[*index] = match companion {
                    Companion::SharedOperand { other, side } => {
                        let other = g.fetch(other, iteration, carried);
                        g.dot_on_side(ty, *side, &operands[*side], &other, &own)
                    }
                    Companion::Gram => {
                        let small = g.whole(&operands[0], ty.operands[1], fills[1].bound().unwrap_or(1));
                        let transposed = g.transpose(&small);
                        g.dot(ty, &operands[0], &transposed, &own)
                    }
                    Companion::RowSumsOfA => {
                        let wide = g.cast(&operands[0], own.element);
                        let sums =
                            g.reduce_with(if own.element.is_float() { "addf" } else { "addi" }, &wide, own.rank());
                        g.arithmetic("add", &own, &sums)
                    }
                    Companion::Peak { before } => {
                        let name = if own.element.is_float() { "maxnumf" } else { "maxsi" };
                        g.binary(name, &own, &sums[usize::from(!before)])
                    }
                };
            }
            if g.one_in(5) {
                let (value, count) = (g.pick(&[operands, sums].concat()), g.rng.u32(..=2));
                g.offer(vec![value]);
                g.statements(count);
            }
        });
        let swapped = if let Update::Swapped(index) = update { Some(index) } else { None };
        let outputs = [Some(sum), swapped, companion.map(|(_, index)| index)];
        outputs.into_iter().flatten().map(|index| results[index].clone()).collect()
    }

    fn fills(&mut self, ty: DotType, depth: u32) -> ([Fill; 2], bool) {
        let [wide, b] = ty.bounds(depth);
        let a = self.pick(&[wide, wide.min(b)]);
        let exponents = match ty.operands[0] {
            Element::Int(_) => return ([a, b].map(Fill::whole), false),
            Element::E4M3 => [-9, 6],
            Element::E5M2 => [-16, 6],
            Element::F16 => [-24, 12],
            Element::F64 => [-1060, 1000],
            _ => [-133, 100],
        };
        let [tiny, large] = exponents.map(|exponent| f64::from(exponent).exp2());
        let multiples = |bound, unit, specials| Fill::Multiples { bound, unit, specials };
        match self.rng.u32(..10) {
            0 => ([multiples(a.min(3), tiny, false), multiples(b, large, false)], true),
            1 => ([multiples(a, 1.0, true), multiples(b, 1.0, self.rng.bool())], false),
            _ => ([a, b].map(Fill::whole), false),
        }
    }

    fn operand_stream(&mut self, problem: &Problem, k_loop: &mut Loop, side: usize) -> Stream {
        let Tiles { m, n, k, .. } = problem.tiles;
        self.dot_stream(problem, k_loop, side, [m, n][side], k, problem.fills[side])
    }

    /// Operand `side` of a dot. `free` is its size along M or N.
    fn dot_stream(
        &mut self,
        problem: &Problem,
        k_loop: &mut Loop,
        side: usize,
        free: u32,
        k: u32,
        fill: Fill,
    ) -> Stream {
        let (element, bound) = (problem.ty.operands[side], fill.bound().unwrap_or(0));
        let from = self.pick(&[Element::I8, Element::E4M3, Element::F16, Element::F32]);
        let (preparation, fill) = match self.rng.u32(..20) {
            // Saturation would turn an 8-bit infinity into a number whose sums are not exact.
            0 | 1 if bound > 0 || !element.is_fp8() => (Preparation::Negate, fill),
            2 | 3 if bound > 0 && element.is_float() => {
                (Preparation::Convert(from), Fill::whole(bound.min(from.whole_limit())))
            }
            4 if bound > 1 => (Preparation::Nibbles, fill),
            5 if bound > 1 => (Preparation::Words, fill),
            _ => (Preparation::None, fill),
        };
        let (shape, k_axis) = problem.tiles.operand(side, free, k);
        self.stream(k_loop, &shape, k_axis, element, fill, preparation)
    }

    fn carry_accumulator(&mut self, problem: &Problem, k_loop: &mut Loop, shape: &[u32]) -> usize {
        let element = problem.ty.accumulator;
        k_loop.carry(if problem.is_tiny {
            self.constant(shape, element, 0.0)
        } else {
            self.accumulator(shape, element)
        })
    }

    /// With the shape of the accumulator.
    fn update(&mut self, problem: &Problem, k_loop: &mut Loop) -> (Update, Vec<u32>) {
        let Tiles { m, n, k, .. } = problem.tiles;
        let (shape, side) = (problem.tiles.shape(m, n), usize::from(self.one_in(4)));
        let update = match self.rng.u32(..18) {
            // Over the trips of an outer loop too, the sums would not stay exact.
            _ if self.loops.is_empty() && !problem.is_tiny && self.aliases_one_in(5) => {
                Update::InMemory(self.new_arena(Some((problem.ty.accumulator, 7))))
            }
            0 | 1 => Update::TwoDots(Box::new([0, 1].map(|side| self.operand_stream(problem, k_loop, side)))),
            2 => Update::Rescaled,
            3 => Update::AddedAfter,
            4 => Update::Conditional,
            5 => Update::Flushed,
            6 => Update::Swapped(self.carry_accumulator(problem, k_loop, &shape)),
            7..=10 if [n, m][side] >= problem.ty.min_k() => {
                let (free, fill) = (self.pick(&[16, k]), Fill::whole(problem.chain_bounds[1 - side]));
                let other = Box::new(self.dot_stream(problem, k_loop, 1 - side, free, [n, m][side], fill));
                let shape = if side == 0 { problem.tiles.shape(m, free) } else { problem.tiles.shape(free, n) };
                return (Update::Chained { other, side }, shape);
            }
            _ => Update::Plain,
        };
        (update, shape)
    }

    /// With the index of its carried value. `shape` is the accumulator's.
    fn companion(&mut self, problem: &Problem, k_loop: &mut Loop, shape: &[u32]) -> Option<(Companion, usize)> {
        let Problem { tiles, ty, .. } = problem;
        let (companion, shape) = match self.rng.u32(..20) {
            side @ (0 | 1) => {
                let other = Box::new(self.operand_stream(problem, k_loop, 1 - side as usize));
                (Companion::SharedOperand { other, side: side as usize }, tiles.shape(tiles.m, tiles.n))
            }
            2 if tiles.m <= 2 * tiles.n && !problem.is_tiny => (Companion::Gram, tiles.shape(tiles.m, tiles.m)),
            3 | 4 => {
                let element = if ty.accumulator == Element::F16 { Element::F32 } else { ty.accumulator };
                let zeros = self.constant(&tiles.shape(tiles.m, 1)[..=tiles.rows()], element, 0.0);
                return Some((Companion::RowSumsOfA, k_loop.carry(zeros)));
            }
            5 | 6 => (Companion::Peak { before: self.rng.bool() }, shape.to_vec()),
            _ => return None,
        };
        Some((companion, self.carry_accumulator(problem, k_loop, &shape)))
    }

    fn apply_update(
        &mut self,
        problem: &Problem,
        update: &Update,
        [a, b]: &[Value; 2],
        old: &Value,
        iteration: &Value,
        carried: &mut [Value],
    ) -> Value {
        let Problem { ty, tiles, chain_bounds, .. } = problem;
        let dot_into = |g: &mut Self, acc: &Value| g.dot(*ty, a, b, acc);
        let product = |g: &mut Self| {
            let zeros = g.constant(&tiles.shape(tiles.m, tiles.n), ty.accumulator, 0.0);
            dot_into(g, &zeros)
        };
        match update {
            Update::Plain => dot_into(self, old),
            Update::TwoDots(others) => {
                let first = dot_into(self, old);
                let [c, d] = others.each_ref().map(|stream| self.fetch(stream, iteration, carried));
                self.dot(*ty, &c, &d, &first)
            }
            Update::Rescaled => {
                let signs = self.signs(old, tiles.rows(), iteration);
                let rescaled = self.arithmetic("mul", old, &signs);
                dot_into(self, &rescaled)
            }
            Update::AddedAfter => {
                let product = product(self);
                self.arithmetic("add", old, &product)
            }
            Update::InMemory(arena) => {
                self.update_through_views(*arena, old, |g, stored| {
                    let product = product(g);
                    g.arithmetic("add", stored, &product)
                });
                old.clone()
            }
            Update::Conditional => {
                let one = self.int(1);
                let runs = self.compare("ne", iteration, &one);
                let arm = |g: &mut Self, runs| vec![if runs { dot_into(g, old) } else { old.clone() }];
                self.branch(&runs, std::slice::from_ref(old), arm).remove(0)
            }
            Update::Flushed => {
                let (new, is_odd) = (dot_into(self, old), self.convert("trunci", iteration, Element::I1));
                let arm = |g: &mut Self, flushes: bool| {
                    flushes.then(|| g.store(&new));
                    vec![if flushes { g.constant_like(&new, 0) } else { new.clone() }]
                };
                self.branch(&is_odd, std::slice::from_ref(&new), arm).remove(0)
            }
            Update::Swapped(index) => std::mem::replace(&mut carried[*index], dot_into(self, old)),
            Update::Chained { other, side } => {
                let product = product(self);
                let product = self.whole(&product, ty.operands[*side], chain_bounds[*side]);
                let other = self.fetch(other, iteration, carried);
                self.dot_on_side(*ty, *side, &product, &other, old)
            }
        }
    }

    /// 1 or -1 for each row of `like`, changing with the iteration.
    fn signs(&mut self, like: &Value, axis: usize, iteration: &Value) -> Value {
        let range = self.range(like.shape[axis]);
        let shift = self.spread(iteration, &range.shape);
        let shifted = self.binary("addi", &range, &shift);
        let twos = self.binary_with("andi", &shifted, 2);
        let signs = self.binary_with("subi", &twos, 1).within(Some(1));
        let signs = self.cast(&signs, like.element);
        self.repeated_along(&signs, axis, &like.shape)
    }
}
