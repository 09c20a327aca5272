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
use warploom_passes::legalize::pack_programs::Packing;
use warploom_passes::place::allocate_shared;
use warploom_passes::schedule::overlap_launches;

use crate::launch::{LaunchDescription, Packed};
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

/// A packed entry is launched from this many programs for each multiprocessor on. On Hopper, starting a thread block for each
/// then takes 1.6 us, which is more than a packed block's longer threads add.
const MIN_PACKED_PROGRAMS: u32 = 20;

/// Writes the module's kernel as PTX.
pub fn lower(module: Verified<'_>) -> Result<Lowered, Diagnostic> {
    Ok(Entry::new(module, None)?.into_module(None))
}

/// Like [`lower`], with the kernel's packed form as a second entry.
pub fn lower_with_packed(module: Verified<'_>, packed: Verified<'_>) -> Result<Lowered, Diagnostic> {
    let (ir, mut plain) = (packed.ir(), Entry::new(module, None)?);
    let second = Entry::new(packed, Some(&plain))?;
    let LaunchDescription { ref name, num_warps, shared, global_scratch_size, .. } = second.launch;
    let Some(Packing { programs, axes, always }) = Packing::of(ir).filter(|_| global_scratch_size == 0) else {
        return Err(ir.root().error(ir, "a second entry must be packed, and need no scratch memory"));
    };
    let (axes, min_programs) =
        (axes.iter().map(|&axis| axis as usize).collect(), if always { 0 } else { MIN_PACKED_PROGRAMS });
    plain.launch.packed = Some(Packed { name: name.clone(), num_warps, shared, programs, axes, min_programs });
    Ok(plain.into_module(Some(second)))
}

/// One kernel of a PTX module.
struct Entry {
    function: ptx::Function,
    text: String,
    /// Those of the entry before it too.
    files: ptx::SourceFiles,
    /// The oldest PTX that has all that it uses.
    version: ptx::Version,
    launch: LaunchDescription,
    dot_instructions: Vec<String>,
}

impl Entry {
    /// `first` is the entry before it in its module.
    fn new(module: Verified<'_>, first: Option<&Self>) -> Result<Self, Diagnostic> {
        let ir = module.ir();
        let (kernel, target) = (ir.kernel()?, ir.target()?);
        let unfinished = || ir.root().error(ir, "the module is not ready for lowering; run the default pipeline first");
        let num_warps = ir.num_warps().ok_or_else(unfinished)?;
        let shared: u32 = ir.root().get(ir, allocate_shared::TOTAL).ok_or_else(unfinished)?;
        let (signature, num_ctas) = (Signature::of(ir, kernel)?, ir.num_ctas());
        let roles = kernel.find_all::<Specialize>(ir).pop().filter(|_| target.has_wgmma());
        let budget = roles.map(|op| Budget::new(target, num_warps, shared.into(), Needs::of_roles(ir, op)));

        let lower::Output { function, dot_instructions, global_scratch_bytes, host } = tracing::info_span!("lower")
            .in_scope(|| {
                Lowerer::new(ir, target, num_warps, budget)
                    .after(first.map(|first| &first.function))
                    .kernel(kernel, &signature)
            })?;
        let version_for_params = signature.version(host.tensor_maps.len()).map_err(|why| kernel.error(ir, why))?;
        let version = function.version().max(version_for_params.unwrap_or_default());
        let num_warps = budget.map_or(num_warps, |budget| budget.warps);
        let header = ptx::Header {
            name: &signature.name,
            params: &signature.abi,
            tensor_maps: host.tensor_maps.len(),
            threads: num_warps * WARP_SIZE,
            registers: budget.map(|budget| budget.launch).or(ir.root().get(ir, Ir::MAX_REGISTERS)),
            num_ctas,
        };
        let mut files = first.map(|first| first.files.clone()).unwrap_or_default();
        let has_lines = ir.root().get(ir, Ir::NO_LINE_INFO) != Some(true);
        let lines = has_lines.then(|| ptx::SourceLines::new(ir, &mut files));
        let text = tracing::info_span!("print-ptx").in_scope(|| function.print_entry(&header, lines));

        let launch = LaunchDescription {
            name: signature.name,
            num_warps,
            num_ctas,
            shared,
            global_scratch_size: global_scratch_bytes,
            global_scratch_align: if global_scratch_bytes > 0 { TENSOR_MAP_BYTES } else { 1 },
            params: Some(signature.params),
            dependent_launch: ir.root().get(ir, overlap_launches::DEPENDENT) == Some(true),
            tensor_maps: host.tensor_maps,
            steps: host.steps,
            guards: host.guards,
            packed: None,
        };
        Ok(Self { function, text, files, version, launch, dot_instructions })
    }

    fn into_module(self, second: Option<Self>) -> Lowered {
        let last = second.as_ref().unwrap_or(&self);
        let mut declarations = last.function.print_declarations(self.version.max(last.version));
        declarations.extend(self.launch.anchor().map(|name| launch::anchor_declaration(&name)));
        last.files.write(&mut declarations);
        let mut ptx = self.text;
        ptx.insert_str(0, &declarations);
        ptx.extend(second.map(|second| second.text));
        Lowered { ptx, launch: self.launch, dot_instructions: self.dot_instructions }
    }
}
