//! Scales that cover blocks of an operand.

use super::Matmul;
use crate::dsl::{Builder, Value};
use crate::gemm::{Lines, Tile};
use crate::{Argument, Error, Matrix, Parameters};

/// The elements along K, and the columns of B, that share a scale.
pub const SCALE_BLOCK: u32 = 128;

pub fn validate(problem: &Matmul) -> Result<(), Error> {
    let (m, n, k) = (problem.a.rows, problem.b.columns, problem.a.columns);
    let (n_blocks, k_blocks) = (n.div_ceil(SCALE_BLOCK), k.div_ceil(SCALE_BLOCK));
    if let Some(scale) = problem.a_scale
        && !([1, m].contains(&scale.rows) && [1, k_blocks].contains(&scale.columns))
    {
        return Err(Error::sizes(
            &["a_scale"],
            format!(
                "`a_scale` is {scale}, but must be [1, 1] for the tensor, [{m}, 1] for rows, or [{m}, {k_blocks}] for blocks \
             of 1x{SCALE_BLOCK}"
            ),
        ));
    }
    if let Some(scale) = problem.b_scale
        && !([1, k_blocks].contains(&scale.rows) && [1, n, n_blocks].contains(&scale.columns))
    {
        return Err(Error::sizes(
            &["b_scale"],
            format!(
                "`b_scale` is {scale}, but must be [1, 1] for the tensor, [1, {n}] for columns, or [{k_blocks}, {n_blocks}] \
             for blocks of {SCALE_BLOCK}x{SCALE_BLOCK}"
            ),
        ));
    }
    for (name, scale) in [("a_scale", problem.a_scale), ("b_scale", problem.b_scale)] {
        if let Some(Matrix { dtype, .. }) = scale.filter(|scale| !scale.dtype.is_float()) {
            return Err(Error::Type(format!("`{name}` is {dtype}, but must have a float type")));
        }
    }
    Ok(())
}

/// The rows of an operand that share a scale.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Sharing {
    None,
    Block,
    All,
}

/// The scales of an operand whose columns are K.
#[derive(Clone, Copy, Debug)]
pub struct BlockScale {
    matrix: Matrix,
    sharing: Sharing,
}

impl BlockScale {
    /// `None` if the epilogue can apply it.
    pub fn of(matrix: Matrix, rows: u32) -> Option<Self> {
        let sharing = match matrix.rows {
            1 => Sharing::All,
            own if own == rows => Sharing::None,
            _ => Sharing::Block,
        };
        (matrix.columns != 1 || sharing == Sharing::Block).then_some(Self { matrix, sharing })
    }

    pub fn key(&self) -> String {
        format!("{:?}:{}", self.sharing, self.matrix.spread())
    }

    pub fn declare(&self, name: &'static str, address: Argument, parameters: &mut Parameters) {
        self.matrix.declare(name, address, parameters);
    }

    /// The scales of `count` rows of the operand from `at` on, as [`Reader::scale`](crate::gemm::Reader::scale) gives them.
    pub fn load<'k>(&self, k: Builder<'k>, name: &'static str, at: Tile<'k>, count: u32) -> Value<'k> {
        let scales = self.matrix.bind(k, name);
        let block = |index: Value<'k>| index.div_rem(SCALE_BLOCK).0;
        let rows = match self.sharing {
            Sharing::All => Lines::single(k.constant(0)),
            Sharing::None => Lines::run(at.row, count, scales.rows),
            Sharing::Block if count <= SCALE_BLOCK => Lines::single(block(at.row)),
            Sharing::Block => Lines::single(block(at.row + k.arange(count)).min(scales.rows - 1)),
        };
        scales.gather(
            at.batch,
            rows,
            Lines::single(if self.matrix.columns == 1 { k.constant(0) } else { block(at.column) }),
        )
    }
}
