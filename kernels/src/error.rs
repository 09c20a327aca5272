//! Why a problem cannot be solved as it is stated.

/// Each message names the operand or the option at fault, and the way out.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Operands whose sizes do not fit. The message gives those sizes as the problem has them, after any transposition.
    #[error("{message}")]
    Sizes { operands: Vec<String>, message: String },
    /// Any other sizes or strides that disagree, or that are too large.
    #[error("{0}")]
    Shape(String),
    /// Element types that do not go together.
    #[error("{0}")]
    Type(String),
    /// Options that do not go together, or that the GPU lacks.
    #[error("{0}")]
    Unsupported(String),
    /// Contents that are invalid: a damaged file, an index out of range.
    #[error("{0}")]
    Data(String),
    #[error("`{operand}` needs {needed} bytes, but its buffer has {given}")]
    BufferTooSmall { operand: String, needed: u64, given: u64 },
    #[error("`{operand}` must start at a multiple of {alignment} bytes, but is at {address:#x}")]
    Misaligned { operand: String, alignment: u32, address: u64 },
    /// It is not certain where the strides are so unlike that finding out would take too long.
    #[error(
        "`{written}` {} `{other}`, but the call writes `{written}`; give it memory that no other buffer of the call has",
        if *is_certain { "overlaps" } else { "may overlap" }
    )]
    Overlap { written: String, other: String, is_certain: bool },
    #[error("the configuration {config} cannot be used: {reason}")]
    Config { config: String, reason: String },
    #[error("no configuration can run {problem} on {target}")]
    NoCandidate { problem: String, target: String },
}

impl Error {
    pub(crate) fn sizes(operands: &[&str], message: String) -> Self {
        Self::Sizes { operands: operands.iter().map(ToString::to_string).collect(), message }
    }
}
