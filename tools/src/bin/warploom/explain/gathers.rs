//! Whether the addresses of an access come from loaded data, so that no stride would make them neighbours.

use std::collections::HashSet;

use warploom_dialect::ops::{ExpandDims, For};
use warploom_dialect::{Ir, Opcode, Traits, Value, ValueDef};
use warploom_passes::analysis::axis::AxisAnalysis;

/// Whether loaded data decides how `pointers` change along `dim`. Loaded rows or a loaded base do not count.
pub fn is_gathered(ir: &Ir, axis: &AxisAnalysis, pointers: Value, dim: usize) -> bool {
    // The dimension is lost behind an op that rearranges elements.
    let (mut pending, mut seen) = (vec![(pointers, Some(dim))], HashSet::new());
    while let Some((value, dim)) = pending.pop() {
        let shape = value.shape(ir);
        let is_constant = |dim: usize| axis.of(value).constancy(dim) >= shape[dim];
        if shape.is_empty() || dim.is_some_and(is_constant) || !seen.insert((value, dim)) {
            continue;
        }
        let Some(op) = value.op(ir).filter(|op| !matches!(op.opcode(ir), Opcode::For | Opcode::If)) else {
            pending.extend(passed_as(ir, value).into_iter().map(|source| (source, dim)));
            continue;
        };
        if op.has(ir, Traits::READS_GLOBAL) {
            return true;
        }
        pending.extend(op.operands(ir).iter().map(|&source| match op.view::<ExpandDims>(ir) {
            Some(op) => (source, dim.map(|dim| dim - usize::from(dim > op.axis(ir) as usize))),
            None if op.opcode(ir) == Opcode::Broadcast => (source, dim),
            None => (source, dim.filter(|_| op.opcode(ir) != Opcode::Trans && source.shape(ir) == shape)),
        }));
    }
    false
}

/// The values that a counted loop or a conditional passes on as `value`.
fn passed_as(ir: &Ir, value: Value) -> Vec<Value> {
    let (owner, index) = match value.def(ir) {
        ValueDef::Result(op, index) => (Some(op), index as usize),
        ValueDef::Argument(block, index) => (block.parent(ir), (index as usize).saturating_sub(1)),
    };
    match owner {
        Some(op) if let Some(op) = op.view::<For>(ir) => vec![op.inits(ir)[index], op.yielded(ir)[index]],
        Some(op) if op.opcode(ir) == Opcode::If => {
            op.blocks(ir).map(|arm| arm.terminator(ir).operand(ir, index)).collect()
        }
        _ => Vec::new(),
    }
}
