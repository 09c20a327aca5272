//! Splits PTX into tokens.

use crate::sim::{Result, fault};

/// The empty token ends the text.
#[derive(Clone, Copy)]
pub struct Token<'a> {
    pub text: &'a str,
    pub line: u32,
}

pub fn tokens(text: &str) -> Result<Vec<Token<'_>>> {
    let (mut tokens, mut rest, mut line) = (Vec::new(), text, 1);
    while let Some(first) = rest.chars().next() {
        let unclosed = |what| fault!(Syntax, "this {what} is never closed").at(line);
        let (length, is_token) = match first {
            _ if first.is_whitespace() => (first.len_utf8(), false),
            '/' if rest.starts_with("//") => (rest.find('\n').unwrap_or(rest.len()), false),
            '/' if rest.starts_with("/*") => (rest[2..].find("*/").ok_or_else(|| unclosed("comment"))? + 4, false),
            '"' => (rest[1..].find('"').ok_or_else(|| unclosed("string"))? + 2, true),
            '.' | '%' | '$' | '_' | '0'..='9' | 'a'..='z' | 'A'..='Z' => (word_length(rest.as_bytes()), true),
            _ => (first.len_utf8(), true),
        };
        let (text, after) = rest.split_at(length);
        if is_token {
            tokens.push(Token { text, line });
        } else {
            line += text.bytes().filter(|&byte| byte == b'\n').count() as u32;
        }
        rest = after;
    }
    tokens.push(Token { text: "", line });
    Ok(tokens)
}

/// An opcode keeps its modifiers, while a directive ends at the next dot.
fn word_length(bytes: &[u8]) -> usize {
    let is_decimal = |word: &[u8]| word.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.');
    let mut length = 1;
    loop {
        length += match bytes[length..] {
            [b':', b':', ..] => 2,
            [b'.', ..] if bytes[0] != b'.' => 1,
            [b'e' | b'E', b'+' | b'-', ..] if is_decimal(&bytes[..length]) => 2,
            [byte, ..] if byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$' => 1,
            _ => return length,
        }
    }
}
