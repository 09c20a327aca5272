//! Tensor descriptors on targets with a copy engine: which ones it serves, and their loads and stores as its copies.

mod barriers;
mod expand;
pub mod host;

use warploom_dialect::layout::{CtaLayout, NvmmaShared};
use warploom_dialect::ops::{DescriptorLoad, DescriptorStore, MakeDescriptor, Padding};
use warploom_dialect::{Dims, Ir, Op, Opcode, Traits, Type, TypeKind, Value};

use crate::analysis::axis::AxisAnalysis;
use crate::analysis::roots::Root;
pub use barriers::Mbarriers;
pub use expand::{encoding_for, run};

/// The shortest row of a box, and the alignment of a box in shared memory.
const MIN_ROW_BYTES: u32 = 16;
const MIN_BOX_BYTES: u64 = 128;
const MAX_RANK: usize = 5;

/// The tensor type of one block of a descriptor.
pub fn block_of(ir: &Ir, descriptor: Value) -> Option<Type> {
    match *descriptor.ty(ir).kind(ir) {
        TypeKind::TensorDesc(block) => Some(block),
        _ => None,
    }
}

/// The layout in which the copy engine puts a block in shared memory, if it can move such a block.
pub fn buffer_encoding(ir: &Ir, block: Type) -> Option<NvmmaShared> {
    let (tensor, bits) = (block.as_tensor(ir)?, block.element_bits(ir));
    let fits = bits >= 8
        && tensor.rank() <= MAX_RANK
        && tensor.shape.last()? * bits / 8 >= MIN_ROW_BYTES
        && tensor.element_count() * u64::from(bits / 8) >= MIN_BOX_BYTES;
    let order: Dims = (0..tensor.rank() as u32).rev().collect();
    fits.then(|| NvmmaShared::widest(&tensor.shape, &order, bits, false, CtaLayout::single(tensor.rank())))
}

/// The descriptors for which the copy engine can do everything that is asked of them. The others become pointers.
///
/// Its accesses are ordered neither with each other nor with the threads', so memory that is written must be accessed
/// through one descriptor alone, or through none.
pub fn served(ir: &Ir) -> Vec<Value> {
    let descriptors = ir.root().find_all::<MakeDescriptor>(ir);
    let accesses = |root: Root| {
        let overlaps = move |&op: &_| Root::accessed_by(ir, op).is_some_and(|other| other.may_overlap(root));
        ir.root().descendants(ir).into_iter().filter(overlaps)
    };
    let is_ordered = |descriptor: Value| {
        let root = Root::of(ir, descriptor);
        accesses(root).all(|op| !op.has(ir, Traits::WRITES_GLOBAL))
            || accesses(root).all(|op| op.operand(ir, 0) == descriptor)
    };
    if descriptors.is_empty() {
        return Vec::new();
    }
    let axis = AxisAnalysis::new(ir);
    let copyable = descriptors.into_iter().filter(|&op| can_copy_through(ir, &axis, op));
    copyable.map(|op| op.out(ir)).filter(|&descriptor| is_ordered(descriptor)).collect()
}

/// One that is made in a loop would rewrite its tensor map under copies that are in flight.
fn can_copy_through(ir: &Ir, axis: &AxisAnalysis, op: MakeDescriptor) -> bool {
    let Some(block) = block_of(ir, op.out(ir)).filter(|&block| buffer_encoding(ir, block).is_some()) else {
        return false;
    };
    let per_unit = MIN_ROW_BYTES / block.element_bytes(ir);
    let is_whole_units = |columns: &Value| axis.of(*columns).element_divisibility() >= per_unit;
    // A block must start at a whole 16 bytes in its row.
    let fits = |tile: Value, indices: &[Value]| {
        tile.shape(ir).last() == block.shape(ir).last() && indices.last().is_some_and(is_whole_units)
    };
    let is_load = |user: Op| user.view::<DescriptorLoad>(ir).is_some_and(|load| fits(load.out(ir), load.indices(ir)));
    let is_store =
        |user: Op| user.view::<DescriptorStore>(ir).is_some_and(|store| fits(store.src(ir), store.indices(ir)));
    let (only_loads, only_stores) = (op.out(ir).users(ir).all(is_load), op.out(ir).users(ir).all(is_store));
    let can_pad = op.padding(ir) == Padding::Zero || block.element_bits(ir) > 8;
    let is_in_a_loop = op.ancestors(ir).any(|outer| matches!(outer.opcode(ir), Opcode::For | Opcode::While));
    // A store is cut off at a whole 16 bytes, so in a row of another length it would write past the end.
    let ends_on_a_unit = op.shape(ir).last().is_some_and(is_whole_units);
    (only_loads || only_stores && ends_on_a_unit) && can_pad && !is_in_a_loop
}
