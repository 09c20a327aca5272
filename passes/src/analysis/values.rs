//! Finding the values that ops define.

use warploom_dialect::ops::Splat;
use warploom_dialect::{Block, Ir, Op, Opcode, Type, Value};

/// On a conditional at the top of a kernel: its arms are two versions of the whole body, and all programs take the same.
pub(crate) const STRIDE_VERSIONS: &str = "warploom.stride_versions";

/// The results of `op`, and the arguments of its blocks.
pub(crate) fn defined_values(ir: &Ir, op: Op) -> impl Iterator<Item = Value> {
    op.results(ir).iter().chain(op.blocks(ir).flat_map(|block| block.args(ir))).copied()
}

/// The first op that defines a value whose type is `wanted`.
pub(crate) fn find_value(ir: &Ir, wanted: impl Fn(&Ir, Type) -> bool) -> Option<Op> {
    let mut found = None;
    ir.root().walk(ir, &mut |op| {
        if found.is_none() && defined_values(ir, op).any(|value| wanted(ir, value.ty(ir))) {
            found = Some(op);
        }
    });
    found
}

/// Whether `value` is a splat of a scalar, or a constant whose elements are all equal.
pub(crate) fn is_splat(ir: &Ir, value: Value) -> bool {
    value.defining_op::<Splat>(ir).is_some() || value.constant_bits(ir).is_some()
}

/// The first op of `block` that uses `value`, itself or in its regions.
pub(crate) fn first_user_in(ir: &Ir, value: Value, block: Block) -> Option<Op> {
    let users = value.users(ir).filter_map(|user| user.ancestor_in(ir, block));
    users.reduce(|a, b| if a.is_before(ir, b) { a } else { b })
}

/// Whether `op` is in the first arm of the nearest conditional around it that has the attribute `mark`.
pub(crate) fn is_in_first_arm(ir: &Ir, op: Op, mark: &str) -> bool {
    let branch = op.ancestors(ir).skip(1).find(|outer| outer.attr(ir, mark).is_some());
    branch.and_then(|branch| op.ancestor_in(ir, branch.blocks(ir).next()?)).is_some()
}

/// The opcode of the one op that the region of a reduction or a scan applies to its two arguments, if it does nothing else.
pub(crate) fn combiner(ir: &Ir, combining: Op) -> Option<Opcode> {
    let body = combining.regions(ir)[0].entry(ir);
    let (op, end) = (body.first(ir)?, body.terminator(ir));
    let takes_both = body.args(ir).len() == 2 && body.args(ir).iter().all(|arg| op.operands(ir).contains(arg));
    (takes_both && op.next(ir) == Some(end) && end.operands(ir) == op.results(ir)).then(|| op.opcode(ir))
}

/// Whether the module has no dot and no roles, which would have left its registers and its loops to the scheduler.
pub(crate) fn is_row_kernel(ir: &Ir) -> bool {
    use Opcode::*;
    const SCHEDULED: [Opcode; 5] = [Dot, DotScaled, WarpGroupDot, TmemAlloc, Specialize];
    let has_any = || ir.root().descendants(ir).iter().any(|op| SCHEDULED.contains(&op.opcode(ir)));
    !(SCHEDULED.iter().any(|&opcode| ir.may_have(opcode)) && has_any())
}
