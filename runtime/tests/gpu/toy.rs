//! An operation whose candidates can be told to misbehave: `y = 2 * x`, in two launches with a workspace between them.

use std::fmt;

use serde::{Deserialize, Serialize};
use warploom_kernels::dsl::{Axis, Kernel, Params};
use warploom_kernels::{
    Access, Argument, Contents, DType, Device, Error, Launch, Matrix, Operand, Operation, Parameters, Program,
};
use warploom_runtime::{Gemm, Runnable};

const BLOCK: u32 = 128;

#[derive(Clone, Hash, PartialEq)]
pub struct Double {
    pub count: u32,
    pub candidates: Vec<Way>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Way {
    Warps(u32),
    SkipsTheLast,
    Overruns,
}

impl fmt::Display for Way {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

fn parameters(from: Argument, to: Argument, count: u32, factor: f64) -> Parameters {
    let mut parameters = Parameters::default();
    parameters.pointer("from", DType::F32, 16, from);
    parameters.pointer("to", DType::F32, 16, to);
    parameters.size("count", count, 1);
    parameters.number("factor", DType::F32, factor);
    parameters
}

impl Runnable for Double {
    /// As a column times its own first element, which must then be 1.
    fn as_gemm(&self) -> Option<Gemm> {
        let (column, b) = (Matrix::new(DType::F32, self.count, 1), Matrix::new(DType::F32, 1, 1));
        let gemm =
            Gemm { a: column, b, y: column, operands: [0, 0, 1], alpha: 2.0, tf32: false, fast_accumulation: false };
        Some(gemm)
    }

    fn without_rows(&self) -> (Self, u32) {
        (Self { count: 0, ..self.clone() }, self.count)
    }
}

impl Operation for Double {
    type Config = Way;

    fn validate(&self) -> Result<(), Error> {
        Ok(())
    }

    fn tuning_key(&self) -> String {
        "double".into()
    }

    fn code_key(&self) -> String {
        String::new()
    }

    fn operands(&self) -> Vec<Operand> {
        let bytes = 4 * u64::from(self.count);
        let operand = |name: &'static str, access| Operand::new(name, DType::F32, bytes, 16, access);
        vec![operand("x", Access::Read(Contents::SCALES)), operand("y", Access::Write)]
    }

    fn candidates(&self, _: &Device) -> Vec<Way> {
        self.candidates.clone()
    }

    fn check(&self, _: &Way, _: &Device) -> Result<(), Error> {
        Ok(())
    }

    fn programs(&self, way: &Way, _: &Device) -> Vec<Program> {
        let kernel = Kernel::new("scale", &parameters(Argument::operand(0), Argument::operand(1), 1, 1.0));
        let k = kernel.builder();
        let offsets = k.program_index(Axis::X) * BLOCK + k.arange(BLOCK);
        let inside = offsets.lt(k.param("count"));
        (k.param("to") + offsets).store_if(inside, (k.param("from") + offsets).load_if(inside) * k.param("factor"));
        let num_warps = if let Way::Warps(warps) = *way { warps } else { 4 };
        vec![Program { ir: kernel.finish(), num_warps, num_stages: 1, num_ctas: 1 }]
    }

    fn launches(&self, way: &Way, _: &Device) -> Vec<Launch> {
        let (between, grid) = (Argument::Workspace { offset: 0 }, [self.count.div_ceil(BLOCK), 1, 1]);
        let written = self.count + u32::from(*way == Way::Overruns) - u32::from(*way == Way::SkipsTheLast);
        let first = parameters(Argument::operand(0), between, self.count, 4.0);
        let second = parameters(between, Argument::operand(1), written, 0.5);
        [first, second].iter().filter(|_| self.count > 0).map(|parameters| parameters.launch(0, grid)).collect()
    }

    fn workspace_bytes(&self, way: &Way, _: &Device) -> u64 {
        4 * u64::from(self.count + u32::from(*way == Way::Overruns))
    }
}
