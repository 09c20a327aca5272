//! Triton's `ttg` dialect: layouts and shared memory.

use super::*;

ops! {
    $ ttg_ops;

    /// The same tensor, held by other threads.
    ConvertLayout = "ttg.convert_layout" { operands: [src: One], results: [out: One], traits: [] }
    /// Decodes two E2M1 codes from each byte, low nibble first, doubling `axis`.
    Fp4ToFp = "ttg.fp4_to_fp" { operands: [src: One], results: [out: One], attrs: [axis: u32 = "axis"], traits: [] }
    /// A new buffer in shared memory, filled with `src` if there is one.
    LocalAlloc = "ttg.local_alloc" {
        operands: [src: Optional],
        results: [out: One],
        options: [alignment: Option<u32> = "alignment"],
        traits: [ALLOCATES],
    }
    LocalDealloc = "ttg.local_dealloc" { operands: [src: One], traits: [WRITES_LOCAL] }
    LocalLoad = "ttg.local_load" { operands: [src: One, token: Optional], results: [out: One], traits: [READS_LOCAL] }
    LocalStore = "ttg.local_store" { operands: [src: One, dst: One], traits: [WRITES_LOCAL] }
    /// One slot of a buffer: drops the first dimension.
    MemDescIndex = "ttg.memdesc_index" { operands: [src: One, index: One], results: [out: One], traits: [VIEW] }
    MemDescTrans = "ttg.memdesc_trans" {
        operands: [src: One],
        results: [out: One],
        attrs: [order: Dims = "order"],
        traits: [VIEW],
    }
    MemDescReshape = "ttg.memdesc_reshape" { operands: [src: One], results: [out: One], traits: [VIEW] }
    /// Starts a masked copy into shared memory, which a later wait for its group completes.
    AsyncCopy = "ttg.async_copy_global_to_local" {
        operands: [src: One, dst: One, mask: Optional, other: Optional],
        results: [token: One],
        options: [
            cache / set_cache: CacheModifier = "cache",
            evict / set_evict: EvictionPolicy = "evict",
            is_volatile: bool = "isVolatile",
        ],
        traits: [READS_GLOBAL, WRITES_LOCAL],
    }
    /// Closes the group of the copies started since the last one.
    AsyncCommit = "ttg.async_commit_group" { operands: [tokens: Many], results: [token: One], traits: [OBSERVABLE] }
    /// Waits until at most `pending` of this thread's groups of copies are in flight.
    AsyncWait = "ttg.async_wait" {
        operands: [tokens: Many],
        results: [token: One],
        attrs: [pending: u32 = "num"],
        traits: [OBSERVABLE],
    }
}
