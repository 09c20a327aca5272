//! Finding the window that a load or a store goes through, or why there is none.

use warploom_dialect::ops::{Load, Store};
use warploom_dialect::{Ir, Op, Opcode, Value};

use super::formula::{Bound, Reader, TRIP};
use super::polynomial::{Atom, Polynomial, Product};
use super::{Extent, Side, Window};
use crate::analysis::axis::AxisAnalysis;
use crate::analysis::invariants::Invariants;

const UNIT_BYTES: u32 = 16;
/// A program's number times at most this is taken for its tile's column. A larger step is one between matrices.
const MAX_COLUMN_STEP: i64 = 1024;

const NOT_AFFINE: &str = "its addresses are not a base plus row times stride plus column; if a remainder keeps an \
                          index in bounds, mask the edges instead";
const NOT_RECTANGULAR: &str = "its mask is not one upper bound on the rows and one on the columns";

type Matched<T> = Result<T, &'static str>;

impl Window {
    pub fn find(ir: &Ir, axis: &AxisAnalysis, invariants: &Invariants, access: Op) -> Matched<Self> {
        let (pointers, mask) = plain_access(ir, access)?;
        let unit = UNIT_BYTES / pointers.element(ir).pointee(ir).map_or(1, |pointee| pointee.element_bytes(ir));
        let &[first, second] = pointers.shape(ir) else { return Err("it is not of a matrix") };
        let contiguous = [1, 0].into_iter().find(|&dim| axis.access_width(ir, pointers, mask, dim) == unit);
        let unaligned = "16 bytes at a time are not known to be consecutive, aligned and under one mask value";
        let is_transposed = contiguous.ok_or(unaligned)? == 0;
        let (shape, positions) = if is_transposed { ([second, first], [1, 0]) } else { ([first, second], [0, 1]) };

        let for_op = access.parent(ir).and_then(|parent| parent.view(ir)).filter(|_| access.opcode(ir) == Opcode::Load);
        let (mut reader, positions) = (Reader::new(ir, for_op), positions.map(Some));
        let pointer = reader.formula(pointers, positions[..].into()).ok_or(NOT_AFFINE)?;
        let bounds = mask.map_or(Some(Vec::new()), |mask| reader.bounds(mask, positions[..].into()));
        let mut extents = <[Extent; 2]>::default();
        let sided = |bound: Bound| Some((side_of(ir, &bound, &mut extents)?, bound)).map(|(side, bound)| (bound, side));
        let bounds = bounds.and_then(|bounds| bounds.into_iter().map(sided).collect()).ok_or(NOT_RECTANGULAR)?;

        let address = Polynomial::of(ir, &pointer).ok_or(NOT_AFFINE)?;
        let (base, offset, stride) = split_address(ir, invariants, address, &mut extents).ok_or(NOT_AFFINE)?;
        let window = Self { is_transposed, for_op, shape, pointer, bounds, base, offset, stride, extents };
        if !window.fixed_atoms().all(|atom| atom == Atom::Position(TRIP) || is_early(ir, atom)) {
            return Err("the base, the sizes or the stride of its matrix change in a loop or a conditional");
        }
        if window.fixed_atoms().any(|atom| atom == Atom::Position(TRIP)) {
            return Err("it does not move forwards through one matrix as its loop goes on");
        }
        let Extent { start, size } = &window.extents[1];
        let stored_size = size.iter().filter(|_| access.opcode(ir) == Opcode::Store);
        let is_aligned = stored_size.chain([start]).all(|columns| is_multiple(axis, columns, unit));
        if is_aligned { Ok(window) } else { Err("its columns are not known to start and end at multiples of 16 bytes") }
    }
}

/// Whether no two elements of a vector or a matrix of pointers are equal, because its steps are constants that nest.
pub fn has_distinct_addresses(ir: &Ir, pointers: Value) -> bool {
    let shape = pointers.shape(ir);
    let formula = Reader::new(ir, None).formula(pointers, (0..shape.len()).map(Some).collect());
    let Some(mut address) = formula.filter(|_| shape.len() <= 2).and_then(|formula| Polynomial::of(ir, &formula))
    else {
        return false;
    };
    let step_along =
        |dim: usize| Some((address.take_coefficient(Atom::Position(dim)).as_constant()?.unsigned_abs(), shape[dim]));
    let steps: Option<Vec<(u64, u32)>> = (0..shape.len()).filter(|&dim| shape[dim] > 1).map(step_along).collect();
    let Some(mut steps) = steps else { return false };
    steps.sort_unstable();
    // Offsets may wrap in 32 bits, which keeps them distinct only while all of them span less than that.
    let span =
        steps.into_iter().try_fold(1, |span, (step, size)| step.checked_mul(size.into()).filter(|_| step >= span));
    span.is_some_and(|span| span < 1 << 31)
}

fn plain_access(ir: &Ir, access: Op) -> Matched<(Value, Option<Value>)> {
    let (pointers, mask, moved) = match (access.view::<Load>(ir), access.view::<Store>(ir)) {
        (Some(load), _) if load.other(ir).is_some_and(|other| other.constant_bits(ir) != Some(0)) => {
            return Err("it fills masked elements with something other than zero");
        }
        (Some(load), _) => (load.ptr(ir), load.mask(ir), load.out(ir)),
        (_, Some(store)) => (store.ptr(ir), store.mask(ir), store.value(ir)),
        _ => return Err("it is no load or store"),
    };
    let is_number = moved.element(ir).pointee(ir).is_none() && moved.ty(ir).element_bits(ir) >= 8;
    if is_number { Ok((pointers, mask)) } else { Err("its elements are booleans or pointers") }
}

/// Of what is left of a dimension, the terms that add make its size, and those that take away are the tile's start.
fn side_of(ir: &Ir, bound: &Bound, extents: &mut [Extent; 2]) -> Option<Side> {
    let slack = Polynomial::constant((!bound.is_strict).into());
    let mut margin = Polynomial::of(ir, &bound.high)?.minus(&Polynomial::of(ir, &bound.low)?)?.plus(&slack)?;
    let steps = [0, 1].map(|which| margin.take_coefficient(Atom::Position(which)));
    let which = steps.iter().position(|step| *step == Polynomial::default()).map(|other| 1 - other)?;
    if steps[which] == Polynomial::constant(1) {
        return Some(Side::Start(which));
    }
    (steps[which] == Polynomial::constant(-1) && extents[which].size.is_none()).then_some(())?;
    let size = margin.take(|_, coefficient| coefficient > 0);
    extents[which] = Extent { start: Polynomial::default().minus(&margin)?, size: Some(size) };
    Some(Side::End(which))
}

/// The base, the offset from it and the stride. Where no bound has fixed a start, it takes the terms that vary, so that
/// one descriptor serves as many tiles as it can.
fn split_address(
    ir: &Ir,
    invariants: &Invariants,
    mut address: Polynomial,
    [rows, columns]: &mut [Extent; 2],
) -> Option<(Value, Polynomial, Polynomial)> {
    let [stride, next_column] = [0, 1].map(|which| address.take_coefficient(Atom::Position(which)));
    let is_pointer = |value: &Value| value.ty(ir).pointee(ir).is_some();
    let base = address.atoms().filter_map(Atom::as_scalar).find(is_pointer)?;
    let is_forward = stride.terms().next().is_some() && stride.terms().all(|(_, coefficient)| coefficient > 0);
    (is_forward && next_column == Polynomial::constant(1)).then_some(())?;
    let corner = rows.start.times(&stride)?.plus(&columns.start)?.plus(&Polynomial::atom(Atom::Scalar(base)))?;
    let mut offset = address.minus(&corner)?;

    let is_invariant = |atom: &Atom| atom.as_scalar().is_some_and(|value| invariants.contains(value));
    let varies = |product: &Product, coefficient: i64| coefficient > 0 && !product.iter().all(is_invariant);
    if rows.size.is_none() {
        rows.start = offset.take_multiples(&stride, varies);
    }
    if columns.size.is_none() {
        columns.start = offset.take(|product, coefficient| {
            let is_a_trip = product.iter().any(|atom| atom.as_scalar().is_none());
            varies(product, coefficient) && (is_a_trip || product.len() == 1 && coefficient <= MAX_COLUMN_STEP)
        });
    }
    Some((base, offset, stride))
}

/// Whether it is known outside all loops and conditionals.
fn is_early(ir: &Ir, atom: Atom) -> bool {
    let owner = atom.as_scalar().and_then(|value| value.block(ir)?.parent(ir));
    owner.is_some_and(|owner| owner.opcode(ir) == Opcode::Func)
}

fn is_multiple(axis: &AxisAnalysis, number: &Polynomial, divisor: u32) -> bool {
    number.terms().all(|(product, coefficient)| {
        let scalars = product.iter().filter_map(|atom| atom.as_scalar());
        let twos: u32 = scalars.map(|value| axis.of(value).element_divisibility().trailing_zeros()).sum();
        twos + coefficient.trailing_zeros() >= divisor.ilog2()
    })
}
