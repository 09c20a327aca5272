//! Operands that tensor cores read from shared memory.

use warploom_dialect::layout::{EncodingKind, NvmmaShared};
use warploom_dialect::ops::{ConvertLayout, LocalAlloc};
use warploom_dialect::{Builder, Diagnostic, Dims, Ir, MemDescType, Op, Value};

use crate::analysis::scaled_operands::Side;

/// How an instruction wants one operand to lie.
#[derive(Clone, Copy, Debug)]
pub struct SharedOperand {
    side: Side,
    /// The dimension that must be contiguous, if the instruction cannot take either.
    contiguous: Option<usize>,
    fp4_padded: bool,
}

impl SharedOperand {
    /// Without `transposes`, the instruction needs K to be contiguous.
    pub fn new(side: Side, transposes: bool) -> Self {
        Self { side, contiguous: (!transposes).then(|| side.k_dim(2)), fp4_padded: false }
    }

    /// Bytes that hold two codes along `dim`. If `padded`, each eight bytes take sixteen.
    pub fn fp4(side: Side, dim: usize, padded: bool) -> Self {
        Self { side, contiguous: Some(dim), fp4_padded: padded }
    }

    pub fn padded(self, fp4_padded: bool) -> Self {
        Self { fp4_padded, ..self }
    }

    /// A buffer that holds `value`, filled as early as possible.
    pub fn allocate(self, ir: &mut Ir, value: Value) -> Value {
        let src = unconverted(ir, value);
        let order = self.forced_order(ir, value).unwrap_or_else(|| memory_order(ir, src));
        let cta = src.encoding(ir).expect("the operand has an encoding").cta_layout(ir);
        let encoding = NvmmaShared::widest(src.shape(ir), &order, src.ty(ir).element_bits(ir), self.fp4_padded, cta);
        store(ir, src, encoding)
    }

    /// The warning for a `value` that has to be transposed on its way.
    pub fn warning(self, ir: &Ir, dot: Op, value: Value) -> Option<Diagnostic> {
        let order = self.forced_order(ir, value)?;
        let message = format!(
            "Warning: Forcing a different order {order:?} on SMEM than the register order for the operand {}. \
             Registers will be transposed before SMEM store and the pipelined load for this operand will be disabled, \
             so poor performance is expected. Recommendation: consider transposing the operand in global memory to \
             remove the need to transpose the tensor in registers.",
            self.side as u32
        );
        Some(dot.warning(ir, message))
    }

    /// The order that the instruction needs, if it is not the one that `value` has.
    fn forced_order(self, ir: &Ir, value: Value) -> Option<Dims> {
        let dim = self.contiguous? as u32;
        Some(Dims::from_slice(&[dim, 1 - dim])).filter(|order| *order != memory_order(ir, unconverted(ir, value)))
    }
}

/// Skips the conversion to a dot operand's encoding.
fn unconverted(ir: &Ir, value: Value) -> Value {
    let src = value.defining_op::<ConvertLayout>(ir).map(|convert| convert.src(ir));
    src.filter(|src| src.encoding(ir).is_some()).unwrap_or(value)
}

fn memory_order(ir: &Ir, value: Value) -> Dims {
    let encoding = value.encoding(ir).expect("the operand has an encoding");
    encoding.layout_with_register_copies(ir, value.shape(ir)).memory_order()
}

/// Copies `value` to a new buffer right after its definition.
pub fn store(ir: &mut Ir, value: Value, encoding: NvmmaShared) -> Value {
    let encoding = ir.intern_encoding(EncodingKind::NvmmaShared(encoding));
    let ty = ir.memdesc_type(MemDescType::shared(value.shape(ir).into(), value.element(ir), encoding));
    LocalAlloc::build(&mut Builder::after_value(ir, value), ty, Some(value)).out(ir)
}
