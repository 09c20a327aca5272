//! Telling the author of TTGIR which of its layouts the default pipeline did not keep.

use rustc_hash::{FxHashMap, FxHashSet};
use warploom_dialect::layout::Encoding;
use warploom_dialect::{Diagnostic, Ir, Location, Op, Opcode};

/// One remark for each layout of `written` that an op has lost, at the first such op. `compiled` must have been made
/// from `written`, so that both number their encodings and locations alike.
pub fn remarks(written: &Ir, compiled: &Ir) -> Vec<Diagnostic> {
    // An op that a pass makes again has the location of the old one.
    let mut versions = FxHashMap::<(Location, Opcode), Vec<Encoding>>::default();
    let mut in_use = FxHashSet::default();
    for (op, encoding) in layouts(compiled) {
        versions.entry((op.location(compiled), op.opcode(compiled))).or_default().push(encoding);
        in_use.insert(encoding);
    }
    let is_lost = |&(op, encoding): &(Op, Encoding)| match versions.get(&(op.location(written), op.opcode(written))) {
        Some(encodings) => !encodings.contains(&encoding),
        // The op is gone, or has become one of another kind.
        None => !op.is_unused(written) && !in_use.contains(&encoding),
    };
    let mut reported = FxHashSet::default();
    let first_losses = layouts(written).filter(is_lost).filter(|&(_, encoding)| reported.insert(encoding));
    let remark = |(op, encoding): (Op, Encoding)| {
        let (name, layout) = (op.name(written), encoding.display(written));
        let way_out = "to keep layouts as written, use `warploom-opt --emit-ptx` or `--lower-only` with no passes";
        op.remark(written, format!("the layout of this `{name}` was replaced: it was {layout}; {way_out}"))
    };
    first_losses.map(remark).collect()
}

/// Each op that gives or stores a tensor, with that tensor's layout.
fn layouts(ir: &Ir) -> impl Iterator<Item = (Op, Encoding)> {
    ir.root().descendants(ir).into_iter().filter_map(|op| {
        let values = if op.results(ir).is_empty() { op.operands(ir) } else { op.results(ir) };
        let tensor = values.iter().find(|value| value.ty(ir).is_tensor(ir))?;
        Some((op, tensor.encoding(ir)?))
    })
}
