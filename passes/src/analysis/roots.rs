//! Which parameter a pointer was derived from.

use warploom_dialect::ops::For;
use warploom_dialect::{Ir, Op, OpView, Opcode, Traits, Value, ValueDef};

/// The value that `pointer` is an offset from. Pointers with different roots are taken not to alias within one program,
/// as in Triton: a parameter is a root, and so is anything that is not followed, such as a loaded address.
pub fn root_of(ir: &Ir, mut pointer: Value) -> Value {
    use Opcode::*;
    loop {
        pointer = match pointer.def(ir) {
            ValueDef::Result(op, index) => match op.opcode(ir) {
                AddPtr | Splat | Broadcast | Bitcast | ConvertLayout | MakeDescriptor => op.operand(ir, 0),
                For => op.operand(ir, self::For::FIRST_INIT + index as usize),
                _ if op.has(ir, Traits::VIEW) => op.operand(ir, 0),
                _ => return pointer,
            },
            ValueDef::Argument(block, index) => match block.parent(ir).map(|op| (op, op.opcode(ir))) {
                Some((op, For)) if index > 0 => self::For::wrap(op).inits(ir)[index as usize - 1],
                Some((op, While)) if op.blocks(ir).next() == Some(block) => op.operand(ir, index as usize),
                _ => return pointer,
            },
        };
    }
}

/// The root of the global memory that `op` reads or writes through its first operand.
pub fn accessed_root(ir: &Ir, op: Op) -> Option<Value> {
    let accesses = op.has(ir, Traits::READS_GLOBAL | Traits::WRITES_GLOBAL) && op.opcode(ir) != Opcode::Call;
    accesses.then(|| root_of(ir, op.operand(ir, 0)))
}
