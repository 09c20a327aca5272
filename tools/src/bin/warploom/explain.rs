//! `warploom explain`: what the compiler made of a kernel, why, and what to change.

use std::path::{Path, PathBuf};

use warploom_harness::device::DEFAULT_TARGET;
use warploom_harness::failure::{Failure, Result};
use warploom_harness::files;

use crate::compile::Flags;

#[derive(clap::Args)]
pub struct Command {
    /// Triton IR, or - for standard input
    kernel: PathBuf,
    #[command(flatten)]
    flags: Flags,
    /// Take TTGIR that is scheduled already, and explain it as it is
    #[arg(long, conflicts_with_all = Flags::OF_PASSES)]
    lower_only: bool,
    /// Write JSON in place of text, to FILE or to standard output
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    json: Option<PathBuf>,
    /// Write one page with pictures in place of text, to FILE or to standard output
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "-")]
    html: Option<PathBuf>,
}

impl Command {
    pub fn run(self) -> Result<()> {
        if self.json.is_some() && self.json == self.html {
            return Err(Failure::new("--json and --html would write to the same place; give each a file"));
        }
        let (source, file) = (files::read_text(&self.kernel)?, self.kernel.to_string_lossy());
        let target = self.flags.target(&source).unwrap_or(DEFAULT_TARGET);
        let options = self.flags.for_pipeline(target);
        let report = if self.lower_only {
            warploom_explain::explain_scheduled(&source, &file, options.target)
        } else {
            warploom_explain::explain(&source, &file, options)
        };
        let report = report.map_err(|fault| {
            // The compiler itself knows the place.
            let compile = if self.lower_only { Flags::lower } else { Flags::compile };
            compile(&self.flags, &source, &self.kernel, target).err().unwrap_or_else(|| Failure::new(fault.message))
        })?;

        let json = self.json.as_deref().map(|path| (path, report.to_json()));
        let html = self.html.as_deref().map(|path| (path, report.to_html()));
        let outputs: Vec<(&Path, &[u8])> =
            json.iter().chain(&html).map(|(path, text)| (*path, text.as_bytes())).collect();
        if outputs.is_empty() { files::print(report.to_text()) } else { files::write_together(&outputs) }
    }
}
