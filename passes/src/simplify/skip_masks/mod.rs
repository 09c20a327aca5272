//! Applies a mask to the result of a dot only on the trips of a loop on which it may hide an element.
//!
//! ```text
//! %keep = cmpi sge, %rows, %columns          %whole = first row >= last column, and no index wraps
//! %y = select %keep, %x, %fill               %y = if %whole { %x } else { select %keep, %x, %fill }
//! ```
//!
//! A causal mask, a window or a length cuts only a few tiles, but costs each element of every tile a comparison and a
//! select. The comparisons stay where they are in the IR: lowering computes them in the arm that uses them.
//!
//! This runs after the loops are scheduled, so the branch changes no layout, wait or role.

mod intervals;
mod scalars;

use std::iter::successors;

use warploom_dialect::ops::{AddF, Select};
use warploom_dialect::{Builder, Ir, Op, Opcode, Position, Value, ValueMap};

use crate::analysis::origin::Origin;
use crate::driver::regions::conditional;

/// With fewer elements in each thread, the test and the branch cost about as much as the mask.
const MIN_ELEMENTS: usize = 16;

pub fn run(ir: &mut Ir) {
    for select in ir.root().find_all::<Select>(ir) {
        if let Some(masking) = Masking::find(ir, select) {
            masking.branch(ir);
        }
    }
}

/// A select that masks what is computed from a dot in a loop.
struct Masking {
    select: Select,
    /// The innermost loop around it.
    loop_op: Op,
    /// The value of the mask where it hides nothing.
    shows_on: bool,
    /// The addition in `x + select(mask, 0, -large)`.
    sum: Option<AddF>,
}

impl Masking {
    fn find(ir: &Ir, select: Select) -> Option<Self> {
        let out = select.out(ir);
        if !select.condition(ir).ty(ir).is_tensor(ir) || out.element(ir).as_float(ir).is_none() {
            return None;
        }
        let loop_op = select.ancestors(ir).find(|op| matches!(op.opcode(ir), Opcode::For | Opcode::While))?;
        let is_product = |value: Value| Origin::of(ir, *select, value) == Origin::Product;
        let sum = out.only_use(ir).and_then(|slot| slot.op.view::<AddF>(ir)).filter(|sum| {
            sum.block(ir) == select.block(ir) && sum.operands(ir).iter().any(|&term| term != out && is_product(term))
        });
        let arms = [(true, select.if_true(ir)), (false, select.if_false(ir))];
        let shown = arms.iter().find(|&&(_, arm)| is_product(arm)).map(|&(shows_on, _)| (shows_on, None));
        let added = || arms.iter().find(|&&(_, arm)| sum.is_some() && arm.constant_bits(ir) == Some(0));
        let (shows_on, sum) = shown.or_else(|| added().map(|&(shows_on, _)| (shows_on, sum)))?;
        (out.ty(ir).layout(ir)?.registers() >= MIN_ELEMENTS).then_some(Self { select, loop_op, shows_on, sum })
    }

    fn branch(self, ir: &mut Ir) {
        let Self { select, loop_op, shows_on, sum } = self;
        let last = sum.map_or(*select, |sum| *sum);
        let place = latest_place(ir, last);
        let Some(whole) = intervals::all_are(ir, select.condition(ir), shows_on, loop_op, place) else { return };
        let shown = if shows_on { select.if_true(ir) } else { select.if_false(ir) };
        let (result, location) = (last.result(ir), last.location(ir));
        let (branch, [plain, masked]) =
            conditional(&mut Builder::new(ir, Position::Before(place), location), whole, &[result]);
        ir.replace_uses_if(result, branch.outs(ir)[0], |_, slot| slot.op != masked);

        // Adding zero stays, since it turns -0 into +0. It is free where it is fused with a multiplication.
        let mut unmasked = ValueMap::default();
        unmasked.insert(select.out(ir), shown);
        ir.move_op(*select, Position::Before(masked));
        if let Some(sum) = sum {
            Builder::before(ir, plain).clone_op(*sum, &mut unmasked);
            ir.move_op(*sum, Position::Before(masked));
        }
        ir.set_operand(plain, 0, unmasked.get(result));
    }
}

/// The op before which the branch for `masking` goes: its first user, or an earlier wait for a dot.
///
/// The unmasked values are computed at the branch. There they overlap with the dots that have started in between.
fn latest_place(ir: &Ir, masking: Op) -> Op {
    let block = masking.block(ir).expect("the op is in a loop");
    let users: Vec<Op> = masking.result(ir).users(ir).filter_map(|user| user.ancestor_in(ir, block)).collect();
    let mut later = successors(masking.next(ir), |op| op.next(ir));
    later.find(|op| users.contains(op) || op.opcode(ir) == Opcode::WarpGroupDotWait).unwrap_or(block.terminator(ir))
}
