//! What each GPU generation allows.

use std::fmt;
use std::str::FromStr;

/// A GPU that PTX can be written for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    /// Compute capability times ten: 90 for Hopper.
    pub capability: u32,
    /// The most dynamic shared memory that one thread block can opt in to, in bytes.
    pub shared_memory: u32,
    /// The name in `.target`. A trailing `a` opts in to instructions that later GPUs do not have.
    pub ptx_name: &'static str,
    /// The first PTX version that has this target. Some instructions need a later one.
    pub ptx_version: (u32, u32),
}

const fn target(capability: u32, shared_kib: u32, ptx_name: &'static str, ptx_version: (u32, u32)) -> Target {
    Target { capability, shared_memory: shared_kib * 1024, ptx_name, ptx_version }
}

impl Target {
    pub const ALL: [Target; 10] = [
        target(75, 64, "sm_75", (6, 3)),
        target(80, 163, "sm_80", (7, 0)),
        target(86, 99, "sm_86", (7, 1)),
        target(89, 99, "sm_89", (7, 8)),
        target(90, 227, "sm_90a", (8, 0)),
        target(100, 227, "sm_100a", (8, 6)),
        target(103, 227, "sm_103a", (8, 8)),
        target(110, 227, "sm_110a", (9, 0)),
        target(120, 99, "sm_120a", (8, 7)),
        target(121, 99, "sm_121a", (8, 8)),
    ];

    pub fn from_capability(capability: u32) -> Option<Target> {
        Self::ALL.into_iter().find(|target| target.capability == capability)
    }

    /// How many thread blocks with this much shared memory fit in a multiprocessor. Each takes 1 KiB more.
    pub fn blocks_fitting(self, shared_bytes: u64) -> u32 {
        ((u64::from(self.shared_memory) + 1024) / (shared_bytes.next_multiple_of(128) + 1024)) as u32
    }

    /// `redux.sync` on 32-bit integers.
    pub fn has_redux(self) -> bool {
        self.capability >= 80
    }

    pub fn has_cp_async(self) -> bool {
        self.capability >= 80
    }

    /// Tensor cores that take tf32 and bf16.
    pub fn has_tf32(self) -> bool {
        self.capability >= 80
    }

    /// Conversions to bf16, and `fma`, `min` and `max` on it.
    pub fn has_bf16(self) -> bool {
        self.capability >= 80
    }

    /// `add`, `sub`, `mul` and `setp` on bf16.
    pub fn has_bf16_arithmetic(self) -> bool {
        self.capability >= 90
    }

    /// `mma.sync` in the shapes with 16 rows and 32 bytes of K, and on f64. Turing's have 16 bytes, of f16 or int8.
    pub fn has_ampere_mma(self) -> bool {
        self.capability >= 80
    }

    /// Tensor cores that are worth using for f64.
    pub fn has_fast_f64_mma(self) -> bool {
        matches!(self.capability, 80 | 90) || self.has_tcgen05()
    }

    /// `mma.sync` that multiplies blocks of its operands by scales.
    pub fn has_block_scaled_mma(self) -> bool {
        matches!(self.capability, 120 | 121)
    }

    /// The f64 shapes with 16 rows, which run at twice the rate of `m8n8k4`.
    pub fn has_wide_f64_mma(self) -> bool {
        self.capability >= 90
    }

    pub fn has_fp8_conversions(self) -> bool {
        self.capability >= 89
    }

    pub fn has_stmatrix(self) -> bool {
        self.capability >= 90
    }

    pub fn has_wgmma(self) -> bool {
        self.capability == 90
    }

    /// TMA, and the mbarriers that count its bytes.
    pub fn has_tma(self) -> bool {
        self.capability >= 90
    }

    /// A TMA load that names `.shared::cluster` becomes a call into the driver's code, and one that names `.shared::cta` does not.
    pub fn emulates_cluster_copies(self) -> bool {
        matches!(self.capability, 120 | 121)
    }

    /// Atomic adds of bf16, and of several floats at once.
    pub fn has_vector_atomics(self) -> bool {
        self.capability >= 90
    }

    /// Tensor memory, and the tensor cores that accumulate in it.
    pub fn has_tcgen05(self) -> bool {
        matches!(self.capability, 100 | 103 | 110)
    }

    pub fn has_tcgen05_int8(self) -> bool {
        matches!(self.capability, 100 | 110)
    }

    /// A kernel can start before the one before it has ended.
    pub fn has_dependent_launch(self) -> bool {
        self.capability >= 90
    }

    pub fn has_clusters(self) -> bool {
        self.capability >= 90
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "sm_{}", self.capability)
    }
}

impl FromStr for Target {
    type Err = String;

    /// Reads `sm_90`, `sm_90a`, `90` or `cuda:90`.
    fn from_str(text: &str) -> Result<Self, String> {
        let number = ["sm_", "cuda:"].iter().find_map(|prefix| text.strip_prefix(prefix)).unwrap_or(text);
        number.strip_suffix('a').unwrap_or(number).parse().ok().and_then(Self::from_capability).ok_or_else(|| {
            let known = Self::ALL.map(|target| target.to_string()).join(", ");
            format!("unknown target '{text}'; the targets are {known}")
        })
    }
}
