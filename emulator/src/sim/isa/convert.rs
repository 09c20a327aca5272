//! `cvt`.

use super::floating::Mode;
use crate::sim::decoder::{Decoder, Fit, lanewise};
use crate::sim::float::{self, Exact, Format};
use crate::sim::program::Action;
use crate::sim::types::{B32, Type, field};
use crate::sim::{Result, ensure, fault};

pub fn cvt(d: &mut Decoder) -> Result<Action> {
    if d.flag("pack") {
        return pack(d);
    }
    let (to, from) = (d.ty()?, d.ty()?);
    let (destination, source) = (d.operand()?, d.operand()?);
    d.write(destination, to, Fit::OrWider)?;
    d.read(source, from, Fit::OrWider)?;
    let to_integer = d.rounding("i");
    match (to.format(), from.format()) {
        (None, None) if d.flag("sat") => lanewise(move |[a]| to.saturate(from.integer(a))),
        (None, None) => lanewise(move |[a]| to.extend(from.extend(a))),
        (Some(format), None) => {
            let mode = Mode::decode(d);
            lanewise(move |[a]| mode.finish(format, Exact::integer(from.integer(a)).round(format, mode.rounding)))
        }
        (None, Some(format)) => {
            let rounding = to_integer.ok_or_else(|| fault!(Syntax, "expected .rni, .rzi, .rmi or .rpi"))?;
            let mode = Mode::decode(d);
            let from_nan = if format == float::F64 || to.bits() == 64 { to.extend(1 << (to.bits() - 1)) } else { 0 };
            lanewise(move |[a]| match rounding.to_integer(mode.input(format, a)) {
                value if value.is_nan() => from_nan,
                value => to.saturate(value as i128),
            })
        }
        (Some(to_format), Some(from_format)) => {
            let (mode, finite) = (Mode::decode(d), d.flag("satfinite"));
            // `.ftz` acts on f32 values alone.
            let mode_for = |format: Format| mode.flushing(mode.flush && format == float::F32);
            let (input, output) = (mode_for(from_format), mode_for(to_format));
            let convert = move |bits| {
                let value = input.input(from_format, bits);
                let value = to_integer.map_or(value, |rounding| rounding.to_integer(value));
                output.finish(to_format, to_format.encode(value, mode.rounding, finite))
            };
            let (to_width, from_width) = (to_format.width(), from_format.width());
            match (to, from) {
                (Type::Pair(_), Type::Pair(_)) => {
                    lanewise(move |[a]| convert(a) | convert(a >> from_width) << to_width)
                }
                (Type::Pair(_), _) => {
                    d.source(from)?;
                    lanewise(move |[high, low]| convert(low) | convert(high) << to_width)
                }
                (_, Type::Pair(_)) => Err(fault!(Syntax, "a pair converts only to a pair")),
                _ => lanewise(move |[a]| convert(a)),
            }
        }
    }
}

/// `cvt.pack.sat`: two saturated integers, above which go the low bits of a third operand.
fn pack(d: &mut Decoder) -> Result<Action> {
    d.require(&["sat"])?;
    let (to, from) = (d.ty()?, d.ty()?);
    let bits = to.bits();
    ensure!(bits <= 16 && to.format().is_none(), Syntax, "expected an integer type of 8 or 16 bits");
    let narrow = move |value| field(to.saturate(from.integer(value)), 0, bits);
    if d.flag("b32") {
        d.map(B32, [B32; 3], move |[a, b, c]| narrow(b) | narrow(a) << bits | c << (2 * bits))
    } else {
        d.map(B32, [B32; 2], move |[a, b]| narrow(b) | narrow(a) << bits)
    }
}
