//! Integer and pointer arithmetic.
//!
//! PTX has no arithmetic on booleans or bytes. Those are computed in words, and a byte's upper bits are put right only
//! for the operations that would see them.

use warploom_dialect::ops::{AddPtr, CmpI, IntPredicate};
use warploom_dialect::{Op, Opcode};

use super::{Lowerer, Result};
use crate::ptx::{BinaryOp, Class, Comparison, Expr, Function, Reg, Ty, UnaryOp};

/// An integer of `bits` as one that fills its register.
pub(super) fn widen(f: &mut Function, reg: Reg, bits: u32, signed: bool) -> Reg {
    match bits {
        1 => {
            let (set, clear) = (f.word(if signed { u32::MAX } else { 1 }), f.word(0));
            f.select(reg, set, clear)
        }
        8 => f.extend_byte(reg, signed),
        _ => reg,
    }
}

/// An integer of `from` bits, extended or truncated to `to` bits.
pub(super) fn resize(f: &mut Function, reg: Reg, from: u32, to: u32, signed: bool) -> Reg {
    let full = widen(f, reg, from, signed);
    if to == 1 { f.any_set(full, 1) } else { f.resize(full, Class::holding(to), signed) }
}

/// `(word & mask) | bits` or `(word & mask) ^ bits` in one instruction.
fn masked_logic(f: &mut Function, op: BinaryOp, masked: Reg, bits: Reg) -> Option<Reg> {
    let Expr::Binary(BinaryOp::And, Ty::B32, word, mask) = f.expr(masked)? else { return None };
    let (mask, bits) = (f.as_const(mask)? as u32, f.as_const(bits)? as u32);
    (op != BinaryOp::And).then(|| f.and_xor(word, if op == BinaryOp::Or { mask & !bits } else { mask }, bits))
}

/// A mask with this many different elements in a thread outgrows its predicate registers by far.
const LONG_MASK: usize = 16;

/// `start + offset < end` as `offset < max(end, start) - start`, where the sum cannot wrap. The difference fits unsigned.
fn against_a_constant(f: &mut Function, flag: Reg) -> Option<Reg> {
    let Expr::Compare(Comparison::Lt, ty, position, end) = f.expr(flag)? else { return None };
    let (start, offset) = f.split_without_carry(position);
    if offset == 0 {
        return None;
    }
    let (last, unsigned) = (f.binary(BinaryOp::Max, ty, end, start), ty.class().int(false));
    let (room, offset) = (f.binary(BinaryOp::Sub, ty, last, start), f.constant(ty.class(), offset));
    Some(f.compare(Comparison::Gt, unsigned, room, offset))
}

impl Lowerer<'_> {
    pub(super) fn integer_binary(&mut self, op: Op) -> Result {
        use BinaryOp::*;
        let bits = self.bits(op.result(self.ir));
        let (binary, signed) = match op.opcode(self.ir) {
            Opcode::AddI => (Add, true),
            Opcode::SubI => (Sub, true),
            Opcode::MulI => (MulLow, true),
            Opcode::MulHiUI => (MulHigh, false),
            Opcode::DivSI => (Div, true),
            Opcode::DivUI => (Div, false),
            Opcode::RemSI => (Rem, true),
            Opcode::RemUI => (Rem, false),
            Opcode::MinSI => (Min, true),
            Opcode::MinUI => (Min, false),
            Opcode::MaxSI => (Max, true),
            Opcode::MaxUI => (Max, false),
            Opcode::AndI => (And, false),
            Opcode::OrI => (Or, false),
            Opcode::XorI => (Xor, false),
            Opcode::ShlI => (Shl, false),
            Opcode::ShrSI => (Shr, true),
            Opcode::ShrUI => (Shr, false),
            _ => return Err(self.unsupported_type(op, op.result(self.ir))),
        };
        if matches!(binary, And | Or | Xor) {
            self.map(op, |f, x| masked_logic(f, binary, x[0], x[1]).unwrap_or_else(|| f.logic(binary, x[0], x[1])));
            return Ok(());
        }
        let sees_upper_bits = bits == 1 || !matches!(binary, Add | Sub | MulLow | Shl);
        self.map(op, |f, x| {
            let full = |f: &mut Function, reg| if sees_upper_bits { widen(f, reg, bits, signed) } else { reg };
            let a = full(f, x[0]);
            let b = if matches!(binary, Shl | Shr) { resize(f, x[1], bits, 32, false) } else { full(f, x[1]) };
            if binary == MulHigh && bits < 16 {
                let product = f.binary(MulLow, Ty::U32, a, b);
                let high = f.shift(product, -(bits as i32));
                return resize(f, high, 32, bits, false);
            }
            let ty = if binary == Shl { f.class(a).untyped() } else { f.class(a).int(signed) };
            let result = f.binary(binary, ty, a, b);
            if bits == 1 { f.any_set(result, 1) } else { result }
        });
        Ok(())
    }

    pub(super) fn integer_abs(&mut self, op: Op) {
        let bits = self.bits(op.result(self.ir));
        self.map(op, |f, x| match bits {
            1 => x[0],
            8 => {
                let word = f.extend_byte(x[0], true);
                f.unary(UnaryOp::Abs, Ty::S32, word)
            }
            // `ptxas` takes the result of `abs` never to be negative, but that of the least integer is.
            _ => {
                let negated = f.negate(x[0]);
                f.binary(BinaryOp::Max, f.class(negated).int(true), x[0], negated)
            }
        });
    }

    pub(super) fn integer_compare(&mut self, op: CmpI) {
        use {Comparison as C, IntPredicate::*};
        let (bits, predicate) = (self.bits(op.lhs(self.ir)), op.predicate(self.ir));
        let signed = matches!(predicate, Slt | Sle | Sgt | Sge);
        let comparison = match predicate {
            Eq => C::Eq,
            Ne => C::Ne,
            Slt | Ult => C::Lt,
            Sle | Ule => C::Le,
            Sgt | Ugt => C::Gt,
            Sge | Uge => C::Ge,
        };
        self.map(*op, |f, x| {
            let (a, b) = (widen(f, x[0], bits, signed), widen(f, x[1], bits, signed));
            f.compare(comparison, f.class(a).int(signed), a, b)
        });
        self.shorten_row_mask(op);
    }

    /// `ptxas` keeps a long mask between a load and a store by packing it into words, at three instructions for each
    /// element. If each element is one comparison with a constant, it computes that again instead.
    fn shorten_row_mask(&mut self, op: CmpI) {
        let (out, flags) = (op.out(self.ir), self.regs(op.out(self.ir)));
        let is_a_row = out.shape(self.ir).iter().filter(|&&size| size > 1).count() == 1;
        let is_blocked = out.encoding(self.ir).is_some_and(|encoding| encoding.as_blocked(self.ir).is_some());
        if is_a_row && is_blocked && flags.chunk_by(PartialEq::eq).count() >= LONG_MASK {
            let shortened: Vec<Reg> =
                flags.iter().map(|&flag| against_a_constant(&mut self.f, flag).unwrap_or(flag)).collect();
            self.define(out, shortened);
        }
    }

    pub(super) fn integer_cast(&mut self, op: Op) {
        let (from, to) = (self.bits(op.operand(self.ir, 0)), self.bits(op.result(self.ir)));
        let signed = op.opcode(self.ir) != Opcode::ExtUI;
        self.map(op, |f, x| resize(f, x[0], from, to, signed));
    }

    pub(super) fn add_pointer(&mut self, op: AddPtr) {
        let ir = self.ir;
        let size = op.ptr(ir).element(ir).pointee(ir).map_or(1, |pointee| pointee.element_bytes(ir));
        let bits = self.bits(op.offset(ir));
        let is_shared = self.f.are_alike(&self.regs(op.offset(ir))) && !self.f.are_alike(&self.regs(op.ptr(ir)));
        self.map(*op, |f, x| {
            let index = resize(f, x[1], bits, bits.max(32), true);
            if is_shared { f.offset_pointers_alike(x[0], index, size) } else { f.offset_pointer(x[0], index, size) }
        });
    }
}
