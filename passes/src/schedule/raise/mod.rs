//! Raising a tile of pointers with a rectangular mask to a block of a tensor descriptor.
//!
//! The tile's address and bounds are read as polynomials, and matched against
//!
//! ```text
//! corner + i * stride + j      where i < rows and j < columns
//! ```
//!
//! That settles it in integers that do not wrap, and that have the signs that a matrix's have. Neither can be proved,
//! so each copy gets a guard: a few scalar comparisons, for all trips of its loop at once, of what the kernel computes
//! with what the match says. Where one fails, threads copy the tile from the addresses as they were written.
//!
//! The descriptor is of one [matrix] if all tiles of the launch lie in one, and else it is [floating].

mod dead_lanes;
mod distinct;
mod floating;
mod formula;
mod guard;
mod matching;
mod matrix;
mod polynomial;
mod trips;

use warploom_dialect::ops::{For, MakeDescriptor, RunAt};
use warploom_dialect::{Builder, Dims, Ir, Op, Opcode, Position, Type, TypeKind, Value, Values};

use crate::driver::arithmetic::Arithmetic;
pub use distinct::has_distinct_addresses;
use floating::Floating;
use formula::{Bound, Formula, TRIP};
use guard::{Affine, Guard};
use matrix::Matrix;
use polynomial::{Atom, Polynomial};
pub use trips::{TripCounters, progression};

/// A tile's first coordinates, and how far they move, each stay below this. TMA's 32 bits then have room.
const MAX_START: i64 = (1 << 30) - (1 << 20);
/// The size of a dimension that no mask ends.
pub const ENDLESS: i64 = (1 << 31) - (1 << 16);
/// TMA takes a stride of up to 2^40 bytes.
const MAX_STRIDE: i64 = 1 << 36;
/// TMA's addresses and strides are multiples of this.
const UNIT_BYTES: u32 = 16;

/// A load or a store of a matrix, as a window on memory. Columns are the contiguous dimension.
#[derive(Debug)]
pub struct Window {
    /// Whether the tile's first dimension is the contiguous one.
    pub is_transposed: bool,
    /// The loop that a load is in.
    for_op: Option<For>,
    shape: [u32; 2],
    element: Type,
    pointer: Formula,
    /// Those of the mask, and the clamps.
    bounds: Vec<(Bound, Side)>,
    masks: Vec<Bound>,
    /// The bounds past which the load reads other elements than these, which nothing needs.
    clamps: Vec<Bound>,
    stride: Polynomial,
    map: Map,
    /// What can stand in for a matrix.
    alternative: Option<Floating>,
}

/// What the descriptor is of.
#[derive(Debug)]
enum Map {
    Matrix(Box<Matrix>),
    Floating(Floating),
}

/// Which edge of the rows (0) or of the columns (1) a bound is.
#[derive(Clone, Copy, Debug)]
enum Side {
    Start(usize),
    End(usize),
}

/// The tile as the kernel computes it.
struct Tile {
    /// The number of this trip, as an `i32`, and of the last, as an `i64`.
    trip: Value,
    last_trip: Value,
    stride: Value,
    pointers: Affine,
    /// For each upper bound, its dimension, and how many rows or columns it leaves.
    ends: Vec<(usize, Affine)>,
}

/// What stands for a window in the IR.
#[derive(Clone, Debug)]
pub struct Raised {
    pub descriptor: Value,
    pub indices: Values,
    /// Whether the block is the tile.
    pub guard: Value,
    trip: Value,
}

/// Has windows with the same stride and tiles use floating descriptors, which are then one tensor map.
pub fn share_maps(mut windows: Vec<&mut Window>) {
    let is_shared = |one: &Window| {
        let is_alike =
            |other: &Window| (&one.stride, one.shape, one.element) == (&other.stride, other.shape, other.element);
        windows.iter().filter(|other| is_alike(other)).count() > 1
    };
    let shared: Vec<bool> = windows.iter().map(|window| is_shared(window)).collect();
    for (window, _) in windows.iter_mut().zip(shared).filter(|&(_, is_shared)| is_shared) {
        if let Some(floating) = window.alternative.take() {
            window.map = Map::Floating(floating);
        }
    }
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

    /// Makes the descriptor as early as it can be made, and the rest before `access`.
    pub fn raise(&self, ir: &mut Ir, access: Op, trips: &mut TripCounters) -> Raised {
        let trip = self.for_op.map(|for_op| trips.of(ir, for_op));
        let (position, location) = (self.earliest_position(ir, access), access.location(ir));
        let mut math = Arithmetic::new(Builder::new(ir, position, location));
        let stride = self.stride.build(&mut math, trips);
        let maker = match &self.map {
            Map::Matrix(matrix) => matrix.describe(self, &mut math, stride, trips),
            Map::Floating(floating) => floating.describe(self, &mut math, stride),
        };

        math.b.position = Position::Before(access);
        let trip = trip.unwrap_or_else(|| math.number(Type::I32, 0));
        let (mut guard, tile) = self.guard(math, stride, trip);
        let indices = match &self.map {
            Map::Matrix(matrix) => matrix.locate(&mut guard, &tile, trips),
            Map::Floating(_) => floating::locate(self, &mut guard, &tile),
        };
        Raised { descriptor: maker.out(guard.math.b.ir), indices, guard: guard.finish(), trip }
    }

    /// Gives a `wl.load_runs` or a `wl.store_runs` the addresses of the part of the tile from `corner` on.
    pub fn locate_runs(&self, ir: &mut Ir, raised: &Raised, copy: Op, corner: [u32; 2]) {
        let (block, location) = (ir.append_block(copy.regions(ir)[0]), copy.location(ir));
        let within = [(); 2].map(|()| ir.append_arg(block, Type::I32, location));
        let b = &mut Builder::at_end(ir, block, location);
        let [row, column] = [0, 1].map(|which| {
            let start = b.int(Type::I32, corner[which].into());
            b.binary(Opcode::AddI, within[which], start)
        });
        let position = &[row, column, raised.trip];
        // Only the guard shows that a clamp may be read as a mask, so here it stays a clamp.
        let (pointer, mask) = (self.pointer.at(b, position), Bound::all_at(&self.masks, b, position));
        RunAt::build(b, pointer, mask);
    }

    /// Requires that the addresses and the bounds move along rows and columns as the match says.
    fn guard<'ir>(&self, mut math: Arithmetic<'ir>, stride: Value, trip: Value) -> (Guard<'ir>, Tile) {
        let [zero, one, minus_one] = [0, 1, -1].map(|number| math.number(Type::I64, number));
        let [last_row, last_column] = self.shape.map(|size| math.number(Type::I64, i64::from(size) - 1));
        let last_trip = self.for_op.map_or(zero, |for_op| trips::last_trip(&mut math.b, for_op));

        let mut guard = Guard::new(math, [last_row, last_column, last_trip]);
        guard.require_below(stride, MAX_STRIDE);
        self.clamps.iter().for_each(|clamp| guard.require_plain_clamp(clamp));
        // Aligned rows imply an aligned stride, unless a clamp makes them all the same row.
        if !self.clamps.is_empty() {
            let unit = UNIT_BYTES / self.element.element_bytes(guard.math.b.ir);
            let low_bits = guard.math.number(Type::I64, i64::from(unit) - 1);
            let misalignment = guard.math.binary(Opcode::AndI, stride, low_bits);
            guard.require_equal(misalignment, zero);
        }
        let pointers = guard.affine(&self.pointer);
        guard.require_equal(pointers.steps[0], stride);
        guard.require_equal(pointers.steps[1], one);
        let mut ends = Vec::new();
        for &(ref bound, side) in &self.bounds {
            let (margin, mut steps) = (guard.margin(bound), [zero; 2]);
            match side {
                Side::Start(which) => {
                    steps[which] = one;
                    guard.require_above(margin.origin, 0);
                    guard.require_above(margin.steps[TRIP], -1);
                }
                Side::End(which) => {
                    steps[which] = minus_one;
                    ends.push((which, margin));
                }
            }
            margin.steps.into_iter().zip(steps).for_each(|(step, wanted)| guard.require_equal(step, wanted));
        }
        (guard, Tile { trip, last_trip, stride, pointers, ends })
    }

    /// A descriptor whose blocks are tiles of this window, with a size of 1 in any dimensions before those two.
    fn make_descriptor(&self, b: &mut Builder<'_>, base: Value, sizes: &[Value], strides: &[Value]) -> MakeDescriptor {
        let shape: Dims = std::iter::repeat_n(1, sizes.len() - 2).chain(self.shape).collect();
        let block = b.ir.tensor_type(shape, self.element, None);
        let ty = b.ir.intern_type(TypeKind::TensorDesc(block));
        MakeDescriptor::build(b, ty, base, sizes, strides)
    }

    /// After the last of the values that the descriptor is made from. All are in the kernel's own block.
    fn earliest_position(&self, ir: &Ir, access: Op) -> Position {
        let mut atoms: Vec<Atom> = self.stride.atoms().collect();
        if let Map::Matrix(matrix) = &self.map {
            atoms.extend(matrix.atoms());
        }
        let makers = atoms.into_iter().filter_map(|atom| atom.as_scalar()?.op(ir));
        let last = makers.reduce(|a, b| if a.is_before(ir, b) { b } else { a });
        let kernel = access.ancestors(ir).find(|op| op.opcode(ir) == Opcode::Func).expect("an access is in a function");
        last.map_or(Position::Start(kernel.regions(ir)[0].entry(ir)), Position::After)
    }
}
