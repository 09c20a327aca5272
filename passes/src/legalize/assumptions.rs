//! Spends `tl.assume`: what it says of a scalar's sign or alignment becomes an op that axis analysis can see through,
//! and that changes nothing where the assumption holds.

use warploom_dialect::ops::{AndI, Assume, CmpI, IntPredicate, RemSI};
use warploom_dialect::{Builder, Ir, Opcode, Value};

use super::tensors::with_constant;

/// Conjunctions may share their terms, so only this many are looked at.
const MAX_TERMS: usize = 32;

pub fn run(ir: &mut Ir) {
    for assume in ir.root().find_all::<Assume>(ir) {
        let mut conditions = vec![assume.condition(ir)];
        for _ in 0..MAX_TERMS {
            let Some(condition) = conditions.pop() else { break };
            conditions.extend(condition.defining_op::<AndI>(ir).into_iter().flat_map(|both| both.operands(ir)));
            if let Some(fact) = condition.defining_op(ir).and_then(|comparison| Fact::stated_by(ir, comparison)) {
                fact.apply(ir, assume);
            }
        }
        ir.erase_op(*assume);
    }
}

/// `value` is equal to `opcode(value, constant)`.
struct Fact {
    value: Value,
    opcode: Opcode,
    constant: i64,
}

impl Fact {
    fn stated_by(ir: &Ir, comparison: CmpI) -> Option<Self> {
        let (lhs, rhs) = (comparison.lhs(ir), comparison.rhs(ir));
        let non_negative = |value| Some(Self { value, opcode: Opcode::MaxSI, constant: 0 });
        match (comparison.predicate(ir), lhs.constant_int(ir), rhs.constant_int(ir)) {
            (IntPredicate::Sge, None, Some(0..)) | (IntPredicate::Sgt, None, Some(-1..)) => non_negative(lhs),
            (IntPredicate::Sle, Some(0..), None) | (IntPredicate::Slt, Some(-1..), None) => non_negative(rhs),
            (IntPredicate::Eq, None, Some(0)) => {
                let remainder = lhs.defining_op::<RemSI>(ir)?;
                let divisor = remainder.rhs(ir).constant_int(ir).filter(|&divisor| divisor != 0)?;
                Some(Self { value: remainder.lhs(ir), opcode: Opcode::AndI, constant: -1 << divisor.trailing_zeros() })
            }
            _ => None,
        }
    }

    /// The fact holds from `assume` to the end of its block. The new op stands there too, so a second fact about the
    /// same value reaches the users through it.
    fn apply(self, ir: &mut Ir, assume: Assume) {
        let Some(block) = assume.block(ir) else { return };
        let known = with_constant(&mut Builder::after(ir, *assume), self.opcode, self.value, self.constant);
        let Some(start) = known.op(ir) else { return };
        ir.replace_uses_if(self.value, known, |ir, slot| {
            slot.op.ancestor_in(ir, block).is_some_and(|user| start.is_before(ir, user))
        });
    }
}
