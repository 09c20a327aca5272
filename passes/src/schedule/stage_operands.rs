//! Keeps the operands of FMA dots in shared memory until the dot reads them.
//!
//! Such an operand holds all of K in each thread. Converted on its own, it would sit in registers across the barriers of
//! the other operand's conversion. Read right before the dot, its loads interleave with the multiplications.

use std::iter::successors;

use warploom_dialect::ops::{ConvertLayout, Dot, LocalAlloc, LocalLoad};
use warploom_dialect::{Builder, Diagnostic, Ir, MemDescType, Op, Opcode, Position, Traits, Value};

use crate::analysis::buffers::Footprint;
use crate::schedule::loops::swizzled_encoding;

pub fn run(ir: &mut Ir) -> Result<(), Diagnostic> {
    // Counted as if no bytes were ever shared, so that this never makes a kernel overflow that had fitted.
    let mut spare = u64::from(ir.target()?.shared_memory);
    ir.root().walk(ir, &mut |op| spare = spare.saturating_sub(Footprint::of(ir, op).map_or(0, |own| own.bytes())));
    for dot in ir.root().find_all::<Dot>(ir) {
        if dot.out(ir).encoding(ir).is_none_or(|encoding| encoding.as_blocked(ir).is_none()) || ir.num_ctas() > 1 {
            continue;
        }
        let mut paths = [dot.a(ir), dot.b(ir)].map(|operand| path_to(ir, operand));
        // A trip through shared memory has a barrier, and the reads of rings belong after that.
        paths.sort_by_key(|path| path.last().is_some_and(|op| op.opcode(ir) == Opcode::LocalLoad));
        for mut path in paths {
            let Some(source) = path.pop() else { continue };
            let load = match source.view::<ConvertLayout>(ir) {
                Some(conversion) => stage(ir, conversion, &mut spare),
                None => source.view::<LocalLoad>(ir).filter(|&load| can_sink(ir, load, dot)),
            };
            for op in load.into_iter().flat_map(|load| [*load].into_iter().chain(path.iter().rev().copied())) {
                ir.move_op(op, Position::Before(*dot));
            }
        }
    }
    Ok(())
}

/// The ops that only hand `operand` on, from the last, and then the op that it comes from. Nothing else uses them.
fn path_to(ir: &Ir, operand: Value) -> Vec<Op> {
    let defining_op = |value: Value| value.only_use(ir).and(value.op(ir));
    let renames = |op: Op| {
        let layouts = || op.operand(ir, 0).ty(ir).layout(ir).zip(op.result(ir).ty(ir).layout(ir));
        matches!(op.opcode(ir), Opcode::Trans | Opcode::Reshape)
            || op.opcode(ir) == Opcode::ConvertLayout && layouts().is_some_and(|(from, to)| from.same_threads(&to))
    };
    let path: Vec<Op> =
        successors(defining_op(operand), |&op| renames(op).then(|| defining_op(op.operand(ir, 0)))?).collect();
    if path.last().is_some_and(|&op| renames(op)) { Vec::new() } else { path }
}

fn stage(ir: &mut Ir, conversion: ConvertLayout, spare: &mut u64) -> Option<LocalLoad> {
    let (src, ty) = (conversion.src(ir), conversion.out(ir).ty(ir));
    let rest = spare.checked_sub(ty.bytes(ir))?;
    let encoding = swizzled_encoding(ir, src, &[])?;
    let buffer_type = ir.memdesc_type(MemDescType::shared(src.shape(ir).into(), src.element(ir), encoding));
    let b = &mut Builder::before(ir, *conversion);
    let buffer = LocalAlloc::build(b, buffer_type, Some(src)).out(b.ir);
    let load = LocalLoad::build(b, ty, buffer, None);
    ir.replace_op(*conversion, &[load.out(ir)]);
    *spare = rest;
    Some(load)
}

/// Whether the buffer is sure to hold the same when `dot` runs.
fn can_sink(ir: &Ir, load: LocalLoad, dot: Dot) -> bool {
    let harmless = Traits::READS_LOCAL | Traits::READS_GLOBAL | Traits::ALLOCATES;
    let mut between = successors(Some(*load), |op| op.next(ir)).take_while(|&op| op != *dot);
    load.block(ir) == dot.block(ir) && between.all(|op| harmless.contains(op.effects(ir)))
}
