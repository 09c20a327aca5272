//! The scaled dots that the block-scaled `mma.sync` of sm_120 and sm_121 can run, and the layouts in which it takes them.
//!
//! PTX manual, "Block Scaling" under the warp-level matrix instructions.

use warploom_dialect::layout::{Bases, DotOperand, Layout};
use warploom_dialect::ops::{DotScaled, ScaledFormat};
use warploom_dialect::{Ir, Type};

use super::scaled_operands::{ScaledOperand, Side};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// Each element in a byte, and an E8M0 scale for each 32. One operand may be fp4, which is spread out first.
    Bytes,
    /// fp4 by fp4, with an E8M0 scale for each 32.
    MxFp4,
    /// fp4 by fp4, with an e4m3 scale for each 16.
    NvFp4,
}

impl Form {
    /// The one that fits the formats, scales and sizes of `dot`.
    pub fn of(ir: &Ir, dot: DotScaled) -> Option<Self> {
        let operands = ScaledOperand::both(ir, dot);
        let [a_scale, b_scale] = [operands[0].scale?, operands[1].scale?];
        let (&[m, n], &[_, scales]) = (dot.out(ir).shape(ir), a_scale.shape(ir)) else { return None };
        let k = dot.a(ir).shape(ir)[1] * elements_per_byte(operands[0]);
        let is_all_fp4 = operands.iter().all(|operand| operand.is_fp4());
        let form = match (k / scales, a_scale.element(ir), is_all_fp4) {
            (32, Type::I8, false) => Self::Bytes,
            (32, Type::I8, true) => Self::MxFp4,
            (16, Type::F8E4M3FN, true) => Self::NvFp4,
            _ => return None,
        };
        let is_readable = |operand: &ScaledOperand| {
            matches!(operand.format, ScaledFormat::E4M3 | ScaledFormat::E5M2 | ScaledFormat::E2M1)
                && operand.packed_along_k
        };
        let are_scales_alike = b_scale.element(ir) == a_scale.element(ir) && b_scale.shape(ir) == [n, scales];
        let fills_instruction = m >= 16 && n >= 8 && k >= form.k();
        let fits = operands.iter().all(is_readable) && are_scales_alike && fills_instruction;
        (fits && dot.out(ir).element(ir) == Type::F32).then_some(form)
    }

    /// Like [`Self::of`], if all operands are in the instruction's layouts too.
    pub fn laid_out(ir: &Ir, dot: DotScaled) -> Option<Self> {
        let parent = dot.out(ir).encoding(ir).filter(|it| it.as_mma(ir).is_some_and(|mma| mma.version_major == 2))?;
        let (form, result) = (Self::of(ir, dot)?, dot.out(ir).ty(ir).layout(ir)?);
        let is_in_place = |operand: &ScaledOperand| {
            let wanted = DotOperand { index: operand.side as u32, parent, k_width: form.k_width(*operand) };
            let has_scale_layout = operand.scale.is_some_and(|scale| {
                scale.ty(ir).layout(ir) == Some(scale_layout(&result, operand.side, scale.shape(ir)))
            });
            operand.data.encoding(ir).and_then(|it| it.as_dot_operand(ir)) == Some(wanted) && has_scale_layout
        };
        ScaledOperand::both(ir, dot).iter().all(is_in_place).then_some(form)
    }

    /// The elements along K that one instruction takes.
    pub fn k(self) -> u32 {
        if self == Self::Bytes { 32 } else { 64 }
    }

    /// The scales of one row that one instruction takes.
    pub fn scales(self) -> u32 {
        match self {
            Self::Bytes => 1,
            Self::MxFp4 => 2,
            Self::NvFp4 => 4,
        }
    }

    /// The bytes of `operand` that make one register of the instruction.
    pub fn k_width(self, operand: ScaledOperand) -> u32 {
        if self == Self::Bytes { 4 / elements_per_byte(operand) } else { 4 }
    }
}

fn elements_per_byte(operand: ScaledOperand) -> u32 {
    if operand.is_fp4() { 2 } else { 1 }
}

/// The layout of the scales of one side, which have `shape`: a row for each of its rows or columns, and K across.
///
/// A thread has all scales of a row. The quad of four lanes that has row `q` of a fragment also has its scales: for A, one pair of
/// its lanes has those of rows `q` and `q + 8`, and for B one lane has those of column `q`. The instruction names the pair or
/// the lane, so the others hold the scales of the warp's next fragments.
pub fn scale_layout(result: &Layout, side: Side, shape: &[u32]) -> Layout {
    let mut layout = Layout::empty(shape);
    let row = |coordinate: u32| layout.space.along(0, coordinate);
    let row_of = |&basis: &u32| row(result.space.coordinate(basis, side.outer_dim(2)));
    let quads = [1, 2, 4].map(row);
    // For A, the first of these is the step of 8 rows within a fragment.
    let mut fragments = result.register.iter().map(row_of).filter(|step| *step != 0 && !quads.contains(step));
    let in_quad = [fragments.next().unwrap_or(0), fragments.next().unwrap_or(0)];
    let (register, warp): (Bases, Bases) =
        (layout.space.steps(1).chain(fragments).collect(), result.warp.iter().map(row_of).collect());
    (layout.register, layout.lane, layout.warp) = (register, in_quad.into_iter().chain(quads).collect(), warp);
    layout
}
