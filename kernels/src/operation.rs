//! What an executor, a cache and a tuner need to know of any problem.

use std::borrow::Cow;
use std::fmt::{Debug, Display};
use std::hash::Hash;

use serde::Serialize;
use serde::de::DeserializeOwned;
use warploom_dialect::Ir;

use crate::gemm::CostModel;
use crate::{DType, Device, Error, Footprint};

/// The workspace starts at a multiple of this many bytes.
pub const WORKSPACE_ALIGNMENT: u32 = 256;
/// How many `i32` there are at [`Argument::Counters`].
pub const COUNTERS: u32 = 4096;

/// A problem with all its sizes, types and options, and without its data.
///
/// The other methods may assume that [`validate`](Self::validate) has passed, and that a configuration comes from
/// [`candidates`](Self::candidates) or has passed [`check`](Self::check) for this problem.
pub trait Operation: Send + Sync {
    /// One way to solve the problem.
    type Config: Clone + Debug + Display + Eq + Hash + Serialize + DeserializeOwned + Send + Sync + 'static;

    /// Whether the sizes, types and options go together.
    fn validate(&self) -> Result<(), Error>;

    /// Problems with one key share a tuning result. M is bucketed in it.
    fn tuning_key(&self) -> String;

    /// Problems with one key have the same programs, given the configuration and the target. Sizes are arguments, so
    /// only their alignment is in it.
    fn code_key(&self) -> String;

    /// The buffers, in the order that [`Argument::Operand`] counts.
    fn operands(&self) -> Vec<Operand>;

    /// Configurations that are legal and fit the device, the most promising first.
    fn candidates(&self, device: &Device) -> Vec<Self::Config>;

    /// Whether a configuration from elsewhere is legal and fits.
    fn check(&self, config: &Self::Config, device: &Device) -> Result<(), Error>;

    /// To be compiled with dependent launch and host tensor maps.
    fn programs(&self, config: &Self::Config, device: &Device) -> Vec<Program>;

    /// To be run in order, on one stream. An empty output has none.
    fn launches(&self, config: &Self::Config, device: &Device) -> Vec<Launch>;

    /// Scratch memory for one call. It may hold anything at the start.
    fn workspace_bytes(&self, config: &Self::Config, device: &Device) -> u64;

    /// What the cost model expects of a configuration. Benchmarks record it beside what they measure.
    fn predicted_microseconds(&self, _config: &Self::Config, _model: &CostModel) -> Option<f64> {
        None
    }

    /// The cost model's choice.
    fn pick(&self, device: &Device) -> Result<Self::Config, Error> {
        let none = || Error::NoCandidate { problem: self.tuning_key(), target: device.target.to_string() };
        self.candidates(device).into_iter().next().ok_or_else(none)
    }
}

/// One buffer of an operation.
#[derive(Clone, Debug, PartialEq)]
pub struct Operand {
    pub name: Cow<'static, str>,
    pub dtype: DType,
    /// From the first element to the end of the last. A buffer of no bytes may have any address.
    pub bytes: u64,
    /// The programs take the address to be a multiple of this.
    pub alignment: u32,
    pub access: Access,
    pub footprint: Footprint,
    /// Whether this input may be the output itself, at the same address. No other overlap with an output is allowed.
    pub may_be_output: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Access {
    /// With what a tuner should put in a stand-in.
    Read(Contents),
    /// Gaps between its rows are left as they are.
    Write,
}

/// Valid and typical contents of an input.
#[derive(Clone, Debug, PartialEq)]
pub enum Contents {
    /// Random values from `low` to `high`, rounded to the operand's type.
    Uniform { low: f64, high: f64 },
    /// Random bytes.
    Bits,
    /// Exactly these bytes.
    Exact(Vec<u8>),
}

impl Contents {
    /// Factors of a product: floats around zero, or any integers.
    pub fn numbers(dtype: DType) -> Self {
        if dtype.is_float() { Self::Uniform { low: -2.0, high: 2.0 } } else { Self::Bits }
    }

    pub const SCALES: Self = Self::Uniform { low: 0.25, high: 1.0 };
}

impl Operand {
    /// One with no gaps.
    pub fn new(name: &'static str, dtype: DType, bytes: u64, alignment: u32, access: Access) -> Self {
        Self { name: name.into(), dtype, bytes, alignment, access, footprint: Footprint::Whole, may_be_output: false }
    }

    /// Whether a buffer of `bytes` at `address` can be this operand.
    pub fn check(&self, address: u64, bytes: u64) -> Result<(), Error> {
        if bytes < self.bytes {
            return Err(Error::BufferTooSmall { operand: self.name.to_string(), needed: self.bytes, given: bytes });
        }
        if self.bytes > 0 && !address.is_multiple_of(self.alignment.into()) {
            return Err(Error::Misaligned { operand: self.name.to_string(), alignment: self.alignment, address });
        }
        Ok(())
    }
}

/// One kernel in Triton's IR, with the options to compile it with.
#[derive(Clone, Debug)]
pub struct Program {
    pub ir: Ir,
    pub num_warps: u32,
    pub num_stages: u32,
    pub num_ctas: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Launch {
    /// An index into [`Operation::programs`].
    pub program: usize,
    /// In programs, which are clusters if `num_ctas` is above 1.
    pub grid: [u32; 3],
    /// One for each parameter of the kernel.
    pub arguments: Vec<Argument>,
    pub only_without_counters: bool,
}

/// The addresses of a call's memory beside its operands.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scratch {
    pub workspace: u64,
    pub counters: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Argument {
    /// The address `offset` bytes into one of [`Operation::operands`].
    Operand {
        index: usize,
        offset: u64,
    },
    /// The address `offset` bytes into the workspace.
    Workspace {
        offset: u64,
    },
    /// The address of words that are zero when a launch starts, and again when it ends. A call may have none.
    Counters,
    /// The `i32` 1 if it has them, and else 0.
    HasCounters,
    I32(i32),
    I64(i64),
    F32(f32),
    F64(f64),
}

impl Argument {
    /// The start of an operand.
    pub const fn operand(index: usize) -> Self {
        Self::Operand { index, offset: 0 }
    }

    /// The value in the low bytes of a word, and the number of those bytes.
    pub fn bits(self, operands: &[u64], scratch: Scratch) -> (u64, usize) {
        match self {
            Self::Operand { index, offset } => (operands[index].wrapping_add(offset), 8),
            Self::Workspace { offset } => (scratch.workspace.wrapping_add(offset), 8),
            Self::Counters => (scratch.counters.unwrap_or(0), 8),
            Self::HasCounters => (scratch.counters.is_some().into(), 4),
            Self::I32(value) => (value.cast_unsigned().into(), 4),
            Self::I64(value) => (value.cast_unsigned(), 8),
            Self::F32(value) => (value.to_bits().into(), 4),
            Self::F64(value) => (value.to_bits(), 8),
        }
    }
}
