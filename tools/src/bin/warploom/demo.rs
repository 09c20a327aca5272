//! `warploom demo`: the whole way of a kernel, with no input files.

use std::time::Instant;

use warploom::Target;
use warploom_bench::matmul::{ELEMENT_BYTES, Noise, Operands, POISON, Shape, Tile};
use warploom_emulator::sim::SimOptions;
use warploom_harness::device::{Device, Program};
use warploom_harness::failure::{Failure, Result};
use warploom_harness::files;
use warploom_lowering::launch::Argument;

/// No size is a multiple of the block's, so that the masks have work to do.
const SHAPE: Shape = Shape::new(208, 272, 336);
/// Fits the shared memory of every target.
const TILE: Tile = Tile::new(Shape::new(64, 128, 64), 4, 3);

#[derive(clap::Args)]
pub struct Command {
    /// [default: the GPU if there is one, else sim]
    #[arg(long)]
    device: Option<Choice>,
    /// The architecture to compile for [default: the GPU's, else sm_90]
    #[arg(long, value_name = "sm_NN")]
    target: Option<Target>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Choice {
    Gpu,
    Sim,
}

impl Command {
    pub fn run(self) -> Result<()> {
        let device = match self.device {
            Some(Choice::Gpu) => Device::gpu()?,
            Some(Choice::Sim) => Device::Simulator(SimOptions::default()),
            None => Device::best(SimOptions::default())?,
        };
        let target = device.target(self.target)?;
        let start = Instant::now();
        let kernel = TILE.compile(target)?;
        let milliseconds = start.elapsed().as_secs_f64() * 1e3;
        let error = run_and_check(&device, &Program::compiled(&kernel, TILE.file_name())?)?;

        let Tile { block, warps, stages } = TILE;
        files::print(format_args!(
            "kernel        bf16 matmul, {SHAPE} in blocks of {block}, {warps} warps, {stages} stages\n\
             device        {} ({target})\n\
             instruction   {}\n\
             error         {error:.1e} against float64, relative (rounding to bf16 alone gives 1.7e-3)\n\
             compile time  {milliseconds:.1} ms from Triton IR to {} lines of PTX\n",
            device.name(),
            kernel.dot_instructions().collect::<Vec<_>>().join(", "),
            kernel.ptx().lines().count(),
        ))
    }
}

fn run_and_check(device: &Device, program: &Program) -> Result<f64> {
    let noise = Noise::default();
    let operands = Operands::new(&noise, SHAPE, 0);
    let mut a = operands.a().collect::<Vec<_>>().concat();
    let mut b = operands.b().collect::<Vec<_>>().concat();
    let mut c = vec![POISON; SHAPE.m * SHAPE.n * ELEMENT_BYTES];
    let scalars = SHAPE.scalars();
    let mut arguments = Vec::from([&mut a, &mut b, &mut c].map(|bytes| Argument::Buffer(bytes)));
    arguments.extend(scalars.iter().map(|bytes| Argument::Scalar(bytes)));
    device.run(program, SHAPE.grid([TILE.block.m, TILE.block.n]), &mut arguments)?;
    let everywhere = (0..SHAPE.m).flat_map(|row| (0..SHAPE.n).map(move |column| (row, column)));
    operands.check(&c, everywhere).map_err(Failure::new)
}
