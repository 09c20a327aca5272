//! The libdevice functions that the hardware has. The others have become formulas by now.

use warploom_dialect::libdevice::{self, Direction, Number, Operation, Rounded};
use warploom_dialect::ops::ExternElementwise;

use super::{Lowerer, Result};
use crate::ptx::{BinaryOp, Class, Expr, Function, Reg, Round, TernaryOp, Ty, UnaryOp};

impl Lowerer<'_> {
    pub(super) fn call_libdevice(&mut self, op: ExternElementwise) -> Result {
        match op.function(self.ir)? {
            libdevice::Function::Rounded(call) => self.map(*op, |f, x| rounded(f, call, x)),
            libdevice::Function::ReverseBits => {
                self.map(*op, |f, x| f.unary(UnaryOp::ReverseBits, f.class(x[0]).untyped(), x[0]))
            }
            libdevice::Function::MulHi => {
                self.map(*op, |f, x| f.binary(BinaryOp::MulHigh, f.class(x[0]).int(true), x[0], x[1]))
            }
            libdevice::Function::Popc => self.map(*op, |f, x| count_ones(f, x[0])),
            libdevice::Function::Clz => self.map(*op, |f, x| leading_zeros(f, x[0])),
            libdevice::Function::Ffs => self.map(*op, |f, x| first_set_bit(f, x[0])),
            libdevice::Function::PermuteBytes => self.map(*op, |f, x| {
                // To `prmt`, the top bit of a digit asks for the byte's sign.
                let selector = f.logic_const(BinaryOp::And, x[2], 0x7777);
                f.ternary(TernaryOp::Permute, Ty::B32, [x[0], x[1], selector])
            }),
            _ => return Err(self.unsupported(*op, "")),
        }
        Ok(())
    }
}

fn count_ones(f: &mut Function, x: Reg) -> Reg {
    if f.class(x) == Class::B32 {
        return f.unary(UnaryOp::CountOnes, Ty::B32, x);
    }
    let [low, high] = [false, true].map(|high| f.half(x, high)).map(|half| count_ones(f, half));
    f.add(low, high)
}

fn leading_zeros(f: &mut Function, x: Reg) -> Reg {
    if f.class(x) == Class::B32 {
        return f.unary(UnaryOp::LeadingZeros, Ty::B32, x);
    }
    let [low, high] = [false, true].map(|high| f.half(x, high));
    let (in_low, in_high) = (leading_zeros(f, low), leading_zeros(f, high));
    let (is_high_empty, past_high) = (f.none_set(high, u32::MAX.into()), f.add_const(in_low, 32));
    f.select(is_high_empty, past_high, in_high)
}

/// Counts from 1. Zero has none, and gives 0.
fn first_set_bit(f: &mut Function, x: Reg) -> Reg {
    let ones = f.class(x).ones();
    let less_one = f.add_const(x, ones);
    let up_to_first = f.logic(BinaryOp::Xor, x, less_one);
    let (is_zero, zero, position) = (f.none_set(x, ones), f.word(0), count_ones(f, up_to_first));
    f.select(is_zero, zero, position)
}

fn rounded(f: &mut Function, Rounded { operation, direction, from, to }: Rounded, x: &[Reg]) -> Reg {
    let (to_float, to_integer) = match direction {
        Direction::NearestEven => (Round::Nearest, Round::IntegerNearest),
        Direction::Zero => (Round::Zero, Round::IntegerZero),
        Direction::Down => (Round::Down, Round::IntegerDown),
        Direction::Up => (Round::Up, Round::IntegerUp),
    };
    let round = if to.is_float() { to_float } else { to_integer };
    match operation {
        Operation::Convert => f.convert(ty(to), ty(from), round, x[0]),
        _ => f.intern(Expr::Rounded(operation, round, ty(to), std::array::from_fn(|i| x[i.min(x.len() - 1)]))),
    }
}

fn ty(number: Number) -> Ty {
    match number {
        Number::Float(32) => Ty::F32,
        Number::Float(_) => Ty::F64,
        Number::Signed(bits) => Class::holding(bits).int(true),
        Number::Unsigned(bits) => Class::holding(bits).int(false),
    }
}
