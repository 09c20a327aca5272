//! An estimate of the registers that a loop's tensor-core dots find taken.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;
use warploom_dialect::ops::For;
use warploom_dialect::{Block, Ir, Op, Opcode, Value};

/// A dot at which too much is live.
pub struct Crowd {
    /// The innermost loop around it.
    pub for_op: For,
    /// The tensors that outlive the dot, each with its registers, from the largest.
    pub held: Vec<(Value, u32)>,
    /// Those registers and the result's.
    pub words: u32,
}

/// The dots that need more than `limit` registers. Operands that end at a dot are left out: they are read in pieces.
pub fn crowds(ir: &Ir, limit: u32) -> Vec<Crowd> {
    let mut known = FxHashMap::default();
    let mut words_of = |value: Value| *known.entry(value.ty(ir)).or_insert_with(|| words(ir, value));
    let crowd_at = |dot: Op| {
        let for_op = dot.ancestors(ir).find_map(|op| op.view::<For>(ir))?;
        let mut held: Vec<_> = outliving(ir, dot).into_iter().map(|value| (value, words_of(value))).collect();
        held.sort_by_key(|&(_, words)| Reverse(words));
        let words = held.iter().map(|&(_, words)| words).sum::<u32>() + words_of(dot.result(ir));
        (words > limit).then_some(Crowd { for_op, held, words })
    };
    let is_on_tensor_cores = |op: &Op| {
        matches!(op.opcode(ir), Opcode::Dot | Opcode::WarpGroupDot)
            && op.result(ir).encoding(ir).is_some_and(|encoding| encoding.as_mma(ir).is_some())
    };
    ir.root().descendants(ir).into_iter().filter(is_on_tensor_cores).filter_map(crowd_at).collect()
}

/// The tensors of data that are made in front of `dot` and used behind it, or in a later iteration.
fn outliving(ir: &Ir, dot: Op) -> Vec<Value> {
    let (mut live, mut repeats) = (Vec::new(), false);
    let mut inner = dot;
    while let Some((block, parent)) = inner.block(ir).zip(inner.parent(ir)) {
        let is_needed =
            |user: Op| user.ancestor_in(ir, block).is_some_and(|at| inner.is_before(ir, at) || at == inner && repeats);
        let candidates = defined_before(ir, block, inner).filter(|&value| is_data(ir, value));
        live.extend(candidates.filter(|&value| value != dot.operand(ir, 2) && value.users(ir).any(is_needed)));
        repeats |= matches!(parent.opcode(ir), Opcode::For | Opcode::While);
        inner = parent;
    }
    live
}

fn defined_before(ir: &Ir, block: Block, op: Op) -> impl Iterator<Item = Value> {
    let earlier = block.ops(ir).take_while(move |&earlier| earlier != op);
    block.args(ir).iter().chain(earlier.flat_map(|op| op.results(ir))).copied()
}

/// Integers are mostly index arithmetic, which is computed where it is needed.
fn is_data(ir: &Ir, value: Value) -> bool {
    let only_repeats = |op: Op| matches!(op.opcode(ir), Opcode::Constant | Opcode::Splat | Opcode::Broadcast);
    value.ty(ir).is_tensor(ir) && value.element(ir).as_float(ir).is_some() && !value.op(ir).is_some_and(only_repeats)
}

fn words(ir: &Ir, value: Value) -> u32 {
    let elements = value.ty(ir).layout(ir).map_or(0, |layout| layout.registers() as u32);
    (elements * value.ty(ir).element_bits(ir)).div_ceil(32)
}
