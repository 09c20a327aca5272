//! Logic, shifts, bit fields and moves.

use super::unknown;
use crate::sim::decoder::{Decoder, Fit, lanewise, pure};
use crate::sim::program::Action;
use crate::sim::syntax::Operand;
use crate::sim::types::{B32, Space, Type, field, low_bits, sign_extend};
use crate::sim::{Result, ensure};

pub fn decode(d: &mut Decoder) -> Result<Action> {
    let ty = d.ty()?;
    let bits = ty.bits();
    match d.mnemonic {
        "and" => d.map(ty, [ty; 2], |[a, b]| a & b),
        "or" => d.map(ty, [ty; 2], |[a, b]| a | b),
        "xor" => d.map(ty, [ty; 2], |[a, b]| a ^ b),
        "not" => d.map(ty, [ty], |[a]| !a),
        "cnot" => d.map(ty, [ty], |[a]| (a == 0).into()),
        "lop3" => {
            d.signature(ty, [ty; 3])?;
            let table = d.immediate()?;
            lanewise(move |[a, b, c]| {
                let select = |value: u64, wanted: u32| if wanted != 0 { value } else { !value };
                let minterms = (0..8).filter(|row| table >> row & 1 == 1);
                minterms.fold(0, |result, row| result | select(a, row & 4) & select(b, row & 2) & select(c, row & 1))
            })
        }
        "shl" => d.map(ty, [ty, B32], |[a, count]| a.unbounded_shl(count as u32)),
        "shr" if ty.is_signed() => {
            d.map(ty, [ty, B32], move |[a, count]| (sign_extend(a, bits) >> count.min(63)) as u64)
        }
        "shr" => d.map(ty, [ty, B32], |[a, count]| a.unbounded_shr(count as u32)),
        "shf" => {
            let (left, limit) = (d.one_of(&["l", "r"])? == "l", count_limiter(d)?);
            d.map(ty, [ty, ty, B32], move |[low, high, count]| {
                (high << 32 | low) >> if left { 32 - limit(count) } else { limit(count) }
            })
        }
        "bfe" => d.map(ty, [ty, B32, B32], move |[a, position, length]| {
            let (position, length) = (position as u8, u32::from(length as u8).min(64));
            match (length, ty.is_signed()) {
                (0, _) => 0,
                (_, true) => sign_extend((sign_extend(a, bits) >> position.min(63)) as u64, length) as u64,
                (_, false) => field(a.unbounded_shr(position.into()), 0, length),
            }
        }),
        "bfi" => d.map(ty, [ty, ty, B32, B32], |[insert, base, position, length]| {
            let place = |value: u64| value.unbounded_shl((position as u8).into());
            let mask = place(low_bits(u32::from(length as u8).min(64)));
            base & !mask | place(insert) & mask
        }),
        "bfind" => {
            let as_shift = d.flag("shiftamt");
            d.map(B32, [ty], move |[a]| {
                let magnitude = if ty.integer(a) < 0 { !ty.extend(a) } else { a };
                let position = magnitude.checked_ilog2();
                position.map_or(u32::MAX, |position| if as_shift { bits - 1 - position } else { position }).into()
            })
        }
        "bmsk" => {
            let limit = count_limiter(d)?;
            d.map(ty, [B32; 2], move |[position, length]| low_bits(limit(length)) << limit(position))
        }
        "szext" => {
            let limit = count_limiter(d)?;
            d.map(ty, [ty, B32], move |[a, length]| match limit(length) {
                length @ 1.. if ty.is_signed() => sign_extend(a, length) as u64,
                length => field(a, 0, length),
            })
        }
        "prmt" => permute(d),
        "popc" => d.map(B32, [ty], |[a]| a.count_ones().into()),
        "clz" => d.map(B32, [ty], move |[a]| (a.leading_zeros() + bits).saturating_sub(64).into()),
        "brev" => d.map(ty, [ty], move |[a]| a.reverse_bits() >> (64 - bits)),
        _ => Err(unknown()),
    }
}

/// Brings a bit count into 0..=32 as `.clamp` or `.wrap` says.
fn count_limiter(d: &mut Decoder) -> Result<impl Fn(u64) -> u32 + use<>> {
    let clamps = d.one_of(&["clamp", "wrap"])? == "clamp";
    Ok(move |count: u64| if clamps { count.min(32) as u32 } else { count as u32 % 32 })
}

fn permute(d: &mut Decoder) -> Result<Action> {
    // Each special mode picks one of four fixed selectors.
    let selectors: Option<[u64; 4]> = d.modifier(|mode| match mode {
        "f4e" => Some([0x3210, 0x4321, 0x5432, 0x6543]),
        "b4e" => Some([0x5670, 0x6701, 0x7012, 0x0123]),
        "rc8" => Some([0x0000, 0x1111, 0x2222, 0x3333]),
        "ecl" => Some([0x3210, 0x3211, 0x3222, 0x3333]),
        "ecr" => Some([0x0000, 0x1110, 0x2210, 0x3210]),
        "rc16" => Some([0x1010, 0x3232, 0x1010, 0x3232]),
        _ => None,
    });
    d.map(B32, [B32; 3], move |[a, b, selector]| {
        let selector = selectors.map_or(selector, |selectors| selectors[selector as usize % 4]);
        (0..4).fold(0, |result, index| {
            let nibble = field(selector, 4 * index, 4) as u32;
            let byte = field(b << 32 | a, nibble % 8 * 8, 8);
            result | (if nibble < 8 { byte } else { (byte >> 7) * 0xff }) << (8 * index)
        })
    })
}

pub fn mov(d: &mut Decoder) -> Result<Action> {
    let ty = d.ty()?;
    let part = |count: usize| {
        let valid = matches!(count, 1 | 2 | 4) && ty.bits() >= 8 * count as u32;
        ensure!(valid, Syntax, "{} bits do not split into {count} parts", ty.bits());
        Ok(Type::Bits(ty.bits() / count as u32))
    };
    match d.remaining() {
        [Operand::Vector(parts), _] => {
            let part = part(parts.len())?;
            d.destinations(parts.len(), part, Fit::Exact)?;
            d.source(ty)?;
            pure(move |inputs, outputs, _| {
                for (index, output) in (0..).zip(outputs) {
                    *output = inputs[0].map(|whole| whole >> (index * part.bits()));
                }
            })
        }
        [_, Operand::Vector(parts)] => {
            let part = part(parts.len())?;
            d.destination(ty)?;
            d.sources(parts.len(), part, Fit::Exact)?;
            pure(move |inputs, outputs, _| {
                outputs[0] = *inputs[0];
                for (index, input) in (1..).zip(&inputs[1..]) {
                    outputs[0]
                        .iter_mut()
                        .zip(*input)
                        .for_each(|(whole, value)| *whole |= value << (index * part.bits()));
                }
            })
        }
        [_, Operand::Offset(..)] => {
            d.destination(ty)?;
            let variable = d.operand()?;
            let offset = d.address_of(variable, Space::Generic)?.offset;
            lanewise(move |[base]| base.wrapping_add(offset))
        }
        [_, Operand::Not(_)] => {
            d.destination(ty)?;
            d.predicate()?;
            lanewise(|[a]| !a)
        }
        _ => d.map(ty, [ty], |[a]| a),
    }
}
