//! The kernels of a dense product, and their launches.

use warploom_dialect::Target;

use super::{Config, Matmul, choice};
use crate::dsl::{Kernel, Val};
use crate::gemm::{Epilogue, Item, MainLoop, Partials, Repack, Scaled, Schedule, Tile, Tiling, Unit, Workload};
use crate::{Argument, Device, Launch, Matrix, Order, Parameters, Program, WORKSPACE_ALIGNMENT};

const OPERANDS: [&str; 2] = ["a", "b"];
const SCALES: [&str; 2] = ["a_scale", "b_scale"];

/// A problem with a configuration: up to two copies, the product, and the sum of its splits.
pub struct Plan<'a> {
    problem: &'a Matmul,
    tiling: Tiling,
    workload: Workload,
    unit: Unit,
    epilogue: Epilogue,
    /// A and the transpose of B, as the product reads them.
    operands: [Matrix; 2],
    repacks: [Option<Repack>; 2],
    partials: Option<Partials>,
    pub workspace_bytes: u64,
}

impl<'a> Plan<'a> {
    pub fn new(problem: &'a Matmul, config: &Config, target: Target) -> Self {
        let (tiling, epilogue) = (config.tiling, problem.epilogue());
        let (mut operands, mut end) = ([problem.a, problem.b.transposed()], 0u64);
        let advance =
            |end: u64, bytes: u64| end.saturating_add(bytes).min(1 << 63).next_multiple_of(WORKSPACE_ALIGNMENT.into());
        let repacks = [0, 1].map(|side| {
            let order =
                if choice::needs_contiguous_k(problem, target) { Order::RowMajor } else { operands[side].order };
            let repack = config.repack[side].then(|| Repack::new(operands[side], order, end))?;
            (operands[side], end) = (repack.copy, advance(end, repack.copy.bytes()));
            Some(repack)
        });
        let partials = (tiling.splits > 1).then(|| Partials::new(&epilogue, tiling.splits, end));
        let workspace_bytes = advance(end, partials.map_or(0, |partials| partials.bytes()));
        let workload = choice::workload(problem, config.repack, target);
        Self {
            problem,
            tiling,
            workload,
            unit: workload.unit(target),
            epilogue,
            operands,
            repacks,
            partials,
            workspace_bytes,
        }
    }

    fn schedule(&self) -> Schedule {
        Schedule::new(&self.workload, &self.tiling)
    }

    /// Of the product.
    pub fn parameters(&self) -> Parameters {
        let (problem, mut parameters) = (self.problem, Parameters::default());
        for (side, scale) in problem.block_scales().into_iter().enumerate() {
            let copy = self.repacks[side].map(|repack| Argument::Workspace { offset: repack.offset });
            self.operands[side].declare(OPERANDS[side], copy.unwrap_or(Argument::operand(side)), &mut parameters);
            if let Some(scale) = scale {
                scale.declare(SCALES[side], problem.address(SCALES[side]), &mut parameters);
            }
        }
        match self.partials {
            Some(partials) => partials.declare(&mut parameters),
            None => self.epilogue.declare(|name| problem.address(name), &mut parameters),
        }
        self.schedule().declare(&mut parameters);
        parameters
    }

    fn product(&self) -> Program {
        let kernel = Kernel::new("matmul", &self.parameters());
        self.write_product(&kernel);
        let Tiling { warps, stages, ctas, .. } = self.tiling;
        Program { ir: kernel.finish(), num_warps: warps, num_stages: stages, num_ctas: ctas }
    }

    fn write_product<'k>(&self, k: &'k Kernel) {
        let Self { problem, tiling, .. } = *self;
        let (shape, scales) = (tiling.shape(), problem.block_scales());
        let Matmul { precision, accumulation, .. } = *problem;
        let main_loop = MainLoop { tiling, sums: self.epilogue.sums, precision, accumulation };
        let tiles = [0, 1].map(|side| self.operands[side].bind(k, OPERANDS[side]).reader([shape[side], tiling.tile_k]));
        let multiply = |item: &Item<'k>| {
            let [a, b] = [(0, item.at.row), (1, item.at.column)].map(|(side, row)| {
                let at = move |step: Val<'k>| Tile { batch: item.at.batch, row, column: step * tiling.tile_k };
                let scale = move |step| scales[side].map(|scale| scale.load(k, SCALES[side], at(step), shape[side]));
                Scaled(tiles[side].along_k(item.at.batch, row), scale)
            });
            main_loop.run(item.steps.clone(), &a, [&b])[0]
        };

        if let Some(partials) = self.partials {
            let store = partials.writer(k, shape);
            return self.schedule().for_each(k, |item| store(&item, multiply(&item)));
        }
        let epilogue = self.epilogue.bind(k);
        let y = epilogue.y.writer(shape);
        self.schedule().for_each(k, |item| {
            let epilogue = if self.unit.is_asynchronous() { epilogue.prefetched(item.at, &tiling) } else { epilogue };
            y.store(item.at, epilogue.apply(item.at, multiply(&item)));
        });
    }

    pub fn programs(&self) -> Vec<Program> {
        let copies = self.repacks.iter().flatten().map(Repack::program);
        copies.chain([self.product()]).chain(self.partials.map(|partials| partials.program())).collect()
    }

    pub fn launches(&self, device: &Device) -> Vec<Launch> {
        let mut launches = Vec::new();
        for (side, repack) in self.repacks.iter().enumerate() {
            launches.extend(repack.map(|repack| repack.launch(launches.len(), Argument::operand(side))));
        }
        launches.push(self.parameters().launch(launches.len(), self.schedule().grid(&self.workload, device)));
        launches
            .extend(self.partials.map(|partials| partials.launch(launches.len(), |name| self.problem.address(name))));
        launches
    }
}
