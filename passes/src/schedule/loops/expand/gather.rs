//! Making the gathers of a producer's threads cheap. Those four warps compute every address of a tile, so they can be
//! slower than the dots that they feed.

use rustc_hash::FxHashMap;
use warploom_dialect::layout::{Blocked, Encoding, EncodingKind, WARP_SIZE};
use warploom_dialect::ops::{AsyncCopy, Constant, ConvertLayout, For, Load};
use warploom_dialect::{AttrKind, Builder, Dims, Ir, Op, Value, Values};

use super::prefetch;
use crate::schedule::loops::plan::transport::{LINE_BYTES, is_gathered};

/// `producer` is all that the producer runs.
pub fn streamline(ir: &mut Ir, producer: &[Op]) {
    let copies = producer.iter().filter_map(|op| op.view::<AsyncCopy>(ir));
    let gathers: Vec<AsyncCopy> = copies.filter(|copy| is_gathered(ir, copy.src(ir))).collect();
    if gathers.is_empty() {
        return;
    }
    // A conversion is only known to stay within threads for the layouts that it has.
    if producer.iter().all(|op| op.view::<ConvertLayout>(ir).is_none()) {
        let narrowed = gathers.iter().filter_map(|copy| with_a_line_for_each_row(ir, copy.src(ir))).collect();
        replace_encodings(ir, producer, &narrowed);
    }
    for for_op in producer.iter().filter_map(|op| op.view::<For>(ir)).collect::<Vec<_>>() {
        if gathers.iter().any(|copy| copy.parent(ir) == Some(*for_op)) {
            merge_loads(ir, for_op);
            prefetch::apply(ir, for_op);
        }
    }
}

/// The encoding of `pointers`, and one in which a warp copies a single cache line of each row at a time. A thread then
/// comes back for the rest of its rows, and so has fewer rows to find.
fn with_a_line_for_each_row(ir: &mut Ir, pointers: Value) -> Option<(Encoding, Encoding)> {
    let encoding = pointers.encoding(ir)?;
    let blocked = encoding.as_blocked(ir)?.clone();
    let &[columns, rows] = &blocked.order[..] else { return None };
    let (columns, rows) = (columns as usize, rows as usize);
    let run_bytes = blocked.size_per_thread[columns] * pointers.element(ir).pointee(ir)?.element_bytes(ir);
    let lanes = (LINE_BYTES / run_bytes).max(1);
    if blocked.threads_per_warp[columns] <= lanes {
        return None;
    }
    let (mut threads_per_warp, mut warps_per_cta) = (Dims::from_slice(&[1, 1]), Dims::from_slice(&[1, 1]));
    (threads_per_warp[columns], threads_per_warp[rows]) = (lanes, WARP_SIZE / lanes);
    warps_per_cta[rows] = blocked.warps_per_cta.iter().product();
    let narrow = Blocked { threads_per_warp, warps_per_cta, ..blocked };
    Some((encoding, ir.intern_encoding(EncodingKind::Blocked(narrow))))
}

/// Retypes the tensors that `ops` define, and their slices.
fn replace_encodings(ir: &mut Ir, ops: &[Op], replacements: &FxHashMap<Encoding, Encoding>) {
    for &op in ops {
        let arguments = op.blocks(ir).flat_map(|block| block.args(ir));
        for value in op.results(ir).iter().chain(arguments).copied().collect::<Values>() {
            if let Some(encoding) = value.encoding(ir).and_then(|encoding| replaced(ir, encoding, replacements)) {
                let ty = value.ty(ir).with_encoding(ir, encoding);
                ir.set_type(value, ty);
            }
        }
        if let Some(constant) = op.view::<Constant>(ir)
            && let AttrKind::Dense { elements, .. } = constant.value(ir).kind(ir)
        {
            let retyped = AttrKind::Dense { elements: elements.clone(), ty: constant.out(ir).ty(ir) };
            let value = ir.intern_attr(retyped);
            ir.set_attr(op, "value", value);
        }
    }
}

fn replaced(ir: &mut Ir, encoding: Encoding, replacements: &FxHashMap<Encoding, Encoding>) -> Option<Encoding> {
    let &EncodingKind::Slice { dim, parent } = encoding.kind(ir) else { return replacements.get(&encoding).copied() };
    let parent = replaced(ir, parent, replacements)?;
    Some(ir.intern_encoding(EncodingKind::Slice { dim, parent }))
}

/// Keys and values come from the same pages, but one tile is transposed. So each has its own load of the page numbers,
/// in encodings that differ only in name.
fn merge_loads(ir: &mut Ir, for_op: For) {
    let mut kept: Vec<Value> = Vec::new();
    for load in for_op.body(ir).ops(ir).filter_map(|op| op.view::<Load>(ir)).collect::<Vec<_>>() {
        let loaded = load.out(ir);
        let mut fuel = MAX_COMPARED;
        match kept.iter().find(|&&earlier| are_equal(ir, earlier, loaded, &mut fuel)).zip(loaded.encoding(ir)) {
            Some((&earlier, encoding)) => {
                let renamed = Builder::before(ir, *load).in_encoding(earlier, encoding);
                ir.replace_op(*load, &[renamed]);
            }
            None => kept.push(loaded),
        }
    }
}

/// The limit keeps shared operands from making the comparison explode.
const MAX_COMPARED: u32 = 256;

/// Whether each register of each thread holds the same in both, because the same ops compute them.
fn are_equal(ir: &Ir, one: Value, other: Value, fuel: &mut u32) -> bool {
    if one == other {
        return true;
    }
    let Some((a, b)) = one.op(ir).zip(other.op(ir)).filter(|_| *fuel > 0) else { return false };
    *fuel -= 1;
    let kind = |value: Value| (value.element(ir), value.ty(ir).layout(ir));
    if a.opcode(ir) != b.opcode(ir) || a.results(ir).len() != 1 || !a.regions(ir).is_empty() || kind(one) != kind(other)
    {
        return false;
    }
    if let Some(bits) = one.constant_bits(ir) {
        return other.constant_bits(ir) == Some(bits);
    }
    let mut operands = a.operands(ir).iter().zip(b.operands(ir));
    (a.attrs(ir), a.segments(ir), a.operands(ir).len()) == (b.attrs(ir), b.segments(ir), b.operands(ir).len())
        && operands.all(|(&a, &b)| are_equal(ir, a, b, fuel))
}
