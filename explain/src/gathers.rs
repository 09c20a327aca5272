//! Whether the addresses of an access come from loaded data, so that no stride would make them neighbours.

use std::collections::HashSet;

use warploom_dialect::ops::ExpandDims;
use warploom_dialect::{Ir, Opcode, Traits, Value};
use warploom_passes::analysis::axis::AxisAnalysis;
use warploom_passes::analysis::roots::passed_as;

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
            pending.extend(passed_as(ir, value).into_iter().flatten().map(|source| (source, dim)));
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
