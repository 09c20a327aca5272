//! Every pass, declared once: its flag, its help, its options and the function behind it.

#[macro_use]
mod declare;
mod options;

use warploom_dialect::{Diagnostic, Ir};

use declare::Outcome;
pub use declare::{Needs, PassInfo};
pub use options::{Capability, OptionInfo, OptionList};

use crate::*;

passes! {
    /// Records the launch on the module, and gives every tensor a blocked layout
    ToGpu {
        target: Capability = "cuda:90",
        num_warps: u32 = "4",
        threads_per_warp: u32 = "32",
        num_ctas: u32 = "1",
    } = "convert-triton-to-tritongpu", Any,
        |ir, _| to_gpu::run(ir, &to_gpu::Options { capability: target.0, num_warps, threads_per_warp, num_ctas });

    /// Lays out each load, store and atomic for wide accesses to consecutive addresses
    Coalesce = "tritongpu-coalesce", Ttgir, |ir, _| coalesce::run(ir);

    /// Puts dots on tensor cores, choosing instructions and layouts as Triton 3.5.1 does
    AccelerateMatmul { exact_numerics: bool = "false", tcgen05: bool = "true" } = "tritongpu-accelerate-matmul", Any,
        |ir, diagnostics| accelerate_matmul::run(ir, accelerate_matmul::Options { exact_numerics, tcgen05 }, diagnostics);
}
