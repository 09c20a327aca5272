//! Which of the calls in a location is the user's own.

use std::collections::HashSet;

use warploom_dialect::{Ir, Loc, LocKind};

/// Where `tl.sum`, `tl.max` and their like are written.
const LIBRARY: &str = "triton/language/";

#[derive(Default)]
pub struct Frame {
    pub name: Option<String>,
    pub source: Option<String>,
}

/// The innermost frame outside Triton's library, or else the innermost. A position in `ir_file` is no source.
pub fn users_own(ir: &Ir, loc: Loc, ir_file: &str) -> Frame {
    let (mut pending, mut seen, mut frames) = (vec![(loc, None)], HashSet::new(), Vec::new());
    while let Some((loc, name)) = pending.pop() {
        if !seen.insert(loc) {
            continue;
        }
        let frame = |source| Frame { name: name.map(String::from), source };
        match *loc.kind(ir) {
            LocKind::File { file, line, column } if file.as_str(ir) != ir_file => {
                frames.push(frame(Some(format!("{}:{line}:{column}", file.as_str(ir)))))
            }
            LocKind::File { .. } | LocKind::Unknown => frames.push(frame(None)),
            LocKind::Name { child, .. } => pending.push((child, name.or(loc.name(ir)))),
            LocKind::CallSite { callee, caller } => pending.extend([(caller, name), (callee, name)]),
            LocKind::Fused { ref parts, .. } => pending.extend(parts.iter().rev().map(|&part| (part, name))),
        }
    }
    let rank = |frame: &Frame| frame.source.as_ref().map_or(2, |source| u8::from(source.contains(LIBRARY)));
    frames.into_iter().min_by_key(rank).unwrap_or_default()
}
