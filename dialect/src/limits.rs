//! The sizes past which input is refused. They bound the time, memory and stack that any text can cost.

/// Bytes of text.
pub const MAX_TEXT_BYTES: usize = 256 << 20;
/// Regions inside regions, the module's own included.
pub const MAX_REGION_DEPTH: u32 = 100;
/// Types, attributes and locations inside each other, counted through aliases.
pub const MAX_ATTRIBUTE_DEPTH: u32 = 256;
/// Bytes that aliases may stand for in all, beyond [`ALIAS_BYTES_PER_BYTE`] for each byte of text.
pub const MAX_ALIAS_BYTES: u64 = 4 << 20;
pub const ALIAS_BYTES_PER_BYTE: u64 = 256;
/// Operands or results of one op.
pub const MAX_OPERANDS: usize = u16::MAX as usize;
/// Dimensions of a tensor. Sorting and flipping reshape a tensor to one dimension for each bit of its index.
pub const MAX_RANK: usize = 24;
/// Elements of a tensor, or of one slot of a buffer. Triton's limit is the same.
pub const MAX_ELEMENTS: u64 = 1 << 20;
/// Slots of a buffer.
pub const MAX_SLOTS: u32 = 1 << 10;
pub const MAX_WARPS: u32 = 64;
/// Thread blocks in a cluster.
pub const MAX_CTAS: u32 = 16;
