//! Moves conditionals into an earlier one without which they cannot run, as the guards of an unrolled loop are.
//!
//! ```text
//! %a = if %n > 0 { yield %x } else { yield %y }        if %n > 0 {
//! if %n > 1 { use(%a) }                                  if %n > 1 { use(%x) }
//!                                                      }
//! ```
//!
//! The first guard that fails then skips all the others, and no value has to be chosen between one guard and the next.

use std::iter::successors;

use warploom_dialect::limits::MAX_REGION_DEPTH;
use warploom_dialect::ops::If;
use warploom_dialect::{Ir, Op, Position, Traits};

use crate::analysis::conditions::Fact;
use crate::analysis::stages::{MAX_STAGES, may_pipeline};

/// Leaves room for the regions that are inside a moved op already, and for those that later passes add.
const MAX_DEPTH: usize = MAX_REGION_DEPTH as usize / 2;
const MAX_MOVED_DEPTH: usize = MAX_DEPTH / 2;
/// How many ops after a conditional are looked at.
const MAX_FOLLOWERS: usize = 4096;
/// How many ops of a block are looked at in all. Each of a row of conditionals that cannot move would look at all the rest.
pub(super) const BLOCK_BUDGET: usize = 4 * MAX_FOLLOWERS;

/// Takes the ops that it looks at from `budget`, and does nothing once that is spent.
pub(super) fn absorb_implied(ir: &mut Ir, first: If, budget: &mut usize) {
    if *budget == 0 || first.ancestors(ir).count() > MAX_DEPTH {
        return;
    }
    let followers = implied_followers(ir, first);
    *budget = budget.saturating_sub(followers.len());
    let Some(&last) = followers.last() else { return };
    let block = first.block(ir).expect("a conditional is in a block");
    let is_after_last = |user: Op| user.ancestor_in(ir, block).is_none_or(|user| last.is_before(ir, user));
    let is_used_later = |&op: &Op| op.results(ir).iter().any(|result| result.users(ir).any(is_after_last));
    let is_too_deep = followers.iter().any(|&op| depth_of(ir, op) > MAX_MOVED_DEPTH);
    // The scheduler recognises a loop by the conditionals that stand directly in it.
    let is_scheduled = first.ancestors(ir).any(|outer| may_pipeline(ir, outer, MAX_STAGES));
    if is_used_later(&first) || followers.iter().any(is_used_later) || is_too_deep || is_scheduled {
        return;
    }
    let end = first.then_region(ir).entry(ir).terminator(ir);
    followers.into_iter().for_each(|op| ir.move_op(op, Position::Before(end)));
    for index in 0..first.results(ir).len() {
        ir.replace_uses(first.results(ir)[index], end.operand(ir, index));
    }
}

/// The ops after `first` that have no effect where its condition is false, up to the last conditional among them.
fn implied_followers(ir: &Ir, first: If) -> Vec<Op> {
    let skipped = Fact { condition: first.condition(ir), holds: false };
    let is_pure = |op: Op| op.regions(ir).is_empty() && op.own_effects(ir).is_empty();
    let is_implied = |branch: If| {
        let mut otherwise = branch.else_region(ir).blocks(ir).iter().flat_map(|block| block.ops(ir));
        skipped.decides(ir, branch.condition(ir)) == Some(false) && otherwise.all(is_pure)
    };
    let is_idle = |&op: &Op| op.view(ir).map_or(is_pure(op) && !op.has(ir, Traits::TERMINATOR), is_implied);
    let mut followers: Vec<Op> =
        successors(first.next(ir), |op| op.next(ir)).take(MAX_FOLLOWERS).take_while(is_idle).collect();
    let last_branch = followers.iter().rposition(|op| op.view::<If>(ir).is_some());
    followers.truncate(last_branch.map_or(0, |index| index + 1));
    followers
}

/// How many regions lie within each other in `op`.
fn depth_of(ir: &Ir, op: Op) -> usize {
    let inner = op.blocks(ir).flat_map(|block| block.ops(ir));
    inner.map(|nested| 1 + depth_of(ir, nested)).max().unwrap_or(0)
}
