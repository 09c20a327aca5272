//! Layouts: which thread holds which element, and where an element lies in shared memory.
//!
//! The text names layouts by [`Encoding`]s. Every question about one is answered from its linear map over GF(2):
//! a [`Layout`] for tensors in registers, a [`SharedLayout`] for buffers.

mod bits;
mod cells;
mod conversion;
mod distributed;
mod encoding;
mod exchange;
mod infer;
mod linear;
mod query;
mod shared;
mod tensor_memory;
mod transfer;

pub use bits::{Bases, IndexSpace, Span, apply};
pub use cells::{CellLayout, CellTransfer, TENSOR_MEMORY_COLUMNS};
pub use conversion::{Conversion, EXCHANGE_LATENCY, Shuffles, Trade};
pub use encoding::{
    Blocked, CtaLayout, DotOperand, Encoding, EncodingKind, NvidiaMma, NvmmaShared, PaddedShared, SwizzledShared,
    TensorMemory,
};
pub use exchange::Exchange;
pub use linear::{Layout, Level};
pub use shared::SharedLayout;
pub use transfer::{Transfer, TransferKind};

/// Threads in a warp.
pub const WARP_SIZE: u32 = 32;
/// Warps in a warpgroup.
pub const GROUP_WARPS: u32 = 4;

#[cfg(test)]
mod tests;
