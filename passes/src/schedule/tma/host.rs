//! Leaves it to the launcher to make the tensor maps that depend on nothing but the kernel's parameters.
//!
//! A map that the kernel makes must go through global memory before the first copy can start. One that arrives as a
//! parameter is ready at once.

use warploom_dialect::ops::{MakeDescriptor, Padding};
use warploom_dialect::{Ir, Opcode, Value, ValueDef};

use crate::analysis::descriptors::ON_HOST;

/// A number that the launcher knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Known {
    Param(usize),
    Constant(i64),
}

pub fn run(ir: &mut Ir) {
    for op in ir.root().find_all::<MakeDescriptor>(ir) {
        let is_plain = op.padding(ir) == Padding::Zero && op.nan_param(ir).is_none() && op.tf32_param(ir).is_none();
        if is_plain && !op.from_zero(ir).0 && op.operands(ir).iter().all(|&operand| known(ir, operand).is_some()) {
            ir.set_attr(*op, ON_HOST, true);
        }
    }
}

pub fn known(ir: &Ir, value: Value) -> Option<Known> {
    match value.def(ir) {
        ValueDef::Argument(block, index) => {
            (block.parent(ir)?.opcode(ir) == Opcode::Func).then_some(Known::Param(index as usize))
        }
        ValueDef::Result(op, _) if op.opcode(ir) == Opcode::ExtSI => known(ir, op.operand(ir, 0)),
        ValueDef::Result(..) => value.constant_int(ir).map(Known::Constant),
    }
}
