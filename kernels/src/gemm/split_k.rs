//! Deterministic split-K: each part of a sum goes to the workspace, and the parts are added up in a fixed order.
//!
//! The program that finishes a tile's last part does that, and learns that it is the last from a counter. A call that has
//! no counters leaves it to a second kernel, which gives the same bits.

use super::{BoundEpilogue, BoundMatrix, Epilogue, Item, Narrowing, Schedule, Tile, Tiling};
use crate::dsl::{Atomic, Builder, Kernel, Ordering, Params, Value};
use crate::matrix::VECTOR_BYTES;
use crate::{Argument, COUNTERS, DType, Launch, Matrix, Parameters, Program};

const NAME: &str = "partials";

/// What one program of the second kernel adds up: a vector for each thread, so that all loads are in flight at once.
const SHAPE: [u32; 2] = [4, 128];
const WARPS: u32 = 4;
/// The most that a thread of the last program loads at once. A large tile has had the registers for twice that.
const LOADED_BYTES: u32 = 256;
const LARGE_TILE: u32 = 128 * 128;

/// The parts of every sum: for each batch, a matrix for each split.
#[derive(Clone, Copy, Debug)]
pub struct Partials {
    epilogue: Epilogue,
    tiling: Tiling,
    /// Whether there is a counter for each tile.
    has_few_tiles: bool,
    /// In the workspace.
    offset: u64,
}

impl Partials {
    /// `None` if K is not split.
    pub fn new(epilogue: &Epilogue, schedule: &Schedule, offset: u64) -> Option<Self> {
        let tiling = schedule.tiling;
        let has_few_tiles = schedule.items() <= u64::from(COUNTERS * tiling.splits);
        (tiling.splits > 1).then_some(Self { epilogue: *epilogue, tiling, has_few_tiles, offset })
    }

    fn matrix(&self) -> Matrix {
        let Epilogue { sums, y, .. } = self.epilogue;
        let columns = y.columns.next_multiple_of(VECTOR_BYTES / sums.bytes());
        Matrix::new(sums, y.rows, columns).batched(y.batches.saturating_mul(self.tiling.splits))
    }

    pub fn bytes(&self) -> u64 {
        self.matrix().bytes()
    }

    /// For the first kernel, beside the epilogue's.
    pub fn declare(&self, parameters: &mut Parameters) {
        self.declare_matrix(parameters);
        if self.tiling.counts_parts() {
            parameters.pointer("counters", DType::I32, 4, Argument::Counters);
            parameters.flag("counts", if self.has_few_tiles { Argument::HasCounters } else { Argument::I32(0) });
        }
    }

    fn declare_matrix(&self, parameters: &mut Parameters) {
        self.matrix().declare(NAME, Argument::Workspace { offset: self.offset }, parameters);
    }

    /// What takes an item's sums in the first kernel. Call it outside all loops.
    pub fn writer<'k>(self, k: Builder<'k>) -> impl Fn(&Item<'k>, Value<'k>) + use<'k> {
        let partials = self.matrix().bind(k, NAME);
        // A count would not wait for TMA.
        let copied = (!self.tiling.counts_parts()).then(|| partials.writer(self.tiling.shape()));
        move |item, sums| {
            let at = Tile { batch: item.at.batch * self.tiling.splits + item.split, ..item.at };
            if let Some(writer) = &copied {
                return writer.store(at, sums);
            }
            let partials = self.clip(partials, at);
            partials.store(at, sums);
            k.param("counts").ge(1).when(|| {
                let (counter, splits) = (k.param("counters") + item.tile, self.tiling.splits);
                // Counting modulo the splits leaves it zero even after launches that wrongly shared it.
                // Whoever counts sees all that those who counted before had stored.
                let arrived = counter.access().ordering(Ordering::AcqRel).atomic(Atomic::Add, 1);
                arrived.div_rem(splits).1.equals(splits - 1).when(|| {
                    counter.access().ordering(Ordering::Relaxed).atomic(Atomic::Add, splits.wrapping_neg());
                    self.finish_tile(k, &partials, item.at);
                });
            });
        }
    }

    fn clip<'k>(&self, matrix: BoundMatrix<'k>, at: Tile<'k>) -> BoundMatrix<'k> {
        Narrowing::of(&self.tiling).map_or(matrix, |narrowing| narrowing.clip(matrix, at))
    }

    fn finish_tile<'k>(&self, k: Builder<'k>, partials: &BoundMatrix<'k>, at: Tile<'k>) {
        let (Tiling { tile_m, tile_n, warps, splits, .. }, mut epilogue) =
            (self.tiling.padded(), self.epilogue.bind(k));
        epilogue.y = self.clip(epilogue.y, at);
        let loaded = LOADED_BYTES << u32::from(tile_m * tile_n >= LARGE_TILE && warps <= 8);
        let fitting = 32 * warps * loaded / (splits * tile_n * self.epilogue.sums.bytes());
        let rows = 1 << fitting.clamp(1, tile_m).ilog2();
        k.for_range(at.row, (at.row + tile_m).min(partials.rows), rows, (), |row, ()| {
            self.finish(partials, &epilogue, Tile { row, ..at }, [rows, tile_n]);
        });
    }

    fn finish<'k>(&self, partials: &BoundMatrix<'k>, epilogue: &BoundEpilogue<'k>, at: Tile<'k>, shape: [u32; 2]) {
        let splits = self.tiling.splits;
        let parts = (0..splits).map(|split| partials.load(Tile { batch: at.batch * splits + split, ..at }, shape));
        let sums = parts.collect::<Vec<_>>().into_iter().reduce(|sum, part| sum + part).expect("there is a split");
        epilogue.y.store(at, epilogue.apply(at, sums));
    }

    fn parameters(&self, address: impl Fn(&str) -> Argument) -> Parameters {
        let mut parameters = Parameters::default();
        self.declare_matrix(&mut parameters);
        self.epilogue.declare(address, &mut parameters);
        parameters
    }

    /// The second kernel.
    pub fn program(&self) -> Program {
        let kernel = Kernel::new("sum_splits", &self.parameters(|_| Argument::operand(0)));
        let k = kernel.builder();
        let (partials, epilogue) = (self.matrix().bind(k, NAME), self.epilogue.bind(k));
        self.finish(&partials, &epilogue, epilogue.y.tile_of_program(SHAPE), SHAPE);
        Program { ir: kernel.finish(), num_warps: WARPS, num_stages: 1, num_ctas: 1 }
    }

    /// `address` gives that of an operand by its name.
    pub fn launch(&self, program: usize, address: impl Fn(&str) -> Argument) -> Launch {
        let launch = self.parameters(address).launch(program, self.epilogue.y.grid_of_tiles(SHAPE));
        Launch { only_without_counters: self.tiling.counts_parts() && self.has_few_tiles, ..launch }
    }
}
