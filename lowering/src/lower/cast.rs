//! Conversions from, to and between float formats. Each rounds once.

use std::rc::Rc;

use warploom_dialect::libdevice::Operation;
use warploom_dialect::number::{decode_e2m1, encode};
use warploom_dialect::ops::{ExtF, Fp4ToFp, FpToFp, Rounding};
use warploom_dialect::{Op, Opcode, Type, Value};

use super::integer::widen;
use super::{Lowerer, Result};
use crate::ptx::{BinaryOp, Class, Comparison, Expr, Function, Reg, Round, Ty};

/// A 16-bit float or an f32 as an f32.
pub(super) fn to_f32(f: &mut Function, from: Ty, reg: Reg) -> Reg {
    match (from, f.expr(reg)) {
        (Ty::F32, _) => reg,
        // A bf16 is the upper half of an f32.
        (Ty::BF16, Some(Expr::Half { whole, high: true, .. })) => f.logic_const(BinaryOp::And, whole, 0xffff_0000),
        (Ty::BF16, Some(Expr::Half { whole, high: false, .. })) => f.shift(whole, 16),
        (Ty::BF16, _) => {
            let zero = f.constant(Class::B16, 0);
            f.pack(zero, reg)
        }
        _ => f.convert(Ty::F32, from, Round::Exact, reg),
    }
}

/// An f32 as a 16-bit float, or as itself.
pub(super) fn narrow_f32(f: &mut Function, to: Ty, round: Round, reg: Reg) -> Reg {
    if to == Ty::F32 {
        return reg;
    }
    if to != Ty::BF16 || f.target.has_bf16() {
        return f.convert(to, Ty::F32, round, reg);
    }
    let mut rounded = reg;
    if round == Round::Nearest {
        let upper = f.shift(reg, -16);
        let odd = f.logic_const(BinaryOp::And, upper, 1);
        let bias = f.add_const(odd, 0x7fff);
        rounded = f.add(reg, bias);
    }
    let (is_nan, nan) = (f.compare(Comparison::Nan, Ty::F32, reg, reg), f.word(0x7fff_0000));
    let word = f.select(is_nan, nan, rounded);
    f.half(word, true)
}

/// An f64 or a wide integer as the f32 towards zero, made odd if that is inexact. Rounding this to a narrower format
/// gives what rounding the original would.
fn to_odd_f32(f: &mut Function, from: Ty, reg: Reg) -> Reg {
    let truncated = f.convert(Ty::F32, from, Round::Zero, reg);
    let back = f.convert(from, Ty::F32, if from == Ty::F64 { Round::Exact } else { Round::IntegerZero }, truncated);
    let (inexact, odd) = (f.compare(Comparison::Ne, from, back, reg), f.logic_const(BinaryOp::Or, truncated, 1));
    f.select(inexact, odd, truncated)
}

/// Between formats that have arithmetic.
pub(super) fn convert_float(f: &mut Function, to: Ty, from: Ty, round: Round, reg: Reg) -> Reg {
    match (to, from) {
        _ if to == from => reg,
        (Ty::F32 | Ty::F16, Ty::F64) => f.convert(to, from, round, reg),
        (_, Ty::F64) => {
            let single = to_odd_f32(f, from, reg);
            narrow_f32(f, to, round, single)
        }
        (Ty::F64, _) => {
            let single = to_f32(f, from, reg);
            f.convert(to, Ty::F32, Round::Exact, single)
        }
        _ => {
            let single = to_f32(f, from, reg);
            narrow_f32(f, to, round, single)
        }
    }
}

impl Lowerer<'_> {
    /// The PTX type of a float element that the target can convert.
    fn convertible_type(&self, op: Op, value: Value) -> Result<Ty> {
        match value.element(self.ir) {
            Type::F8E4M3FN if self.f.target.has_fp8_conversions() => Ok(Ty::E4M3),
            Type::F8E5M2 if self.f.target.has_fp8_conversions() => Ok(Ty::E5M2),
            _ => self.float_type(op, value),
        }
    }

    pub(super) fn float_cast(&mut self, op: Op) -> Result {
        let (src, out) = (op.operand(self.ir, 0), op.result(self.ir));
        let (mut from, to) = (self.convertible_type(op, src)?, self.convertible_type(op, out)?);
        let rounding = op.view::<FpToFp>(self.ir).and_then(|cast| cast.rounding(self.ir));
        let round = if rounding == Some(Rounding::TowardZero) { Round::Zero } else { Round::Nearest };
        if round == Round::Nearest
            && let Some(regs) = self.narrow_arithmetic(src, out.element(self.ir), to)
        {
            self.define(out, regs);
            return Ok(());
        }
        let fp8_pair = |ty: Ty| ty.paired().filter(|pair| pair.class() == Class::B16);

        let mut regs = self.regs(src);
        if let Some(pair) = fp8_pair(from) {
            regs = self.in_pairs(&regs, |f, low, high| {
                let bytes = f.pack_byte_pair(low, high);
                let halves = f.convert(Ty::F16x2, pair, Round::Nearest, bytes);
                [f.half(halves, false), f.half(halves, true)]
            });
            from = Ty::F16;
        }
        let converted = match fp8_pair(to) {
            None => regs.iter().map(|&reg| convert_float(&mut self.f, to, from, round, reg)).collect(),
            Some(_) if round == Round::Zero => return Err(self.unsupported(op, " to fp8, rounding towards zero,")),
            Some(pair) => self.in_pairs(&regs, |f, low, high| {
                let single = |reg| if from == Ty::F64 { to_odd_f32(f, from, reg) } else { to_f32(f, from, reg) };
                let [low, high] = [low, high].map(single);
                let bytes = f.intern(Expr::ConvertPair { to: pair, round: Round::NearestSaturating, low, high });
                f.unpack_byte_pair(bytes)
            }),
        };
        self.define(out, converted);
        Ok(())
    }

    /// `wide` rounded to the 16-bit `element`, of type `ty`, if it is an f32 sum or product of two such numbers.
    ///
    /// f32 has more than twice their precision, so computing in 16 bits gives the same, two elements at a time. The
    /// rounding is named, which keeps `ptxas` from fusing it away.
    fn narrow_arithmetic(&mut self, wide: Value, element: Type, ty: Ty) -> Option<Rc<[Reg]>> {
        let ir = self.ir;
        let is_native = ty == Ty::F16 || ty == Ty::BF16 && self.f.target.has_bf16_arithmetic();
        let op = wide.op(ir).filter(|_| is_native && wide.element(ir) == Type::F32 && wide.only_use(ir).is_some())?;
        let operation = match op.opcode(ir) {
            Opcode::AddF => Operation::Add,
            Opcode::SubF => Operation::Sub,
            Opcode::MulF => Operation::Mul,
            _ => return None,
        };
        let narrow = |index: usize| {
            let src = op.operand(ir, index).defining_op::<ExtF>(ir)?.src(ir);
            (src.element(ir) == element).then(|| self.regs(src))
        };
        let (lhs, rhs) = (narrow(0)?, narrow(1)?);
        let compute = |(&a, &b): (&Reg, &Reg)| self.f.intern(Expr::Rounded(operation, Round::Nearest, ty, [a, b, b]));
        Some(lhs.iter().zip(rhs.iter()).map(compute).collect())
    }

    /// Converts neighbouring registers together. A lone one is paired with itself.
    fn in_pairs(&mut self, regs: &[Reg], convert: impl Fn(&mut Function, Reg, Reg) -> [Reg; 2]) -> Rc<[Reg]> {
        regs.chunks(2).flat_map(|pair| convert(&mut self.f, pair[0], pair[pair.len() - 1])).take(regs.len()).collect()
    }

    pub(super) fn integer_to_float(&mut self, op: Op) -> Result {
        let (bits, to) = (self.bits(op.operand(self.ir, 0)), self.float_type(op, op.result(self.ir))?);
        let signed = op.opcode(self.ir) == Opcode::SIToFP;
        self.map(op, |f, x| {
            let full = widen(f, x[0], bits, signed);
            let from = f.class(full).int(signed);
            if let Some(single) = (to == Ty::F32).then(|| f.small_to_f32(full, signed)).flatten() {
                return single;
            }
            if to != Ty::BF16 {
                return f.convert(to, from, Round::Nearest, full);
            }
            let fits_f32 = bits <= f32::MANTISSA_DIGITS;
            let single =
                if fits_f32 { f.convert(Ty::F32, from, Round::Nearest, full) } else { to_odd_f32(f, from, full) };
            narrow_f32(f, to, Round::Nearest, single)
        });
        Ok(())
    }

    /// Values out of range saturate, and NaN gives 0.
    pub(super) fn float_to_integer(&mut self, op: Op) -> Result {
        let (from, bits) = (self.float_type(op, op.operand(self.ir, 0))?, self.bits(op.result(self.ir)));
        let signed = op.opcode(self.ir) == Opcode::FPToSI;
        let to = match (bits, signed) {
            (..=8, true) => Ty::S8,
            (..=8, false) => Ty::U8,
            _ => Class::holding(bits).int(signed),
        };
        self.map(op, |f, x| {
            let (from, src) = if from == Ty::F64 { (from, x[0]) } else { (Ty::F32, to_f32(f, from, x[0])) };
            let integer = f.convert(to, from, Round::IntegerZero, src);
            if bits == 1 {
                let zero = f.word(0);
                return f.compare(if signed { Comparison::Lt } else { Comparison::Gt }, Ty::S32, integer, zero);
            }
            if from != Ty::F64 && bits != 64 {
                return integer;
            }
            // With a 64-bit type on either side, the instruction turns NaN into the top bit instead.
            let (is_nan, zero) = (f.compare(Comparison::Nan, from, src, src), f.constant(to.class(), 0));
            f.select(is_nan, zero, integer)
        });
        Ok(())
    }

    pub(super) fn decode_fp4(&mut self, op: Fp4ToFp) -> Result {
        let (src, out) = (op.src(self.ir), op.out(self.ir));
        let kind = out.element(self.ir).as_float(self.ir).filter(|kind| kind.bits() == 16);
        let kind = kind.ok_or_else(|| self.unsupported_type(*op, out))?;
        let value = |code| self.f.constant(Class::B16, encode(kind, decode_e2m1(code), Rounding::NearestEven));
        let values: Vec<Reg> = (0..16).map(value).collect();
        let codes: Vec<Reg> = self.regs(src).iter().flat_map(|&byte| [byte, self.f.shift(byte, -4)]).collect();
        let decoded = self.f.look_up(&values, 16, &codes);
        let (from, to) = (self.layout(src).interleaved(op.axis(self.ir) as usize), self.layout(out));
        self.define(out, super::shape::rearranged(&decoded, &from, &to, |index| index));
        Ok(())
    }
}
