//! Deterministic split-K: each part of a sum goes to the workspace, and a second kernel adds them up in a fixed order.

use super::{Epilogue, Item, Tile, TileAccess};
use crate::dsl::{Kernel, Val};
use crate::matrix::VECTOR_BYTES;
use crate::{Argument, Launch, Matrix, Parameters, Program};

const NAME: &str = "partials";

/// What one program of the second kernel adds up: a vector for each thread, so that all loads are in flight at once.
const SHAPE: [u32; 2] = [4, 128];
const WARPS: u32 = 4;

/// The parts of every sum: for each batch, a matrix for each split.
#[derive(Clone, Copy, Debug)]
pub struct Partials {
    epilogue: Epilogue,
    splits: u32,
    /// In the workspace.
    offset: u64,
}

impl Partials {
    pub fn new(epilogue: &Epilogue, splits: u32, offset: u64) -> Self {
        Self { epilogue: *epilogue, splits, offset }
    }

    fn matrix(&self) -> Matrix {
        let Epilogue { sums, y, .. } = self.epilogue;
        let columns = y.columns.next_multiple_of(VECTOR_BYTES / sums.bytes());
        Matrix::new(sums, y.rows, columns).batched(y.batches.saturating_mul(self.splits))
    }

    pub fn bytes(&self) -> u64 {
        self.matrix().bytes()
    }

    /// For the first kernel, in place of the epilogue's.
    pub fn declare(&self, parameters: &mut Parameters) {
        self.matrix().declare(NAME, Argument::Workspace { offset: self.offset }, parameters);
    }

    /// What stores an item's sums in the first kernel. Call it outside all loops.
    pub fn writer<'k>(&self, k: &'k Kernel, shape: [u32; 2]) -> impl Fn(&Item<'k>, Val<'k>) + use<'k> {
        let (writer, splits): (TileAccess<'k>, _) = (self.matrix().bind(k, NAME).writer(shape), self.splits);
        move |item, sums| writer.store(Tile { batch: item.at.batch * splits + item.split, ..item.at }, sums)
    }

    fn parameters(&self, address: impl Fn(&str) -> Argument) -> Parameters {
        let mut parameters = Parameters::default();
        self.declare(&mut parameters);
        self.epilogue.declare(address, &mut parameters);
        parameters
    }

    /// The second kernel, which also applies the epilogue.
    pub fn program(&self) -> Program {
        let k = Kernel::new("sum_splits", &self.parameters(|_| Argument::operand(0)));
        let (partials, epilogue) = (self.matrix().bind(&k, NAME), self.epilogue.bind(&k));
        let at = epilogue.y.tile_of_program(SHAPE);
        let parts =
            (0..self.splits).map(|split| partials.load(Tile { batch: at.batch * self.splits + split, ..at }, SHAPE));
        let sums = parts.collect::<Vec<_>>().into_iter().reduce(|sum, part| sum + part).expect("there is a split");
        epilogue.y.store(at, epilogue.apply(at, sums));
        Program { ir: k.finish(), num_warps: WARPS, num_stages: 1, num_ctas: 1 }
    }

    /// `address` gives that of an operand by its name.
    pub fn launch(&self, program: usize, address: impl Fn(&str) -> Argument) -> Launch {
        self.parameters(address).launch(program, self.epilogue.y.grid_of_tiles(SHAPE))
    }
}
