//! The scalars that are the same in every program of a launch.

use rustc_hash::FxHashSet;
use warploom_dialect::{Block, Ir, Op, Opcode, Traits, Value};

pub struct Invariants(FxHashSet<Value>);

impl Invariants {
    /// The parameters of a kernel, and what its `body` computes from them outside any loop or conditional.
    pub fn of(ir: &Ir, body: Block) -> Self {
        let mut known = Self(body.args(ir).iter().copied().collect());
        for op in body.ops(ir) {
            if known.cover(ir, op) {
                known.0.extend(op.results(ir));
            }
        }
        known
    }

    pub fn contains(&self, value: Value) -> bool {
        self.0.contains(&value)
    }

    /// Whether `op` only computes such scalars.
    pub fn cover(&self, ir: &Ir, op: Op) -> bool {
        let is_plain = op.own_effects(ir).is_empty() && op.regions(ir).is_empty() && !op.has(ir, Traits::TERMINATOR);
        is_plain
            && !matches!(op.opcode(ir), Opcode::ProgramId | Opcode::InlineAsm)
            && op.results(ir).iter().all(|result| !result.ty(ir).is_tensor(ir))
            && op.operands(ir).iter().all(|&operand| self.contains(operand))
    }
}
