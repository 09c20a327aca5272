//! A kernel before the product that puts the activations in the form that it reads. In one pass, it can sort
//! their columns for act-order, widen them, cut f32 into three bf16, align them, and arrange them in units.

use super::decoder::{permute_bits, tile_order};
use crate::dsl::{Axis, Builder, Kernel, Params, Value};
use crate::gemm::{Lines, Tile, TileAccess};
use crate::weights::{Arrangement, Propagation, TOKEN_UNIT, UNIT};
use crate::{Argument, DType, Launch, Matrix, Parameters, Program};

const SHAPE: [u32; 2] = [TOKEN_UNIT as u32, 256];
const WARPS: u32 = 4;
/// Three times the 8 bits of a bf16 are the 24 of an f32.
pub const F32_PARTS: u32 = 3;

#[derive(Clone, Copy, Debug)]
pub struct Staging {
    pub x: Matrix,
    pub operand: DType,
    /// The weights' stored columns, if they have an order.
    pub reordered: Option<u32>,
    pub propagation: Propagation,
}

impl Staging {
    pub fn is_needed(&self) -> bool {
        let is_plain =
            self.x.dtype == self.operand && self.reordered.is_none() && self.propagation == Propagation::None;
        !(is_plain && self.x.is_row_major() && Matrix { rows: 1, ..self.x }.has_descriptor())
    }

    /// The matrices that add up to `x`.
    pub fn parts(&self) -> u32 {
        if self.x.dtype.bytes() > self.operand.bytes() { F32_PARTS } else { 1 }
    }

    /// The rows of `x` in one row of the copy.
    fn height(&self) -> u32 {
        if self.propagation == Propagation::None { 1 } else { TOKEN_UNIT as u32 }
    }

    fn stored_shape(&self, [rows, columns]: [u32; 2]) -> [u32; 2] {
        [rows.div_ceil(self.height()), columns * self.height()]
    }

    /// At the start of the workspace, with a batch for each part.
    pub fn copy(&self) -> Matrix {
        let columns = self.reordered.unwrap_or(self.x.columns).next_multiple_of(UNIT as u32);
        let [rows, columns] = self.stored_shape([self.x.rows, columns]);
        Matrix::new(self.operand, rows, columns).batched(self.parts())
    }

    fn order(&self, shape: [u32; 2]) -> Vec<u32> {
        tile_order(Arrangement::of_activations(self.propagation, 8 * self.operand.bytes()).as_ref(), shape)
    }

    pub fn parameters(&self, address: impl Fn(&str) -> Argument) -> Parameters {
        let mut parameters = Parameters::default();
        self.x.declare("x", address("x"), &mut parameters);
        self.copy().declare("copy", Argument::Workspace { offset: 0 }, &mut parameters);
        if let Some(columns) = self.reordered {
            parameters.pointer("order", DType::I32, 16, address("order"));
            parameters.size("order_length", columns, 4);
        }
        parameters
    }

    pub fn program(&self) -> Program {
        let kernel = Kernel::new("stage_activations", &self.parameters(|_| Argument::operand(0)));
        let k = kernel.builder();
        let (x, stored) = (self.x.bind(k, "x"), self.stored_shape(SHAPE));
        let copy = self.copy().bind(k, "copy");
        let (row, column) = k.program_index(Axis::X).div_rem(copy.columns.div_ceil(stored[1]));
        let mut columns = Lines::run(column * SHAPE[1], SHAPE[1], x.columns);
        if let Some(order) = k.optional_param("order") {
            let exists = columns.indices.lt(k.param("order_length"));
            let indices = (order + columns.indices).load_if(exists);
            columns = Lines { indices, mask: Some(exists & indices.unsigned_lt(x.columns)) };
        }
        let tile = x.gather(k.constant(0), Lines::run(row * SHAPE[0], SHAPE[0], x.rows), columns);

        let order = self.order(SHAPE);
        let mut inverse: Vec<u32> = (0..order.len() as u32).collect();
        inverse.sort_by_key(|&bit| order[bit as usize]);
        let parts = if self.parts() > 1 { split_f32(tile).to_vec() } else { vec![tile.to(self.operand)] };
        for (batch, part) in (0..).zip(parts) {
            let at = Tile { batch: k.constant(batch), row: row * stored[0], column: column * stored[1] };
            copy.store(at, permute_bits(part, &inverse, &stored));
        }
        Program { ir: kernel.finish(), num_warps: WARPS, num_stages: 1, num_ctas: 1 }
    }

    pub fn launch(&self, program: usize, address: impl Fn(&str) -> Argument) -> Launch {
        let one_part = Matrix { batches: 1, ..self.copy() };
        self.parameters(address).launch(program, one_part.grid_of_tiles(self.stored_shape(SHAPE)))
    }

    /// What the product reads: the copy if there is one, and else `x`.
    pub fn declare(&self, address: impl Fn(&str) -> Argument, parameters: &mut Parameters) {
        match self.is_needed() {
            true => self.copy().declare("x", Argument::Workspace { offset: 0 }, parameters),
            false => self.x.declare("x", address("x"), parameters),
        }
    }

    /// For tiles of `[tile_m, tile_k]`. Call it outside all loops.
    pub fn bind<'k>(&self, k: Builder<'k>, shape: [u32; 2]) -> Activations<'k> {
        let (matrix, stored) = (if self.is_needed() { self.copy() } else { self.x }, self.stored_shape(shape));
        Activations { tiles: matrix.bind(k, "x").reader(stored), order: self.order(shape), shape, stored }
    }
}

/// The parts of each f32, the smallest first. They are cut off and not rounded, so the largest cannot overflow.
fn split_f32(x: Value<'_>) -> [Value<'_>; F32_PARTS as usize] {
    let top = |value| Value::bitcast(Value::bitcast(value, DType::I32) & !0xffff, DType::F32);
    // An infinity or a NaN goes whole into the largest part.
    let is_finite = x.abs().lt(f64::INFINITY);
    let rest = is_finite.select(x - top(x), 0.0);
    [rest - top(rest), top(rest), is_finite.select(top(x), x)].map(|part| part.to(DType::BF16))
}

pub struct Activations<'k> {
    tiles: TileAccess<'k>,
    order: Vec<u32>,
    shape: [u32; 2],
    stored: [u32; 2],
}

impl<'k> Activations<'k> {
    /// The tile of one part from `row` on, for the K from `step * tile_k` on.
    pub fn read(&self, part: Value<'k>, row: Value<'k>, step: Value<'k>) -> Value<'k> {
        let row = row >> (self.shape[0] / self.stored[0]).ilog2();
        permute_bits(
            self.tiles.load(Tile { batch: part, row, column: step * self.stored[1] }),
            &self.order,
            &self.shape,
        )
    }
}
