//! Our own dialect, `wl`: ops that Triton does not have. Only passes make them.

use super::*;

ops! {
    $ wl_ops;

    /// The scalar of `entries` at each index, modulo their number: 2, 4, 8 or 16. With `shared`, it asks for
    /// [a table in shared memory](Lookup::shared_entries).
    Lookup = "wl.lookup" {
        operands: [indices: One, entries: Many],
        results: [out: One],
        options: [shared / set_shared: Flag = "shared"],
        types: [indices: Ints, out: Numbers, out: ShapedLike(indices), entries: ElementOf(out)],
        syntax: "{indices} in {entries} {attrs} : {indices.ty} -> {out.ty}",
        verify: elementwise::lookup,
        traits: [ELEMENTWISE],
    }
    /// `tt.gather` from a tile in shared memory.
    GatherShared = "wl.gather_shared" {
        operands: [src: One, indices: One],
        results: [out: One],
        attrs: [axis: u32 = "axis"],
        types: [src: SharedBuffer, indices: Tensor, indices: Ints, out: TensorOf(src), out: ShapedLike(indices)],
        syntax: "{src}[{indices}] {attrs} : {signature}",
        verify: shapes::gather_shared,
        traits: [READS_LOCAL],
    }
    /// `src * scale - offset`. The product is rounded first where `rounds` is true. Elsewhere it may be, or be fused.
    MulSub = "wl.mul_sub" {
        operands: [src: One, scale: One, offset: One, rounds: One],
        results: [out: One],
        types: [out: Floats, src: Same(out), scale: Same(out), offset: Same(out), rounds: BoolsLike(out)],
        syntax: "{src}, {scale}, {offset}, {rounds} {attrs} : {out.ty}",
        traits: [ELEMENTWISE],
    }
    /// `src * first * second`. The scales may be multiplied by each other first, unless that overflows or underflows.
    ScaleTwice = "wl.scale_twice" {
        operands: [src: One, first: One, second: One],
        results: [out: One],
        types: [out: Floats, src: Same(out), first: Same(out), second: Same(out)],
        syntax: "{src}, {first}, {second} {attrs} : {out.ty}",
        traits: [ELEMENTWISE],
    }
    /// A select whose condition seldom holds. Threads in which it does not may skip whatever only `rare` needs.
    RareSelect = "wl.rare_select" {
        operands: [condition: One, rare: One, usual: One],
        results: [out: One],
        types: [out: Numbers, rare: Same(out), usual: Same(out), condition: BoolsLike(out)],
        syntax: "{condition}, {rare}, {usual} {attrs} : {out.ty}",
        traits: [ELEMENTWISE],
    }
    /// The hardware's approximations in f32, which take subnormals for zero. The first two also exist in f64, where they
    /// read and write only the upper word.
    ApproxReciprocal = "wl.approx_rcp", ApproxRsqrt = "wl.approx_rsqrt", ApproxLog2 = "wl.approx_log2",
    ApproxSin = "wl.approx_sin", ApproxCos = "wl.approx_cos" {
        operands: [src: One],
        results: [out: One],
        types: [out: Floats, src: Same(out)],
        syntax: UNARY,
        traits: [ELEMENTWISE],
    }
    /// Each thread writes its first elements to `count` slots of shared memory that it has to itself, from slot `first` on.
    Spill = "wl.spill" {
        operands: [src: One],
        attrs: [first: u32 = "first", count: u32 = "count"],
        types: [src: Tensor],
        syntax: "{src} {attrs} : {src.ty}",
        verify: buffers::spill,
        traits: [OBSERVABLE],
    }
    /// `src` again. The elements that a `wl.spill` has put in these slots come from there, and so need no registers in between.
    Reload = "wl.reload" {
        operands: [src: One],
        results: [out: One],
        attrs: [first: u32 = "first", count: u32 = "count"],
        types: [src: Tensor, out: Same(src)],
        syntax: "{src} {attrs} : {src.ty}",
        verify: buffers::reload,
        traits: [OBSERVABLE],
    }
    /// Asks L2 to fetch what a load through these pointers would read. It changes no result.
    Prefetch = "wl.prefetch" {
        operands: [ptr: One, mask: One],
        types: [ptr: Pointers, mask: BoolsLike(ptr)],
        syntax: "{ptr}, {mask} {attrs} : {ptr.ty}",
        traits: [OBSERVABLE],
    }
    /// Ends the kernel in two roles at once. The module's warps run `consumers`, and one more warp runs `producer`.
    /// With `copies` four do, and only then may the producer have tensors. Each of its threads holds the elements that all
    /// threads of its lane and its place in a warpgroup would hold. A barrier in a role is among the warps of that role.
    /// With `only_vectors`, the producer's copies are so small that it needs few registers.
    Specialize = "wl.specialize" {
        attrs: [registers: u32 = "registers"],
        options: [copies / set_copies: Flag = "copies", only_vectors / set_only_vectors: Flag = "only_vectors"],
        regions: [consumers, producer],
        verify: roles::specialize,
        traits: [OBSERVABLE],
    }
    /// MLIR allows `scf.yield` only in the ops of `scf`.
    EndRole = "wl.end_role" { syntax: "{attrs}", verify: roles::end_role, traits: [TERMINATOR] }
    /// The threads of both roles wait for each other. In a cluster, those of all its thread blocks do.
    RoleBarrier = "wl.role_barrier" { syntax: "{attrs}", verify: roles::role_barrier, traits: [OBSERVABLE] }
    /// Orders this thread's accesses to global memory before those of TMA.
    FenceAsyncGlobal = "wl.fence_async_global" { syntax: "{attrs}", traits: [OBSERVABLE] }
    /// Of two warpgroups of consumers, each waits until the other has passed it the turn.
    TakeTurn = "wl.take_turn" {
        options: [only_first / set_only_first: Flag = "only_first"],
        syntax: "{attrs}",
        verify: roles::turn,
        traits: [OBSERVABLE],
    }
    PassTurn = "wl.pass_turn" {
        options: [only_second / set_only_second: Flag = "only_second"],
        syntax: "{attrs}",
        verify: roles::turn,
        traits: [OBSERVABLE],
    }
    /// Each thread arrives at an mbarrier when the asynchronous copies that it has started so far have ended.
    CopiesArrive = "wl.copies_arrive" {
        operands: [barrier: One],
        types: [barrier: SharedBuffer],
        syntax: "{barrier} {attrs} : {barrier.ty}",
        verify: barriers::on_barrier,
        traits: [WRITES_LOCAL],
    }
    /// Each warp arrives once at an mbarrier. With `cluster`, it does so in every thread block of the cluster. Otherwise,
    /// with `each_thread`, all its threads arrive.
    Release = "wl.release" {
        operands: [barrier: One, predicate: One],
        options: [cluster / set_cluster: Flag = "cluster", each_thread / set_each_thread: Flag = "each_thread"],
        types: [barrier: SharedBuffer, predicate: I1],
        syntax: "{barrier}, {predicate} {attrs} : {barrier.ty}",
        verify: barriers::on_barrier,
        traits: [WRITES_LOCAL],
    }
    /// How many thread blocks of this kernel the GPU runs at once.
    ResidentBlocks = "wl.resident_blocks" {
        results: [out: One],
        types: [out: I32],
        syntax: "{attrs} : {out.ty}",
        traits: [],
    }
    /// Fills a matrix in shared memory, 16 bytes at a time, and waits for it. The region takes the row and the column
    /// at which a run starts, and says where it is in global memory. A run that is masked off becomes zeros.
    LoadRuns = "wl.load_runs" {
        operands: [buffer: One],
        regions: [locator],
        types: [buffer: SharedBuffer],
        verify: roles::runs,
        traits: [READS_GLOBAL, WRITES_LOCAL],
    }
    /// The same, to global memory. With `by_element`, a run is one element.
    StoreRuns = "wl.store_runs" {
        operands: [buffer: One],
        options: [by_element / set_by_element: Flag = "by_element"],
        regions: [locator],
        types: [buffer: SharedBuffer],
        verify: roles::runs,
        traits: [WRITES_GLOBAL, READS_LOCAL],
    }
    RunAt = "wl.run_at" {
        operands: [ptr: One, mask: One],
        types: [ptr: Pointer, mask: I1],
        syntax: "{ptr}, {mask} {attrs} : {ptr.ty}",
        verify: roles::run_at,
        traits: [TERMINATOR],
    }
}

impl super::Dot {
    /// Lets an fp8 dot of any shape use `wgmma`, which keeps fewer bits of a sum than f32 has.
    pub const SHORT_SUMS_HINT: &str = "wl.short_sums";
    /// How many columns of the result are used. The others are unspecified, which lets `wgmma` leave them out.
    pub const USED_COLUMNS_HINT: &str = "wl.used_columns";
}

impl super::MakeDescriptor {
    /// The first rows and columns of a block that are used. A load leaves the rest unspecified, and a store has it out of bounds.
    pub const USED_SHAPE_HINT: &str = "wl.used_shape";
}

impl Specialize {
    /// The warps of a producer that `copies`.
    pub const COPYING_WARPS: u32 = crate::layout::GROUP_WARPS;

    pub fn producer_warps(self, ir: &Ir) -> u32 {
        if self.copies(ir).0 { Self::COPYING_WARPS } else { 1 }
    }
}

impl Spill {
    /// The widest access.
    pub const SLOT_BYTES: u32 = 16;
    /// Even one warp has no room for more.
    pub const MAX_SLOTS: u32 = 512;

    /// The slots that each thread's elements of `tensor` fill completely.
    pub fn slots_of(ir: &Ir, tensor: Value) -> u32 {
        let ty = tensor.ty(ir);
        let elements = ty.layout(ir).filter(|_| ty.element_bits(ir) >= 8).map_or(0, |layout| layout.registers() as u64);
        (elements * u64::from(ty.element_bytes(ir)) / u64::from(Self::SLOT_BYTES)).min(Self::MAX_SLOTS.into()) as u32
    }

    /// The spills and reloads, each with the slot after its last. The first has the shared memory for all.
    pub fn users_of_slots(ir: &Ir) -> Vec<(Op, u32)> {
        let end_of = |op: Op| match op.opcode(ir) {
            Opcode::Spill => Some((op, Self::wrap(op).first(ir) + Self::wrap(op).count(ir))),
            Opcode::Reload => Some((op, Reload::wrap(op).first(ir) + Reload::wrap(op).count(ir))),
            _ => None,
        };
        ir.root().descendants(ir).into_iter().filter_map(end_of).collect()
    }
}

impl Lookup {
    pub const MAX_ENTRIES: u32 = 16;
    /// The widths of the entries and of the indices.
    pub const BITS: std::ops::RangeInclusive<u32> = 8..=32;
    /// On a `tt.gather` that becomes a lookup, this sets `shared`.
    pub const SHARED_HINT: &str = "wl.shared";
    /// A word for each pair of entries, in each of the 32 banks.
    pub const SHARED_BYTES: u32 = 256 * 32 * 4;

    /// The entries, if they are kept in shared memory throughout the kernel. Only 16 constants of 16 bits can be.
    pub fn shared_entries(self, ir: &Ir) -> Option<Vec<u64>> {
        let entries = self.entries(ir);
        let suits = self.shared(ir).0 && entries.len() == 16 && self.out(ir).ty(ir).element_bits(ir) == 16;
        suits.then(|| entries.iter().map(|entry| entry.constant_bits(ir)).collect())?
    }

    /// Of the lookups that keep these same entries in shared memory, the first, which has the table for all.
    pub fn table_owner(self, ir: &Ir) -> Option<Self> {
        let entries = Some(self.shared_entries(ir)?);
        ir.root().find_all::<Self>(ir).into_iter().find(|other| other.shared_entries(ir) == entries)
    }
}
