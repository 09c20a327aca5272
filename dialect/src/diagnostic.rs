//! Errors, warnings and remarks, each with its place.

use std::fmt;

use crate::{FilePosition, Ir, Location, Op};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Note,
    Remark,
    Warning,
    Error,
}

/// What went wrong, for callers that act on it. They must not go by the message, which is for people.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DiagnosticKind {
    /// The kernel is valid, but needs more of something than the target gives a thread block.
    OutOfResources {
        resource: Resource,
        required: u64,
        limit: u64,
    },
    Other,
}

/// Something of which a thread block gets only so much.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Resource {
    /// In bytes.
    SharedMemory,
    /// In columns.
    TensorMemory,
    Threads,
}

/// A message that no longer borrows the IR.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub severity: Severity,
    pub kind: DiagnosticKind,
    /// The cause, and then any way out after a semicolon.
    pub message: String,
    /// The byte offset in the parsed text.
    pub offset: Option<u32>,
    /// The source line that the op's `loc(...)` names.
    pub origin: Option<Box<FilePosition>>,
    pub notes: Vec<Diagnostic>,
}

impl Diagnostic {
    /// A message with no place yet.
    pub fn new(severity: Severity, message: impl Into<String>) -> Self {
        Self {
            severity,
            kind: DiagnosticKind::Other,
            message: message.into(),
            offset: None,
            origin: None,
            notes: Vec::new(),
        }
    }

    pub fn out_of(self, resource: Resource, required: u64, limit: u64) -> Self {
        Self { kind: DiagnosticKind::OutOfResources { resource, required, limit }, ..self }
    }

    /// The two parts of the message.
    pub fn cause_and_way_out(&self) -> (&str, Option<&str>) {
        self.message.split_once("; ").map_or((&self.message, None), |(cause, way_out)| (cause, Some(way_out)))
    }

    pub fn at(self, ir: &Ir, location: Location) -> Self {
        Self { offset: location.offset, origin: location.loc.file_position(ir).map(Box::new), ..self }
    }

    pub fn at_offset(self, offset: u32) -> Self {
        Self { offset: Some(offset), ..self }
    }

    /// Adds a note about the same place.
    pub fn note(mut self, message: impl Into<String>) -> Self {
        self.notes.push(Self { offset: self.offset, ..Self::new(Severity::Note, message) });
        self
    }

    /// Adds a note about another op.
    pub fn note_at(mut self, ir: &Ir, op: Op, message: impl Into<String>) -> Self {
        self.notes.push(Self::new(Severity::Note, message).at(ir, op.location(ir)));
        self
    }
}

impl Op {
    pub fn error(self, ir: &Ir, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(Severity::Error, message).at(ir, self.location(ir))
    }

    pub fn warning(self, ir: &Ir, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(Severity::Warning, message).at(ir, self.location(ir))
    }

    pub fn remark(self, ir: &Ir, message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(Severity::Remark, message).at(ir, self.location(ir))
    }
}

impl fmt::Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Note => "note",
            Self::Remark => "remark",
            Self::Warning => "warning",
            Self::Error => "error",
        })
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.severity, self.message)
    }
}

impl std::error::Error for Diagnostic {}
