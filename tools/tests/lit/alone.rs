//! Any pass can run alone on any valid module: it gives a valid module or an error, and never panics.

use std::path::Path;

use libtest_mimic::Failed;
use warploom_dialect::{Ir, Strictness, verify_as};
use warploom_passes::driver::manager::PassManager;
use warploom_passes::driver::registry::{Pass, PassInfo};

use crate::fixed_point::modules;

/// Tries every pass on each module of the file, and on its TTGIR if it is TTIR.
pub fn check(path: &Path) -> Result<(), Failed> {
    let text = std::fs::read_to_string(path)?;
    let to_gpu = PassInfo::find("convert-triton-to-tritongpu").ok_or("the pass is gone")?;
    for module in modules(&text) {
        let converted = run(to_gpu, &module)?;
        for (input, &pass) in [module].iter().chain(&converted).flat_map(|ir| Pass::ALL.iter().map(move |p| (ir, p))) {
            run(pass, input)?;
        }
    }
    Ok(())
}

/// The output, unless the pass refuses the input.
fn run(pass: &PassInfo, input: &Ir) -> Result<Option<Ir>, Failed> {
    let (mut ir, built) = (input.clone(), pass.with_options("")?);
    let is_valid_input = |&level: &Strictness| level >= built.strictness() && verify_as(input, level).is_ok();
    let Some(level) = [Strictness::Compilable, Strictness::OpaqueOps].into_iter().find(is_valid_input) else {
        return Ok(None);
    };
    let mut manager = PassManager { ir: &mut ir, diagnostics: &mut Vec::new(), observer: &mut (), verify_each: false };
    if manager.run(&[built]).is_err() {
        return Ok(None);
    }
    let function = || input.functions().next().map_or("", |func| func.symbol(input).as_str(input));
    verify_as(&ir, level).map_err(|fault| format!("{} left @{} invalid: {fault}", pass.name, function()))?;
    Ok(Some(ir))
}
