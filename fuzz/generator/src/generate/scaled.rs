//! Loops of `tt.dot_scaled`.
//!
//! Scales span a factor of 4, so a product is at most 2,304 of its smallest step, and sums stay exact in f32.

use super::fill::Fill;
use super::operand::{Loop, Preparation, Stream};
use super::{Element, Generator, Value, dot::Tiles};

const MIN_K: u32 = 32;
const SCALE_OF_ONE_HALF: u8 = 126;

/// The type of the scales, and how many elements share one.
type Scaling = (Element, u32);

const MX: Scaling = (Element::I8, 32);
const NVFP4: Scaling = (Element::E4M3, 16);
const SCALINGS: &[Scaling] = &[MX, MX, MX, MX, MX, NVFP4, NVFP4, (Element::I8, 16), (Element::E4M3, 32)];

const FP4: (&str, Element) = ("e2m1", Element::I8);
const FORMATS: &[(&str, Element)] = &[
    FP4,
    FP4,
    ("e4m3", Element::E4M3),
    ("e4m3", Element::E4M3),
    ("e5m2", Element::E5M2),
    ("bf16", Element::BF16),
    ("fp16", Element::F16),
];

struct Operand {
    format: &'static str,
    data: Stream,
    scales: Option<Stream>,
    is_packed_along_k: bool,
}

impl Generator {
    pub(super) fn scaled_matmul(&mut self) -> Vec<Value> {
        let mut tiles = self.tiles(MIN_K, self.target.capability() < 80);
        if self.threads >= 128 && tiles.rows() == 0 && self.target.capability() >= 100 && self.rng.bool() {
            // The least that block-scaled tensor cores take.
            (tiles.m, tiles.n, tiles.k) = (128, tiles.n.min(128), tiles.k.max(64));
        }
        let (mut k_loop, fast_math) = (self.k_loop(), self.one_in(4));
        let scaling = self.pick(SCALINGS);
        let formats =
            if scaling == NVFP4 && self.rng.bool() { [FP4; 2] } else { [self.pick(FORMATS), self.pick(FORMATS)] };
        // Scale bytes from 0 on one side are made up for on the other. An f16 operand has no such range.
        let is_tiny =
            scaling.0 == Element::I8 && formats.iter().all(|(_, element)| element.bits() == 8) && self.one_in(4);
        let mut lowest = if is_tiny { [0, 230] } else { [SCALE_OF_ONE_HALF; 2] };
        self.rng.shuffle(&mut lowest);
        let [a, b] = [0, 1].map(|side| {
            let (scale_odds, nans) = (if formats[side].1.bits() == 8 { 7 } else { 1 }, !fast_math && self.one_in(4));
            let scales =
                (is_tiny || self.rng.u32(..8) < scale_odds).then_some(Fill::Scales { lowest: lowest[side], nans });
            self.scaled_operand(&mut k_loop, &tiles, side, formats[side], scaling, scales)
        });
        let shape = tiles.shape(tiles.m, tiles.n);
        let init =
            if is_tiny { self.constant(&shape, Element::F32, 0.0) } else { self.accumulator(&shape, Element::F32) };
        let sum = k_loop.carry(init);
        self.has_dots = true;
        let mut results = self.run_loop(k_loop, |g, iteration, carried| {
            let [(a_names, a_types), (b_names, b_types)] = [&a, &b].map(|operand| {
                let data = g.fetch(&operand.data, iteration, carried);
                match operand.scales.as_ref().map(|scales| g.fetch(scales, iteration, carried)) {
                    Some(scales) => (format!("{data} scale {scales}"), format!("{}, {}", data.ty, scales.ty)),
                    None => (data.name, data.ty),
                }
            });
            let text = format!(
                "tt.dot_scaled {a_names}, {b_names}, {} lhs = {} rhs = {} \
                 {{fastMath = {fast_math}, lhs_k_pack = {}, rhs_k_pack = {}}} : {a_types} * {b_types} ->",
                carried[sum], a.format, b.format, a.is_packed_along_k, b.is_packed_along_k
            );
            carried[sum] = g.op_like(&carried[sum], text);
        });
        vec![results.swap_remove(sum)]
    }

    fn scaled_operand(
        &mut self,
        k_loop: &mut Loop,
        tiles: &Tiles,
        side: usize,
        (format, element): (&'static str, Element),
        (scale_type, group): Scaling,
        scales: Option<Fill>,
    ) -> Operand {
        let (free, rows) = ([tiles.m, tiles.n][side], tiles.rows());
        let ((mut shape, k_axis), free_axis) = (tiles.operand(side, free, tiles.k), rows + side);
        let is_packed_along_k = format != "e2m1" || !self.one_in(6);
        let fill = if format == "e2m1" { Fill::Any } else { Fill::whole(3) };
        if format == "e2m1" {
            shape[if is_packed_along_k { k_axis } else { free_axis }] /= 2;
        }
        let data = self.stream(k_loop, &shape, k_axis, element, fill, Preparation::None);
        let shape = tiles.shape(free, tiles.k / group);
        let scales = scales.map(|fill| self.stream(k_loop, &shape, rows + 1, scale_type, fill, Preparation::None));
        Operand { format, data, scales, is_packed_along_k }
    }
}
