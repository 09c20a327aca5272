//! Gives each thread whole cells of the scales that it stores to tensor memory.
//!
//! With eight warps and few rows, Triton's layout has two warpgroups hold different bytes of one 32-bit cell. A store
//! writes all of a cell, so both hold all of it instead.

use warploom_dialect::layout::EncodingKind;
use warploom_dialect::{Ir, Op, Opcode};

use crate::layout::to_gpu::convert_operand;

const CELL_BYTES: u32 = 4;

pub fn run(ir: &mut Ir) {
    for op in ir.root().descendants(ir) {
        if matches!(op.opcode(ir), Opcode::TmemAlloc | Opcode::TmemStore) {
            join_cells(ir, op);
        }
    }
}

fn join_cells(ir: &mut Ir, op: Op) -> Option<()> {
    let index = op.operands(ir).iter().position(|operand| operand.ty(ir).is_tensor(ir))?;
    let mut values = op.operands(ir).iter().chain(op.results(ir));
    let cells = values.find_map(|value| value.ty(ir).as_memdesc(ir))?.cell_layout(ir)?;
    let mut layout = op.operand(ir, index).ty(ir).layout(ir)?;
    let split = layout.warp.iter_mut().find(|step| !cells.place(**step).1.is_multiple_of(CELL_BYTES))?;
    layout.register.push(std::mem::take(split));
    layout.register.sort_unstable();
    let encoding = ir.intern_encoding(EncodingKind::Linear(layout));
    convert_operand(ir, op, index, encoding);
    Some(())
}
