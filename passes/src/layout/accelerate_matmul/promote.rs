//! Widens the operands of dots whose mix of types has no instruction.

use warploom_dialect::ops::{Dot, FpToFp, Rounding};
use warploom_dialect::{Builder, Ir, Opcode, Type, Value};

use super::Options;
use super::problem::{Element, is_laid_out};
use super::version::mma_sync_has_fp8;

pub fn operands(ir: &mut Ir, dot: Dot, capability: u32, options: Options) {
    let Some(encoding) = dot.out(ir).encoding(ir).filter(|_| is_laid_out(ir, *dot)) else { return };
    let Some(mma) = encoding.as_mma(ir) else { return for_fma(ir, dot) };
    let (a, b) = (Element::of(ir, dot.a(ir)), Element::of(ir, dot.b(ir)));
    let is_emulated = a.is_native_fp8() && mma.version_major == 2 && !mma_sync_has_fp8(capability, options);
    if is_emulated || options.exact_numerics && (a.is_foreign_fp8() || b.is_foreign_fp8()) {
        widen_operands(ir, dot, 0..2, Type::F16);
    }
}

/// FMA takes one type throughout: the accumulator's, unless that cannot hold the operands.
fn for_fma(ir: &mut Ir, dot: Dot) {
    let out = dot.out(ir);
    let (operand, result) = (Element::of(ir, dot.a(ir)), Element::of(ir, out));
    if operand == result {
        return;
    }
    if operand.bits() < result.bits() {
        return widen_operands(ir, dot, 0..2, out.element(ir));
    }
    let result_type = out.ty(ir);
    let element = if operand.is_float() && operand.bits() < 32 { Type::F32 } else { dot.a(ir).element(ir) };
    widen_operands(ir, dot, 0..3, element);
    ir.set_type(out, dot.acc(ir).ty(ir));
    let rounded = narrow_to(&mut Builder::after(ir, *dot), out, result_type);
    ir.replace_uses_if(out, rounded, |ir, slot| Some(slot.op) != rounded.op(ir));
}

fn narrow_to(builder: &mut Builder<'_>, value: Value, ty: Type) -> Value {
    match ty.element(builder.ir).as_float(builder.ir) {
        Some(kind) if kind.bits() == 8 => {
            let cast = FpToFp::build(builder, ty, value);
            builder.ir.set_attr(*cast, "rounding", Rounding::NearestEven);
            cast.out(builder.ir)
        }
        Some(_) => builder.simple(Opcode::TruncF, ty, &[value]),
        None => builder.simple(Opcode::TruncI, ty, &[value]),
    }
}

fn widen_operands(ir: &mut Ir, dot: Dot, indices: std::ops::Range<usize>, element: Type) {
    for index in indices {
        let operand = dot.operand(ir, index);
        let widened = widen(&mut Builder::before(ir, *dot), operand, element);
        ir.set_operand(*dot, index, widened);
    }
}

fn widen(builder: &mut Builder<'_>, value: Value, element: Type) -> Value {
    let opcode = match Element::of(builder.ir, value) {
        _ if value.element(builder.ir) == element => return value,
        Element::Float(kind) if kind.bits() == 8 => Opcode::FpToFp,
        Element::Float(_) => Opcode::ExtF,
        Element::Int(_) => Opcode::ExtSI,
    };
    builder.cast(opcode, value, element)
}
