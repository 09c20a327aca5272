//! Instructions that exchange registers within a warp. None of them orders memory.

use super::atomic::Operation;
use super::floating::Extremum;
use crate::sim::Result;
use crate::sim::decoder::{Decoder, pure};
use crate::sim::machine::{LANES, lanes, mask_of};
use crate::sim::program::Action;
use crate::sim::types::{B32, field};

pub fn shuffle(d: &mut Decoder) -> Result<Action> {
    d.require(&["sync", "b32"])?;
    // The source lane and whether it is in range, from this lane, the operand, and the segment's mask and limit.
    let source: fn(i32, i32, i32, i32) -> (i32, bool) = match d.one_of(&["up", "down", "bfly", "idx"])? {
        "up" => |lane, operand, _, limit| (lane - operand, lane - operand >= limit),
        "down" => |lane, operand, _, limit| (lane + operand, lane + operand <= limit),
        "bfly" => |lane, operand, _, limit| (lane ^ operand, lane ^ operand <= limit),
        _ => |lane, operand, segment, limit| {
            let source = lane & segment | operand & !segment;
            (source, source <= limit)
        },
    };
    d.destination_and_predicate(B32)?;
    (0..3).try_for_each(|_| d.source(B32).map(drop))?;
    d.members()?;
    pure(move |inputs, outputs, active| {
        for lane in lanes(active) {
            let (operand, control) = (field(inputs[1][lane], 0, 5) as i32, inputs[2][lane]);
            let (clamp, segment) = (field(control, 0, 5) as i32, field(control, 8, 5) as i32);
            let (source, valid) = source(lane as i32, operand, segment, lane as i32 & segment | clamp & !segment);
            outputs[0][lane] = inputs[0][if valid { source as usize } else { lane }];
            outputs[1][lane] = valid.into();
        }
    })
}

pub fn vote(d: &mut Decoder) -> Result<Action> {
    d.require(&["sync"])?;
    let verdict: fn(u32, u32) -> u32 = match d.one_of(&["all", "any", "uni", "ballot"])? {
        "all" => |ayes, voters| (ayes == voters).into(),
        "any" => |ayes, _| (ayes != 0).into(),
        "uni" => |ayes, voters| (ayes == voters || ayes == 0).into(),
        _ => |ayes, _| ayes,
    };
    let ty = d.ty()?;
    d.destination(ty)?;
    let negated = d.predicate()?.negated;
    d.members()?;
    pure(move |inputs, outputs, active| {
        let ayes = mask_of(|lane| (inputs[0][lane] != 0) != negated);
        outputs[0] =
            inputs[1].map(|members| members as u32 & active).map(|voters| verdict(ayes & voters, voters).into());
    })
}

pub fn matching(d: &mut Decoder) -> Result<Action> {
    d.require(&["sync"])?;
    let (needs_all, ty) = (d.one_of(&["any", "all"])? == "all", d.ty()?);
    d.destination_and_predicate(B32)?;
    d.source(ty)?;
    d.members()?;
    pure(move |inputs, outputs, active| {
        for lane in lanes(active) {
            let members = inputs[1][lane] as u32 & active;
            let equal = members & mask_of(|other| inputs[0][other] == inputs[0][lane]);
            outputs[0][lane] = if needs_all && equal != members { 0 } else { equal.into() };
            outputs[1][lane] = (equal == members).into();
        }
    })
}

pub fn reduce(d: &mut Decoder) -> Result<Action> {
    d.require(&["sync"])?;
    let (operation, ty) = (Operation::decode(d)?, d.ty()?);
    let is_min = operation == Operation::Min;
    let extremum = ty.format().map(|format| Extremum { format, is_min, keeps_nan: d.flag("NaN") });
    let magnitude = ty.format().filter(|_| d.flag("abs")).map_or(u64::MAX, |format| !format.sign_bit());
    let combine = move |a, b| extremum.map_or_else(|| operation.apply(ty, a, b), |extremum| extremum.of(a, b));
    d.signature(ty, [ty])?;
    d.members()?;
    pure(move |inputs, outputs, active| {
        for lane in lanes(active) {
            let values = lanes(inputs[1][lane] as u32 & active).map(|member| inputs[0][member] & magnitude);
            outputs[0][lane] = values.reduce(combine).unwrap_or(0);
        }
    })
}

pub fn elect(d: &mut Decoder) -> Result<Action> {
    d.require(&["sync"])?;
    d.destination_and_predicate(B32)?;
    d.members()?;
    pure(|inputs, outputs, active| {
        for lane in lanes(active) {
            let leader = (inputs[0][lane] as u32 & active).trailing_zeros();
            (outputs[0][lane], outputs[1][lane]) = (leader.into(), (leader as usize == lane).into());
        }
    })
}

pub fn active_mask(d: &mut Decoder) -> Result<Action> {
    d.require(&["b32"])?;
    d.destination(B32)?;
    pure(|_, outputs, active| outputs[0] = [active.into(); LANES])
}
