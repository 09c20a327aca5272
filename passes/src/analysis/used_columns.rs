//! How many columns a `wgmma` computes of a dot whose result is only partly used.

use warploom_dialect::ops::{Dot, WarpGroupDot};
use warploom_dialect::{Ir, Type};

/// An instruction's columns are a multiple of this.
const STEP: u32 = 8;
const INTEGER_STEP: u32 = 16;

/// `None` if it computes all, as it must where several instructions share the columns.
pub fn of(ir: &Ir, dot: WarpGroupDot) -> Option<u32> {
    let (out, used) = (dot.out(ir), dot.get::<u32>(ir, Dot::USED_COLUMNS_HINT)?);
    let all = *out.encoding(ir)?.as_mma(ir)?.instr_shape.get(1)?;
    let computed = used.checked_next_multiple_of(if out.element(ir) == Type::I32 { INTEGER_STEP } else { STEP })?;
    (out.shape(ir).last() == Some(&all) && (1..all).contains(&computed)).then_some(computed)
}
