//! The gated activation.

use crate::dsl::{Params, Value};
use crate::gemm::Activation;
use crate::{DType, Parameters};

/// The slope with which a sigmoid approximates GELU.
const CLAMPED_SLOPE: f64 = 1.702;

/// Where the gate's weights and the up weights are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Gating {
    /// In two matrices for each group, the gate's first.
    Separate,
    /// In the first and the second half of the columns.
    Halves,
    /// In the even and the odd columns.
    Interleaved,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Swiglu {
    pub gating: Gating,
    limit_bits: Option<u32>,
}

impl Swiglu {
    /// `silu(gate) * up`.
    pub const fn new(gating: Gating) -> Self {
        Self { gating, limit_bits: None }
    }

    /// gpt-oss's `g * sigmoid(1.702 * g) * (u + 1)`, with `g = min(gate, limit)` and `u = clamp(up, -limit, limit)`.
    pub const fn clamped(self, limit: f32) -> Self {
        Self { limit_bits: Some(limit.to_bits()), ..self }
    }

    pub fn limit(&self) -> Option<f32> {
        self.limit_bits.map(f32::from_bits)
    }

    pub(super) fn declare(&self, parameters: &mut Parameters) {
        self.limit().into_iter().for_each(|limit| parameters.number("limit", DType::F32, limit.into()));
    }

    /// `products` are the gate and the up part, or one tile in which they are interleaved.
    pub(super) fn apply<'k>(&self, products: &[Value<'k>]) -> Value<'k> {
        let [gate, up] = match *products {
            [gate, up] => [gate, up],
            _ => {
                let shape = products[0].shape();
                products[0].reshape(&[shape[0], shape[1] / 2, 2]).split()
            }
        };
        let (gate, up) = (gate.to(DType::F32), up.to(DType::F32));
        let Some(limit) = gate.builder().optional_param("limit") else { return Activation::Silu.apply(gate) * up };
        let gate = gate.minimum(limit);
        gate * (gate * CLAMPED_SLOPE).sigmoid() * (up.minimum(limit).maximum(-limit) + 1.0)
    }
}
