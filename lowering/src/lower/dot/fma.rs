//! Dots without tensor cores: each thread holds all of K for its own results.

use warploom_dialect::Value;
use warploom_dialect::ops::Dot;

use super::operand_origin;
use crate::lower::cast::{narrow_f32, to_f32};
use crate::lower::{Lowerer, Result};
use crate::ptx::{Function, Reg, Round, TernaryOp, Ty};

impl Lowerer<'_> {
    pub(super) fn fma_dot(&mut self, op: Dot) -> Result {
        let ir = self.ir;
        let out = op.out(ir);
        if let Some(other) = [op.a(ir), op.b(ir)].into_iter().find(|operand| operand.element(ir) != out.element(ir)) {
            return Err(self.unsupported_type(*op, other));
        }
        let (multiply_add, ty) = match out.element(ir).as_int(ir) {
            Some(8..) => (TernaryOp::MadLow, self.class(out).int(true)),
            _ => (TernaryOp::Fma, self.float_type(*op, out)?),
        };
        // A bf16 sum would lose most products, so it is kept in f32 and rounded at the end.
        let widens = ty == Ty::BF16;
        let widened = |f: &mut Function, reg| if widens { to_f32(f, Ty::BF16, reg) } else { reg };
        let ty = if widens { Ty::F32 } else { ty };
        self.dot_instructions.push(format!("{}.{}", multiply_add.name(), ty.name()));

        let rank = out.shape(ir).len();
        let (a, b) = (self.along_k(op.a(ir), out, rank - 1), self.along_k(op.b(ir), out, rank - 2));
        self.afford(*op, self.regs(op.acc(ir)).len() * op.a(ir).shape(ir)[rank - 1] as usize)?;
        let mut sums = self.regs(op.acc(ir)).iter().map(|&reg| widened(&mut self.f, reg)).collect::<Vec<_>>();
        for k in 0..op.a(ir).shape(ir)[rank - 1] as usize {
            for (register, sum) in sums.iter_mut().enumerate() {
                let [a, b] = [a(register, k), b(register, k)].map(|factor| widened(&mut self.f, factor));
                *sum = self.f.ternary(multiply_add, ty, [a, b, *sum]);
                // Left floating, each sum's chain would be computed on its own, with all of both operands live.
                self.f.place(*sum);
            }
        }
        if widens {
            sums.iter_mut().for_each(|sum| *sum = narrow_f32(&mut self.f, Ty::BF16, Round::Nearest, *sum));
        }
        self.define(out, sums);
        Ok(())
    }

    /// The register of `operand` for each register of `result` and each position along K.
    fn along_k(&mut self, operand: Value, result: Value, k_dim: usize) -> impl Fn(usize, usize) -> Reg + use<> {
        let (regs, layout, result) = (self.regs(operand), self.layout(operand), self.layout(result));
        let origin = |register| layout.register_of(operand_origin(&result, &layout, k_dim, result.element(register)));
        let rows: Vec<usize> = (0..result.registers()).map(origin).collect();
        let depth = layout.space.shape()[k_dim];
        let steps: Vec<usize> = (0..depth).map(|k| layout.register_of(layout.space.along(k_dim, k))).collect();
        move |register, k| regs[rows[register] | steps[k]]
    }
}
