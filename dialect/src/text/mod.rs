//! MLIR's text, read and written as Triton does.

pub(crate) mod custom;
mod float;
mod format;
mod parse;
mod print;
mod releases;

pub use parse::{parse, parse_with_unregistered};
pub use print::{PrintOptions, print};
pub(crate) use releases::WAY_OUT;

/// How an op is written when it is not in generic form.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Syntax {
    Generic,
    /// See [`format`].
    Format(&'static str),
    Custom(&'static custom::Custom),
}

/// The property that lists the size of each group of operands in generic form.
pub(crate) const SEGMENT_SIZES: &str = "operandSegmentSizes";

fn starts_identifier(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || byte == b'_'
}

fn continues_identifier(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | b'.')
}

/// The names after `%`, `^`, `#` and `!` may hold dashes too.
fn continues_name(byte: u8) -> bool {
    continues_identifier(byte) || byte == b'-'
}
