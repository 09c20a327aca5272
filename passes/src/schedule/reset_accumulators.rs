//! `warploom-reset-accumulators`: an accumulator that is set to zero on some trips is ignored by its `wgmma` instead.
//!
//! A persistent matmul with merged loops clears its sums after each tile. Selecting the zeros would touch the accumulator
//! on every trip, and so make each dot wait for the one before it.

use warploom_dialect::ops::{For, WarpGroupDot};
use warploom_dialect::{Builder, Ir, Op, Opcode, Type, Value};

/// The index of `use_acc` among the operand groups of a `wgmma`.
const USE_ACC_GROUP: usize = 3;

pub fn run(ir: &mut Ir) {
    for dot in ir.root().find_all::<WarpGroupDot>(ir) {
        let Some(for_op) = dot.parent(ir).and_then(|parent| parent.view::<For>(ir)) else { continue };
        if dot.use_acc(ir).is_some() || dot.acc(ir).only_use(ir).is_none() {
            continue;
        }
        if let Some(reset) = Reset::of(ir, dot.acc(ir)) {
            let keeps = reset.keeps(ir);
            ir.set_operand_group(*dot, USE_ACC_GROUP, &[keeps]);
            ir.replace_op(reset.select, &[reset.kept]);
        } else if let Some(index) = for_op.carried_index(ir, dot.acc(ir))
            && let Some(reset) = Reset::of(ir, for_op.yielded(ir)[index])
        {
            carry_the_condition(ir, for_op, index, &reset, dot);
        }
    }
}

/// A choice, by a scalar, between zeros and the tensor `kept`.
struct Reset {
    select: Op,
    kept: Value,
    keeps_if_true: bool,
}

impl Reset {
    fn of(ir: &Ir, value: Value) -> Option<Self> {
        let select =
            value.op(ir).filter(|op| op.opcode(ir) == Opcode::Select && op.operand(ir, 0).ty(ir) == Type::I1)?;
        value.only_use(ir)?;
        let [if_true, if_false] = [1, 2].map(|index| select.operand(ir, index));
        match (if_true.constant_bits(ir), if_false.constant_bits(ir)) {
            (_, Some(0)) => Some(Self { select, kept: if_true, keeps_if_true: true }),
            (Some(0), _) => Some(Self { select, kept: if_false, keeps_if_true: false }),
            _ => None,
        }
    }

    /// The `i1` that says whether the tensor is kept.
    fn keeps(&self, ir: &mut Ir) -> Value {
        let (condition, b) = (self.select.operand(ir, 0), &mut Builder::before(ir, self.select));
        if self.keeps_if_true {
            return condition;
        }
        let yes = b.int(Type::I1, 1);
        b.binary(Opcode::XorI, condition, yes)
    }
}

/// The loop yields its sums as they are, and beside them whether the next trip is to keep them.
fn carry_the_condition(ir: &mut Ir, for_op: For, index: usize, reset: &Reset, dot: WarpGroupDot) {
    let (keeps, yes) = (reset.keeps(ir), Builder::before(ir, *for_op).int(Type::I1, 1));
    let (carried, last) = for_op.carry(ir, yes);
    for_op.set_yielded(ir, carried, keeps);
    ir.set_operand_group(*dot, USE_ACC_GROUP, &[carried]);
    ir.replace_op(reset.select, &[reset.kept]);

    let sums = for_op.outs(ir)[index];
    if !sums.uses(ir).is_empty() {
        let b = &mut Builder::after(ir, *for_op);
        let zeros = b.constant(sums.ty(b.ir), 0);
        let cleared = b.select(last, sums, zeros);
        ir.replace_uses_if(sums, cleared, |ir, slot| Some(slot.op) != cleared.op(ir));
    }
}
