//! What every op must have by its declaration alone: its parts, the forms of its attributes, and its type rules.

use super::{Checked, Rule, Strictness, ensure};
use crate::ops::{Arity, Group, OpDef, Slot, Traits, TypeRule};
use crate::text::SEGMENT_SIZES;
use crate::{Ir, Op, Opcode};

/// `counts` are the numbers of operands, results, successors and regions.
pub fn check_parts(def: &OpDef, segments: &[u16], counts: [usize; 4]) -> Rule {
    let [operands, results, successors, regions] = counts;
    if def.has_segments() {
        ensure!(segments.len() == def.operands.len(), "needs the sizes of {} groups of operands", def.operands.len());
        let listed: usize = segments.iter().map(|&size| usize::from(size)).sum();
        ensure!(listed == operands, "has {operands} operands, but its groups add up to {listed}");
        for (group, &size) in def.operands.iter().zip(segments) {
            check_count(std::slice::from_ref(group), size.into(), || format!("operands for `{}`", group.name))?;
        }
    } else {
        check_count(def.operands, operands, || "operands".into())?;
    }
    check_count(def.results, results, || "results".into())?;
    if def.traits.contains(Traits::ANY_REGIONS) {
        return Ok(());
    }
    ensure!(successors == def.successors.len(), "requires {} successors, but has {successors}", def.successors.len());
    ensure!(regions == def.regions.len(), "requires {} regions, but has {regions}", def.regions.len());
    Ok(())
}

fn check_count(groups: &[Group], count: usize, what: impl Fn() -> String) -> Rule {
    let least = groups.iter().filter(|group| group.arity == Arity::One).count();
    let is_bounded = groups.iter().all(|group| group.arity != Arity::Many);
    if count >= least && (count <= groups.len() || !is_bounded) {
        return Ok(());
    }
    let expected = match groups.len() {
        _ if !is_bounded => format!("{least} or more"),
        most if most > least => format!("{least} to {most}"),
        _ => least.to_string(),
    };
    Err(format!("expected {expected} {}, but found {count}", what()))
}

pub fn check_op(ir: &Ir, op: Op) -> Rule {
    let def = op.opcode(ir).def();
    let counts = [op.operands(ir).len(), op.results(ir).len(), op.successors(ir).len(), op.regions(ir).len()];
    check_parts(def, op.segments(ir), counts)?;
    for declared in def.attrs {
        let (name, form) = (declared.name, declared.form);
        if let Some(attr) = op.attr(ir, name) {
            ensure!(
                form.admits(ir, attr),
                "attribute '{name}' must be {}, but is {}",
                form.describe(),
                attr.display(ir)
            );
        } else {
            ensure!(!declared.required, "requires attribute '{name}': {}", form.describe());
        }
    }
    if def.has_segments() {
        ensure!(op.attr(ir, SEGMENT_SIZES).is_none(), "lists '{SEGMENT_SIZES}' only in generic form");
    }
    if op.has(ir, Traits::TERMINATOR) {
        ensure!(op.next(ir).is_none(), "must be the last operation in the parent block");
    }
    Ok(())
}

pub fn check_type_rules(ir: &Ir, op: Op) -> Rule {
    let def = op.opcode(ir).def();
    let describe = |slot: Slot| {
        format!("{} `{}`", if slot < def.operands.len() { "operand" } else { "result" }, def.slot(slot).name)
    };
    for &(slot, rule) in def.types {
        let values = op.slot(ir, slot);
        let others = rule.other().map_or(values, |other| op.slot(ir, other));
        if let TypeRule::Same(other) = rule {
            let (these, those) = (values.len(), others.len());
            ensure!(
                these == those,
                "needs one {} for each {}, but has {these} for {those}",
                describe(slot),
                describe(other)
            );
        }
        for (value, other) in values.iter().zip(others) {
            let (ty, other) = (value.ty(ir), other.ty(ir));
            if !rule.admits(ir, ty, other) {
                let compared = rule.other().map(|slot| format!(" {}, '{}'", describe(slot), other.display(ir)));
                let (subject, compared) = (describe(slot), compared.unwrap_or_default());
                return Err(format!("{subject} must {}{compared}, but is '{}'", rule.demand(), ty.display(ir)));
            }
        }
    }
    Ok(())
}

/// Every block ends in a terminator, whose successors are later blocks of the same region.
///
/// As in MLIR, an unregistered op may be a terminator, and may have regions of one block that need none.
pub fn check_blocks(ir: &Ir, op: Op, strictness: Strictness) -> Checked {
    let is_unregistered = |op: Op| op.opcode(ir) == Opcode::Unregistered;
    // Passes take the end of a function for a return or a branch.
    let may_end_unregistered =
        is_unregistered(op) || op.opcode(ir) == Opcode::Func && strictness == Strictness::Readable;
    let is_terminator = |last: Op| last.has(ir, Traits::TERMINATOR) || may_end_unregistered && is_unregistered(last);
    for block in op.blocks(ir) {
        let region = block.region(ir);
        let needs_terminator = !is_unregistered(op) || region.blocks(ir).len() > 1;
        let error = match block.last(ir) {
            None if !needs_terminator => continue,
            None => op.error(ir, "empty block: expect at least a terminator"),
            Some(last) if needs_terminator && !is_terminator(last) => {
                last.error(ir, format!("block with no terminator: it ends in '{}'", last.name(ir)))
            }
            Some(last) if last.successors(ir).contains(&region.entry(ir)) => {
                op.error(ir, format!("'{}' op entry block of region may not have predecessors", op.name(ir)))
            }
            Some(last) if last.successors(ir).iter().any(|next| next.region(ir) != region) => {
                last.error(ir, "branching to block of a different region")
            }
            Some(_) => continue,
        };
        return Err(Box::new(error));
    }
    Ok(())
}
