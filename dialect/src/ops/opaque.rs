//! Ops that Warploom reads, verifies and prints, but neither compiles nor interprets.
//!
//! Each has the trait `OPAQUE`, so [`verify`](crate::verify) refuses it and no lowering ever sees one. The passes that
//! need no knowledge of an op go by the effects that are declared here.

use super::*;

ops! {
    $ opaque_ops;

    /// An op of a dialect that Warploom does not know. It may do anything.
    Unregistered = "builtin.unregistered" {
        operands: [inputs: Many],
        results: [outs: Many],
        attrs: [spelling: Symbol = "$name"],
        options: [properties: Option<Attr> = "$properties"],
        verify: opaque::unregistered,
        traits: [OPAQUE, ANY_REGIONS, READS_GLOBAL, WRITES_GLOBAL, READS_LOCAL, WRITES_LOCAL, ALLOCATES, OBSERVABLE],
    }

    /// A box of a buffer, which starts at `offsets`.
    MemDescSubslice = "ttg.memdesc_subslice" {
        operands: [src: One],
        results: [out: One],
        attrs: [offsets: Dims = "offsets"],
        types: [src: SharedBuffer, out: SharedBuffer],
        syntax: "{src}[{offsets.list}] {attrs} : {src.ty} -> {out.ty}",
        verify: opaque::subslice,
        traits: [OPAQUE, VIEW],
    }
    /// The same bytes, as a buffer of another type.
    MemDescReinterpret = "ttg.memdesc_reinterpret" {
        operands: [src: One],
        results: [out: One],
        types: [src: Buffer, out: Buffer],
        syntax: SRC_TO_OUT,
        traits: [OPAQUE, VIEW],
    }
    /// Whether one stage of a pipelined loop has work on this trip.
    PredicateStage = "ttg.predicate_stage" {
        operands: [counter: One, upper: One, step: One],
        results: [out: One],
        attrs: [last_stage: u32 = "maxStage", stage: u32 = "stage"],
        types: [counter: Int, upper: Same(counter), step: Same(counter), out: I1],
        syntax: "{counter}, {upper}, {step} maxStage {last_stage} stage {stage} {attrs} : {counter.ty} -> {out.ty}",
        traits: [OPAQUE],
    }
    /// Ops that Triton's pipeliner has yet to put under `predicate`.
    Mask = "ttg.mask" {
        operands: [predicate: One],
        results: [outs: Many],
        regions: [body],
        types: [predicate: I1],
        verify: opaque::mask,
        traits: [OPAQUE, OBSERVABLE],
    }
    MaskReturn = "ttg.mask.return" {
        operands: [values: Many],
        syntax: "{values} {attrs}{? : {values.ty}}",
        verify: opaque::mask_return,
        traits: [OPAQUE, TERMINATOR],
    }
    /// Global memory that each program has to itself.
    GlobalScratchAlloc = "ttg.global_scratch_alloc" {
        results: [out: One],
        attrs: [bytes: u32 = "nbytes", alignment: u32 = "alignment"],
        types: [out: Pointer],
        syntax: "{attrs} : {out.ty}",
        traits: [OPAQUE, ALLOCATES],
    }
    /// Triton's warp specialization. The module's warps run `default`, while further warps run each partition. The
    /// partitions stand in the one op of `holder`, and see nothing from outside but `captures`.
    WarpSpecialize = "ttg.warp_specialize" {
        operands: [captures: Many],
        results: [outs: Many],
        attrs: [warps: Dims = "partitionNumWarps"],
        options: [
            first_warps: Option<Dims> = "warpGroupStartIds",
            requested_registers: Option<Dims> = "requestedRegisters",
            actual_registers: Option<Dims> = "actualRegisters",
        ],
        regions: [default, holder],
        custom: WARP_SPECIALIZE,
        verify: opaque::warp_specialize,
        traits: [OPAQUE, OBSERVABLE],
    }
    WarpPartitions = "ttg.warp_specialize.partitions" {
        verify: opaque::warp_partitions,
        traits: [OPAQUE, ANY_REGIONS, ISOLATED, TERMINATOR],
    }
    WarpYield = "ttg.warp_yield" {
        operands: [values: Many],
        syntax: "{values} {attrs}{? : {values.ty}}",
        verify: opaque::warp_yield,
        traits: [OPAQUE, TERMINATOR],
    }
    WarpReturn = "ttg.warp_return" { syntax: "{attrs}", verify: opaque::warp_return, traits: [OPAQUE, TERMINATOR] }

    /// The two halves of a barrier among the thread blocks of a cluster.
    ClusterArrive = "ttng.cluster_arrive" {
        attrs: [relaxed: bool = "relaxed"],
        syntax: "{attrs}",
        traits: [OPAQUE, OBSERVABLE],
    }
    ClusterWait = "ttng.cluster_wait" { syntax: "{attrs}", traits: [OPAQUE, OBSERVABLE] }
    /// `count` arrivals at an mbarrier.
    ArriveBarrier = "ttng.arrive_barrier" {
        operands: [barrier: One, predicate: Optional],
        attrs: [count: u32 = "count"],
        types: [barrier: SharedBuffer, predicate: I1],
        syntax: "{barrier}, {count}{?, {predicate}} {attrs} : {barrier.ty}",
        verify: barriers::on_barrier,
        traits: [OPAQUE, READS_LOCAL, WRITES_LOCAL],
    }
    /// Arrives at an mbarrier when the asynchronous copies started so far have ended.
    AsyncCopyArrive = "ttng.async_copy_mbarrier_arrive" {
        operands: [barrier: One],
        options: [no_increment: Flag = "noIncrement"],
        types: [barrier: SharedBuffer],
        syntax: "{barrier} {attrs} : {barrier.ty}",
        traits: [OPAQUE, WRITES_LOCAL],
    }
    /// Arrives at an mbarrier when the `tcgen05` ops started so far have ended.
    TcGen5Commit = "ttng.tc_gen5_commit" {
        operands: [barrier: One, predicate: Optional],
        options: [two_ctas: Flag = "two_ctas"],
        types: [barrier: SharedBuffer, predicate: I1],
        syntax: "{barrier}{?, {predicate}} {attrs} : {barrier.ty}",
        traits: [OPAQUE, WRITES_LOCAL],
    }
    /// Has TMA combine one block with what global memory holds.
    TmaReduce = "ttng.async_tma_reduce" {
        operands: [desc: One, indices: Many, src: One],
        attrs: [kind: DescriptorReduceKind = "kind"],
        types: [desc: Descriptor, indices: I32, src: SharedBuffer],
        syntax: "{kind}, {desc}[{indices}] {src} {attrs} : {desc.ty}, {src.ty}",
        traits: [OPAQUE, READS_GLOBAL, WRITES_GLOBAL, READS_LOCAL],
    }
    /// Has TMA fetch one block for each of `rows`.
    TmaGather = "ttng.async_tma_gather" {
        operands: [desc: One, rows: One, column: One, barrier: One, dst: One, predicate: One],
        types: [
            desc: Descriptor,
            rows: Tensor,
            rows: Ints,
            column: I32,
            barrier: SharedBuffer,
            dst: SharedBuffer,
            predicate: I1,
        ],
        syntax: "{desc}[{rows}, {column}] {dst}, {barrier}, {predicate} {attrs} \
                 : {desc.ty}, {rows.ty}, {column.ty}, {barrier.ty}, {dst.ty}, {predicate.ty}",
        verify: opaque::tma_gather,
        traits: [OPAQUE, READS_GLOBAL, WRITES_LOCAL],
    }
    TmaScatter = "ttng.async_tma_scatter" {
        operands: [desc: One, rows: One, column: One, src: One],
        types: [desc: Descriptor, rows: Tensor, rows: Ints, column: I32, src: SharedBuffer],
        syntax: "{desc}[{rows}, {column}] {src} {attrs} : {desc.ty}, {rows.ty}, {column.ty}, {src.ty}",
        verify: opaque::tma_scatter,
        traits: [OPAQUE, WRITES_GLOBAL, READS_LOCAL],
    }
    /// Some columns of a buffer in tensor memory, from `first_column` on.
    TmemSubslice = "ttng.tmem_subslice" {
        operands: [src: One],
        results: [out: One],
        attrs: [first_column: u32 = "N"],
        types: [src: TensorBuffer, out: TensorBuffer],
        syntax: SRC_TO_OUT,
        traits: [OPAQUE, VIEW],
    }
    /// Starts a copy from shared memory to tensor memory.
    TmemCopy = "ttng.tmem_copy" {
        operands: [src: One, dst: One, barrier: Optional],
        types: [src: SharedBuffer, dst: TensorBuffer, barrier: SharedBuffer],
        syntax: "{src}, {dst}{?, {barrier}} {attrs} : {src.ty}, {dst.ty}{?, {barrier.ty}}",
        traits: [OPAQUE, READS_LOCAL, WRITES_LOCAL],
    }
    /// The descriptor whose tensor map is at `map`.
    ReinterpretDescriptor = "ttng.reinterpret_tensor_descriptor" {
        operands: [map: One],
        results: [out: One],
        types: [map: Pointer, out: Descriptor],
        syntax: "{map} {attrs} : {map.ty} to {out.ty}",
        traits: [OPAQUE],
    }
    /// Writes a tensor map at `map`. The last dimension has no entry in `strides`.
    TensorMapCreate = "ttng.tensormap_create" {
        operands: [map: One, base: One, tile: Many, shape: Many, strides: Many, steps: Many],
        attrs: [
            element: u32 = "elem_type",
            interleave: u32 = "interleave_layout",
            swizzle: u32 = "swizzle_mode",
            fill: u32 = "fill_mode",
        ],
        types: [map: Pointer, base: Pointer, tile: I32, shape: I32, strides: I64, steps: I32],
        syntax: "{map}, {base}, [{tile}], [{shape}], [{strides}], [{steps}] {attrs} : {signature}",
        verify: opaque::tensor_map_create,
        traits: [OPAQUE, READS_GLOBAL, WRITES_GLOBAL],
    }
    /// Makes a tensor map that was written at `map` visible to TMA.
    TensorMapAcquire = "ttng.tensormap_fenceproxy_acquire" {
        operands: [map: One],
        types: [map: Pointer],
        syntax: "{map} {attrs} : {map.ty}",
        traits: [OPAQUE, WRITES_GLOBAL],
    }
}

impl Unregistered {
    /// The attributes that hold the op's name, and what its text has between `<{` and `}>`.
    pub(crate) const NAME: &str = "$name";
    pub(crate) const PROPERTIES: &str = "$properties";
}

impl WarpSpecialize {
    /// The op whose regions are the partitions, if `holder` has it and nothing else.
    pub fn partitions(self, ir: &Ir) -> Option<WarpPartitions> {
        let &[block] = self.holder(ir).blocks(ir) else { return None };
        block.first(ir).filter(|_| block.args(ir).is_empty())?.view(ir)
    }
}
