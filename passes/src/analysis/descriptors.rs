//! Facts about tensor descriptors that passes of several stages need.

use warploom_dialect::{Ir, Op, Type, TypeKind, Value};

/// On `tt.make_tensor_descriptor`: the launcher passes its tensor map.
pub(crate) const ON_HOST: &str = "warploom.on_host";

/// Beside [`ON_HOST`]: the launcher follows a plan, and so treats the map as the kernel would have.
pub(crate) const PLANNED: &str = "warploom.planned";

pub fn is_planned(ir: &Ir, op: Op) -> bool {
    op.get(ir, PLANNED) == Some(true)
}

pub fn is_on_host(ir: &Ir, op: Op) -> bool {
    op.get(ir, ON_HOST) == Some(true)
}

/// The tensor type of one block of a descriptor.
pub fn block_of(ir: &Ir, descriptor: Value) -> Option<Type> {
    match *descriptor.ty(ir).kind(ir) {
        TypeKind::TensorDesc(block) => Some(block),
        _ => None,
    }
}
