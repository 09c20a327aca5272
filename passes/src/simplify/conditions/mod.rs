//! `warploom-simplify-conditions`: uses what a conditional, a select or a mask says to simplify what it guards.
//!
//! Canonicalization then removes what is left unused.

mod nest;
mod signs;

use warploom_dialect::ops::{If, Load, Select};
use warploom_dialect::{Block, Builder, Ir, Op, Opcode, Traits, Type, Value};

use crate::analysis::axis::has_hints;
use crate::analysis::conditions::Fact;

/// How many ops may stand between two selects.
const MAX_DISTANCE: u32 = 16;
/// How many of the conditionals around an op are asked, from the innermost.
const MAX_FACTS: usize = 4;

pub fn run(ir: &mut Ir) {
    if ir.may_have(Opcode::If) {
        let bodies: Vec<Block> = ir.functions().flat_map(|function| function.blocks(ir)).collect();
        bodies.into_iter().for_each(|body| simplify_block(ir, body, &mut Vec::new()));
    }
    for select in ir.root().find_all::<Select>(ir) {
        // The side that a select takes only matters at the elements where it takes it.
        for (side, holds) in [(1, true), (2, false)] {
            let fact = Fact { condition: select.condition(ir), holds };
            simplify_side(ir, *select, side, fact, MAX_DISTANCE);
        }
    }
    if ir.may_have(Opcode::RemSI) || ir.may_have(Opcode::DivSI) {
        ir.root().find_all::<Load>(ir).into_iter().for_each(|load| signs::drop_from_address(ir, load));
    }
}

/// `facts` has what the conditionals around `block` say.
fn simplify_block(ir: &mut Ir, block: Block, facts: &mut Vec<Fact>) {
    let (mut next, mut budget) = (block.first(ir), nest::BLOCK_BUDGET);
    while let Some(op) = next {
        let nearest = &facts[facts.len().saturating_sub(MAX_FACTS)..];
        if !nearest.is_empty() {
            (0..op.operands(ir).len()).for_each(|index| bypass_selects(ir, op, index, nearest));
        }
        let branch = op.view::<If>(ir);
        if let Some(branch) = branch {
            match decided(ir, nearest, branch.condition(ir)) {
                Some(answer) => {
                    let constant = Builder::before(ir, op).constant(Type::I1, answer.into());
                    ir.set_operand(op, 0, constant);
                }
                None => nest::absorb_implied(ir, branch, &mut budget),
            }
        }
        for (index, inner) in op.blocks(ir).collect::<Vec<_>>().into_iter().enumerate() {
            let outside = facts.len();
            facts.extend(branch.map(|branch| Fact { condition: branch.condition(ir), holds: index == 0 }));
            simplify_block(ir, inner, facts);
            facts.truncate(outside);
        }
        next = op.next(ir);
    }
}

fn decided(ir: &Ir, facts: &[Fact], condition: Value) -> Option<bool> {
    facts.iter().find_map(|fact| fact.decides(ir, condition))
}

/// Where operand `index` of `op` is a select that `facts` decide, has `op` take the chosen value itself.
fn bypass_selects(ir: &mut Ir, op: Op, index: usize, facts: &[Fact]) {
    while let Some(select) = op.operand(ir, index).defining_op::<Select>(ir).filter(|select| !has_hints(ir, **select))
        && let Some(answer) = decided(ir, facts, select.condition(ir))
    {
        ir.set_operand(op, index, if answer { select.if_true(ir) } else { select.if_false(ir) });
    }
}

/// Simplifies operand `index` of `op`, whose elements matter only where `fact` is true. So do those of the ops that
/// compute nothing but that operand.
fn simplify_side(ir: &mut Ir, op: Op, index: usize, fact: Fact, distance: u32) {
    bypass_selects(ir, op, index, &[fact]);
    let operand = op.operand(ir, index);
    if let Some(source) = operand.op(ir).filter(|&source| distance > 0 && only_passes_on(ir, source)) {
        (0..source.operands(ir).len()).for_each(|index| simplify_side(ir, source, index, fact, distance - 1));
    }
}

/// Whether each element of an operand of `op` matters only to the same element of the one use of its result.
fn only_passes_on(ir: &Ir, op: Op) -> bool {
    let &[result] = op.results(ir) else { return false };
    // Assembly and mapped regions can mix the elements of a pack, and hints speak of all elements.
    let mixes_elements = matches!(op.opcode(ir), Opcode::InlineAsm | Opcode::MapElementwise);
    result.only_use(ir).is_some()
        && op.has(ir, Traits::ELEMENTWISE)
        && !mixes_elements
        && op.own_effects(ir).is_empty()
        && !has_hints(ir, op)
}

/// Whether a later select discards `value` wherever `fact` is false. If `value` is a select on that, this pass removes it.
pub(super) fn is_only_taken_where(ir: &Ir, mut value: Value, fact: Fact) -> bool {
    for _ in 0..=MAX_DISTANCE {
        let Some(slot) = value.only_use(ir) else { break };
        if let Some(select) = slot.op.view::<Select>(ir).filter(|_| slot.index > 0) {
            let taken = Fact { condition: select.condition(ir), holds: slot.index == 1 };
            if taken.decides(ir, fact.condition) == Some(fact.holds) {
                return true;
            }
        }
        if !only_passes_on(ir, slot.op) {
            break;
        }
        value = slot.op.result(ir);
    }
    false
}
