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
        let report = warploom_explain::explain(&source, &file, self.flags.for_pipeline(target)).map_err(|fault| {
            // The compiler itself knows the place.
            self.flags.compile(&source, &self.kernel, target).err().unwrap_or_else(|| Failure::new(fault.message))
        })?;

        let json = self.json.as_deref().map(|path| (path, report.to_json()));
        let html = self.html.as_deref().map(|path| (path, report.to_html()));
        let outputs: Vec<(&Path, &[u8])> =
            json.iter().chain(&html).map(|(path, text)| (*path, text.as_bytes())).collect();
        if outputs.is_empty() { files::print(report.to_text()) } else { files::write_together(&outputs) }
    }
}
