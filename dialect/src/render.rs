//! Diagnostics as people read them: the place, the message, and the line with a caret.

use std::fmt::Write;

use unicode_width::UnicodeWidthChar;

use crate::{Diagnostic, FilePosition};

/// The most characters shown on each side of the caret.
const CONTEXT: usize = 160;
const TAB_STOP: usize = 8;

impl Diagnostic {
    /// The message and its notes, each as `file:line:column: severity: message`, then the line of `text` and a caret.
    pub fn render(&self, file: &str, text: &str) -> String {
        self.render_with_sources(file, text, &|_| None)
    }

    /// Like [`Diagnostic::render`], and also shows the source line that a `loc(...)` names, if `read_line` has it.
    pub fn render_with_sources(
        &self,
        file: &str,
        text: &str,
        read_line: &dyn Fn(&FilePosition) -> Option<String>,
    ) -> String {
        let mut renderer = Renderer { file, text, read_line, shown: None, out: String::new() };
        renderer.message(self);
        renderer.out
    }
}

struct Renderer<'a> {
    file: &'a str,
    text: &'a str,
    read_line: &'a dyn Fn(&FilePosition) -> Option<String>,
    /// The offset under the last caret. A note about the same place does not repeat the line.
    shown: Option<u32>,
    out: String,
}

impl Renderer<'_> {
    fn message(&mut self, diagnostic: &Diagnostic) {
        let (file, mut origin) = (self.file, diagnostic.origin.as_deref());
        if let Some(offset) = diagnostic.offset {
            let (line, before, after) = split_line(self.text, offset as usize);
            let _ = writeln!(self.out, "{file}:{line}:{}: {diagnostic}", before.chars().count() + 1);
            if self.shown.replace(offset) != Some(offset) {
                let caret = self.excerpt(before, after);
                let _ = writeln!(self.out, "{:caret$}^", "");
            }
        } else if let Some(FilePosition { file, line, column }) = origin.take() {
            // An op that was built, not parsed, has no other place.
            let _ = writeln!(self.out, "{file}:{line}:{column}: {diagnostic}");
        } else {
            let _ = writeln!(self.out, "{file}: {diagnostic}");
        }
        if let Some(origin) = origin.filter(|origin| origin.file != file) {
            let FilePosition { file, line, column } = origin;
            let _ = writeln!(self.out, "{file}:{line}:{column}: note: generated from here");
            // No caret: Triton counts columns after it has removed the function's indentation.
            if let Some(source) = (self.read_line)(origin) {
                self.excerpt("", source.trim_end());
            }
        }
        diagnostic.notes.iter().for_each(|note| self.message(note));
    }

    /// Writes one line, cut to the neighbourhood of the join, and returns the screen column where `after` starts.
    fn excerpt(&mut self, before: &str, after: &str) -> usize {
        let start = before.char_indices().nth_back(CONTEXT - 1).map_or(0, |(index, _)| index);
        let end = after.char_indices().nth(CONTEXT).map_or(after.len(), |(index, _)| index);
        let ellipsis = |cut: bool| if cut { "..." } else { "" };
        let margin = self.visible(ellipsis(start > 0), 0);
        let caret = self.visible(&before[start..], margin);
        self.visible(&after[..end], caret);
        let _ = writeln!(self.out, "{}", ellipsis(end < after.len()));
        caret
    }

    /// Writes `text` from screen column `column` with nothing that moves the cursor, and returns the column reached.
    fn visible(&mut self, text: &str, mut column: usize) -> usize {
        for character in text.chars() {
            let (shown, count, width) = match (character, character.width()) {
                ('\t', _) => (' ', TAB_STOP - column % TAB_STOP, 1),
                (_, None) => (char::REPLACEMENT_CHARACTER, 1, 1),
                (_, Some(width)) => (character, 1, width),
            };
            self.out.extend(std::iter::repeat_n(shown, count));
            column += count * width;
        }
        column
    }
}

/// The number of the line that holds `offset`, and that line's text before and after it.
fn split_line(text: &str, offset: usize) -> (usize, &str, &str) {
    let (head, tail) = text.split_at(text.floor_char_boundary(offset));
    let line = 1 + head.bytes().filter(|&byte| byte == b'\n').count();
    let before = head.rsplit_once('\n').map_or(head.trim_start_matches('\u{feff}'), |(_, before)| before);
    let after = tail.split_once('\n').map_or(tail, |(after, _)| after);
    (line, before, after.trim_end_matches('\r'))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Severity;

    fn error_at(text: &str, needle: &str) -> Diagnostic {
        Diagnostic::new(Severity::Error, "bad").at_offset(text.find(needle).unwrap() as u32)
    }

    fn rendered(text: &str) -> String {
        error_at(text, "%x").render("k.ttir", text)
    }

    #[test]
    fn caret_stands_under_the_place() {
        assert_eq!(rendered("a\r\n  use %x\r\nb"), "k.ttir:2:7: error: bad\n  use %x\n      ^\n");
        assert_eq!(rendered("\u{feff}a %x"), "k.ttir:1:3: error: bad\na %x\n  ^\n");
        assert_eq!(rendered("ab\t%x"), "k.ttir:1:4: error: bad\nab      %x\n        ^\n");
        assert_eq!(rendered("é矩 %x"), "k.ttir:1:4: error: bad\né矩 %x\n    ^\n");
        assert_eq!(rendered("\u{1b}%x"), "k.ttir:1:2: error: bad\n\u{fffd}%x\n ^\n");
    }

    #[test]
    fn long_lines_are_cut_around_the_caret() {
        let text = format!("{}%x{}", "a".repeat(5000), "b".repeat(5000));
        let line = format!("...{}%x{}...", "a".repeat(160), "b".repeat(158));
        assert_eq!(rendered(&text), format!("k.ttir:1:5001: error: bad\n{line}\n{}^\n", " ".repeat(163)));
    }

    #[test]
    fn any_offset_renders() {
        let error = Diagnostic::new(Severity::Error, "bad");
        assert_eq!(error.render("k", "é"), "k: error: bad\n");
        assert_eq!(error.clone().at_offset(1).render("k", "é"), "k:1:1: error: bad\né\n^\n");
        assert_eq!(error.at_offset(99).render("k", "é"), "k:1:2: error: bad\né\n ^\n");
    }

    #[test]
    fn origin_and_notes_follow() {
        let mut error = error_at("%x", "%x").note("try this");
        error.origin = Some(Box::new(FilePosition { file: "k.py".into(), line: 7, column: 4 }));
        assert_eq!(
            error.render_with_sources("k.ttir", "%x", &|_| Some("    x = tl.dot(a, b)\n".into())),
            "k.ttir:1:1: error: bad\n%x\n^\nk.py:7:4: note: generated from here\n    x = tl.dot(a, b)\n\
             k.ttir:1:1: note: try this\n"
        );
    }
}
