//! Float arithmetic.
//!
//! What a target lacks for a 16-bit type is computed in f32 and rounded once more. For the basic operations that is
//! still correctly rounded, since f32 has more than twice the precision.

use warploom_dialect::ops::{ClampF, CmpF, FloatPredicate, PropagateNan};
use warploom_dialect::{Ir, Op, OpView, Opcode, Target, Type, Value};

use super::cast::{narrow_f32, to_f32};
use super::{Lowerer, Result, exponential};
use crate::ptx::{BinaryOp, Class, Comparison, Function, Reg, Regs, Round, TernaryOp, Ty, UnaryOp};

impl Lowerer<'_> {
    /// The PTX type of a float element that has arithmetic.
    pub(super) fn float_type(&self, op: Op, value: Value) -> Result<Ty> {
        match value.element(self.ir) {
            Type::F16 => Ok(Ty::F16),
            Type::BF16 => Ok(Ty::BF16),
            Type::F32 => Ok(Ty::F32),
            Type::F64 => Ok(Ty::F64),
            _ => Err(self.unsupported_type(op, value)),
        }
    }

    pub(super) fn float_arithmetic(&mut self, op: Op) -> Result {
        let (opcode, out) = (op.opcode(self.ir), op.result(self.ir));
        let sign = 1 << (self.bits(out) - 1);
        let is_fp8 = matches!(out.element(self.ir), Type::F8E4M3FN | Type::F8E5M2);
        if matches!(opcode, Opcode::NegF | Opcode::AbsF) && (is_fp8 || out.element(self.ir) == Type::BF16) {
            let (logic, bits) = if opcode == Opcode::NegF { (BinaryOp::Xor, sign) } else { (BinaryOp::And, sign - 1) };
            self.map(op, |f, x| f.logic_const(logic, x[0], bits));
            return Ok(());
        }
        let ty = self.float_type(op, out)?;
        let is_only_in_f32 = matches!(opcode, Opcode::Exp | Opcode::Exp2 | Opcode::Log2)
            || matches!(opcode, Opcode::ApproxLog2 | Opcode::ApproxSin | Opcode::ApproxCos);
        if ty == Ty::F64 && is_only_in_f32 {
            return Err(self.unsupported_type(op, out));
        }
        if let Some([flushing, keeping]) = approximations(opcode).filter(|_| ty == Ty::F32) {
            let keeps_subnormals = self.ir.root().get(self.ir, Ir::KEEP_SUBNORMALS) == Some(true);
            self.map(op, |f, x| f.unary(if keeps_subnormals { keeping } else { flushing }, ty, x[0]));
            return Ok(());
        }
        if opcode == Opcode::Exp && ty == Ty::F32 && exponential::is_rounded_coarsely(self.ir, out) {
            self.map(op, |f, x| exponential::by_squaring(f, x[0]));
            return Ok(());
        }
        if op.view(self.ir).is_some_and(|division| self.divide_by_few(division)) {
            return Ok(());
        }
        let keeps_nan = match opcode {
            Opcode::ClampF => ClampF::wrap(op).propagate_nan(self.ir) == PropagateNan::All,
            _ => matches!(opcode, Opcode::MinimumF | Opcode::MaximumF),
        };
        self.map(op, |f, x| arithmetic(f, opcode, ty, keeps_nan, x));
        Ok(())
    }

    pub(super) fn float_compare(&mut self, op: CmpF) -> Result {
        use {Comparison as C, FloatPredicate::*};
        let ty = self.float_type(*op, op.lhs(self.ir))?;
        let comparison = match op.predicate(self.ir) {
            constant @ (False | True) => {
                self.fill(op.out(self.ir), (constant == True).into());
                return Ok(());
            }
            Oeq => C::Eq,
            Ogt => C::Gt,
            Oge => C::Ge,
            Olt => C::Lt,
            Ole => C::Le,
            One => C::Ne,
            Ord => C::Num,
            Ueq => C::Equ,
            Ugt => C::Gtu,
            Uge => C::Geu,
            Ult => C::Ltu,
            Ule => C::Leu,
            Une => C::Neu,
            Uno => C::Nan,
        };
        self.map(*op, |f, x| {
            if ty != Ty::BF16 || f.target.has_bf16_arithmetic() {
                return f.compare(comparison, ty, x[0], x[1]);
            }
            let (a, b) = (to_f32(f, ty, x[0]), to_f32(f, ty, x[1]));
            f.compare(comparison, Ty::F32, a, b)
        });
        Ok(())
    }
}

/// The instructions that Triton has for `opcode` in f32: the one that flushes subnormals, and the one that keeps them.
fn approximations(opcode: Opcode) -> Option<[UnaryOp; 2]> {
    match opcode {
        Opcode::Exp2 => Some([UnaryOp::Exp2Flushing, UnaryOp::Exp2Approx]),
        Opcode::Log2 => Some([UnaryOp::Log2Flushing, UnaryOp::Log2Approx]),
        Opcode::Sqrt => Some([UnaryOp::SqrtFlushing, UnaryOp::SqrtApprox]),
        Opcode::Rsqrt => Some([UnaryOp::RsqrtFlushing, UnaryOp::RsqrtApprox]),
        _ => None,
    }
}

/// One element of the result of `opcode`.
pub(super) fn arithmetic(f: &mut Function, opcode: Opcode, ty: Ty, keeps_nan: bool, x: &[Reg]) -> Reg {
    if is_native(opcode, ty, f.target) {
        return compute(f, opcode, ty, keeps_nan, x);
    }
    let wide: Regs = x.iter().map(|&reg| to_f32(f, ty, reg)).collect();
    let result = compute(f, opcode, Ty::F32, keeps_nan, &wide);
    narrow_f32(f, ty, Round::Nearest, result)
}

fn is_native(opcode: Opcode, ty: Ty, target: Target) -> bool {
    use Opcode::*;
    match (ty, opcode) {
        (Ty::F32 | Ty::F64, _) | (Ty::F16, AddF | SubF | MulF | Fma | NegF | AbsF) => true,
        (_, AddF | SubF | MulF | Fma | MinNumF | MaxNumF | MinimumF | MaximumF | ClampF) => target.has_bf16(),
        _ => false,
    }
}

fn compute(f: &mut Function, opcode: Opcode, ty: Ty, keeps_nan: bool, x: &[Reg]) -> Reg {
    match opcode {
        Opcode::AddF | Opcode::SubF | Opcode::MulF if ty == Ty::BF16 && !f.target.has_bf16_arithmetic() => {
            let [one, minus_one, minus_zero] = [0x3f80, 0xbf80, 0x8000].map(|bits| f.constant(Class::B16, bits));
            let operands = match opcode {
                Opcode::AddF => [x[1], one, x[0]],
                Opcode::SubF => [x[1], minus_one, x[0]],
                _ => [x[0], x[1], minus_zero],
            };
            f.ternary(TernaryOp::Fma, ty, operands)
        }
        Opcode::AddF => f.binary(BinaryOp::Add, ty, x[0], x[1]),
        Opcode::SubF => f.binary(BinaryOp::Sub, ty, x[0], x[1]),
        Opcode::MulF => f.binary(BinaryOp::Mul, ty, x[0], x[1]),
        Opcode::DivF if ty == Ty::F32 => f.binary(BinaryOp::DivFull, ty, x[0], x[1]),
        Opcode::ApproxDivF if ty == Ty::F32 => f.binary(BinaryOp::DivApprox, ty, x[0], x[1]),
        Opcode::DivF | Opcode::PreciseDivF | Opcode::ApproxDivF => f.binary(BinaryOp::DivRounded, ty, x[0], x[1]),
        Opcode::Fma => f.ternary(TernaryOp::Fma, ty, [x[0], x[1], x[2]]),
        Opcode::MinNumF | Opcode::MinimumF => extreme(f, false, keeps_nan, ty, x[0], x[1]),
        Opcode::MaxNumF | Opcode::MaximumF => extreme(f, true, keeps_nan, ty, x[0], x[1]),
        Opcode::ClampF => {
            let raised = extreme(f, true, keeps_nan, ty, x[0], x[1]);
            extreme(f, false, keeps_nan, ty, raised, x[2])
        }
        Opcode::NegF => f.unary(UnaryOp::Neg, ty, x[0]),
        Opcode::AbsF => f.unary(UnaryOp::Abs, ty, x[0]),
        Opcode::Floor => f.convert(ty, ty, Round::IntegerDown, x[0]),
        Opcode::Ceil => f.convert(ty, ty, Round::IntegerUp, x[0]),
        Opcode::Trunc => f.convert(ty, ty, Round::IntegerZero, x[0]),
        Opcode::RoundEven => f.convert(ty, ty, Round::IntegerNearest, x[0]),
        Opcode::ApproxReciprocal => f.unary(UnaryOp::ReciprocalFlushing, ty, x[0]),
        Opcode::ApproxRsqrt => f.unary(UnaryOp::RsqrtFlushing, ty, x[0]),
        Opcode::ApproxLog2 => f.unary(UnaryOp::Log2Flushing, ty, x[0]),
        Opcode::ApproxSin => f.unary(UnaryOp::SinFlushing, ty, x[0]),
        Opcode::ApproxCos => f.unary(UnaryOp::CosFlushing, ty, x[0]),
        Opcode::Sqrt | Opcode::PreciseSqrt => f.unary(UnaryOp::Sqrt, ty, x[0]),
        Opcode::Rsqrt => f.unary(UnaryOp::RsqrtApprox, ty, x[0]),
        Opcode::Log2 => f.unary(UnaryOp::Log2Approx, ty, x[0]),
        Opcode::Exp2 => f.unary(UnaryOp::Exp2Flushing, ty, x[0]),
        Opcode::Exp => exponential::direct(f, x[0]),
        _ => unreachable!("{} is not float arithmetic", opcode.name()),
    }
}

/// The larger or the smaller of two floats. With `keeps_nan`, NaN if either is.
fn extreme(f: &mut Function, larger: bool, keeps_nan: bool, ty: Ty, a: Reg, b: Reg) -> Reg {
    if keeps_nan && ty != Ty::F64 && f.target.has_bf16() {
        return f.binary(if larger { BinaryOp::MaxNan } else { BinaryOp::MinNan }, ty, a, b);
    }
    let number = f.binary(if larger { BinaryOp::Max } else { BinaryOp::Min }, ty, a, b);
    if !keeps_nan {
        return number;
    }
    let (unordered, nan) = (f.compare(Comparison::Nan, ty, a, b), f.constant(ty.class(), ty.class().ones() >> 1));
    f.select(unordered, nan, number)
}
