//! Peels the last trip off a loop over a row whose length is no multiple of its block, so that the other trips need no mask.
//!
//! A masked access costs little. The copy of the body pays where the mask also decides a select, as in
//! `total = where(column < n, total + x, total)`, which costs each element an instruction on every trip.

use warploom_dialect::ops::{For, Select};
use warploom_dialect::{Builder, Ir, Op, ValueMap};

use crate::analysis::axis::remove_hints;
use crate::analysis::ranges::Ranges;
use crate::analysis::stages::{self, LOOP_STAGES};

/// With fewer trips, little is saved for the second copy of the code.
const MIN_TRIPS: u64 = 4;
/// The index of a loop's upper bound among its operands.
const UPPER: usize = 1;

/// Returns whether it has peeled the loop. `ranges` stay true, but know nothing of the copy.
pub(super) fn last_trip(ir: &mut Ir, ranges: &mut Ranges, op: For) -> bool {
    let Some(last_index) = last_index(ir, op) else { return false };
    // Loops with dots, or with stages of their own, are the scheduler's.
    if stages::of_body(ir, op) != Ok(false) || op.attr(ir, LOOP_STAGES).is_some() {
        return false;
    }
    let is_decided = |ranges: &Ranges, select: &Select| {
        ranges.of(ir, select.condition(ir)).is_some_and(|condition| condition.as_point().is_some())
    };
    let mut open = op.find_all::<Select>(ir);
    open.retain(|select| select.out(ir).ty(ir).is_tensor(ir) && !is_decided(ranges, select));
    if open.is_empty() {
        return false;
    }
    let pays = ranges.before_index(ir, op, last_index, |ranges| open.iter().any(|select| is_decided(ranges, select)));
    if pays {
        peel(ir, op, last_index);
    }
    pays
}

fn last_index(ir: &Ir, op: For) -> Option<i64> {
    let trips = op.trip_count(ir).filter(|&trips| trips >= MIN_TRIPS)?;
    let (lower, step) = (op.lower(ir).constant_int(ir)?, op.step(ir).constant_int(ir)?);
    i64::try_from(i128::from(lower) + i128::from(trips - 1) * i128::from(step)).ok()
}

fn peel(ir: &mut Ir, op: For, last_index: i64) {
    let index = op.induction_variable(ir);
    let ty = index.ty(ir);
    let last = Builder::before(ir, *op).int(ty, last_index);
    ir.set_operand(*op, UPPER, last);
    // They were about the result of all trips.
    remove_hints(ir, *op);

    let mut map = ValueMap::default();
    map.insert(index, last);
    op.carried(ir).iter().zip(op.outs(ir)).for_each(|(&carried, &result)| map.insert(carried, result));
    let later_uses: Vec<_> = op.outs(ir).iter().map(|result| result.uses(ir).to_vec()).collect();
    let body: Vec<Op> = op.body(ir).ops(ir).collect();
    let b = &mut Builder::after(ir, *op);
    body[..body.len() - 1].iter().for_each(|&inner| _ = b.clone_op(inner, &mut map));
    for (place, uses) in later_uses.into_iter().enumerate() {
        let value = map.get(op.yielded(ir)[place]);
        uses.into_iter().for_each(|slot| ir.set_operand(slot.op, slot.index as usize, value));
    }
}
