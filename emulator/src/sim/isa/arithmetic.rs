//! Integer arithmetic.

use super::unknown;
use crate::sim::decoder::{Decoder, in_each_lane, pure};
use crate::sim::machine::LANES;
use crate::sim::program::Action;
use crate::sim::types::{B32, Type, field};
use crate::sim::{Result, ensure};

pub fn decode(d: &mut Decoder, ty: Type) -> Result<Action> {
    let int = move |value| ty.integer(value);
    let (mnemonic, is_short, least) = (d.mnemonic, ty == Type::Signed(16), 1 << (ty.bits() - 1));
    match mnemonic {
        "add" | "sub" | "mad" | "addc" | "subc" | "madc" if d.flag("cc") => with_carry(d, ty, true),
        "addc" | "subc" | "madc" => with_carry(d, ty, false),
        "add" if d.flag("sat") => d.map(ty, [ty; 2], move |[a, b]| ty.saturate(int(a) + int(b))),
        "sub" if d.flag("sat") => d.map(ty, [ty; 2], move |[a, b]| ty.saturate(int(a) - int(b))),
        "add" => d.map(ty, [ty; 2], |[a, b]| a.wrapping_add(b)),
        "sub" if is_short => negation(d, ty, [0, least], |[a, b]| a.wrapping_sub(b)),
        "sub" => d.map(ty, [ty; 2], |[a, b]| a.wrapping_sub(b)),
        "mul" | "mad" | "mul24" | "mad24" => multiply(d, ty),
        // The manual leaves division by zero to the machine, which gives all ones.
        "div" => d.map(ty, [ty; 2], move |[a, b]| int(a).checked_div(int(b)).unwrap_or(-1) as u64),
        "rem" => d.map(ty, [ty; 2], move |[a, b]| int(a).checked_rem(int(b)).unwrap_or(-1) as u64),
        "abs" => negation(d, ty, [least], move |[a]| int(a).unsigned_abs() as u64),
        "neg" if is_short => negation(d, ty, [least], |[a]| a.wrapping_neg()),
        "neg" => d.map(ty, [ty], |[a]| a.wrapping_neg()),
        "sad" => d.map(ty, [ty; 3], move |[a, b, c]| c.wrapping_add(int(a).abs_diff(int(b)) as u64)),
        "min" | "max" => {
            let (is_min, floor) = (d.mnemonic == "min", if d.flag("relu") { 0 } else { i128::MIN });
            d.map(ty, [ty; 2], move |[a, b]| int(if (int(a) < int(b)) == is_min { a } else { b }).max(floor) as u64)
        }
        "dp4a" => {
            let byte = |ty: Type| if ty.is_signed() { Type::Signed(8) } else { Type::Unsigned(8) };
            let (left, right) = (byte(ty), byte(d.ty()?));
            d.map(B32, [B32; 3], move |[a, b, c]| {
                let product = |index: u32| left.extend(a >> (8 * index)).wrapping_mul(right.extend(b >> (8 * index)));
                (0..4).map(product).fold(c, u64::wrapping_add)
            })
        }
        _ => Err(unknown()),
    }
}

fn negation<const N: usize>(
    d: &mut Decoder,
    ty: Type,
    overflowing: [u64; N],
    compute: impl Fn([u64; N]) -> u64 + 'static,
) -> Result<Action> {
    d.signature(ty, [ty; N])?;
    Ok(Action::Negation { compute: in_each_lane(compute), overflowing: overflowing.into() })
}

fn multiply(d: &mut Decoder, ty: Type) -> Result<Action> {
    let (factor, high_shift) = match (d.mnemonic.ends_with("24"), ty.is_signed()) {
        (false, _) => (ty, ty.bits()),
        (true, true) => (Type::Signed(24), 16),
        (true, false) => (Type::Unsigned(24), 16),
    };
    let low = move |a, b| factor.extend(a).wrapping_mul(factor.extend(b));
    let high = move |a, b| (factor.integer(a).wrapping_mul(factor.integer(b)) >> high_shift) as u64;
    let part = d.one_of(&["lo", "hi", "wide"])?;
    let result = if part == "wide" { Type::Bits(2 * ty.bits()) } else { ty };
    ensure!(result.bits() <= 64, Syntax, "there is no wide product of 64-bit numbers");
    match (d.mnemonic.starts_with("mad"), part) {
        (false, "hi") => d.map(result, [ty; 2], move |[a, b]| high(a, b)),
        (false, _) => d.map(result, [ty; 2], move |[a, b]| low(a, b)),
        (true, "hi") => d.map(result, [ty, ty, result], move |[a, b, c]| high(a, b).wrapping_add(c)),
        (true, _) => d.map(result, [ty, ty, result], move |[a, b, c]| low(a, b).wrapping_add(c)),
    }
}

/// Extended-precision arithmetic. After a subtraction the flag is a borrow.
fn with_carry(d: &mut Decoder, ty: Type, sets_carry: bool) -> Result<Action> {
    let (takes_carry, subtracts, bits) = (d.mnemonic.ends_with('c'), d.mnemonic.starts_with("sub"), ty.bits());
    let product_shift = match d.mnemonic.starts_with("mad") {
        true => Some(if d.one_of(&["lo", "hi"])? == "hi" { bits } else { 0 }),
        false => None,
    };
    d.signature(ty, [ty; 2])?;
    d.optional_source(product_shift.is_some(), ty)?;
    d.use_carry(takes_carry, sets_carry);
    pure(move |inputs, outputs, _| {
        for lane in 0..LANES {
            let (a, b) = (inputs[0][lane], inputs[1][lane]);
            let product = |shift| field((ty.integer(a).wrapping_mul(ty.integer(b)) >> shift) as u64, 0, bits);
            let (a, b) = product_shift.map_or((a, b), |shift| (product(shift), inputs[2][lane]));
            let b = i128::from(b) + if takes_carry { inputs[inputs.len() - 1][lane].into() } else { 0 };
            let result = i128::from(a) + if subtracts { -b } else { b };
            outputs[0][lane] = result as u64;
            if sets_carry {
                outputs[1][lane] = (result >> bits) as u64;
            }
        }
    })
}
