//! The kernel of a grouped product, and its launch.

use warploom_dialect::Target;

use super::blocks::{BoundBlocks, Strip, scale_as};
use super::factors::Factor;
use super::output::{self, Output};
use super::walk::{Place, Walk};
use super::{Gating, Grouped, Scatter, choice, source};
use crate::dsl::{Builder, Kernel, Params, Tiles, Value};
use crate::gemm::{Lines, MainLoop, Precision, Reader, Tiling, Unit};
use crate::linear::Config;
use crate::linear::decoder::{BoundDecoder, Decoder};
use crate::weights::UNIT;
use crate::{DType, Device, Launch, Parameters, Program, VECTOR_BYTES};

const CLEARING_WARPS: u32 = 8;
const CLEARING_PROGRAMS_PER_SM: u32 = 8;

/// A problem with a configuration, whose `tile_n` counts the gate's columns and the up columns together.
pub struct Plan<'a> {
    problem: &'a Grouped,
    config: Config,
    decoder: Option<Decoder<'a>>,
    /// Of one product.
    tiling: Tiling,
}

enum Weights<'a, 'k> {
    Plain(Box<Factor<'k>>),
    Packed(Box<BoundDecoder<'a, 'k>>),
}

impl<'a> Plan<'a> {
    pub fn new(problem: &'a Grouped, config: &Config) -> Self {
        let tiling = Tiling { tile_n: config.tiling.tile_n / problem.products(), ..config.tiling };
        Self { problem, config: *config, decoder: problem.decoder(config.decoding), tiling }
    }

    /// Of a tile of `y`.
    fn shape(&self) -> [u32; 2] {
        [self.tiling.tile_m, self.config.tiling.tile_n / if self.problem.swiglu.is_some() { 2 } else { 1 }]
    }

    fn tile_columns(&self) -> u32 {
        self.problem.width().div_ceil(self.shape()[1])
    }

    pub fn parameters(&self) -> Parameters {
        let (problem, address, mut parameters) = (self.problem, self.problem.addresses(), Parameters::default());
        for (name, matrix) in problem.matrices() {
            source::along_k(name, matrix).declare(name, address(name), &mut parameters);
        }
        self.decoder.iter().for_each(|decoder| decoder.declare("w", &address, &mut parameters));
        for (name, vector) in problem.routing() {
            parameters.pointer(name, vector.dtype, vector.alignment, address(name));
        }
        output::declare(problem, address("y"), &mut parameters);
        problem.swiglu.iter().for_each(|swiglu| swiglu.declare(&mut parameters));
        if problem.gating() == Some(Gating::Halves) {
            parameters.size("half", problem.width(), UNIT as u32);
        }
        parameters.size("matrices", problem.w.shape()[0], 1);
        parameters.size("columns", problem.w.shape()[1], VECTOR_BYTES);
        parameters.size("groups", problem.groups(), 1);
        parameters.size("rows", problem.rows, 1);
        parameters.size("tile_columns", self.tile_columns(), 1);
        parameters
    }

    fn write_product(&self, k: Builder<'_>, target: Target) {
        let (problem, Tiling { tile_m, tile_n, tile_k, .. }) = (self.problem, self.tiling);
        let x = Factor::bind(problem, k, 0, [tile_m, tile_k]).expect("`x` is never packed");
        let w = match self.decoder {
            Some(decoder) => Weights::Packed(decoder.bind(k, "w", [tile_n, tile_k]).into()),
            None => Weights::Plain(Factor::bind(problem, k, 1, [tile_n, tile_k]).expect("`w` is a matrix").into()),
        };
        let output = Output::bind(problem, k, self.shape(), target);
        let last_end = Walk::of(problem).for_each(k, &self.tiling, |at| {
            let rows = Lines::run(at.row, tile_m, at.end);
            let products = match problem.products() {
                1 => self.multiply::<1>(&x, &w, at, target).to_vec(),
                _ => self.multiply::<2>(&x, &w, at, target).to_vec(),
            };
            let mut values = problem.swiglu.map_or(products[0], |swiglu| swiglu.apply(&products));
            if let Some((weights, mask)) = k.optional_param("row_weights").zip(rows.mask) {
                values = values.to(DType::F32) * (weights + rows.indices).load_if(mask).to(DType::F32).column();
            }
            output.store(at, rows, values);
        });
        output.clear_from(last_end);
    }

    fn x_strip<'k>(&self, x: &Factor<'k>, at: Place<'k>) -> Strip<'k> {
        let origin = if self.problem.listed { at.start } else { at.row.builder().constant(0) };
        let lines = Lines::run(at.row - origin, self.tiling.tile_m, at.end - origin);
        let lines = if self.problem.gathers { output::looked_up("gather", lines, x.rows()) } else { lines };
        Strip { index: at.group, first: at.row, lines }
    }

    /// `part` is 1 for the up weights.
    fn w_strip<'k>(&self, at: Place<'k>, part: u32) -> Strip<'k> {
        let (k, column) = (at.row.builder(), at.column * self.tiling.tile_n);
        let (index, first) = match self.problem.gating() {
            Some(Gating::Separate) => (at.group * 2 + part, column),
            Some(Gating::Halves) if part == 1 => (at.group, column + k.param("half")),
            _ => (at.group, column),
        };
        Strip { index, first, lines: Lines::run(first, self.tiling.tile_n, k.param("columns")) }
    }

    /// A tile's products, with their scales and their bias.
    fn multiply<'k, const N: usize>(
        &self,
        x: &Factor<'k>,
        w: &Weights<'_, 'k>,
        at: Place<'k>,
        target: Target,
    ) -> [Value<'k>; N] {
        let (k, &Self { problem, tiling, .. }) = (at.row.builder(), self);
        let rows = self.x_strip(x, at);
        let strips: [_; N] = std::array::from_fn(|part| self.w_strip(at, part as u32));
        let w_scale = if let Weights::Plain(w) = w { w.last_scale() } else { None };
        let is_asynchronous = Unit::of(target, problem.operand(), Precision::Exact).is_asynchronous();
        // Whatever takes few registers is loaded before the loop, which hides its latency.
        let fetch = |blocks: Option<BoundBlocks<'k>>, strip: Strip<'k>, side: usize| {
            let is_early = blocks.is_some_and(|BoundBlocks { blocks, .. }| {
                let mut shape = [1; 2];
                shape[side] = if blocks.height.is_some() { strip.count() } else { 1 };
                is_asynchronous && self.config.tiling.can_hold(shape, blocks.dtype)
            });
            let load = move || blocks.map(|blocks| blocks.load_whole(strip));
            let early = is_early.then(load);
            move || early.unwrap_or_else(load).map(|val| val.transposed_if(side == 1 && !val.shape().is_empty()))
        };
        let x_scale = fetch(x.last_scale(), rows, 0);
        let of_w = strips.map(|strip| [w_scale, BoundBlocks::bind(problem, k, "bias")].map(|it| fetch(it, strip, 1)));

        let sums = self.decoder.map_or(problem.sums(), |decoder| decoder.sums);
        let main_loop = MainLoop { tiling, sums, precision: Precision::Exact, accumulation: problem.accumulation };
        let (steps, x) = (k.constant(0)..k.constant(problem.x.columns.div_ceil(tiling.tile_k)), x.reader(rows));
        let sums = match w {
            Weights::Plain(w) => {
                let readers = strips.map(|strip| w.reader(strip));
                main_loop.run(steps, &x, std::array::from_fn(|part| &readers[part] as &dyn Reader<'k>))
            }
            Weights::Packed(w) => {
                let readers = strips.map(|strip| w.reader(strip.index, strip.first));
                let sums = main_loop.run::<N>(steps, &x, std::array::from_fn(|part| &readers[part] as &dyn Reader<'k>));
                std::array::from_fn::<_, N, _>(|part| w.finish(strips[part].index, strips[part].first, sums[part]))
            }
        };

        let x_scale = x_scale();
        std::array::from_fn(|part| {
            let [w_scale, bias] = of_w[part].each_ref().map(|fetched| fetched());
            let scales = [x_scale, w_scale].into_iter().flatten().map(|scale| scale_as(scale, DType::F32));
            let scaled = scales.fold(sums[part], |product, scale| product * scale);
            // Integer sums stay integers beside an integer bias.
            bias.map_or(scaled, |bias| scaled + if bias.dtype().is_float() { bias.to(DType::F32) } else { bias })
        })
    }

    fn clearing_parameters(&self) -> Option<Parameters> {
        (self.problem.scatter == Some(Scatter::Sum)).then(|| {
            let mut parameters = Parameters::default();
            output::declare(self.problem, self.problem.addresses()("y"), &mut parameters);
            parameters
        })
    }

    /// The product, and then the kernel that clears `y` for it, if there is one.
    pub fn programs(&self, target: Target) -> Vec<Program> {
        let (kernel, Tiling { warps, stages, ctas, .. }) = (Kernel::new("grouped", &self.parameters()), self.tiling);
        self.write_product(kernel.builder(), target);
        let product = Program { ir: kernel.finish(), num_warps: warps, num_stages: stages, num_ctas: ctas };
        let clearing = self.clearing_parameters().map(|parameters| {
            let kernel = Kernel::new("clear", &parameters);
            let k = kernel.builder();
            let y = self.problem.y.bind(k, "y");
            output::clear(y, k.constant(0), y.rows, |row| row);
            Program { ir: kernel.finish(), num_warps: CLEARING_WARPS, num_stages: 1, num_ctas: 1 }
        });
        [product].into_iter().chain(clearing).collect()
    }

    pub fn launches(&self, device: &Device) -> Vec<Launch> {
        let problem = self.problem;
        let clearers = problem.y.rows.min(CLEARING_PROGRAMS_PER_SM * device.sms);
        let clearing = self.clearing_parameters().map(|parameters| parameters.launch(1, [clearers, 1, 1]));
        // Each group may end in a tile that is not full.
        let most_rows = problem.rows.min(problem.rows / self.tiling.tile_m + problem.groups().max(1));
        let resident = choice::resident_programs(problem, &self.config, device);
        let programs = most_rows.saturating_mul(self.tile_columns()).clamp(1, resident);
        clearing.into_iter().chain([self.parameters().launch(0, [programs, 1, 1])]).collect()
    }
}
