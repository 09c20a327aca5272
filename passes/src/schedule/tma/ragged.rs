//! Stores through a descriptor whose rows may not end at a whole 16 bytes, where TMA would write past them.
//!
//! The kernel checks the length of the rows. If it is ragged, or an index is negative, threads copy each piece from its
//! buffer instead.

use warploom_dialect::ops::{DescriptorStore, Flag, If, IntPredicate, MakeDescriptor, RunAt, StoreRuns};
use warploom_dialect::{Builder, Ir, Opcode, Type, Value};

use super::{MIN_ROW_BYTES, store};
use crate::analysis::axis::AxisAnalysis;
use crate::analysis::descriptors::block_of;
use crate::driver::regions::arm;

/// Whether threads can stand in for `store`: its tile is a matrix, and the last two dimensions of its block.
pub fn can_check(ir: &Ir, store: DescriptorStore) -> bool {
    let tile = store.src(ir).shape(ir);
    tile.len() == 2 && block_of(ir, store.desc(ir)).is_some_and(|block| block.shape(ir).ends_with(tile))
}

/// The elements in 16 bytes.
pub fn per_unit(ir: &Ir, descriptor: MakeDescriptor) -> u32 {
    block_of(ir, descriptor.out(ir)).map_or(1, |block| MIN_ROW_BYTES / block.element_bytes(ir))
}

pub fn may_be_ragged(ir: &Ir, axis: &AxisAnalysis, descriptor: MakeDescriptor) -> bool {
    let is_short = |columns: &Value| axis.of(*columns).element_divisibility() < per_unit(ir, descriptor);
    descriptor.shape(ir).last().is_some_and(is_short)
}

/// A [`store::Sender`].
pub fn send(b: &mut Builder<'_>, descriptor: Value, indices: &[Value], buffer: Value, corner: [u32; 2]) {
    let maker: MakeDescriptor = descriptor.defining_op(b.ir).expect("the kernel makes a descriptor that is checked");
    let (columns, zero) = (maker.shape(b.ir)[indices.len() - 1], b.int(Type::I32, 0));
    let within_unit = b.int(Type::I32, (per_unit(b.ir, maker) - 1).into());
    let excess = b.binary(Opcode::AndI, columns, within_unit);
    let is_whole = b.compare(IntPredicate::Eq, excess, zero);
    let is_whole = indices.iter().fold(is_whole, |so_far, &index| {
        let is_forwards = b.compare(IntPredicate::Sge, index, zero);
        b.binary(Opcode::AndI, so_far, is_forwards)
    });
    let branch = If::build(b, &[], is_whole);
    store::send(&mut arm(b.ir, branch, 0), descriptor, indices, buffer, corner);
    let copy = store::send_by_threads(&mut arm(b.ir, branch, 1), buffer);
    copy.set_by_element(b.ir, Flag(true));
    locate(b.ir, copy, maker, indices);
}

/// Writes the region that says where each element goes.
fn locate(ir: &mut Ir, copy: StoreRuns, maker: MakeDescriptor, indices: &[Value]) {
    let (block, location) = (ir.append_block(copy.locator(ir)), copy.location(ir));
    let mut within: Vec<Value> = (0..2).map(|_| ir.append_arg(block, Type::I32, location)).collect();
    let b = &mut Builder::at_end(ir, block, location);
    let (mut pointer, mut mask) = (maker.base(b.ir), b.int(Type::I1, 1));
    for (dim, &start) in indices.iter().enumerate().rev() {
        let index = within.pop().map_or(start, |further| b.binary(Opcode::AddI, start, further));
        let is_inside = b.compare(IntPredicate::Ult, index, maker.shape(b.ir)[dim]);
        let wide = b.cast(Opcode::ExtSI, index, Type::I64);
        let offset = b.binary(Opcode::MulI, wide, maker.strides(b.ir)[dim]);
        (pointer, mask) = (b.binary(Opcode::AddPtr, pointer, offset), b.binary(Opcode::AndI, mask, is_inside));
    }
    RunAt::build(b, pointer, mask);
}
