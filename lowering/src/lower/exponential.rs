//! `exp` in f32.
//!
//! The hardware's `ex2` gives zero in place of a subnormal result, so `ptxas` surrounds one that must keep it with a comparison
//! and two multiplications. That is a third of all instructions in a softmax. The square of `exp(x / 2)` keeps subnormals with
//! one multiplication, which a sum fuses. But it doubles the instruction's error of 2 units in the last place, so it is only
//! taken where a larger rounding follows.

use warploom_dialect::ops::Reduce;
use warploom_dialect::{Ir, Op, OpView, Opcode, Traits, Value};
use warploom_passes::analysis::monoid::Monoid;

use crate::ptx::{BinaryOp, Function, Reg, Ty, UnaryOp};

/// A sum of this many terms is itself rounded at least three times over, in any order.
const MANY_TERMS: u32 = 8;
/// How many ops may come between an exponential and its roundings. It keeps the search short.
const MAX_FOLLOWED: usize = 32;

pub(super) fn direct(f: &mut Function, x: Reg) -> Reg {
    let exponent = scaled(f, x, std::f32::consts::LOG2_E);
    f.unary(UnaryOp::Exp2Approx, Ty::F32, exponent)
}

pub(super) fn by_squaring(f: &mut Function, x: Reg) -> Reg {
    let half_exponent = scaled(f, x, std::f32::consts::LOG2_E / 2.0);
    let root = f.unary(UnaryOp::Exp2Flushing, Ty::F32, half_exponent);
    f.binary(BinaryOp::Mul, Ty::F32, root, root)
}

fn scaled(f: &mut Function, x: Reg, factor: f32) -> Reg {
    let factor = f.word(factor.to_bits());
    f.binary(BinaryOp::Mul, Ty::F32, x, factor)
}

/// Whether `value` only ends in long sums and in roundings to 16 bits or fewer, by way of ops that keep its relative error.
pub(super) fn is_rounded_coarsely(ir: &Ir, value: Value) -> bool {
    use Opcode::*;
    let mut pending: Vec<Op> = value.users(ir).collect();
    for _ in 0..MAX_FOLLOWED {
        let Some(user) = pending.pop() else { return true };
        match user.opcode(ir) {
            Opcode::Reduce if is_long_sum(ir, self::Reduce::wrap(user)) => {}
            TruncF | FpToFp if user.result(ir).ty(ir).element_bits(ir) <= 16 => {}
            MulF | DivF | Select | Broadcast | ConvertLayout => pending.extend(user.result(ir).users(ir)),
            _ if user.has(ir, Traits::VIEW) && user.results(ir).len() == 1 => pending.extend(user.result(ir).users(ir)),
            _ => return false,
        }
    }
    false
}

fn is_long_sum(ir: &Ir, op: Reduce) -> bool {
    let is_sum = Monoid::of(ir, *op).is_some_and(|monoid| monoid.opcode == Opcode::AddF);
    is_sum && op.srcs(ir)[0].shape(ir)[op.axis(ir) as usize] >= MANY_TERMS
}
