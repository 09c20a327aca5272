//! A dot as the heuristics see it.

use warploom_dialect::layout::CtaLayout;
use warploom_dialect::ops::{Dot, InputPrecision};
use warploom_dialect::{Diagnostic, Dims, FloatKind, Ir, Op, Value};

use crate::analysis::short_sums;

/// An element type, apart from any module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Int(u32),
    Float(FloatKind),
}

impl Element {
    pub const F32: Self = Self::Float(FloatKind::F32);
    pub const F64: Self = Self::Float(FloatKind::F64);

    pub fn of(ir: &Ir, value: Value) -> Self {
        let element = value.element(ir);
        element.as_float(ir).map_or(Self::Int(element.element_bits(ir)), Self::Float)
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Int(bits) => bits,
            Self::Float(kind) => kind.bits(),
        }
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::Float(_))
    }

    /// The two fp8 formats that NVIDIA's tensor cores read.
    pub fn is_native_fp8(self) -> bool {
        matches!(self, Self::Float(FloatKind::F8E4M3FN | FloatKind::F8E5M2))
    }

    pub fn is_foreign_fp8(self) -> bool {
        self.is_float() && self.bits() == 8 && !self.is_native_fp8()
    }

    pub fn is_half(self) -> bool {
        matches!(self, Self::Float(FloatKind::F16 | FloatKind::BF16))
    }
}

#[derive(Clone, Debug)]
pub struct Problem {
    pub a: Element,
    pub b: Element,
    pub out: Element,
    /// The part of the result that one thread block computes.
    pub shape: Dims,
    pub k: u32,
    pub cta: CtaLayout,
    pub num_warps: u32,
    /// Whether the result has an MMA encoding already.
    pub is_tiled: bool,
    pub precision: InputPrecision,
    pub max_imprecise_acc: u32,
    pub allows_short_sums: bool,
}

impl Problem {
    /// Describes a `tt.dot` or `tt.dot_scaled`, unless it has no encodings yet.
    pub fn of(ir: &Ir, op: Op) -> Result<Option<Self>, Diagnostic> {
        let (a, b, out) = (op.operand(ir, 0), op.operand(ir, 1), op.result(ir));
        let Some(encoding) = out.encoding(ir).filter(|_| is_laid_out(ir, op)) else { return Ok(None) };
        let num_warps = (op.ancestors(ir).find_map(|scope| scope.get(ir, Ir::NUM_WARPS)))
            .ok_or_else(|| op.error(ir, "the module has no `ttg.num-warps`; add it to the module's attributes"))?;
        let cta = encoding.cta_layout(ir);
        let dot = op.view::<Dot>(ir);
        Ok(Some(Self {
            a: Element::of(ir, a),
            b: Element::of(ir, b),
            out: Element::of(ir, out),
            shape: cta.shape_per_cta(out.shape(ir)),
            k: a.shape(ir).last().copied().unwrap_or(1),
            cta,
            num_warps,
            is_tiled: encoding.as_mma(ir).is_some(),
            precision: dot.map(|dot| dot.precision(ir)).unwrap_or_default(),
            max_imprecise_acc: dot.map_or(0, |dot| dot.max_imprecise_acc(ir)),
            allows_short_sums: short_sums::are_allowed(ir, op),
        }))
    }

    pub fn rank(&self) -> usize {
        self.shape.len()
    }

    pub fn m(&self) -> u32 {
        self.shape[self.rank() - 2]
    }

    pub fn n(&self) -> u32 {
        self.shape[self.rank() - 1]
    }

    /// How many elements along K one `wgmma` or `tcgen05.mma` takes: 32 bytes.
    pub fn instruction_k(&self) -> u32 {
        256 / self.a.bits().max(1)
    }
}

/// Whether every operand has an encoding.
pub fn is_laid_out(ir: &Ir, op: Op) -> bool {
    op.operands(ir).iter().all(|operand| operand.encoding(ir).is_some())
}
