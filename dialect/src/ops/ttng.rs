//! Triton's `ttng` dialect: the tensor cores of Hopper and Blackwell.

use super::*;

ops! {
    $ ttng_ops;

    /// A dot by `wgmma`. B is in shared memory. The result of an asynchronous one may only go to another of these
    /// as its accumulator, or to a wait.
    WarpGroupDot = "ttng.warp_group_dot" {
        operands: [a: One, b: One, acc: One, use_acc: Optional],
        results: [out: One],
        options: [
            precision / set_precision: InputPrecision = "inputPrecision",
            max_imprecise_acc / set_max_imprecise_acc: u32 = "maxNumImpreciseAcc",
            is_async / set_async: bool = "isAsync",
        ],
        types: [b: SharedBuffer, use_acc: I1, out: Tensor, acc: Same(out)],
        syntax: "{a}, {b}, {acc}{?, {use_acc}} {attrs} : {a.ty} * {b.ty} -> {out.ty}",
        verify: dots::warp_group_dot,
        limits: dots::warp_group_dot_limits,
        traits: [READS_LOCAL],
    }
    /// Waits until at most `pending` asynchronous dots are in flight, and passes its operands on.
    WarpGroupDotWait = "ttng.warp_group_dot_wait" {
        operands: [inputs: Many],
        results: [outs: Many],
        attrs: [pending: u32 = "pendings"],
        types: [outs: Same(inputs)],
        syntax: "{inputs} {attrs}{? : {inputs.ty}}",
        traits: [OBSERVABLE],
    }
    /// Makes this thread's writes to shared memory visible to tensor cores and TMA.
    FenceAsyncShared = "ttng.fence_async_shared" {
        attrs: [cluster: bool = "bCluster"],
        syntax: "{attrs}",
        traits: [OBSERVABLE],
    }
    /// Every thread of the cluster waits for all others, and then sees what they wrote.
    ClusterBarrier = "ttng.cluster_barrier" { syntax: "{attrs}", traits: [OBSERVABLE] }
    /// Starts an mbarrier, each of whose phases ends with `count` arrivals and the bytes that they expect.
    InitBarrier = "ttng.init_barrier" {
        operands: [barrier: One],
        attrs: [count: u32 = "count"],
        types: [barrier: SharedBuffer],
        syntax: "{barrier}, {count} {attrs} : {barrier.ty}",
        verify: barriers::init_barrier,
        traits: [WRITES_LOCAL],
    }
    /// Ends an mbarrier, so that its memory can hold something else.
    InvalBarrier = "ttng.inval_barrier" {
        operands: [barrier: One],
        types: [barrier: SharedBuffer],
        syntax: "{barrier} {attrs} : {barrier.ty}",
        verify: barriers::on_barrier,
        traits: [WRITES_LOCAL],
    }
    /// One arrival, which keeps the phase open until `bytes` have been copied.
    BarrierExpect = "ttng.barrier_expect" {
        operands: [barrier: One, predicate: One],
        attrs: [bytes: u32 = "size"],
        types: [barrier: SharedBuffer, predicate: I1],
        syntax: "{barrier}, {bytes} {attrs}, {predicate} : {barrier.ty}",
        verify: barriers::barrier_expect,
        traits: [WRITES_LOCAL],
    }
    /// Every thread waits until the phase of this parity has ended. `deps` stay allocated until then.
    WaitBarrier = "ttng.wait_barrier" {
        operands: [barrier: One, phase: One, predicate: Optional, deps: Many],
        types: [barrier: SharedBuffer, phase: I32, predicate: I1, deps: Buffer],
        syntax: "{barrier}, {phase}{?, {predicate}}{? deps {deps}} {attrs} : {barrier.ty}{?, {deps.ty}}",
        verify: barriers::on_barrier,
        traits: [OBSERVABLE],
    }
    /// Has TMA fetch one block, and count its bytes on `barrier`. With `multicast`, each thread block of
    /// the cluster fetches a share for all, and each one's barrier counts the whole.
    TmaLoad = "ttng.async_tma_copy_global_to_local" {
        operands: [desc: One, indices: Many, barrier: One, dst: One, predicate: One],
        options: [
            cache: CacheModifier = "cache",
            evict: EvictionPolicy = "evict",
            is_volatile: bool = "isVolatile",
            multicast / set_multicast: Flag = "multicast",
        ],
        types: [desc: Descriptor, indices: I32, barrier: SharedBuffer, dst: SharedBuffer, predicate: I1],
        syntax: "{desc}[{indices}] {dst}, {barrier}, {predicate}{? cacheModifier = {cache}}\
                 {? evictionPolicy = {evict}} {attrs} : {desc.ty}, {barrier.ty} -> {dst.ty}",
        verify: barriers::tma_load,
        limits: barriers::tma_load_limits,
        traits: [READS_GLOBAL, WRITES_LOCAL],
    }
    /// Has TMA write one block. `src` must stay as it is until a wait.
    TmaStore = "ttng.async_tma_copy_local_to_global" {
        operands: [desc: One, indices: Many, src: One],
        types: [desc: Descriptor, indices: I32, src: SharedBuffer],
        syntax: "{desc}[{indices}] {src} {attrs} : {desc.ty}, {src.ty}",
        limits: barriers::tma_store_limits,
        traits: [WRITES_GLOBAL, READS_LOCAL],
    }
    /// Waits until at most `pending` stores are still reading shared memory, or with `written` still writing.
    TmaStoreWait = "ttng.async_tma_store_wait" {
        attrs: [pending: u32 = "pendings"],
        options: [written / set_written: Flag = "written"],
        syntax: "{attrs}",
        traits: [OBSERVABLE],
    }
    /// A new buffer in tensor memory.
    TmemAlloc = "ttng.tmem_alloc" {
        operands: [src: Optional],
        results: [out: One, token: Optional],
        types: [src: Tensor, out: TensorBuffer, token: Token],
        syntax: "{src} {attrs} : {signature}",
        names: ["result", "token"],
        verify: buffers::tmem_alloc,
        traits: [ALLOCATES],
    }
    TmemLoad = "ttng.tmem_load" {
        operands: [src: One, dep: Optional],
        results: [out: One, token: Optional],
        types: [src: TensorBuffer, dep: Token, out: TensorOf(src), token: Token],
        syntax: "{src}{dep.token} {attrs} : {src.ty} -> {out.ty}",
        names: ["result", "token"],
        verify: buffers::tmem_load,
        traits: [READS_LOCAL],
    }
    TmemStore = "ttng.tmem_store" {
        operands: [dst: One, dep: Optional, src: One, predicate: One],
        results: [token: Optional],
        types: [dst: TensorBuffer, dep: Token, src: TensorOf(dst), predicate: I1, token: Token],
        syntax: "{src}, {dst}{dep.token}, {predicate} {attrs} : {src.ty} -> {dst.ty}",
        verify: buffers::tmem_store,
        traits: [WRITES_LOCAL],
    }
    /// A dot by `tcgen05.mma`, into tensor memory.
    TcGen5Mma = "ttng.tc_gen5_mma" {
        operands: [
            a: One,
            b: One,
            acc: One,
            dep: Optional,
            use_acc: One,
            predicate: One,
            barriers: Many,
            barrier_predicates: Many,
        ],
        results: [token: Optional],
        options: [is_async / set_async: Flag = "is_async", two_ctas / set_two_ctas: Flag = "two_ctas"],
        types: [
            a: Buffer,
            b: Buffer,
            acc: Buffer,
            dep: Token,
            use_acc: I1,
            predicate: I1,
            barriers: SharedBuffer,
            barrier_predicates: I1,
            token: Token,
        ],
        syntax: "{a}, {b}, {acc}{dep.token}, {use_acc}, {predicate}{barriers.guarded} {attrs} \
                 : {a.ty}, {b.ty}, {acc.ty}{?, {barriers.ty}}",
        verify: dots::tc_gen5_mma,
        limits: dots::tc_gen5_mma_limits,
        traits: [READS_LOCAL, WRITES_LOCAL],
    }
    TcGen5MmaScaled = "ttng.tc_gen5_mma_scaled" {
        operands: [
            a: One,
            b: One,
            acc: One,
            dep: Optional,
            a_scale: One,
            b_scale: One,
            use_acc: One,
            predicate: One,
            barriers: Many,
            barrier_predicates: Many,
        ],
        results: [token: Optional],
        attrs: [a_format: ScaledFormat = "a_type", b_format: ScaledFormat = "b_type"],
        options: [is_async / set_async: Flag = "is_async"],
        types: [
            a: Buffer,
            b: Buffer,
            acc: Buffer,
            dep: Token,
            a_scale: Buffer,
            b_scale: Buffer,
            use_acc: I1,
            predicate: I1,
            barriers: SharedBuffer,
            barrier_predicates: I1,
            token: Token,
        ],
        syntax: "{a}, {b}, {acc}{dep.token}, {a_scale}, {b_scale}, {use_acc}, {predicate} \
                 lhs = {a_format} rhs = {b_format}{barriers.guarded} {attrs} \
                 : {a.ty}, {b.ty}, {acc.ty}, {a_scale.ty}, {b_scale.ty}{?, {barriers.ty}}",
        verify: dots::tc_gen5_mma_scaled,
        limits: dots::tc_gen5_mma_scaled_limits,
        traits: [READS_LOCAL, WRITES_LOCAL],
    }
}
