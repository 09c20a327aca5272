//! Scaling many elements with one multiplication each, except in the rare warps where that would cost accuracy.
//!
//! Such a warp takes a branch that multiplies its elements in place, and changes the factors to match. What follows is
//! the same for all warps.

use std::collections::{BTreeMap, BTreeSet};

use warploom_dialect::ops::{DivF, MulSub, ScaleTwice};
use warploom_dialect::{Op, Opcode, Type, Value};

use super::{Lowerer, Result};
use crate::ptx::{BinaryOp, Comparison, Function, Reg, Ty, UnaryOp};

/// With fewer elements for each divisor, its test and its reciprocal cost more than they save.
const MIN_SHARING: usize = 16;

/// How one element is scaled: by `fused`, or else in the branch by `first`, and after it by `second`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Scaling {
    fused: Reg,
    first: Reg,
    second: Reg,
}

impl Lowerer<'_> {
    /// `ptxas` fuses the multiplication with the subtraction.
    pub(super) fn multiply_and_subtract(&mut self, op: MulSub) -> Result {
        let ir = self.ir;
        self.require_f32(*op)?;
        let [scales, offsets, flags] = [op.scale(ir), op.offset(ir), op.rounds(ir)].map(|operand| self.regs(operand));
        let one = self.f.word(1f32.to_bits());
        let scalings: Vec<_> =
            scales.iter().map(|&scale| Scaling { fused: scale, first: scale, second: one }).collect();
        let products = self.scale(*op, op.src(ir), &scalings, flags.to_vec());
        let subtract = |(product, &offset): (Reg, &Reg)| self.f.binary(BinaryOp::Sub, Ty::F32, product, offset);
        let differences: Vec<Reg> = products.into_iter().zip(offsets.iter()).map(subtract).collect();
        self.define(op.out(ir), differences);
        Ok(())
    }

    pub(super) fn scale_twice(&mut self, op: ScaleTwice) -> Result {
        let ir = self.ir;
        self.require_f32(*op)?;
        let [firsts, seconds] = [op.first(ir), op.second(ir)].map(|operand| self.regs(operand));
        let pairs = firsts.iter().zip(seconds.iter());
        let scaling =
            |(&first, &second)| Scaling { fused: self.f.binary(BinaryOp::Mul, Ty::F32, first, second), first, second };
        let scalings: Vec<Scaling> = pairs.map(scaling).collect();
        let flags = scalings.iter().map(|&scaling| self.is_out_of_range(scaling)).collect();
        let products = self.scale(*op, op.src(ir), &scalings, flags);
        self.define(op.out(ir), products);
        Ok(())
    }

    /// Divides f32 elements of which many share each divisor. Returns whether they are such.
    ///
    /// `div.full` multiplies by a reciprocal, after it has scaled both sides if the divisor is huge or subnormal. `ptxas`
    /// spends two instructions of each element on that test. These are the same steps, with one test for each divisor.
    pub(super) fn divide_by_few(&mut self, op: DivF) -> bool {
        let (ir, dividends) = (self.ir, op.lhs(self.ir));
        if dividends.element(ir) != Type::F32 || op.rhs(ir).constant_bits(ir).is_some() {
            return false;
        }
        let divisors = self.regs(op.rhs(ir));
        if divisors.iter().collect::<BTreeSet<_>>().len() * MIN_SHARING > divisors.len() {
            return false;
        }
        let (scalings, flags): (Vec<_>, Vec<_>) = divisors.iter().map(|&divisor| self.reciprocal(divisor)).unzip();
        // A branch needs all the dividends at once, which costs nothing only if they are in registers already.
        let is_in_registers = dividends
            .op(ir)
            .is_some_and(|source| matches!(source.opcode(ir), Opcode::For | Opcode::If | Opcode::WarpGroupDotWait));
        let quotients = if is_in_registers {
            self.scale(*op, dividends, &scalings, flags)
        } else {
            let multiply = |f: &mut Function, lhs, rhs| f.binary(BinaryOp::Mul, Ty::F32, lhs, rhs);
            let dividends = self.regs(dividends);
            let divide = |(&dividend, scaling): (&Reg, &Scaling)| {
                let scaled = multiply(&mut self.f, dividend, scaling.first);
                multiply(&mut self.f, scaled, scaling.second)
            };
            dividends.iter().zip(&scalings).map(divide).collect()
        };
        self.define(op.out(ir), quotients);
        true
    }

    /// The scaling that divides by `divisor`, and whether its first step is more than a multiplication by 1.
    fn reciprocal(&mut self, divisor: Reg) -> (Scaling, Reg) {
        let f = &mut self.f;
        let [one, quarter, two_to_the_24, least_normal, its_reciprocal] =
            [1.0, 0.25, 16_777_216.0, f32::MIN_POSITIVE, f32::MIN_POSITIVE.recip()]
                .map(|number| f.word(number.to_bits()));
        let size = f.unary(UnaryOp::Abs, Ty::F32, divisor);
        let is_huge = f.compare(Comparison::Gt, Ty::F32, size, its_reciprocal);
        let is_tiny = f.compare(Comparison::Lt, Ty::F32, size, least_normal);
        let unless_huge = f.select(is_tiny, two_to_the_24, one);
        let first = f.select(is_huge, quarter, unless_huge);
        let in_range = f.binary(BinaryOp::Mul, Ty::F32, divisor, first);
        let second = f.binary(BinaryOp::DivFull, Ty::F32, one, in_range);
        (Scaling { fused: second, first, second }, f.logic(BinaryOp::Or, is_huge, is_tiny))
    }

    fn require_f32(&self, op: Op) -> Result {
        let out = op.result(self.ir);
        if out.element(self.ir) == Type::F32 { Ok(()) } else { Err(self.unsupported_type(op, out)) }
    }

    /// Whether the product of two scales has overflowed or underflowed. That of a zero is exact.
    fn is_out_of_range(&mut self, Scaling { fused, first, second }: Scaling) -> Reg {
        let f = &mut self.f;
        let [zero, least_normal, greatest] = [0.0, f32::MIN_POSITIVE, f32::MAX].map(|bound| f.word(bound.to_bits()));
        let size = f.unary(UnaryOp::Abs, Ty::F32, fused);
        let is_huge = f.compare(Comparison::Gt, Ty::F32, size, greatest);
        let is_tiny = f.compare(Comparison::Lt, Ty::F32, size, least_normal);
        let has_underflowed = [first, second].into_iter().fold(is_tiny, |so_far, scale| {
            let is_not_zero = f.compare(Comparison::Ne, Ty::F32, scale, zero);
            f.logic(BinaryOp::And, so_far, is_not_zero)
        });
        f.logic(BinaryOp::Or, is_huge, has_underflowed)
    }

    /// The elements of `src`, an operand of `op`, each with its scaling. A warp branches if any of its `flags` is true.
    fn scale(&mut self, op: Op, src: Value, scalings: &[Scaling], mut flags: Vec<Reg>) -> Vec<Reg> {
        flags.sort();
        flags.dedup();
        let never = self.f.boolean(false);
        let in_thread = flags.into_iter().fold(never, |any, flag| self.f.logic(BinaryOp::Or, any, flag));
        let in_warp = self.f.any_in_warp(in_thread);

        let sources = self.regs(src);
        let is_used_once = op.operands(self.ir).iter().filter(|&&operand| operand == src).count() == 1;
        let elements: Vec<Reg> = match is_used_once && self.may_overwrite(op, src) {
            true => sources.to_vec(),
            false => sources.iter().map(|&source| self.f.copy(source)).collect(),
        };
        let mut factors = BTreeMap::new();
        for &scaling in scalings {
            factors.entry(scaling).or_insert_with(|| self.f.copy(scaling.fused));
        }
        self.only_where(in_warp, |Self { f, .. }| {
            let multiply =
                |(&element, scaling): (&Reg, &Scaling)| f.binary(BinaryOp::Mul, Ty::F32, element, scaling.first);
            let products: Vec<Reg> = elements.iter().zip(scalings).map(multiply).collect();
            f.assign(&elements, &products);
            factors.iter().for_each(|(scaling, &factor)| f.assign(&[factor], &[scaling.second]));
        });

        let multiply = |(&element, scaling): (&Reg, &Scaling)| {
            let (element, factor) = (self.f.current(element), self.f.current(factors[scaling]));
            self.f.binary(BinaryOp::Mul, Ty::F32, element, factor)
        };
        elements.iter().zip(scalings).map(multiply).collect()
    }
}
