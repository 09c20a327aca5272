//! Which encodings exist.

use super::ensure;
use crate::Ir;
use crate::layout::EncodingKind;

pub fn check_encoding(ir: &Ir, kind: &EncodingKind) -> Result<(), String> {
    if let EncodingKind::Slice { parent, .. } = kind {
        ensure!(parent.is_distributed(ir), "the parent must be an encoding of registers");
    }
    Ok(())
}
