//! The `host` suite: what the library costs on the CPU, through its public interface.

use std::error::Error;
use std::fmt::{self, Display};
use std::path::Path;
use std::time::{Duration, Instant};

use serde::Serialize;
use warploom::cuda::cudarc::driver::DriverError;
use warploom::cuda::{CublasUse, DType, Library, Matmul, Matrix};
use warploom_harness::failure::{Failure, Result};
use warploom_harness::files;
use warploom_lowering::launch::LaunchDescription;
use warploom_runtime::{Cublas, Executor, Gpu};

use super::library::{microseconds, settings};
use super::{Table, mm};
use crate::matmul::Shape;

pub const SHAPES: [Shape; 2] = [Shape::new(16, 1024, 14336), Shape::new(3072, 5120, 5120)];
/// Too few to fill the driver's queue, which would make the host wait for the GPU.
const CALLS: usize = 100;
const BURSTS: usize = 5;

/// What the driver takes to launch this is the least that any call can take.
const EMPTY_PTX: &str = "
.version 6.3
.target sm_75
.address_size 64
.visible .entry empty(.param .u64 global_scratch, .param .u64 profiling_scratch) { ret; }
";

#[derive(Serialize)]
pub struct Figures {
    /// From nothing to a loaded kernel, by the cost model.
    first_call_milliseconds: f64,
    /// With nothing cached.
    tuning_milliseconds: f64,
    /// A first call in a library that finds both in the cache.
    cached_milliseconds: f64,
    warm_microseconds: f64,
    /// With other buffers in each call.
    moved_microseconds: f64,
    empty_launch_microseconds: f64,
    /// One call of cuBLASLt, with its algorithm chosen already.
    cublas_microseconds: Option<f64>,
    choice: String,
}

impl Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "first call {:.0} ms, tuning {:.0} ms, ", self.first_call_milliseconds, self.tuning_milliseconds)?;
        write!(f, "from the cache {:.1} ms; warm call {:.2} us, ", self.cached_milliseconds, self.warm_microseconds)?;
        write!(f, "on new buffers {:.2}, empty kernel {:.2}", self.moved_microseconds, self.empty_launch_microseconds)?;
        self.cublas_microseconds.iter().try_for_each(|time| write!(f, ", cuBLASLt {time:.2}"))?;
        write!(f, "  {}", self.choice)
    }
}

pub(super) fn run(gpu: &Gpu, shapes: &[Shape], table: &mut Table<Figures>) -> Result<()> {
    let assembler =
        settings().ptxas.map_or("the driver, whose own cache may be warm".into(), |path| path.display().to_string());
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    files::print(format_args!("host: bf16 on the {}, with {cores} cores, assembled by {assembler}\n", gpu.name()))?;
    shapes
        .iter()
        .try_for_each(|&shape| table.add(Some(shape), "bf16".into(), measure(gpu, shape).map_err(Failure::new)))
}

fn timed<T, E>(work: impl FnOnce() -> Result<T, E>) -> Result<(T, Duration), E> {
    let start = Instant::now();
    Ok((work()?, start.elapsed()))
}

/// The median microseconds of one call, which gets its number.
fn per_call<E: Error + 'static>(
    gpu: &Gpu,
    mut call: impl FnMut(usize) -> Result<(), E>,
) -> Result<f64, Box<dyn Error>> {
    let mut times = Vec::with_capacity(BURSTS * CALLS);
    for _ in 0..BURSTS {
        for number in 0..CALLS {
            times.push(timed(|| call(number))?.1);
        }
        gpu.synchronize()?;
    }
    times.sort();
    Ok(microseconds(times[times.len() / 2]))
}

fn measure(gpu: &Gpu, shape @ Shape { m, n, k }: Shape) -> Result<Figures, Box<dyn Error>> {
    let context = gpu.context();
    let matrix = |rows, columns| Matrix::new(DType::BF16, rows, columns);
    let (problem, folder) = (Matmul::new(matrix(m, k), matrix(n, k).transposed(), matrix(m, n)), tempfile::tempdir()?);
    let fresh =
        |cache: Option<&Path>| Library::builder(context).cublas(CublasUse::Never).cache(cache.map(Into::into)).build();
    let [untuned, tuner, library] = [fresh(None)?, fresh(Some(folder.path()))?, fresh(Some(folder.path()))?];
    let (_, first_call) = timed(|| untuned.prepare(&problem))?;
    let (_, tuning) = timed(|| tuner.tune(&problem))?;
    let (choice, cached) = timed(|| library.prepare(&problem))?;

    let stream = gpu.cudarc_stream();
    let zeros = |matrix: Matrix| stream.alloc_zeros::<u8>(matrix.bytes() as usize);
    let set = || Ok::<_, DriverError>((zeros(problem.a())?, zeros(problem.b())?, zeros(problem.y())?));
    let mut sets = [set()?, set()?];
    let mut call = |set: usize| {
        let (a, b, y) = &mut sets[set];
        library.mm(stream, &problem, a, b, y)
    };
    let (warm_microseconds, moved_microseconds) =
        (per_call(gpu, |_| call(0))?, per_call(gpu, |number| call(number % 2))?);
    let description =
        LaunchDescription { name: "empty".into(), num_warps: 1, num_ctas: 1, ..LaunchDescription::default() };
    let empty = gpu.load(EMPTY_PTX, &description)?;
    let launch = empty.bind([1; 3], &[])?;
    Ok(Figures {
        first_call_milliseconds: microseconds(first_call) / 1e3,
        tuning_milliseconds: microseconds(tuning) / 1e3,
        cached_milliseconds: microseconds(cached) / 1e3,
        warm_microseconds,
        moved_microseconds,
        empty_launch_microseconds: per_call(gpu, |_| launch.enqueue())?,
        cublas_microseconds: cublas_call(gpu, shape).ok(),
        choice: choice.to_string(),
    })
}

fn cublas_call(gpu: &Gpu, shape: Shape) -> Result<f64, Box<dyn Error>> {
    let executor = Executor::new(gpu.context(), settings())?;
    let plan = mm::peer(&executor, &Cublas::load(gpu)?, &mm::Type::Bf16.problem(shape))?;
    let buffers =
        plan.operands().iter().map(|operand| gpu.allocate(operand.bytes as usize)).collect::<Result<Vec<_>, _>>()?;
    per_call(gpu, |_| plan.start(gpu, &buffers))
}
