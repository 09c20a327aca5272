//! Running passes one after another, with checks and observers around each.

use warploom_dialect::{Diagnostic, Ir, Type, verify};

use crate::analysis::values::find_value;
use crate::driver::registry::{Needs, Pass};

/// Sees the module around each pass, to print it or to time the pass.
pub trait Observer {
    fn before(&mut self, _pass: &Pass, _ir: &Ir) {}

    /// Called when the pass has succeeded, and before its output is verified.
    fn after(&mut self, _pass: &Pass, _ir: &Ir) {}

    /// Called when the output has been verified, if the manager verifies.
    fn verified(&mut self) {}

    /// Called last. An error ends the run, as one of the pass would.
    fn check(&mut self, _pass: &Pass, _ir: &Ir) -> Result<(), Diagnostic> {
        Ok(())
    }
}

/// Observes nothing.
impl Observer for () {}

pub struct PassManager<'a> {
    pub ir: &'a mut Ir,
    /// Receives warnings and remarks. The first error ends the run, and is returned.
    pub diagnostics: &'a mut Vec<Diagnostic>,
    pub observer: &'a mut dyn Observer,
    /// Whether the output of each pass is verified.
    pub verify_each: bool,
}

impl PassManager<'_> {
    /// Runs `passes` on a verified module. After an error the module may be half rewritten.
    pub fn run(&mut self, passes: &[Pass]) -> Result<(), Diagnostic> {
        // The check looks at every value. No pass takes layouts away, so it is made once.
        let mut is_checked = false;
        for pass in passes {
            if pass.info().needs == Needs::Ttgir && !is_checked {
                require_ttgir(self.ir, pass.info().name)?;
                is_checked = true;
            }
            self.run_one(pass)?;
        }
        Ok(())
    }

    fn run_one(&mut self, pass: &Pass) -> Result<(), Diagnostic> {
        let info = pass.info();
        self.observer.before(pass, self.ir);
        pass.span().in_scope(|| pass.run(self.ir, self.diagnostics))?;
        self.observer.after(pass, self.ir);
        if self.verify_each {
            tracing::info_span!("verify").in_scope(|| verify(self.ir)).map_err(|fault| {
                fault.note(format!("`{}` left the module invalid, which is a bug in Warploom", info.name))
            })?;
            self.observer.verified();
        }
        self.observer.check(pass, self.ir)
    }
}

/// Whether the module says how many warps run it, and every tensor has a layout.
pub fn is_ttgir(ir: &Ir) -> bool {
    ir.num_warps().is_some() && find_value(ir, lacks_layout).is_none()
}

fn require_ttgir(ir: &Ir, pass: &str) -> Result<(), Diagnostic> {
    let (op, fault) = match (ir.num_warps(), find_value(ir, lacks_layout)) {
        (None, _) => (ir.root(), "the module has no `ttg.num-warps`"),
        (_, Some(op)) => (op, "a tensor here has no layout"),
        _ => return Ok(()),
    };
    Err(op.error(ir, format!("`{pass}` needs TTGIR, but {fault}; run --convert-triton-to-tritongpu first")))
}

fn lacks_layout(ir: &Ir, ty: Type) -> bool {
    ty.as_tensor(ir).is_some_and(|tensor| tensor.encoding.is_none())
}
