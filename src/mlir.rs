//! The bridge to MLIR itself. Modules cross it as text in generic form, with their locations.

use melior::Context;
use melior::diagnostic::DiagnosticSeverity;
use melior::ir::operation::{OperationLike, OperationPrintingFlags};
use warploom_dialect::{Diagnostic, Severity};

use crate::{Error, Module, PrintOptions};

/// What messages call the text of a module that came from MLIR.
const NAME: &str = "<mlir>";

/// With the feature `mlir`.
impl Module {
    /// Reads and verifies a module of MLIR's. Its context need not know Triton's dialects.
    pub fn from_mlir(module: &melior::ir::Module<'_>) -> Result<Self, Error> {
        let flags = OperationPrintingFlags::new().print_generic_operation_form().use_local_scope();
        let text = module.as_operation().to_string_with_flags(flags.enable_debug_info(true, false));
        Self::parse(&text.map_err(|cause| refusal(format!("MLIR cannot print the module: {cause}")))?, NAME)
    }

    /// The module in `context`, which has parsed and verified it.
    ///
    /// ```
    /// use warploom::Module;
    ///
    /// let context = melior::Context::new();
    /// context.set_allow_unregistered_dialects(true);
    ///
    /// let ours = Module::build("nothing", |_| Ok(()))?;
    /// let theirs = ours.to_mlir(&context)?;
    /// assert_eq!(Module::from_mlir(&theirs)?.to_string(), ours.to_string());
    /// # Ok::<(), warploom::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// What MLIR objects to. A context without Triton's dialects must allow unregistered ones.
    pub fn to_mlir<'c>(&self, context: &'c Context) -> Result<melior::ir::Module<'c>, Error> {
        let text = self.print(&PrintOptions::new().generic(true).locations(true));
        // melior takes a C string. Only a string can hold the byte, and there it has an escape.
        let text = text.replace('\0', "\\00");
        // Diagnostics can come from MLIR's own threads.
        let (sender, complaints) = std::sync::mpsc::channel();
        let handler = context.attach_diagnostic_handler(move |diagnostic| {
            matches!(diagnostic.severity(), DiagnosticSeverity::Error)
                && sender.send(format!("{diagnostic} at {}", diagnostic.location())).is_ok()
        });
        let module = melior::ir::Module::parse(context, &text);
        context.detach_diagnostic_handler(handler);
        module.ok_or_else(|| {
            let cause = complaints.try_recv().unwrap_or_else(|_| "it gave no reason".into());
            let way_out = match context.allow_unregistered_dialects() {
                true => "",
                false => "; unless the context has Triton's dialects, call `set_allow_unregistered_dialects(true)`",
            };
            refusal(format!("MLIR refused the module: {cause}{way_out}"))
        })
    }
}

fn refusal(message: String) -> Error {
    Error::new(Diagnostic::new(Severity::Error, message), NAME, "")
}
