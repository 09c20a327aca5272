//! Where an op came from: its place in the IR text, and the source that the text names.

use crate::intern::entity;
use crate::{Attr, Ir, Symbol};

entity!(
    /// An interned [`LocKind`]: what `loc(...)` says.
    Loc,
    "loc"
);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum LocKind {
    Unknown,
    File { file: Symbol, line: u32, column: u32 },
    Name { name: Symbol, child: Loc },
    CallSite { callee: Loc, caller: Loc },
    Fused { parts: Vec<Loc>, metadata: Option<Attr> },
}

/// Ops made by a pass inherit both halves from the op that they stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    pub loc: Loc,
    /// The byte offset in the parsed text, if there was one.
    pub offset: Option<u32>,
}

impl Location {
    pub const UNKNOWN: Self = Self { loc: Loc::UNKNOWN, offset: None };
}

/// A line and column, counted from 1, in a named file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FilePosition {
    pub file: String,
    pub line: u32,
    pub column: u32,
}

impl Loc {
    pub const UNKNOWN: Self = Self(0);

    pub fn kind(self, ir: &Ir) -> &LocKind {
        &ir.locs[self]
    }

    /// The innermost file position. Of a call site with none in the callee, that is the caller's.
    pub fn file_position(self, ir: &Ir) -> Option<FilePosition> {
        let mut seen = rustc_hash::FxHashSet::default();
        let mut pending = vec![self];
        while let Some(loc) = pending.pop() {
            if !seen.insert(loc) {
                continue;
            }
            match *loc.kind(ir) {
                LocKind::Unknown => {}
                LocKind::File { file, line, column } => {
                    return Some(FilePosition { file: file.as_str(ir).into(), line, column });
                }
                LocKind::Name { child, .. } => pending.push(child),
                LocKind::CallSite { callee, caller } => pending.extend([caller, callee]),
                LocKind::Fused { ref parts, .. } => pending.extend(parts.iter().rev()),
            }
        }
        None
    }

    /// The name of the source variable, if the location is a named one.
    pub fn name(self, ir: &Ir) -> Option<&str> {
        match *self.kind(ir) {
            LocKind::Name { name, .. } => Some(name.as_str(ir)),
            _ => None,
        }
    }
}

impl Ir {
    pub fn intern_loc(&mut self, kind: LocKind) -> Loc {
        self.locs.intern(kind)
    }
}
