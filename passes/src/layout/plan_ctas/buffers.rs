//! Buffers for tensor cores, in TTGIR that comes with its cuts.
//!
//! Triton cuts such a buffer like the tensor that fills it. For an operand that was computed, that is often along K,
//! and then no thread block has what it must multiply.

use warploom_dialect::layout::{CtaLayout, Encoding, EncodingKind, NvmmaShared};
use warploom_dialect::ops::{LocalAlloc, TcGen5Mma, TcGen5MmaScaled, TmemAlloc};
use warploom_dialect::{Builder, Ir, MemDescType, Op, Opcode, Value};

/// Gives each dot's operands the cut of its accumulator. Layout assignment brings their contents into that cut.
pub fn recut(ir: &mut Ir, num_warps: u32) {
    for dot in ir.root().descendants(ir) {
        for index in 0..2 {
            let Some(cta) = needed_cut(ir, dot, index) else { continue };
            let parts = cta.split[index];
            if let Some(buffer) = refill(ir, dot.operand(ir, index), cta) {
                ir.set_operand(dot, index, buffer);
            }
            let Some(scaled) = dot.view::<TcGen5MmaScaled>(ir) else { continue };
            let old = [scaled.a_scale(ir), scaled.b_scale(ir)][index];
            if let Some(new) = refill_scales(ir, old, parts, num_warps) {
                let first = dot.operands(ir).iter().position(|&operand| operand == scaled.a_scale(ir));
                ir.set_operand(dot, first.expect("the scales are operands") + index, new);
            }
        }
    }
}

fn needed_cut(ir: &Ir, dot: Op, index: usize) -> Option<CtaLayout> {
    // A pair of thread blocks shares its operands in its own way.
    let works_alone = match dot.view::<TcGen5Mma>(ir) {
        Some(mma) => !mma.two_ctas(ir).0,
        None => matches!(dot.opcode(ir), Opcode::WarpGroupDot | Opcode::TcGen5MmaScaled),
    };
    let mut cta = works_alone.then(|| dot.operand(ir, 2))?.encoding(ir)?.cta_layout(ir);
    *cta.split.get_mut(1 - index)? = 1;
    (cta.rank() == 2 && cta.ctas_per_cga.iter().product::<u32>() == ir.num_ctas()).then_some(cta)
}

/// A buffer with this cut and the contents of `old`, if that has another cut and is filled once and for all.
fn refill(ir: &mut Ir, old: Value, cta: CtaLayout) -> Option<Value> {
    let (alloc, buffer) = (old.defining_op::<LocalAlloc>(ir)?, old.ty(ir).as_memdesc(ir)?.clone());
    let (src, shape) = (alloc.src(ir).filter(|_| !buffer.mutable)?, &buffer.shape);
    let EncodingKind::NvmmaShared(shared) = buffer.encoding.kind(ir) else { return None };
    if shared.cta.bases(shape) == cta.bases(shape) {
        return None;
    }
    let order = if shared.transposed { [0, 1] } else { [1, 0] };
    let shared = NvmmaShared::widest(shape, &order, shared.element_bits, shared.fp4_padded, cta);
    let encoding = ir.intern_encoding(EncodingKind::NvmmaShared(shared));
    let ty = ir.memdesc_type(MemDescType { encoding, ..buffer });
    Some(LocalAlloc::build(&mut Builder::before(ir, *alloc), ty, Some(src)).out(ir))
}

/// The same for scales in tensor memory, whose rows are to be cut into `parts`.
fn refill_scales(ir: &mut Ir, old: Value, parts: u32, num_warps: u32) -> Option<Value> {
    let (alloc, buffer) = (old.defining_op::<TmemAlloc>(ir)?, old.ty(ir).as_memdesc(ir)?.clone());
    let src = alloc.src(ir).filter(|_| !buffer.mutable && buffer.shape.len() == 2 && matches!(num_warps, 4 | 8))?;
    let encoding = ir.intern_encoding(EncodingKind::TensorMemoryScales { split_m: parts, split_n: 1 });
    if encoding == buffer.encoding {
        return None;
    }
    let mut cta = CtaLayout::along(2, None, ir.num_ctas());
    cta.split[0] = parts;
    let registers = Encoding::for_tensor_memory_scales(ir, &buffer.shape, num_warps, cta);
    let ty = ir.memdesc_type(MemDescType { encoding, ..buffer });
    let builder = &mut Builder::before(ir, *alloc);
    let src = builder.in_encoding(src, registers);
    Some(builder.simple(Opcode::TmemAlloc, ty, &[src]))
}
