//! `warploom-longest-first`: numbers the programs backwards along an axis on which their loops grow longer.
//!
//! The GPU starts programs in the order of their numbers. In causal attention the last ones have the most trips, and would
//! run on while the other multiprocessors idle.

use rustc_hash::FxHashSet;
use warploom_dialect::ops::{For, GridAxis, InlineAsm, NumPrograms, ProgramId};
use warploom_dialect::{Builder, Diagnostic, Ir, Op, Opcode, Traits, Type, Value};

use crate::analysis::stages::of_body;

pub fn run(ir: &mut Ir) -> Result<(), Diagnostic> {
    let kernel = ir.kernel()?;
    let ops = kernel.descendants(ir);
    // A program that waits for another may count on that one having started first.
    let may_wait = |op: &Op| {
        op.opcode(ir).is_atomic()
            || op.opcode(ir) == Opcode::While
            || op.own_effects(ir).contains(Traits::OBSERVABLE) && op.opcode(ir) != Opcode::Assume
    };
    if ops.iter().any(may_wait) || kernel.find_all::<InlineAsm>(ir).iter().any(|asm| asm.sees_the_launch(ir)) {
        return Ok(());
    }
    let (mut longer, mut shorter) = (FxHashSet::default(), FxHashSet::default());
    for for_op in kernel.find_all::<For>(ir).into_iter().filter(|&op| of_body(ir, op) == Ok(true)) {
        let [first, end] = [for_op.lower(ir), for_op.upper(ir)].map(|bound| grows_along(ir, bound));
        longer.extend(end.difference(&first));
        shorter.extend(first.difference(&end).copied());
    }
    let reversed: FxHashSet<GridAxis> = longer.difference(&shorter).copied().collect();
    for id in
        kernel.find_all::<ProgramId>(ir).into_iter().filter(|id| reversed.contains(&id.axis(ir))).collect::<Vec<_>>()
    {
        let (axis, number) = (id.axis(ir), id.out(ir));
        let b = &mut Builder::after(ir, *id);
        let (count, one) = (NumPrograms::build(b, Type::I32, axis).out(b.ir), b.int(Type::I32, 1));
        let last = b.binary(Opcode::SubI, count, one);
        let backwards = b.binary(Opcode::SubI, last, number);
        ir.replace_uses_if(number, backwards, |ir, slot| Some(slot.op) != backwards.op(ir));
    }
    Ok(())
}

/// The axes along which `bound` grows with the program's number, where the other terms are not negative.
fn grows_along(ir: &Ir, bound: Value) -> FxHashSet<GridAxis> {
    use Opcode::*;
    let (mut axes, mut seen, mut pending) = (FxHashSet::default(), FxHashSet::default(), vec![bound]);
    while let Some(value) = pending.pop() {
        let Some(op) = value.op(ir).filter(|&op| seen.insert(op)) else { continue };
        match op.opcode(ir) {
            Opcode::ProgramId => _ = axes.insert(op.view::<self::ProgramId>(ir).map_or(GridAxis::X, |id| id.axis(ir))),
            AddI | MulI | MinSI | MaxSI => pending.extend(op.operands(ir)),
            SubI | DivSI | DivUI | ShlI | ShrSI | ExtSI | TruncI => pending.push(op.operand(ir, 0)),
            _ => {}
        }
    }
    axes
}
