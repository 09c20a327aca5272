//! The types and tiles of dots.

use super::fill::Fill;
use super::{Element, Generator, Value};

/// The most products that a thread's unrolled FMAs may hold, and that a tile for the tensor cores may.
const MAX_FMAS: u32 = 256;
const MAX_PRODUCTS: u32 = 1 << 20;

#[derive(Clone, Copy)]
pub struct DotType {
    pub operands: [Element; 2],
    pub accumulator: Element,
    pub precision: &'static str,
    pub max_imprecise_acc: u32,
}

impl DotType {
    /// The least that Triton takes.
    pub fn min_k(self) -> u32 {
        if self.operands[0].bits() == 8 { 32 } else { 16 }
    }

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
    pub fn bounds(self, depth: u32) -> [u64; 2] {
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

    /// The shape of operand `side`, whose size along M or N is `free`, and its axis of K.
    pub fn operand(&self, side: usize, free: u32, k: u32) -> (Vec<u32>, usize) {
        (if side == 0 { self.shape(free, k) } else { self.shape(k, free) }, self.rows() + 1 - side)
    }

    /// The axis of an operand's rows.
    pub fn rows(&self) -> usize {
        self.batch.len()
    }
}

impl Generator {
    pub(super) fn dot_type(&mut self) -> DotType {
        use Element as E;
        let (operands, accumulator) = match self.rng.u32(..16) {
            0..=3 => ([E::F16; 2], E::F32),
            4 => ([E::F16; 2], E::F16),
            5..=7 => ([E::BF16; 2], E::F32),
            8..=10 => ([E::F32; 2], E::F32),
            11 if !self.seeks_producer => ([E::F64; 2], E::F64),
            11 | 12 => ([E::I8; 2], E::I32),
            _ => ([(); 2].map(|()| self.pick(&[E::E4M3, E::E5M2])), self.pick(&[E::F32, E::F32, E::F32, E::F16])),
        };
        let precision = match operands[0] {
            E::F32 => self.pick(&["tf32", "tf32", "tf32", "ieee", "tf32x3", "bf16x3", "bf16x6"]),
            _ => "tf32",
        };
        let max_imprecise_acc = if operands[0].is_fp8() { self.pick(&[0, 32, 64, 1 << 30, 1 << 30]) } else { 0 };
        DotType { operands, accumulator, precision, max_imprecise_acc }
    }

    pub(super) fn uses_fma(&self, ty: DotType) -> bool {
        self.target.capability() < 80 || ty.precision == "ieee" || ty.accumulator == Element::F64
    }

    /// Small enough to run quickly, and to keep the accumulator in registers.
    pub(super) fn tiles(&mut self, min_k: u32, uses_fma: bool) -> Tiles {
        let batch = if self.spoils_one_in(8) { vec![self.pick(&[1, 2, 4])] } else { Vec::new() };
        let count: u32 = batch.iter().product();
        let mut m = self.pick(&[8, 16, 16, 32, 64, 64, 64, 128, 128, 128, 256]);
        let mut n = self.pick(&[8, 16, 16, 16, 32, 32, 64, 64, 128, 256]);
        let mut k = self.pick(&[16, 16, 32, 32, 64, 64, 128]).max(min_k);
        // `wgmma` takes 64 rows, and narrower dots than 64 gain nothing from a producer.
        let least = if self.seeks_producer && !uses_fma { 64 } else { 0 };
        (m, n) = (m.max(least), n.max(least));
        let max_products = if uses_fma { MAX_FMAS * self.threads } else { MAX_PRODUCTS.min(4096 * self.threads) };
        let max_tile = if self.one_in(8) && self.threads < 512 { 128 } else { 32 } * self.threads;
        while count * m * n * k > max_products || count * (m * n).max(m.max(n) * k / 2) > max_tile {
            let sizes = [(&mut m, least.max(16)), (&mut n, least.max(16)), (&mut k, min_k)];
            let mut shrinkable: Vec<_> = sizes.into_iter().filter(|(size, least)| **size > *least).collect();
            self.rng.shuffle(&mut shrinkable);
            let Some((size, _)) = shrinkable.pop() else { break };
            *size /= 2;
        }
        Tiles { batch, m, n, k }
    }

    pub(super) fn dot(&mut self, ty: DotType, a: &Value, b: &Value, acc: &Value) -> Value {
        let DotType { precision, max_imprecise_acc, .. } = ty;
        self.has_dots = true;
        let text = format_args!(
            "tt.dot {a}, {b}, {acc}, inputPrecision = {precision} \
             {{maxNumImpreciseAcc = {max_imprecise_acc} : i32}} : {} * {} ->",
            a.ty, b.ty
        );
        let bound = || Some(a.bound? * b.bound? * u64::from(*a.shape.last()?) + acc.bound?);
        self.op_like(acc, text).within(bound())
    }

    /// `own` is operand `side`.
    pub(super) fn dot_on_side(&mut self, ty: DotType, side: usize, own: &Value, other: &Value, acc: &Value) -> Value {
        if side == 0 { self.dot(ty, own, other, acc) } else { self.dot(ty, other, own, acc) }
    }

    /// One dot, with a matrix from the pool on either side.
    pub(super) fn dot_with(&mut self, x: &Value) -> Value {
        let (mut ty, side) = (self.dot_type(), self.rng.usize(..2));
        let (k, free) = (x.shape[1 - side], if self.uses_fma(ty) { 16 } else { self.pick(&[16, 32, 64]) });
        if k < ty.min_k() {
            ty = DotType { operands: [Element::F16; 2], accumulator: Element::F32, ..ty };
        }
        let bounds = ty.bounds(2 * k);
        let own = self.whole(x, ty.operands[side], bounds[side]);
        let other = self.shaped(&if side == 0 { [k, free] } else { [free, k] });
        let other = self.whole(&other, ty.operands[1 - side], bounds[1 - side]);
        let acc = self.accumulator(&if side == 0 { [x.shape[0], free] } else { [free, x.shape[1]] }, ty.accumulator);
        self.dot_on_side(ty, side, &own, &other, &acc)
    }

    pub(super) fn accumulator(&mut self, shape: &[u32], element: Element) -> Value {
        match self.rng.u32(..8) {
            0 => self.input(shape, element, Fill::whole(7)),
            1 => self.constant(shape, element, 3.0),
            _ => self.constant(shape, element, 0.0),
        }
    }
}
