//! The `mm` and `models` suites: the library's dense products, tuned, with cuBLAS beside them on the same buffers.

pub mod check;
pub mod shapes;

use std::fmt::{self, Display};
use std::sync::Arc;

use serde::Serialize;
use warploom_harness::failure::{Failure, Result, note};
use warploom_harness::files;
use warploom_kernels::dense::Matmul;
use warploom_kernels::gemm::Accumulation;
use warploom_kernels::{DType, Matrix, Operation};
use warploom_runtime::tuner::Rig;
use warploom_runtime::{Cublas, Error, Executor, Gemm, Origin, Plan, Runnable};

use super::Table;
use super::library::{Field, Session, Tuned};
use crate::matmul::Shape;
use check::Samples;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Type {
    /// To bf16
    Bf16,
    /// The same with N contiguous in B, as in the gradient of a layer's input
    Bf16Nn,
    /// The same with M contiguous in A too, as in the gradient of its weights
    Bf16Tn,
    /// To bf16, with fast accumulation
    E4m3,
    /// To i32
    Int8,
    /// Exact
    F32,
}

impl Type {
    fn name(self) -> &'static str {
        match self {
            Self::Bf16 => "bf16",
            Self::Bf16Nn => "bf16-nn",
            Self::Bf16Tn => "bf16-tn",
            Self::E4m3 => "e4m3",
            Self::Int8 => "int8",
            Self::F32 => "f32",
        }
    }

    /// A linear layer: both factors have K contiguous, unless the type says otherwise.
    pub fn problem(self, Shape { m, n, k }: Shape) -> Matmul {
        let (input, output) = match self {
            Self::Bf16 | Self::Bf16Nn | Self::Bf16Tn => (DType::BF16, DType::BF16),
            Self::E4m3 => (DType::E4M3, DType::BF16),
            Self::Int8 => (DType::I8, DType::I32),
            Self::F32 => (DType::F32, DType::F32),
        };
        let [m, n, k] = [m, n, k].map(|size| size as u32);
        let a = if self == Self::Bf16Tn { Matrix::new(input, k, m).transposed() } else { Matrix::new(input, m, k) };
        let has_rows_of_n = matches!(self, Self::Bf16Nn | Self::Bf16Tn);
        let b = if has_rows_of_n { Matrix::new(input, k, n) } else { Matrix::new(input, n, k).transposed() };
        let y = Matrix::new(output, m, n);
        Matmul { accumulation: Accumulation::Fast, ..Matmul::new(a, b, y) }
    }
}

/// The products of `mm`, or of `models`, unless the types or the shapes are given.
pub fn cases(of_models: bool, types: &[Type], shapes: &[Shape]) -> Vec<(Type, Shape)> {
    let usual: &[Type] = if of_models { &[Type::Bf16] } else { &[Type::Bf16, Type::E4m3, Type::Int8, Type::F32] };
    let shapes_of = |ty| match ty {
        _ if !shapes.is_empty() => shapes,
        _ if of_models => &shapes::MODELS,
        Type::F32 => &shapes::F32,
        _ => &shapes::DENSE,
    };
    let types = if types.is_empty() { usual } else { types };
    types.iter().flat_map(|&ty| shapes_of(ty).iter().map(move |&shape| (ty, shape))).collect()
}

#[derive(Serialize)]
pub struct Figures {
    tflops: f64,
    error: f64,
    cublas_microseconds: Option<f64>,
    /// Why cuBLAS has no time, or that its result is not ours.
    #[serde(skip_serializing_if = "Option::is_none")]
    cublas_remark: Option<String>,
    #[serde(flatten)]
    tuned: Tuned,
}

impl Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { tflops, cublas_microseconds, cublas_remark, tuned, .. } = self;
        write!(f, "{:8.1} us {tflops:5.0} TFLOP/s  ", tuned.microseconds)?;
        if let Some(theirs) = cublas_microseconds {
            write!(f, "cuBLAS {theirs:7.1} us  {:.3}x  ", theirs / tuned.microseconds)?;
        }
        write!(f, "{tuned}")?;
        cublas_remark.iter().try_for_each(|remark| write!(f, "  [{remark}]"))
    }
}

/// `checkpoint` gets the table after each row, since a candidate may end the process.
pub(super) fn run(
    session: &Session<'_>,
    cases: &[(Type, Shape)],
    table: &mut Table<Figures>,
    checkpoint: &mut dyn FnMut(&Table<Figures>) -> Result<()>,
) -> Result<()> {
    let cublas = Cublas::load(session.executor.gpu()).inspect_err(|error| note(format_args!("warning: {error}"))).ok();
    let peer = cublas.as_ref().map_or(String::new(), |cublas| format!(", beside cuBLASLt {}", cublas.version()));
    files::print(format_args!("the library's matmul on the {}{peer}\n", session.executor.gpu().name()))?;
    let problems: Vec<_> = cases.iter().map(|&(ty, shape)| ty.problem(shape)).collect();
    for ((&(ty, shape), problem), field) in cases.iter().zip(&problems).zip(session.build(&problems)?) {
        table.add(Some(shape), ty.name().into(), measure(session, cublas.as_ref(), problem, field))?;
        checkpoint(table)?;
        if session.is_lost() {
            break;
        }
    }
    clap::ValueEnum::value_variants().iter().try_for_each(|ty: &Type| summarize(table, ty.name()))
}

fn measure(session: &Session<'_>, cublas: Option<&Arc<Cublas>>, problem: &Matmul, field: Field) -> Result<Figures> {
    let Matmul { a, b, y, .. } = *problem;
    let patterns = [check::pattern(a.dtype, 1), check::pattern(b.dtype, 2), Vec::new()];
    let samples = Samples::new(problem, &patterns);
    let peer = cublas.map(|cublas| peer(&session.executor, cublas, problem));
    let (plans, sets) = (field.plans.iter().chain(peer.iter().flatten()), Rig::rotations(a.bytes() + b.bytes()));
    let rig = Rig::new(&session.executor, problem.operands(), &patterns, sets, plans).map_err(Failure::new)?;

    let (tuned, winner) = session.tune(&rig, field, &|results| samples.check(&results.outputs()[0]).map(drop))?;
    let ours = rig.run(&winner).map_err(Failure::new)?;
    let error = samples.check(&ours.outputs()[0]).map_err(Failure::new)?;
    let compare = |peer: Result<Plan, Error>| -> Result<_> {
        let (agrees, peer) =
            peer.and_then(|peer| Ok((rig.agree(&rig.run(&peer)?, &ours)?, peer))).map_err(Failure::rendered)?;
        Ok((Some(session.time(&rig, &peer)?), (!agrees).then(|| "its result differs from cuBLAS's".into())))
    };
    let (cublas_microseconds, cublas_remark) =
        peer.map_or(Ok((None, None)), compare).unwrap_or_else(|failure| (None, Some(failure.to_string())));
    let operations = 2.0 * f64::from(y.rows) * f64::from(y.columns) * f64::from(a.columns);
    Ok(Figures { tflops: operations / tuned.microseconds / 1e6, error, cublas_microseconds, cublas_remark, tuned })
}

pub fn peer(executor: &Executor, cublas: &Arc<Cublas>, problem: &Matmul) -> Result<Plan, Error> {
    let gemm = problem.as_gemm().expect("the benchmark's products are plain");
    // As the buffers are, and as PyTorch would tell it.
    let [a, b, y] = [gemm.a, gemm.b, gemm.y].map(|matrix| Matrix { alignment: 256, ..matrix });
    Ok(executor.plan_external(problem, Cublas::NAME, cublas.prepare(Gemm { a, b, y, ..gemm })?, Origin::Tuning))
}

fn summarize(table: &Table<Figures>, name: &str) -> Result<()> {
    let rows: Vec<_> = table.measured().filter(|&(kernel, _)| kernel == name).map(|(_, figures)| figures).collect();
    let mean = |ratios: &[f64]| (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
    let speed = Vec::from_iter(rows.iter().filter_map(|row| Some(row.cublas_microseconds? / row.tuned.microseconds)));
    if let Some(least) = speed.iter().copied().reduce(f64::min) {
        let (mean, count) = (mean(&speed), speed.len());
        files::print(format_args!(
            "{name}: {mean:.3}x cuBLAS as the geometric mean of {count}, and at least {least:.3}x\n"
        ))?;
    }
    let loss = Vec::from_iter(rows.iter().map(|row| row.tuned.untuned_microseconds / row.tuned.microseconds));
    let Some(most) = loss.iter().copied().reduce(f64::max) else { return Ok(()) };
    let [mean, most] = [mean(&loss), most].map(|ratio| 100.0 * (ratio - 1.0));
    files::print(format_args!("{name}: the untuned pick takes {mean:.1}% longer, and at most {most:.1}%\n"))
}
