//! Keeping the register operand of a `wgmma` alive from one trip of a loop to the next.
//!
//! Up to 13.0, `ptxas` can overlook that the next trip reads such an operand, and gives its registers to other values.
//! It does not if another instruction reads them after the loop. So one does: a store that never runs.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::function::Guarded;
use super::{Address, Chunk, Comparison, Expr, Function, Inst, Label, Reg, Regs, Space, Special, Ty, WgmmaA};

impl Function {
    pub fn keep_wgmma_operands_alive(&mut self) {
        // From the last loop to the first, so that the positions of the others stay as they are.
        for trip in self.loops().into_iter().rev() {
            let operands = self.operands_from_earlier(trip.clone());
            // A loop that branches back unconditionally has its exit elsewhere, so there the store ends each trip.
            let falls_through = self.code()[trip.end].guard.is_some();
            let stores = self.stores_that_never_run(operands);
            self.insert_all(trip.end + usize::from(falls_through), stores);
        }
    }

    /// For each loop, the positions from its label up to its branch back, in the order of those branches.
    fn loops(&self) -> Vec<Range<usize>> {
        let (mut labels, mut loops) = (FxHashMap::<Label, usize>::default(), Vec::new());
        for (position, Guarded { inst, .. }) in self.code().iter().enumerate() {
            match *inst {
                Inst::Label(label) | Inst::RolledLoop(label) => _ = labels.insert(label, position),
                Inst::Branch(label) => loops.extend(labels.get(&label).map(|&head| head..position)),
                _ => {}
            }
        }
        loops
    }

    /// The register operands that the `wgmma`s of a trip read before anything in it has written them.
    fn operands_from_earlier(&self, trip: Range<usize>) -> Vec<Regs> {
        let code = &self.code()[trip];
        let (mut written, mut operands) = (FxHashSet::<Reg>::default(), Vec::new());
        let last_dot = code.iter().rposition(|it| register_operand(&it.inst).is_some());
        for Guarded { inst, .. } in &code[..last_dot.map_or(0, |last| last + 1)] {
            let is_from_earlier = |regs: &&Regs| regs.iter().any(|&reg| !written.contains(&self.home(reg)));
            if let Some(regs) = register_operand(inst).filter(is_from_earlier).filter(|regs| !operands.contains(*regs))
            {
                operands.push(regs.clone());
            }
            written.extend(inst.outputs().iter().map(|&reg| self.home(reg)));
        }
        operands
    }

    /// They run if the GPU has no multiprocessor, which `ptxas` cannot rule out.
    fn stores_that_never_run(&mut self, operands: Vec<Regs>) -> Vec<Guarded> {
        if operands.is_empty() {
            return Vec::new();
        }
        let (count, zero) = (self.intern(Expr::Special(Special::Multiprocessors)), self.word(0));
        let never = self.intern(Expr::Compare(Comparison::Eq, Ty::U32, count, zero));
        let condition = [count, never].map(|reg| Guarded::inserted(None, Inst::Compute(reg)));
        // Each has an address of its own, or the last store would make the others dead.
        let stores = (0..).step_by(FRAGMENT_BYTES).zip(operands).map(|(offset, regs)| {
            let (chunk, address) = (Chunk { ty: Ty::B32, regs }, Address { base: count, offset });
            Guarded::inserted(Some((never, true)), Inst::Store { space: Space::Shared, chunk, address })
        });
        condition.into_iter().chain(stores).collect()
    }
}

/// The four registers of one instruction's operand.
const FRAGMENT_BYTES: usize = 16;

fn register_operand(inst: &Inst) -> Option<&Regs> {
    let Inst::Wgmma(wgmma) = inst else { return None };
    if let WgmmaA::Registers(regs) = &wgmma.a { Some(regs) } else { None }
}
