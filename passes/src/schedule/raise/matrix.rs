//! A descriptor of the one matrix that all tiles of a launch lie in.
//!
//! ```text
//! base + (row + i) * stride + (column + j)      where row + i < rows and column + j < columns
//! ```
//!
//! A tile's coordinates are then its row and its column, and range checks know the bytes of the whole matrix.

use warploom_dialect::ops::MakeDescriptor;
use warploom_dialect::{Ir, Opcode, Type, Value, Values};

use super::formula::{Bound, TRIP};
use super::guard::Guard;
use super::polynomial::{Atom, Polynomial, Product};
use super::{ENDLESS, MAX_START, Side, Tile, TripCounters, Window};
use crate::analysis::axis::AxisAnalysis;
use crate::analysis::invariants::Invariants;
use crate::driver::arithmetic::Arithmetic;

/// A program's number times at most this is taken for its tile's column. A larger step is one between matrices.
const MAX_COLUMN_STEP: i64 = 1024;

#[derive(Debug)]
pub struct Matrix {
    base: Value,
    /// From `base`, in elements.
    offset: Polynomial,
    extents: [Extent; 2],
}

#[derive(Clone, Debug, Default)]
struct Extent {
    /// Where the tile starts.
    start: Polynomial,
    size: Option<Polynomial>,
}

impl Matrix {
    /// `corner` is the address of a tile's first element.
    pub fn find(
        ir: &Ir,
        invariants: &Invariants,
        bounds: &[(Bound, Side)],
        corner: Polynomial,
        stride: &Polynomial,
    ) -> Option<Self> {
        let mut extents = <[Extent; 2]>::default();
        for (bound, side) in bounds {
            if let &Side::End(which) = side {
                extents[which].size.is_none().then_some(())?;
                extents[which] = Extent::within(ir, bound, which)?;
            }
        }
        let [rows, columns] = &mut extents;
        let is_pointer = |value: &Value| value.ty(ir).pointee(ir).is_some();
        let base = corner.atoms().filter_map(Atom::as_scalar).find(is_pointer)?;
        let known = rows.start.times(stride)?.plus(&columns.start)?.plus(&Polynomial::atom(Atom::Scalar(base)))?;
        let mut offset = corner.minus(&known)?;

        // Where no bound has fixed a start, it takes the terms that vary.
        let is_invariant = |atom: &Atom| atom.as_scalar().is_some_and(|value| invariants.contains(value));
        let varies = |product: &Product, coefficient: i64| coefficient > 0 && !product.iter().all(is_invariant);
        if rows.size.is_none() {
            rows.start = offset.take_multiples(stride, varies);
        }
        if columns.size.is_none() {
            columns.start = offset.take(|product, coefficient| {
                let is_a_trip = product.iter().any(|atom| atom.as_scalar().is_none());
                varies(product, coefficient) && (is_a_trip || product.len() == 1 && coefficient <= MAX_COLUMN_STEP)
            });
        }
        Some(Self { base, offset, extents }).filter(|matrix| matrix.atoms().all(|atom| is_invariant(&atom)))
    }

    /// What the descriptor is made from, beside the stride.
    pub fn atoms(&self) -> impl Iterator<Item = Atom> {
        let sizes = self.extents.iter().flat_map(|extent| &extent.size);
        sizes.chain([&self.offset]).flat_map(Polynomial::atoms).chain([Atom::Scalar(self.base)])
    }

    /// Whether a tile's columns start at a multiple of `unit`. TMA stores whole units, so for a store they must end at one.
    pub fn is_aligned(&self, axis: &AxisAnalysis, unit: u32, is_stored: bool) -> bool {
        let Extent { start, size } = &self.extents[1];
        size.iter().filter(|_| is_stored).chain([start]).all(|columns| is_multiple(axis, columns, unit))
    }

    pub fn describe(
        &self,
        window: &Window,
        math: &mut Arithmetic<'_>,
        stride: Value,
        trips: &mut TripCounters,
    ) -> MakeDescriptor {
        let (base, sizes) = self.build(math, trips);
        let (one, sizes) = (math.number(Type::I64, 1), sizes.map(|size| math.narrowed(size)));
        window.make_descriptor(&mut math.b, base, &sizes, &[stride, one])
    }

    /// The tile's coordinates. The guard requires that they fit, and that they name the kernel's addresses and bounds.
    pub fn locate(&self, guard: &mut Guard<'_>, tile: &Tile, trips: &mut TripCounters) -> Values {
        let (base, sizes) = self.build(&mut guard.math, trips);
        let starts = self.extents.each_ref().map(|extent| {
            let mut first = extent.start.clone();
            let step = first.take_coefficient(Atom::Position(TRIP));
            [first, step].map(|part| part.build(&mut guard.math, trips))
        });
        for (size, [first, step]) in sizes.into_iter().zip(starts) {
            guard.require_above(size, 0);
            guard.require_i32(size);
            let moved = guard.math.mul(step, tile.last_trip);
            [first, step, moved].into_iter().for_each(|number| guard.require_below(number, MAX_START));
        }
        let [offset, advance] = [0, 1].map(|part| {
            let rows = guard.math.mul(starts[0][part], tile.stride);
            guard.math.add(rows, starts[1][part])
        });
        let corner = guard.math.binary(Opcode::AddPtr, base, offset);
        let [written, corner] = [tile.pointers.origin, corner].map(|pointer| guard.math.widened(pointer));
        guard.require_equal(written, corner);
        guard.require_equal(tile.pointers.steps[TRIP], advance);
        for &(which, margin) in &tile.ends {
            let ([first, step], zero) = (starts[which], guard.math.number(Type::I64, 0));
            let [left, shrinkage] =
                [(sizes[which], first), (zero, step)].map(|(from, taken)| guard.math.binary(Opcode::SubI, from, taken));
            guard.require_equal(margin.origin, left);
            guard.require_equal(margin.steps[TRIP], shrinkage);
        }

        let coordinate = |start: [Value; 2]| {
            let [first, step] = start.map(|wide| guard.math.narrowed(wide));
            let moved = guard.math.mul(tile.trip, step);
            guard.math.add(first, moved)
        };
        starts.into_iter().map(coordinate).collect()
    }

    /// The matrix's first element, and its sizes as `i64`s.
    fn build(&self, math: &mut Arithmetic<'_>, trips: &mut TripCounters) -> (Value, [Value; 2]) {
        let (offset, endless) = (self.offset.build(math, trips), Polynomial::constant(ENDLESS));
        let sizes = self.extents.each_ref().map(|extent| extent.size.as_ref().unwrap_or(&endless).build(math, trips));
        (math.binary(Opcode::AddPtr, self.base, offset), sizes)
    }
}

impl Extent {
    /// Of what an upper bound leaves of a dimension, the terms that add are its size, and the others the tile's start.
    fn within(ir: &Ir, bound: &Bound, which: usize) -> Option<Self> {
        let [low, high] = Polynomial::sides(ir, bound)?;
        let mut left = high.minus(&low)?;
        left.take_coefficient(Atom::Position(which));
        let size = left.take(|_, coefficient| coefficient > 0);
        Some(Self { start: Polynomial::default().minus(&left)?, size: Some(size) })
    }
}

fn is_multiple(axis: &AxisAnalysis, number: &Polynomial, divisor: u32) -> bool {
    number.terms().all(|(product, coefficient)| {
        let scalars = product.iter().filter_map(|atom| atom.as_scalar());
        let twos: u32 = scalars.map(|value| axis.of(value).element_divisibility().trailing_zeros()).sum();
        twos + coefficient.trailing_zeros() >= divisor.ilog2()
    })
}
