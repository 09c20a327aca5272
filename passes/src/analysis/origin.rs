//! Where an operand of a dot comes from.

use rustc_hash::FxHashSet;
use warploom_dialect::ops::For;
use warploom_dialect::{Ir, Op, Opcode, Traits, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// Straight from memory, or from anywhere outside the dot's block.
    Loaded,
    /// Computed in registers each time, with no dot on the way.
    Decoded,
    /// Computed from the result of another dot.
    Product,
}

impl Origin {
    pub fn of(ir: &Ir, dot: Op, operand: Value) -> Self {
        let is_computed = |op: &Op| op.block(ir) == dot.block(ir) && !is_load(ir, *op);
        let mut pending: Vec<Op> = unmoved(ir, operand).op(ir).filter(is_computed).into_iter().collect();
        let mut seen = FxHashSet::default();
        while let Some(op) = pending.pop() {
            if is_dot(ir, op) {
                return Self::Product;
            }
            if seen.insert(op) {
                let mut follow = |user: Op| {
                    pending.extend(user.operands(ir).iter().filter_map(|input| input.op(ir)).filter(is_computed));
                };
                follow(op);
                // The arms of a conditional use values without listing them as its operands.
                op.walk(ir, &mut follow);
            }
        }
        if seen.is_empty() { Self::Loaded } else { Self::Decoded }
    }
}

/// The dots of the loop's body whose first operand is computed from another dot of the same trip, as in attention.
pub fn chained_dots(ir: &Ir, for_op: For) -> impl Iterator<Item = Op> {
    let dots = for_op.body(ir).ops(ir).filter(|op| matches!(op.opcode(ir), Opcode::Dot | Opcode::WarpGroupDot));
    dots.filter(|&dot| Origin::of(ir, dot, dot.operand(ir, 0)) == Origin::Product)
}

pub fn has_chained_wgmma(ir: &Ir, for_op: For) -> bool {
    chained_dots(ir, for_op).any(|dot| dot.opcode(ir) == Opcode::WarpGroupDot)
}

/// The tensor whose elements `value` only renumbers.
pub fn unmoved(ir: &Ir, mut value: Value) -> Value {
    use Opcode::*;
    while let Some(op) = value.op(ir).filter(|op| matches!(op.opcode(ir), Trans | Reshape | ConvertLayout)) {
        value = op.operand(ir, 0);
    }
    value
}

/// Whether something computed from `product` is multiplied by another dot, rather than added to.
pub fn is_multiplied_again(ir: &Ir, product: Value) -> bool {
    const ACCUMULATOR: u32 = 2;
    let (mut pending, mut seen) = (vec![product], FxHashSet::default());
    while let Some(value) = pending.pop() {
        for slot in value.uses(ir) {
            if is_dot(ir, slot.op) && slot.index != ACCUMULATOR {
                return true;
            }
            let passes_on = if slot.op.has(ir, Traits::TERMINATOR) { slot.op.parent(ir) } else { Some(slot.op) };
            pending.extend(passes_on.filter(|&op| seen.insert(op)).into_iter().flat_map(|op| op.results(ir)));
        }
    }
    false
}

/// A conditional that only chooses among loads and constants counts as one.
fn is_load(ir: &Ir, op: Op) -> bool {
    let needs_no_work = |&value: &Value| {
        unmoved(ir, value).op(ir).is_some_and(|source| source.opcode(ir) == Opcode::Constant || is_load(ir, source))
    };
    match op.opcode(ir) {
        Opcode::Load | Opcode::DescriptorLoad | Opcode::DescriptorGather | Opcode::LocalLoad => true,
        Opcode::If => op.blocks(ir).flat_map(|arm| arm.terminator(ir).operands(ir)).all(needs_no_work),
        _ => false,
    }
}

fn is_dot(ir: &Ir, op: Op) -> bool {
    matches!(op.opcode(ir), Opcode::Dot | Opcode::DotScaled | Opcode::WarpGroupDot | Opcode::WarpGroupDotWait)
}
