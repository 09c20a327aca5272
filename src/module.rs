use std::fmt;

use warploom_builder::internal::{Draft, Source, empty_kernel};
use warploom_dialect::{self as dialect, Diagnostic, Ir, Severity, verify};
use warploom_passes::driver::manager::PassManager;
use warploom_passes::driver::{pipeline, registry};

use crate::ir::Builder;
use crate::{Error, Kernel, Options, Pass, Target};

/// A kernel's IR, at any stage from TTIR to the TTGIR that PTX is written from.
///
/// A module is always valid: a method that fails leaves it as it was.
///
/// ```
/// use warploom::{Module, Options, Pass, Target};
///
/// let source = "tt.func public @five(%out: !tt.ptr<i32>) {
///     %two = arith.constant 2 : i32
///     %three = arith.constant 3 : i32
///     %sum = arith.addi %two, %three : i32
///     tt.store %out, %sum : !tt.ptr<i32>
///     tt.return
/// }";
/// let mut module = Module::parse(source, "five.ttir")?;
/// module.run(&Pass::new("canonicalize", "")?)?;
/// assert!(module.to_string().contains("arith.constant 5 : i32"));
///
/// let kernel = module.compile(&Options::new(Target::Sm80))?;
/// assert_eq!(kernel.name(), "five");
/// # Ok::<(), warploom::Error>(())
/// ```
#[derive(Clone)]
pub struct Module {
    pub(crate) ir: Ir,
    pub(crate) source: Source,
    /// The warnings and remarks of the passes so far.
    diagnostics: Vec<Diagnostic>,
}

impl Module {
    /// Reads and verifies MLIR text, in custom or generic form. Messages call it `file_name`; no file is read.
    pub fn parse(source: &str, file_name: &str) -> Result<Self, Error> {
        let ir = dialect::parse(source, file_name).map_err(|fault| Error::new(fault, file_name, source))?;
        Self::verified(ir, Source::new(file_name, source))
    }

    /// A module with one kernel, to which `body` gives its parameters and its ops. The [`ir`](crate::ir) module has an example.
    pub fn build(name: &str, body: impl FnOnce(&mut Builder<'_>) -> Result<(), Error>) -> Result<Self, Error> {
        let mut module = Self::verified(empty_kernel(name).0, Source::new(name, ""))?;
        module.edit(body)?;
        Ok(module)
    }

    fn verified(ir: Ir, source: Source) -> Result<Self, Error> {
        verify(&ir).map_err(|fault| source.error(fault))?;
        Ok(Self { ir, source, diagnostics: Vec::new() })
    }

    /// Runs a pass of your own, verifies what it leaves, and returns what it returned. The builder starts at the end of
    /// the kernel.
    ///
    /// ```
    /// # let mut module = warploom::Module::parse(r#"tt.func public @k(%ok: i1) {
    /// #     tt.assert %ok, "not ok" : i1
    /// #     tt.return
    /// # }"#, "k.ttir")?;
    /// let removed = module.edit(|b| {
    ///     let asserts: Vec<_> = b.ops().into_iter().filter(|&op| b.name(op) == "tt.assert").collect();
    ///     asserts.iter().try_for_each(|&op| b.erase(op))?;
    ///     Ok(asserts.len())
    /// })?;
    /// assert_eq!(removed, 1);
    /// # Ok::<(), warploom::Error>(())
    /// ```
    pub fn edit<T>(&mut self, pass: impl FnOnce(&mut Builder<'_>) -> Result<T, Error>) -> Result<T, Error> {
        let kernel = self.ir.kernel().map_err(|fault| self.source.error(fault))?;
        let (ir, outcome) = Draft::new(self.ir.clone(), self.source.clone(), kernel).run(pass);
        let outcome = outcome?;
        verify(&ir).map_err(|fault| self.source.error(fault))?;
        self.ir = ir;
        Ok(outcome)
    }

    /// The target that the module is laid out for. TTIR has none.
    pub fn target(&self) -> Option<Target> {
        Target::for_capability(self.ir.target().ok()?.capability)
    }

    /// The passes that [`compile`](Self::compile) would run on this module before it does what [`lower`](Self::lower)
    /// does. The list changes from one release to the next.
    ///
    /// ```
    /// use warploom::{Module, Options, Target};
    ///
    /// let mut module = Module::build("nothing", |_| Ok(()))?;
    /// for pass in module.default_passes(&Options::new(Target::Sm90))? {
    ///     if pass.name() != "loop-invariant-code-motion" {
    ///         module.run(&pass)?;
    ///     }
    /// }
    /// assert!(module.lower()?.ptx().contains(".entry nothing"));
    /// # Ok::<(), warploom::Error>(())
    /// ```
    pub fn default_passes(&self, options: &Options) -> Result<Vec<Pass>, Error> {
        let passes = pipeline::passes(&self.ir, &options.for_pipeline()).map_err(|fault| self.source.error(fault))?;
        Ok(passes.into_iter().map(Pass).collect())
    }

    /// Runs a built-in pass. Its warnings and remarks are kept for the [`Kernel`].
    pub fn run(&mut self, pass: &Pass) -> Result<(), Error> {
        *self = self.after(&[pass.0])?;
        Ok(())
    }

    /// The kernel that [`compile`](crate::compile) makes of this module's text. Messages keep the module's file name.
    pub fn compile(&self, options: &Options) -> Result<Kernel, Error> {
        let (mut ir, mut diagnostics) = (self.ir.clone(), self.diagnostics.clone());
        let lowered = crate::compile_ir(&mut ir, options, &mut diagnostics);
        let options = options.clone().file_name(&*self.source.name);
        Ok(Kernel::new(
            lowered.map_err(|fault| self.source.error(fault))?,
            &ir,
            &options,
            &diagnostics,
            &self.source.text,
        ))
    }

    /// Ends a pipeline of your own: allocates shared and tensor memory, places barriers and writes PTX.
    ///
    /// # Errors
    ///
    /// The module must have a target and layouts, and hold no op that a pass of the default pipeline is there to expand.
    pub fn lower(&self) -> Result<Kernel, Error> {
        if self.ir.num_warps().is_none() {
            let message = "the module has no layouts yet; call `compile`, or run its `default_passes` first";
            return Err(self.source.error(Diagnostic::new(Severity::Error, message)));
        }
        self.after(pipeline::PLACEMENT)?.write_ptx()
    }

    /// The module's text. `to_string` gives the same with the default options.
    ///
    /// ```
    /// use warploom::{Module, PrintOptions};
    ///
    /// let module = Module::build("nothing", |_| Ok(()))?;
    /// assert!(module.to_string().contains("tt.func public @nothing()"));
    /// assert!(module.print(&PrintOptions::new().generic(true)).contains(r#""tt.return"() : () -> ()"#));
    /// # Ok::<(), warploom::Error>(())
    /// ```
    pub fn print(&self, options: &PrintOptions) -> String {
        let PrintOptions { generic, locations } = *options;
        // An MLIR that does not know an attribute's dialect loses the aliases inside that attribute.
        let options =
            dialect::PrintOptions { generic, debug_info: locations, local_scope: generic, source_names: false };
        dialect::print(&self.ir, &options)
    }

    fn after(&self, passes: &[registry::Pass]) -> Result<Self, Error> {
        let mut module = self.clone();
        let Self { ir, diagnostics, .. } = &mut module;
        let mut manager = PassManager { ir, diagnostics, observer: &mut (), verify_each: true };
        manager.run(passes).map_err(|fault| self.source.error(fault))?;
        Ok(module)
    }

    fn write_ptx(&self) -> Result<Kernel, Error> {
        let lower = || Ok((warploom_lowering::lower(verify(&self.ir)?)?, self.ir.target()?));
        let (lowered, target) = lower().map_err(|fault| self.source.error(fault))?;
        let target = Target::for_capability(target.capability).expect("every target of the compiler is public");
        let options = Options::new(target).file_name(&*self.source.name);
        Ok(Kernel::new(lowered, &self.ir, &options, &self.diagnostics, &self.source.text))
    }
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.print(&PrintOptions::new()))
    }
}

impl fmt::Debug for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// How to [print](Module::print) a module.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
#[must_use]
pub struct PrintOptions {
    generic: bool,
    locations: bool,
}

impl PrintOptions {
    /// What `triton-opt` prints: custom form, with no locations.
    pub fn new() -> Self {
        Self::default()
    }

    /// Every op in generic form and no aliases, which an MLIR without Triton's dialects can read.
    pub fn generic(self, generic: bool) -> Self {
        Self { generic, ..self }
    }

    /// Each op's `loc(...)`. The names of parameters are locations too.
    pub fn locations(self, locations: bool) -> Self {
        Self { locations, ..self }
    }
}
