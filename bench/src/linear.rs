//! The `linear` and `pack` suites: the library's products with low-bit weights, tuned, and the time to pack a layer.

use std::fmt::{self, Display};
use std::time::Instant;

use clap::ValueEnum;
use serde::Serialize;
use warploom_dialect::FloatKind;
use warploom_harness::failure::{Failure, Result};
use warploom_harness::files;
use warploom_kernels::linear::Linear;
use warploom_kernels::weights::{
    self, Code, Floats, Format, Group, Packing, Parts, ScaleType, WeightType, Weights, Zeros,
};
use warploom_kernels::{DType, Matrix, Operand, Operation};
use warploom_runtime::tuner::{PATTERN_ELEMENTS, Rig};

use super::Table;
use super::library::{Field, Session, Tuned};
use super::mm::check::{Samples, pattern};
use crate::matmul::Shape;

const WEIGHT_ONLY: [[usize; 2]; 2] = [[8192, 8192], [28672, 8192]];
const TOKENS: [usize; 4] = [1, 16, 128, 4096];
const F32: [Shape; 2] = [Shape::new(4096, 3072, 3072), Shape::new(1024, 12288, 3072)];
const PACKED: Shape = Shape::new(1, 8192, 8192);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Kind {
    /// With a bf16 scale for each 128, and bf16 activations
    Int4,
    /// Likewise
    Int2,
    /// With bf16 activations
    Mxfp4,
    /// Likewise, with an f32 scale for each 64
    Nf4,
    /// TQ2_0_g128 with f32 activations, by FMA
    Ternary,
    /// The same on tensor cores
    TernarySplit,
}

impl Kind {
    fn name(self) -> String {
        self.to_possible_value().unwrap_or_default().get_name().into()
    }

    pub fn format(self) -> Format {
        let signed = |bits| Format::scaled(Code::Signed(bits), Group::Of(128), ScaleType::BF16, Zeros::None);
        match self {
            Self::Int4 => signed(4),
            Self::Int2 => signed(2),
            Self::Mxfp4 => Format::mxfp4(),
            Self::Nf4 => Format::nf4(),
            Self::Ternary | Self::TernarySplit => Format::ternary(),
        }
    }

    /// That of `layer`, or without one that of a layer with ordinary scales.
    pub fn weight_type(self, Shape { n, k, .. }: Shape, layer: Option<&Layer>) -> WeightType {
        let ordinary = || WeightType::new(self.format(), weights::Shape::matrix(n, k), Packing::default());
        layer.map_or_else(ordinary, |layer| layer.weights.ty().clone())
    }

    pub fn problem(self, shape: Shape, layer: Option<&Layer>) -> Linear {
        let rows = shape.m.try_into().unwrap_or(u32::MAX);
        let [x, y] = [shape.k, shape.n].map(|columns| Matrix::new(self.activations(), rows, columns as u32));
        Linear { splits_f32: self == Self::TernarySplit, ..Linear::new(x, self.weight_type(shape, layer), y) }
    }

    fn activations(self) -> DType {
        if matches!(self, Self::Ternary | Self::TernarySplit) { DType::F32 } else { DType::BF16 }
    }
}

fn kinds_or_all(kinds: &[Kind]) -> &[Kind] {
    if kinds.is_empty() { Kind::value_variants() } else { kinds }
}

/// The usual products, unless the kinds or the shapes are given.
pub fn cases(kinds: &[Kind], shapes: &[Shape]) -> Vec<(Kind, Shape)> {
    let shapes_of = |kind: Kind| match kind.activations() {
        _ if !shapes.is_empty() => shapes.to_vec(),
        DType::F32 => F32.into(),
        _ => WEIGHT_ONLY.into_iter().flat_map(|[n, k]| TOKENS.map(|m| Shape::new(m, n, k))).collect(),
    };
    kinds_or_all(kinds).iter().flat_map(|&kind| shapes_of(kind).into_iter().map(move |shape| (kind, shape))).collect()
}

/// Weights whose codes repeat those of normally distributed values, as the power that a product draws depends on them.
pub struct Layer {
    codes: Vec<u8>,
    parts: Parts,
    pub weights: Weights,
}

impl Layer {
    pub fn new(format: &Format, shape: weights::Shape) -> weights::Result<Self> {
        shape.check()?;
        let floats = Floats { kind: FloatKind::F32, bytes: &pattern(DType::F32, 2) };
        let sample = Weights::quantize(format, weights::Shape::matrix(1, PATTERN_ELEMENTS), Packing::ROWS, floats)?;
        let (codes, mut parts) = (sample.codes(), Parts::new(format.clone(), shape));
        parts.scales =
            sample.parts().scales.into_iter().cycle().take(shape.rows * format.groups(shape.columns)).collect();
        let twice = codes.repeat(2);
        let weights = Weights::assemble(&parts, Packing::default(), |strip| {
            for (row, out) in strip.each_row() {
                let from = &twice[row * shape.columns % PATTERN_ELEMENTS..];
                out.chunks_mut(PATTERN_ELEMENTS).for_each(|out| out.copy_from_slice(&from[..out.len()]));
            }
        })?;
        Ok(Self { codes, parts, weights })
    }

    pub fn weight(&self, row: usize, column: usize) -> f64 {
        let Parts { format, shape, scales, .. } = &self.parts;
        let scale = scales[row * format.groups(shape.columns) + column / format.group().unwrap_or(shape.columns)];
        f64::from(format.code.value(self.codes[(row * shape.columns + column) % PATTERN_ELEMENTS])) * f64::from(scale)
    }
}

#[derive(Serialize)]
pub struct Figures {
    tflops: f64,
    /// Of the weights and their scales, and in `grouped` of all the inputs that are read.
    terabytes_per_second: f64,
    error: f64,
    #[serde(flatten)]
    tuned: Tuned,
}

impl Figures {
    /// Tunes a product of this many operations and bytes, and checks the winner.
    pub fn measure(
        session: &Session<'_>,
        rig: &Rig<'_>,
        field: Field,
        samples: &Samples,
        operations: f64,
        bytes: u64,
    ) -> Result<Self> {
        let (tuned, winner) = session.tune(rig, field, &|results| samples.check(&results.outputs()[0]).map(drop))?;
        let error = samples.check(&rig.run(&winner).map_err(Failure::new)?.outputs()[0]).map_err(Failure::new)?;
        let [tflops, terabytes_per_second] = [operations, bytes as f64].map(|count| count / tuned.microseconds / 1e6);
        Ok(Self { tflops, terabytes_per_second, error, tuned })
    }
}

impl Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { tflops, terabytes_per_second, error, tuned } = self;
        write!(
            f,
            "{:8.1} us {tflops:5.0} TFLOP/s {terabytes_per_second:5.2} TB/s  error {error:.1e}  {tuned}",
            tuned.microseconds
        )
    }
}

/// `checkpoint` gets the table after each row, since a candidate may end the process.
pub(super) fn run(
    session: &Session<'_>,
    cases: &[(Kind, Shape)],
    table: &mut Table<Figures>,
    checkpoint: &mut dyn FnMut(&Table<Figures>) -> Result<()>,
) -> Result<()> {
    files::print(format_args!("the library's low-bit products on the {}\n", session.executor.gpu().name()))?;
    for cases in cases.chunk_by(|(kind, a), (other, b)| (kind, a.n, a.k) == (other, b.n, b.k)) {
        let (kind, Shape { n, k, .. }) = cases[0];
        let layer = Layer::new(&kind.format(), weights::Shape::matrix(n, k)).map_err(Failure::new)?;
        let problems: Vec<Linear> = cases.iter().map(|&(_, shape)| kind.problem(shape, Some(&layer))).collect();
        for ((&(_, shape), problem), field) in cases.iter().zip(&problems).zip(session.build(&problems)?) {
            table.add(Some(shape), kind.name(), measure(session, &layer, problem, field))?;
            checkpoint(table)?;
            if session.is_lost() {
                return Ok(());
            }
        }
    }
    Ok(())
}

fn measure(session: &Session<'_>, layer: &Layer, problem: &Linear, field: Field) -> Result<Figures> {
    let (Linear { x, y, .. }, operands) = (problem, problem.operands());
    let contents = |operand: &Operand| match &*operand.name {
        "x" => pattern(x.dtype, 1),
        name => Linear::weight_buffer(&layer.weights, name).unwrap_or_default().to_vec(),
    };
    let patterns: Vec<Vec<u8>> = operands.iter().map(contents).collect();
    let activations: Vec<f64> = patterns[0].chunks(x.dtype.bytes() as usize).map(|bytes| x.dtype.read(bytes)).collect();
    // Weights are rounded to bf16, and then the result is.
    let samples = Samples::of(*y, 0.5f64.powi(if x.dtype == DType::F32 { 14 } else { 6 }), |row, column| {
        let activation = |k: u32| activations[x.offset(0, row, k) as usize % PATTERN_ELEMENTS];
        (0..x.columns).map(|k| activation(k) * layer.weight(column as usize, k as usize)).sum()
    });
    let bytes: usize = patterns[1..].iter().map(Vec::len).sum();
    let rig = Rig::new(&session.executor, operands, &patterns, Rig::rotations(bytes as u64), &field.plans);
    let operations = 2.0 * f64::from(y.rows) * f64::from(y.columns) * f64::from(x.columns);
    Figures::measure(session, &rig.map_err(Failure::new)?, field, &samples, operations, bytes as u64)
}

#[derive(Serialize)]
pub struct PackingTimes {
    quantize_seconds: f64,
    repack_seconds: f64,
}

impl Display for PackingTimes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "from bf16 {:.3} s, from another layout {:.3} s", self.quantize_seconds, self.repack_seconds)
    }
}

/// Packs the weights of each shape, whose M does not matter.
pub(super) fn run_packing(kinds: &[Kind], shapes: &[Shape], table: &mut Table<PackingTimes>) -> Result<()> {
    for &shape in if shapes.is_empty() { &[PACKED] } else { shapes } {
        let sizes = weights::Shape::matrix(shape.n, shape.k);
        sizes.check().map_err(Failure::new)?;
        let (mut bytes, values) =
            (warploom_harness::cpu::filled("the layer", 2 * (shape.n * shape.k) as u64, 0)?, pattern(DType::BF16, 1));
        bytes.chunks_mut(values.len()).for_each(|chunk| chunk.copy_from_slice(&values[..chunk.len()]));
        for kind in kinds_or_all(kinds).iter().filter(|&&kind| kind != Kind::TernarySplit) {
            let (floats, start) = (Floats { kind: FloatKind::BF16, bytes: &bytes }, Instant::now());
            let times = Weights::quantize(&kind.format(), sizes, Packing::default(), floats).and_then(|weights| {
                let (quantize_seconds, start) = (start.elapsed().as_secs_f64(), Instant::now());
                weights.repacked(Packing::fragments(8))?;
                Ok(PackingTimes { quantize_seconds, repack_seconds: start.elapsed().as_secs_f64() })
            });
            table.add(Some(shape), kind.name(), times.map_err(Failure::new))?;
        }
    }
    Ok(())
}
