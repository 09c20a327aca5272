//! The loops of attention and its gradients, in which one dot multiplies what is computed from another.
//!
//! A hinge stands in for the exponential, and a sign for the factor that rescales the sums, so that every number stays
//! whole.

use super::dot::{DotType, Tiles};
use super::matrix::View;
use super::{Element, Generator, Input, Value};

/// The largest score before the first. It is finite, so that a row whose scores are all masked has no NaN.
const LEAST_SCORE: f64 = -4096.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    /// Keeps queries. Sums weights times values.
    Forward,
    /// Keeps queries and the output's gradient. Sums the scores' gradient times keys.
    QueryGradient,
    /// Keeps keys and values, and has a sum for each.
    KeyGradient,
}

/// The columns of the scores that a program visits.
#[derive(Clone, Copy, PartialEq)]
enum Span {
    All,
    /// Up to a number that is loaded for each tile of rows, and may be 0.
    Loaded,
    /// One side of the diagonal. If it is split, the tiles on the diagonal have a loop of their own.
    Causal {
        is_split: bool,
    },
    /// This many columns before the diagonal.
    Window(u32),
}

pub struct Problem {
    pub pass: Pass,
    span: Span,
    pub ty: DotType,
    /// The rows that a program keeps, the rows that a trip loads, and the length of a row.
    pub tiles: Tiles,
    /// The bound on an operand that is computed from scores.
    weight_bound: u64,
    /// Whether scores past the end of the sequence are masked.
    masks_length: bool,
    /// What scores are multiplied by, if anything. It is a whole number.
    scale: Option<Value>,
}

/// What one program works on.
pub struct Work {
    pub first_row: Value,
    pub length: Value,
    pub kept: Vec<Value>,
    pub streamed: [View; 2],
    /// Two vectors with an element for each row of the sequence, which only the gradients have.
    pub statistics: Vec<Value>,
}

/// The bounds of a loop, and whether its scores get the causal mask.
struct Range {
    lower: Value,
    upper: Value,
    is_causal: bool,
}

impl Generator {
    pub(super) fn attention_problem(&mut self) -> Problem {
        use Element as E;
        let element = self.pick(&[E::F16, E::F16, E::F16, E::F16, E::BF16, E::BF16, E::BF16, E::BF16, E::E4M3, E::F32]);
        let max_imprecise_acc = if element.is_fp8() { 1 << 30 } else { 0 };
        let ty = DotType { operands: [element; 2], accumulator: E::F32, precision: "tf32", max_imprecise_acc };
        let mut tiles = self.tiles(ty.min_k(), self.uses_fma(ty));
        (tiles.m, tiles.n) = (tiles.m.clamp(16, 128), tiles.n.clamp(ty.min_k(), 64));
        if self.seeks_producer {
            // Mostly 16 rows for each warp, as attention is tuned.
            tiles.m = if self.one_in(5) { self.pick(&[64, 128]) } else { self.threads / 2 };
            // With narrower tiles, a second thread block often does more than a producer.
            (tiles.n, tiles.k) = self.pick(&[(32, 32), (64, 64), (64, 64), (128, 64), (32, 128), (64, 128), (64, 128)]);
        }
        let pass = self.pick(&[Pass::Forward, Pass::Forward, Pass::Forward, Pass::QueryGradient, Pass::KeyGradient]);
        let span = match self.rng.u32(..8) {
            0 | 1 => Span::All,
            2 => Span::Loaded,
            3 => Span::Window(self.rng.u32(..2 * tiles.n)),
            choice => Span::Causal { is_split: choice > 4 },
        };
        // A sum of 8-bit floats is exact up to 2^12, and has at most 512 terms here.
        let weight_bound = if element.is_fp8() { 7 } else { 15 };
        let scale = (!self.one_in(3)).then(|| {
            let (factor, is_constant) = (self.pick(&[2.0, 2.0, 2.0, 3.0, -1.0, 0.0, 512.0_f32]), self.one_in(3));
            match is_constant {
                true => self.constant(&[], E::F32, factor.into()),
                false => self.param(Input::scalar(E::F32, factor.to_le_bytes().into()), "f32".into(), false),
            }
        });
        Problem { pass, span, ty, tiles, weight_bound, masks_length: !self.one_in(3), scale }
    }

    /// Returns the matrices that were summed. The forward pass adds each row's largest score and sum of weights.
    pub(super) fn attention_loops(&mut self, problem: &Problem, work: &Work, longest: u32) -> Vec<Value> {
        let Tiles { m, n, k: d, .. } = problem.tiles;
        let zeros = self.constant(&[m, d], Element::F32, 0.0);
        let mut sums = match problem.pass {
            Pass::Forward => {
                vec![zeros, self.constant(&[m], Element::F32, LEAST_SCORE), self.constant(&[m], Element::F32, 0.0)]
            }
            Pass::QueryGradient => vec![zeros],
            Pass::KeyGradient => vec![zeros.clone(), zeros],
        };
        let of_own_rows = match problem.pass {
            Pass::QueryGradient => self.statistics(work, &work.first_row, [m, n], 0),
            _ => Vec::new(),
        };
        for range in self.ranges(problem, work, longest) {
            let (zero, count) = (self.int(0), sums.len());
            let mut inits = sums;
            let strips = work.streamed.each_ref().map(|view| {
                let mut strip = self.strip(view, 0, [&range.lower, &zero]);
                self.maybe_carry(&mut strip, n, &mut inits);
                strip
            });
            sums = self.for_tiles(&range.lower, &range.upper, n, &inits, |g, column, carried| {
                let first = g.load_from(&strips[0], column, carried);
                let early = g.one_in(4).then(|| g.load_from(&strips[1], column, carried));
                let product = g.times_transposed(problem, &work.kept[0], &first);
                let scores =
                    problem.scale.iter().fold(product, |product, scale| g.with_scalar("mulf", &product, scale));
                let mask = g.score_mask(problem, work, column, range.is_causal);
                let second = |g: &mut Self, carried: &mut [Value]| {
                    early.unwrap_or_else(|| g.load_from(&strips[1], column, carried))
                };
                if problem.pass == Pass::Forward {
                    let weights = g.softmax_step(problem, &scores, mask, carried);
                    let values = second(g, carried);
                    carried[0] = g.dot(problem.ty, &weights, &values, &carried[0]);
                    return;
                }
                let statistics = match problem.pass {
                    Pass::KeyGradient => g.statistics(work, column, [m, n], 1),
                    _ => of_own_rows.clone(),
                };
                let shifted = g.binary("subf", &scores, &statistics[0]);
                let mut weights = g.clamped(&shifted, 0.0, problem.weight_bound);
                if let Some(mask) = mask {
                    let zeros = g.constant_like(&weights, 0);
                    weights = g.select(&mask, &weights, &zeros);
                }
                let second = second(g, carried);
                if problem.pass == Pass::KeyGradient {
                    let narrow = g.cast(&weights, second.element);
                    carried[1] = g.dot(problem.ty, &narrow, &second, &carried[1]);
                }
                let weight_gradient = g.times_transposed(problem, &work.kept[1], &second);
                let centred = g.binary("subf", &weight_gradient, &statistics[1]);
                let gradient = g.binary("mulf", &weights, &centred);
                let gradient = g.clamped(&gradient, -(problem.weight_bound as f64), problem.weight_bound);
                let gradient = g.cast(&gradient, first.element);
                carried[0] = g.dot(problem.ty, &gradient, &first, &carried[0]);
            });
            sums.truncate(count);
        }
        sums
    }

    fn ranges(&mut self, problem: &Problem, work: &Work, longest: u32) -> Vec<Range> {
        let (Tiles { m, n, .. }, Work { first_row, length, .. }) = (&problem.tiles, work);
        let range =
            |lower: &Value, upper: &Value, is_causal| Range { lower: lower.clone(), upper: upper.clone(), is_causal };
        let (zero, mut past_rows) = (self.int(0), self.binary_with("addi", first_row, *m));
        if self.rng.bool() {
            past_rows = self.binary("minsi", &past_rows, length);
        }
        match (problem.span, problem.pass) {
            (Span::All, _) => vec![range(&zero, length, false)],
            (Span::Loaded, _) => {
                let ends: Vec<u32> =
                    (0..longest.div_ceil(*m)).map(|_| self.pick(&[0, 1, *n, longest, longest]).min(longest)).collect();
                let (table, row_tile) = (self.table(&ends), self.binary_with("divsi", first_row, *m));
                vec![range(&zero, &self.entry(&table, &row_tile), false)]
            }
            (Span::Window(width), _) => {
                let earliest = self.binary_with("subi", first_row, width);
                let mut lower = self.binary("maxsi", &earliest, &zero);
                if !self.one_in(3) {
                    let tiles = self.binary_with("divsi", &lower, *n);
                    lower = self.binary_with("muli", &tiles, *n);
                }
                vec![range(&lower, &past_rows, true)]
            }
            (Span::Causal { is_split: false }, Pass::KeyGradient) => vec![range(first_row, length, true)],
            (Span::Causal { is_split: true }, Pass::KeyGradient) => {
                vec![range(first_row, &past_rows, true), range(&past_rows, length, false)]
            }
            (Span::Causal { is_split: false }, _) => vec![range(&zero, &past_rows, true)],
            (Span::Causal { is_split: true }, _) => {
                vec![range(&zero, first_row, false), range(first_row, &past_rows, true)]
            }
        }
    }

    fn times_transposed(&mut self, problem: &Problem, kept: &Value, loaded: &Value) -> Value {
        let zeros = self.constant(&[problem.tiles.m, problem.tiles.n], Element::F32, 0.0);
        let transposed = self.transpose(loaded);
        self.dot(problem.ty, kept, &transposed, &zeros)
    }

    /// The two vectors from `first` on, each repeated to the `shape` of the scores so that it runs along `axis`.
    fn statistics(&mut self, work: &Work, first: &Value, shape: [u32; 2], axis: usize) -> Vec<Value> {
        let positions = self.run_from(first, shape[axis]);
        let mask = self.rng.bool().then(|| self.is_before(first, shape[axis], &work.length, 0, 1));
        let load = |base| {
            let pointers = self.offset(base, &positions);
            let vector = self.load_masked(&pointers, mask.clone(), 0);
            self.repeated_along(&vector, axis, &shape)
        };
        work.statistics.iter().map(load).collect()
    }

    /// Which scores of the tile at `column` count, unless all do.
    fn score_mask(&mut self, problem: &Problem, work: &Work, column: &Value, is_causal: bool) -> Option<Value> {
        let (shape, mut masks) = ([problem.tiles.m, problem.tiles.n], Vec::new());
        if problem.masks_length {
            let is_inside = self.is_before(column, shape[1], &work.length, 1, 2);
            masks.push(self.spread(&is_inside, &shape));
        }
        if is_causal {
            let [rows, columns] = [(&work.first_row, 0), (column, 1)].map(|(first, axis)| {
                let positions = self.run_from(first, shape[axis]);
                self.repeated_along(&positions, axis, &shape)
            });
            let is_mirrored = problem.pass == Pass::KeyGradient && !matches!(problem.span, Span::Window(_));
            let [later, earlier] = if is_mirrored { [&columns, &rows] } else { [&rows, &columns] };
            masks.push(match self.rng.u32(..5) {
                0 => self.compare("sgt", later, earlier),
                1 | 2 => self.compare("sle", earlier, later),
                _ => self.compare("sge", later, earlier),
            });
            if let Span::Window(width) = problem.span {
                let (distance, width) = (self.binary("subi", later, earlier), self.constant_like(later, width));
                masks.push(self.compare("sle", &distance, &width));
            }
        }
        masks.into_iter().reduce(|a, b| self.binary("andi", &a, &b))
    }

    /// Updates the `state` of an online softmax, which is the output, the largest scores and the sums of weights.
    /// Returns the weights.
    fn softmax_step(&mut self, problem: &Problem, scores: &Value, mask: Option<Value>, state: &mut [Value]) -> Value {
        let mut scores = scores.clone();
        if let Some(mask) = mask {
            let excluded = self.op_like(&scores, "arith.constant dense<0xFF800000> :");
            scores = if self.one_in(3) {
                let zeros = self.constant_like(&scores, 0);
                let penalty = self.select(&mask, &zeros, &excluded);
                self.binary("addf", &scores, &penalty)
            } else {
                self.select(&mask, &scores, &excluded)
            };
        }
        let own_peaks = self.reduce_with("maxnumf", &scores, 1);
        let peaks = self.binary("maxnumf", &state[1], &own_peaks);
        let floors = self.binary_with("subf", &peaks, problem.weight_bound as f64);
        let floors = self.repeated_along(&floors, 0, &scores.shape);
        let excess = self.binary("subf", &scores, &floors);
        let weights = self.binary_with("maxnumf", &excess, 0);

        let (is_unchanged, [one, minus_one]) =
            (self.compare("oeq", &peaks, &state[1]), [1, -1].map(|x| self.constant_like(&peaks, x)));
        let factors = self.select(&is_unchanged, &one, &minus_one);
        let (old_total, own_total) = (self.binary("mulf", &state[2], &factors), self.reduce_with("addf", &weights, 1));
        (state[1], state[2]) = (peaks, self.binary("addf", &old_total, &own_total));
        let factors = self.repeated_along(&factors, 0, &state[0].shape);
        state[0] = self.binary("mulf", &state[0], &factors);
        self.cast(&weights, problem.ty.operands[0])
    }

    fn clamped(&mut self, x: &Value, least: f64, most: u64) -> Value {
        let raised = self.binary_with("maxnumf", x, least);
        self.binary_with("minnumf", &raised, most as f64)
    }
}
