use std::fmt;

use warploom_dialect::{self as dialect, Diagnostic, DiagnosticKind};

/// Why a kernel was refused.
///
/// It displays as a compiler's message does: the file, line and column, the cause, and the offending line.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    diagnostic: Box<Diagnostic>,
    line: Option<usize>,
    rendered: String,
}

/// What went wrong, for programs that act on an [`Error`]. The text of a message may change in any release.
///
/// ```
/// use warploom::{ErrorKind, Options, Resource, Target};
///
/// let source = "tt.func public @nothing() { tt.return }";
/// let error = warploom::compile(source, &Options::new(Target::Sm90).num_warps(64)).unwrap_err();
///
/// assert_eq!(error.kind(), ErrorKind::OutOfResources { resource: Resource::Threads, required: 2048, limit: 1024 });
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The kernel needs more of something than the target gives a thread block. A tuner should skip this configuration.
    OutOfResources {
        /// What runs out.
        resource: Resource,
        /// How much of it the kernel needs.
        required: u64,
        /// How much of it a thread block can have.
        limit: u64,
    },
    /// Anything else. A later release may give some of these errors a kind of their own, so match them with `_`.
    Other,
}

/// Something of which a thread block gets only so much. It displays as its name, such as `shared memory`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Resource {
    /// Counted in bytes.
    SharedMemory,
    /// Counted in columns.
    TensorMemory,
    /// 32 for each warp.
    Threads,
}

impl ErrorKind {
    fn of(kind: DiagnosticKind) -> Self {
        let DiagnosticKind::OutOfResources { resource, required, limit } = kind else { return Self::Other };
        let resource = match resource {
            dialect::Resource::SharedMemory => Resource::SharedMemory,
            dialect::Resource::TensorMemory => Resource::TensorMemory,
            dialect::Resource::Threads => Resource::Threads,
        };
        Self::OutOfResources { resource, required, limit }
    }
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SharedMemory => "shared memory",
            Self::TensorMemory => "tensor memory",
            Self::Threads => "threads",
        })
    }
}

impl Error {
    #[doc(hidden)]
    pub fn new(diagnostic: Diagnostic, file_name: &str, source: &str) -> Self {
        let line_of = |offset| 1 + source.bytes().take(offset as usize).filter(|&byte| byte == b'\n').count();
        Self {
            kind: ErrorKind::of(diagnostic.kind),
            rendered: diagnostic.render(file_name, source),
            line: diagnostic.offset.map(line_of),
            diagnostic: Box::new(diagnostic),
        }
    }

    #[doc(hidden)]
    pub fn into_diagnostic(self) -> Diagnostic {
        *self.diagnostic
    }

    /// What went wrong, in a form that a program can match.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The cause alone, without its place.
    pub fn message(&self) -> &str {
        &self.diagnostic.message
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
