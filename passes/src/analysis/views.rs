//! Looking through the ops that only repeat or reorder a tensor's elements.

use smallvec::SmallVec;
use warploom_dialect::ops::{ExpandDims, Trans};
use warploom_dialect::{Ir, OpView, Opcode, Value};

/// For each dimension of a tensor, which position runs along it. None does if its size is 1.
pub type Positions = SmallVec<[Option<usize>; 4]>;

/// The tensor of which `value` is a view, and the positions that run along its dimensions.
pub fn viewed(ir: &Ir, mut value: Value, mut positions: Positions) -> (Value, Positions) {
    loop {
        positions.iter_mut().zip(value.shape(ir)).filter(|(_, size)| **size == 1).for_each(|(at, _)| *at = None);
        let Some(op) = value.op(ir) else { return (value, positions) };
        match op.opcode(ir) {
            Opcode::Broadcast | Opcode::ConvertLayout => {}
            Opcode::ExpandDims => _ = positions.remove(ExpandDims::wrap(op).axis(ir) as usize),
            Opcode::Trans => {
                let permuted = positions.clone();
                Trans::wrap(op).order(ir).iter().zip(permuted).for_each(|(&dim, at)| positions[dim as usize] = at);
            }
            _ => return (value, positions),
        }
        value = op.operand(ir, 0);
    }
}
