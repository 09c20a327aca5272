//! A descriptor for tiles at any address and with any bounds, such as those of packed sequences or of experts.
//!
//! A tensor map for each program would cost more than a short loop gains by TMA. This one depends only on the stride, so a
//! thread block makes it once for all tiles of one shape. It starts at address 0, and has four dimensions that overlap:
//!
//! ```text
//! size      endless   endless   the tile's rows   the tile's columns
//! stride    1 GiB     16 bytes  stride            1 element
//! ```
//!
//! The first two coordinates spell an address. The other two clip the tile: if its last `n` rows are masked, the box
//! starts at row `n`, so that its last `n` rows are out of bounds, and the address moves back by `n` rows to make up for it.

use warploom_dialect::ops::{Flag, MakeDescriptor};
use warploom_dialect::{Ir, Opcode, Type, Value, Values};

use super::formula::{Bound, Formula, TRIP};
use super::guard::{Affine, Guard};
use super::{ENDLESS, Side, Tile, UNIT_BYTES, Window};
use crate::analysis::roots::Root;
use crate::driver::arithmetic::Arithmetic;

/// The bits of an address below those that the first coordinate gives.
const LOW_BITS: u32 = 30;
/// Each of the first two coordinates has room for as many.
const MAX_ADDRESS: i64 = 1 << (2 * LOW_BITS);

#[derive(Debug)]
pub struct Floating {
    /// The descriptor names it as its base, so that the order of accesses still knows whose bytes it moves.
    parameter: Value,
}

impl Floating {
    pub fn find(ir: &Ir, pointers: Value, bounds: &[(Bound, Side)]) -> Result<Self, &'static str> {
        // TMA cannot mask a tile's first rows. An index is seldom negative, but any other lower bound is there to cut.
        let cuts_the_start = |(bound, side): &(Bound, Side)| {
            matches!(side, Side::Start(_)) && !matches!(bound.low, Formula::Constant(_, 0))
        };
        match Root::of(ir, pointers) {
            _ if bounds.iter().any(cuts_the_start) => Err("its mask has a lower bound other than zero"),
            Root::Parameter(parameter) if parameter.ty(ir).pointee(ir).is_some() => Ok(Self { parameter }),
            _ => Err("its pointers cannot be traced to one parameter"),
        }
    }

    pub fn describe(&self, window: &Window, math: &mut Arithmetic<'_>, stride: Value) -> MakeDescriptor {
        let pointer = math.b.ir.pointer_type(window.element);
        let base = match self.parameter.ty(math.b.ir) == pointer {
            true => self.parameter,
            false => math.b.cast(Opcode::Bitcast, self.parameter, pointer),
        };
        let element_bytes = window.element.element_bytes(math.b.ir);
        let [rows, columns] = window.shape.map(i64::from);
        let sizes = [ENDLESS, ENDLESS, rows, columns].map(|size| math.number(Type::I32, size));
        let [high, low, one] = [1 << LOW_BITS, UNIT_BYTES, element_bytes]
            .map(|bytes| math.number(Type::I64, (bytes / element_bytes).into()));
        let maker = window.make_descriptor(&mut math.b, base, &sizes, &[high, low, stride, one]);
        maker.set_from_zero(math.b.ir, Flag(true));
        maker
    }
}

/// The tile's coordinates. The guard requires that its address can still be spelled once it has moved back.
pub fn locate(window: &Window, guard: &mut Guard<'_>, tile: &Tile) -> Values {
    let math = &mut guard.math;
    let (trip, zero) = (math.widened(tile.trip), math.number(Type::I64, 0));
    let mut masked = [zero; 2];
    for &(which, Affine { origin, steps }) in &tile.ends {
        let (size, change) = (math.number(Type::I64, window.shape[which].into()), math.mul(trip, steps[TRIP]));
        let left = math.add(origin, change);
        let past_the_end = math.binary(Opcode::SubI, size, left);
        let cut = math.binary(Opcode::MinSI, past_the_end, size);
        masked[which] = math.binary(Opcode::MaxSI, masked[which], cut);
    }
    // A box starts at a whole unit. A hint can let a bound cut one, which threads would then move whole too.
    let unit = i64::from(UNIT_BYTES / window.element.element_bytes(math.b.ir));
    if masked[1] != zero {
        let whole_units = math.number(Type::I64, -unit);
        masked[1] = math.binary(Opcode::AndI, masked[1], whole_units);
    }

    let (advance, rows_back) = (math.mul(trip, tile.pointers.steps[TRIP]), math.mul(masked[0], tile.stride));
    let back = math.add(rows_back, masked[1]);
    let offset = math.binary(Opcode::SubI, advance, back);
    let start = math.binary(Opcode::AddPtr, tile.pointers.origin, offset);
    let address = math.widened(start);
    let [high_shift, low_mask, low_shift] =
        [LOW_BITS, (1 << LOW_BITS) - 1, UNIT_BYTES.ilog2()].map(|number| math.number(Type::I64, number.into()));
    let (high, low_bits) =
        (math.binary(Opcode::ShrUI, address, high_shift), math.binary(Opcode::AndI, address, low_mask));
    let low = math.binary(Opcode::ShrUI, low_bits, low_shift);
    let indices = [high, low, masked[0], masked[1]].map(|wide| math.narrowed(wide));
    guard.require_below(address, MAX_ADDRESS);
    Values::from_slice(&indices)
}
