//! A product as the choice of a tiling sees it.

use warploom_dialect::Target;

use super::Precision;
use crate::DType;

pub const CACHE_LINE_BYTES: u32 = 128;

/// What does the multiplying.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Fma,
    MmaSync,
    Wgmma,
    Tcgen05,
}

impl Unit {
    /// What the compiler gives a large dot of `dtype`.
    pub fn of(target: Target, dtype: DType, precision: Precision) -> Self {
        match dtype {
            DType::BF16 | DType::F32 if !target.has_ampere_mma() => Self::Fma,
            DType::F32 if precision == Precision::Exact => Self::Fma,
            DType::F64 if target.has_fast_f64_mma() => Self::MmaSync,
            DType::F64 => Self::Fma,
            _ if target.has_wgmma() => Self::Wgmma,
            DType::I8 if !target.has_tcgen05_int8() => Self::MmaSync,
            _ if target.has_tcgen05() => Self::Tcgen05,
            _ => Self::MmaSync,
        }
    }

    /// Whether it reads both operands from shared memory, and so needs 64 rows and four warps.
    pub fn is_asynchronous(self) -> bool {
        matches!(self, Self::Wgmma | Self::Tcgen05)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Workload {
    pub batches: u32,
    pub m: u32,
    pub n: u32,
    pub k: u32,
    /// The type that is multiplied.
    pub dtype: DType,
    pub precision: Precision,
    /// Bits in memory for each element of A, and of B.
    pub bits: [u32; 2],
    /// Which of A and B reach shared memory through registers, because no asynchronous copy can bring them in the
    /// form that is needed.
    pub through_registers: [bool; 2],
    /// The lines of A, and of B, are a multiple of this many bytes apart, up to a cache line.
    pub line_alignment: [u32; 2],
    pub output_bytes: u32,
    /// Whether each step's products are summed apart and then added, which takes a second accumulator.
    pub promotes: bool,
    /// Whether the epilogue reads a whole tile, which passes through shared memory.
    pub reads_tile: bool,
    /// Whether the kernel can compute a tile in [parts](super::Tiling::parts).
    pub takes_parts: bool,
    /// What a [narrowed](super::Tiling::narrowed) size along M, and along N, must be a multiple of, if there can be one.
    pub narrowing_steps: [Option<u32>; 2],
}

impl Workload {
    /// An aligned product of two plain matrices.
    pub fn new([m, n, k]: [u32; 3], dtype: DType, output: DType) -> Self {
        Self {
            batches: 1,
            m,
            n,
            k,
            dtype,
            precision: Precision::Exact,
            bits: [8 * dtype.bytes(); 2],
            through_registers: [false; 2],
            line_alignment: [CACHE_LINE_BYTES; 2],
            output_bytes: output.bytes(),
            promotes: false,
            reads_tile: false,
            takes_parts: false,
            narrowing_steps: [None; 2],
        }
    }

    pub fn unit(&self, target: Target) -> Unit {
        Unit::of(target, self.dtype, self.precision)
    }

    pub fn sum_bytes(&self) -> u32 {
        self.dtype.bytes().max(4)
    }

    /// The bytes of an element as the instruction takes it.
    pub fn widened_bytes(&self, target: Target) -> u32 {
        match self.unit(target) {
            Unit::Fma => self.sum_bytes(),
            _ if self.dtype.is_fp8() && !target.has_fp8_conversions() => 2,
            _ => self.dtype.bytes(),
        }
    }

    /// Whether each f32 is cut into several narrower numbers on its way to the tensor cores.
    pub fn is_split_precision(&self) -> bool {
        self.dtype == DType::F32 && !matches!(self.precision, Precision::Exact | Precision::Tf32)
    }

    /// Whether a warp of its own drives TMA.
    pub fn has_producer(&self, target: Target) -> bool {
        target.has_wgmma() && self.through_registers == [false; 2]
    }
}
