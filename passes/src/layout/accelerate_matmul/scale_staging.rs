//! Sends loaded scales through shared memory, from where the pipeliner can copy them straight to tensor memory.

use warploom_dialect::layout::NvmmaShared;
use warploom_dialect::ops::LocalLoad;
use warploom_dialect::{Builder, Ir, Op, Opcode, Value};

use super::{provenance, shared_operand};

/// The load that gives `scale`, if only views lie between them.
pub fn source_load(ir: &Ir, scale: Value) -> Option<Op> {
    let loaded = provenance::source(ir, scale, &[Opcode::Reshape, Opcode::Trans, Opcode::ConvertLayout]);
    loaded.encoding(ir).and(loaded.op(ir)).filter(|op| matches!(op.opcode(ir), Opcode::Load | Opcode::DescriptorLoad))
}

/// Makes all users of `load` read it from shared memory.
pub fn stage(ir: &mut Ir, load: Op) {
    let loaded = load.result(ir);
    let (ty, cta) = (loaded.ty(ir), loaded.encoding(ir).expect("the load has an encoding").cta_layout(ir));
    let element_bits = ty.element_bits(ir);
    let plain = NvmmaShared { swizzle_bytes: 0, transposed: false, element_bits, fp4_padded: false, cta };
    let buffer = shared_operand::store(ir, loaded, plain);
    let staged = LocalLoad::build(&mut Builder::after_value(ir, buffer), ty, buffer, None).out(ir);
    ir.replace_uses_if(loaded, staged, |ir, slot| Some(slot.op) != buffer.op(ir));
}
