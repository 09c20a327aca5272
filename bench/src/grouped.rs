//! The `grouped` suite: the library's products for mixtures of experts, tuned.

use std::fmt::{self, Display};
use std::num::NonZeroU32;

use clap::ValueEnum;
use serde::Serialize;
use warploom_harness::failure::{Failure, Result};
use warploom_harness::files;
use warploom_kernels::grouped::{Gating, Grouped, Stack, Swiglu};
use warploom_kernels::linear::Linear;
use warploom_kernels::weights::{self, WeightType};
use warploom_kernels::{DType, Matrix, Operand, Operation};
use warploom_runtime::tuner::{PATTERN_ELEMENTS, Rig, generator};

use super::Table;
use super::library::{Field, Session};
use super::linear::{self, Layer};
use super::mm::check::{Samples, pattern};
use crate::matmul::Shape;

/// The groups, and all their rows together.
const SHAPES: [(u32, Shape); 3] =
    [(8, Shape::new(16384, 28672, 4096)), (128, Shape::new(32768, 1536, 2048)), (32, Shape::new(256, 4096, 7168))];

#[derive(clap::Args)]
#[group(id = "grouped")]
pub struct Flags {
    /// For grouped: the products to time in place of all
    #[arg(long = "product", value_name = "PRODUCT", value_delimiter = ',')]
    kinds: Vec<Kind>,
    /// For grouped: the groups that the rows of each --shape are divided into
    #[arg(long, value_name = "G", default_value = "8", requires = "shape")]
    groups: NonZeroU32,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Kind {
    Bf16,
    /// bf16, with the gate in the first half of N
    Swiglu,
    /// With scales for rows and columns, and a bf16 result
    E4m3,
    /// With a bf16 scale for each 128, and bf16 activations
    Int4,
    /// With bf16 activations
    Mxfp4,
}

pub type Case = (Kind, u32, Shape);

impl Flags {
    pub fn cases(&self, shapes: &[Shape]) -> Vec<Case> {
        let given = shapes.iter().map(|&shape| (self.groups.get(), shape)).collect();
        let shapes: Vec<_> = if shapes.is_empty() { SHAPES.into() } else { given };
        let kinds = if self.kinds.is_empty() { Kind::value_variants() } else { &self.kinds };
        shapes.into_iter().flat_map(|(groups, shape)| kinds.iter().map(move |&kind| (kind, groups, shape))).collect()
    }
}

#[derive(Serialize)]
pub struct Figures {
    #[serde(flatten)]
    speed: linear::Figures,
    /// So that peers can be given the same groups.
    ends: Vec<i32>,
}

impl Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.speed.fmt(f)
    }
}

/// Each row draws its group. The last is three times as likely as the first.
fn ends(groups: u32, rows: u32) -> Vec<i32> {
    let (mut rng, mut ends) = (generator(0), vec![0; groups as usize]);
    for _ in 0..rows {
        let place = (0.25 + 2.0 * rng.f64()).sqrt() - 0.5;
        ends[((place * f64::from(groups)) as usize).min(groups as usize - 1)] += 1;
    }
    (1..ends.len()).for_each(|group| ends[group] += ends[group - 1]);
    ends
}

impl Kind {
    fn low_bit(self) -> Option<linear::Kind> {
        match self {
            Self::Int4 => Some(linear::Kind::Int4),
            Self::Mxfp4 => Some(linear::Kind::Mxfp4),
            Self::Bf16 | Self::Swiglu | Self::E4m3 => None,
        }
    }
}

/// With low-bit weights, each group gets a copy of one layer.
fn layer((kind, _, shape): Case) -> Result<Option<Layer>> {
    let make = |kind: linear::Kind| Layer::new(&kind.format(), weights::Shape::matrix(shape.n, shape.k));
    kind.low_bit().map(make).transpose().map_err(Failure::new)
}

pub fn problem((kind, groups, shape): Case, layer: Option<&Layer>) -> Grouped {
    let [m, n, k] = [shape.m, shape.n, shape.k].map(|size| size.try_into().unwrap_or(u32::MAX));
    let dtype = if kind == Kind::E4m3 { DType::E4M3 } else { DType::BF16 };
    let (w, y) = (Stack::Plain(Matrix::new(dtype, n, k).transposed().batched(groups)), Matrix::new(DType::BF16, m, n));
    let mut problem = Grouped::new(Matrix::new(dtype, m, k), w, y);
    match kind {
        Kind::Bf16 | Kind::Int4 | Kind::Mxfp4 => {}
        Kind::Swiglu => {
            (problem.swiglu, problem.y) = (Some(Swiglu::new(Gating::Halves)), Matrix::new(y.dtype, m, n / 2));
        }
        Kind::E4m3 => {
            problem.x_scale = Some(Matrix::new(DType::F32, m, 1));
            problem.w_scale = Some(Matrix::new(DType::F32, 1, n).batched(groups));
        }
    }
    if let Some(ty) = kind.low_bit().map(|kind| kind.weight_type(shape, layer)) {
        problem.w = Stack::Packed(WeightType { shape: weights::Shape { matrices: groups as usize, ..ty.shape }, ..ty });
    }
    problem
}

/// `checkpoint` gets the table after each row, since a candidate may end the process.
pub(super) fn run(
    session: &Session<'_>,
    cases: &[Case],
    table: &mut Table<Figures>,
    checkpoint: &mut dyn FnMut(&Table<Figures>) -> Result<()>,
) -> Result<()> {
    files::print(format_args!("the library's grouped products on the {}\n", session.executor.gpu().name()))?;
    let layers: Vec<_> = cases.iter().map(|&case| layer(case)).collect::<Result<_>>()?;
    let problems: Vec<_> = cases.iter().zip(&layers).map(|(&case, layer)| problem(case, layer.as_ref())).collect();
    for (index, field) in session.build(&problems)?.into_iter().enumerate() {
        let (kind, _, shape) = cases[index];
        let name = kind.to_possible_value().unwrap_or_default().get_name().into();
        table.add(Some(shape), name, measure(session, &problems[index], layers[index].as_ref(), field))?;
        checkpoint(table)?;
        if session.is_lost() {
            break;
        }
    }
    Ok(())
}

fn measure(session: &Session<'_>, problem: &Grouped, layer: Option<&Layer>, field: Field) -> Result<Figures> {
    let (&Grouped { x, y, .. }, operands) = (problem, problem.operands());
    let ends = ends(problem.groups(), problem.rows);
    let contents = |(operand, seed): (&Operand, u64)| match (&*operand.name, layer) {
        ("ends", _) => ends.iter().flat_map(|end| end.to_le_bytes()).collect(),
        ("x_scale" | "w_scale", _) => 0.5f32.to_le_bytes().into(),
        ("x" | "w", _) => pattern(operand.dtype, seed),
        (name, layer) => layer.and_then(|layer| Linear::weight_buffer(&layer.weights, name)).unwrap_or_default().into(),
    };
    let patterns: Vec<Vec<u8>> = operands.iter().zip(1..).map(contents).collect();
    let at = |operand: usize, matrix: Matrix, offset: u64| {
        let width = matrix.dtype.bytes() as usize;
        matrix.dtype.read(&patterns[operand][offset as usize % PATTERN_ELEMENTS * width..][..width])
    };
    let product = |row: u32, column: u32| {
        let group = ends.partition_point(|&end| end <= row as i32) as u32;
        let weight = |k: u32| match (&problem.w, layer) {
            (&Stack::Plain(w), _) => at(1, w, w.offset(group, k, column)),
            (_, layer) => layer.map_or(f64::NAN, |layer| layer.weight(column as usize, k as usize)),
        };
        let scale = if problem.x_scale.is_some() { 0.25 } else { 1.0 };
        scale * (0..x.columns).map(|k| at(0, x, x.offset(0, row, k)) * weight(k)).sum::<f64>()
    };
    let tolerance = 0.5f64.powi(if x.dtype.is_fp8() { 4 } else { 6 });
    let samples = Samples::of(y, tolerance, |row, column| match product(row, column) {
        gate if problem.swiglu.is_some() => gate / (1.0 + (-gate).exp()) * product(row, y.columns + column),
        sum => sum,
    });
    let inputs = &operands[..operands.len() - 1];
    let (rotations, bytes) = (Rig::rotations(inputs.iter().map(|input| input.bytes).sum()), bytes_read(inputs, &ends));
    let rig = Rig::new(&session.executor, operands, &patterns, rotations, &field.plans);
    let operations = 2.0 * f64::from(y.rows) * f64::from(problem.w.shape()[1]) * f64::from(x.columns);
    let speed = linear::Figures::measure(session, &rig.map_err(Failure::new)?, field, &samples, operations, bytes)?;
    Ok(Figures { speed, ends })
}

/// The weights of empty groups are not read.
fn bytes_read(inputs: &[Operand], ends: &[i32]) -> u64 {
    let occupied = ends.iter().zip([&0].into_iter().chain(ends)).filter(|(end, start)| end > start).count() as u64;
    let read = |input: &Operand| match &*input.name {
        "x" | "x_scale" | "ends" => input.bytes,
        _ => input.bytes / ends.len() as u64 * occupied,
    };
    inputs.iter().map(read).sum()
}
