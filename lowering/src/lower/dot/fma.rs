//! Dots without tensor cores: each thread holds all of K for its own results.

use warploom_dialect::layout::Layout;
use warploom_dialect::ops::Dot;

use super::operand_origin;
use crate::lower::cast::{narrow_f32, to_f32};
use crate::lower::{Lowerer, Result};
use crate::ptx::{Function, Reg, Round, TernaryOp, Ty};

pub(super) struct Instruction {
    multiply_add: TernaryOp,
    ty: Ty,
    /// Whether the elements are bf16, and the instruction takes f32.
    widens: bool,
}

impl Instruction {
    fn widened(&self, f: &mut Function, reg: Reg) -> Reg {
        if self.widens { to_f32(f, Ty::BF16, reg) } else { reg }
    }
}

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
        let ty = if widens { Ty::F32 } else { ty };
        self.dot_instructions.push(format!("{}.{}", multiply_add.name(), ty.name()));

        let (instruction, depth) = (Instruction { multiply_add, ty, widens }, self.streamed_depth(op));
        let mut sums: Vec<Reg> =
            self.regs(op.acc(ir)).iter().map(|&reg| instruction.widened(&mut self.f, reg)).collect();
        let whole_depth = op.a(ir).shape(ir)[out.shape(ir).len() - 1];
        self.afford(*op, sums.len() * depth.unwrap_or(whole_depth) as usize)?;
        if let Some(depth) = depth {
            self.stream_dot(op, depth, &mut sums, &instruction)?;
        } else {
            let [a, b] = [op.a(ir), op.b(ir)].map(|operand| (self.regs(operand), self.layout(operand)));
            self.multiply(op, [(&a.0, &a.1), (&b.0, &b.1)], &mut sums, &instruction);
        }
        if widens {
            sums.iter_mut().for_each(|sum| *sum = narrow_f32(&mut self.f, Ty::BF16, Round::Nearest, *sum));
        }
        self.define(out, sums);
        Ok(())
    }

    /// Adds to `sums` the products over as much of K as the operands' layouts have in registers.
    pub(super) fn multiply(
        &mut self,
        op: Dot,
        operands: [(&[Reg], &Layout); 2],
        sums: &mut [Reg],
        instruction: &Instruction,
    ) {
        let result = self.layout(op.out(self.ir));
        let rank = result.space.rank();
        let [a, b] = [0, 1].map(|side| Factor::new(operands[side], &result, rank - 1 - side));
        // Rows are walked to and fro, so that each instruction shares a factor with the one before it. The
        // register file then has two operands to read, not three.
        let mut order: Vec<usize> = (0..sums.len()).collect();
        order.sort_by_key(|&sum| (a.origins[sum], b.origins[sum]));
        let columns = order.iter().take_while(|&&sum| a.origins[sum] == a.origins[order[0]]).count();
        order.chunks_mut(columns).skip(1).step_by(2).for_each(<[usize]>::reverse);
        for k in 0..a.steps.len() {
            for &sum in &order {
                let [a, b] =
                    [&a, &b].map(|it| instruction.widened(&mut self.f, it.regs[it.origins[sum] | it.steps[k]]));
                sums[sum] = self.f.ternary(instruction.multiply_add, instruction.ty, [a, b, sums[sum]]);
                // Left floating, each sum's chain would be computed on its own, with all of both operands live.
                self.f.place(sums[sum]);
            }
        }
    }
}

/// The registers of one operand.
struct Factor<'a> {
    regs: &'a [Reg],
    /// The one for each register of the result, with K at 0.
    origins: Vec<usize>,
    /// What each position along K adds to that.
    steps: Vec<usize>,
}

impl<'a> Factor<'a> {
    fn new((regs, layout): (&'a [Reg], &Layout), result: &Layout, k_dim: usize) -> Self {
        let origin = |register| layout.register_of(operand_origin(result, layout, k_dim, result.element(register)));
        let steps = (0..layout.contiguity(k_dim)).map(|k| layout.register_of(layout.space.along(k_dim, k)));
        Self { regs, origins: (0..result.registers()).map(origin).collect(), steps: steps.collect() }
    }
}
