//! Selects whose true arm is seldom needed.
//!
//! A pure expression is computed where it is first needed. So whatever only that arm needs ends up inside a branch:
//!
//! ```text
//! results = usual values
//! if any of the conditions {
//!     if the first condition { first result = its rare value }
//!     ...
//! }
//! ```

use rustc_hash::FxHashMap;
use warploom_dialect::ops::RareSelect;
use warploom_dialect::{Ir, Op};

use super::Lowerer;
use crate::ptx::{BinaryOp, Reg, Regs};

/// How many elements share a branch. Their operands and their results are all in registers at that branch.
const GROUP: usize = 4;

/// One element of each of several selects.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Choice {
    condition: Reg,
    rare: Regs,
    usual: Regs,
}

/// The select right after `op`, if it can share the branches of `op`, and so what their rare arms have in common.
fn partner(ir: &Ir, op: Op) -> Option<RareSelect> {
    let (first, second) = (op.view::<RareSelect>(ir)?, op.next(ir)?.view::<RareSelect>(ir)?);
    let is_independent = second.operands(ir).iter().all(|operand| operand.defining_op::<RareSelect>(ir).is_none());
    (first.condition(ir) == second.condition(ir) && is_independent).then_some(second)
}

impl Lowerer<'_> {
    pub(super) fn rare_select(&mut self, op: RareSelect) {
        let ir = self.ir;
        let is_lowered = op.prev(ir).is_some_and(|previous| partner(ir, previous).is_some());
        if is_lowered {
            return;
        }
        let selects: Vec<RareSelect> = std::iter::successors(Some(op), |select| partner(ir, **select)).collect();
        let choice = |(index, &condition): (usize, &Reg)| Choice {
            condition,
            rare: selects.iter().map(|select| self.regs(select.rare(ir))[index]).collect(),
            usual: selects.iter().map(|select| self.regs(select.usual(ir))[index]).collect(),
        };
        let choices: Vec<Choice> = self.regs(op.condition(ir)).iter().enumerate().map(choice).collect();

        // After a broadcast, many elements are the same.
        let mut results: FxHashMap<&Choice, Regs> = FxHashMap::default();
        let distinct: Vec<&Choice> = choices.iter().filter(|&it| results.insert(it, Regs::new()).is_none()).collect();
        for group in distinct.chunks(GROUP) {
            results.extend(group.iter().copied().zip(self.choose(group)));
        }
        for (index, select) in selects.iter().enumerate() {
            let regs: Vec<Reg> = choices.iter().map(|choice| results[choice][index]).collect();
            self.define(select.out(ir), regs);
        }
    }

    fn choose(&mut self, group: &[&Choice]) -> Vec<Regs> {
        let copies = |choice: &&Choice| choice.usual.iter().map(|&usual| self.f.copy(usual)).collect();
        let variables: Vec<Regs> = group.iter().map(copies).collect();
        let never = self.f.boolean(false);
        let any = group.iter().fold(never, |any, choice| self.f.logic(BinaryOp::Or, any, choice.condition));
        self.only_where(any, |this| {
            // With a branch for each element, `ptxas` does not interleave their rare arms, which would take registers.
            for (choice, variables) in group.iter().zip(&variables) {
                this.only_where(choice.condition, |this| this.f.assign(variables, &choice.rare));
            }
        });
        variables.iter().map(|regs| regs.iter().map(|&reg| self.f.current(reg)).collect()).collect()
    }
}
