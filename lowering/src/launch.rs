//! What a launcher must know about a kernel, and the arguments that it passes.
//!
//! The ABI is Triton's: the kernel's own parameters in order, then a global scratch pointer and a profiling scratch
//! pointer. Shared memory is dynamic, and the grid counts clusters.

use serde::{Deserialize, Serialize};

/// The contents of `K.json`. The field names are those of Triton's kernel metadata.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LaunchDescription {
    /// The name of the PTX entry.
    pub name: String,
    pub num_warps: u32,
    /// Thread blocks in one cluster.
    pub num_ctas: u32,
    /// Bytes of dynamic shared memory.
    pub shared: u32,
    /// Bytes of global scratch memory for each thread block.
    pub global_scratch_size: u32,
    pub global_scratch_align: u32,
    /// The kernel's own parameters. Triton's metadata has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub params: Option<Vec<Param>>,
}

/// One parameter of a kernel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Param {
    /// The name in the source, if the IR kept it.
    pub name: Option<String>,
    /// The type of the scalar or of the pointee, as the IR spells it: `i32`, `bf16`, `f8E4M3FN`.
    pub element: String,
    pub pointer: bool,
    /// The kernel was compiled on the promise that the value, or the address, is a multiple of this.
    pub divisibility: u64,
}

/// A value passed to a kernel from host memory.
#[derive(Debug)]
pub enum Argument<'a> {
    /// Passed by address. Holds the kernel's writes after the launch.
    Buffer(&'a mut [u8]),
    /// Passed by value, little-endian.
    Scalar(&'a [u8]),
}
