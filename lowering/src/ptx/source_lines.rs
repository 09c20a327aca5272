//! The `.file` and `.loc` directives, by which profilers and debuggers find the source line of an instruction.

use std::fmt::Write;

use rustc_hash::FxHashMap;
use warploom_dialect::{FilePosition, Ir, Loc};

/// The files that a module's `.loc` directives name, each with its number, from 1.
#[derive(Clone, Debug, Default)]
pub struct SourceFiles(FxHashMap<String, u32>);

impl SourceFiles {
    fn number(&mut self, file: String) -> u32 {
        let next = self.0.len() as u32 + 1;
        *self.0.entry(file).or_insert(next)
    }

    pub fn write(&self, text: &mut String) {
        let mut files: Vec<(u32, &str)> = self.0.iter().map(|(file, &number)| (number, file.as_str())).collect();
        files.sort_unstable();
        for (number, file) in files {
            _ = writeln!(text, ".file {number} \"{}\"", escaped(file));
        }
    }
}

/// A path in the characters that a PTX string can have.
///
/// `ptxas` refuses all but ASCII, and knows no escapes: it takes a backslash for a separator of folders. So other bytes are
/// written as in a URL.
fn escaped(path: &str) -> String {
    let mut text = String::with_capacity(path.len());
    for byte in path.bytes() {
        match byte {
            b'\\' => text.push('/'),
            b' '..=b'~' if byte != b'"' => text.push(byte.into()),
            _ => _ = write!(text, "%{byte:02X}"),
        }
    }
    text
}

/// A file's number, and a line in it.
type SourceLine = (u32, u32);

/// Follows the instructions of one entry, and says where the source line changes.
pub struct SourceLines<'a> {
    ir: &'a Ir,
    files: &'a mut SourceFiles,
    known: FxHashMap<Loc, Option<SourceLine>>,
    last_loc: Loc,
    last_line: Option<SourceLine>,
}

impl<'a> SourceLines<'a> {
    pub fn new(ir: &'a Ir, files: &'a mut SourceFiles) -> Self {
        Self { ir, files, known: FxHashMap::default(), last_loc: Loc::UNKNOWN, last_line: None }
    }

    /// The line of the next instruction, which comes from `loc`, if that differs from the line in effect.
    ///
    /// An instruction with no line of its own counts to the line before it.
    pub(super) fn change_to(&mut self, loc: Loc) -> Option<SourceLine> {
        if std::mem::replace(&mut self.last_loc, loc) == loc {
            return None;
        }
        let numbered = |FilePosition { file, line, .. }| (self.files.number(file), line);
        let line = (*self.known.entry(loc).or_insert_with(|| loc.source_position(self.ir).map(numbered)))?;
        (self.last_line.replace(line) != Some(line)).then_some(line)
    }
}
