//! Keeps the operands of FMA dots in shared memory until the dot reads them.
//!
//! Such an operand holds all of K in each thread. Converted on its own, it would sit in registers across the barriers of
//! the other operand's conversion. Read right in front of the dot, its loads interleave with the multiplications.

use warploom_dialect::ops::{ConvertLayout, Dot, LocalAlloc, LocalLoad};
use warploom_dialect::{Builder, Diagnostic, Ir, MemDescType, Value};

use crate::analysis::buffers::Footprint;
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
