use std::fmt;

use warploom_dialect::Diagnostic;

/// Why a kernel was refused.
///
/// It displays as a compiler's message does: the file, line and column, the cause, and the offending line.
#[derive(Clone, Debug)]
pub struct Error {
    message: String,
    line: Option<usize>,
    rendered: String,
}

impl Error {
    pub(crate) fn new(diagnostic: Diagnostic, file_name: &str, source: &str) -> Self {
        let line_of = |offset| 1 + source.bytes().take(offset as usize).filter(|&byte| byte == b'\n').count();
        Self {
            rendered: diagnostic.render(file_name, source),
            line: diagnostic.offset.map(line_of),
            message: diagnostic.message,
        }
    }

    /// The cause alone, without its place.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The line of the source text, counted from 1. A fault in the options has none.
    pub fn line(&self) -> Option<usize> {
        self.line
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.rendered.trim_end())
    }
}

impl std::error::Error for Error {}
