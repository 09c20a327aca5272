//! Raising a tile of pointers with a rectangular mask to a block of a tensor descriptor.
//!
//! The tile's address and bounds are read as polynomials, and matched against
//!
//! ```text
//! base + (row + i) * stride + (column + j)      where row + i < rows and column + j < columns
//! ```
//!
//! That settles it in integers that do not wrap, and that have the signs that a matrix's have. Neither can be proved,
//! so each copy gets a guard: a few scalar comparisons, for all trips of its loop at once, of what the kernel computes
//! with what the match says. Where one fails, threads copy the tile from the addresses as they were written.

mod formula;
mod guard;
mod matching;
mod polynomial;
mod trips;

use warploom_dialect::ops::{For, MakeDescriptor, RunAt};
use warploom_dialect::{Builder, Ir, Op, Opcode, Position, Type, TypeKind, Value};

use crate::driver::arithmetic::Arithmetic;
use formula::{Bound, Formula, TRIP};
use guard::Guard;
pub use matching::has_distinct_addresses;
use polynomial::{Atom, Polynomial};
pub use trips::{TripCounters, progression};

/// A tile's first coordinates, and how far they move, each stay below this. The copy engine's 32 bits then have room.
const MAX_START: i64 = (1 << 30) - (1 << 20);
/// The size of a dimension that no mask ends.
pub const ENDLESS: i64 = (1 << 31) - (1 << 16);
/// The copy engine takes a stride of up to 2^40 bytes.
const MAX_STRIDE: i64 = 1 << 36;

/// A load or a store of a matrix, as a window on a larger one. Columns are the contiguous dimension.
#[derive(Debug)]
pub struct Window {
    /// Whether the tile's first dimension is the contiguous one.
    pub is_transposed: bool,
    /// The loop that a load is in.
    for_op: Option<For>,
    shape: [u32; 2],
    pointer: Formula,
    bounds: Vec<(Bound, Side)>,
    base: Value,
    /// From `base`, in elements.
    offset: Polynomial,
    stride: Polynomial,
    extents: [Extent; 2],
}

/// Which edge of the rows (0) or of the columns (1) a bound is.
#[derive(Clone, Copy, Debug)]
enum Side {
    Start(usize),
    End(usize),
}

#[derive(Clone, Debug, Default)]
struct Extent {
    /// Where the tile starts.
    start: Polynomial,
    size: Option<Polynomial>,
}

/// A tile's first row or column in the first trip, and what each trip adds, as `i64`s.
#[derive(Clone, Copy)]
struct Start {
    first: Value,
    step: Value,
}

/// What stands for a window in the IR.
#[derive(Clone, Copy, Debug)]
pub struct Raised {
    pub descriptor: Value,
    pub indices: [Value; 2],
    /// Whether the block is the tile.
    pub guard: Value,
    trip: Value,
}

impl Window {
    /// The values that the tile's addresses and mask are computed from.
    pub fn scalars(&self) -> Vec<Value> {
        let mut found = Vec::new();
        for formula in self.bounds.iter().flat_map(|(bound, _)| [&bound.low, &bound.high]).chain([&self.pointer]) {
            formula.for_each_leaf(&mut |leaf| found.extend(leaf.as_scalar()));
        }
        found
    }

    /// Makes the descriptor as early as it can be made, and the rest in front of `access`.
    pub fn raise(&self, ir: &mut Ir, access: Op, trips: &mut TripCounters) -> Raised {
        let trip = self.for_op.map(|for_op| trips.of(ir, for_op));
        let (position, location) = (self.earliest_position(ir), access.location(ir));
        let mut math = Arithmetic::new(Builder::new(ir, position, location));
        let (offset, stride) = (self.offset.build(&mut math, trips), self.stride.build(&mut math, trips));
        let endless = Polynomial::constant(ENDLESS);
        let sizes =
            self.extents.each_ref().map(|extent| extent.size.as_ref().unwrap_or(&endless).build(&mut math, trips));
        let (base, one) = (math.binary(Opcode::AddPtr, self.base, offset), math.number(Type::I64, 1));
        let (shape, b) = (sizes.map(|size| math.narrowed(size)), &mut math.b);
        let element = base.ty(b.ir).pointee(b.ir).expect("the base is a pointer");
        let block = b.ir.tensor_type(self.shape[..].into(), element, None);
        let ty = b.ir.intern_type(TypeKind::TensorDesc(block));
        let descriptor = MakeDescriptor::build(b, ty, base, &shape, &[stride, one]).out(b.ir);

        math.b.position = Position::Before(access);
        let trip = trip.unwrap_or_else(|| math.number(Type::I32, 0));
        let starts = self.extents.each_ref().map(|extent| {
            let mut first = extent.start.clone();
            let step = first.take_coefficient(Atom::Position(TRIP));
            Start { first: first.build(&mut math, trips), step: step.build(&mut math, trips) }
        });
        let indices = starts.map(|Start { first, step }| {
            let [first, step] = [first, step].map(|wide| math.narrowed(wide));
            let moved = math.mul(trip, step);
            math.add(first, moved)
        });
        Raised { descriptor, indices, guard: self.guard(math, base, stride, sizes, starts), trip }
    }

    /// Gives a `wl.load_runs` or a `wl.store_runs` the addresses of the part of the tile from `corner` on.
    pub fn locate_runs(&self, ir: &mut Ir, raised: Raised, copy: Op, corner: [u32; 2]) {
        let (block, location) = (ir.append_block(copy.regions(ir)[0]), copy.location(ir));
        let within = [(); 2].map(|()| ir.append_arg(block, Type::I32, location));
        let b = &mut Builder::at_end(ir, block, location);
        let [row, column] = [0, 1].map(|which| {
            let start = b.int(Type::I32, corner[which].into());
            b.binary(Opcode::AddI, within[which], start)
        });
        let position = &[row, column, raised.trip];
        let (pointer, mut mask) = (self.pointer.at(b, position), b.int(Type::I1, 1));
        for (bound, _) in &self.bounds {
            let holds = bound.at(b, position);
            mask = b.binary(Opcode::AndI, mask, holds);
        }
        RunAt::build(b, pointer, mask);
    }

    fn guard(
        &self,
        mut math: Arithmetic<'_>,
        base: Value,
        stride: Value,
        sizes: [Value; 2],
        starts: [Start; 2],
    ) -> Value {
        let [first, step] = [starts.map(|start| start.first), starts.map(|start| start.step)].map(|[row, column]| {
            let rows = math.mul(row, stride);
            math.add(rows, column)
        });
        let corner = math.binary(Opcode::AddPtr, base, first);
        let [zero, one, minus_one] = [0, 1, -1].map(|number| math.number(Type::I64, number));
        let [last_row, last_column] = self.shape.map(|size| math.number(Type::I64, i64::from(size) - 1));
        let last_trip = self.for_op.map_or(zero, |for_op| trips::last_trip(&mut math.b, for_op));

        let mut guard = Guard::new(math, [last_row, last_column, last_trip]);
        guard.require_below(stride, MAX_STRIDE);
        for (size, Start { first, step }) in sizes.into_iter().zip(starts) {
            guard.require_above(size, 0);
            guard.require_i32(size);
            let moved = guard.math.mul(step, last_trip);
            [first, step, moved].into_iter().for_each(|number| guard.require_below(number, MAX_START));
        }
        let pointers = guard.affine(&self.pointer);
        let [first, corner] =
            [pointers.origin, corner].map(|pointer| guard.math.b.cast(Opcode::PtrToInt, pointer, Type::I64));
        guard.require_equal(first, corner);
        pointers
            .steps
            .into_iter()
            .zip([stride, one, step])
            .for_each(|(step, wanted)| guard.require_equal(step, wanted));
        for &(ref bound, side) in &self.bounds {
            let (margin, mut steps) = (guard.margin(bound), [zero; 3]);
            match side {
                Side::Start(which) => {
                    (steps[which], steps[TRIP]) = (one, margin.steps[TRIP]);
                    guard.require_above(margin.origin, 0);
                    guard.require_above(margin.steps[TRIP], -1);
                }
                Side::End(which) => {
                    (steps[which], steps[TRIP]) =
                        (minus_one, guard.math.binary(Opcode::SubI, zero, starts[which].step));
                    let left = guard.math.binary(Opcode::SubI, sizes[which], starts[which].first);
                    guard.require_equal(margin.origin, left);
                }
            }
            margin.steps.into_iter().zip(steps).for_each(|(step, wanted)| guard.require_equal(step, wanted));
        }
        guard.finish()
    }

    /// Behind the last of the values that the descriptor is made from. All are in the kernel's own block.
    fn earliest_position(&self, ir: &Ir) -> Position {
        let makers = self.fixed_atoms().filter_map(|atom| atom.as_scalar()?.op(ir));
        let last = makers.reduce(|a, b| if a.is_before(ir, b) { b } else { a });
        last.map_or(Position::after_definition(ir, self.base), Position::After)
    }

    fn fixed_atoms(&self) -> impl Iterator<Item = Atom> {
        let sizes = self.extents.iter().flat_map(|extent| &extent.size);
        sizes.chain([&self.offset, &self.stride]).flat_map(Polynomial::atoms).chain([Atom::Scalar(self.base)])
    }
}
