//! Keeps the operands of FMA dots in shared memory until the dot reads them.
//!
//! Such an operand holds all of K in each thread. Converted on its own, it would sit in registers across the barriers of
//! the other operand's conversion. Read right in front of the dot, its loads interleave with the multiplications.

use std::iter::successors;

use warploom_dialect::ops::{ConvertLayout, Dot, LocalAlloc, LocalLoad};
use warploom_dialect::{Builder, Diagnostic, Ir, MemDescType, Op, Position, Traits, Value};

use crate::analysis::buffers::Footprint;
use crate::analysis::origin::unmoved;
use crate::pipeline_loops::swizzled_encoding;

pub fn run(ir: &mut Ir) -> Result<(), Diagnostic> {
    // Counted as if no bytes were ever shared, so that this never makes a kernel overflow that had fitted.
    let mut spare = u64::from(ir.target()?.shared_memory);
    ir.root().walk(ir, &mut |op| spare = spare.saturating_sub(Footprint::of(ir, op).map_or(0, |own| own.bytes())));
    for dot in ir.root().find_all::<Dot>(ir) {
        if dot.out(ir).encoding(ir).is_none_or(|encoding| encoding.as_blocked(ir).is_none()) || ir.num_ctas() > 1 {
            continue;
        }
        for operand in [dot.a(ir), dot.b(ir)] {
            if let Some(rest) = spare.checked_sub(operand.ty(ir).bytes(ir))
                && stage(ir, dot, operand).is_some()
            {
                spare = rest;
            }
        }
        [dot.a(ir), dot.b(ir)].into_iter().for_each(|operand| sink_load(ir, dot, operand));
    }
    Ok(())
}

fn stage(ir: &mut Ir, dot: Dot, operand: Value) -> Option<()> {
    let conversion = operand.producer::<ConvertLayout>(ir).filter(|op| Footprint::of(ir, **op).is_some())?;
    let (src, ty) = (conversion.src(ir), operand.ty(ir));
    operand.only_use(ir)?;
    let encoding = swizzled_encoding(ir, src, &[])?;
    let buffer_type = ir.memdesc_type(MemDescType::shared(src.shape(ir).into(), src.element(ir), encoding));
    let buffer = LocalAlloc::build(&mut Builder::before(ir, *conversion), buffer_type, Some(src)).out(ir);
    let read = LocalLoad::build(&mut Builder::before(ir, *dot), ty, buffer, None).out(ir);
    ir.replace_op(*conversion, &[read]);
    Some(())
}

/// Moves a read of a ring, and what renumbers it, behind the other operand's trip through shared memory.
fn sink_load(ir: &mut Ir, dot: Dot, operand: Value) {
    let source = unmoved(ir, operand);
    let Some(load) = source.producer::<LocalLoad>(ir).filter(|load| load.block(ir) == dot.block(ir)) else { return };
    let path = successors(operand.op(ir), |&op| op.operand(ir, 0).op(ir).filter(|_| op != *load));
    let path: Vec<Op> = path.collect();
    let mut between = successors(Some(*load), |op| op.next(ir)).take_while(|&op| op != *dot);
    let is_fresh = load.src(ir).producer::<LocalAlloc>(ir).is_some();
    let is_harmless =
        |op: Op| (op.effects(ir) - (Traits::READS_LOCAL | Traits::READS_GLOBAL | Traits::ALLOCATES)).is_empty();
    if !is_fresh && path.iter().all(|op| op.result(ir).only_use(ir).is_some()) && between.all(is_harmless) {
        path.into_iter().rev().for_each(|op| ir.move_op(op, Position::Before(*dot)));
    }
}
