//! Divisions that round up or down, and the float remainder, in common ops.

use warploom_dialect::number::{Format, encode};
use warploom_dialect::ops::{For, IntPredicate, Rounding, Yield};
use warploom_dialect::{Builder, FloatKind, Ir, Opcode, Type, Value};

use super::tensors::{largest, splat_as, with_constant};
use crate::analysis::axis::copy_hints;

pub fn run(ir: &mut Ir) {
    for op in ir.root().descendants(ir) {
        let (opcode, &[lhs, rhs]) = (op.opcode(ir), op.operands(ir)) else { continue };
        let b = &mut Builder::before(ir, op);
        let result = match (opcode, lhs.element(b.ir).as_float(b.ir)) {
            (Opcode::CeilDivUI | Opcode::CeilDivSI | Opcode::FloorDivSI, _) => rounded_quotient(b, opcode, lhs, rhs),
            (Opcode::RemF, Some(kind @ (FloatKind::F32 | FloatKind::F64))) => remainder(b, kind, lhs, rhs),
            (Opcode::RemF, _) => {
                let [x, y] = [lhs, rhs].map(|narrow| b.cast(Opcode::ExtF, narrow, Type::F32));
                let exact = remainder(b, FloatKind::F32, x, y);
                b.cast(Opcode::TruncF, exact, lhs.element(b.ir))
            }
            _ => continue,
        };
        copy_hints(ir, op, result);
        ir.replace_op(op, &[result]);
    }
}

fn compare(b: &mut Builder<'_>, predicate: IntPredicate, value: Value, constant: i64) -> Value {
    let constant = b.int(value.ty(b.ir), constant);
    b.compare(predicate, value, constant)
}

/// The truncated quotient, one further from zero where it was cut in the wrong direction.
fn rounded_quotient(b: &mut Builder<'_>, opcode: Opcode, lhs: Value, rhs: Value) -> Value {
    let is_signed = opcode != Opcode::CeilDivUI;
    let quotient = b.binary(if is_signed { Opcode::DivSI } else { Opcode::DivUI }, lhs, rhs);
    let product = b.binary(Opcode::MulI, quotient, rhs);
    let mut adjusts = b.compare(IntPredicate::Ne, product, lhs);
    let rounds_down = opcode == Opcode::FloorDivSI;
    if is_signed {
        let signs = b.binary(Opcode::XorI, lhs, rhs);
        let wrong_way = compare(b, if rounds_down { IntPredicate::Slt } else { IntPredicate::Sge }, signs, 0);
        adjusts = b.binary(Opcode::AndI, adjusts, wrong_way);
    }
    let adjusted = with_constant(b, Opcode::AddI, quotient, if rounds_down { -1 } else { 1 });
    b.select(adjusts, adjusted, quotient)
}

/// The magnitude of a float, which is `significand * 2^(exponent - bias - fraction_bits)` if it is finite.
struct Magnitude {
    bits: Value,
    exponent: Value,
    /// As `i64`.
    significand: Value,
}

impl Magnitude {
    fn of(b: &mut Builder<'_>, format: Format, raw: Value) -> Self {
        let bits = with_constant(b, Opcode::AndI, raw, (format.sign_bit() - 1) as i64);
        let field = with_constant(b, Opcode::ShrUI, bits, format.fraction_bits.into());
        let exponent = with_constant(b, Opcode::MaxSI, field, 1);
        // Taking away all of the exponent but 1 leaves the leading one of a normal number.
        let binade = with_constant(b, Opcode::SubI, exponent, 1);
        let binade = with_constant(b, Opcode::ShlI, binade, format.fraction_bits.into());
        let significand = b.binary(Opcode::SubI, bits, binade);
        Self { bits, exponent, significand: to_i64(b, significand) }
    }
}

fn to_i64(b: &mut Builder<'_>, value: Value) -> Value {
    if value.element(b.ir) == Type::I64 { value } else { b.cast(Opcode::ExtUI, value, Type::I64) }
}

/// C's `fmod`, which is exact: the remainder of the significands, with the dividend's shifted by the difference of
/// the exponents.
fn remainder(b: &mut Builder<'_>, kind: FloatKind, x: Value, y: Value) -> Value {
    let (format, float, int) = (Format::of(kind), x.element(b.ir), b.ir.int_type(kind.bits()));
    let [raw_x, raw_y] = [x, y].map(|value| b.cast(Opcode::Bitcast, value, int));
    let [dividend, divisor] = [raw_x, raw_y].map(|raw| Magnitude::of(b, format, raw));
    let gap = b.binary(Opcode::SubI, dividend.exponent, divisor.exponent);
    let modulus = with_constant(b, Opcode::MaxSI, divisor.significand, 1);
    let rest = shifted_remainder(b, dividend.significand, gap, modulus, (63 - format.fraction_bits).into());

    // Two exact factors, since their product may be subnormal.
    let rest = b.cast(Opcode::UIToFP, rest, float);
    let unit = encode(kind, 0.5f64.powi(format.fraction_bits as i32), Rounding::NearestEven);
    let fraction = with_constant(b, Opcode::MulF, rest, unit as i64);
    let scale = with_constant(b, Opcode::ShlI, divisor.exponent, format.fraction_bits.into());
    let scale = b.cast(Opcode::Bitcast, scale, float);
    let magnitude = b.binary(Opcode::MulF, fraction, scale);
    let magnitude = b.cast(Opcode::Bitcast, magnitude, int);
    let sign = b.binary(Opcode::XorI, raw_x, dividend.bits);
    let reduced = b.binary(Opcode::OrI, magnitude, sign);

    let is_reduced_already = b.compare(IntPredicate::Ult, dividend.bits, divisor.bits);
    let result = b.select(is_reduced_already, raw_x, reduced);
    let infinity = format.max_finite() as i64 + 1;
    let x_is_finite = compare(b, IntPredicate::Ult, dividend.bits, infinity);
    // Zero wraps around to lie above the NaNs.
    let below_y = with_constant(b, Opcode::SubI, divisor.bits, 1);
    let y_divides = compare(b, IntPredicate::Ult, below_y, infinity);
    let is_defined = b.binary(Opcode::AndI, x_is_finite, y_divides);
    let nan = b.constant(result.ty(b.ir), format.nan());
    let result = b.select(is_defined, result, nan);
    b.cast(Opcode::Bitcast, result, float)
}

/// `(value << shift) % modulus`, shifting by at most `room` bits at a time. Only a huge quotient enters the loop.
fn shifted_remainder(b: &mut Builder<'_>, value: Value, shift: Value, modulus: Value, room: i64) -> Value {
    let step = |b: &mut Builder<'_>, value: Value, left: Value| {
        let now = with_constant(b, Opcode::MaxSI, left, 0);
        let now = with_constant(b, Opcode::MinSI, now, room);
        let now = to_i64(b, now);
        let shifted = b.binary(Opcode::ShlI, value, now);
        b.binary(Opcode::RemUI, shifted, modulus)
    };
    let (first, longest) = (step(b, value, shift), largest(b, shift));
    let (index, ty) = (longest.ty(b.ir), first.ty(b.ir));
    let room = b.int(index, room);
    let op = For::build(b, &[ty], room, longest, room, &[first]);
    let body = b.ir.append_block(op.body_region(b.ir));
    let [done, rest] = [index, ty].map(|ty| b.ir.append_arg(body, ty, b.location));
    let inside = &mut Builder::at_end(b.ir, body, b.location);
    let done = splat_as(inside, done, shift);
    let left = inside.binary(Opcode::SubI, shift, done);
    let rest = step(inside, rest, left);
    Yield::build(inside, &[rest]);
    op.result(b.ir)
}
