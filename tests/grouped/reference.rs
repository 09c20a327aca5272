//! Random inputs, and what float64 makes of them.

use std::collections::BTreeMap;

use fastrand::Rng;
use warploom_dialect::FloatKind;
use warploom_harness::cpu::POISON;
use warploom_kernels::DType::{self, *};
use warploom_kernels::grouped::{Gating, Grouped, Lists, Nibble, Scatter, Stack};
use warploom_kernels::linear::{Config, Linear};
use warploom_kernels::weights::{Floats, Format, Packing, Shape, Weights};
use warploom_kernels::{Matrix, Operand, Operation};

use crate::machine::Machine;

const LISTS: [&str; 7] = ["x", "w", "bias", "w_scale", "w_offset", "x_scale", "x_offset"];
const E2M1: [f64; 8] = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0];

#[derive(Clone)]
pub struct Case {
    pub problem: Grouped,
    pub ends: Vec<i32>,
    pub gather: Vec<i32>,
    pub scatter: Vec<i32>,
    pub weights: Option<Weights>,
    pub lists: Option<Lists>,
}

/// A matrix or a stack of them, with its bytes.
struct Tensor(Matrix, Vec<u8>);

/// Each input: one tensor, or a list.
struct Data {
    w_block: Option<[u32; 2]>,
    x_block: Option<u32>,
    inputs: BTreeMap<&'static str, Vec<Option<Tensor>>>,
    packed: Vec<f32>,
    row_weights: Vec<u8>,
}

fn random(name: &str, dtype: DType, bytes: u64, rng: &mut Rng) -> Vec<u8> {
    let mut buffer = vec![0; bytes as usize];
    rng.fill(&mut buffer);
    for element in buffer.chunks_mut(dtype.bytes() as usize) {
        match (name.ends_with("scale"), dtype) {
            (true, U8) => element[0] = rng.u8(122..128),
            (true, _) => dtype.write(element, (0.25 + rng.f64()) / 8.0),
            (_, I32) => dtype.write(element, rng.i32(-9..9).into()),
            (_, I8 | U8) => {}
            _ => dtype.write(element, 4.0 * rng.f64() - 2.0),
        }
    }
    buffer
}

pub fn quantized(format: &Format, [matrices, rows, columns]: [usize; 3], packing: Packing) -> Weights {
    let bytes = random("w", F32, 4 * (matrices * rows * columns) as u64, &mut Rng::with_seed(7));
    let floats = Floats { kind: FloatKind::F32, bytes: &bytes };
    Weights::quantize(format, Shape { matrices, rows, columns }, packing, floats).unwrap()
}

impl Tensor {
    fn at(&self, batch: u32, row: u32, column: u32) -> f64 {
        let width = self.0.dtype.bytes() as usize;
        self.0.dtype.read(&self.1[self.0.offset(batch, row, column) as usize * width..][..width])
    }

    /// The value of the block that has element `[row, column]` of a matrix of `extents`. Blocks of no `stated` size are
    /// a power of two.
    fn covering(&self, batch: u32, place: [u32; 2], extents: [u32; 2], stated: Option<[u32; 2]>) -> f64 {
        let block = |axis: usize, count: u32| {
            let mut sizes = stated.map(|sizes| sizes[axis]).into_iter().chain((0..32).map(|bits| 1u32 << bits));
            sizes.find(|&size| extents[axis].div_ceil(size) == count).map_or(0, |size| place[axis] / size)
        };
        self.at(batch, block(0, self.0.rows), block(1, self.0.columns))
    }
}

impl Data {
    /// `None` if there is no such input for the matrix `index`.
    fn value(&self, name: &str, index: u32, place: [u32; 2], extents: [u32; 2]) -> Option<f64> {
        let list = self.inputs.get(name)?;
        let tensor = list.get(if list.len() == 1 { 0 } else { index as usize })?.as_ref()?;
        let stated = if name.starts_with('x') { self.x_block.map(|depth| [1, depth]) } else { self.w_block };
        let value = tensor.covering(index, place, extents, stated.filter(|_| name.contains('_')));
        Some(if name.ends_with("scale") && tensor.0.dtype == U8 { (value - 127.0).exp2() } else { value })
    }

    fn dequantize(&self, name: &str, stored: f64, index: u32, place: [u32; 2], extents: [u32; 2]) -> f64 {
        let value = |part: &str| self.value(&format!("{name}_{part}"), index, place, extents);
        (stored - value("offset").unwrap_or(0.0)) * value("scale").unwrap_or(1.0)
    }
}

impl Case {
    pub fn new(problem: Grouped, ends: &[i32]) -> Self {
        Self { problem, ends: ends.into(), gather: Vec::new(), scatter: Vec::new(), weights: None, lists: None }
    }

    pub fn of_lists(lists: Lists) -> Self {
        Self { lists: Some(lists.clone()), ..Self::new(lists.problem().unwrap(), &lists.ends()) }
    }

    fn data(&self) -> Data {
        let (problem, mut rng) = (&self.problem, Rng::with_seed(1));
        let w = if let Stack::Plain(w) | Stack::Nibbles(w, _) = problem.w { Some(w) } else { None };
        let Grouped { x, bias, w_scale, w_offset, x_scale, x_offset, w_block, x_block, .. } = *problem;
        let stacks = [Some(x), w, bias, w_scale, w_offset, x_scale, x_offset].map(|matrix| vec![matrix]);
        let lists = self.lists.as_ref().map_or(stacks, |lists| lists.lists.clone());
        let mut inputs = BTreeMap::new();
        for (name, list) in LISTS.into_iter().zip(lists) {
            let mut tensor = |matrix: Matrix| Tensor(matrix, random(name, matrix.dtype, matrix.bytes(), &mut rng));
            inputs.insert(name, list.into_iter().map(|matrix| matrix.map(&mut tensor)).collect());
        }
        let weights = |dtype: DType| random("", dtype, (problem.rows * dtype.bytes()).into(), &mut rng);
        let row_weights = problem.row_weights.map_or(Vec::new(), weights);
        Data {
            w_block,
            x_block,
            inputs,
            packed: self.weights.as_ref().map_or(Vec::new(), Weights::dequantize),
            row_weights,
        }
    }

    /// The matrix `index` of the weights, as `[N, K]`.
    fn weight_rows(&self, data: &Data, index: u32) -> Vec<Vec<f64>> {
        let (n, k) = (self.problem.w.shape()[1], self.problem.x.columns);
        let weight = |column: u32, depth: u32| {
            let stored = |row| data.value("w", index, [row, column], [self.stored_rows(), n]).unwrap();
            let nibble = || (stored(depth / 2) as i32 >> (4 * (depth % 2)) & 15) as usize;
            let value = match self.problem.w {
                Stack::Packed(_) => data.packed[((index * n + column) * k + depth) as usize].into(),
                Stack::Plain(_) => stored(depth),
                Stack::Nibbles(_, Nibble::Int4) => nibble() as f64 - if nibble() < 8 { 0.0 } else { 16.0 },
                Stack::Nibbles(_, Nibble::E2M1) => E2M1[nibble() & 7] * if nibble() < 8 { 1.0 } else { -1.0 },
            };
            data.dequantize("w", value, index, [depth, column], [k, n])
        };
        (0..n).map(|column| (0..k).map(|depth| weight(column, depth)).collect()).collect()
    }

    fn stored_rows(&self) -> u32 {
        if let Stack::Plain(w) | Stack::Nibbles(w, _) = self.problem.w { w.rows } else { 0 }
    }

    /// The rounding of one term, as a part of its size.
    fn precision(&self) -> f64 {
        let problem = &self.problem;
        let is_exact = matches!(problem.w, Stack::Plain(w) if w.dtype == problem.x.dtype && !w.dtype.is_fp8());
        match problem.x.dtype {
            I8 if is_exact && [problem.x_scale, problem.w_scale, problem.x_offset, problem.w_offset] == [None; 4] => {
                0.0
            }
            _ if is_exact && problem.x_offset.or(problem.w_offset).is_none() => 1e-6,
            BF16 => 0.5f64.powi(9),
            _ => 0.5f64.powi(11),
        }
    }

    /// Each of the M results, with a bound on its error. `None` past the last end.
    fn results(&self, data: &Data) -> Vec<Option<Vec<(f64, f64)>>> {
        let (problem, mut results) = (&self.problem, Vec::new());
        let (n, k, width) = (problem.w.shape()[1], problem.x.columns, problem.y.columns);
        let gating = problem.swiglu.map(|swiglu| swiglu.gating);
        for (group, &end) in (0u32..).zip(&self.ends) {
            let start = results.len() as u32;
            let end = end.clamp(start as i32, problem.rows as i32) as u32;
            if end == start {
                continue;
            }
            let indices = if gating == Some(Gating::Separate) { [2 * group, 2 * group + 1] } else { [group; 2] };
            let weights = indices.map(|index| self.weight_rows(data, index));
            for row in start..end {
                let (source, rows) = match self.gather.get(row as usize) {
                    Some(&index) => (index as u32, problem.x.rows),
                    None if problem.listed => (row - start, end - start),
                    None => (row, problem.x.rows),
                };
                let activation = |depth| {
                    let (place, extents) = ([source, depth], [rows, k]);
                    data.dequantize("x", data.value("x", group, place, extents).unwrap(), group, place, extents)
                };
                let x: Vec<f64> = (0..k).map(|depth| if source < rows { activation(depth) } else { 0.0 }).collect();
                let product = |part: usize, column: u32| {
                    let bias = data.value("bias", indices[part], [0, column], [1, n]).unwrap_or(0.0);
                    let terms = || x.iter().zip(&weights[part][column as usize]).map(|(x, w)| x * w).chain([bias]);
                    (terms().sum::<f64>(), terms().map(f64::abs).sum::<f64>() * self.precision())
                };
                let result = |column: u32| match gating {
                    None => product(0, column),
                    Some(Gating::Separate) => self.gated(product(0, column), product(1, column)),
                    Some(Gating::Halves) => self.gated(product(0, column), product(1, width + column)),
                    Some(Gating::Interleaved) => self.gated(product(0, 2 * column), product(1, 2 * column + 1)),
                };
                let weight = problem.row_weights.map_or(1.0, |dtype| {
                    dtype.read(&data.row_weights[(row * dtype.bytes()) as usize..][..dtype.bytes() as usize])
                });
                results
                    .push(Some((0..width).map(result).map(|(y, error)| (y * weight, error * weight.abs())).collect()));
            }
        }
        results.resize(problem.rows as usize, None);
        results
    }

    fn gated(&self, (gate, gate_error): (f64, f64), (up, up_error): (f64, f64)) -> (f64, f64) {
        let (gate, slope, up) = match self.problem.swiglu.unwrap().limit().map(f64::from) {
            Some(limit) => (gate.min(limit), 1.702, up.clamp(-limit, limit) + 1.0),
            None => (gate, 1.0, up),
        };
        let factor = gate / (1.0 + (-slope * gate).exp());
        (factor * up, 1.1 * gate_error * (up.abs() + up_error) + factor.abs() * up_error + 1e-30)
    }

    /// A list lies backwards, with poison between its tensors.
    fn arena(list: &[Option<Tensor>]) -> (Vec<u8>, Vec<u64>) {
        let (mut bytes, mut places) = (Vec::new(), vec![0; list.len()]);
        for (index, tensor) in list.iter().enumerate().rev() {
            let Some(Tensor(matrix, contents)) = tensor.as_ref().filter(|tensor| !tensor.1.is_empty()) else {
                continue;
            };
            if !bytes.is_empty() {
                bytes.resize(bytes.len().next_multiple_of(16) + matrix.alignment as usize, POISON);
            }
            places[index] = bytes.len() as u64;
            bytes.extend(contents);
        }
        (bytes, places)
    }

    fn buffers(&self, data: &Data) -> Vec<Vec<u8>> {
        let words = |values: &[i32]| values.iter().flat_map(|value| value.to_le_bytes()).collect();
        let arenas = LISTS.map(|name| Self::arena(&data.inputs[name]));
        let buffer = |Operand { name, bytes, .. }: Operand| {
            let mut buffer: Vec<u8> = match &*name {
                "ends" => words(&self.ends),
                "gather" => words(&self.gather),
                "scatter" => words(&self.scatter),
                "row_weights" => data.row_weights.clone(),
                "y" => Vec::new(),
                "table" => {
                    let place = |_: &str, list: usize, index: usize| Ok((arenas[list].1[index], u64::MAX));
                    let (_, table) =
                        self.lists.as_ref().unwrap().locate((self.problem.y, u64::MAX), place, |error| error).unwrap();
                    table.into_iter().flat_map(i64::to_le_bytes).collect()
                }
                name => match LISTS.iter().position(|own| *own == name) {
                    Some(list) => arenas[list].0.clone(),
                    None => Linear::weight_buffer(self.weights.as_ref().unwrap(), name).unwrap().into(),
                },
            };
            buffer.resize(buffer.len().max(bytes as usize), POISON);
            buffer
        };
        self.problem.operands().into_iter().map(buffer).collect()
    }

    /// What each row of `y` must hold. `None` if it must be left as it is.
    fn expected(&self, data: &Data) -> Vec<Option<Vec<(f64, f64)>>> {
        let Grouped { y, scatter, .. } = self.problem;
        let (zeros, is_summed) = (vec![(0.0, 0.0); y.columns as usize], scatter == Some(Scatter::Sum));
        let mut rows = vec![is_summed.then(|| zeros.clone()); y.rows as usize];
        for (index, result) in self.results(data).into_iter().enumerate() {
            let Some(row) = rows.get_mut(self.scatter.get(index).map_or(index, |&row| row as usize)) else { continue };
            let result = result.unwrap_or(zeros.clone());
            for ((sum, error), (value, own)) in row.get_or_insert(zeros.clone()).iter_mut().zip(result) {
                // Any order of the additions may round each term several times.
                *error += own + if is_summed { 4.0 * rounding(y.dtype) * value.abs() } else { 0.0 };
                *sum += value;
            }
        }
        rows
    }

    pub fn check(&self, machine: Machine<'_>) -> Result<(), String> {
        self.problem.validate().map_err(|error| error.to_string())?;
        self.check_with(machine, &self.problem.pick(&machine.device()).map_err(|error| error.to_string())?)
    }

    pub fn check_with(&self, machine: Machine<'_>, config: &Config) -> Result<(), String> {
        let (data, y) = (self.data(), self.problem.y);
        let blame = |what| format!("{} as {config} on {}: {what}", self.problem.tuning_key(), machine.device().target);
        let mut buffers = self.buffers(&data);
        machine.run(&self.problem, config, &mut buffers).map_err(blame)?;
        let mut found = Tensor(y, buffers.pop().unwrap());
        for (row, wanted) in (0..).zip(self.expected(&data)) {
            for (column, (wanted, error)) in (0..).zip(wanted.into_iter().flatten()) {
                let (value, limit) = (found.at(0, row, column), limit(y.dtype));
                let least = if y.dtype.is_float() { 0.0 } else { 0.5 } + least_step(y.dtype);
                let tolerance = error * 1.1 + rounding(y.dtype) * wanted.abs() + least;
                if value.is_nan() || (value - wanted.clamp(limit.0, limit.1)).abs() > tolerance {
                    return Err(blame(format!("y[{row}, {column}] is {value}, and not {wanted} ± {tolerance}")));
                }
                let width = y.dtype.bytes() as usize;
                found.1[y.offset(0, row, column) as usize * width..][..width].fill(POISON);
            }
        }
        let stray = found.1.iter().position(|&byte| byte != POISON);
        stray.map_or(Ok(()), |at| Err(blame(format!("byte {at} of y should have been left as it was"))))
    }
}

fn rounding(dtype: DType) -> f64 {
    0.5f64.powi(match dtype {
        E4M3 => 4,
        BF16 => 8,
        F16 => 11,
        I32 => 60,
        _ => 18,
    })
}

fn least_step(dtype: DType) -> f64 {
    0.5f64.powi(match dtype {
        E4M3 => 10,
        F16 => 25,
        _ => 100,
    })
}

/// Where a narrow type saturates.
fn limit(dtype: DType) -> (f64, f64) {
    match dtype {
        I8 => (-128.0, 127.0),
        E4M3 => (-448.0, 448.0),
        _ => (f64::MIN, f64::MAX),
    }
}
