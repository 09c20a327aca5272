//! The `dense` suite: the bundled matmul on the GPU. A kernel is timed only after its result has been checked.

use std::fmt::{self, Display};
use std::path::PathBuf;
use std::str::FromStr;

use serde::Serialize;
use warploom::Target;
use warploom_harness::device::Program;
use warploom_harness::failure::{Failure, Result};
use warploom_harness::files;
use warploom_runtime::{self as runtime, Buffer, DeviceArgument, Gpu, Timer};

use super::Table;
use crate::matmul::{self, ELEMENT_BYTES, Noise, Operands, POISON, Shape, Tile};

pub const SHAPES: [Shape; 4] = [
    Shape::new(8192, 8192, 8192),
    Shape::new(4096, 4096, 4096),
    Shape::new(2048, 28672, 4096),
    Shape::new(2048, 4096, 14336),
];
/// Entries of C that are compared with float64, besides the corners.
const SAMPLES: usize = 1024;

/// A kernel that was built elsewhere.
#[derive(Clone)]
pub struct Variant {
    grid: Grid,
    path: PathBuf,
}

#[derive(Clone, Copy)]
enum Grid {
    /// One program for each block of C with this many rows and columns.
    Blocks([usize; 2]),
    /// One for each multiprocessor, as the corpus's `persistent_matmul` has. It takes no strides.
    Persistent,
}

impl FromStr for Variant {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let grid = |word| {
            if word == "persistent" { Some(Grid::Persistent) } else { matmul::sizes(word, 'x').map(Grid::Blocks) }
        };
        let variant = text.split_once('=').and_then(|(word, path)| Some(Self { grid: grid(word)?, path: path.into() }));
        variant.ok_or("a variant is a block of C and a file, like 128x256=K.ptx, or persistent=K.ptx")
    }
}

#[derive(Serialize)]
pub struct Figures {
    microseconds: f64,
    tflops: f64,
    error: f64,
    registers: u32,
    local_bytes: u32,
}

impl Display for Figures {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { microseconds, tflops, error, registers, local_bytes } = self;
        write!(f, "{microseconds:9.1} us {tflops:6.0} TFLOP/s   error {error:.1e}, ")?;
        write!(f, "{registers} registers, {local_bytes} local bytes")
    }
}

struct Candidate<'gpu> {
    label: String,
    grid: Grid,
    kernel: Result<runtime::Kernel<'gpu>>,
}

pub(super) fn run(
    gpu: &Gpu,
    target: Target,
    shapes: &[Shape],
    tiles: &[Tile],
    variants: &[Variant],
) -> Result<Table<Figures>> {
    files::print(format_args!("dense: bf16 matmul on the {} ({target})\n", gpu.name()))?;
    let compiled = tiles.iter().map(|tile| Candidate {
        label: tile.to_string(),
        grid: Grid::Blocks([tile.block.m, tile.block.n]),
        kernel: tile.compile(target).and_then(|kernel| Program::compiled(&kernel, tile.file_name())?.load(gpu)),
    });
    let prebuilt = variants.iter().map(|Variant { grid, path }| Candidate {
        label: path.display().to_string(),
        grid: *grid,
        kernel: Program::read(path).and_then(|program| program.load(gpu)),
    });
    let candidates: Vec<_> = compiled.chain(prebuilt).collect();

    let (noise, timer) = (Noise::default(), Timer::new(gpu).map_err(Failure::new)?);
    let mut table = Table::new(Some(gpu), target);
    for &shape in shapes {
        let mut workload = Workload::new(gpu, &noise, shape).map_err(Failure::new);
        for Candidate { label, grid, kernel } in &candidates {
            let figures = match (kernel.as_ref(), workload.as_mut()) {
                (Ok(kernel), Ok(workload)) => workload.measure(kernel, *grid, &timer).map_err(Failure::new),
                (Err(failure), _) => Err(failure.clone()),
                (_, Err(failure)) => Err(failure.clone()),
            };
            table.add(Some(shape), label.clone(), figures)?;
        }
    }
    Ok(table)
}

/// Several products of one shape, on the device.
struct Workload<'a> {
    gpu: &'a Gpu,
    shape: Shape,
    products: Vec<Product<'a>>,
    /// Receives the C that is checked.
    result: Vec<u8>,
}

struct Product<'a> {
    operands: Operands<'a>,
    /// A, B and C.
    buffers: [Buffer<'a>; 3],
}

impl<'a> Workload<'a> {
    fn new(gpu: &'a Gpu, noise: &'a Noise, shape: Shape) -> Result<Self, runtime::Error> {
        let Shape { m, n, k } = shape;
        let count = super::rotations((m + n) * k * ELEMENT_BYTES);
        let products = (0..count as u64).map(|seed| {
            let operands = Operands::new(noise, shape, seed);
            let (a, b) = (upload(gpu, m * k, operands.a())?, upload(gpu, n * k, operands.b())?);
            Ok(Product { operands, buffers: [a, b, gpu.allocate(m * n * ELEMENT_BYTES)?] })
        });
        let products = products.collect::<Result<_, runtime::Error>>()?;
        Ok(Self { gpu, shape, products, result: vec![0; m * n * ELEMENT_BYTES] })
    }

    fn measure(
        &mut self,
        kernel: &runtime::Kernel<'_>,
        grid: Grid,
        timer: &Timer<'_>,
    ) -> Result<Figures, Box<dyn std::error::Error>> {
        let scalars = self.shape.scalars();
        let (grid, scalars) = match grid {
            Grid::Blocks(block) => (self.shape.grid(block), &scalars[..]),
            Grid::Persistent => ([self.gpu.device(None)?.sms, 1, 1], &scalars[..3]),
        };
        let launches = self.products.iter().map(|product| {
            let buffers = product.buffers.iter().map(DeviceArgument::Buffer);
            let arguments: Vec<_> = buffers.chain(scalars.iter().map(|bytes| DeviceArgument::Scalar(bytes))).collect();
            kernel.bind(grid, &arguments)
        });
        let launches = launches.collect::<Result<Vec<_>, _>>()?;

        let Product { operands, buffers: [_, _, c] } = &self.products[0];
        c.fill(POISON)?;
        launches[0].enqueue()?;
        self.gpu.synchronize()?;
        c.read(0, &mut self.result)?;
        let error = operands.check(&self.result, sample_positions(self.shape))?;

        let microseconds = timer.median(&launches)?.as_secs_f64() * 1e6;
        let Shape { m, n, k } = self.shape;
        let (registers, local_bytes) = kernel.registers_and_local_bytes()?;
        Ok(Figures { microseconds, tflops: (2 * m * n * k) as f64 / microseconds / 1e6, error, registers, local_bytes })
    }
}

fn upload<'gpu, 'host>(
    gpu: &'gpu Gpu,
    elements: usize,
    mut pieces: impl Iterator<Item = &'host [u8]>,
) -> Result<Buffer<'gpu>, runtime::Error> {
    let buffer = gpu.allocate(elements * ELEMENT_BYTES)?;
    pieces.try_fold(0, |offset, piece| buffer.write(offset, piece).map(|()| offset + piece.len()))?;
    Ok(buffer)
}

fn sample_positions(Shape { m, n, .. }: Shape) -> impl Iterator<Item = (usize, usize)> {
    let mut rng = fastrand::Rng::with_seed(0);
    let corners = [(0, 0), (0, n - 1), (m - 1, 0), (m - 1, n - 1)];
    corners.into_iter().chain((0..SAMPLES).map(move |_| (rng.usize(..m), rng.usize(..n))))
}
