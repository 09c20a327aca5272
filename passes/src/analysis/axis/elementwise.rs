//! The rules for ops that compute each element from the operands' elements at the same index.
//!
//! Most rest on one fact. In an aligned run (`n` contiguous elements from a multiple of `n`) the low bits count from
//! zero and the high bits are all the same, so nothing wraps, and a comparison or division with a multiple of `n`
//! sees only the high bits.

use warploom_dialect::ops::{CmpI, IntPredicate};
use warploom_dialect::{Ir, Op, OpView, Opcode, Traits, Type};

use super::AxisAnalysis;
use super::info::{AxisInfo, Sign, power_dividing, times};
use crate::analysis::integer::Int;

/// Narrower integers wrap in the ordinary course of a kernel.
const INDEX_BITS: u32 = 32;

/// What holds of a result of `op`, of type `ty`.
pub(super) fn transfer(ir: &Ir, analysis: &AxisAnalysis, op: Op, ty: Type) -> AxisInfo {
    let (opcode, operands) = (op.opcode(ir), op.operands(ir));
    let mut out = AxisInfo::unknown(ir, ty);
    // Assembly can read its lane's number, and both it and a mapped region can mix the elements of a pack.
    let opaque = matches!(opcode, Opcode::InlineAsm | Opcode::MapElementwise);
    let is_block_load = opcode == Opcode::Load && !operands[0].ty(ir).is_tensor(ir);
    if opaque || is_block_load || operands.is_empty() || op.own_effects(ir).contains(Traits::OBSERVABLE) {
        return out;
    }
    for (dim, (axis, &size)) in out.axes.iter_mut().zip(ty.shape(ir)).enumerate() {
        let constancies = operands.iter().map(|&operand| analysis.constancy(ir, operand, dim));
        axis.constancy = constancies.fold(power_dividing(size.into()), u32::min);
    }
    let is_number = |ty: Type| ty.element(ir).as_int(ir).is_some() || ty.element(ir).pointee(ir).is_some();
    if opcode == Opcode::Load || !is_number(ty) || !is_number(operands[0].ty(ir)) {
        return out;
    }
    out.understated = operands.iter().any(|&operand| analysis.of(operand).understated);
    let rule = Rule { ir, op, ty, width: ty.element_bits(ir), out };
    match *operands {
        [src] => rule.unary(analysis.of(src), src.ty(ir).element_bits(ir)),
        [lhs, rhs] => rule.binary(analysis.of(lhs), analysis.of(rhs)),
        [condition, if_true, if_false] if opcode == Opcode::Select => match analysis.of(condition).constant() {
            Some(0) => analysis.of(if_false).clone(),
            Some(_) => analysis.of(if_true).clone(),
            None => rule
                .select(analysis.of(if_true).join(analysis.of(if_false)), |dim| analysis.constancy(ir, condition, dim)),
        },
        _ => rule.out,
    }
}

struct Rule<'a> {
    ir: &'a Ir,
    op: Op,
    ty: Type,
    width: u32,
    /// So far only the constancy that all operands share.
    out: AxisInfo,
}

/// The longest aligned runs of `a` in which `b` is one multiple of their length.
fn runs_against(a: &AxisInfo, b: &AxisInfo, dim: usize) -> u32 {
    a.aligned_contiguity(dim).min(b.constancy(dim)).min(b.element_divisibility())
}

/// `info`, of integers of `width` bits, after an extension: a run that wraps falls apart.
fn extended(info: &AxisInfo, width: u32, signed: bool) -> AxisInfo {
    let survives = match signed {
        true => width >= INDEX_BITS || info.is_non_negative(),
        false => info.is_non_negative(),
    };
    if survives { info.clone() } else { info.clone().cut(AxisInfo::aligned_contiguity) }
}

impl Rule<'_> {
    fn known(&self, constant: Int) -> AxisInfo {
        AxisInfo::of_constant(self.ir, self.ty, constant)
    }

    fn unary(self, src: &AxisInfo, src_width: u32) -> AxisInfo {
        let opcode = self.op.opcode(self.ir);
        if let Some(constant) = src.constant.and_then(|constant| constant.unary(opcode, self.width)) {
            return self.known(constant);
        }
        match opcode {
            Opcode::ExtSI => extended(src, src_width, true),
            Opcode::ExtUI => extended(src, src_width, false).with_sign(Sign::NonNegative),
            Opcode::TruncI => {
                let half = 1 << (self.width - 1).min(30);
                src.clone().cut(|_, _| half).with_sign(self.unless_overflow(src.sign))
            }
            Opcode::AbsI => self.out.divisible_by(src.element_divisibility()),
            Opcode::Bitcast | Opcode::ArithBitcast | Opcode::PtrToInt | Opcode::IntToPtr if src_width == self.width => {
                let step = self.out.step;
                let same_step = src.clone().cut(|_, _| if src.step == step { u32::MAX } else { 1 });
                AxisInfo { step, constant: None, sign: Sign::Unknown, ..same_step }
            }
            _ => self.out,
        }
    }

    fn binary(mut self, a: &AxisInfo, b: &AxisInfo) -> AxisInfo {
        let opcode = self.op.opcode(self.ir);
        if let Some(constant) = a.constant.zip(b.constant).and_then(|(a, b)| a.binary(opcode, b)) {
            return self.known(constant);
        }
        let commutes = self.op.has(self.ir, Traits::COMMUTATIVE);
        let (a, b) = if commutes && a.constant.is_some() { (b, a) } else { (a, b) };
        let (both, either) = (a.sign.min(b.sign), a.sign.max(b.sign));
        let shift = b.constant.map(Int::unsigned).filter(|&shift| shift < self.width.into());
        let shift_factor = shift.map(|shift| power_dividing(1 << shift));
        match (opcode, b.constant()) {
            (Opcode::MulI | Opcode::DivSI | Opcode::DivUI, Some(1))
            | (Opcode::ShlI | Opcode::ShrSI | Opcode::ShrUI | Opcode::AddI | Opcode::SubI | Opcode::OrI, Some(0))
            | (Opcode::AndI, Some(-1)) => return a.clone(),
            (Opcode::MulI | Opcode::AndI, Some(0)) | (Opcode::RemSI | Opcode::RemUI, Some(1)) => {
                return self.known(Int::new(0, self.width));
            }
            (Opcode::OrI, Some(-1)) => return b.clone(),
            _ => {}
        }
        match opcode {
            Opcode::AddI => {
                self.out.sign = self.unless_overflow(both);
                self.sum(a, b, true)
            }
            Opcode::SubI => self.sum(a, b, false),
            Opcode::AddPtr => {
                let offset_width = self.op.operand(self.ir, 1).ty(self.ir).element_bits(self.ir);
                let offsets = extended(b, offset_width, true);
                self.out.understated |= offsets.understated;
                self.sum(a, &offsets, true)
            }
            Opcode::MulI => {
                self.out.sign = self.unless_overflow(both);
                self.out.divisible_by(times(a.element_divisibility(), b.element_divisibility()))
            }
            Opcode::ShlI => {
                self.out.sign = shift.map_or(Sign::Unknown, |_| self.unless_overflow(a.sign));
                self.out.divisible_by(times(a.element_divisibility(), shift_factor.unwrap_or(1)))
            }
            Opcode::ShrSI | Opcode::ShrUI => {
                let clears_sign = opcode == Opcode::ShrUI && shift.is_some();
                self.out.sign = if clears_sign { Sign::NonNegative } else { a.sign };
                let Some(factor) = shift_factor else { return self.out };
                self.constant_in(|dim| a.aligned_contiguity(dim).min(factor));
                self.out.divisible_by(a.element_divisibility().unbounded_shr(shift.unwrap_or(0) as u32))
            }
            Opcode::DivSI | Opcode::DivUI => self.quotient(a, b, opcode == Opcode::DivSI),
            Opcode::RemSI | Opcode::RemUI => self.remainder(a, b, opcode == Opcode::RemSI),
            Opcode::AndI => {
                self.out.sign = either;
                self.constant_in(|dim| runs_against(a, b, dim).max(runs_against(b, a, dim)));
                let low_ones = b.constant.map_or(1, |mask| power_dividing(!mask.unsigned()));
                self.contiguous_in(
                    |dim| a.aligned_contiguity(dim).min(low_ones),
                    |dim, run| a.group_divisibility(dim, run),
                );
                self.out.divisible_by(b.element_divisibility())
            }
            Opcode::OrI | Opcode::XorI => {
                self.out.sign = both;
                self.merge_runs(a, b, |dim| runs_against(a, b, dim).max(runs_against(b, a, dim)))
            }
            Opcode::MinSI | Opcode::MinUI | Opcode::MaxSI | Opcode::MaxUI => {
                self.out.sign = if matches!(opcode, Opcode::MaxSI | Opcode::MinUI) { either } else { both };
                a.join(b).cut(AxisInfo::aligned_contiguity).with_sign(self.out.sign)
            }
            Opcode::CmpI => self.comparison(a, b),
            _ => self.out,
        }
    }

    /// The sign of a result that has `sign` unless it overflows.
    fn unless_overflow(&self, sign: Sign) -> Sign {
        sign.min(if self.width >= INDEX_BITS { Sign::Presumed } else { Sign::Unknown })
    }

    fn constant_in(&mut self, group: impl Fn(usize) -> u32) {
        for (dim, axis) in self.out.axes.iter_mut().enumerate() {
            axis.constancy = axis.constancy.max(group(dim));
        }
    }

    fn contiguous_in(&mut self, run: impl Fn(usize) -> u32, start_divisor: impl Fn(usize, u32) -> u32) {
        for (dim, axis) in self.out.axes.iter_mut().enumerate() {
            axis.contiguity = run(dim);
            axis.divisibility = start_divisor(dim, axis.contiguity);
        }
    }

    /// A result whose runs start at a multiple of whatever divides both operands there.
    fn merge_runs(mut self, a: &AxisInfo, b: &AxisInfo, run: impl Fn(usize) -> u32) -> AxisInfo {
        let step = self.out.step;
        self.contiguous_in(run, |dim, run| {
            a.group_divisibility(dim, run).min(times(b.group_divisibility(dim, run), step))
        });
        self.out
    }

    fn sum(self, a: &AxisInfo, b: &AxisInfo, commutes: bool) -> AxisInfo {
        let run = |a: &AxisInfo, b: &AxisInfo, dim| a.contiguity(dim).min(b.constancy(dim));
        self.merge_runs(a, b, |dim| if commutes { run(a, b, dim).max(run(b, a, dim)) } else { run(a, b, dim) })
    }

    /// Signed division rounds toward zero, so -16 and -15 have different quotients by 16.
    fn quotient(mut self, a: &AxisInfo, b: &AxisInfo, signed: bool) -> AxisInfo {
        if !signed || a.sign >= Sign::Presumed {
            self.constant_in(|dim| runs_against(a, b, dim));
        }
        let is_size = b.constant.is_none() && !self.ty.is_tensor(self.ir);
        let divisor_sign = if is_size { b.sign.max(Sign::Presumed) } else { b.sign };
        self.out.sign = if signed { a.sign.min(divisor_sign) } else { a.sign };
        match b.constant().and_then(|divisor| u32::try_from(divisor).ok()) {
            Some(divisor) if divisor.is_power_of_two() => self.out.divisible_by(a.element_divisibility() / divisor),
            _ => self.out,
        }
    }

    fn remainder(mut self, a: &AxisInfo, b: &AxisInfo, signed: bool) -> AxisInfo {
        self.out.sign = if signed { a.sign } else { a.sign.max(b.sign) };
        let keeps_runs = !signed || a.sign >= Sign::Presumed;
        self.out.understated |= !keeps_runs && a.dims().any(|dim| runs_against(a, b, dim) > 1);
        self.merge_runs(a, b, |dim| if keeps_runs { runs_against(a, b, dim) } else { 1 })
    }

    fn comparison(mut self, a: &AxisInfo, b: &AxisInfo) -> AxisInfo {
        use IntPredicate::*;
        let predicate = CmpI::wrap(self.op).predicate(self.ir);
        if let Some((a, b)) = a.constant.zip(b.constant) {
            return self.known(Int::new(a.compare(predicate, b).into(), 1));
        }
        // Each ordering is `small < large` or its negation.
        let (small, large) = match predicate {
            Slt | Ult | Sge | Uge => (a, b),
            Sgt | Ugt | Sle | Ule => (b, a),
            Eq | Ne => return self.out,
        };
        // A constant below a run must be one less than a multiple.
        let successor = small.constant().map_or(1, |constant| power_dividing(constant.wrapping_add(1) as u64));
        self.constant_in(|dim| runs_against(small, large, dim).max(large.aligned_contiguity(dim).min(successor)));
        self.out
    }

    /// `either` holds of both choices, and the condition has `constancy`.
    fn select(self, mut either: AxisInfo, constancy: impl Fn(usize) -> u32) -> AxisInfo {
        if let Some(constant) = either.constant {
            return self.known(constant);
        }
        for dim in either.dims() {
            either.axes[dim] = either.regrouped(dim, constancy(dim));
            either.axes[dim].constancy = self.out.constancy(dim);
        }
        either.understated = self.out.understated;
        either
    }
}
