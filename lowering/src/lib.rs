//! Internal to Warploom: TTGIR to PTX. Use the `warploom` crate instead.
//!
//! The input has been through the whole pipeline: layouts are final, buffers have offsets, and barriers are ops.

pub mod launch;
mod lower;
mod ptx;
mod signature;

use warploom_dialect::budget::{Budget, Needs};
use warploom_dialect::layout::WARP_SIZE;
use warploom_dialect::ops::Specialize;
use warploom_dialect::{Diagnostic, Ir, Verified};
use warploom_passes::analysis::buffers::TENSOR_MAP_BYTES;
use warploom_passes::place::allocate_shared;
use warploom_passes::schedule::overlap_launches;

use crate::launch::LaunchDescription;
use crate::lower::Lowerer;
pub use crate::lower::left_to_dots;
use crate::signature::Signature;

/// A compiled kernel.
#[derive(Clone, Debug)]
pub struct Lowered {
    pub ptx: String,
    pub launch: LaunchDescription,
    /// The instruction that each dot became, in the order of the text.
    pub dot_instructions: Vec<String>,
}

/// Writes the module's kernel as PTX.
pub fn lower(module: Verified<'_>) -> Result<Lowered, Diagnostic> {
    let ir = module.ir();
    let (kernel, target) = (ir.kernel()?, ir.target()?);
    let unfinished = || ir.root().error(ir, "the module is not ready for lowering; run the default pipeline first");
    let num_warps = ir.num_warps().ok_or_else(unfinished)?;
    let shared: u32 = ir.root().get(ir, allocate_shared::TOTAL).ok_or_else(unfinished)?;
    let (signature, num_ctas) = (Signature::of(ir, kernel)?, ir.num_ctas());
    let roles = kernel.find_all::<Specialize>(ir).pop().filter(|_| target.has_wgmma());
    let budget = roles.map(|op| Budget::new(target, num_warps, shared.into(), Needs::of_roles(ir, op)));

    let lower::Output { function, dot_instructions, global_scratch_bytes, tensor_maps } = tracing::info_span!("lower")
        .in_scope(|| Lowerer::new(ir, target, num_warps, budget).kernel(kernel, &signature))?;
    let version_for_params = signature.version(tensor_maps.len()).map_err(|why| kernel.error(ir, why))?;
    let num_warps = budget.map_or(num_warps, |budget| budget.warps);
    let header = ptx::Header {
        version: function.version().max(version_for_params.unwrap_or_default()),
        name: &signature.name,
        params: &signature.abi,
        tensor_maps: tensor_maps.len(),
        threads: num_warps * WARP_SIZE,
        registers: budget.map(|budget| budget.launch).or(ir.root().get(ir, Ir::MAX_REGISTERS)),
        num_ctas,
    };
    let ptx = tracing::info_span!("print-ptx").in_scope(|| function.print(&header));

    let launch = LaunchDescription {
        name: signature.name,
        num_warps,
        num_ctas,
        shared,
        global_scratch_size: global_scratch_bytes,
        global_scratch_align: if global_scratch_bytes > 0 { TENSOR_MAP_BYTES } else { 1 },
        params: Some(signature.params),
        dependent_launch: ir.root().get(ir, overlap_launches::DEPENDENT) == Some(true),
        tensor_maps,
    };
    Ok(Lowered { ptx, launch, dot_instructions })
}
