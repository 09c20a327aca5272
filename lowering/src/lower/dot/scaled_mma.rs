//! Scaled dots by the block-scaled `mma.sync`.

use warploom_dialect::ops::{DotScaled, ScaledFormat};
use warploom_passes::analysis::scaled_mma::Form;
use warploom_passes::analysis::scaled_operands::{ScaledOperand, Side};

use super::mma::Packing;
use crate::lower::{Lowerer, Result};
use crate::ptx::{BinaryOp, BlockScale, MmaTypes, Reg, Ty};

impl Lowerer<'_> {
    pub(in crate::lower) fn scaled_dot(&mut self, op: DotScaled) -> Result {
        let ir = self.ir;
        let form = Form::laid_out(ir, op).filter(|_| self.f.target.has_block_scaled_mma());
        let form = form.ok_or_else(|| self.unsupported(*op, ""))?;
        let operands = ScaledOperand::both(ir, op);
        let [a, b] = operands.map(|operand| match operand.format {
            ScaledFormat::E4M3 => Ty::E4M3,
            ScaledFormat::E5M2 => Ty::E5M2,
            _ => Ty::E2M1,
        });
        let types = MmaTypes { m: 16, n: 8, k: form.k(), acc: Ty::F32, a, b };
        let packings = operands.map(|operand| Packing { per_word: form.k_width(operand), words_along_k: 2 });
        self.mma_products(*op, types, packings, Some(form), |lowerer, origin, k_step| {
            operands.map(|operand| lowerer.block_scale(op, operand, origin, k_step * form.scales()))
        })
    }

    /// Where the scales from number `first` on are, for the fragment of the result that starts at the index `origin`.
    fn block_scale(&mut self, op: DotScaled, operand: ScaledOperand, origin: u32, first: u32) -> BlockScale {
        let scale = operand.scale.expect("a dot that has a form has both scales");
        let (layout, regs) = (self.layout(scale), self.regs(scale));
        let row = self.layout(op.out(self.ir)).space.coordinate(origin, operand.side.outer_dim(2));
        let (count, byte) = (scale.shape(self.ir)[1].min(4), first % 4);
        let index = layout.space.index(&[row, first - byte]);
        let word = self.f.pack_elements(&regs[layout.register_of(index)..][..count as usize], 8)[0];
        let lane = layout.lane_of(index);
        BlockScale { word, byte, holder: if operand.side == Side::A { lane / 2 } else { lane } }
    }

    /// Gives each of the four fp4 codes in two bytes a byte of its own, in bits 2 to 5.
    pub(super) fn spread_fp4(&mut self, low: Reg, high: Reg) -> Reg {
        let pairs = self.f.pack_elements(&[low, low, high, high], 8)[0];
        let [even, odd] = [(2, 0x003c_003c), (-2, 0x3c00_3c00)].map(|(amount, mask)| {
            let shifted = self.f.shift(pairs, amount);
            self.f.logic_const(BinaryOp::And, shifted, mask)
        });
        self.f.logic(BinaryOp::Or, even, odd)
    }
}
