//! Giving the regions of a new op their blocks, and what may enter a region.

use warploom_dialect::ops::{If, Yield};
use warploom_dialect::{Block, Builder, Ir, Op, Opcode, Traits, Type, Value};

/// Gives region `index` of `op` a block that yields nothing.
pub fn empty_body(ir: &mut Ir, op: Op, index: usize) -> Block {
    let block = ir.append_block(op.regions(ir)[index]);
    Yield::build(&mut Builder::at_end(ir, block, op.location(ir)), &[]);
    block
}

/// Starts an arm of a conditional that has no results.
pub fn arm(ir: &mut Ir, branch: If, index: usize) -> Builder<'_> {
    let end = empty_body(ir, *branch, index).terminator(ir);
    Builder::before(ir, end)
}

/// A conditional whose arms both yield `values` for now, and the terminators of those arms.
pub fn conditional(b: &mut Builder<'_>, condition: Value, values: &[Value]) -> (If, [Op; 2]) {
    let types: Vec<Type> = values.iter().map(|value| value.ty(b.ir)).collect();
    let branch = If::build(b, &types, condition);
    let ends = [0, 1].map(|index| empty_body(b.ir, *branch, index).terminator(b.ir));
    ends.iter().for_each(|&end| b.ir.set_operands(end, values));
    (branch, ends)
}

/// Whether no pass may have the regions of `op` use further values from outside. An unregistered op may forbid that.
pub(crate) fn is_closed(ir: &Ir, op: Op) -> bool {
    op.has(ir, Traits::ISOLATED) || op.opcode(ir) == Opcode::Unregistered
}
