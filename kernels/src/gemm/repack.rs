//! Copying an operand to the workspace in a form that loads fast: aligned, and with K contiguous if that is needed.
//!
//! A product reads each element many times and the copy reads it once, so for all but thin shapes the copy pays.

use super::CACHE_LINE_BYTES;
use crate::dsl::Kernel;
use crate::matrix::VECTOR_BYTES;
use crate::{Argument, Launch, Matrix, Order, Parameters, Program};

const SHAPE: [u32; 2] = [64, 64];
const WARPS: u32 = 4;

#[derive(Clone, Copy, Debug)]
pub struct Repack {
    source: Matrix,
    /// Its lines are filled up with zeros to whole vectors.
    pub copy: Matrix,
    /// In the workspace.
    pub offset: u64,
}

impl Repack {
    pub fn new(source: Matrix, order: Order, offset: u64) -> Self {
        let mut copy = Matrix { order, alignment: VECTOR_BYTES, ..source };
        let length = copy.line_length().next_multiple_of(copy.vector());
        *(if copy.is_row_major() { &mut copy.columns } else { &mut copy.rows }) = length;
        copy.leading = length.next_multiple_of(CACHE_LINE_BYTES / copy.dtype.bytes()).into();
        Self { source, copy: copy.batched(source.batches), offset }
    }

    fn parameters(&self, source: Argument) -> Parameters {
        let mut parameters = Parameters::default();
        self.source.declare("source", source, &mut parameters);
        self.copy.declare("copy", Argument::Workspace { offset: self.offset }, &mut parameters);
        parameters
    }

    pub fn program(&self) -> Program {
        let kernel = Kernel::new("repack", &self.parameters(Argument::operand(0)));
        let k = kernel.builder();
        let (source, copy) = (self.source.bind(k, "source"), self.copy.bind(k, "copy"));
        let at = copy.tile_of_program(SHAPE);
        copy.store(at, source.load(at, SHAPE));
        Program { ir: kernel.finish(), num_warps: WARPS, num_stages: 1, num_ctas: 1 }
    }

    pub fn launch(&self, program: usize, source: Argument) -> Launch {
        self.parameters(source).launch(program, self.copy.grid_of_tiles(SHAPE))
    }
}
