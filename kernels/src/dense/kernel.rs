//! The kernels of a dense product, and their launches.

use warploom_dialect::Target;

use super::{BlockScale, Config, Matmul, choice};
use crate::dsl::{Builder, Kernel, Value};
use crate::gemm::{
    Epilogue, Item, MainLoop, Narrowing, Partials, Reader, Repack, Schedule, Tile, TileAccess, Tiling, Unit, Workload,
};
use crate::{Argument, Device, Launch, Matrix, Order, Parameters, Program, WORKSPACE_ALIGNMENT};

const OPERANDS: [&str; 2] = ["a", "b"];
const SCALES: [&str; 2] = ["a_scale", "b_scale"];
/// The output has a name for each part of a tile, so that the compiler knows that their stores need no order.
const OUTPUTS: [&str; 2] = ["y", "y_again"];

/// Some rows of a tile of A, or of the transpose of B.
struct Strip<'k> {
    tiles: TileAccess<'k>,
    start: u32,
    shape: [u32; 2],
    /// With its name.
    scale: Option<(BlockScale, &'static str)>,
}

/// A strip of one item's tile.
struct PlacedStrip<'a, 'k> {
    strip: &'a Strip<'k>,
    batch: Value<'k>,
    row: Value<'k>,
}

impl<'k> Reader<'k> for PlacedStrip<'_, 'k> {
    fn read(&self, step: Value<'k>) -> Value<'k> {
        self.strip.tiles.along_k(self.batch, self.row)(step)
    }

    fn scale(&self, step: Value<'k>) -> Option<Value<'k>> {
        let ((scale, name), [rows, depth]) = (self.strip.scale?, self.strip.shape);
        Some(scale.load(step.builder(), name, Tile { batch: self.batch, row: self.row, column: step * depth }, rows))
    }
}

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
        let workload = choice::workload(problem, config.repack, target);
        let partials = Partials::new(&epilogue, &Schedule::new(&workload, &tiling), end);
        let workspace_bytes = advance(end, partials.map_or(0, |partials| partials.bytes()));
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
        self.partials.inspect(|partials| partials.declare(&mut parameters));
        self.epilogue.declare(|name| problem.address(name), &mut parameters);
        if self.tiling.part_count() > 1 {
            problem.y.declare(OUTPUTS[1], problem.address(OUTPUTS[0]), &mut parameters);
        }
        if let Some(narrowing) = Narrowing::of(&self.tiling).filter(|_| self.partials.is_none()) {
            narrowing.declare(&problem.y, &mut parameters);
        }
        if problem.in_place {
            parameters.allow_aliasing(&OUTPUTS);
        }
        self.schedule().declare(&mut parameters);
        parameters
    }

    fn product(&self) -> Program {
        let kernel = Kernel::new("matmul", &self.parameters());
        self.write_product(kernel.builder());
        let Tiling { warps, stages, ctas, .. } = self.tiling;
        Program { ir: kernel.finish(), num_warps: warps, num_stages: stages, num_ctas: ctas }
    }

    /// For A and for B, what loads the tile of each part. The dot's left operand is the same for all parts.
    fn readers<'k>(&self, k: Builder<'k>) -> [Vec<Strip<'k>>; 2] {
        let counts = self.tiling.oriented([1, usize::MAX]);
        [0, 1].map(|side| {
            let strip = |(part, start): (Tiling, [u32; 2])| {
                let (shape, scale) = ([part.shape()[side], part.tile_k], self.problem.block_scales()[side]);
                let used = [shape[0].min(self.tiling.shape()[side]), shape[1]];
                let tiles = self.operands[side].bind(k, OPERANDS[side]).partial_reader(shape, used);
                Strip { tiles, start: start[side], shape, scale: scale.map(|scale| (scale, SCALES[side])) }
            };
            self.tiling.parts().take(counts[side]).map(strip).collect()
        })
    }

    /// The sums of each part of an item's tile.
    fn multiply<'k>(&self, strips: &[Vec<Strip<'k>>; 2], item: &Item<'k>) -> Vec<Value<'k>> {
        let (tiling, batch) = (self.tiling, item.at.batch);
        let readers = [(0, item.at.row), (1, item.at.column)].map(|(side, first)| {
            Vec::from_iter(strips[side].iter().map(|strip| PlacedStrip { strip, batch, row: first + strip.start }))
        });
        let [of_a, of_b] = readers.each_ref().map(|all| Vec::from_iter(all.iter().map(|one| one as &dyn Reader<'k>)));
        let Matmul { precision, accumulation, .. } = *self.problem;
        let parts: Vec<Tiling> = tiling.parts().map(|(part, _)| part).collect();
        MainLoop { tiling, sums: self.epilogue.sums, precision, accumulation }.run_pairs(
            item.steps.clone(),
            &of_a,
            &of_b,
            &parts,
        )
    }

    /// What stores the tiles of one part.
    fn writer<'k>(&self, k: Builder<'k>, name: &'static str, shape: [u32; 2]) -> Box<dyn Fn(Tile<'k>, Value<'k>) + 'k> {
        let y = self.problem.y.bind(k, name);
        match Narrowing::of(&self.tiling) {
            Some(narrowing) => Box::new(narrowing.writer(y, shape)),
            None => {
                let tiles = y.writer(shape);
                Box::new(move |at, values| tiles.store(at, values))
            }
        }
    }

    fn write_product(&self, k: Builder<'_>) {
        let strips = self.readers(k);
        if let Some(partials) = self.partials {
            let store = partials.writer(k);
            return self.schedule().for_each(k, |item| store(&item, self.multiply(&strips, &item)[0]));
        }
        let (epilogue, parts) = (self.epilogue.bind(k), Vec::from_iter(self.tiling.parts()));
        let writer = |((part, _), name): (&(Tiling, _), _)| self.writer(k, name, part.shape());
        let writers: Vec<_> = parts.iter().zip(OUTPUTS).map(writer).collect();
        self.schedule().for_each(k, |item| {
            let prepare = |(part, [row, column]): &(Tiling, [u32; 2])| {
                let at = Tile { row: item.at.row + *row, column: item.at.column + *column, ..item.at };
                (at, if self.unit.is_asynchronous() { epilogue.prefetched(at, part) } else { epilogue })
            };
            let prepared: Vec<_> = parts.iter().map(prepare).collect();
            for ((sums, (at, epilogue)), y) in self.multiply(&strips, &item).into_iter().zip(prepared).zip(&writers) {
                y(at, epilogue.apply(at, sums));
            }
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
