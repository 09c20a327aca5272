//! The folds that ops apply to themselves whenever MLIR's greedy driver visits them.
//!
//! They are a part of what the canonicalizer does. Doing more here would change which operands count as loaded.

use warploom_dialect::ops::{Constant, Reshape, Trans};
use warploom_dialect::{AttrKind, Builder, Dims, Ir, Op, OpView, Opcode, Traits, Value};

use crate::canonicalize::{Simpler, algebra, fold};

pub enum Folded {
    /// The op was simplified, and stays.
    InPlace,
    Value(Value),
}

pub fn fold(ir: &mut Ir, op: Op) -> Option<Folded> {
    let &[result] = op.results(ir) else { return None };
    if let Some([constant, other]) = algebra::constant_on_the_left(ir, op) {
        ir.set_operands(op, &[other, constant]);
        return Some(Folded::InPlace);
    }
    if op.view(ir).is_some_and(|trans| merge_transpositions(ir, trans)) {
        return Some(Folded::InPlace);
    }
    let ty = result.ty(ir);
    Some(Folded::Value(match simpler(ir, op) {
        Some(Simpler::Value(value)) => value,
        Some(Simpler::Constant(bits)) => Builder::before(ir, op).constant(ty, bits),
        Some(Simpler::Unary(opcode, src)) if opcode == op.opcode(ir) => {
            ir.set_operand(op, 0, src);
            return Some(Folded::InPlace);
        }
        _ => reshaped_constant(ir, op)?,
    }))
}

fn simpler(ir: &Ir, op: Op) -> Option<Simpler> {
    use Opcode::*;
    let opcode = op.opcode(ir);
    if opcode == MakeRange {
        return (op.result(ir).shape(ir) == [1]).then_some(Simpler::Constant(op.get::<u32>(ir, "start")?.into()));
    }
    let src = *op.operands(ir).first()?;
    let unchanged = || Simpler::same(ir, op, src);
    let constant = || src.constant_bits(ir).map(Simpler::Constant);
    match opcode {
        Splat | ExpandDims => constant(),
        Broadcast => unchanged().or_else(constant),
        Reshape => unchanged().filter(|_| !self::Reshape::wrap(op).allow_reorder(ir).0).or_else(constant),
        Trans => unchanged().filter(|_| self::Trans::wrap(op).order(ir).is_sorted()).or_else(constant),
        FpToFp if fold::float(ir, src) == Some(0.0) => fold::constant(ir, op).map(Simpler::Constant),
        FpToFp => unchanged(),
        AddPtr => algebra::simpler(ir, op),
        Advance => op.operands(ir)[1..].iter().all(|step| step.constant_bits(ir) == Some(0)).then(unchanged)?,
        // Triton's other ops have no folds.
        _ if !op.has(ir, Traits::ELEMENTWISE) || op.name(ir).starts_with("tt.") => None,
        _ => fold::constant(ir, op).map(Simpler::Constant).or_else(|| algebra::simpler(ir, op)),
    }
}

/// Makes `outer` do the work of a transposition that feeds it, if there is one.
fn merge_transpositions(ir: &mut Ir, outer: Trans) -> bool {
    let Some(inner) = outer.src(ir).producer::<Trans>(ir) else { return false };
    let first = inner.order(ir);
    let order: Dims = outer.order(ir).iter().map(|&dim| first[dim as usize]).collect();
    ir.set_attr(*outer, "order", order);
    ir.set_operand(*outer, 0, inner.src(ir));
    true
}

/// A constant with unequal elements in the shape that `op` gives it.
fn reshaped_constant(ir: &mut Ir, op: Op) -> Option<Value> {
    let src = matches!(op.opcode(ir), Opcode::Reshape | Opcode::ExpandDims).then(|| op.operand(ir, 0))?;
    let AttrKind::Dense { elements, .. } = src.producer::<Constant>(ir)?.value(ir).kind(ir) else { return None };
    let ty = op.result(ir).ty(ir);
    let value = ir.intern_attr(AttrKind::Dense { elements: elements.clone(), ty });
    Some(Constant::build(&mut Builder::before(ir, op), ty, value).out(ir))
}
