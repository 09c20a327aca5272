//! Weights that are quantized already, from tensors in memory.

use pyo3::prelude::*;
use warploom::cuda::{self, Code, ScaleType, WeightFormat, Zeros};

use crate::linear::propagation;
use crate::problem::{dtype, named};
use crate::weights::Weights;

#[derive(FromPyObject)]
pub enum NameOrTable {
    Name(String),
    Table(Vec<f32>),
}

impl NameOrTable {
    fn code(self) -> PyResult<Code> {
        use Code::*;
        let codes = [
            ("uint1", &Unsigned(1)),
            ("uint2", &Unsigned(2)),
            ("uint4", &Unsigned(4)),
            ("uint8", &Unsigned(8)),
            ("int1", &Signed(1)),
            ("int2", &Signed(2)),
            ("int4", &Signed(4)),
            ("int8", &Signed(8)),
            ("e2m1", &E2M1),
            ("e4m3", &E4M3),
            ("e5m2", &E5M2),
            ("nf4", &Nf4),
            ("bitblas-fp4", &BitBlasFp4),
            ("ternary", &Ternary),
        ];
        match self {
            Self::Name(name) => named("`code`", &name, &codes).cloned(),
            Self::Table(values) => Ok(Table(values)),
        }
    }
}

fn scaled_format(code: Code, scale_dtype: &str, group: Option<usize>, zeros: Option<&str>) -> PyResult<WeightFormat> {
    use ScaleType::*;
    let types =
        [("bfloat16", BF16), ("float16", F16), ("float32", F32), ("float8_e4m3fn", E4M3), ("float8_e8m0fnu", E8M0)];
    let modes = [("original", Zeros::Original), ("rescale", Zeros::Rescale), ("quantized", Zeros::Quantized)];
    let scales = named("the type of `scales`", scale_dtype, &types)?;
    let zeros = zeros.map_or(Ok(Zeros::None), |mode| named("`zeros_mode`", mode, &modes))?;
    Ok(match group {
        Some(group) => WeightFormat::grouped(code, group, scales, zeros),
        None => WeightFormat::per_channel(code, scales, zeros),
    })
}

fn floats(bytes: &[u8]) -> Vec<f32> {
    bytes.as_chunks().0.iter().copied().map(f32::from_ne_bytes).collect()
}

#[pyfunction]
pub fn code_bits(code: NameOrTable) -> PyResult<u32> {
    Ok(WeightFormat::unscaled(code.code()?).bits())
}

/// `scales`, `zeros` and `bias` are the bytes of float32, and may be empty.
#[pyfunction]
#[pyo3(signature = (*, codes, code, shape, scales, scale_dtype, group, zeros, zeros_mode, bias))]
#[expect(clippy::too_many_arguments, reason = "they are keywords in Python")]
pub fn weights_from_codes(
    py: Python<'_>,
    codes: &[u8],
    code: NameOrTable,
    shape: [usize; 2],
    scales: &[u8],
    scale_dtype: Option<&str>,
    group: Option<usize>,
    zeros: &[u8],
    zeros_mode: Option<&str>,
    bias: &[u8],
) -> PyResult<Weights> {
    let format = match scale_dtype {
        Some(scale_dtype) => scaled_format(code.code()?, scale_dtype, group, zeros_mode)?,
        None => WeightFormat::unscaled(code.code()?),
    };
    Weights::make(py, || {
        cuda::Weights::from_codes(&format, &shape, codes, &floats(scales), &floats(zeros))?.with_bias(&floats(bias))
    })
}

#[pyfunction]
pub fn weights_from_ternary(py: Python<'_>, buffer: &[u8], columns: usize, bias: &[u8]) -> PyResult<Weights> {
    Weights::make(py, || cuda::Weights::from_ternary(buffer, columns)?.with_bias(&floats(bias)))
}

#[pyfunction]
pub fn weights_with_layout(py: Python<'_>, weights: &Weights, layout: &str, x_dtype: &str) -> PyResult<Weights> {
    let (layout, activations) = (propagation("`layout`", layout)?, dtype(x_dtype)?);
    Weights::make(py, || weights.0.with_layout(layout, activations))
}
