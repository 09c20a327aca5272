//! Which types exist.

use super::ensure;
use crate::limits::{MAX_ELEMENTS, MAX_RANK};
use crate::{Ir, TypeKind};

pub fn check_type(_: &Ir, kind: &TypeKind) -> Result<(), String> {
    match kind {
        TypeKind::Int { bits, .. } => {
            ensure!(matches!(bits, 1 | 8 | 16 | 32 | 64), "an integer must have 1, 8, 16, 32 or 64 bits, not {bits}");
        }
        TypeKind::Tensor(tensor) => check_shape(&tensor.shape)?,
        _ => {}
    }
    Ok(())
}

fn check_shape(shape: &[u32]) -> Result<(), String> {
    ensure!(shape.len() <= MAX_RANK, "the shape has more than the limit of {MAX_RANK} dimensions");
    ensure!(
        shape.iter().all(|size| size.is_power_of_two()),
        "every size in the shape {shape:?} must be a power of two"
    );
    let bits: u32 = shape.iter().map(|size| size.ilog2()).sum();
    ensure!(bits <= MAX_ELEMENTS.ilog2(), "the shape {shape:?} has more than the limit of {MAX_ELEMENTS} elements");
    Ok(())
}
