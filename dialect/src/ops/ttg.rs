//! Triton's `ttg` dialect: layouts and shared memory.

use super::*;

ops! {
    $ ttg_ops;

    /// The same tensor, held by other threads.
    ConvertLayout = "ttg.convert_layout" {
        operands: [src: One],
        results: [out: One],
        types: [src: Tensor, out: TensorOf(src)],
        syntax: SRC_TO_OUT,
        verify: shapes::convert_layout,
        traits: [],
    }
    /// Decodes two E2M1 codes from each byte, low nibble first, doubling `axis`.
    Fp4ToFp = "ttg.fp4_to_fp" {
        operands: [src: One],
        results: [out: One],
        attrs: [axis: u32 = "axis"],
        types: [src: Tensor, out: Tensor, out: Floats],
        syntax: SRC_TO_OUT,
        verify: shapes::fp4_to_fp,
        traits: [],
    }
    /// A new buffer in shared memory, filled with `src` if there is one.
    LocalAlloc = "ttg.local_alloc" {
        operands: [src: Optional],
        results: [out: One],
        options: [alignment: Option<u32> = "alignment"],
        types: [src: Tensor, out: SharedBuffer],
        syntax: "{src} {attrs} : {signature}",
        verify: buffers::local_alloc,
        traits: [ALLOCATES],
    }
    LocalDealloc = "ttg.local_dealloc" {
        operands: [src: One],
        types: [src: SharedBuffer],
        syntax: "{src} {attrs} : {src.ty}",
        traits: [WRITES_LOCAL],
    }
    LocalLoad = "ttg.local_load" {
        operands: [src: One, token: Optional],
        results: [out: One],
        types: [src: SharedBuffer, token: Token, out: TensorOf(src)],
        syntax: "{src}{? token {token}} {attrs} : {src.ty} -> {out.ty}",
        verify: buffers::local_load,
        traits: [READS_LOCAL],
    }
    LocalStore = "ttg.local_store" {
        operands: [src: One, dst: One],
        types: [dst: SharedBuffer, src: TensorOf(dst)],
        syntax: "{src}, {dst} {attrs} : {src.ty} -> {dst.ty}",
        verify: buffers::local_store,
        traits: [WRITES_LOCAL],
    }
    /// One slot of a buffer: drops the first dimension.
    MemDescIndex = "ttg.memdesc_index" {
        operands: [src: One, index: One],
        results: [out: One],
        types: [src: Buffer, index: I32, out: Buffer],
        syntax: "{src}[{index}] {attrs} : {src.ty} -> {out.ty}",
        verify: buffers::index,
        limits: buffers::index_limits,
        traits: [VIEW],
    }
    MemDescTrans = "ttg.memdesc_trans" {
        operands: [src: One],
        results: [out: One],
        attrs: [order: Dims = "order"],
        types: [src: SharedBuffer, out: SharedBuffer],
        syntax: SRC_TO_OUT,
        verify: buffers::trans,
        traits: [VIEW],
    }
    MemDescReshape = "ttg.memdesc_reshape" {
        operands: [src: One],
        results: [out: One],
        types: [src: SharedBuffer, out: SharedBuffer],
        syntax: SRC_TO_OUT,
        verify: buffers::reshape,
        traits: [VIEW],
    }
    /// Starts a masked copy into shared memory, which a later wait for its group completes.
    AsyncCopy = "ttg.async_copy_global_to_local" {
        operands: [src: One, dst: One, mask: Optional, other: Optional],
        results: [token: One],
        options: [
            cache / set_cache: CacheModifier = "cache",
            evict / set_evict: EvictionPolicy = "evict",
            is_volatile: bool = "isVolatile",
        ],
        types: [
            src: Tensor,
            src: Pointers,
            dst: SharedBuffer,
            mask: BoolsLike(src),
            other: PointeeOf(src),
            token: Token,
        ],
        syntax: "{src}, {dst}{? mask {mask}}{? other {other}}{? cacheModifier = {cache}}{? evictionPolicy = {evict}} \
                 {attrs} : {src.ty} -> {dst.memdesc}",
        verify: buffers::async_copy,
        traits: [READS_GLOBAL, WRITES_LOCAL],
    }
    /// Closes the group of the copies started since the last one.
    AsyncCommit = "ttg.async_commit_group" {
        operands: [tokens: Many],
        results: [token: One],
        types: [tokens: Token, token: Token],
        syntax: "{? tokens {tokens}} {attrs}",
        traits: [OBSERVABLE],
    }
    /// Waits until at most `pending` of this thread's groups of copies are in flight.
    AsyncWait = "ttg.async_wait" {
        operands: [tokens: Many],
        results: [token: One],
        attrs: [pending: u32 = "num"],
        types: [tokens: Token, token: Token],
        syntax: "{tokens} {attrs}",
        traits: [OBSERVABLE],
    }
}
