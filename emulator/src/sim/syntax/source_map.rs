//! What `.file` and `.loc` say: the source line that each line of PTX was compiled from.

use crate::sim::{Result, SimError, SimReport};

#[derive(Default)]
pub struct SourceMap<'a> {
    /// Each file's number and name.
    pub files: Vec<(u32, &'a str)>,
    /// In the order of the text.
    pub marks: Vec<Mark>,
}

/// From `ptx_line` on, instructions come from `source`: a file's number and a line. A function starts with none.
pub struct Mark {
    pub ptx_line: u32,
    pub source: Option<(u32, u32)>,
}

impl SourceMap<'_> {
    /// Adds the source line to the error of a launch, or to each of its warnings.
    pub fn annotate(&self, mut outcome: Result<SimReport>) -> Result<SimReport> {
        let findings = outcome.as_mut().map_or_else(std::slice::from_mut, |report| &mut report.warnings[..]);
        for SimError { line, message, .. } in findings {
            if let Some((file, line)) = self.source_of(*line) {
                *message = format!("{message} (from {file}:{line})");
            }
        }
        outcome
    }

    fn source_of(&self, ptx_line: u32) -> Option<(&str, u32)> {
        let marks_before = self.marks.partition_point(|mark| mark.ptx_line <= ptx_line);
        // Line 0 is how a compiler says that an instruction has none.
        let (file, line) = self.marks[..marks_before].last()?.source.filter(|&(_, line)| line != 0)?;
        self.files.iter().find(|&&(number, _)| number == file).map(|&(_, name)| (name, line))
    }
}
