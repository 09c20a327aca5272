//! The folds that ops apply to themselves whenever MLIR's greedy driver visits them.
//!
//! They are a part of what the canonicalizer does. Doing more here would change which operands count as loaded.

use warploom_dialect::ops::{CmpI, Constant, IntPredicate, LocalLoad, Reshape};
use warploom_dialect::{AttrKind, Builder, Dims, Ir, Op, OpView, Opcode, Traits, Value};

use crate::simplify::canonicalize::{Simpler, algebra, fold};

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
    if merge_transpositions(ir, op).or_else(|| mirror_comparison(ir, op)).is_some() {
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
        Trans | MemDescTrans => unchanged().filter(|_| order(ir, op).is_sorted()).or_else(constant),
        LocalAlloc if !op.result(ir).ty(ir).as_memdesc(ir)?.mutable => {
            Simpler::same(ir, op, src.defining_op::<self::LocalLoad>(ir)?.src(ir))
        }
        MinNumF | MaxNumF | MinimumF | MaximumF => extremum(ir, op).map(Simpler::Value),
        FpToFp if unchanged().is_none() && fold::float(ir, src) == Some(0.0) => {
            fold::constant(ir, op).map(Simpler::Constant)
        }
        FpToFp => unchanged(),
        AddPtr => algebra::simpler(ir, op),
        Advance => op.operands(ir)[1..].iter().all(|step| step.constant_bits(ir) == Some(0)).then(unchanged)?,
        // Triton's other ops have no folds.
        _ if !op.has(ir, Traits::ELEMENTWISE) || op.name(ir).starts_with("tt.") => None,
        _ => fold::constant(ir, op).map(Simpler::Constant).or_else(|| algebra::simpler(ir, op)),
    }
}

/// The operand that a float minimum or maximum is known to give.
fn extremum(ir: &Ir, op: Op) -> Option<Value> {
    let (opcode, lhs, rhs) = (op.opcode(ir), op.operand(ir, 0), op.operand(ir, 1));
    let is_max = matches!(opcode, Opcode::MaxNumF | Opcode::MaximumF);
    let is_neutral = |number: f64| match opcode {
        Opcode::MinimumF => number == f64::INFINITY,
        Opcode::MaximumF => number == f64::NEG_INFINITY,
        _ => number.is_nan(),
    };
    if lhs == rhs || is_neutral(fold::float(ir, rhs)?) {
        return Some(lhs);
    }
    let (x, y) = (fold::float(ir, lhs)?, fold::float(ir, rhs)?);
    (!x.is_nan() && !y.is_nan()).then_some(if x.total_cmp(&y).is_gt() == is_max { lhs } else { rhs })
}

fn order(ir: &Ir, transposition: Op) -> Dims {
    transposition.get(ir, "order").expect("a verified transposition has an order")
}

/// Makes `outer` do the work of a transposition that feeds it.
fn merge_transpositions(ir: &mut Ir, outer: Op) -> Option<()> {
    let opcode @ (Opcode::Trans | Opcode::MemDescTrans) = outer.opcode(ir) else { return None };
    let inner = outer.operand(ir, 0).op(ir).filter(|inner| inner.opcode(ir) == opcode)?;
    let first = order(ir, inner);
    let merged: Dims = order(ir, outer).iter().map(|&dim| first[dim as usize]).collect();
    ir.set_attr(outer, "order", merged);
    ir.set_operand(outer, 0, inner.operand(ir, 0));
    Some(())
}

/// Turns `constant < x` into `x > constant`.
fn mirror_comparison(ir: &mut Ir, op: Op) -> Option<()> {
    use IntPredicate::*;
    let compare = op.view::<CmpI>(ir)?;
    let (lhs, rhs) = (compare.lhs(ir), compare.rhs(ir));
    lhs.constant_bits(ir).filter(|_| rhs.constant_bits(ir).is_none())?;
    let mirrors = [(Eq, Eq), (Ne, Ne), (Slt, Sgt), (Sle, Sge), (Ult, Ugt), (Ule, Uge)];
    let (_, mirrored) =
        mirrors.iter().flat_map(|&(x, y)| [(x, y), (y, x)]).find(|(x, _)| *x == compare.predicate(ir))?;
    ir.set_attr(op, "predicate", mirrored);
    ir.set_operands(op, &[rhs, lhs]);
    Some(())
}

/// A constant with unequal elements in the shape that `op` gives it.
fn reshaped_constant(ir: &mut Ir, op: Op) -> Option<Value> {
    let src = matches!(op.opcode(ir), Opcode::Reshape | Opcode::ExpandDims).then(|| op.operand(ir, 0))?;
    let AttrKind::Dense { elements, .. } = src.defining_op::<Constant>(ir)?.value(ir).kind(ir) else { return None };
    let ty = op.result(ir).ty(ir);
    let value = ir.intern_attr(AttrKind::Dense { elements: elements.clone(), ty });
    Some(Constant::build(&mut Builder::before(ir, op), ty, value).out(ir))
}
