//! `-verify-diagnostics`: checks diagnostics against comments like `// expected-error @below {{some words}}`.

use std::collections::BTreeMap;

use regex_lite::Regex;
use warploom_dialect::{Diagnostic, Severity};

use crate::cli::Expect;

const PREFIX: &str = "expected-";

/// The faults of `diagnostics`, as errors: those that `text` does not expect, and those that it expects in vain.
pub fn check(text: &str, diagnostics: &[Diagnostic], which: Expect) -> Vec<Diagnostic> {
    let mut checker = Checker::read(text, which);
    diagnostics.iter().for_each(|diagnostic| checker.match_up(diagnostic));
    let Checker { expectations, mut faults, .. } = checker;
    for Expectation { severity, words, offset, .. } in expectations.values().flatten().filter(|wanted| !wanted.met) {
        faults.push(error(*offset, format!("expected {severity} \"{words}\" was not produced")));
    }
    faults
}

fn error(offset: usize, message: String) -> Diagnostic {
    Diagnostic::new(Severity::Error, message).at_offset(offset as u32)
}

struct Expectation<'a> {
    severity: Severity,
    words: &'a str,
    /// What `words` means after `-re`.
    pattern: Option<Regex>,
    /// Where the comment is.
    offset: usize,
    met: bool,
}

impl Expectation<'_> {
    fn describes(&self, message: &str) -> bool {
        self.pattern.as_ref().map_or_else(|| message.contains(self.words), |pattern| pattern.is_match(message))
    }
}

struct Checker<'a> {
    which: Expect,
    line_starts: Vec<usize>,
    /// By the index of the line that they are about. `None` is `@unknown`: a diagnostic with no place.
    expectations: BTreeMap<Option<usize>, Vec<Expectation<'a>>>,
    faults: Vec<Diagnostic>,
}

impl<'a> Checker<'a> {
    fn read(text: &'a str, which: Expect) -> Self {
        let mut checker = Self { which, line_starts: Vec::new(), expectations: BTreeMap::new(), faults: Vec::new() };
        let (mut comments, mut plain_lines, mut start) = (Vec::new(), Vec::new(), 0);
        for (index, line) in text.split('\n').enumerate() {
            checker.line_starts.push(start);
            match line.match_indices(PREFIX).find_map(|(at, _)| Comment::parse(&line[at..], start + at)) {
                Some(comment) => comments.push((index, comment)),
                None => plain_lines.push(index),
            }
            start += line.len() + 1;
        }
        for (index, comment) in comments {
            match comment.line(index, &plain_lines).and_then(|line| Ok((line, comment.expectation()?))) {
                Ok((line, expectation)) => checker.expectations.entry(line).or_default().push(expectation),
                Err(cause) => checker.faults.push(error(comment.offset, cause)),
            }
        }
        checker
    }

    fn match_up(&mut self, diagnostic: &Diagnostic) {
        let Diagnostic { severity, message, offset, notes, .. } = diagnostic;
        let line = offset.map(|offset| self.line_starts.partition_point(|&start| start <= offset as usize) - 1);
        let candidates = self.expectations.get_mut(&line).into_iter().flatten();
        let fitting = candidates.filter(|wanted| wanted.severity == *severity && wanted.describes(message));
        match fitting.min_by_key(|wanted| wanted.met) {
            Some(wanted) => wanted.met = true,
            None if self.which == Expect::OnlyExpected => {}
            None => {
                let fault = Diagnostic::new(Severity::Error, format!("unexpected {diagnostic}"));
                self.faults.push(Diagnostic { offset: *offset, ..fault });
            }
        }
        notes.iter().for_each(|note| self.match_up(note));
    }
}

/// `expected-SEVERITY[-re] [@PLACE] {{WORDS}}`
struct Comment<'a> {
    severity: Severity,
    is_regex: bool,
    place: &'a str,
    /// Everything after the `{{`.
    rest: &'a str,
    offset: usize,
}

impl<'a> Comment<'a> {
    fn parse(text: &'a str, offset: usize) -> Option<Self> {
        let text = text.strip_prefix(PREFIX)?;
        let (severity, text) = [Severity::Error, Severity::Warning, Severity::Remark, Severity::Note]
            .into_iter()
            .find_map(|severity| Some((severity, text.strip_prefix(&severity.to_string())?)))?;
        let (is_regex, text) = text.strip_prefix("-re").map_or((false, text), |text| (true, text));
        let (place, rest) = text.split_once("{{")?;
        let place = place.trim();
        (place.is_empty() || place.starts_with('@')).then_some(Self { severity, is_regex, place, rest, offset })
    }

    /// The line that a comment on line `own` is about. `@above` and `@below` skip other such comments.
    fn line(&self, own: usize, plain_lines: &[usize]) -> Result<Option<usize>, String> {
        let (above, below) = plain_lines.split_at(plain_lines.partition_point(|&line| line < own));
        let line = match self.place {
            "" => Some(own),
            "@unknown" => return Ok(None),
            "@above" => above.last().copied(),
            "@below" => below.first().copied(),
            place if place.starts_with("@+") || place.starts_with("@-") => {
                place[1..].parse().ok().and_then(|distance| own.checked_add_signed(distance))
            }
            _ => None,
        };
        line.map(Some).ok_or_else(|| format!("'{}' names no line; write @+N, @-N, @above or @below", self.place))
    }

    fn expectation(&self) -> Result<Expectation<'a>, String> {
        let (words, _) = self.rest.rsplit_once("}}").ok_or("the expected message has no closing '}}'")?;
        let pattern = self.is_regex.then(|| pattern(words)).transpose()?;
        Ok(Expectation { severity: self.severity, words, pattern, offset: self.offset, met: false })
    }
}

/// Literal text, with regular expressions between `{{` and `}}`.
fn pattern(mut words: &str) -> Result<Regex, String> {
    let mut source = String::new();
    while let Some((literal, rest)) = words.split_once("{{") {
        let (expression, rest) = rest.split_once("}}").ok_or("a regular expression has no closing '}}'")?;
        source += &format!("{}(?:{expression})", regex_lite::escape(literal));
        words = rest;
    }
    Regex::new(&(source + &regex_lite::escape(words))).map_err(|cause| format!("bad regular expression: {cause}"))
}
