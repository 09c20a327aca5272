//! Printing, parsing and printing again changes nothing.

use std::path::Path;

use libtest_mimic::Failed;
use warploom_dialect::{Diagnostic, Ir, PrintOptions, Strictness, Target, parse_with_unregistered, print, verify_as};
use warploom_passes::driver::manager::{Observer, PassManager};
use warploom_passes::driver::pipeline;
use warploom_passes::driver::registry::Pass;

const FILE: &str = "<printed>";
const PLAIN: PrintOptions = PrintOptions { generic: false, debug_info: false, local_scope: false, source_names: false };
const LOCATED: PrintOptions = PrintOptions { debug_info: true, ..PLAIN };
const GENERIC: PrintOptions = PrintOptions { generic: true, local_scope: true, ..PLAIN };

/// The valid parts of a test file. The others are there for their errors.
pub fn modules(text: &str) -> impl Iterator<Item = Ir> {
    parts(text).filter_map(|part| read(part).ok())
}

/// Checks what `warploom-opt` printed, which is nothing for a part that failed, and no module for `--help`.
pub fn check_output(text: &str) -> Result<(), Failed> {
    let has_module = |part: &&str| part.lines().any(|line| line.starts_with("module") || line.starts_with("\"builtin"));
    parts(text).filter(has_module).try_for_each(|part| check_all_forms(&read_printed(part)?))
}

/// Checks the output of every pass of the default pipeline.
pub fn check_stages(path: &Path, target: Target) -> Result<(), Failed> {
    let text = std::fs::read_to_string(path)?;
    let rendered = |error: Diagnostic| error.render(&path.to_string_lossy(), &text);
    let ir = &mut read(&text).map_err(rendered)?;
    let mut stages = Stages(Vec::new());
    let mut manager = PassManager { ir, diagnostics: &mut Vec::new(), observer: &mut stages, verify_each: true };
    // Two stages leave every kernel's buffers within the smallest shared memory.
    let options = pipeline::Options { num_stages: 2, ..pipeline::Options::new(target) };
    pipeline::run_in(&mut manager, &options).map_err(rendered)?;
    stages.0.dedup_by(|next, previous| next.1 == previous.1);
    stages.0.iter().try_for_each(|(pass, text)| {
        check(text, &LOCATED).map_err(|fault| format!("after {pass}: {}", fault.message().unwrap_or_default()).into())
    })
}

/// The name and the output of each pass.
struct Stages(Vec<(&'static str, String)>);

impl Observer for Stages {
    fn after(&mut self, pass: &Pass, ir: &Ir) {
        self.0.push((pass.info().name, print(ir, &LOCATED)));
    }
}

fn parts(text: &str) -> impl Iterator<Item = &str> {
    text.split("// -----\n")
}

fn read(text: &str) -> Result<Ir, Diagnostic> {
    let ir = parse_with_unregistered(text, FILE, true)?;
    verify_as(&ir, Strictness::Readable)?;
    Ok(ir)
}

fn read_printed(text: &str) -> Result<Ir, Failed> {
    read(text).map_err(|error| format!("printed IR does not read back:\n{}", error.render(FILE, text)).into())
}

pub fn check_all_forms(ir: &Ir) -> Result<(), Failed> {
    [PLAIN, LOCATED, GENERIC].iter().try_for_each(|options| check(&print(ir, options), options))
}

fn check(printed: &str, options: &PrintOptions) -> Result<(), Failed> {
    let again = print(&read_printed(printed)?, options);
    if again == printed {
        return Ok(());
    }
    let (first, second) =
        printed.lines().zip(again.lines()).find(|(first, second)| first != second).unwrap_or_default();
    Err(format!("printed IR changes when it is read and printed again:\n- {first}\n+ {second}").into())
}
