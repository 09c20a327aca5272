//! An `opt` command of your own: all of `warploom-opt`, and your passes beside the built-in ones.
//!
//! This needs the feature `opt`. Each pass becomes a flag, and can be named in `--pass-pipeline`, printed around, timed,
//! checked by the interpreter and put in a reproducer. `docs/opt.md` lists the flags, and shows how to test with lit.
//!
//! ```no_run
//! use warploom::Error;
//! use warploom::ir::Builder;
//! use warploom::opt::Opt;
//!
//! fn strip_asserts(b: &mut Builder<'_>) -> Result<(), Error> {
//!     let asserts: Vec<_> = b.ops().into_iter().filter(|&op| b.name(op) == "tt.assert").collect();
//!     asserts.into_iter().try_for_each(|op| b.erase(op))
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     Opt::new("my-opt").pass("strip-asserts", "Removes every tt.assert", strip_asserts).main()
//! }
//! ```

use std::fmt::Display;
use std::process::ExitCode;
use std::str::FromStr;

use warploom_builder::internal::{Draft, Source};
use warploom_dialect::{Diagnostic, Ir, Severity};
use warploom_opt::{CustomPass, Input};
use warploom_passes::driver::registry::{OptionInfo, OptionList};

use crate::Error;
use crate::ir::Builder;

/// A command that reads IR, runs passes on it and prints it.
#[must_use]
pub struct Opt {
    name: &'static str,
    passes: Vec<CustomPass>,
}

impl Opt {
    /// A command with the built-in passes. Its help calls it `name`.
    pub fn new(name: &'static str) -> Self {
        Self { name, passes: Vec::new() }
    }

    /// Adds the flag `--NAME`, which runs `pass`. [`main`](Self::main) fails if the name is taken.
    ///
    /// The pass sees the ops of every function. Its builder starts at the end of the kernel, or at the end of the first
    /// function if the module has no single public one. What the pass leaves is verified.
    pub fn pass(
        self,
        name: &'static str,
        help: &'static str,
        pass: impl Fn(&mut Builder<'_>) -> Result<(), Error> + 'static,
    ) -> Self {
        self.pass_with_options(name, help, &[], move |b, _| pass(b))
    }

    /// Like [`pass`](Self::pass), for `--NAME='option=value ...'`. Each of `options` is a name and its default value.
    pub fn pass_with_options(
        mut self,
        name: &'static str,
        help: &'static str,
        options: &[(&'static str, &'static str)],
        pass: impl Fn(&mut Builder<'_>, &PassOptions<'_>) -> Result<(), Error> + 'static,
    ) -> Self {
        let run = move |ir: &mut Ir, given: &OptionList<'_>, input: Input<'_>| {
            let first_with_body = || ir.functions().find(|func| func.entry(ir).is_some());
            // With no function, there is no op to read and no place for a new one.
            let Some(function) = ir.kernel().ok().or_else(first_with_body) else { return Ok(()) };
            let draft = Draft::new(std::mem::replace(ir, Ir::new()), Source::new(input.file, input.text), function);
            let outcome;
            (*ir, outcome) = draft.run(|b| pass(b, &PassOptions { pass: name, given }));
            outcome.map_err(Error::into_diagnostic)
        };
        // A command has its passes until the process ends.
        let options = options.iter().map(|&(field, default)| OptionInfo { field, default }).collect::<Vec<_>>().leak();
        self.passes.push(CustomPass { name, help, options, run: Box::new(run) });
        self
    }

    /// Does what the process's command line asks, and gives the exit status: 0, or 1 after any error.
    pub fn main(self) -> ExitCode {
        warploom_opt::main(self.name, &self.passes)
    }
}

/// The options that the command line gives one run of a pass.
pub struct PassOptions<'a> {
    pass: &'static str,
    given: &'a OptionList<'a>,
}

impl PassOptions<'_> {
    /// The value of an option, or its default. An option that is given with no value is `true`.
    pub fn get<T: FromStr<Err: Display>>(&self, name: &str) -> Result<T, Error> {
        let failure = |cause| Diagnostic::new(Severity::Error, format!("{}: {cause}", self.pass));
        self.given.get(name).map_err(|cause| Error::new(failure(cause), self.pass, ""))
    }
}
