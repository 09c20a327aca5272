//! The default pipeline: from Triton's IR to TTGIR that is ready for lowering.

mod fewer_stages;
pub mod packed;
mod written_layouts;

use warploom_dialect::layout::WARP_SIZE;
use warploom_dialect::{Diagnostic, DiagnosticKind, Ir, Resource, Severity, Target};

use crate::analysis::stages::MAX_STAGES;
use crate::driver::manager::{PassManager, is_ttgir};
use crate::driver::registry::{Capability, OptionInfo, OptionList, Pass};
use crate::layout::to_gpu;

/// What to compile for. A module that is TTGIR already keeps its own numbers of warps and thread blocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Options {
    pub target: Target,
    pub num_warps: u32,
    pub num_stages: u32,
    pub num_ctas: u32,
    /// Whether the kernel may get more warps than it asks for, such as a producer, and its programs another order.
    pub specialize: bool,
    /// Whether the kernel may start while the one before it ends.
    pub dependent_launch: bool,
    /// Whether the launcher makes tensor maps, which departs from Triton's ABI.
    pub host_tensor_maps: bool,
    /// Whether the launcher follows a plan: it also computes what tensor maps are made of, and may pack programs.
    pub launch_plan: bool,
}

/// What TTIR and TTGIR both go through first.
fn entry_passes(options: &Options) -> Vec<Pass> {
    let mut passes = vec![
        Pass::Inline,
        Pass::StructureBranches,
        Pass::ExpandMaps,
        Pass::ApplyAssumptions,
        Pass::SplitDescriptorParams,
        Pass::ExpandBlockPointers,
        Pass::ExpandDescriptors { unless_tma: options.uses_tma(), num_ctas: options.num_ctas },
        Pass::UnswitchPadding,
        Pass::ExpandDivisions,
        Pass::ExpandTables,
        Pass::ExpandProducts,
        Pass::ExpandShapes,
        Pass::ShareExponentials,
        Pass::ExpandMath,
    ];
    passes.extend(options.target.has_tf32().then_some(Pass::F32Dot));
    passes
}

fn ttir_passes(options: &Options) -> Vec<Pass> {
    let Options { target, num_warps, num_stages, num_ctas, .. } = *options;
    let mut passes = vec![Pass::Canonicalize, Pass::Cse, Pass::Licm, Pass::ScalarizePointers];
    passes.extend([Pass::UnswitchScales, Pass::FoldRanges, Pass::MergeLoads, Pass::SimplifyConditions]);
    passes.extend([Pass::Canonicalize, Pass::Licm, Pass::Cse]);
    passes.extend((target.has_wgmma() && num_ctas == 1).then_some(Pass::SwapOperands { num_warps, num_stages }));
    passes.push(Pass::VersionStrides { num_warps });
    passes.extend((num_ctas == 1).then_some(Pass::LoadEarly { num_warps }));
    passes.push(Pass::ToGpu {
        target: Capability(target.capability),
        num_warps,
        threads_per_warp: WARP_SIZE,
        num_ctas,
        spread_rows: options.specialize && target.has_wgmma() && num_ctas == 1,
    });
    passes
}

fn ttgir_passes(options: &Options) -> Vec<Pass> {
    let Options { target, num_stages, .. } = *options;
    let mut passes = vec![Pass::Coalesce, Pass::Canonicalize];
    passes.extend((!target.has_bf16_arithmetic()).then_some(Pass::FuseBf16));
    passes.extend([
        Pass::PlanCtas,
        Pass::AccelerateMatmul {
            exact_numerics: true,
            tcgen05: true,
            fit_tcgen05: true,
            fit_wgmma: true,
            all_tensor_cores: true,
            split_batches: true,
            warn_of_order: false,
            give_reasons: true,
        },
        Pass::TileFma,
        Pass::JoinCells,
        Pass::HoistTables,
        Pass::AssignLayouts { num_stages },
        Pass::OrientOperands,
        Pass::HoistAccumulators,
        Pass::PromoteOperands,
        Pass::ResetAccumulators,
    ]);
    passes.extend(options.host_tensor_maps.then_some(Pass::HoistTensorMaps));
    if options.specialize {
        passes.extend([Pass::SinkVectors, Pass::LongestFirst, Pass::ScheduleLoops { num_stages }]);
    } else {
        passes.push(Pass::PipelineLoops { num_stages });
    }
    passes.push(Pass::ExpandTma);
    passes.extend(options.launch_plan.then_some(Pass::PlanTensorMaps));
    passes.extend(options.dependent_launch.then_some(Pass::OverlapLaunches));
    passes.extend([Pass::StageOperands, Pass::RelieveRegisters, Pass::ReuseBuffers]);
    passes.extend([Pass::CopyOperands, Pass::HoistLoads]);
    passes.extend([Pass::ExpandConversions { target }, Pass::AwaitMmas { num_stages }]);
    passes.extend([Pass::SkipMasks, Pass::DeferScales, Pass::FuseScales, Pass::DeferSums]);
    passes.extend([Pass::PrefetchRows, Pass::SpillRows, Pass::BroadcastPolls]);
    passes
}

/// What ends every pipeline. Any change to the module after these can leave their offsets and barriers wrong.
pub const PLACEMENT: &[Pass] =
    &[Pass::ClearPlacement, Pass::AllocateTensorMemory, Pass::AllocateShared, Pass::OrderCtas, Pass::PlaceBarriers];

/// The passes that take this verified module up to [`PLACEMENT`].
pub fn passes(ir: &Ir, options: &Options) -> Result<Vec<Pass>, Diagnostic> {
    options.validate()?;
    // No pass may count on a barrier that the next placement would remove.
    let to_ttgir = if is_ttgir(ir) {
        vec![Pass::SetTarget { target: options.target }, Pass::ClearPlacement]
    } else {
        ttir_passes(options)
    };
    Ok([entry_passes(options), to_ttgir, ttgir_passes(options)].concat())
}

/// Runs the pipeline on a verified module. Only debug builds verify the output of each pass.
pub fn run(ir: &mut Ir, options: &Options, diagnostics: &mut Vec<Diagnostic>) -> Result<(), Diagnostic> {
    run_in(&mut PassManager { ir, diagnostics, observer: &mut (), verify_each: cfg!(debug_assertions) }, options)
}

/// Like [`run`], under the caller's manager.
pub fn run_in(manager: &mut PassManager<'_>, options: &Options) -> Result<(), Diagnostic> {
    let written = manager.ir.clone();
    schedule_from(&written, manager, options).and_then(|()| manager.run(PLACEMENT)).map_err(|fault| match fault.kind {
        DiagnosticKind::OutOfResources { resource: Resource::SharedMemory, .. } => {
            fewer_stages::refusal(&written, manager.ir, options).unwrap_or(fault)
        }
        _ => fault,
    })
}

/// Like [`run_in`], but stops before [`PLACEMENT`].
pub fn schedule_in(manager: &mut PassManager<'_>, options: &Options) -> Result<(), Diagnostic> {
    schedule_from(&manager.ir.clone(), manager, options)
}

/// `written` is a copy of the manager's module.
fn schedule_from(written: &Ir, manager: &mut PassManager<'_>, options: &Options) -> Result<(), Diagnostic> {
    manager.run(&passes(written, options)?)?;
    if written.num_warps().is_some() {
        manager.diagnostics.extend(written_layouts::remarks(written, manager.ir));
    }
    Ok(())
}

/// Layouts are chosen for one GPU, so a module that names its own cannot be compiled for another.
pub(crate) fn agree_on_target(ir: &mut Ir, wanted: Target) -> Result<(), Diagnostic> {
    if ir.root().attr(ir, Ir::TARGET).is_none() {
        to_gpu::set_target(ir, wanted.capability);
    }
    match ir.target()? {
        own if own == wanted => Ok(()),
        own => Err(ir.root().error(
            ir,
            format!("this TTGIR is laid out for {own}, not {wanted}; choose the target {own}, or start from TTIR"),
        )),
    }
}

impl Options {
    /// The options as `warploom-opt` takes them.
    pub const INFO: &[OptionInfo] = &[
        OptionInfo { field: "target", default: "sm_90" },
        OptionInfo { field: "num_warps", default: "4" },
        OptionInfo { field: "num_stages", default: "3" },
        OptionInfo { field: "num_ctas", default: "1" },
        OptionInfo { field: "specialize", default: "true" },
        OptionInfo { field: "dependent_launch", default: "false" },
        OptionInfo { field: "host_tensor_maps", default: "false" },
        OptionInfo { field: "launch_plan", default: "false" },
    ];

    /// Triton's defaults and its ABI.
    pub fn new(target: Target) -> Self {
        Self {
            target,
            num_warps: 4,
            num_stages: 3,
            num_ctas: 1,
            specialize: true,
            dependent_launch: false,
            host_tensor_maps: false,
            launch_plan: false,
        }
    }

    /// Reads `target=sm_90 num-warps=8`.
    pub fn parse(text: &str) -> Result<Self, String> {
        let given = OptionList::parse(text, Self::INFO)?;
        Ok(Self {
            target: given.get("target")?,
            num_warps: given.get("num_warps")?,
            num_stages: given.get("num_stages")?,
            num_ctas: given.get("num_ctas")?,
            specialize: given.get("specialize")?,
            dependent_launch: given.get("dependent_launch")?,
            host_tensor_maps: given.get("host_tensor_maps")?,
            launch_plan: given.get("launch_plan")?,
        })
    }

    /// Whether descriptors go to TMA. A pair of thread blocks on Blackwell shares its operands in its own way.
    pub fn uses_tma(&self) -> bool {
        self.target.has_tma() && (self.num_ctas == 1 || self.target.has_wgmma())
    }

    pub fn validate(&self) -> Result<(), Diagnostic> {
        let refuse = |message: String| Err(Diagnostic::new(Severity::Error, message));
        let Self { target, num_warps, num_stages, num_ctas, .. } = *self;
        to_gpu::Options { capability: target.capability, num_warps, threads_per_warp: WARP_SIZE, num_ctas }
            .validate()?;
        if num_stages > MAX_STAGES {
            return refuse(format!("num-stages must be at most {MAX_STAGES}, not {num_stages}"));
        }
        if num_ctas > 1 && !target.has_clusters() {
            return refuse(format!(
                "num-ctas={num_ctas} needs clusters, which {target} lacks; use 1, or sm_90 or later"
            ));
        }
        Ok(())
    }
}
