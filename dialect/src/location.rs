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
        self.position_outside(ir, None)
    }

    /// Like [`Self::file_position`], but only in the source that the IR was made from, and never in the IR's own text.
    pub fn source_position(self, ir: &Ir) -> Option<FilePosition> {
        self.position_outside(ir, ir.text_file)
    }

    fn position_outside(self, ir: &Ir, ignored: Option<Symbol>) -> Option<FilePosition> {
        // Locations share their parts, so the same one may be reached in very many ways. Most have no fork, and allocate nothing.
        let (mut seen_forks, mut pending) = (rustc_hash::FxHashSet::default(), Vec::new());
        let mut next = Some(self);
        while let Some(loc) = next.take().or_else(|| pending.pop()) {
            match *loc.kind(ir) {
                LocKind::File { file, line, column } if Some(file) != ignored => {
                    return Some(FilePosition { file: file.as_str(ir).into(), line, column });
                }
                LocKind::Name { child, .. } => next = Some(child),
                LocKind::CallSite { callee, caller } if seen_forks.insert(loc) => pending.extend([caller, callee]),
                LocKind::Fused { ref parts, .. } if seen_forks.insert(loc) => pending.extend(parts.iter().rev()),
                _ => {}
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
