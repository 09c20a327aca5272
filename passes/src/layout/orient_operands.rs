//! Lets tensor cores do the transposing of operands in shared memory.
//!
//! A buffer filled from a transposed tensor becomes a transposed view of a buffer filled from the tensor itself, which
//! the pipeliner can then copy straight from global memory. And where `wgmma` reads both orientations, the buffer takes
//! the one that its source is cheaper to store in.

use rustc_hash::FxHashMap;
use warploom_dialect::layout::{Encoding, EncodingKind, Layout, NvmmaShared, Transfer};
use warploom_dialect::ops::{LocalAlloc, MemDescTrans, Trans};
use warploom_dialect::{Builder, Diagnostic, Dims, Ir, MemDescType, Type, Value};

use crate::analysis::buffers::{buffers_of, reads_with_tensor_cores};

pub fn run(ir: &mut Ir, diagnostics: &mut Vec<Diagnostic>) {
    for alloc in ir.root().find_all::<LocalAlloc>(ir) {
        let (Some(src), out) = (alloc.src(ir), alloc.out(ir)) else { continue };
        let feeds_only_dots = out.users(ir).all(|user| reads_with_tensor_cores(ir, user));
        let Some(EncodingKind::NvmmaShared(nvmma)) = out.encoding(ir).map(|encoding| encoding.kind(ir)) else {
            continue;
        };
        if src.shape(ir).len() != 2 || !feeds_only_dots {
            continue;
        }
        let nvmma = nvmma.clone();
        let comes_across = |layout: Layout| {
            layout.contiguity(usize::from(nvmma.transposed)) > 1
                && layout.contiguity(usize::from(!nvmma.transposed)) == 1
        };
        if nvmma.element_bits != 16 && src.ty(ir).layout(ir).is_some_and(comes_across) {
            let message = "tensor cores cannot transpose this type, so the operand is transposed through registers; \
                           store it with K contiguous";
            diagnostics.push(alloc.remark(ir, message));
        }
        let encoding = cheapest_orientation(ir, src, &nvmma);
        let ty = memdesc(ir, src, encoding);
        ir.set_type(out, ty);
        if let Some(trans) = src.defining_op::<Trans>(ir).filter(|trans| trans.order(ir)[..] == [1, 0]) {
            transpose_the_view(ir, alloc, trans);
        }
    }
    share_buffers(ir);
}

/// Dots with a common operand read one buffer, since only one can be the slot that the operand is copied to.
fn share_buffers(ir: &mut Ir) {
    let mut firsts = FxHashMap::default();
    for alloc in ir.root().find_all::<LocalAlloc>(ir) {
        let (Some(src), out) = (alloc.src(ir), alloc.out(ir)) else { continue };
        if buffers_of(ir, src).any(|buffer| buffer == alloc) {
            let first = *firsts.entry((alloc.block(ir), src, out.ty(ir))).or_insert(out);
            if first != out {
                ir.replace_op(*alloc, &[first]);
            }
        }
    }
}

fn cheapest_orientation(ir: &mut Ir, src: Value, given: &NvmmaShared) -> Encoding {
    let (shape, as_given) = (Dims::from(src.shape(ir)), ir.intern_encoding(EncodingKind::NvmmaShared(given.clone())));
    let Some(layout) = src.ty(ir).layout(ir).filter(|_| given.element_bits == 16) else { return as_given };
    let order = if given.transposed { [1, 0] } else { [0, 1] };
    let other = NvmmaShared::widest(&shape, &order, given.element_bits, false, given.cta.clone());
    let other = ir.intern_encoding(EncodingKind::NvmmaShared(other));
    // Vector stores alone are counted: they are what an asynchronous copy can do too.
    let cost = |encoding: &Encoding| {
        encoding.shared_layout(ir, &shape).map_or(u32::MAX, |shared| Transfer::plan(&layout, &shared, 2, false).cost())
    };
    [as_given, other].into_iter().min_by_key(cost).unwrap_or(as_given)
}

fn memdesc(ir: &mut Ir, contents: Value, encoding: Encoding) -> Type {
    ir.memdesc_type(MemDescType::shared(contents.shape(ir).into(), contents.element(ir), encoding))
}

fn transpose_the_view(ir: &mut Ir, alloc: LocalAlloc, trans: Trans) {
    let (view, src, order) = (alloc.out(ir).ty(ir), trans.src(ir), trans.order(ir));
    let Some(EncodingKind::NvmmaShared(nvmma)) = view.encoding(ir).map(|encoding| encoding.kind(ir)) else { return };
    let flipped = NvmmaShared { transposed: !nvmma.transposed, cta: nvmma.cta.transposed(&order), ..nvmma.clone() };
    let encoding = ir.intern_encoding(EncodingKind::NvmmaShared(flipped));
    let ty = memdesc(ir, src, encoding);
    let b = &mut Builder::before(ir, *alloc);
    let buffer = LocalAlloc::build(b, ty, Some(src)).out(b.ir);
    let transposed = MemDescTrans::build(b, view, buffer, order).out(b.ir);
    ir.replace_op(*alloc, &[transposed]);
    if trans.is_unused(ir) {
        ir.erase_op(*trans);
    }
}
