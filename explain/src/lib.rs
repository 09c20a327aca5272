//! Internal to Warploom: what the compiler made of a kernel, why, and what to change.
//!
//! Nothing here decides anything. A trace keeps the IR at a few points of a real compile, each section of the
//! [`Report`] is read from it, and the reasons are the passes' own remarks and pure functions. The crate does no I/O.

mod accesses;
mod advice;
mod atomics;
mod conversions;
mod dots;
mod frames;
mod gathers;
mod html;
mod layouts;
mod pictures;
mod promises;
mod prose;
mod report;
mod schedule;
mod shared;
mod trace;

use warploom_dialect::{Diagnostic, Target};
use warploom_passes::driver::pipeline::Options;

pub use report::Report;
use trace::Trace;

/// Compiles `source`, which messages call `file`, and explains the result. A kernel that needs too much shared memory
/// is explained too.
///
/// # Errors
///
/// The compiler refuses the kernel. The error has no place in the text; compiling the kernel gives that.
pub fn explain(source: &str, file: &str, options: Options) -> Result<Report, Diagnostic> {
    report(Trace::record(source, file, options, false), file)
}

/// Like [`explain`], for TTGIR that is scheduled already. No pass runs on it but placement.
///
/// # Errors
///
/// As for [`explain`].
pub fn explain_scheduled(source: &str, file: &str, target: Target) -> Result<Report, Diagnostic> {
    report(Trace::record(source, file, Options::new(target), true), file)
}

fn report(trace: Result<Trace, Diagnostic>, file: &str) -> Result<Report, Diagnostic> {
    let trace = trace.map_err(|fault| Diagnostic { offset: None, notes: Vec::new(), ..fault })?;
    Ok(Report::new(&trace, file))
}

impl Report {
    pub fn to_text(&self) -> String {
        prose::text(self)
    }

    /// One page with pictures.
    pub fn to_html(&self) -> String {
        html::page(self)
    }
}
