//! Tokens, taken straight from the text. The cursor always stands at the start of one.

use std::borrow::Cow;

use crate::text::{continues_identifier, continues_name, starts_identifier};
use crate::{Diagnostic, Severity};

/// The error is boxed to keep the common result small.
pub type Parsed<T> = Result<T, Box<Diagnostic>>;

/// A place in the text. Lines and columns count from 1.
#[derive(Clone, Copy)]
pub struct Place {
    pub offset: u32,
    pub line: u32,
    pub column: u32,
}

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    text: &'a str,
    position: usize,
    /// The end of the last token.
    taken: usize,
    line: u32,
    line_start: usize,
}

#[cold]
pub fn error<T>(offset: u32, message: impl Into<String>) -> Parsed<T> {
    Err(Box::new(Diagnostic::new(Severity::Error, message).at_offset(offset)))
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Self {
        let start = text.len() - text.strip_prefix('\u{feff}').unwrap_or(text).len();
        let mut cursor = Self { text, position: start, taken: start, line: 1, line_start: start };
        cursor.advance(0);
        cursor
    }

    pub fn offset(&self) -> u32 {
        self.position as u32
    }

    /// The text from `offset` to the end of the last token.
    pub fn since(&self, offset: u32) -> &'a str {
        &self.text[offset as usize..self.taken.max(offset as usize)]
    }

    pub fn place(&self) -> Place {
        Place { offset: self.offset(), line: self.line, column: (self.position - self.line_start + 1) as u32 }
    }

    pub fn at_end(&self) -> bool {
        self.position == self.text.len()
    }

    pub fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.position..]
    }

    /// The next byte, or 0 at the end.
    pub fn peek(&self) -> u8 {
        self.rest().first().copied().unwrap_or(0)
    }

    /// Takes `length` bytes that hold no line break, and skips the blanks and comments after them.
    pub fn advance(&mut self, length: usize) -> &'a str {
        let token = &self.text[self.position..self.position + length];
        self.position += length;
        self.taken = self.position;
        loop {
            match self.rest() {
                [b' ' | b'\t' | b'\r', ..] => self.position += 1,
                [b'\n', ..] => {
                    self.position += 1;
                    (self.line, self.line_start) = (self.line + 1, self.position);
                }
                [b'/', b'/', ..] => self.position += self.run(0, |byte| !matches!(byte, b'\n' | b'\r')),
                _ => return token,
            }
        }
    }

    /// Where the run of `wanted` bytes ends that starts `skip` bytes ahead.
    pub fn run(&self, skip: usize, wanted: impl Fn(u8) -> bool) -> usize {
        skip + self.rest().get(skip..).unwrap_or_default().iter().take_while(|&&byte| wanted(byte)).count()
    }

    /// Whether the next token is this punctuation or keyword.
    #[inline]
    pub fn at(&self, token: &str) -> bool {
        let Some(after) = self.rest().strip_prefix(token.as_bytes()) else { return false };
        !(starts_identifier(token.as_bytes()[0]) && after.first().is_some_and(|&byte| continues_identifier(byte)))
    }

    #[inline]
    pub fn eat(&mut self, token: &str) -> bool {
        let found = self.at(token);
        if found {
            self.advance(token.len());
        }
        found
    }

    #[inline]
    pub fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { self.expected_token(token) }
    }

    #[cold]
    fn expected_token(&self, token: &str) -> Parsed<()> {
        self.expected(&format!("'{token}'"))
    }

    /// When the wrong token starts a line, the fault is most likely at the end of the line before.
    #[cold]
    pub fn expected<T>(&self, what: &str) -> Parsed<T> {
        let offset = if self.taken < self.line_start || self.at_end() { self.taken } else { self.position };
        error(offset as u32, format!("expected {what}, but found {}", self.next_token()))
    }

    pub fn next_token(&self) -> String {
        let Some(first) = self.text[self.position..].chars().next() else { return "the end of the input".into() };
        let is_word = first.is_ascii_alphanumeric() || "_%#!^@".contains(first);
        let length = if is_word { self.run(1, continues_identifier).min(40) } else { first.len_utf8() };
        match first.is_ascii_graphic() || first.is_alphanumeric() {
            true => format!("'{}'", &self.text[self.position..][..length]),
            false => format!("the character U+{:04X}", u32::from(first)),
        }
    }

    /// Whether the next token is the first on its line, and an `=` follows the names that start there.
    pub fn starts_line_with_results(&self) -> bool {
        let in_names = |byte| continues_name(byte) || matches!(byte, b'%' | b',' | b':' | b' ' | b'\t');
        self.taken < self.line_start && self.rest().get(self.run(0, in_names)) == Some(&b'=')
    }

    /// The identifier that comes next, or nothing.
    pub fn peek_identifier(&self) -> &'a str {
        let length = if starts_identifier(self.peek()) { self.run(1, continues_identifier) } else { 0 };
        &self.text[self.position..][..length]
    }

    pub fn identifier(&mut self, what: &str) -> Parsed<&'a str> {
        match self.peek_identifier().len() {
            0 => self.expected(what),
            length => Ok(self.advance(length)),
        }
    }

    /// A name with its `sigil`, such as `%x`.
    pub fn name(&mut self, sigil: u8, what: &str) -> Parsed<&'a str> {
        let length = self.run(1, continues_name);
        if self.peek() != sigil || length == 1 { self.expected(what) } else { Ok(self.advance(length)) }
    }

    /// A decimal number with no sign.
    pub fn number(&mut self, what: &str) -> Parsed<u32> {
        let offset = self.offset();
        match self.run(0, |byte| byte.is_ascii_digit()) {
            0 => self.expected(what),
            length => self.advance(length).parse().or_else(|_| error(offset, format!("{what} must be below 2^32"))),
        }
    }

    pub fn string(&mut self) -> Parsed<Cow<'a, str>> {
        if self.peek() != b'"' {
            return self.expected("a string");
        }
        let (offset, bytes) = (self.offset(), self.rest());
        let is_plain = |byte| !matches!(byte, b'"' | b'\\' | b'\n');
        let mut end = self.run(1, is_plain);
        if bytes.get(end) == Some(&b'"') {
            return Ok(Cow::Borrowed(&self.advance(end + 1)[1..end]));
        }
        let mut value = bytes[1..end].to_vec();
        loop {
            let (byte, length) = match bytes[end..] {
                [b'"', ..] => break,
                [] | [b'\n', ..] => return error(offset, "the string has no closing '\"' on its line"),
                [b'\\', escaped @ (b'"' | b'\\'), ..] => (escaped, 2),
                [b'\\', b'n', ..] => (b'\n', 2),
                [b'\\', b't', ..] => (b'\t', 2),
                [b'\\', ref digits @ ..] => match hex_byte(digits) {
                    Some(byte) => (byte, 3),
                    None => {
                        let message = r#"unknown escape in a string; write \", \\, \n, \t or two hexadecimal digits"#;
                        return error(offset + end as u32, message);
                    }
                },
                [byte, ..] => (byte, 1),
            };
            value.push(byte);
            end += length;
        }
        self.advance(end + 1);
        String::from_utf8(value).map(Cow::Owned).or_else(|_| error(offset, "the string's escapes are not valid UTF-8"))
    }
}

/// The byte that the first two digits spell.
pub fn hex_byte(digits: &[u8]) -> Option<u8> {
    let digit = |index: usize| char::from(*digits.get(index)?).to_digit(16);
    Some((digit(0)? * 16 + digit(1)?) as u8)
}
