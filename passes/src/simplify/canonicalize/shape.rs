//! Ops that only move elements about, and splats, which such ops leave alone.

use warploom_dialect::ops::{Join, Reduce, Reshape, Splat, Split, Trans};
use warploom_dialect::{Dims, Ir, NewOp, Op, OpView, Opcode, Traits, Value};

use super::Simpler;
use crate::analysis::axis::has_hints;
use crate::driver::rewrite::Rewriter;

/// The scalar of a splat that has no hints to lose.
fn splatted(ir: &Ir, value: Value) -> Option<Value> {
    value.defining_op::<Splat>(ir).filter(|splat| !has_hints(ir, **splat)).map(|splat| splat.src(ir))
}

pub(super) fn simpler(ir: &Ir, op: Op) -> Option<Simpler> {
    use Opcode::*;
    let (opcode, src) = (op.opcode(ir), op.operand(ir, 0));
    match opcode {
        Splat => src.constant_bits(ir).map(Simpler::Constant),
        Unsplat => src.constant_bits(ir).map(Simpler::Constant).or_else(|| splatted(ir, src).map(Simpler::Value)),
        Reduce => reduction_of_one(ir, op, src),
        Join => join_of_split(ir, op),
        ExpandDims | Broadcast | Reshape | Trans | ConvertLayout => src
            .constant_bits(ir)
            .map(Simpler::Constant)
            .or_else(|| splatted(ir, src).map(|scalar| Simpler::Unary(Splat, scalar)))
            .or_else(|| unchanged(ir, op, src))
            .or_else(|| chained(ir, op, src)),
        _ => None,
    }
}

/// A reduction along an axis with one element combines nothing, and as a reshape it is free to take any layout.
fn reduction_of_one(ir: &Ir, reduce: Op, src: Value) -> Option<Simpler> {
    let has_one = src.shape(ir)[Reduce::wrap(reduce).axis(ir) as usize] == 1;
    (has_one && src.shape(ir).len() > 1 && src.encoding(ir).is_none()).then_some(Simpler::Unary(Opcode::Reshape, src))
}

fn unchanged(ir: &Ir, op: Op, src: Value) -> Option<Simpler> {
    let permutes = op.view::<Trans>(ir).is_some_and(|trans| !trans.order(ir).is_sorted());
    Simpler::same(ir, op, src).filter(|_| !permutes)
}

/// Of two consecutive ops of one kind, the second can do all the work.
fn chained(ir: &Ir, op: Op, src: Value) -> Option<Simpler> {
    let opcode = op.opcode(ir);
    let inner = src.op(ir).filter(|&inner| inner.opcode(ir) == opcode && !has_hints(ir, inner))?;
    let origin = inner.operand(ir, 0);
    match opcode {
        Opcode::Broadcast | Opcode::ConvertLayout => Some(Simpler::Unary(opcode, origin)),
        // The order that a reordering reshape picks must be the same for all its users.
        Opcode::Reshape if [op, inner].iter().any(|&op| Reshape::wrap(op).allow_reorder(ir).0) => None,
        Opcode::Reshape if origin.encoding(ir).is_none() => Some(Simpler::Unary(opcode, origin)),
        Opcode::Reshape => Simpler::same(ir, op, origin),
        _ => None,
    }
}

fn join_of_split(ir: &Ir, join: Op) -> Option<Simpler> {
    let split = join.operand(ir, 0).defining_op::<Split>(ir)?;
    Simpler::same(ir, join, split.src(ir)).filter(|_| split.results(ir) == join.operands(ir))
}

pub(super) fn split_of_join(rewriter: &mut Rewriter<'_>, split: Op) {
    let ir = rewriter.ir();
    if let Some(join) = split.operand(ir, 0).defining_op::<Join>(ir)
        && join.lhs(ir).ty(ir) == split.result(ir).ty(ir)
    {
        rewriter.replace(split, &[join.lhs(ir), join.rhs(ir)]);
    }
}

/// One transposition that does the work of two.
pub(super) struct Transposition {
    src: Value,
    order: Dims,
}

pub(super) fn transposed_twice(ir: &Ir, op: Op) -> Option<Transposition> {
    let inner = op.operand(ir, 0).defining_op::<Trans>(ir).filter(|inner| !has_hints(ir, **inner))?;
    let (src, first) = (inner.src(ir), inner.order(ir));
    let order: Dims = Trans::wrap(op).order(ir).iter().map(|&dim| first[dim as usize]).collect();
    let keeps_types = src.encoding(ir).is_none() || (order.is_sorted() && src.ty(ir) == op.result(ir).ty(ir));
    keeps_types.then_some(Transposition { src, order })
}

impl Transposition {
    pub(super) fn merge(self, rewriter: &mut Rewriter<'_>, op: Op) {
        let ty = op.result(rewriter.ir()).ty(rewriter.ir());
        let merged = match self.order.is_sorted() {
            true => self.src,
            false => Trans::build(&mut rewriter.before(op), ty, self.src, self.order).out(rewriter.ir()),
        };
        rewriter.replace(op, &[merged]);
    }
}

/// Whether an elementwise op gives all elements the same value.
pub(super) fn computes_on_splats(ir: &Ir, op: Op) -> bool {
    let is_uniform = |&value: &Value| {
        !value.ty(ir).is_tensor(ir) || splatted(ir, value).is_some() || value.constant_bits(ir).is_some()
    };
    op.result(ir).ty(ir).is_tensor(ir)
        && op.operands(ir).iter().all(is_uniform)
        && !matches!(op.opcode(ir), Opcode::InlineAsm | Opcode::MapElementwise)
        && !op.own_effects(ir).intersects(Traits::EFFECTS)
}

pub(super) fn compute_on_scalars(rewriter: &mut Rewriter<'_>, op: Op) {
    let mut b = rewriter.before(op);
    let mut new = NewOp::like(b.ir, op);
    for operand in &mut new.operands {
        *operand = match (splatted(b.ir, *operand), operand.constant_bits(b.ir)) {
            (Some(scalar), _) => scalar,
            (_, Some(bits)) => b.constant(operand.element(b.ir), bits),
            _ => *operand,
        };
    }
    let ty = new.result_types[0];
    new.result_types[0] = ty.element(b.ir);
    let scalar = b.insert(new).result(b.ir);
    let splat = b.splat_like(scalar, ty);
    rewriter.replace(op, &[splat]);
}
