//! The `host` suite: what the library costs on the CPU, through its public interface.

use std::error::Error;
use std::fmt::{self, Display};
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use warploom::cuda::cudarc::driver::CudaContext;
use warploom::cuda::{CublasUse, DType, Library, Matmul, Matrix};
use warploom_runtime::Gpu;
use warploom_tools::failure::{Failure, Result};
use warploom_tools::files;

use super::Table;
use super::library::{microseconds, settings};
use crate::matmul::Shape;

pub const SHAPES: [Shape; 2] = [Shape::new(48, 5120, 13824), Shape::new(3072, 5120, 5120)];
/// Too few to fill the driver's queue, which would make the host wait for the GPU.
const CALLS: u32 = 100;
const BURSTS: usize = 5;

#[derive(Serialize)]
pub struct Figures {
    /// From nothing to a loaded kernel, by the cost model.
    first_call_milliseconds: f64,
    /// With nothing cached.
    tuning_milliseconds: f64,
    /// A first call in a library that finds both in the cache.
    cached_milliseconds: f64,
    warm_microseconds: f64,
    choice: String,
}

impl Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "first call {:.0} ms, tuning {:.0} ms, ", self.first_call_milliseconds, self.tuning_milliseconds)?;
        write!(f, "from the cache {:.1} ms, warm call {:.2} us  ", self.cached_milliseconds, self.warm_microseconds)?;
        f.write_str(&self.choice)
    }
}

pub(super) fn run(gpu: &Gpu, shapes: &[Shape], table: &mut Table<Figures>) -> Result<()> {
    let assembler =
        settings().ptxas.map_or("the driver, whose own cache may be warm".into(), |path| path.display().to_string());
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    files::print(format_args!("host: bf16 on the {}, with {cores} cores, assembled by {assembler}\n", gpu.name()))?;
    shapes.iter().try_for_each(|&shape| {
        table.add(Some(shape), "bf16".into(), measure(gpu.context(), shape).map_err(Failure::new))
    })
}

fn timed<T, E>(work: impl FnOnce() -> Result<T, E>) -> Result<(T, Duration), E> {
    let start = Instant::now();
    Ok((work()?, start.elapsed()))
}

fn measure(context: &Arc<CudaContext>, Shape { m, n, k }: Shape) -> Result<Figures, Box<dyn Error>> {
    let matrix = |rows, columns| Matrix::new(DType::BF16, rows, columns);
    let (problem, folder) = (Matmul::new(matrix(m, k), matrix(n, k).transposed(), matrix(m, n)), tempfile::tempdir()?);
    let fresh =
        |cache: Option<&Path>| Library::builder(context).cublas(CublasUse::Never).cache(cache.map(Into::into)).build();
    let [untuned, tuner, library] = [fresh(None)?, fresh(Some(folder.path()))?, fresh(Some(folder.path()))?];
    let (_, first_call) = timed(|| untuned.prepare(&problem))?;
    let (_, tuning) = timed(|| tuner.tune(&problem))?;
    let (choice, cached) = timed(|| library.prepare(&problem))?;

    let stream = context.default_stream();
    let zeros = |matrix: Matrix| stream.alloc_zeros::<u8>(matrix.bytes() as usize);
    let (a, b, mut y) = (zeros(problem.a())?, zeros(problem.b())?, zeros(problem.y())?);
    let mut bursts = [Duration::ZERO; BURSTS];
    for time in &mut bursts {
        ((), *time) = timed(|| (0..CALLS).try_for_each(|_| library.mm(&stream, &problem, &a, &b, &mut y)))?;
        stream.synchronize()?;
    }
    bursts.sort();
    Ok(Figures {
        first_call_milliseconds: microseconds(first_call) / 1e3,
        tuning_milliseconds: microseconds(tuning) / 1e3,
        cached_milliseconds: microseconds(cached) / 1e3,
        warm_microseconds: microseconds(bursts[BURSTS / 2] / CALLS),
        choice: choice.to_string(),
    })
}
