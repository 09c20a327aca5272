//! Sums that round. Each result is stored as it is, and judged against a sum in f64 that is worked out here.
//!
//! The bounds hold for any order of summing. If each of `n` steps is off by at most `u` of the magnitudes summed so far,
//! the result is off by at most `(1 + u)^n - 1` of the sum of all the magnitudes.

use warploom::Target;
use warploom_dialect::number::Format;

use super::dot::{DotType, Tiles};
use super::fill::Fill;
use super::memory::Array;
use super::reduce::Fold;
use super::{Element, Generator, Value};
use crate::case::Sum;

/// The share of a 16-bit sum's magnitude that may be in doubt. A looser bound would check nothing.
const MAX_DOUBT: f64 = 0.125;

fn growth(unit: f64, steps: u32) -> f64 {
    (unit.ln_1p() * f64::from(steps)).exp_m1()
}

/// The largest relative error of rounding to nearest.
fn unit_roundoff(element: Element) -> f64 {
    let Element::Float(kind) = element else { return 0.0 };
    0.5f64.powi(Format::of(kind).fraction_bits as i32 + 1)
}

fn most_terms(element: Element) -> u32 {
    (MAX_DOUBT / unit_roundoff(element)) as u32
}

impl Generator {
    pub(super) fn rounded_sum(&mut self) {
        // Errors in one direction add up where all terms have one sign, and cancellation shows where they differ.
        let fill = Fill::Reals { is_signed: self.rng.bool() };
        if self.one_in(3) { self.rounded_fold(fill) } else { self.rounded_dot(fill) }
    }

    fn rounded_fold(&mut self, fill: Fill) {
        let element = self.pick(&[Element::F16, Element::BF16, Element::F32, Element::F32, Element::F64]);
        let rows = 1 << self.rng.u32(..=4);
        let length = (2 << self.rng.u32(..12)).min(self.max_elements() / rows).min(most_terms(element));
        let axis = self.rng.usize(..2);
        // In the order of the axes, from one along the rows and one along the axis that is summed.
        let arranged = |row, position| if axis == 0 { [position, row] } else { [row, position] };
        let shape = arranged(rows, length);
        let (tiles, origin) = self.slot_tiles(&shape, 1 - axis);
        let source = self.array(element, &shape, &tiles, fill);
        let x = self.load_at(&source, &origin);
        let fold = if self.one_in(3) { Fold::Scan { reverse: self.rng.bool() } } else { Fold::Reduce };
        let out = self.fold(fold, &[x], axis, |g, a, b| vec![g.binary("addf", &a[0], &b[0])]).remove(0);
        let out = if fold == Fold::Reduce { self.expand(&out, axis) } else { out };
        let target = self.store_sums(&out, &tiles, &origin);

        for row in 0..rows * self.program.count {
            let terms: Vec<f64> = (0..length).map(|at| source.number(&self.inputs, &arranged(row, at))).collect();
            for position in 0..out.shape[axis] {
                let summed = match fold {
                    Fold::Reduce => &terms[..],
                    Fold::Scan { reverse: false } => &terms[..=position as usize],
                    Fold::Scan { reverse: true } => &terms[position as usize..],
                };
                let error = growth(unit_roundoff(element), summed.len() as u32 - 1);
                self.expect_sum(&target, &arranged(row, position), summed.iter().copied(), error);
            }
        }
    }

    fn rounded_dot(&mut self, fill: Fill) {
        // Which instruction sums a dot matters most for 8-bit floats, and a thin dot is the likeliest to get another one.
        let wants_fp8 = self.one_in(3);
        let suits = |ty: &DotType| ty.accumulator.is_float() && (ty.operands[0].is_fp8() || !wants_fp8);
        let ty = std::iter::repeat_with(|| self.dot_type()).find(suits).expect("the draws never end");
        let Tiles { m, n, k, .. } = self.tiles(ty.min_k(), self.uses_fma(ty));
        let [m, n] = if self.one_in(3) && !self.uses_fma(ty) { [16, 64] } else { [m, n] };
        let longest = if m * n <= 1024 { 16 } else { 4 };
        let trips = self.rng.u32(1..=longest).min(most_terms(ty.accumulator) / k);
        let (tiles, origin) = self.slot_tiles(&[m, n], 0);
        let a = self.array(ty.operands[0], &[m, k], &[tiles[0], trips], fill);
        let b = self.array(ty.operands[1], &[k, n], &[trips, 1], fill);
        let zeros = self.constant(&[m, n], ty.accumulator, 0.0);
        let sums = self.repeat(trips, &[zeros], |g, iteration, sum| {
            let depth = g.binary_with("muli", iteration, k);
            let left = g.load_at(&a, &[origin[0].clone(), depth.clone()]);
            let right = g.load_at(&b, &[depth, origin[1].clone()]);
            vec![g.dot(ty, &left, &right, &sum[0])]
        });
        let target = self.store_sums(&sums[0], &tiles, &origin);

        let error = self.dot_error(ty, m, k, trips);
        let line = |g: &Self, array: &Array, at: &dyn Fn(u32) -> [u32; 2]| -> Vec<f64> {
            (0..k * trips).map(|depth| array.number(&g.inputs, &at(depth))).collect()
        };
        let columns: Vec<_> = (0..n).map(|j| line(self, &b, &|depth| [depth, j])).collect();
        for i in 0..m * self.program.count {
            let row = line(self, &a, &|depth| [i, depth]);
            for (j, column) in (0..).zip(&columns) {
                self.expect_sum(&target, &[i, j], row.iter().zip(column).map(|(a, b)| a * b), error);
            }
        }
    }

    /// Relative to the sum of the products' magnitudes.
    fn dot_error(&self, ty: DotType, m: u32, k: u32, trips: u32) -> f64 {
        // An f32 is cut down to, or split into, narrower numbers. What is lost of a product is at most the two factors'
        // remainders and the partial products that are left out.
        let (lost, passes) = match (ty.operands[0], ty.precision) {
            (Element::F32, "tf32") => (growth(0.5f64.powi(10), 2), 1),
            (Element::F32, "tf32x3") => (growth(0.5f64.powi(20), 3), 3),
            (Element::F32, "bf16x3") => (growth(0.5f64.powi(16), 3), 3),
            (Element::F32, "bf16x6") => (growth(0.5f64.powi(24), 5), 6),
            _ => (0.0, 1),
        };
        // A tensor core cuts off each f32 term and each result, which counts as two roundings of a whole last place.
        let terms = passes * k * trips;
        let unit = unit_roundoff(ty.accumulator);
        let summing = if ty.accumulator == Element::F32 { growth(2.0 * unit, 2 * terms) } else { growth(unit, terms) };
        // A short accumulator cuts 16 or 32 products, the sum so far and the result off after 13 bits.
        let short = growth(0.5f64.powi(13), self.short_run(ty, m, k, trips) / 16 * 18);
        (1.0 + lost) * (1.0 + summing) * (1.0 + short) - 1.0
    }

    /// How many products may go into a short accumulator in a row: as many as under Triton, and no more.
    fn short_run(&self, ty: DotType, m: u32, k: u32, trips: u32) -> u32 {
        let is_promoted = ty.accumulator == Element::F32 && ty.max_imprecise_acc <= k;
        let fits_wgmma = m >= 64 && self.threads >= 128;
        match self.target {
            _ if !ty.operands[0].is_fp8() => 0,
            Target::Sm90 if fits_wgmma && is_promoted => ty.max_imprecise_acc,
            Target::Sm90 if fits_wgmma => k * trips,
            Target::Sm89 => k * trips,
            _ => 0,
        }
    }

    fn store_sums(&mut self, x: &Value, tiles: &[u32], origin: &[Value]) -> Array {
        let target = self.array(x.element, &x.shape, tiles, Fill::whole(3));
        self.store_tile(&target, origin, x);
        target
    }

    /// `error` is relative to the sum of the terms' magnitudes. That of the sum in f64 is added to it.
    fn expect_sum(&mut self, target: &Array, at: &[u32], terms: impl ExactSizeIterator<Item = f64>, error: f64) {
        let Some(index) = target.index(at) else { return };
        let own_error = growth(unit_roundoff(Element::F64), terms.len() as u32);
        let (value, magnitude) = terms.fold((0.0, 0.0), |(sum, magnitude), term| (sum + term, magnitude + term.abs()));
        self.inputs[target.position].sums.insert(index, Sum { value, error: (error + own_error) * magnitude });
    }
}
