//! The minimum or maximum of f32 values that were widened from 16 bits, found before they are widened.
//!
//! Widening is exact, so the result is the same. One instruction then compares two pairs, and only the last pair is widened.

use warploom_dialect::layout::Level;
use warploom_dialect::ops::{ExtF, Reduce};
use warploom_dialect::{Opcode, Type};

use super::Lowerer;
use super::cast::to_f32;
use super::combine::Combiner;
use super::float::arithmetic;
use super::reduce::{Tuples, bits_of};
use crate::ptx::{BinaryOp, Expr, Reg, Regs, Ty};

impl Lowerer<'_> {
    /// The operand of `op`, with what each thread holds along the index bits of `axis` reduced to the halves of one word.
    pub(super) fn narrow_extremes(&mut self, op: Reduce, combiner: Combiner, axis: u32) -> Option<Tuples> {
        use Opcode::{AbsF, MaximumF, MinimumF};
        let ir = self.ir;
        let monoid = combiner.monoid.filter(|monoid| monoid.element == Type::F32 && monoid.is_idempotent())?;
        let operand = op.srcs(ir)[0];
        let absolute = operand.op(ir).filter(|op| op.opcode(ir) == AbsF);
        let narrow = absolute.map_or(operand, |op| op.operand(ir, 0)).defining_op::<ExtF>(ir)?.operand(ir, 0);
        let (ty, paired) = match narrow.element(ir) {
            Type::F16 => (Ty::F16, Ty::F16.paired()?),
            Type::BF16 => (Ty::BF16, Ty::BF16.paired()?),
            _ => return None,
        };
        let (mut layout, halves) = (self.layout(narrow).as_ref().clone(), self.regs(narrow));
        let across_words = axis & layout.mask(Level::Register) & !*layout.register.first()?;
        let word_of = |pair: &[Reg]| match (self.f.expr(pair[0])?, self.f.expr(pair[1])?) {
            (Expr::Half { whole, high: false, .. }, Expr::Half { whole: other, high: true, .. }) if whole == other => {
                Some(whole)
            }
            _ => None,
        };
        let mut words: Vec<Reg> = halves.chunks(2).map(word_of).collect::<Option<_>>()?;
        if across_words == 0 || !self.f.target.has_bf16() {
            return None;
        }

        if absolute.is_some() {
            words.iter_mut().for_each(|word| *word = self.f.logic_const(BinaryOp::And, *word, 0x7fff_7fff));
        }
        let keeps_nan = matches!(monoid.opcode, MinimumF | MaximumF);
        for bit in bits_of(across_words) {
            let folded = layout.collapsed(bit);
            let fold = |register| {
                let at = folded.element(register);
                let operands = [at, at | bit].map(|index| words[layout.register_of(index) / 2]);
                arithmetic(&mut self.f, monoid.opcode, paired, keeps_nan, &operands)
            };
            words = (0..folded.registers()).step_by(2).map(fold).collect();
            layout = folded;
        }
        let halves = self.f.unpack_elements(&words, 16, layout.registers());
        let items = halves.into_iter().map(|half| Regs::from_slice(&[to_f32(&mut self.f, ty, half)])).collect();
        Some(Tuples { layout, items })
    }
}
