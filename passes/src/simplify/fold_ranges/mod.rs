//! `warploom-fold-ranges`: removes the integer ops that the ranges of their operands decide.
//!
//! ```text
//! for %start = 0 to 4096 step 1024 {
//!   %column = %start + make_range(0, 1024)
//!   %mask = %column < 4096                         %mask = true
//!   %wrapped = %column % 4096                      %wrapped = %column
//! ```
//!
//! Canonicalization then drops the masks and selects that have become constant.

mod peel;

use warploom_dialect::ops::For;
use warploom_dialect::{Builder, Ir, Op, Opcode, Traits, Value};

use crate::analysis::axis::has_hints;
use crate::analysis::ranges::Ranges;

pub fn run(ir: &mut Ir) {
    let (mut ranges, mut has_peeled) = (Ranges::new(ir), false);
    for op in ir.root().find_all::<For>(ir) {
        has_peeled |= peel::last_trip(ir, &mut ranges, op);
    }
    if has_peeled {
        ranges = Ranges::new(ir);
    }
    for op in ir.root().descendants(ir) {
        let &[result] = op.results(ir) else { continue };
        if !op.has(ir, Traits::ELEMENTWISE) {
            continue;
        }
        let Some(range) = ranges.of(ir, result) else { continue };
        if let Some(number) = range.as_point() {
            let ty = result.ty(ir);
            let constant = Builder::before(ir, op).int(ty, number as i64);
            ir.replace_op(op, &[constant]);
        } else if let Some(operand) = unchanged_operand(ir, &ranges, op).filter(|_| !has_hints(ir, op)) {
            ir.replace_op(op, &[operand]);
        }
    }
}

/// The operand that a remainder, a minimum or a maximum always gives.
fn unchanged_operand(ir: &Ir, ranges: &Ranges, op: Op) -> Option<Value> {
    let &[lhs, rhs] = op.operands(ir) else { return None };
    let (a, b) = (ranges.of(ir, lhs)?, ranges.of(ir, rhs)?);
    match op.opcode(ir) {
        Opcode::RemUI if a.min < 0 => None,
        Opcode::RemSI | Opcode::RemUI => b.remainders_unchanged()?.contains(a).then_some(lhs),
        Opcode::MinSI if a.max <= b.min => Some(lhs),
        Opcode::MinSI if b.max <= a.min => Some(rhs),
        Opcode::MaxSI if a.min >= b.max => Some(lhs),
        Opcode::MaxSI if b.min >= a.max => Some(rhs),
        _ => None,
    }
}
