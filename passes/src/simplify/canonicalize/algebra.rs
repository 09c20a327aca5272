//! Identities of elementwise ops.

use warploom_dialect::ops::{AddI, CmpI, Dot, ExtUI, IntPredicate, SubI};
use warploom_dialect::{Ir, Op, OpView, Opcode, Traits, Type, Value};

use super::{Simpler, fold};
use crate::analysis::axis::has_hints;
use crate::analysis::integer::Int;
use crate::driver::rewrite::Rewriter;

/// The operands of a commutative op, if only the first is constant. The other rules expect it second.
pub(crate) fn constant_on_the_left(ir: &Ir, op: Op) -> Option<[Value; 2]> {
    let operands @ [lhs, rhs] = op.operands(ir).try_into().ok()?;
    let is_constant = |value: Value| value.constant_bits(ir).is_some();
    (op.has(ir, Traits::COMMUTATIVE) && is_constant(lhs) && !is_constant(rhs)).then_some(operands)
}

pub(crate) fn simpler(ir: &Ir, op: Op) -> Option<Simpler> {
    match *op.operands(ir) {
        [src] => unary(ir, op, src),
        [lhs, rhs]
            if lhs == rhs
                && let Some(simpler) = equal_operands(ir, op, lhs) =>
        {
            Some(simpler)
        }
        [lhs, rhs] => match (fold::int(ir, rhs), fold::float(ir, rhs)) {
            (Some(constant), _) => with_int(ir, op, lhs, constant),
            (_, Some(constant)) => with_float(op.opcode(ir), lhs, constant),
            _ => cancelled(ir, op.opcode(ir), lhs, rhs).map(Simpler::Value),
        },
        [condition, if_true, if_false] if op.opcode(ir) == Opcode::Select => {
            let known = [condition, if_true, if_false].map(|value| value.constant_bits(ir));
            match known {
                [Some(0), ..] => Some(Simpler::Value(if_false)),
                [Some(_), ..] => Some(Simpler::Value(if_true)),
                [_, Some(1), Some(0)] => Simpler::same(ir, op, condition),
                _ => (if_true == if_false).then_some(Simpler::Value(if_true)),
            }
        }
        _ => None,
    }
}

/// The op that made `value`, if a rule may look through it.
fn defining_op(ir: &Ir, value: Value) -> Option<Op> {
    value.op(ir).filter(|&op| !has_hints(ir, op))
}

fn unary(ir: &Ir, op: Op, src: Value) -> Option<Simpler> {
    use Opcode::*;
    let opcode = op.opcode(ir);
    if matches!(opcode, Bitcast | ArithBitcast | FpToFp) && src.ty(ir) == op.result(ir).ty(ir) {
        return Some(Simpler::Value(src));
    }
    let inner = defining_op(ir, src)?;
    let origin = *inner.operands(ir).first()?;
    let bits = |value: Value| value.ty(ir).element_bits(ir);
    match (opcode, inner.opcode(ir)) {
        (NegF, NegF) | (TruncF, ExtF) | (IntToPtr, PtrToInt) => Simpler::same(ir, op, origin),
        (Bitcast, Bitcast) | (ArithBitcast, ArithBitcast) => {
            Simpler::same(ir, op, origin).or(Some(Simpler::Unary(opcode, origin)))
        }
        (ExtSI, ExtSI) | (ExtSI | ExtUI, ExtUI) | (TruncI, TruncI) => Some(Simpler::Unary(inner.opcode(ir), origin)),
        (TruncI, extension @ (ExtSI | ExtUI)) => Simpler::same(ir, op, origin).or_else(|| {
            Some(Simpler::Unary(if bits(origin) < bits(op.result(ir)) { extension } else { TruncI }, origin))
        }),
        _ => None,
    }
}

fn equal_operands(ir: &Ir, op: Op, value: Value) -> Option<Simpler> {
    use Opcode::*;
    match op.opcode(ir) {
        SubI | XorI => Some(Simpler::Constant(0)),
        AndI | OrI | MinSI | MinUI | MaxSI | MaxUI => Some(Simpler::Value(value)),
        CmpI => {
            let any = Int::new(0, 1);
            Some(Simpler::Constant(any.compare(op.get(ir, "predicate")?, any).into()))
        }
        _ => None,
    }
}

fn with_int(ir: &Ir, op: Op, lhs: Value, rhs: Int) -> Option<Simpler> {
    use Opcode::*;
    match (op.opcode(ir), rhs.signed(), rhs.unsigned()) {
        (AddI | SubI | OrI | XorI | ShlI | ShrSI | ShrUI | MaxUI | AddPtr, 0, _)
        | (MulI | DivSI | DivUI | CeilDivSI | CeilDivUI | FloorDivSI, _, 1)
        | (AndI | MinUI, -1, _) => Some(Simpler::Value(lhs)),
        (MulI | AndI | MinUI | MulHiUI, 0, _) | (RemSI | RemUI, _, 1) => Some(Simpler::Constant(0)),
        (OrI | MaxUI, -1, _) => Some(Simpler::Constant(u64::MAX)),
        (CmpI, 0, _) => truth_of_extended(ir, op, lhs),
        (opcode @ (AddI | MulI | AndI | OrI | XorI), ..) => {
            let inner = defining_op(ir, lhs).filter(|inner| inner.opcode(ir) == opcode)?;
            let merged = fold::int(ir, inner.operand(ir, 1))?.binary(opcode, rhs)?;
            Some(Simpler::WithConstant(opcode, inner.operand(ir, 0), merged.unsigned()))
        }
        _ => None,
    }
}

/// `extui(flag) != 0` is `flag`.
fn truth_of_extended(ir: &Ir, compare: Op, lhs: Value) -> Option<Simpler> {
    let flag = lhs.defining_op::<ExtUI>(ir)?.src(ir);
    (CmpI::wrap(compare).predicate(ir) == IntPredicate::Ne && flag.element(ir) == Type::I1)
        .then_some(Simpler::Value(flag))
}

/// Adding +0 is not among these: it turns -0 into +0.
fn with_float(opcode: Opcode, lhs: Value, rhs: f64) -> Option<Simpler> {
    let is_neutral = match opcode {
        Opcode::AddF => rhs == 0.0 && rhs.is_sign_negative(),
        Opcode::SubF => rhs == 0.0 && rhs.is_sign_positive(),
        Opcode::MulF | Opcode::DivF | Opcode::PreciseDivF => rhs == 1.0,
        _ => false,
    };
    is_neutral.then_some(Simpler::Value(lhs))
}

/// `(a + b) - b` and `(a - b) + b` are `a`.
fn cancelled(ir: &Ir, opcode: Opcode, lhs: Value, rhs: Value) -> Option<Value> {
    let minuend = |difference: Value, subtrahend| {
        difference.defining_op::<SubI>(ir).filter(|op| op.rhs(ir) == subtrahend).map(|op| op.lhs(ir))
    };
    match opcode {
        Opcode::AddI => minuend(lhs, rhs).or_else(|| minuend(rhs, lhs)),
        Opcode::SubI => {
            let sum = lhs.defining_op::<AddI>(ir)?;
            let (a, b) = (sum.lhs(ir), sum.rhs(ir));
            if b == rhs { Some(a) } else { (a == rhs).then_some(b) }
        }
        _ => None,
    }
}

/// `dot(a, b, 0) + addend` in integers, where nothing else needs the dot.
///
/// A float addition stays. It rounds once, to nearest, where tensor cores would truncate the addend's low bits at each
/// step along K. Triton's front end has merged the additions that it merges before it writes TTIR.
pub(super) struct DotPlus {
    dot: Dot,
    addend: Value,
}

impl DotPlus {
    pub(super) fn find(ir: &Ir, sum: Op) -> Option<Self> {
        let sum = sum.view::<AddI>(ir)?;
        let (lhs, rhs) = (sum.lhs(ir), sum.rhs(ir));
        [(lhs, rhs), (rhs, lhs)].into_iter().find_map(|(product, addend)| {
            let dot = product.defining_op::<Dot>(ir)?;
            let starts_at_zero = dot.acc(ir).constant_bits(ir) == Some(0);
            // The dot moves to the sum, and must not enter a loop by that.
            let is_local = product.only_use(ir).is_some() && dot.block(ir) == sum.block(ir);
            (starts_at_zero && is_local).then_some(Self { dot, addend })
        })
    }

    pub(super) fn accumulate(self, rewriter: &mut Rewriter<'_>, sum: Op) {
        const ACC: usize = 2;
        rewriter.move_before(*self.dot, sum);
        rewriter.set_operand(*self.dot, ACC, self.addend);
        rewriter.replace(sum, &[self.dot.out(rewriter.ir())]);
    }
}
