//! The kernels of a product with low-bit weights, and their launches.

use super::decoder::Decoder;
use super::expansion::Expansion;
use super::staging::Staging;
use super::{Config, Linear, choice};
use crate::dsl::{Builder, Kernel, Value};
use crate::gemm::{
    Accumulation, Epilogue, Item, MainLoop, Partials, Precision, Reader, Scaled, Schedule, Tiling, Workload,
};
use crate::{Device, Launch, Parameters, Program, WORKSPACE_ALIGNMENT};

/// A problem with a configuration: the staging of `x`, the expansion of the weights, the product and the sum of its
/// splits. All but the product may be absent.
pub struct Plan<'a> {
    problem: &'a Linear,
    tiling: Tiling,
    workload: Workload,
    decoder: Decoder<'a>,
    epilogue: Epilogue,
    staging: Staging,
    expansion: Option<Expansion<'a>>,
    partials: Option<Partials>,
    pub workspace_bytes: u64,
}

impl<'a> Plan<'a> {
    pub fn new(problem: &'a Linear, config: &Config) -> Self {
        let (tiling, decoder) = (config.tiling, choice::decoder(problem, config.decoding).unwrap_or(problem.decoder()));
        let (staging, epilogue) = (problem.staging(), problem.epilogue());
        let advance =
            |end: u64, bytes: u64| end.saturating_add(bytes).min(1 << 63).next_multiple_of(WORKSPACE_ALIGNMENT.into());
        let offset = advance(0, if staging.is_needed() { staging.copy().bytes() } else { 0 });
        let expansion = (config.decoding == choice::Decoding::Ahead).then_some(Expansion { decoder, offset });
        let offset = advance(offset, expansion.map_or(0, |expansion| expansion.copy().bytes()));
        let workload = choice::workload(problem, config);
        let partials = Partials::new(&epilogue, &Schedule::new(&workload, &tiling), offset);
        let workspace_bytes = advance(offset, partials.map_or(0, |partials| partials.bytes()));
        Self { problem, tiling, workload, decoder, epilogue, staging, expansion, partials, workspace_bytes }
    }

    fn schedule(&self) -> Schedule {
        Schedule::new(&self.workload, &self.tiling)
    }

    /// Of the product.
    pub fn parameters(&self) -> Parameters {
        let (address, mut parameters) = (self.problem.addresses(), Parameters::default());
        self.staging.declare(&address, &mut parameters);
        self.decoder.declare("w", &address, &mut parameters);
        if let Some(expansion) = self.expansion {
            expansion.declare(&mut parameters);
        }
        self.partials.inspect(|partials| partials.declare(&mut parameters));
        self.epilogue.declare(&address, &mut parameters);
        self.schedule().declare(&mut parameters);
        parameters
    }

    fn product(&self) -> Program {
        let kernel = Kernel::new("linear", &self.parameters());
        self.write_product(kernel.builder());
        let Tiling { warps, stages, ctas, .. } = self.tiling;
        Program { ir: kernel.finish(), num_warps: warps, num_stages: stages, num_ctas: ctas }
    }

    fn write_product<'k>(&self, k: Builder<'k>) {
        let tiling @ Tiling { tile_m, tile_n, tile_k, .. } = self.tiling;
        let (precision, accumulation) = (Precision::Exact, Accumulation::Exact);
        let main_loop = MainLoop { tiling, sums: self.decoder.sums, precision, accumulation };
        let (x, weights) = (self.staging.bind(k, [tile_m, tile_k]), self.decoder.bind(k, "w", [tile_n, tile_k]));
        let expanded = self.expansion.map(|expansion| expansion.copy().bind(k, "expanded").reader([tile_n, tile_k]));

        // The parts of an f32 take turns, so the same weights serve three steps in a row.
        let (parts, zero) = (self.staging.parts(), k.constant(0));
        let turn = |step: Value<'k>| if parts > 1 { step.div_rem(parts) } else { (step, zero) };
        let multiply = |item: &Item<'k>| {
            let decoded = weights.reader(zero, item.at.column);
            let a = |step| x.read(turn(step).1, item.at.row, turn(step).0);
            let read = |step| match &expanded {
                Some(tiles) => tiles.along_k(zero, item.at.column)(step),
                None => decoded.read(turn(step).0),
            };
            let [sums] = main_loop.run(item.steps.clone(), &a, [&Scaled(read, |step| decoded.scale(turn(step).0))]);
            weights.finish(zero, item.at.column, sums)
        };

        if let Some(partials) = self.partials {
            let store = partials.writer(k);
            return self.schedule().for_each(k, |item| store(&item, multiply(&item)));
        }
        let epilogue = self.epilogue.bind(k);
        let y = epilogue.y.writer(tiling.shape());
        self.schedule().for_each(k, |item| {
            let epilogue = if tiling.swapped { epilogue.prefetched(item.at, &tiling) } else { epilogue };
            y.store(item.at, epilogue.apply(item.at, multiply(&item)));
        });
    }

    pub fn programs(&self) -> Vec<Program> {
        let staging = self.staging.is_needed().then(|| self.staging.program());
        let (expansion, partials) = (self.expansion.map(|it| it.program()), self.partials.map(|it| it.program()));
        [staging, expansion, Some(self.product()), partials].into_iter().flatten().collect()
    }

    pub fn launches(&self, device: &Device) -> Vec<Launch> {
        let (address, mut launches) = (self.problem.addresses(), Vec::new());
        launches.extend(self.staging.is_needed().then(|| self.staging.launch(0, &address)));
        launches.extend(self.expansion.map(|expansion| expansion.launch(launches.len(), &address)));
        launches.push(self.parameters().launch(launches.len(), self.schedule().grid(&self.workload, device)));
        launches.extend(self.partials.map(|partials| partials.launch(launches.len(), &address)));
        launches
    }
}
