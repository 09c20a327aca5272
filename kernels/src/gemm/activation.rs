//! Functions that are applied to each result.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use crate::dsl::Value;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Activation {
    #[default]
    None,
    Relu,
    /// With the error function.
    Gelu,
    /// The approximation with `tanh`.
    GeluTanh,
    Silu,
}

impl Activation {
    pub fn apply(self, x: Value<'_>) -> Value<'_> {
        match self {
            Self::None => x,
            Self::Relu => x.maximum(0),
            Self::Gelu => x * (x * FRAC_1_SQRT_2).erf().fma(0.5, 0.5),
            // (1 + tanh(u)) / 2 is sigmoid(2u), which is cheaper and does not cancel.
            Self::GeluTanh => {
                let slope = 2.0 * FRAC_2_SQRT_PI * FRAC_1_SQRT_2;
                x * (x * (x * x).fma(0.044715 * slope, slope)).sigmoid()
            }
            Self::Silu => x * x.sigmoid(),
        }
    }
}
