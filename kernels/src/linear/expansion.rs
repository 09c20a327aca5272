//! A kernel that decodes all the weights into the workspace, for a product that then reads them as they are.
//!
//! A fused product decodes each weight once for every tile of tokens. That is free beside tensor cores that take it from
//! registers, but FMA competes with it for the same units.

use super::decoder::Decoder;
use crate::dsl::Kernel;
use crate::gemm::{Reader, Tile};
use crate::weights::UNIT;
use crate::{Argument, Launch, Matrix, Parameters, Program};

const SHAPE: [u32; 2] = [UNIT as u32; 2];
const WARPS: u32 = 4;

#[derive(Clone, Copy, Debug)]
pub struct Expansion<'a> {
    pub decoder: Decoder<'a>,
    /// In the workspace.
    pub offset: u64,
}

impl Expansion<'_> {
    pub fn copy(&self) -> Matrix {
        let weights = self.decoder.weights;
        Matrix::new(
            self.decoder.operand,
            weights.shape.rows as u32,
            weights.stored_columns().next_multiple_of(UNIT) as u32,
        )
    }

    pub fn declare(&self, parameters: &mut Parameters) {
        self.copy().declare("expanded", Argument::Workspace { offset: self.offset }, parameters);
    }

    fn parameters(&self, address: impl Fn(&str) -> Argument) -> Parameters {
        let mut parameters = Parameters::default();
        self.decoder.declare("w", address, &mut parameters);
        self.declare(&mut parameters);
        parameters
    }

    pub fn program(&self) -> Program {
        let kernel = Kernel::new("expand_weights", &self.parameters(|_| Argument::operand(0)));
        let k = kernel.builder();
        let copy = self.copy().bind(k, "expanded");
        let at @ Tile { row, column, .. } = copy.tile_of_program(SHAPE);
        copy.store(at, self.decoder.bind(k, "w", SHAPE).reader(k.constant(0), row).read(column.div_rem(SHAPE[1]).0));
        Program { ir: kernel.finish(), num_warps: WARPS, num_stages: 1, num_ctas: 1 }
    }

    pub fn launch(&self, program: usize, address: impl Fn(&str) -> Argument) -> Launch {
        self.parameters(address).launch(program, self.copy().grid_of_tiles(SHAPE))
    }
}
