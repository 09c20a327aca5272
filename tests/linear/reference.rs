//! A product with its data, and its result in float64, from the formulas of docs/weights.md alone.

use warploom_kernels::linear::{Accumulator, Config, Linear};
use warploom_kernels::weights::{Code, Format, Packing, Parts, ScaleType, Shape, WeightType, Weights, Zeros};
use warploom_kernels::{DType, Matrix, Operation};

use crate::machine::Machine;

pub fn value_of(code: &Code, field: u8) -> f64 {
    let (whole, bits) = (f64::from(field), code.bits());
    let minifloat = |mantissa_bits: u32, bias: i32| {
        let (exponent, mantissa) =
            ((i32::from(field) % (1 << (bits - 1))) >> mantissa_bits, field % (1 << mantissa_bits));
        let significand = f64::from(mantissa) / f64::from(1 << mantissa_bits) + f64::from(exponent.min(1));
        significand * 2f64.powi(exponent.max(1) - bias) * if field >> (bits - 1) == 1 { -1.0 } else { 1.0 }
    };
    match code {
        Code::Unsigned(_) => whole,
        Code::Signed(1) => 2.0 * whole - 1.0,
        Code::Signed(8) => (field as i8).into(),
        Code::Signed(_) => whole - f64::from(1 << (bits - 1)),
        Code::Ternary => {
            if field == 3 {
                0.0
            } else {
                whole - 1.0
            }
        }
        Code::E2M1 => minifloat(1, 1),
        Code::BitBlasFp4 => minifloat(0, 7),
        Code::E4M3 if field & 0x7f == 0x7f => f64::NAN,
        Code::E4M3 => minifloat(3, 7),
        Code::E5M2 if field & 0x7f > 0x7c => f64::NAN,
        Code::E5M2 if field & 0x7f == 0x7c => minifloat(2, 15) * f64::INFINITY,
        Code::E5M2 => minifloat(2, 15),
        Code::Nf4 | Code::Table(_) => code.value(field).into(),
    }
}

pub fn all_codes() -> Vec<Code> {
    let table = |size: u32| Code::table(&(0..size).map(|entry| (entry as f32 * 1.7 + 0.3).sin()).collect::<Vec<_>>());
    Code::named().chain([2, 4, 16, 256].map(table)).collect()
}

pub fn rounded(dtype: DType, value: f64) -> f64 {
    dtype.read(&dtype.encode(value).to_le_bytes())
}

#[derive(Clone)]
pub struct Product {
    pub problem: Linear,
    pub parts: Parts,
    /// Row by row, as are the others.
    pub codes: Vec<u8>,
    pub x: Vec<f64>,
    pub x_scale: Vec<f64>,
    pub bias: Vec<f64>,
}

impl Product {
    /// Random data, with weights and results of about 1, and an f32 output.
    pub fn new(format: Format, dtype: DType, [m, n, k]: [u32; 3]) -> Self {
        let mut rng = fastrand::Rng::with_seed((m * n + k).into());
        let (code, shape) = (format.code.clone(), Shape::matrix(n as usize, k as usize));
        let usable: Vec<u8> =
            (0..=u8::MAX >> (8 - code.bits())).filter(|&field| value_of(&code, field).abs() < 256.0).collect();
        let top = usable.iter().map(|&field| value_of(&code, field).abs()).fold(0.0, f64::max) as f32;
        let mut parts = Parts::new(format.clone(), shape);
        if let Some(scaling) = format.scaling {
            parts.tensor_scales.extend(scaling.has_tensor_scale.then_some(0.3));
            for _ in 0..shape.rows * format.groups(shape.columns) {
                let least = if scaling.ty == ScaleType::E4M3 { 1.0 / 256.0 } else { 0.0 };
                let scale = scaling.ty.round(((0.1 + rng.f32()) / top).max(least));
                parts.scales.push(scale);
                parts.zeros.extend(match scaling.zeros {
                    Zeros::None => None,
                    Zeros::Quantized => Some(f32::from(*rng.choice(&usable).unwrap())),
                    Zeros::Original => Some(scaling.ty.round(rng.f32() * top)),
                    Zeros::Rescale => Some(scaling.ty.round(rng.f32() - 0.3)),
                });
            }
        }
        let reach = if dtype == DType::I8 { 256.0 } else { 2.0 };
        let x = (0..m * k).map(|_| rounded(dtype, (rng.f64() - 0.5) * reach)).collect();
        let codes = (0..n * k).map(|_| *rng.choice(&usable).unwrap()).collect();
        let ty = WeightType::new(format, shape, Packing::default());
        let problem = Linear::new(Matrix::new(dtype, m, k), ty, Matrix::new(DType::F32, m, n));
        Self { problem, parts, codes, x, x_scale: Vec::new(), bias: Vec::new() }
    }

    /// The exact weight, and the size of the terms that it is made of.
    fn weight(&self, row: usize, stored: usize, column: usize) -> (f64, f64) {
        let Parts { format, shape, scales, zeros, tensor_scales, .. } = &self.parts;
        let value = value_of(&format.code, self.codes[row * shape.columns + column]);
        let index = row * format.groups(shape.columns) + format.group().map_or(0, |group| stored / group);
        let at = |values: &[f32], index: usize, absent: f64| values.get(index).map_or(absent, |&value| value.into());
        let (scale, zero, outer) = (at(scales, index, 1.0), at(zeros, index, 0.0), at(tensor_scales, 0, 1.0));
        match format.zeros() {
            Zeros::Rescale => ((value * scale - zero) * outer, (value.abs() * scale + zero.abs()) * outer),
            _ => ((value - zero) * scale * outer, (value.abs() + zero) * scale * outer),
        }
    }

    /// Each result before the cast, and the root of the sum of the squares of its terms.
    pub fn expected(&self) -> Vec<(f64, f64)> {
        let Shape { rows, columns, .. } = self.parts.shape;
        let column_of = |stored: usize| self.parts.order.get(stored).map_or(stored, |&column| column as usize);
        let row_of =
            |n: usize| (0..columns).map(|k| (column_of(k), self.weight(n, k, column_of(k)))).collect::<Vec<_>>();
        let (weights, mut results): (Vec<_>, _) = ((0..rows).map(row_of).collect(), Vec::new());
        for (m, x) in self.x.chunks(columns).enumerate() {
            let scale = self.x_scale.get(m).copied().unwrap_or(1.0);
            for (n, weights) in weights.iter().enumerate() {
                let (mut sum, mut squares) = (0.0, 0.0);
                for &(k, (weight, size)) in weights {
                    (sum, squares) = (sum + x[k] * weight, squares + x[k] * size * x[k] * size);
                }
                results.push((sum * scale + self.bias.get(n).unwrap_or(&0.0), squares.sqrt() * scale));
            }
        }
        results
    }

    /// The results, in the configuration that `choose` takes from the candidates.
    pub fn run_with(&self, machine: Machine<'_>, choose: impl FnOnce(&[Config]) -> Config) -> Result<Vec<f64>, String> {
        let columns = self.parts.shape.columns;
        let weights = Weights::assemble(&self.parts, self.problem.weights.packing, |strip| {
            strip.each_row().for_each(|(row, codes)| codes.copy_from_slice(&self.codes[row * columns..][..columns]));
        });
        let weights = weights.map_err(|error| error.to_string())?;
        let problem = Linear { weights: weights.ty().clone(), ..self.problem.clone() };
        let mut buffers = Vec::new();
        for operand in problem.operands() {
            let width = operand.dtype.bytes() as usize;
            let encode = |values: &[f64]| {
                values.iter().flat_map(|&v| operand.dtype.encode(v).to_le_bytes().into_iter().take(width)).collect()
            };
            buffers.push(match &*operand.name {
                "x" => encode(&self.x),
                "a_scale" => encode(&self.x_scale),
                "bias" => encode(&self.bias),
                "y" => vec![0xff; operand.bytes as usize],
                name => Linear::weight_buffer(&weights, name).unwrap().to_vec(),
            });
        }
        let candidates = problem.candidates(&machine.device());
        if candidates.is_empty() {
            return Err(format!("{} has no candidate", problem.tuning_key()));
        }
        let config = choose(&candidates);
        let place = format!("{} as {config} on {}", problem.tuning_key(), machine.device().target);
        machine.run(&problem, &config, &mut buffers).map_err(|error| format!("{place}: {error}"))?;
        let y = problem.y.dtype;
        Ok(buffers[buffers.len() - 1].chunks(y.bytes() as usize).map(|bytes| y.read(bytes)).collect())
    }

    pub fn run(&self, machine: Machine<'_>) -> Result<Vec<f64>, String> {
        self.run_with(machine, |candidates| candidates[0])
    }

    /// Within what a few roundings of each term allow, and one of the result.
    pub fn check_with(&self, machine: Machine<'_>, choose: impl FnOnce(&[Config]) -> Config) -> Result<(), String> {
        let Linear { x, y, accumulator, .. } = &self.problem;
        let bits = match (self.problem.operand(), accumulator) {
            (_, Accumulator::F16) => 9,
            _ if x.dtype == DType::F32 => 21,
            (DType::I8, _) => 23,
            (DType::BF16, _) => 8,
            (DType::F16, _) => 11,
            _ => 10,
        };
        let mut chosen = None;
        let found = self.run_with(machine, |candidates| *chosen.insert(choose(candidates)))?;
        for (index, (found, (exact, size))) in found.into_iter().zip(self.expected()).enumerate() {
            let slack = 4.0 * size / f64::from(1 << bits) + exact.abs() / f64::from(1 << 22);
            if !(rounded(y.dtype, exact - slack)..=rounded(y.dtype, exact + slack)).contains(&found) {
                let (problem, config, target) = (self.problem.tuning_key(), chosen.unwrap(), machine.device().target);
                return Err(format!("{problem} as {config} on {target}: y[{index}] is {found}, not {exact} ± {slack}"));
            }
        }
        Ok(())
    }

    pub fn check(&self, machine: Machine<'_>) -> Result<(), String> {
        self.check_with(machine, |candidates| candidates[0])
    }
}
