//! Taking one module through the passes, with all that the flags ask for around each.

use std::panic::{self, AssertUnwindSafe};

use warploom_command::failure::{Result, note};
use warploom_dialect::{Diagnostic, Ir, Severity, Strictness, parse_with_unregistered, print, verify, verify_as};
use warploom_lowering::lower;
use warploom_passes::driver::manager::{Observer, PassManager};
use warploom_passes::driver::pipeline;
use warploom_passes::driver::registry::{OptionList, Pass};

use crate::Input;
use crate::cli::Cli;
use crate::interpret::Checker;
use crate::reproducer::{self, Recorder};
use crate::steps::{self, Action, Step};
use crate::trace::Trace;

pub struct Session<'a> {
    cli: &'a Cli<'a>,
    trace: Trace<'a>,
    checker: Option<Checker>,
    recorder: Recorder<'a>,
}

/// What to do with a module, as the command line or a reproducer says.
pub struct Job<'a> {
    pub steps: Vec<Step<'a>>,
    pub emit_ptx: bool,
}

impl<'a> Session<'a> {
    pub fn new(cli: &'a Cli<'a>) -> Result<Self> {
        let (trace, checker) = (Trace::new(&cli.flags), Checker::new(&cli.flags.interpret)?);
        Ok(Self { cli, trace, checker, recorder: Recorder::new(cli) })
    }

    /// Writes what is due once all modules are done.
    pub fn finish(&mut self) -> Result<()> {
        if self.cli.flags.mlir_timing {
            note(self.trace.timing_report());
        }
        self.recorder.write()
    }

    /// The text of what the passes make of `input`.
    pub fn transform(&mut self, input: Input<'_>, diagnostics: &mut Vec<Diagnostic>) -> Result<String, Diagnostic> {
        let Cli { flags, job, custom, .. } = self.cli;
        let allows_unregistered = flags.allow_unregistered_dialect;
        let mut ir =
            self.trace.timed("Parser", |_| parse_with_unregistered(input.text, input.file, allows_unregistered))?;
        let level = self.trace.timed("Verifier", |_| strictest_level(&ir))?;
        let recorded = flags.run_reproducer.then(|| reproducer::read(input.text, custom)).transpose()?;
        let job = recorded.as_ref().unwrap_or(job);
        if flags.dump_pass_pipeline {
            note(steps::dump(&job.steps, &ir));
        }
        if let Some(checker) = &mut self.checker {
            checker.start(&ir)?;
        }

        self.recorder.start(&ir, job);
        // A pass that panics needs a reproducer most of all.
        let outcome = panic::catch_unwind(AssertUnwindSafe(|| self.run(job, &mut ir, level, input, diagnostics)));
        if !matches!(outcome, Ok(Ok(_))) {
            self.recorder.failed();
        }
        outcome.unwrap_or_else(|payload| {
            self.recorder.write().unwrap_or_else(note);
            panic::resume_unwind(payload)
        })
    }

    fn run(
        &mut self,
        job: &Job<'_>,
        ir: &mut Ir,
        mut level: Strictness,
        input: Input<'_>,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Result<String, Diagnostic> {
        for step in &job.steps {
            self.recorder.before(ir, || step.to_string());
            if level < step.strictness() {
                // Only this pass reads the number of warps from its options, and it overwrites the module's.
                if let Action::Pass(Pass::ToGpu { .. }) = step.action {
                    forget_warps_without_layouts(ir);
                }
                // The module gets another look, since a pass may have removed what stood in the way.
                verify_as(ir, step.strictness())?;
                level = step.strictness();
            }
            self.run_step(step, ir, level, input, diagnostics)?;
        }
        if !job.emit_ptx {
            return Ok(self.trace.timed("Output", |trace| print(ir, &trace.print_options)));
        }
        self.recorder.before_lowering(ir);
        if level < Strictness::Compilable {
            verify(ir)?;
        }
        let verify_each = self.cli.flags.verify_each;
        PassManager { ir, diagnostics, observer: self, verify_each }.run(pipeline::PLACEMENT)?;
        self.recorder.before_lowering(ir);
        let verified = self.trace.timed("Verifier", |_| verify(ir))?;
        Ok(self.trace.timed("Lowering", |_| lower(verified))?.ptx)
    }

    /// Runs a step on a module that is valid at `level`, and must stay so.
    fn run_step(
        &mut self,
        step: &Step<'_>,
        ir: &mut Ir,
        level: Strictness,
        input: Input<'_>,
        diagnostics: &mut Vec<Diagnostic>,
    ) -> Result<(), Diagnostic> {
        // The manager only knows the strictest level.
        let verify_each = self.cli.flags.verify_each && level == Strictness::Compilable;
        let manager = &mut PassManager { ir, diagnostics, observer: self, verify_each };
        match &step.action {
            Action::Pass(pass) => manager.run(&[*pass])?,
            Action::Compile(options) => pipeline::run_in(manager, options)?,
            Action::Schedule(options) => pipeline::schedule_in(manager, options)?,
            Action::Custom(pass) => {
                self.trace.before(pass.name, ir);
                let options = OptionList::parse(&step.options, pass.options).expect("the step has checked its options");
                (pass.run)(ir, &options, input)?;
                self.trace.after(pass.name, ir);
                // Built-in passes count on valid input, so this is checked whatever the flags say.
                self.verify_after(pass.name, ir, level)?;
                return self.interpret(pass.name, ir);
            }
        }
        if self.cli.flags.verify_each && !verify_each { self.verify_after(step.name, ir, level) } else { Ok(()) }
    }

    fn verify_after(&mut self, pass: &str, ir: &Ir, level: Strictness) -> Result<(), Diagnostic> {
        let verified = self.trace.timed("Verifier", |_| verify_as(ir, level));
        verified.map_err(|fault| fault.note(format!("`{pass}` left the module invalid")))
    }

    fn interpret(&mut self, pass: &str, ir: &Ir) -> Result<(), Diagnostic> {
        let Some(checker) = &mut self.checker else { return Ok(()) };
        self.trace.timed("Interpreter", |_| checker.check(pass, ir))
    }
}

impl Observer for Session<'_> {
    fn before(&mut self, pass: &Pass, ir: &Ir) {
        self.recorder.before(ir, || pass.to_string());
        self.trace.before(pass.info().name, ir);
    }

    fn after(&mut self, pass: &Pass, ir: &Ir) {
        self.trace.after(pass.info().name, ir);
    }

    fn verified(&mut self) {
        self.trace.end_lap("Verifier");
    }

    fn check(&mut self, pass: &Pass, ir: &Ir) -> Result<(), Diagnostic> {
        self.interpret(pass.info().name, ir)
    }
}

/// Makes TTIR of a module that states its warps, but whose tensors have no layouts.
fn forget_warps_without_layouts(ir: &mut Ir) {
    let mut plain = ir.clone();
    plain.remove_attr(plain.root(), Ir::NUM_WARPS);
    if verify(&plain).is_ok() {
        *ir = plain;
    }
}

/// The strictest level at which the module is valid.
pub fn strictest_level(ir: &Ir) -> Result<Strictness, Diagnostic> {
    let is_valid = |&level: &Strictness| verify_as(ir, level).is_ok();
    match [Strictness::Compilable, Strictness::OpaqueOps].into_iter().find(is_valid) {
        Some(level) => Ok(level),
        None => verify_as(ir, Strictness::Readable).map(|()| Strictness::Readable),
    }
}

/// An error that has no place in the module.
pub fn error(message: impl Into<String>) -> Diagnostic {
    Diagnostic::new(Severity::Error, message)
}
