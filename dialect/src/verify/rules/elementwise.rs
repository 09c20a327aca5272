//! Constants, conversions and the other ops on single elements.

use std::cmp::Ordering;

use super::{Rule, check_alike, ensure};
use crate::limits::MAX_ELEMENTS;
use crate::ops::{Bitcast, Constant, ExternElementwise, FpToFp, IndexCast, InlineAsm, Lookup, OpView, Print, Select};
use crate::{AttrKind, Ir, Op, Type, TypeKind};

pub fn constant(ir: &Ir, op: Constant) -> Rule {
    let (value, out) = (op.value(ir), op.out(ir).ty(ir));
    let (&AttrKind::Scalar { ty, .. } | &AttrKind::Dense { ty, .. }) = value.kind(ir) else {
        return Err(format!("value must be a number or a dense literal, not {}", value.display(ir)));
    };
    ensure!(ty == out, "has a value of type '{}', but a result of type '{}'", ty.display(ir), out.display(ir));
    ensure!(ty.element(ir).pointee(ir).is_none(), "cannot be a pointer; use `tt.int_to_ptr`");
    Ok(())
}

pub fn select(ir: &Ir, op: Select) -> Rule {
    let condition = op.condition(ir);
    if condition.ty(ir) == Type::I1 { Ok(()) } else { check_alike(ir, [condition, op.out(ir)]) }
}

pub fn lookup(ir: &Ir, op: Lookup) -> Rule {
    let count = op.entries(ir).len() as u32;
    ensure!(count.is_power_of_two() && (2..=Lookup::MAX_ENTRIES).contains(&count), "needs 2, 4, 8 or 16 entries");
    let fits = [op.indices(ir), op.out(ir)].iter().all(|value| Lookup::BITS.contains(&value.ty(ir).element_bits(ir)));
    ensure!(fits, "needs indices and entries of 8 to 32 bits");
    Ok(())
}

fn elements(ir: &Ir, cast: Op) -> (Type, Type) {
    (cast.operand(ir, 0).element(ir), cast.result(ir).element(ir))
}

fn check_width(ir: &Ir, cast: Op, wanted: Ordering, relation: &str) -> Rule {
    let (from, to) = elements(ir, cast);
    ensure!(
        to.element_bits(ir).cmp(&from.element_bits(ir)) == wanted,
        "operand type '{}' and result type '{}' are cast incompatible: the result must be {relation}",
        from.display(ir),
        to.display(ir)
    );
    Ok(())
}

pub fn widens(ir: &Ir, op: impl OpView) -> Rule {
    check_width(ir, *op, Ordering::Greater, "wider")
}

pub fn narrows(ir: &Ir, op: impl OpView) -> Rule {
    ensure!(
        op.attr(ir, "roundingmode").is_none(),
        "always rounds to nearest; use `tt.fp_to_fp` to choose the rounding"
    );
    check_width(ir, *op, Ordering::Less, "narrower")
}

pub fn keeps_width(ir: &Ir, op: impl OpView) -> Rule {
    check_width(ir, *op, Ordering::Equal, "as wide")
}

pub fn index_cast(ir: &Ir, op: IndexCast) -> Rule {
    let (from, to) = elements(ir, *op);
    ensure!((*from.kind(ir) == TypeKind::Index) != (*to.kind(ir) == TypeKind::Index), "must cast to or from `index`");
    Ok(())
}

pub fn bitcast(ir: &Ir, op: Bitcast) -> Rule {
    let address_space = |ty: Type| match *ty.kind(ir) {
        TypeKind::Pointer { address_space, .. } => Some(address_space),
        _ => None,
    };
    match <[Type; 2]>::from(elements(ir, *op)).map(address_space) {
        [None, None] => keeps_width(ir, op),
        [Some(from), Some(to)] if from == to => Ok(()),
        [Some(_), Some(_)] => Err("cannot bitcast pointer between different address spaces".into()),
        _ => Err("cannot cast between a pointer and a number; use `tt.ptr_to_int` or `tt.int_to_ptr`".into()),
    }
}

pub fn fp_to_fp(ir: &Ir, op: FpToFp) -> Rule {
    let (from, to) = elements(ir, *op);
    let narrows = to.element_bits(ir) < from.element_bits(ir);
    ensure!(
        !narrows || op.rounding(ir).is_some(),
        "Rounding mode is required for FP downcast; add `, rounding = rtne`"
    );
    Ok(())
}

pub fn external(ir: &Ir, op: ExternElementwise) -> Rule {
    check_alike(ir, op.operands(ir).iter().chain(op.results(ir)).copied())
}

pub fn inline_asm(ir: &Ir, op: InlineAsm) -> Rule {
    let out = op.outs(ir).first().ok_or("must have a result")?;
    check_alike(ir, op.operands(ir).iter().chain(op.results(ir)).copied())?;
    let pack = op.packed_elements(ir);
    ensure!((1..=MAX_ELEMENTS).contains(&pack.into()), "packed_element must be from 1 to {MAX_ELEMENTS}");
    if let Some(count) =
        out.ty(ir).as_tensor(ir).map(|tensor| tensor.element_count()).filter(|_| !op.args(ir).is_empty())
    {
        ensure!(
            count % u64::from(pack) == 0,
            "number of input elements {count} must be a multiple of packed_element = {pack}"
        );
    }
    Ok(())
}

pub fn print(ir: &Ir, op: Print) -> Rule {
    let (flags, args) = (op.signed(ir).len(), op.args(ir).len());
    ensure!(flags == args, "attribute 'isSigned' has {flags} entries for {args} operands");
    Ok(())
}
