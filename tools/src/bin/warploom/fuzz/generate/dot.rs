//! Loops of dots, in the shapes that compilers get wrong.

use super::fill::Fill;
use super::operand::{Loop, Preparation, Stream};
use super::{Element, Generator, Value};

/// The most products that a thread's unrolled FMAs may hold, and that a tile for the tensor cores may.
const MAX_FMAS: u32 = 256;
const MAX_PRODUCTS: u32 = 1 << 20;

#[derive(Clone, Copy)]
struct DotType {
    operands: [Element; 2],
    accumulator: Element,
    precision: &'static str,
    max_imprecise_acc: u32,
}

impl DotType {
    /// The largest sum that every tensor core keeps exact. Hopper's fp8 sums have 14 bits.
    fn budget(self) -> u64 {
        match self.accumulator {
            Element::I32 => 1 << 30,
            Element::F16 => 1 << 11,
            _ if self.operands[0].is_fp8() => 1 << 12,
            _ => 1 << 22,
        }
    }

    /// Bounds on A and B under which a sum of `depth` products is exact. A is as wide as can be, to need every bit.
    fn bounds(self, depth: u32) -> [u64; 2] {
        let room = (self.budget() / u64::from(depth.max(1))).max(1);
        let widest = match (self.operands[0], self.precision) {
            (Element::F32, "tf32") => 1 << 11,
            (Element::F32, _) => 1 << 15,
            (element, _) => element.whole_limit(),
        };
        let b = if self.accumulator == Element::I32 { 127 } else { room.isqrt().min(3) };
        [(room / b).min(widest), b]
    }
}

/// The batch, if there is one, and then M, N and K.
pub struct Tiles {
    batch: Vec<u32>,
    pub m: u32,
    pub n: u32,
    pub k: u32,
}

impl Tiles {
    pub fn shape(&self, rows: u32, columns: u32) -> Vec<u32> {
        [&self.batch[..], &[rows, columns]].concat()
    }

    /// The axis of an operand's rows.
    pub fn rows(&self) -> usize {
        self.batch.len()
    }
}

/// What a loop does besides `acc += a * b`. Each `usize` is the index of a carried value.
enum Extra {
    None,
    /// A second dot into the same accumulator.
    SecondDot(Box<[Stream; 2]>),
    /// A goes into another dot too.
    SharedA(Stream, usize),
    /// B goes into another dot too.
    SharedB(Stream, usize),
    /// A times its own transpose.
    Gram(usize),
    /// The sums of A's rows.
    RowSums(usize),
    /// The accumulator is read, before the dot or after it.
    Peak {
        index: usize,
        before: bool,
    },
    /// The accumulator is stored in each iteration.
    Stored,
    /// The accumulator's rows are multiplied by signs, as attention rescales them.
    Rescaled,
    /// The dot starts from zero, and is added afterwards.
    AddedAfter,
    /// The dot is skipped in one iteration.
    Conditional,
    /// The product is an operand of a second dot, the left or the right, whose sum is the result.
    Chained {
        other: Stream,
        is_left: bool,
    },
}

impl Generator {
    fn dot_type(&mut self) -> DotType {
        use Element as E;
        let (operands, accumulator) = match self.rng.u32(..16) {
            0..=3 => ([E::F16; 2], E::F32),
            4 => ([E::F16; 2], E::F16),
            5..=7 => ([E::BF16; 2], E::F32),
            8..=10 => ([E::F32; 2], E::F32),
            11 => ([E::F64; 2], E::F64),
            12 => ([E::I8; 2], E::I32),
            _ => ([(); 2].map(|()| self.pick(&[E::E4M3, E::E5M2])), self.pick(&[E::F32, E::F32, E::F32, E::F16])),
        };
        let precision = match operands[0] {
            E::F32 => self.pick(&["tf32", "tf32", "tf32", "ieee", "tf32x3", "bf16x3", "bf16x6"]),
            _ => "tf32",
        };
        let max_imprecise_acc = if operands[0].is_fp8() { self.pick(&[0, 32, 64, 1 << 30, 1 << 30]) } else { 0 };
        DotType { operands, accumulator, precision, max_imprecise_acc }
    }

    fn uses_fma(&self, ty: DotType) -> bool {
        self.target.capability() < 80 || ty.precision == "ieee" || ty.accumulator == Element::F64
    }

    /// Small enough to run quickly, and to keep the accumulator in registers.
    pub(super) fn tiles(&mut self, min_k: u32, uses_fma: bool) -> Tiles {
        let batch = if self.one_in(8) { vec![self.pick(&[1, 2, 4])] } else { Vec::new() };
        let count: u32 = batch.iter().product();
        let mut m = self.pick(&[16, 32, 64, 64, 64, 128, 128, 128, 256]);
        let mut n = self.pick(&[8, 16, 16, 16, 32, 32, 64, 64, 128, 256]);
        let mut k = self.pick(&[16, 16, 32, 32, 64, 64, 128]).max(min_k);
        let max_products = if uses_fma { MAX_FMAS * self.threads } else { MAX_PRODUCTS.min(4096 * self.threads) };
        let max_tile = if self.one_in(8) && self.threads < 512 { 128 } else { 32 } * self.threads;
        while count * m * n * k > max_products || count * (m * n).max(m.max(n) * k / 2) > max_tile {
            let sizes = [(&mut m, 16), (&mut n, 16), (&mut k, min_k)];
            let mut shrinkable: Vec<_> = sizes.into_iter().filter(|(size, least)| **size > *least).collect();
            self.rng.shuffle(&mut shrinkable);
            let Some((size, _)) = shrinkable.pop() else { break };
            *size /= 2;
        }
        Tiles { batch, m, n, k }
    }

    fn dot(&mut self, ty: DotType, a: &Value, b: &Value, acc: &Value) -> Value {
        let DotType { precision, max_imprecise_acc, .. } = ty;
        let text = format_args!(
            "tt.dot {a}, {b}, {acc}, inputPrecision = {precision} \
             {{maxNumImpreciseAcc = {max_imprecise_acc} : i32}} : {} * {} ->",
            a.ty, b.ty
        );
        let bound = || Some(a.bound? * b.bound? * u64::from(*a.shape.last()?) + acc.bound?);
        self.op_like(acc, text).within(bound())
    }

    /// One dot, with a matrix from the pool on either side.
    pub(super) fn dot_with(&mut self, x: &Value) -> Value {
        let (mut ty, side) = (self.dot_type(), self.rng.usize(..2));
        let (k, free) = (x.shape[1 - side], if self.uses_fma(ty) { 16 } else { self.pick(&[16, 32, 64]) });
        if k < 32 && ty.operands[0].bits() == 8 {
            ty = DotType { operands: [Element::F16; 2], accumulator: Element::F32, ..ty };
        }
        let bounds = ty.bounds(2 * k);
        let own = self.whole(x, ty.operands[side], bounds[side]);
        let other = self.shaped(&if side == 0 { [k, free] } else { [free, k] });
        let other = self.whole(&other, ty.operands[1 - side], bounds[1 - side]);
        let (a, b) = if side == 0 { (own, other) } else { (other, own) };
        let acc = self.accumulator(&[a.shape[0], b.shape[1]], ty.accumulator);
        self.dot(ty, &a, &b, &acc)
    }

    pub(super) fn accumulator(&mut self, shape: &[u32], element: Element) -> Value {
        match self.rng.u32(..8) {
            0 => self.input(shape, element, Fill::whole(7)),
            1 => self.constant(shape, element, 3.0),
            _ => self.constant(shape, element, 0.0),
        }
    }

    /// What A and B hold, and whether A is subnormal. Then B is large, and only zero may be added to their product.
    fn fills(&mut self, ty: DotType, depth: u32) -> ([Fill; 2], bool) {
        let [a, b] = ty.bounds(depth);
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

    fn dot_stream(&mut self, k_loop: &mut Loop, tile: (&[u32], usize), element: Element, fill: Fill) -> Stream {
        let (bound, is_float) = (fill.bound().unwrap_or(0), element.is_float());
        let from = self.pick(&[Element::I8, Element::E4M3, Element::F16, Element::F32]);
        let (preparation, fill) = match self.rng.u32(..16) {
            // Saturation would turn an 8-bit infinity into a number whose sums are not exact.
            0 | 1 if bound > 0 || !element.is_fp8() => (Preparation::Negate, fill),
            2 | 3 if bound > 0 && is_float => (Preparation::Convert(from), Fill::whole(bound.min(from.whole_limit()))),
            4 if bound > 1 => (Preparation::Nibbles, fill),
            5 if bound > 1 => (Preparation::Words, fill),
            _ => (Preparation::None, fill),
        };
        self.stream(k_loop, tile, element, fill, preparation)
    }

    pub(super) fn matmul(&mut self) -> Vec<Value> {
        let ty = self.dot_type();
        let min_k = if ty.operands[0].bits() == 8 { 32 } else { 16 };
        let (tiles, mut k_loop) = (self.tiles(min_k, self.uses_fma(ty)), self.k_loop());
        let (Tiles { m, n, k, .. }, rows, trips) = (&tiles, tiles.rows(), k_loop.trips);
        let (m, n, k) = (*m, *n, *k);
        // Twice the depth leaves room for a second dot, or for the first value of the accumulator.
        let (fills, is_tiny) = self.fills(ty, 2 * k * trips + 8);
        let shapes = [tiles.shape(m, k), tiles.shape(k, n)];
        let open = |g: &mut Self, k_loop: &mut Loop, side: usize| {
            g.dot_stream(k_loop, (&shapes[side], rows + 1 - side), ty.operands[side], fills[side])
        };
        let start = |g: &mut Self, k_loop: &mut Loop, shape: &[u32]| {
            k_loop.carry(if is_tiny {
                g.constant(shape, ty.accumulator, 0.0)
            } else {
                g.accumulator(shape, ty.accumulator)
            })
        };
        let streams = [0, 1].map(|side| open(self, &mut k_loop, side));
        let (product_shape, mut result_shape) = (tiles.shape(m, n), tiles.shape(m, n));
        let chain_bounds = ty.bounds(m.max(n) * trips + 8);
        let extra = match self.rng.u32(..20) {
            0 | 1 => Extra::SecondDot(Box::new([0, 1].map(|side| open(self, &mut k_loop, side)))),
            2 => Extra::SharedA(open(self, &mut k_loop, 1), start(self, &mut k_loop, &product_shape)),
            3 => Extra::SharedB(open(self, &mut k_loop, 0), start(self, &mut k_loop, &product_shape)),
            4 if m <= 2 * n && !is_tiny => Extra::Gram(start(self, &mut k_loop, &tiles.shape(m, m))),
            5 | 6 => {
                let element = if ty.accumulator == Element::F16 { Element::F32 } else { ty.accumulator };
                Extra::RowSums(k_loop.carry(self.constant(&product_shape[..=rows], element, 0.0)))
            }
            7 | 8 => Extra::Peak { index: start(self, &mut k_loop, &product_shape), before: self.rng.bool() },
            9 => Extra::Stored,
            10 => Extra::Rescaled,
            11 => Extra::AddedAfter,
            12 => Extra::Conditional,
            13..=15 if n >= min_k || m >= min_k => {
                let is_left = n >= min_k && (m < min_k || !self.one_in(4));
                let free = self.pick(&[16, k]);
                let (shape, side) = if is_left { (tiles.shape(n, free), 1) } else { (tiles.shape(free, m), 0) };
                result_shape = if is_left { tiles.shape(m, free) } else { tiles.shape(free, n) };
                let (tile, fill) = ((&shape[..], rows + 1 - side), Fill::whole(chain_bounds[side]));
                Extra::Chained { other: self.dot_stream(&mut k_loop, tile, ty.operands[side], fill), is_left }
            }
            _ => Extra::None,
        };
        // The sum of A times itself is exact only if A is as small as B.
        let gram_bound = ty.bounds(2 * k * trips + 8)[1];
        let sum = start(self, &mut k_loop, &result_shape);

        let results = self.run_loop(k_loop, |g, iteration, carried| {
            let [a, b] = streams.each_ref().map(|stream| g.fetch(stream, iteration, carried));
            let old = carried[sum].clone();
            let dot_into = |g: &mut Self, acc: &Value| g.dot(ty, &a, &b, acc);
            carried[sum] = match &extra {
                Extra::SecondDot(others) => {
                    let first = dot_into(g, &old);
                    let [c, d] = others.each_ref().map(|stream| g.fetch(stream, iteration, carried));
                    g.dot(ty, &c, &d, &first)
                }
                Extra::Rescaled => {
                    let signs = g.signs(&old, rows, iteration);
                    let rescaled = g.arithmetic("mul", &old, &signs);
                    dot_into(g, &rescaled)
                }
                Extra::AddedAfter => {
                    let zero = g.constant_like(&old, 0);
                    let product = dot_into(g, &zero);
                    g.arithmetic("add", &old, &product)
                }
                Extra::Conditional => {
                    let one = g.int(1);
                    let runs = g.compare("ne", iteration, &one);
                    let arm = |g: &mut Self, runs| vec![if runs { dot_into(g, &old) } else { old.clone() }];
                    g.branch(&runs, std::slice::from_ref(&old), arm).remove(0)
                }
                Extra::Chained { other, is_left } => {
                    let (zero, side) = (g.constant(&product_shape, ty.accumulator, 0.0), usize::from(!is_left));
                    let product = dot_into(g, &zero);
                    let product = g.whole(&product, ty.operands[side], chain_bounds[side]);
                    let other = g.fetch(other, iteration, carried);
                    if *is_left { g.dot(ty, &product, &other, &old) } else { g.dot(ty, &other, &product, &old) }
                }
                _ => dot_into(g, &old),
            };
            match &extra {
                Extra::SharedA(stream, index) => {
                    let other = g.fetch(stream, iteration, carried);
                    carried[*index] = g.dot(ty, &a, &other, &carried[*index]);
                }
                Extra::SharedB(stream, index) => {
                    let other = g.fetch(stream, iteration, carried);
                    carried[*index] = g.dot(ty, &other, &b, &carried[*index]);
                }
                &Extra::Gram(index) => {
                    let small = g.whole(&a, ty.operands[1], gram_bound);
                    let transposed = g.transpose(&small);
                    carried[index] = g.dot(ty, &a, &transposed, &carried[index]);
                }
                &Extra::RowSums(index) => {
                    let wide = g.cast(&a, carried[index].element);
                    let sums = g.reduce_with(if wide.element.is_float() { "addf" } else { "addi" }, &wide, rows + 1);
                    carried[index] = g.arithmetic("add", &carried[index], &sums);
                }
                &Extra::Peak { index, before } => {
                    let name = if old.element.is_float() { "maxnumf" } else { "maxsi" };
                    carried[index] = g.binary(name, &carried[index], if before { &old } else { &carried[sum] });
                }
                Extra::Stored => drop(g.store(&carried[sum])),
                _ => {}
            }
        });
        let mut outputs = vec![results[sum].clone()];
        if let Extra::SharedA(_, index)
        | Extra::SharedB(_, index)
        | Extra::Gram(index)
        | Extra::RowSums(index)
        | Extra::Peak { index, .. } = extra
        {
            outputs.push(results[index].clone());
        }
        outputs
    }

    /// 1 or -1 for each row of `like`, changing with the iteration.
    fn signs(&mut self, like: &Value, axis: usize, iteration: &Value) -> Value {
        let range = self.range(like.shape[axis]);
        let shift = self.spread(iteration, &range.shape);
        let shifted = self.binary("addi", &range, &shift);
        let twos = self.binary_with("andi", &shifted, 2);
        let signs = self.binary_with("subi", &twos, 1).within(Some(1));
        let signs = self.cast(&signs, like.element);
        let column = self.along(&signs, axis, like.rank());
        self.spread(&column, &like.shape)
    }
}
