//! `atom` and `red`.

use super::floating::Extremum;
use super::load_store::Transfer;
use crate::sim::decoder::{Decoder, Fit, effect};
use crate::sim::float::{self, Exact, Format, Rounding};
use crate::sim::machine::{Context, Kind, LANES, Place, Version, lanes};
use crate::sim::program::{Action, Flow};
use crate::sim::types::{B64, Type, field, from_bytes};
use crate::sim::{Result, fault};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Add,
    Min,
    Max,
    And,
    Or,
    Xor,
    Increment,
    Decrement,
    Exchange,
}

impl Operation {
    pub fn decode(d: &mut Decoder) -> Result<Self> {
        let operation = d.modifier(|name| match name {
            "add" => Some(Self::Add),
            "min" => Some(Self::Min),
            "max" => Some(Self::Max),
            "and" => Some(Self::And),
            "or" => Some(Self::Or),
            "xor" => Some(Self::Xor),
            "inc" => Some(Self::Increment),
            "dec" => Some(Self::Decrement),
            "exch" => Some(Self::Exchange),
            _ => None,
        });
        operation.ok_or_else(|| fault!(Syntax, "the operation is missing"))
    }

    pub fn apply(self, ty: Type, old: u64, value: u64) -> u64 {
        match (self, ty) {
            (Self::Exchange, _) => value,
            (_, Type::Float(format)) => self.on_floats(format, old, value),
            (_, Type::Pair(format)) => {
                let width = format.width();
                let half = |first| self.on_floats(format, field(old, first, width), field(value, first, width));
                half(0) | half(width) << width
            }
            (Self::Add, _) => old.wrapping_add(value),
            (Self::Min, _) => ty.integer(old).min(ty.integer(value)) as u64,
            (Self::Max, _) => ty.integer(old).max(ty.integer(value)) as u64,
            (Self::And, _) => old & value,
            (Self::Or, _) => old | value,
            (Self::Xor, _) => old ^ value,
            (Self::Increment, _) if old >= value => 0,
            (Self::Increment, _) => old + 1,
            (Self::Decrement, _) if old == 0 || old > value => value,
            (Self::Decrement, _) => old - 1,
        }
    }

    fn on_floats(self, format: Format, old: u64, value: u64) -> u64 {
        if self != Self::Add {
            return Extremum { format, is_min: self == Self::Min, keeps_nan: false }.of(old, value);
        }
        Exact::sum(format.decode(old), format.decode(value), Rounding::NearestEven).round(format, Rounding::NearestEven)
    }
}

pub fn decode(d: &mut Decoder) -> Result<Action> {
    let Transfer { space, ty, count, ordering, has_policy } = Transfer::decode(d)?;
    let flushes = !d.flag("noftz") && ty == Type::Float(float::F32);
    let compares = d.flag("cas");
    let operation = if compares { Operation::Exchange } else { Operation::decode(d)? };
    let results = if d.mnemonic == "atom" { d.destinations(count, ty, Fit::Exact)? } else { Vec::new() };
    let (address, expected) = (d.address(space)?, d.optional_source(compares, ty)?);
    let values = d.sources(count, ty, Fit::Exact)?;
    d.optional_source(has_policy, B64)?;
    effect(move |cx| {
        let addresses = cx.addresses(address)?;
        let mut olds = vec![[0; LANES]; count];
        for lane in lanes(cx.active) {
            cx.place(address.space, addresses[lane], count * ty.bytes(), count * ty.bytes())?;
            let expected = expected.map(|reg| cx.certain(reg, "an atomic").map(|row| row[lane])).transpose()?;
            for (index, &value) in values.iter().enumerate() {
                let place = cx.place(address.space, addresses[lane].wrapping_add((index * ty.bytes()) as u64), 1, 1)?;
                let value = cx.certain(value, "an atomic")?[lane];
                // Only the adder at global memory flushes subnormals.
                let flush =
                    |bits| if flushes && matches!(place, Place::Global(_)) { float::F32.flush(bits) } else { bits };
                olds[index][lane] = update(cx, place, lane, ty.bytes(), |old| match expected {
                    Some(expected) if expected != old => old,
                    _ => flush(operation.apply(ty, flush(old), flush(value))),
                })?;
            }
        }
        if let Some(ordering) = ordering {
            if !results.is_empty() {
                ordering.after_read(cx, address.space, &addresses)?;
            }
            ordering.after_write(cx, address.space, &addresses)?;
        }
        results.iter().zip(&olds).for_each(|(&result, old)| cx.write(result, old));
        Ok(if results.is_empty() { Flow::Next } else { cx.poll(&addresses) })
    })
}

/// Changes a value in memory atomically, and gives the old one.
fn update(cx: &mut Context, place: Place, lane: usize, size: usize, change: impl Fn(u64) -> u64) -> Result<u64> {
    let access = cx.access(Kind::Atomic, 1 << lane);
    match place {
        Place::Global(address) => {
            cx.observe_global((address, size), access, None)?;
            cx.device.global.update(address, size, change)
        }
        Place::Shared { block, offset } => {
            let mut bytes = [0; 8];
            cx.cluster.blocks[block].shared.load(offset, &mut bytes[..size], Version::Actual);
            let old = from_bytes(&bytes[..size]);
            let new = &change(old).to_le_bytes()[..size];
            cx.observe_shared(block, (offset, size), access, Some(new), None)?;
            cx.cluster.blocks[block].shared.store(offset, new, Version::Actual);
            Ok(old)
        }
        _ => Err(fault!(Undefined, "an atomic needs global or shared memory")),
    }
}
