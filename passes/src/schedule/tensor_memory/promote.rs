//! Sends an A operand through tensor memory where its registers lie like an accumulator, as in a chain of dots. That
//! spares shared memory a write and a read.

use warploom_dialect::layout::{EncodingKind, TensorMemory};
use warploom_dialect::ops::{Load, LocalAlloc, TmemAlloc};
use warploom_dialect::{Builder, Ir, MemDescType, MemorySpace};

use super::Mma;
use crate::analysis::resources::tensor_columns;

pub fn run(ir: &mut Ir) {
    for dot in Mma::all_in(ir, ir.root()) {
        let Some((alloc, ty)) = in_tensor_memory(ir, dot) else { continue };
        if ty.cell_layout(ir).is_some_and(|layout| tensor_columns::has_room(ir, layout.columns.into())) {
            let (ty, src) = (ir.memdesc_type(ty), alloc.src(ir));
            let buffer = TmemAlloc::build(&mut Builder::before(ir, *alloc), ty, None, src).out(ir);
            ir.replace_op(*alloc, &[buffer]);
        }
    }
}

/// The buffer of the dot's A, and its type in tensor memory, if its registers can go there as they are.
fn in_tensor_memory(ir: &mut Ir, dot: Mma) -> Option<(LocalAlloc, MemDescType)> {
    let alloc = dot.a(ir).defining_op::<LocalAlloc>(ir).filter(|alloc| alloc.out(ir).only_use(ir).is_some())?;
    // The pipeliner has a better way for what is loaded.
    let src = alloc.src(ir).filter(|src| src.defining_op::<Load>(ir).is_none())?;
    let (&EncodingKind::TensorMemory(acc), &[_, k]) = (dot.acc(ir).encoding(ir)?.kind(ir), src.shape(ir)) else {
        return None;
    };
    let bits = src.ty(ir).element_bits(ir);
    if acc.block_m != 128
        || !matches!(bits, 16 | 32)
        || dot.scales(ir).is_some()
        || dot.is_async(ir)
        || ir.num_ctas() > 1
    {
        return None;
    }
    let encoding =
        ir.intern_encoding(EncodingKind::TensorMemory(TensorMemory { block_n: k, unpacked: bits == 32, ..acc }));
    let ty = MemDescType {
        space: MemorySpace::Tensor,
        ..MemDescType::shared(src.shape(ir).into(), src.element(ir), encoding)
    };
    ty.cell_layout(ir)?.transfer(&src.ty(ir).layout(ir)?).map(|_| (alloc, ty))
}
