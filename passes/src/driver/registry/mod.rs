//! Every pass, declared once: its flag, its help, its options and its function.

#[macro_use]
mod declare;
mod options;

use warploom_dialect::{Diagnostic, Ir, Target};

use declare::Outcome;
pub use declare::{Needs, PassInfo};
pub use options::{Capability, OptionInfo, OptionList};

use super::{dce, pipeline};
use crate::layout::*;
use crate::legalize::*;
use crate::place::*;
use crate::schedule::*;
use crate::simplify::*;

passes! {
    /// Inlines every call, and drops the private functions
    Inline = "inline", Any, |ir, _| inline::run(ir);

    /// Turns branches between blocks into scf.if
    StructureBranches = "warploom-structure-branches", Any, |ir, _| branches::run(ir);

    /// Turns tt.map_elementwise into ops on whole tensors
    ExpandMaps = "warploom-expand-map-elementwise", Any, |ir, _| map_elementwise::run(ir);

    /// Turns assumptions about signs and alignment into ops that axis analysis reads
    ApplyAssumptions = "warploom-apply-assumptions", Any, |ir, _| assumptions::run(ir);

    /// Replaces each tensor descriptor that the kernel is given by its parts
    SplitDescriptorParams = "warploom-split-descriptor-params", Any, |ir, _| descriptor_params::run(ir);

    /// Turns block pointers into tensors of pointers and masks
    ExpandBlockPointers = "warploom-expand-block-pointers" | "triton-rewrite-tensor-pointer", Any,
        |ir, _| windows::run(ir, windows::Kind::BlockPointer, &[]);

    /// Turns tensor descriptors into tensors of pointers and masks, if need be only where TMA cannot serve
    ExpandDescriptors { unless_tma: bool = "false", num_ctas: u32 = "1" }
        = "warploom-expand-descriptors" | "triton-rewrite-tensor-descriptor-to-pointer", Any,
        |ir, diagnostics| {
            let kept = if unless_tma { tma::served(ir, num_ctas.max(1), diagnostics) } else { Vec::new() };
            windows::run(ir, windows::Kind::Descriptor, &kept)
        };

    /// Copies loops with dots for the launches whose descriptors pad with zero and do not round
    UnswitchPadding = "warploom-unswitch-padding", Any, |ir, _| unswitch_padding::run(ir);

    /// Has a thread block run several small programs, for a launcher that passes the grid
    PackPrograms = "warploom-pack-programs", Any, |ir, remarks| pack_programs::run(ir, remarks);

    /// Turns divisions that round up or down into ones that truncate
    ExpandDivisions = "warploom-expand-divisions", Any, |ir, _| divisions::run(ir);

    /// Turns gathers from one small table into lookups among scalars
    ExpandTables = "warploom-expand-tables", Any, |ir, _| tables::run(ir);

    /// Turns products with two results into one op for each half
    ExpandProducts = "warploom-expand-products", Any, |ir, _| products::run(ir);

    /// Turns tt.cat and constants with differing elements into common ops
    ExpandShapes = "warploom-expand-shapes", Any, |ir, _| shapes::run(ir);

    /// Folds constants, applies identities and removes dead code
    Canonicalize = "canonicalize", Any, |ir, _| canonicalize::run(ir);

    /// Removes ops and loop-carried values that no effect depends on
    Dce = "warploom-dce", Any, |ir, _| dce::run(ir);

    /// Merges equal pure ops
    Cse = "cse", Any, |ir, _| cse::run(ir);

    /// Moves what does not change out of loops
    Licm = "loop-invariant-code-motion", Any, |ir, _| licm::run(ir);

    /// Carries a scalar offset through loops in place of a tensor of pointers
    ScalarizePointers = "warploom-scalarize-pointers", Any, |ir, _| scalarize_pointers::run(ir);

    /// Removes the comparisons, remainders, minima and maxima that the ranges of their operands decide
    FoldRanges = "warploom-fold-ranges", Any, |ir, _| fold_ranges::run(ir);

    /// Drops loads that repeat an earlier one, and joins loads under masks that exclude each other
    MergeLoads = "warploom-merge-loads", Any, |ir, _| merge_loads::run(ir);

    /// Simplifies what a conditional, a select or a mask guards by what its condition says
    SimplifyConditions = "warploom-simplify-conditions", Any, |ir, _| conditions::run(ir);

    /// Gives a loop of dots a second version, for tiles in which all columns have one block scale
    UnswitchScales = "warploom-unswitch-scales", Any, |ir, _| unswitch_scales::run(ir);

    /// Splits tf32x3, bf16x3 and bf16x6 dots into dots that tensor cores run
    F32Dot = "tritongpu-F32DotTC", Any, |ir, _| f32_dot::run(ir);

    /// Computes one exponential for both operands of a maximum that are each measured from it
    ShareExponentials = "warploom-share-exponentials", Any, |ir, _| share_exponentials::run(ir);

    /// Rewrites math ops and libdevice calls as formulas in what the hardware has
    ExpandMath = "warploom-expand-math", Any, |ir, _| expand_math::run(ir);

    /// Fuses bf16 products with the sums that they go into
    FuseBf16 = "warploom-fuse-bf16", Any, |ir, _| fuse_bf16::run(ir);

    /// Does the float conversions that the target lacks with integer ops
    ExpandConversions { target: Target = "sm_90" } = "warploom-expand-conversions", Any,
        |ir, _| expand_math::conversions::run(ir, target);

    /// Transposes the dots whose second operand suits wgmma better as the first
    SwapOperands { num_warps: u32 = "4", num_stages: u32 = "3" } = "warploom-swap-operands", Any,
        |ir, _| swap_operands::run(ir, num_warps, num_stages);

    /// Copies a kernel without dots for the launches whose strides allow wide accesses
    VersionStrides { num_warps: u32 = "4" } = "warploom-version-strides", Any,
        |ir, _| version_strides::run(ir, num_warps);

    /// Starts the loads of a kernel without dots before its reductions and stores, and loads a short row only once
    LoadEarly { num_warps: u32 = "4" } = "warploom-load-early", Any, |ir, _| rows::load_early::run(ir, num_warps);

    /// Records the launch on the module, and gives every tensor a blocked layout
    ToGpu {
        target: Capability = "cuda:90",
        num_warps: u32 = "4",
        threads_per_warp: u32 = "32",
        num_ctas: u32 = "1",
        spread_rows: bool = "false",
    } = "convert-triton-to-tritongpu", Any, |ir, _| {
        let num_warps = if spread_rows { spread_rows::warps(ir, num_warps) } else { num_warps };
        to_gpu::run(ir, &to_gpu::Options { capability: target.0, num_warps, threads_per_warp, num_ctas })
    };

    /// Names the target in a module that has its layouts already, or checks the one that it names
    SetTarget { target: Target = "sm_90" } = "warploom-set-target", Ttgir,
        |ir, _| pipeline::agree_on_target(ir, target);

    /// Lays out each load, store and atomic for wide accesses to consecutive addresses
    Coalesce = "tritongpu-coalesce", Ttgir, |ir, _| coalesce::run(ir);

    /// Chooses how tensors are cut among the thread blocks of a cluster
    PlanCtas = "warploom-plan-ctas", Ttgir, |ir, _| plan_ctas::run(ir);

    /// Puts dots on tensor cores, choosing instructions and layouts as Triton 3.5.1 does
    AccelerateMatmul {
        exact_numerics: bool = "false",
        tcgen05: bool = "true",
        fit_tcgen05: bool = "false",
        fit_wgmma: bool = "false",
        all_tensor_cores: bool = "false",
        split_batches: bool = "false",
        warn_of_order: bool = "true",
        give_reasons: bool = "false",
    } = "tritongpu-accelerate-matmul", Any, |ir, diagnostics| {
        let options = accelerate_matmul::Options { exact_numerics, tcgen05, fit_tcgen05, fit_wgmma, all_tensor_cores, split_batches, warn_of_order, give_reasons };
        accelerate_matmul::run(ir, options, diagnostics)
    };

    /// Lays out the dots that have no tensor cores for wide reads of their operands
    TileFma = "warploom-tile-fma", Ttgir, |ir, _| tile_fma::run(ir);

    /// Has each thread store whole cells of scales to tensor memory
    JoinCells = "warploom-join-cells", Ttgir, |ir, _| whole_cells::run(ir);

    /// Writes the source of a gather to shared memory once, before the loops that do not change it
    HoistTables = "warploom-hoist-tables", Ttgir, |ir, _| hoist_tables::run(ir);

    /// Chooses every tensor's layout by cost, and converts only where that is cheapest
    AssignLayouts { num_stages: u32 = "3" } = "warploom-assign-layouts", Ttgir,
        |ir, _| assign_layouts::run(ir, num_stages);

    /// Turns transposes of wgmma operands into views of shared memory
    OrientOperands = "warploom-orient-operands", Ttgir, |ir, diagnostics| orient_operands::run(ir, diagnostics);

    /// Keeps accumulators in tensor memory from one dot to the next, and across loops
    HoistAccumulators = "warploom-hoist-accumulators", Ttgir, |ir, _| tensor_memory::hoist::run(ir);

    /// Puts the A operands that come from other dots in tensor memory
    PromoteOperands = "warploom-promote-operands", Ttgir, |ir, _| tensor_memory::promote::run(ir);

    /// Has a wgmma ignore its accumulator on the trips on which that would be set to zero
    ResetAccumulators = "warploom-reset-accumulators", Ttgir, |ir, _| reset_accumulators::run(ir);

    /// Loads each vector of a loop of chained dots where it is first used
    SinkVectors = "warploom-sink-vectors", Ttgir, |ir, _| sink_vectors::run(ir);

    /// Numbers the programs backwards along an axis on which their loops grow longer
    LongestFirst = "warploom-longest-first", Any, |ir, _| longest_first::run(ir);

    /// Chooses a schedule for the loops with dots: their loads run ahead, in a producer where that pays
    ScheduleLoops { num_stages: u32 = "3" } = "warploom-schedule-loops" | "warploom-specialize", Ttgir,
        |ir, remarks| loops::run(ir, loops::Options { num_stages, may_add_warps: true }, remarks);

    /// Chooses likewise among the schedules that add no warps
    PipelineLoops { num_stages: u32 = "3" } = "warploom-pipeline-loops", Ttgir,
        |ir, remarks| loops::run(ir, loops::Options { num_stages, may_add_warps: false }, remarks);

    /// Turns the remaining loads and stores through descriptors into copies by TMA
    ExpandTma = "warploom-expand-tma", Ttgir, |ir, _| tma::run(ir);

    /// Has the launcher make the tensor maps that depend only on parameters
    HoistTensorMaps = "warploom-hoist-tensor-maps", Any, |ir, _| tma::host::run(ir);

    /// Has a launcher with a plan make all tensor maps that it can compute from the parameters
    PlanTensorMaps = "warploom-plan-tensor-maps", Any, |ir, remarks| tma::host::plan(ir, remarks);

    /// Lets the kernel start before the one before it has ended
    OverlapLaunches = "warploom-overlap-launches", Ttgir, |ir, _| overlap_launches::run(ir);

    /// Keeps the operands of FMA dots in shared memory until the dot reads them
    StageOperands = "warploom-stage-operands", Ttgir, |ir, _| stage_operands::run(ir);

    /// Converts the layout of a tensor by reading the buffer that it goes to anyway
    ReuseBuffers = "warploom-reuse-buffers", Ttgir, |ir, _| reuse_buffers::run(ir);

    /// Copies tiles straight into shared memory outside pipelined loops, and starts those copies early
    CopyOperands = "warploom-copy-operands", Ttgir, |ir, _| copy_operands::run(ir);

    /// Starts small loads before the conversions, reductions and dots that come right before them
    HoistLoads = "warploom-hoist-loads", Ttgir, |ir, _| hoist_loads::run(ir);

    /// Leaves tensors in shared memory until they are used, in loops that would spill registers
    RelieveRegisters = "warploom-relieve-registers", Ttgir, |ir, _| relieve_registers::run(ir);

    /// Has each tcgen05 dot report to an mbarrier, and waits for it as late as its loop allows
    AwaitMmas { num_stages: u32 = "3" } = "warploom-await-mmas", Ttgir,
        |ir, _| tensor_memory::completion::run(ir, num_stages);

    /// Applies a mask to a dot's result only on the trips on which it may hide an element
    SkipMasks = "warploom-skip-masks", Ttgir, |ir, _| skip_masks::run(ir);

    /// Scales the maxima of a dot's rows instead of its elements, whose scale then fuses with a subtraction
    DeferScales = "warploom-defer-scales", Ttgir, |ir, _| defer_scales::run(ir);

    /// Multiplies the two scales of a dot's result by each other, instead of each element by both
    FuseScales = "warploom-fuse-scales", Ttgir, |ir, _| fuse_scales::run(ir);

    /// Finishes after its loop a reduction that the loop only accumulates
    DeferSums = "warploom-defer-sums", Ttgir, |ir, _| defer_sums::run(ir);

    /// Has L2 fetch the next row while this one is reduced
    PrefetchRows = "warploom-prefetch-rows", Ttgir, |ir, _| rows::prefetch::run(ir);

    /// Keeps in shared memory the part of a wide row that would not fit in registers while a reduction runs
    SpillRows = "warploom-spill-rows", Ttgir, |ir, _| rows::spill::run(ir);

    /// Has all warps agree on the volatile loads that decide their path past a barrier
    BroadcastPolls = "warploom-broadcast-polls", Ttgir, |ir, _| memory_order::polls::run(ir);

    /// Removes the barriers, fences and waits that an earlier placement added
    ClearPlacement = "warploom-clear-placement", Ttgir, |ir, _| marks::clear(ir);

    /// Gives buffers their columns in tensor memory
    AllocateTensorMemory = "warploom-allocate-tensor-memory", Ttgir, |ir, _| allocate_tensor_memory::run(ir);

    /// Gives buffers and scratch space their offsets in shared memory
    AllocateShared = "warploom-allocate-shared", Ttgir, |ir, _| allocate_shared::run(ir);

    /// Places the cluster barriers that keep accesses to global memory in order
    OrderCtas = "warploom-order-ctas", Ttgir, |ir, _| marks::marking(ir, memory_order::order_blocks);

    /// Places the barriers, proxy fences and waits that shared and global memory need
    PlaceBarriers = "warploom-place-barriers", Ttgir, |ir, _| marks::marking(ir, place_barriers::run);
}
