//! The second compile of a kernel with a launch plan, in which a thread block runs several programs.

use warploom_dialect::{Diagnostic, Ir, Opcode};

use crate::driver::manager::PassManager;
use crate::driver::pipeline::{self, Options, PLACEMENT};
use crate::driver::registry::Pass;
use crate::legalize::pack_programs::{self, Packing};

/// The packed kernel of the verified module `written`, ready for lowering. A remark says what was done, or why not.
///
/// The plain kernel can run any grid, so whatever goes wrong here is only a remark.
pub fn run(written: &Ir, options: &Options, remarks: &mut Vec<Diagnostic>) -> Option<Ir> {
    let mut has_dots = false;
    written.root().walk(written, &mut |op| has_dots |= matches!(op.opcode(written), Opcode::Dot | Opcode::DotScaled));
    let declined = match options {
        _ if has_dots => "the kernel has a dot",
        Options { specialize: false, .. } => "the kernel must keep the warps that were asked for",
        Options { num_ctas: 2.., .. } => "a program is a cluster",
        _ => match compile(written.clone(), options) {
            Ok((packed, remark)) => {
                remarks.extend(remark);
                return packed;
            }
            Err(fault) => {
                remarks.extend(failure(written, &fault));
                return None;
            }
        },
    };
    remarks.extend(written.kernel().map(|kernel| pack_programs::declined(written, *kernel, declined)));
    None
}

/// The remark on `ir` for a packed kernel that was refused.
pub fn failure(ir: &Ir, fault: &Diagnostic) -> Option<Diagnostic> {
    let why = format!("the packed kernel does not compile: {}", fault.message);
    ir.kernel().ok().map(|kernel| pack_programs::declined(ir, *kernel, &why))
}

/// Of all remarks, it returns only that of packing. The plain compile gives the others.
fn compile(mut ir: Ir, options: &Options) -> Result<(Option<Ir>, Option<Diagnostic>), Diagnostic> {
    // A packed kernel has no producer and no tensor maps.
    let options = Options { num_warps: pack_programs::WARPS, specialize: false, launch_plan: false, ..*options };
    let passes = pipeline::passes(&ir, &options)?;
    // By then all accesses are through pointers, and nothing has been expanded into branches or lookups.
    let (before, after) = passes.split_at(passes.iter().take_while(|&&pass| pass != Pass::ExpandDivisions).count());
    let (verify_each, diagnostics) = (cfg!(debug_assertions), &mut Vec::new());
    let mut manager = PassManager { ir: &mut ir, diagnostics, observer: &mut (), verify_each };
    manager.run(before)?;
    manager.run(&[Pass::PackPrograms])?;
    let remark = manager.diagnostics.pop();
    if Packing::of(manager.ir).is_none() {
        return Ok((None, remark));
    }
    manager.run(after)?;
    manager.run(PLACEMENT)?;
    Ok((Some(ir), remark))
}
