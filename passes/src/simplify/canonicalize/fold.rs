//! Elementwise ops whose operands are all constant.

use warploom_dialect::number::{decode, encode};
use warploom_dialect::ops::{CmpF, CmpI, FloatPredicate, FpToFp, Rounding};
use warploom_dialect::{FloatKind, Ir, Op, OpView, Opcode, Value};

use crate::analysis::integer::Int;

pub(crate) fn int(ir: &Ir, value: Value) -> Option<Int> {
    Some(Int::new(value.constant_bits(ir)?, value.element(ir).as_int(ir)?))
}

pub(crate) fn float(ir: &Ir, value: Value) -> Option<f64> {
    Some(decode(value.element(ir).as_float(ir)?, value.constant_bits(ir)?))
}

/// The bits of every element of the result.
pub(crate) fn constant(ir: &Ir, op: Op) -> Option<u64> {
    let first = op.operand(ir, 0);
    let bits = first.constant_bits(ir)?;
    let element = op.result(ir).element(ir);
    match (op.opcode(ir), element.as_float(ir), element.as_int(ir)) {
        (_, None, None) => None,
        (Opcode::Bitcast | Opcode::ArithBitcast, ..) => Some(bits),
        (_, Some(kind), _) => float_result(ir, op, kind),
        (_, _, Some(width)) if first.element(ir).as_int(ir).is_some() => int_from_ints(ir, op, width),
        (_, _, Some(width)) => int_from_floats(ir, op, width),
    }
}

fn int_from_ints(ir: &Ir, op: Op, width: u32) -> Option<u64> {
    match (op.opcode(ir), op.operands(ir)) {
        (Opcode::CmpI, &[a, b]) => Some(int(ir, a)?.compare(CmpI::wrap(op).predicate(ir), int(ir, b)?).into()),
        (opcode, &[a, b]) => Some(int(ir, a)?.binary(opcode, int(ir, b)?)?.unsigned()),
        (opcode, &[a]) => Some(int(ir, a)?.unary(opcode, width)?.unsigned()),
        _ => None,
    }
}

fn int_from_floats(ir: &Ir, op: Op, width: u32) -> Option<u64> {
    let a = float(ir, op.operand(ir, 0))?;
    let half_range = 2f64.powi(width as i32 - 1);
    match op.opcode(ir) {
        Opcode::CmpF => Some(compare(CmpF::wrap(op).predicate(ir), a, float(ir, op.operand(ir, 1))?).into()),
        Opcode::FPToSI => (-half_range..half_range).contains(&a).then_some(a as i64 as u64),
        Opcode::FPToUI => (0.0..2.0 * half_range).contains(&a).then_some(a as u64),
        _ => None,
    }
}

fn compare(predicate: FloatPredicate, a: f64, b: f64) -> bool {
    use FloatPredicate::*;
    let Some(order) = a.partial_cmp(&b) else {
        return matches!(predicate, Ueq | Ugt | Uge | Ult | Ule | Une | Uno | True);
    };
    match predicate {
        False | Uno => false,
        True | Ord => true,
        Oeq | Ueq => order.is_eq(),
        One | Une => order.is_ne(),
        Ogt | Ugt => order.is_gt(),
        Oge | Uge => order.is_ge(),
        Olt | Ult => order.is_lt(),
        Ole | Ule => order.is_le(),
    }
}

/// `f64` has over twice the precision of the other formats, so rounding through it changes no basic operation.
fn float_result(ir: &Ir, op: Op, kind: FloatKind) -> Option<u64> {
    let operand = |index| float(ir, op.operand(ir, index));
    let exactly = |number: i128| (number.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS).then_some(number as f64);
    let mut rounding = Rounding::NearestEven;
    let value = match op.opcode(ir) {
        Opcode::AddF => operand(0)? + operand(1)?,
        Opcode::SubF => operand(0)? - operand(1)?,
        Opcode::MulF => operand(0)? * operand(1)?,
        Opcode::DivF | Opcode::PreciseDivF => operand(0)? / operand(1)?,
        Opcode::NegF => -operand(0)?,
        Opcode::AbsF => operand(0)?.abs(),
        Opcode::Floor => operand(0)?.floor(),
        Opcode::Ceil => operand(0)?.ceil(),
        Opcode::Trunc => operand(0)?.trunc(),
        Opcode::RoundEven => operand(0)?.round_ties_even(),
        // The GPU only approximates these, where Triton folds them to the nearest value.
        Opcode::Exp if kind != FloatKind::F64 => operand(0)?.exp(),
        Opcode::Exp2 if kind != FloatKind::F64 => operand(0)?.exp2(),
        Opcode::Sqrt | Opcode::PreciseSqrt => operand(0)?.sqrt(),
        Opcode::Rsqrt if kind != FloatKind::F64 => operand(0)?.sqrt().recip(),
        Opcode::ExtF | Opcode::TruncF => operand(0)?,
        Opcode::FpToFp => {
            rounding = FpToFp::wrap(op).rounding(ir).unwrap_or(rounding);
            operand(0)?
        }
        Opcode::SIToFP => exactly(int(ir, op.operand(ir, 0))?.signed().into())?,
        Opcode::UIToFP => exactly(int(ir, op.operand(ir, 0))?.unsigned().into())?,
        _ => return None,
    };
    // Which NaN an op gives is the GPU's choice.
    (!value.is_nan()).then(|| encode(kind, value, rounding))
}
