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

use std::iter::{once, successors};

use warploom_dialect::ops::{AddF, Flag, Select};
use warploom_dialect::{Builder, Ir, Op, Opcode, Position, Value};

use super::intervals;
use crate::analysis::origin::Origin;
use crate::driver::regions::conditional;

/// With fewer elements in each thread, the test and the branch cost about as much as the mask.
const MIN_ELEMENTS: usize = 16;

/// On a conditional whose second arm gives the same as the first wherever that is taken.
pub(super) const SHORTCUT: &str = "warploom.shortcut";

pub fn run(ir: &mut Ir) {
    for select in ir.root().find_all::<Select>(ir) {
        if let Some(masking) = Masking::find(ir, select) {
            masking.branch(ir);
        }
    }
}

fn innermost_loop(ir: &Ir, op: Op) -> Option<Op> {
    op.ancestors(ir).find(|op| matches!(op.opcode(ir), Opcode::For | Opcode::While))
}

/// Whether a branch costs less than running `op` on all its elements, on every trip of a loop.
pub(super) fn is_worth_a_branch(ir: &Ir, op: Op) -> bool {
    let is_large = || op.result(ir).ty(ir).layout(ir).is_some_and(|layout| layout.registers() >= MIN_ELEMENTS);
    innermost_loop(ir, op).is_some() && is_large()
}

/// A select that masks what is computed from a dot in a loop.
struct Masking {
    select: Select,
    /// The value of the mask where it hides nothing.
    shows_on: bool,
    /// What is masked.
    data: Value,
    /// In `x + select(mask, 0, -large)`, the addition and any broadcast before it. Otherwise empty.
    addition: Vec<Op>,
}

impl Masking {
    fn find(ir: &Ir, select: Select) -> Option<Self> {
        if !select.condition(ir).ty(ir).is_tensor(ir) || select.out(ir).element(ir).as_float(ir).is_none() {
            return None;
        }
        let is_product = |value: Value| Origin::of(ir, *select, value) == Origin::Product;
        let sides = [(true, select.if_true(ir)), (false, select.if_false(ir))];
        innermost_loop(ir, *select)?;
        if let Some(&(shows_on, data)) = sides.iter().find(|&&(_, side)| is_product(side)) {
            return Some(Self { select, shows_on, data, addition: Vec::new() });
        }

        let &(shows_on, _) = sides.iter().find(|(_, side)| side.constant_bits(ir) == Some(0))?;
        let only_user = |op: Op| op.result(ir).only_use(ir).filter(|slot| slot.op.block(ir) == select.block(ir));
        let (mut slot, mut addition) = (only_user(*select)?, Vec::new());
        while matches!(slot.op.opcode(ir), Opcode::ExpandDims | Opcode::Broadcast) {
            addition.push(slot.op);
            slot = only_user(slot.op)?;
        }
        let sum = slot.op.view::<AddF>(ir)?;
        addition.push(*sum);
        let data = if slot.index == 0 { sum.rhs(ir) } else { sum.lhs(ir) };
        is_product(data).then_some(Self { select, shows_on, data, addition })
    }

    fn branch(self, ir: &mut Ir) {
        let Self { select, shows_on, data, addition } = self;
        let last = addition.last().copied().unwrap_or(*select);
        let Some(loop_op) = innermost_loop(ir, last).filter(|_| is_worth_a_branch(ir, last)) else { return };
        let place = latest_place(ir, last);
        let Some(whole) = intervals::all_are(ir, select.condition(ir), shows_on, loop_op, place) else { return };

        let (result, location) = (last.result(ir), last.location(ir));
        let b = &mut Builder::new(ir, Position::Before(place), location);
        let (branch, [plain, masked]) = conditional(b, whole, &[data]);
        ir.set_attr(*branch, SHORTCUT, Flag(true));
        ir.replace_uses(result, branch.result(ir));
        ir.set_operand(masked, 0, result);
        once(*select).chain(addition.iter().copied()).for_each(|op| ir.move_op(op, Position::Before(masked)));
        if !addition.is_empty() {
            // Adding zero turns -0 into +0, so it stays. It is free where it is fused with a multiplication.
            let b = &mut Builder::before(ir, plain);
            let zero = b.constant(data.ty(b.ir), 0);
            let sum = b.binary(Opcode::AddF, data, zero);
            ir.set_operand(plain, 0, sum);
        }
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
