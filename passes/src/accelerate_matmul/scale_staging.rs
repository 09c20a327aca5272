//! Sends loaded scales through shared memory, from where the pipeliner can copy them straight to tensor memory.

use warploom_dialect::layout::NvmmaShared;
use warploom_dialect::ops::LocalLoad;
use warploom_dialect::{Builder, Ir, Op, Opcode, Value};

use super::{provenance, shared_operand};

/// Stages the load behind `scale` for all its users, if only views lie between them, and returns that load.
pub fn stage(ir: &mut Ir, scale: Value) -> Option<Op> {
    let loaded = provenance::source(ir, scale, &[Opcode::Reshape, Opcode::Trans, Opcode::ConvertLayout]);
    let load = loaded.op(ir).filter(|op| matches!(op.opcode(ir), Opcode::Load | Opcode::DescriptorLoad))?;
    let (ty, cta) = (loaded.ty(ir), loaded.encoding(ir)?.cta_layout(ir));
    let element_bits = ty.element_bits(ir);
    let plain = NvmmaShared { swizzle_bytes: 0, transposed: false, element_bits, fp4_padded: false, cta };
    let buffer = shared_operand::store(ir, loaded, plain);
    let staged = LocalLoad::build(&mut Builder::after_value(ir, buffer), ty, buffer, None).out(ir);
    ir.replace_uses_if(loaded, staged, |ir, slot| Some(slot.op) != buffer.op(ir));
    Some(load)
}
