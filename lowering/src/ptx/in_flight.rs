//! Keeping other instructions off the registers of a running `wgmma`.
//!
//! The IR says when a dot's result is needed, but not when its registers are: a loop or a conditional may have to move
//! them. So this looks at the finished code. PTX manual, "Asynchronous Warpgroup Level Matrix Instructions".

use rustc_hash::{FxHashMap, FxHashSet};

use super::function::Guarded;
use super::{Function, Inst, Label, Reg, WgmmaA};

/// The registers that one group of `wgmma`s holds until it is waited for.
#[derive(Default)]
struct InFlightRegisters {
    /// Only a later `wgmma` may touch these, and only to add to them.
    accumulators: FxHashSet<Reg>,
    /// These may be read.
    operands: FxHashSet<Reg>,
}

impl Function {
    /// Makes each group of `wgmma`s synchronous whose registers some path touches before a wait has ended the group.
    ///
    /// The wait goes after the commit, where all threads of a warp are known to be together.
    pub fn await_disturbed_wgmmas(&mut self) {
        let (mut in_flight, mut at) = (InFlightRegisters::default(), 0);
        while let Some(Guarded { inst, .. }) = self.code().get(at) {
            at += 1;
            match inst {
                Inst::Wgmma(wgmma) => {
                    in_flight.accumulators.extend(wgmma.acc.iter().map(|&reg| self.home(reg)));
                    if let WgmmaA::Registers(regs) = &wgmma.a {
                        in_flight.operands.extend(regs.iter().map(|&reg| self.home(reg)));
                    }
                }
                Inst::WgmmaCommit => {
                    let group = std::mem::take(&mut in_flight);
                    if self.is_disturbed(&group, at) {
                        self.insert_all(at, [Guarded::inserted(None, Inst::WgmmaWait { pending: 0 })]);
                    }
                }
                _ => {}
            }
        }
    }

    /// Follows every path from `start` to the wait that ends the group.
    fn is_disturbed(&self, in_flight: &InFlightRegisters, start: usize) -> bool {
        let code = self.code();
        // A path has a count of the groups committed since. The fewer those are, the further it goes.
        let (mut paths, mut fewest) = (vec![(start, 0)], FxHashMap::<Label, u32>::default());
        while let Some((first, mut later)) = paths.pop() {
            for Guarded { guard, inst, .. } in &code[first..] {
                match *inst {
                    Inst::WgmmaCommit => later += 1,
                    Inst::WgmmaWait { pending } if pending <= later => break,
                    Inst::Label(label) | Inst::RolledLoop(label) => match fewest.get(&label) {
                        Some(&known) if known <= later => break,
                        _ => _ = fewest.insert(label, later),
                    },
                    Inst::Branch(label) => {
                        paths.push((self.position_of(label), later));
                        if guard.is_none() {
                            break;
                        }
                    }
                    _ if self.disturbs(inst, in_flight) => return true,
                    _ => {}
                }
            }
        }
        false
    }

    fn position_of(&self, label: Label) -> usize {
        let is_it = |it: &Guarded| matches!(it.inst, Inst::Label(own) | Inst::RolledLoop(own) if own == label);
        self.code().iter().position(is_it).expect("a branch has a target")
    }

    fn disturbs(&self, inst: &Inst, in_flight: &InFlightRegisters) -> bool {
        let is_accumulator = |reg: Reg| in_flight.accumulators.contains(&self.home(reg));
        let is_operand = |reg: Reg| in_flight.operands.contains(&self.home(reg));
        let mut reads = false;
        inst.for_each_input(|reg, _| reads |= is_accumulator(reg));
        if let Inst::Compute(reg) = *inst {
            reads = self.expr(reg).is_some_and(|expr| expr.operands().iter().any(|&(reg, _)| is_accumulator(reg)));
        }
        let adds = matches!(inst, Inst::Wgmma(_));
        reads || inst.outputs().iter().any(|&reg| is_operand(reg) || !adds && is_accumulator(reg))
    }
}
