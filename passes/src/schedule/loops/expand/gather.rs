//! Making the gathers of a producer's threads cheap. Those four warps compute every address of a tile, so they can be
//! slower than the dots that they feed.

use rustc_hash::FxHashMap;
use warploom_dialect::layout::{Blocked, Encoding, EncodingKind, WARP_SIZE};
use warploom_dialect::ops::{AsyncCopy, Constant, For};
use warploom_dialect::{AttrKind, Dims, Ir, Op, Opcode, Type, Value, Values};

use super::prefetch;
use crate::analysis::access::CACHE_LINE_BYTES;
use crate::schedule::loops::plan::transport::is_gathered;

/// `producer` is all that the producer runs.
pub fn streamline(ir: &mut Ir, producer: &[Op]) {
    let copies = producer.iter().filter_map(|op| op.view::<AsyncCopy>(ir));
    let gathers: Vec<AsyncCopy> = copies.filter(|copy| is_gathered(ir, copy.src(ir))).collect();
    if gathers.is_empty() {
        return;
    }
    let narrowed = gathers.iter().filter_map(|copy| with_a_line_for_each_row(ir, copy.src(ir))).collect();
    if producer.iter().all(|&op| stays_within_threads(ir, op, &narrowed)) {
        replace_encodings(ir, producer, &narrowed);
    }
    for for_op in producer.iter().filter_map(|op| op.view::<For>(ir)).collect::<Vec<_>>() {
        if gathers.iter().any(|copy| copy.parent(ir) == Some(*for_op)) {
            prefetch::apply(ir, for_op);
        }
    }
}

/// Whether `op` still moves no element to another thread once the encodings are replaced.
fn stays_within_threads(ir: &mut Ir, op: Op, replacements: &FxHashMap<Encoding, Encoding>) -> bool {
    match op.opcode(ir) {
        Opcode::ConvertLayout => {
            let [from, to] =
                [op.operand(ir, 0), op.result(ir)].map(|value| retyped(ir, value, replacements).layout(ir));
            from.zip(to).is_some_and(|(from, to)| from.same_threads(&to))
        }
        // The encoding of its result follows from that of its source.
        Opcode::Trans => false,
        _ => true,
    }
}

/// The encoding of `pointers`, and one in which a warp copies a single cache line of each row at a time. A thread then
/// comes back for the rest of its rows, and so has fewer rows to find. A whole line is enough for the full rate.
fn with_a_line_for_each_row(ir: &mut Ir, pointers: Value) -> Option<(Encoding, Encoding)> {
    let encoding = pointers.encoding(ir)?;
    let blocked = encoding.as_blocked(ir)?.clone();
    let &[columns, rows] = &blocked.order[..] else { return None };
    let (columns, rows) = (columns as usize, rows as usize);
    let run_bytes = blocked.size_per_thread[columns] * pointers.element(ir).pointee(ir)?.element_bytes(ir);
    let lanes = (CACHE_LINE_BYTES / run_bytes).max(1);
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
            let ty = retyped(ir, value, replacements);
            ir.set_type(value, ty);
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

fn retyped(ir: &mut Ir, value: Value, replacements: &FxHashMap<Encoding, Encoding>) -> Type {
    match value.encoding(ir).and_then(|encoding| replaced(ir, encoding, replacements)) {
        Some(encoding) => value.ty(ir).with_encoding(ir, encoding),
        None => value.ty(ir),
    }
}

fn replaced(ir: &mut Ir, encoding: Encoding, replacements: &FxHashMap<Encoding, Encoding>) -> Option<Encoding> {
    let &EncodingKind::Slice { dim, parent } = encoding.kind(ir) else { return replacements.get(&encoding).copied() };
    let parent = replaced(ir, parent, replacements)?;
    Some(ir.intern_encoding(EncodingKind::Slice { dim, parent }))
}
