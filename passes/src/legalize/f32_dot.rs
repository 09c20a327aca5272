//! Near-f32 dots on tensor cores: `tf32x3`, `bf16x3` and `bf16x6`.
//!
//! Each operand is split into a high part that the narrow format holds exactly, and one or two small rests. The
//! products with a rest are summed first, from zero, then the product of the high parts joins them. Tensor cores
//! truncate as they accumulate, so the incoming accumulator is added last, by an ordinary rounded addition.
//!
//! Infinities and NaN travel in the high parts. An operand so deep among the subnormals that its high part is zero
//! counts as zero.

use warploom_dialect::layout::{DotOperand, EncodingKind};
use warploom_dialect::ops::{CmpF, Dot, FloatPredicate, InputPrecision};
use warploom_dialect::{Builder, Ir, Opcode, Type, Value, Values};

pub fn run(ir: &mut Ir) {
    for dot in ir.root().find_all::<Dot>(ir) {
        let all_f32 = dot.operands(ir).iter().all(|operand| operand.element(ir) == Type::F32);
        if let Some(scheme) = Scheme::of(dot.precision(ir)).filter(|_| all_f32) {
            scheme.expand(ir, dot);
        }
    }
}

struct Scheme {
    /// The type of the parts.
    element: Type,
    /// The low bits of an f32 that the narrow format lacks.
    dropped_bits: u32,
    parts: usize,
    /// Which parts of A and B meet before the two high parts do, from the smallest product up.
    small_products: &'static [(usize, usize)],
}

impl Scheme {
    fn of(precision: InputPrecision) -> Option<Self> {
        let bf16 = Self { element: Type::BF16, dropped_bits: 16, parts: 2, small_products: &[(1, 0), (0, 1)] };
        match precision {
            InputPrecision::Ieee | InputPrecision::Tf32 => None,
            InputPrecision::Tf32x3 => Some(Self { element: Type::F32, dropped_bits: 13, ..bf16 }),
            InputPrecision::Bf16x3 => Some(bf16),
            InputPrecision::Bf16x6 => {
                Some(Self { parts: 3, small_products: &[(1, 1), (2, 0), (0, 2), (1, 0), (0, 1)], ..bf16 })
            }
        }
    }

    fn expand(&self, ir: &mut Ir, dot: Dot) {
        let (acc, ty, operands) = (dot.acc(ir), dot.out(ir).ty(ir), [dot.a(ir), dot.b(ir)]);
        let b = &mut Builder::before(ir, *dot);
        let [lhs, rhs] = operands.map(|operand| self.split(b, operand));
        let product = |b: &mut Builder<'_>, acc, (i, j): (usize, usize)| {
            let dot = Dot::build(b, ty, lhs[i], rhs[j], acc);
            dot.set_precision(b.ir, InputPrecision::Tf32);
            dot.out(b.ir)
        };
        let zero = b.constant(ty, 0);
        let small = self.small_products.iter().fold(zero, |acc, &parts| product(b, acc, parts));
        // Next to an infinity, a rest may be NaN, zero or of either sign. The high parts alone give the right answer.
        let is_finite = is_below(b, small, f32::INFINITY.to_bits());
        let small = b.select(is_finite, small, zero);
        let mut sum = product(b, small, (0, 0));
        if acc.constant_bits(b.ir) != Some(0) {
            sum = b.binary(Opcode::AddF, sum, acc);
        }
        ir.replace_op(*dot, &[sum]);
    }

    /// Parts that add up to `operand`, from the largest down.
    fn split(&self, b: &mut Builder<'_>, operand: Value) -> Values {
        let high = self.high_part(b, operand);
        let mut rest = b.binary(Opcode::SubF, operand, high);
        if self.element == Type::F32 {
            return [high, rest][..].into();
        }
        let mut parts: Values = [high, rest].iter().map(|&part| b.cast(Opcode::TruncF, part, self.element)).collect();
        while parts.len() < self.parts {
            let taken = b.cast(Opcode::ExtF, parts[parts.len() - 1], Type::F32);
            rest = b.binary(Opcode::SubF, rest, taken);
            parts.push(b.cast(Opcode::TruncF, rest, self.element));
        }
        parts.into_iter().map(|part| paired_along_k(b, part)).collect()
    }

    /// `operand` rounded to nearest, or cut short where rounding would overflow.
    fn high_part(&self, b: &mut Builder<'_>, operand: Value) -> Value {
        let half_step = 1 << (self.dropped_bits - 1);
        let bits = b.cast(Opcode::Bitcast, operand, Type::I32);
        let (float_type, int_type) = (operand.ty(b.ir), bits.ty(b.ir));
        let half = b.constant(int_type, half_step.into());
        let raised = b.binary(Opcode::AddI, bits, half);
        // Adding zero sets the top bit of a NaN's payload, so that cutting it short does not leave an infinity.
        let zero = b.constant(float_type, 0);
        let quiet = b.binary(Opcode::AddF, operand, zero);
        let quiet = b.cast(Opcode::Bitcast, quiet, Type::I32);
        let has_room = is_below(b, operand, f32::INFINITY.to_bits() - half_step);
        let chosen = b.select(has_room, raised, quiet);
        let mask = b.constant(int_type, u64::MAX << self.dropped_bits);
        let high = b.binary(Opcode::AndI, chosen, mask);
        b.cast(Opcode::Bitcast, high, Type::F32)
    }
}

/// Whether the magnitude of `value` is below the f32 with the bits `limit`. That of NaN is not.
fn is_below(b: &mut Builder<'_>, value: Value, limit: u32) -> Value {
    let ty = value.ty(b.ir);
    let (magnitude, limit) = (b.simple(Opcode::AbsF, ty, &[value]), b.constant(ty, limit.into()));
    let flags = ty.with_element(b.ir, Type::I1);
    CmpF::build(b, flags, magnitude, limit, FloatPredicate::Olt).out(b.ir)
}

/// A tensor core takes 16-bit operands in pairs.
fn paired_along_k(b: &mut Builder<'_>, part: Value) -> Value {
    match part.encoding(b.ir).and_then(|encoding| encoding.as_dot_operand(b.ir)) {
        Some(operand) if operand.k_width == 1 => {
            let paired = b.ir.intern_encoding(EncodingKind::DotOperand(DotOperand { k_width: 2, ..operand }));
            b.in_encoding(part, paired)
        }
        _ => part,
    }
}
